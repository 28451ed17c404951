"""Conditional sampling: candidates compete only with others that meet the same condition."""

import math
import warnings
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rintaw_sampler.errors import GeneratorError, InputError, TooLittleVariety
from rintaw_sampler.sampling.lane import MIN_POOL
from rintaw_sampler.sampling.supply import CALL_ROWS, share
from rintaw_sampler.tables.containers import concat

from .columns import table_columns

if TYPE_CHECKING:
    from rintaw_sampler.sampling.stream import Stream

# A small call draws up to this many times its candidates, the rest only to rank them. More would fill the pool with
# the call's own conditions sooner; SDV's fixed cost per condition makes this many nearly free.
_MOST_OVERDRAW = 8
_NOT_CONDITIONS = "conditions must be a list of SDV's Condition or DataFrameCondition objects."
_NO_ROWS = "Unable to sample any rows"

Draw = Callable[[pd.DataFrame], pd.DataFrame]


class ConditionsNotMet(GeneratorError, ValueError):
    """Conditions that the model cannot meet. SDV raises ValueError for this."""


def condition_frames(conditions: Any) -> list[pd.DataFrame]:
    """One frame of known values for each set of conditioned columns, in the order of SDV's output."""
    frames: dict[tuple[Any, ...], list[pd.DataFrame]] = {}
    if not isinstance(conditions, Iterable):
        raise InputError(_NOT_CONDITIONS)
    for condition in conditions:
        if hasattr(condition, "get_dataframe"):
            known = condition.get_dataframe()
        elif hasattr(condition, "get_column_values"):
            known = pd.DataFrame(condition.get_column_values(), index=range(condition.get_num_rows()))
        else:
            raise InputError(_NOT_CONDITIONS)
        frames.setdefault(tuple(known.columns), []).append(known)
    return [pd.concat(parts, ignore_index=True) for parts in frames.values()]


