"""The containers that rows come in: pandas, NumPy, torch, Arrow, Polars, and lists of records.

A dict of columns is a table. Any other dict with one entry, as SDV 2 returns, stands for the table inside it. A pair
(X, labels), as scikit-learn returns, stands for X, and the labels follow their rows. An array of n × steps × columns
holds n sequences: it is counted, taken and joined by sequence, and its table has a row for each step.
"""

import copy
import sys
import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from ..errors import InputError
from ..files.columns import from_arrow

_ARROW = (pa.Table, pa.RecordBatch)
_PANDAS = (pd.DataFrame, pd.Series)


def row_count(rows: Any) -> int:
    """The length of a container's first axis. Raises InputError for anything that is not a table."""
    if is_columns(rows):
        lengths = sorted(set(map(len, rows.values())))
        if len(lengths) > 1:
            raise InputError(f"The columns of the dict differ in length, from {lengths[0]:,} to {lengths[-1]:,}.")
        return lengths[0]
    if isinstance(rows, dict):
        return row_count(_only_table(rows))
    if _is_labelled(rows):
        return row_count(rows[0])
    if isinstance(rows, np.ndarray | torch.Tensor):
        if rows.ndim not in (1, 2, 3):
            raise InputError(
                "Expected an array of rows × columns, or of sequences × steps × columns,"
                f" not one of shape {tuple(rows.shape)}."
            )
    elif not (isinstance(rows, (*_PANDAS, *_ARROW, list)) or _is_polars(rows)):
        raise InputError(
            f"Expected a table (pandas, NumPy, torch, Arrow, Polars or a list of records), not {type(rows).__name__}."
        )
    return len(rows)


def is_columns(value: object) -> bool:
    """Whether this is a dict in which every entry is one column."""
    return isinstance(value, dict) and bool(value) and all(map(_is_column, value.values()))


def is_sequence_array(rows: object) -> bool:
    """Whether this is an array or tensor of sequences × steps × columns."""
    return isinstance(rows, np.ndarray | torch.Tensor) and rows.ndim == 3


def as_table(rows: Any) -> pd.DataFrame | torch.Tensor:
    """A view to score: a 2-D tensor on its own device, or else a DataFrame. An array's columns are named 0..C-1."""
    row_count(rows)
    if is_columns(rows):
        return pd.DataFrame({name: _as_series(column) for name, column in rows.items()})
    if is_sequence_array(rows):
        sequences, steps, columns = rows.shape
        return as_table(rows.reshape(sequences * steps, columns))
    if isinstance(rows, dict):
        return as_table(_only_table(rows))
    if isinstance(rows, tuple):
        return as_table(rows[0])
    if isinstance(rows, torch.Tensor):
        return rows.detach() if rows.ndim == 2 else rows.detach()[:, None]
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, _ARROW) or _is_polars(rows):
        try:
            if isinstance(rows, _ARROW):
                rows.validate(full=True)  # pandas 3 would take text that is not UTF-8, and fail on it later.
            return rows.to_pandas()
        except ValueError, OverflowError, LookupError, pa.ArrowException:  # such as a date past the year 9999
            return from_arrow(pa.table(rows), exact=False)
    try:
        return pd.DataFrame(rows, copy=False)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"These rows do not form a table: {error}.") from error


def as_frame(rows: Any) -> pd.DataFrame:
    """The rows as a DataFrame, whatever their container and device."""
    table = as_table(rows)
    if isinstance(table, torch.Tensor):
        return pd.DataFrame((table.float() if table.dtype == torch.bfloat16 else table).cpu().numpy(), copy=False)
    return table


def take(rows: Any, positions: np.ndarray | torch.Tensor) -> Any:
    """A copy of the rows at these positions, in the same container. A DataFrame keeps its index labels."""
    if isinstance(rows, dict):
        return {name: take(table, positions) for name, table in rows.items()}
    if isinstance(rows, tuple):
        return tuple(take(member, positions) for member in rows)
    if isinstance(rows, torch.Tensor):
        return rows[torch.as_tensor(positions, device=rows.device)]
    at = positions.cpu().numpy() if isinstance(positions, torch.Tensor) else positions
    if isinstance(rows, list):
        return [rows[position] for position in at.tolist()]
    if isinstance(rows, _PANDAS + _ARROW):
        return rows.take(at)
    return rows[at]


def unchunked(rows: Any) -> Any:
    """The same table, with each Arrow column in one piece. Arrow would otherwise join the pieces for every `take`."""
    if isinstance(rows, pa.Table):
        return rows.combine_chunks()
    if isinstance(rows, pd.DataFrame):
        rows = rows.copy(deep=False)
        for place, (_, column) in enumerate(rows.items()):
            if isinstance(column.array, pd.arrays.ArrowExtensionArray):
                pieces = pa.table({"cells": column.array.__arrow_array__()})
                rows.isetitem(place, column.dtype.__from_arrow__(pieces.combine_chunks()["cells"]))
    return rows


def copied(rows: Any) -> Any:
    """A copy that shares no memory with the rows, whose owner may then fill its buffers again."""
    if isinstance(rows, dict):
        return {name: copied(table) for name, table in rows.items()}
    if isinstance(rows, tuple):
        return tuple(map(copied, rows))
    if isinstance(rows, list):
        return [copy.copy(record) for record in rows]
    positions = np.arange(len(rows))
    if isinstance(rows, _PANDAS):
        # pandas shares memory when asked for 0, 1, 2, ..., and its `copy` shares the columns that Arrow holds.
        positions -= len(positions)
    return take(rows, positions)


