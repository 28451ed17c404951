"""Finds the table in a sheet or text file: its header, its first row and its last."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError
from ..format.spellings import Flags, matches
from ..format.values import MAX_COLUMNS, distinct_values

SAMPLE_ROWS = 100  # enough to tell what each column holds, in a few milliseconds
GLANCE = 200  # characters of a cell that are compared
DATA_RUN = 3  # so many rows of data in a row end the search for a header
SPARSEST = 20  # cells in a large table, for each one that its rows hold
LONG_SCALE = 8  # so many numbers are hardly ever in order by chance
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_FOOT = re.compile(r"\(\d+ rows?\)|\d+ rows? in set.*|only showing top \d+ rows?|\\\.|\+-[-+]+")  # of a printed table


@dataclass(frozen=True)
class Layout:
    start: int  # the first row of data
    names: list[str] | None  # None if there is no header


def find_layout(rows: Sequence[Sequence[str]]) -> Layout:
    """Tells titles, the header and a row of units from data, by comparing each row with those further down."""
    places = [i for i, row in enumerate(rows) if any(cell.strip() for cell in row)]
    if not places:
        raise InputError("it is empty")
    width = max(len(row) for row in rows)
    check_width(width - 1)  # One may be a saved index.
    check_filled(list(map(len, rows)), width, free=500 * SAMPLE_ROWS)
    cells = np.array(
        [[cell.strip()[:GLANCE] for cell in rows[i]] + [""] * (width - len(rows[i])) for i in places], object
    )
    filled = cells != ""
    is_data, is_units = _judge(cells)
    is_wide = 2 * filled.sum(1) >= filled[len(cells) // 2 :].any(0).sum()

    end = next((i for i in range(len(cells)) if is_data[i : i + DATA_RUN].all()), None)
    if end is None:  # Nothing tells names from data, as in free text.
        header = int(filled[:, 1:].sum(1).argmax())
        return Layout(places[header] + 1, list(rows[places[header]]))
    after_gap = [i for i in range(1, end) if places[i] > places[i - 1] + 1 and is_wide[i] and not is_data[i]]
    first = max(after_gap, default=0)
    end = next((i for i in range(first, end) if is_data[i] and is_wide[i]), end)
    candidates = [i for i in range(first, end) if is_wide[i]]
    # The first column is not counted: over a saved index, the header is empty.
    header = max(candidates, key=lambda i: len(set(cells[i, 1:]) - {""}), default=-1)
    if header < 0 or (width > 1 and not filled[header, 1:].any()):
        return Layout(places[end], None)
    last = header + 1 if header + 1 < end and is_units[header + 1] else header
    return Layout(places[last] + 1, list(rows[places[header]]))


def _judge(cells: np.ndarray) -> tuple[Flags, Flags]:
    """Which rows look like data, and which hold nothing but words where the data has numbers."""
    codes, spellings = pd.factorize(cells.ravel())
    codes = codes.reshape(cells.shape)
    entries, values, is_text, _ = distinct_values(pd.Series(spellings, dtype=object))
    values, is_text = values[entries], is_text[entries]
    texts = pa.array(spellings, pa.large_string())
    has_value = ~np.isnan(values)
    # "y" and "no" have values, but in the first rows they are as likely to be names.
    is_number = (has_value & (np.isinf(values) | ~matches(texts, "[A-Za-z]+")))[codes]
    is_word = (is_text | has_value)[codes] & ~is_number
    is_whole = matches(texts, r"\d+")[codes]
    numbers = np.where(np.isfinite(values), values, 0).clip(-1e300, 1e300)[codes]

    body = slice(len(cells) // 2 or 1, None)
    numeric = is_number[body].sum(0) > 4 * is_word[body].sum(0)
    low = numbers[body].min(0, where=is_number[body], initial=1e300)
    high = numbers[body].max(0, where=is_number[body], initial=-1e300)
    is_far = (high > low) & ((numbers < 2 * low - high) | (numbers > 2 * high - low))
    is_odd = is_far | (is_whole & ~is_whole[body].any(0))

    in_column = codes + len(spellings) * np.arange(cells.shape[1])
    seen, counts = np.unique(in_column[body], return_counts=True)
    repeats = np.isin(in_column, seen[counts > 1])
    labels = ~numeric & (2 * (repeats & is_word)[body].sum(0) > is_word[body].sum(0))

    known = (labels & is_word & np.isin(in_column, seen)).sum(1)
    misplaced = (numeric & is_word).sum(1)
    votes_for = known + (numeric & is_number & ~is_odd).sum(1)
    against = (labels & (is_word | is_number)).sum(1) - known + misplaced + (numeric & is_number & is_odd).sum(1)
    is_data = (votes_for > against) & ((misplaced == 0) | (known > misplaced))
    top = int((cells[:, 1:] != "").any(1).argmax()) if cells.shape[1] > 1 else 0
    if _counts_columns(numbers[top, is_whole[top]], only=not (is_word | is_number)[top, ~is_whole[top]].any()):
        is_data[top] = False
    if _is_scale(numbers[top, is_number[top]], numbers[top + 1 :, is_number[top]]):
        is_data[top] = False
    return is_data, (misplaced > 0) & (votes_for == 0)


def _counts_columns(numbers: np.ndarray, only: bool) -> bool:
    """Whether a row's whole numbers are an array's column numbers, in any order, or a run such as years."""
    if only and len(numbers) and np.array_equal(np.sort(numbers), np.arange(len(numbers))):
        return True
    return len(numbers) >= 3 and bool((np.diff(numbers) == 1).all())


def _is_scale(top: np.ndarray, below: np.ndarray) -> bool:
    """Whether numbers are in order as the rows below are not, as wavelengths are over spectra."""
    if len(top) < 4 or not len(below):
        return False
    steps = np.diff(np.vstack([top, below]))
    in_order = np.abs(np.sign(steps).sum(1)) == len(top) - 1
    is_even = in_order & (np.ptp(steps, axis=1) <= 0.1 * np.abs(steps).min(1))
    return bool((is_even[0] and not is_even[1:].any()) or (len(top) >= LONG_SCALE and in_order[0] > in_order[1:].any()))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS:,} columns, which is the limit")


def check_filled(lengths: Sequence[int], width: int, free: int) -> None:
    """Refuses rows that would take far more memory as a table than as they are, unless that is `free` cells."""
    if width * len(lengths) > max(free, SPARSEST * sum(lengths)):
        raise InputError("its rows hold hardly any of its columns, so it is no table")


def check_names(names: Sequence[Hashable]) -> None:
    check_width(len(names))
    for name, count in Counter(map(str, names)).most_common(1):
        if count > 1:
            raise InputError(f"it has duplicate column names: {name!r} is used {count} times; rename them")


def name_columns(names: Sequence[str] | None, used: Sequence[bool]) -> dict[int, Hashable]:
    """The name of each place that holds a column. Empty margins are none, and a saved index has a blank name."""
    if names is None:
        return {place: place for place in range(len(used))}
    named = {place: name for place, name in enumerate(names) if name.strip()}
    if len(named) == 1 and sum(used) <= 1:
        (name,) = named.values()
        if max(name.count(mark) for mark in ",;\t") >= 2:
            raise InputError("each row is a single cell with the separators inside; split it into columns and save it")
    check_names(list(named.values()))
    extra = [place for place in range(len(used)) if used[place] and place not in named]
    unnamed = {place: f"Unnamed: {place}" if place > min(named) else " " * i for i, place in enumerate(extra)}
    return dict(sorted({**named, **unnamed}.items()))


def tidied(batches: Iterator[pd.DataFrame], exact: bool) -> Iterator[pd.DataFrame]:
    """A sheet's rows, without the empty ones, or a total at the foot."""
    held = None
    for batch in (_without_empty_rows(batch) if len(batch) else batch for batch in batches):
        if not len(batch):
            yield batch
            continue
        if held is not None:
            yield held
        held = batch
    if held is not None:
        while len(held) > 1 and _ends_in_foot(held, exact):
            held = held.iloc[:-1]
        yield held


