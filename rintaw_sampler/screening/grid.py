"""A table as a grid of numbers that does not depend on its types, its spelling, or the order of its columns."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..format.values import distinct_values, normal_name

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Statistics = dict[str, Floats | float]  # each is one number, or one for each column

# Text with more values than this is prose or an identifier, which the corpus's generators do not model.
MAX_LEVELS = 100
# Pairs of columns are compared, so time grows with the square of this.
MAX_COLUMNS = 24
# Below these sizes real and synthetic tables are too alike to call.
MIN_ROWS = 200
MIN_COLUMNS = 4
# A few rows repeated many times say no more than a few rows.
MIN_DISTINCT = 50


@dataclass(frozen=True)
class Grid:
    values: Floats  # [columns, rows]; a category's number stands for it; NaN is missing
    is_category: NDArray[np.bool_]  # [columns]
    names: tuple[str, ...]

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])

    def take(self, rows: Ints) -> Grid:
        return Grid(self.values.take(rows, axis=1), self.is_category, self.names)

    def narrowed(self) -> Grid:
        return Grid(self.values[:MAX_COLUMNS], self.is_category[:MAX_COLUMNS], self.names[:MAX_COLUMNS])

    def identities(self) -> Ints:
        """A number for each row, from 0 up, that equal rows share. It does not depend on the order of rows."""
        if not self.names:
            return np.zeros(self.rows, np.intp)
        hashes = pd.util.hash_pandas_object(pd.DataFrame(self.values.T), index=False)
        return np.asarray(np.unique(hashes, return_inverse=True)[1])


def to_grid(table: pd.DataFrame, limit: int = MAX_COLUMNS) -> Grid:
    """The table's usable columns, at most `limit` of them, in an order that their contents decide."""
    columns = []
    for name, column in table.items():
        if read := _read_column(column):
            digest = hashlib.sha256(np.sort(np.nan_to_num(read[0], nan=np.inf)).tobytes()).digest()
            columns.append((digest, normal_name(name), str(name), *read))
    columns = sorted(columns, key=lambda column: column[:3])[:limit]
    return Grid(
        np.array([column[3] for column in columns]).reshape(len(columns), len(table)),
        np.array([column[4] for column in columns], bool),
        tuple(column[2] for column in columns),
    )


def lack(grid: Grid) -> str | None:
    """Why the grid cannot be judged with no reference, if it cannot."""
    if grid.rows < MIN_ROWS:
        return f"The table is too small: screening needs {MIN_ROWS} rows."
    if len(grid.names) < MIN_COLUMNS:
        return (
            f"The table is too narrow: screening needs {MIN_COLUMNS} columns of numbers, dates or categories, "
            "not counting constants, free text and text identifiers."
        )
    if (distinct := grid.identities().max() + 1) < MIN_DISTINCT:
        return f"The table is too small: it has {distinct} different rows, and screening needs {MIN_DISTINCT}."
    return None


def _read_column(column: pd.Series) -> tuple[Floats, bool] | None:
    """(values, whether they are categories), or None for a constant, prose or a text identifier."""
    codes, numbers, is_text, texts = distinct_values(column)
    with np.errstate(over="ignore"):  # A file may have held float32, so more precision must not count.
        numbers = numbers.astype(np.float32).astype(np.float64)
    numbers[np.isinf(numbers)] = np.nan
    text_codes, labels = pd.factorize(texts.to_numpy(zero_copy_only=False), sort=True)
    levels = np.unique(numbers[~np.isnan(numbers)])
    distinct = len(levels) + len(labels)
    if distinct + np.isnan(numbers[~is_text]).any() < 2:
        return None
    if distinct <= 2 or (len(labels) and distinct <= MAX_LEVELS):
        numbers = np.where(np.isnan(numbers), np.nan, np.searchsorted(levels, numbers))
        numbers[is_text] = len(levels) + text_codes
        return numbers[codes], True
    return None if is_text[codes].mean() > 0.5 else (numbers[codes], False)