def first_rows(rows: Any, most: int) -> Any:
    """At most so many of the rows, which may be the container itself."""
    return rows if row_count(rows) <= most else take(rows, np.arange(most))


def concat(parts: Sequence[Any]) -> Any:
    """The rows of all parts in their common container. Where a column's type differs, the wider one is used."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, dict):
        return {name: concat([part[name] for part in parts]) for name in first}
    if isinstance(first, tuple):
        return tuple(concat(members) for members in zip(*parts, strict=True))
    if isinstance(first, torch.Tensor):
        return torch.cat(list(parts))
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, list):
        return list(chain.from_iterable(parts))
    if isinstance(first, _PANDAS):
        return _concat_pandas(parts)
    if isinstance(first, _ARROW):
        table = _concat_arrow([pa.table(part) for part in parts])
        return table if isinstance(first, pa.Table) else pa.concat_batches(table.to_batches())
    return sys.modules["polars"].concat(parts, how="diagonal_relaxed")


def with_column(rows: Any, name: Any, values: pd.Series) -> Any:
    """The same container with other values in one column. The rows given are left as they are."""
    if isinstance(rows, pd.DataFrame):
        rows = rows.copy(deep=False)
        rows[name] = values.set_axis(rows.index)
    elif isinstance(rows, dict):
        old = rows[name]
        new = old.new_tensor(values.to_numpy()) if isinstance(old, torch.Tensor) else values.to_numpy()
        if isinstance(old, list | pd.Series):
            new = values.tolist() if isinstance(old, list) else values.set_axis(old.index)
        rows = rows | {name: new}
    elif isinstance(rows, _ARROW):
        rows = rows.set_column(rows.schema.get_field_index(name), name, _as_arrow(values, rows[name].type))
    elif isinstance(rows, list):
        pairs = zip(rows, values.astype(object).where(values.notna(), None).tolist(), strict=True)
        rows = [r | {name: v} if isinstance(r, dict) else type(r)([*r[:name], v, *r[name + 1 :]]) for r, v in pairs]
    elif _is_polars(rows):
        rows = rows.with_columns(sys.modules["polars"].Series(name, _as_arrow(values, rows[name].to_arrow().type)))
    elif isinstance(rows, torch.Tensor):
        rows = rows.clone()
        rows[:, name] = rows.new_tensor(values.to_numpy())
    else:
        rows = rows.copy()
        rows[name if rows.dtype.names else np.s_[:, name]] = values.to_numpy()
    return rows


def numbered(rows: Any, start: int = 0) -> Any:
    """The same rows, relabelled in place from `start` if their pandas index only counts rows."""
    if isinstance(rows, dict | tuple):
        for member in rows.values() if isinstance(rows, dict) else rows:
            numbered(member, start)
    elif isinstance(rows, _PANDAS) and rows.index.name is None and rows.index.dtype.kind in "iu":
        rows.index = pd.RangeIndex(start, start + len(rows))
    return rows


def _as_arrow(values: pd.Series, kind: pa.DataType) -> pa.Array:
    """The values in this type, if it can hold them."""
    try:
        return pa.array(values).cast(kind)
    except pa.ArrowException:
        return pa.array(values)


def _only_table(tables: dict[Any, Any]) -> Any:
    if len(tables) != 1:
        raise InputError(
            f"Expected one table, not a dict of {len(tables)} entries. Pass a DataFrame or a dict of columns,"
            " or relationships= for related tables."
        )
    return next(iter(tables.values()))


def _is_column(value: object) -> bool:
    if isinstance(value, list):
        return not value or pd.api.types.is_scalar(value[0])
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.names is None
    return isinstance(value, pd.Series | torch.Tensor) and value.ndim == 1


def _as_series(column: Any) -> pd.Series:
    """The column's values by position, whatever index it has."""
    if isinstance(column, torch.Tensor):
        return as_frame(column)[0]
    return pd.Series(column).reset_index(drop=True)


def _is_labelled(rows: object) -> bool:
    if not (isinstance(rows, tuple) and len(rows) == 2):
        return False
    return [getattr(member, "ndim", 0) for member in rows] == [2, 1] and len(rows[0]) == len(rows[1])


def _is_polars(rows: object) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(rows, polars.DataFrame)


def _concat_pandas(parts: Sequence[Any]) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # pandas 2 warns of a column that is all missing in one part
        joined = pd.concat(parts)
    if isinstance(joined, pd.DataFrame) and joined.columns.is_unique:
        # pandas gives up a categorical dtype when the parts have seen different categories.
        for name, dtype in parts[0].dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype) and not isinstance(joined[name].dtype, pd.CategoricalDtype):
                joined[name] = joined[name].astype("category")
    return joined


def _concat_arrow(tables: list[pa.Table]) -> pa.Table:
    columns = {}
    for name in tables[0].column_names:
        pieces = [table.select([name]) for table in tables]
        try:
            columns[name] = pa.concat_tables(pieces, promote_options="permissive")[name]
        except pa.ArrowTypeError, pa.ArrowInvalid:  # no common type, as for numbers and text
            columns[name] = pa.concat_tables([piece.cast(pa.schema({name: pa.string()})) for piece in pieces])[name]
    same = all(table.schema == tables[0].schema for table in tables)
    return pa.table(columns, schema=tables[0].schema if same else None)