def _without_empty_rows(batch: pd.DataFrame) -> pd.DataFrame:
    empty = np.arange(len(batch))
    # Numbers first: one full column of them ends the search at once.
    for place in np.argsort([dtype.kind == "O" for dtype in batch.dtypes], kind="stable"):
        column = batch.iloc[empty, place] if len(empty) < len(batch) else batch.iloc[:, place]
        is_blank = column.isna().to_numpy()
        if column.dtype.kind == "O":
            is_blank = is_blank | [isinstance(cell, str) and cell.strip() in ("", "```") for cell in column.tolist()]
        if not len(empty := empty[is_blank]):
            return batch
    return batch.drop(index=batch.index[empty])


def _ends_in_foot(batch: pd.DataFrame, exact: bool) -> bool:
    """A row that is labelled as a total is one if it adds up. If rows are only scored, the word "total" is enough."""
    last = batch.iloc[-1]
    if batch.shape[1] > 1 and last.count() == 1 and _FOOT.fullmatch(str(last.iloc[0])):
        return True
    places = [i for i, cell in enumerate(last.iloc[:2]) if isinstance(cell, str) and _TOTAL.fullmatch(cell)]
    if len(batch) < 3 or len(last) < 2 or not places or (batch.iloc[:, places[0]] == last.iloc[places[0]]).sum() > 1:
        return False
    columns = (numbers[codes] for codes, numbers, _, _ in (distinct_values(column) for _, column in batch.items()))
    adds_up = (np.nanmax(abs(c[:-1]), initial=0) < abs(c[-1]) and np.isclose(np.nansum(c[:-1]), c[-1]) for c in columns)
    return (not exact and "total" in last.iloc[places[0]].lower()) or any(adds_up)
