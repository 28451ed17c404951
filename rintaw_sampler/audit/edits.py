"""What people do to a table, by habit or to remove a mark."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from ..format.values import cell_text, distinct_values

SOME_COLUMNS = 3  # how many are dropped or refilled; one is always spared
FEW_VALUES = 12  # a column with no more distinct numbers than this holds categories
MOST_ENCODED = 50  # nobody one-hot encodes a column with more labels than this


@dataclass(frozen=True)
class Editor:
    """What an editor has at hand: unmarked rows of the same kind, the column to be predicted, and randomness."""

    unmarked: pd.DataFrame
    target: Hashable
    random: np.random.Generator

    def fresh(self, table: pd.DataFrame) -> pd.DataFrame:
        """Unmarked rows, as many as the table has and under its index."""
        again = len(table) > len(self.unmarked)
        return self.unmarked.sample(len(table), replace=again, random_state=self.random).set_axis(table.index)

    def some_columns(self, table: pd.DataFrame) -> pd.Index:
        return table.columns[self.random.permutation(table.shape[1])[: min(SOME_COLUMNS, table.shape[1] - 1)]]


Edit = Callable[[pd.DataFrame, Editor], pd.DataFrame]


def editable(table: pd.DataFrame) -> pd.DataFrame:
    """The same cells in types that every edit takes: floats for numbers however stored, dates, or else text."""
    return pd.DataFrame({cell_text(name): _editable(column.reset_index(drop=True)) for name, column in table.items()})


def _editable(column: pd.Series) -> pd.Series:
    if isinstance(column.array, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        return column
    codes, numbers, is_text, _ = distinct_values(column)
    cells, numbers = column.astype(object), pd.Series(numbers[codes])
    if column.dtype.kind in "iuf" and not isinstance(column.dtype, pd.CategoricalDtype):
        return numbers
    texts = cells.map(cell_text).where(column.notna(), None).astype(object)
    # Dates and words such as "yes" have a value too, but nobody rounds them.
    spelled = not is_text.any() and pd.to_numeric(texts[numbers.notna()], errors="coerce").notna().all()
    return numbers if spelled and not isinstance(column.dtype, pd.CategoricalDtype) else texts


def numeric_columns(table: pd.DataFrame) -> list[Hashable]:
    return [n for n, c in table.items() if is_numeric_dtype(c) and not is_bool_dtype(c) and c.nunique() > FEW_VALUES]


def _on_numbers(change: Callable[[pd.Series, np.random.Generator], pd.Series]) -> Edit:
    def edit(table: pd.DataFrame, editor: Editor) -> pd.DataFrame:
        edited = table.copy()
        for name in numeric_columns(table):
            edited[name] = change(table[name].astype(float), editor.random)
        return edited

    return edit


def _finite(column: pd.Series) -> pd.Series:
    return column[np.isfinite(column)]


def _printed(pattern: str) -> Edit:
    return _on_numbers(lambda column, _: column.map(pattern.__mod__).astype(float))


def _decile_medians(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return column.groupby(np.ceil(column.rank(pct=True) * 10)).transform("median")


def _columns_refilled(table: pd.DataFrame, editor: Editor) -> pd.DataFrame:
    edited, names = table.copy(), editor.some_columns(table)
    edited[names] = editor.fresh(table)[names]
    return edited


def _resample(table: pd.DataFrame, editor: Editor) -> pd.DataFrame:
    target = table[editor.target]
    classes = pd.factorize(target > target.median() if editor.target in numeric_columns(table) else target)[0] + 1
    chances = 1 / np.bincount(classes)[classes]
    return table.iloc[editor.random.choice(len(table), len(table), p=chances / chances.sum())]


def _filter(table: pd.DataFrame, _: Editor) -> pd.DataFrame:
    numeric = numeric_columns(table)
    column = table[numeric[0]].astype(float) if numeric else table.iloc[:, 0].astype(str).rank()
    return table[column >= column.median()]


def _mix(table: pd.DataFrame, editor: Editor) -> pd.DataFrame:
    half = table.sample(frac=0.5, random_state=editor.random)
    return pd.concat([half, editor.fresh(table).iloc[len(half) :]], ignore_index=True)


def _add_columns(table: pd.DataFrame, editor: Editor) -> pd.DataFrame:
    rows, random = len(table), editor.random
    numbers = [random.normal(size=rows), random.exponential(size=rows), random.integers(1000, size=rows)]
    labels = [random.choice(list("abcdefgh"), rows), random.random(rows) < 0.5]
    return table.assign(**{f"unrelated {i}": values for i, values in enumerate([*numbers, *labels])})


def _renamed(table: pd.DataFrame, editor: Editor) -> pd.DataFrame:
    shuffled = table.sample(frac=1, axis=1, random_state=editor.random)
    return shuffled.set_axis([f"field {i + 1}" for i in range(table.shape[1])], axis=1)


def _one_hot(table: pd.DataFrame, _: Editor) -> pd.DataFrame:
    labels = [name for name, c in table.items() if c.dtype.kind == "O" and 0 < c.nunique() <= MOST_ENCODED]
    encoded = pd.get_dummies(table, columns=labels, dtype=int)
    return encoded.loc[:, ~encoded.columns.duplicated()]  # a label can spell the name of another column


def _in_turn(*names: str) -> Edit:
    return lambda table, editor: reduce(lambda edited, name: EDITS[name][1](edited, editor), names, table)


# Name: (what it does, in plain words; the edit).
EDITS: dict[str, tuple[str, Edit]] = {
    "none": ("No edit", lambda t, e: t),
    "shuffle": (
        "Rows and columns shuffled",
        lambda t, e: t.sample(frac=1, random_state=e.random).sample(frac=1, axis=1, random_state=e.random),
    ),
    "rows": ("20% of rows deleted", lambda t, e: t.sample(frac=0.8, random_state=e.random)),
    "columns": (f"{SOME_COLUMNS} columns dropped", lambda t, e: t.drop(columns=e.some_columns(t))),
    "columns refilled": (f"{SOME_COLUMNS} columns refilled from unmarked rows", _columns_refilled),
    "columns added": ("5 unrelated columns added", _add_columns),
    "cells": ("20% of cells blanked", lambda t, e: t.mask(e.random.random(t.shape) < 0.2)),
    "cells refilled": (
        "20% of cells refilled from unmarked rows",
        lambda t, e: t.mask(e.random.random(t.shape) < 0.2, e.fresh(t)),
    ),
    "alter": ("Numbers changed by up to 10%", _on_numbers(lambda c, r: c * r.uniform(0.9, 1.1, len(c)))),
    "noise": ("Noise of size 1 added to numbers", _on_numbers(lambda c, r: c + r.normal(size=len(c)))),
    "jitter": (
        "Noise of a tenth of each column's spread added",
        _on_numbers(lambda c, r: c + 0.1 * _finite(c).std() * r.normal(size=len(c))),
    ),
    "round": ("Numbers rounded to 2 significant digits", _printed("%.2g")),
    "%g": ("Numbers printed with %g", _printed("%g")),
    "4 decimals": ("Numbers printed with 4 decimals", _printed("%.4f")),
    "3 digits": ("Numbers printed with 3 significant digits", _printed("%.3g")),
    "quantise": ("Numbers replaced by the median of their decile", _on_numbers(_decile_medians)),
    "standardise": ("Numbers standardised", _on_numbers(lambda c, _: (c - _finite(c).mean()) / _finite(c).std())),
    "resample": ("Rows resampled to balance the target", _resample),
    "filter": ("Only the upper half of one column kept", _filter),
    "mix": ("Half of the rows replaced by unmarked ones", _mix),
}
PRINTING = ("%g", "4 decimals", "3 digits")

# With those that change a table's shape, or that are several at once. The key alone may well be too little after them.
ALL_EDITS: dict[str, tuple[str, Edit]] = EDITS | {
    "drop_duplicates": ("Repeated rows dropped", lambda t, e: t.drop_duplicates()),
    "renamed": ("Columns renamed and shuffled", _renamed),
    "one-hot": ("Labels one-hot encoded", _one_hot),
    "filter + jitter + columns": (
        f"Filtered, noise added and {SOME_COLUMNS} columns dropped",
        _in_turn("filter", "jitter", "columns"),
    ),
    "mix + alter + cells": ("Half unmarked, numbers changed and cells blanked", _in_turn("mix", "alter", "cells")),
}


def describe(name: str, columns: int) -> str:
    """What an edit does to a table of this width, in plain words."""
    some = max(1, min(SOME_COLUMNS, columns - 1))
    return ALL_EDITS[name][0].replace(f"{SOME_COLUMNS} columns", "1 column" if some == 1 else f"{some} columns")
