"""Reads, compares and replaces the values of keys, a whole column at a time."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...errors import InputError
from ..containers import as_frame, with_column
from .schema import Columns, Relationship

# An odd 64-bit number with well-mixed bits, for a polynomial hash over the columns of a key.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class HashSet:
    """A growing set of 64-bit hashes. It holds sorted runs, and merges those of like size so that few are searched."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def add(self, hashes: np.ndarray) -> None:
        if not len(hashes):
            return
        run = np.sort(hashes)
        while self._runs and len(self._runs[-1]) < 2 * len(run):
            run = np.sort(np.concatenate([self._runs.pop(), run]), kind="stable")
        self._runs.append(run)

    def contains(self, hashes: np.ndarray) -> np.ndarray:
        found = np.zeros(len(hashes), bool)
        for run in self._runs:
            found |= run.take(np.searchsorted(run, hashes), mode="clip") == hashes
        return found


def column_values(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """A column, or else the level of the index that has this name, with its rows numbered from 0."""
    values = frame[name] if name in frame else frame.index.get_level_values(name)
    return pd.Series(values.array, dtype=values.dtype, copy=False)


def key_values(frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """The key of each row, with rows and columns numbered from 0."""
    values = {position: column_values(frame, name) for position, name in enumerate(columns)}
    return pd.DataFrame(values, index=pd.RangeIndex(len(frame)), copy=False)


def plain_values(column: pd.Series) -> pd.Series:
    """The values that are not null, in their own type even if they are stored as categories or objects."""
    present = column.dropna()
    if isinstance(present.dtype, pd.CategoricalDtype):
        present = present.astype(present.dtype.categories.dtype)
    return present.infer_objects() if present.dtype == object else present


def is_whole(values: pd.Series) -> bool:
    """Whether these plain values are all whole numbers."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    numbers = values.to_numpy(float)
    return bool(((numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)).all())


def is_complete(keys: pd.DataFrame) -> np.ndarray:
    """Which keys have no null. As in SQL, the others equal nothing and refer to nothing."""
    complete = np.ones(len(keys), bool)
    for _, column in keys.items():
        complete &= column.notna().to_numpy()
    return complete


def key_hashes(keys: pd.DataFrame) -> np.ndarray:
    """A hash of each key. Whole numbers have the same in any type, and that of an incomplete key means nothing."""
    hashes = np.zeros(len(keys), np.uint64)
    for _, column in keys.items():
        values = plain_values(column)
        if is_whole(values):
            column_hashes = values.to_numpy().astype(np.int64).view(np.uint64)
        else:
            column_hashes = pd.util.hash_array(values.to_numpy(), categorize=False)
        hashes *= HASH_MULTIPLIER
        hashes[column.notna().to_numpy() if len(values) < len(column) else slice(None)] += column_hashes
    return hashes


def is_unique(keys: pd.DataFrame) -> bool:
    """Whether no complete key repeats."""
    hashes = np.sort(key_hashes(keys)[is_complete(keys)])
    return not (hashes[1:] == hashes[:-1]).any()


def value_positions(known: pd.Index, values: pd.Index) -> np.ndarray:
    """The position of each value among the known ones, or -1. Neither has nulls, and the known ones are distinct."""
    positions: np.ndarray = known.get_indexer(values)
    if (positions < 0).any():
        # A file holds a foreign key that has nulls as 7.0, and its parent's key as 7.
        numbers = pd.to_numeric(known, errors="coerce")
        if numbers.is_unique and not numbers.hasnans:
            positions = np.where(positions < 0, numbers.get_indexer(pd.to_numeric(values, errors="coerce")), positions)
    return positions


def key_positions(known: pd.DataFrame, keys: pd.DataFrame) -> np.ndarray:
    """The position of each key among the known ones, which are distinct and complete; or -1."""
    known_codes, codes = [], []
    for position in known:
        known_column, known_distinct = pd.factorize(known[position])
        column, distinct = pd.factorize(keys[position])
        known_codes.append(known_column)
        codes.append(np.append(value_positions(known_distinct, distinct), -1)[column])
    if len(codes) == 1:
        return np.asarray(codes[0])
    positions: np.ndarray = pd.MultiIndex.from_arrays(known_codes).get_indexer(pd.MultiIndex.from_arrays(codes))
    return positions


def parent_rows(parent: pd.DataFrame, child: pd.DataFrame, link: Relationship) -> np.ndarray:
    """For each child row, the position of its parent, or -1."""
    return key_positions(key_values(parent, link.primary_key), key_values(child, link.foreign_key))


def mapped(column: pd.Series, old: pd.Index, new: pd.Index) -> pd.Series:
    """The column with each old value replaced by its new one."""
    codes, distinct = pd.factorize(column)
    return replaced(column, new, np.append(value_positions(old, distinct), -1)[codes])


def replaced(column: pd.Series, new: pd.Index, positions: np.ndarray) -> pd.Series:
    """The column with `new[position]` in each row whose position is not -1. It keeps its type if that can hold them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        categories = categories.append(new.difference(categories, sort=False))
        codes = np.where(positions >= 0, categories.get_indexer(new)[positions], column.cat.codes)
        return pd.Series(pd.Categorical.from_codes(codes, categories, column.cat.ordered), column.index)
    if not _can_hold(column.dtype, new):
        column = column.astype(_wider_type(column, new))
    values = column.array.copy()
    rows = np.flatnonzero(positions >= 0)
    values[rows] = new.astype(column.dtype).array.take(positions[rows])
    return pd.Series(values, column.index, column.dtype)


def with_key_column(table: Any, name: Hashable, values: pd.Series) -> Any:
    """The table with other values in a column, and in a level of its pandas index that has the same name."""
    if isinstance(table, pd.DataFrame) and name in table.index.names:
        levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
        levels[table.index.names.index(name)] = pd.Index(values)
        index = pd.MultiIndex.from_arrays(levels, names=table.index.names)
        table = table.set_axis(index if index.nlevels > 1 else index.get_level_values(0))
        if name not in table:
            return table
    changed = with_column(table, name, values)
    if isinstance(table, np.ndarray | torch.Tensor):  # an array cannot widen one column, and cuts values short
        stored = as_frame(changed)[name]
        if not np.array_equal(stored.dropna(), values.dropna()):
            raise InputError(f"Column {name!r} needs new ids, which an array of {table.dtype} cannot hold.")
    return changed


def _can_hold(dtype: Any, values: pd.Index) -> bool:
    if values.dtype == dtype:
        return True
    try:
        return np.array_equal(values.astype(dtype).to_numpy(), values.to_numpy())
    except TypeError, ValueError, OverflowError:
        return False


def _wider_type(column: pd.Series, new: pd.Index) -> Any:
    if column.dtype.kind not in "iuf" or new.dtype.kind not in "iuf":
        return object
    return np.int64 if isinstance(column.dtype, np.dtype) and not column.hasnans else "Int64"