def complete(stream: "Stream", frames: list[pd.DataFrame], draw: Draw) -> list[pd.DataFrame]:
    """For each frame of known values, marked rows that hold them, labelled and sorted by position in that frame.

    `draw(known)` gives a candidate for each row of `known` that the model can meet, under that row's label.
    """
    stream.refresh()
    starts = np.cumsum([0, *map(len, frames)])
    wanted = int(starts[-1])
    # Known rows go to pools at random, so that each pool's ranks are those of the whole call.
    slots = stream.shuffle.permutation(wanted)
    most = max(stream.pool_limit(len(table_columns(stream.adapter.model))) // math.ceil(stream.ratio), 1)
    kept: list[list[pd.DataFrame]] = [[] for _ in frames]
    for pool in np.array_split(slots, max(-(-wanted // most), 1)):
        positions = [pool[(pool >= start) & (pool < stop)] - start for start, stop in pairwise(starts)]
        known = [frame.iloc[at].set_axis(at) for frame, at in zip(frames, positions, strict=True)]
        for parts, rows in zip(kept, _complete_pool(stream, known, draw), strict=True):
            parts += [rows] if len(rows) else []
    found = [concat(parts).sort_index() for parts in kept if parts]
    advice = "The values may be out of the model's range; if they are only rare, raise max_tries_per_batch."
    if not found:
        raise ConditionsNotMet(f"{_NO_ROWS} for the given conditions. {advice}")
    if (count := sum(map(len, found))) < wanted:
        warnings.warn(f"Only able to sample {count} rows for the given conditions. {advice}", stacklevel=4)
    return found


def _complete_pool(stream: "Stream", frames: list[pd.DataFrame], draw: Draw) -> list[pd.DataFrame]:
    ratio = stream.ratio
    asked = math.ceil(ratio * sum(map(len, frames)))
    overdraw = min(-(-MIN_POOL // max(asked, 1)), _MOST_OVERDRAW)
    tables, groups, keep, labels, first_group = [], [], [], [], 0
    for known in frames:
        condition = known.groupby(list(known.columns), dropna=False, observed=True, sort=False).ngroup().to_numpy()
        order = np.argsort(condition, kind="stable")
        sizes = np.bincount(condition)
        quota = -(-sizes * ratio.numerator // ratio.denominator)
        request = np.repeat(np.arange(len(sizes)), quota * overdraw)
        table = _draw_all(stream, known.iloc[order[(np.cumsum(sizes) - sizes)[request]]], draw)
        met = request[table.index.to_numpy(np.int64)]
        # A condition that was met too seldom gives fewer rows, never rows that had no rival.
        counts = np.minimum(sizes, np.bincount(met, minlength=len(sizes)) * ratio.denominator // ratio.numerator)
        groups.append(np.where(_place_in_group(met) < quota[met], met + first_group, -1))
        labels.append(known.index[order[_place_in_group(condition[order]) < counts[condition[order]]]])
        tables.append(table)
        keep.append(counts)
        first_group += len(counts)
    if sum(map(len, labels)) == 0:
        return [table.iloc[:0] for table in tables]
    if not any(map(_leaves_a_choice, map(stream.scored, tables), frames)):
        raise TooLittleVariety(
            "The known columns decide all the others, so no choice is left to carry a mark. Give fewer of them."
        )
    winners = _winners(stream, tables, np.concatenate(groups), np.concatenate(keep))
    starts = np.cumsum([0, *map(len, tables)])
    return [
        table.take(winners[(winners >= start) & (winners < stop)] - start).set_axis(own)
        for table, own, start, stop in zip(tables, labels, starts, starts[1:], strict=False)
    ]


def _leaves_a_choice(table: pd.DataFrame, known: pd.DataFrame) -> bool:
    """Whether any two candidates for one condition differ."""
    given = table.columns.intersection(known.columns)
    return bool(len(table) and (given.empty or table.duplicated().sum() < table.duplicated(given).sum()))


def _winners(stream: "Stream", tables: list[pd.DataFrame], groups: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Positions of the rows to keep, sorted by group. Rows of group -1 only help to rank the others."""
    pool = concat([stream.scored(table) for table in tables if len(table)])
    if len(pool) < MIN_POOL:
        # Many small calls add up to one table, so recent calls are the best guide to its ranks.
        if "recent" not in stream.memory:
            stream.memory["recent"] = stream.scored(_draw_plain(stream))
        pool = stream.memory["recent"] = concat([pool, stream.memory["recent"]]).iloc[:MIN_POOL]
    groups = np.pad(groups, (0, len(pool) - len(groups)), constant_values=-1)
    groups[groups < 0] = len(keep)
    winners = stream.choose(pool, np.append(keep, 0), groups).cpu().numpy()
    return winners[np.argsort(groups[winners], kind="stable")]


def _draw_all(stream: "Stream", known: pd.DataFrame, draw: Draw) -> pd.DataFrame:
    """Candidates for the rows of `known`, labelled and sorted by position."""
    known, parts = known.reset_index(drop=True), []
    size = share(max(len(known), 1), stream.settings.batch_size or CALL_ROWS)
    for start in range(0, len(known), size):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Only able to sample")  # SDV's would count candidates
            try:
                parts.append(stream.call(draw, known.iloc[start : start + size]))
            except ValueError as error:
                if _NO_ROWS not in str(error):
                    raise
    return concat(parts).sort_index() if parts else pd.DataFrame()


def _draw_plain(stream: "Stream") -> pd.DataFrame:
    size = share(MIN_POOL, stream.settings.batch_size or MIN_POOL)
    return concat([stream.call(stream.adapter.draw, size) for _ in range(0, MIN_POOL, size)])


def _place_in_group(groups: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... within each run of a sorted array."""
    places: np.ndarray = np.arange(len(groups)) - np.searchsorted(groups, groups)
    return places
