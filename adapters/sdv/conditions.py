"""Conditional sampling: candidates compete only with others that meet the same condition."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from rintaw_sampler.adapter import GeneratorError, InputError, concat

_NOT_CONDITIONS = "conditions must be a list of SDV's Condition or DataFrameCondition objects."
_NO_ROWS = "Unable to sample any rows"
_ADVICE = "The values may be out of the model's range; if they are only rare, raise max_tries_per_batch."

Step = Callable[[pd.DataFrame], pd.DataFrame]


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


class Conditions:
    """Frames of known values, whose distinct rows are the strata.

    `draw(known)` gives a candidate for each row of `known` that the model can meet, under that row's label.
    `add_generated(rows)` adds the keys and personal data that kept rows lack.
    """

    def __init__(self, frames: list[pd.DataFrame], draw: Step, add_generated: Step) -> None:
        self._draw, self._add_generated = draw, add_generated
        self._distinct: list[pd.DataFrame] = []  # for each frame, a row of each of its strata, labelled by stratum
        self._dtypes: dict[int, pd.Series] = {}  # of each frame's candidates, which have the generated columns it gives
        strata = []
        for known in frames:
            codes = known.groupby(list(known.columns), dropna=False, observed=True, sort=False).ngroup().to_numpy()
            strata.append(codes + sum(map(len, self._distinct)))
            labels, firsts = np.unique(strata[-1], return_index=True)
            self._distinct.append(known.iloc[firsts].set_axis(labels))
        self.strata = np.concatenate(strata)

    def draw_for(self, strata: np.ndarray) -> tuple[pd.DataFrame | None, np.ndarray]:
        tables, met = [], [strata[:0]]
        for frame, distinct in enumerate(self._distinct):
            asked = strata[np.isin(strata, distinct.index)]
            if len(asked) and len(table := self._meet(distinct.loc[asked].reset_index(drop=True))):
                self._dtypes[frame] = table.dtypes
                tables.append(table)
                met.append(asked[table.index.to_numpy(np.int64)])
        if not tables:
            return None, met[0]
        # Every reply must have the same columns, though only some frames give a generated one.
        given = [name for distinct in self._distinct for name in map(str, distinct.columns)]
        table = concat(tables)
        return table.reindex(columns=list(dict.fromkeys([*table.columns, *given]))), np.concatenate(met)

    def finish(self, rows: pd.DataFrame | None, entries: np.ndarray) -> pd.DataFrame:
        if rows is None:
            raise ConditionsNotMet(f"{_NO_ROWS} for the given conditions. {_ADVICE}")
        if len(rows) < len(self.strata):
            warnings.warn(f"Only able to sample {len(rows)} rows for the given conditions. {_ADVICE}", stacklevel=6)
        rows, parts = rows.set_axis(entries), []
        for frame, dtypes in sorted(self._dtypes.items()):
            part = rows.loc[np.isin(self.strata[entries], self._distinct[frame].index), dtypes.index]
            whole = [name for name, dtype in dtypes.items() if dtype.kind in "iub" and part[name].notna().all()]
            parts += [self._add_generated(part.astype(dtypes[whole].to_dict()))] if len(part) else []
        return concat(parts)

    def _meet(self, known: pd.DataFrame) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Only able to sample")  # SDV's would count candidates
            try:
                return self._draw(known)
            except ValueError as error:
                if _NO_ROWS not in str(error):
                    raise
        return pd.DataFrame()
