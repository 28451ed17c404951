"""Columns between pandas, Arrow and text, without loss."""

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..format.values import cell_text, convertible
from .layout import check_names

TEXT = pa.large_string()
# Marks text from a format that has no types, where "5" may have been a number. In JSON or Parquet it was not.
UNTYPED = pd.StringDtype("pyarrow")


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def from_arrow(rows: pa.Table | pa.RecordBatch, exact: bool) -> pd.DataFrame:
    """With exact, every column keeps its Arrow type. Otherwise a cell that cannot be converted is missing."""

    def dtype(kind: pa.DataType) -> Any:
        if (exact or pa.types.is_nested(kind)) and not pa.types.is_dictionary(kind):
            return pd.ArrowDtype(kind)
        return pd.StringDtype("pyarrow") if is_text(kind) else None

    check_names(rows.schema.names)
    if not exact and rows.num_columns:
        rows = pa.table(list(map(convertible, pa.table(rows).columns)), rows.schema.names)
    return rows.replace_schema_metadata().to_pandas(types_mapper=dtype, date_as_object=False, use_threads=False)


def to_arrow(column: pd.Series) -> pa.Array:
    """A column in Arrow; as text if no other type would give its cells back."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        if not isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
            array = pa.array(column, from_pandas=True)
            array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            if pa.types.is_dictionary(array.type):
                if is_text(array.type.value_type):
                    return array.cast(pa.dictionary(pa.int32(), pa.string(), array.type.ordered))
                return to_arrow(column.astype(object))
            if column.dtype != object or is_text(array.type) or _is_faithful(array, column.dropna()):
                return array
    except pa.ArrowException, OverflowError, TypeError, UnicodeError:
        pass
    return each_as_text(column)


def _is_faithful(array: pa.Array, cells: pd.Series) -> bool:
    if pa.types.is_nested(array.type):
        same = list(map(cell_text, array.drop_null().to_pylist())) == list(map(cell_text, cells))
        return same and "struct<>" not in str(array.type)  # Parquet has no empty struct.
    kinds = set(map(type, cells))
    if pa.types.is_timestamp(array.type):
        return kinds == {dt.datetime} and all(cell.tzinfo is None for cell in cells)
    return len(kinds) <= 1 or kinds <= {int, float}


def each_as_text(column: pd.Series) -> pa.Array:
    return pa.array([cell_text(cell) for cell in column], TEXT, mask=column.isna().to_numpy())


def spelled(array: pa.Array) -> pa.Array:
    """A column's text, as pandas writes it to CSV. Missing cells stay null."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return spelled(array.dictionary).take(array.indices)
    if pa.types.is_floating(kind):
        return _spelled_floats(array.cast(pa.float32()) if pa.types.is_float16(kind) else array)
    if pa.types.is_boolean(kind):
        return pc.if_else(array, "True", "False").cast(TEXT)
    if is_text(kind) or pa.types.is_integer(kind) or pa.types.is_date32(kind) or pa.types.is_null(kind):
        return array.cast(TEXT)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return pa.array(array.to_pandas().astype(str).to_numpy(object), TEXT, mask=np.asarray(array.is_null()))
    return pa.array([None if cell is None else cell_text(cell) for cell in array.to_pylist()], TEXT)


def _spelled_floats(array: pa.Array) -> pa.Array:
    numbers = np.asarray(array)
    texts = array.cast(TEXT)
    if (is_whole := numbers == np.trunc(numbers)).any():
        texts = pc.binary_join_element_wise(texts, pc.if_else(is_whole, ".0", "").cast(TEXT), pa.scalar("", TEXT))
    # Arrow and Python turn to exponents at different sizes.
    if (is_extreme := (numbers != 0) & ((np.abs(numbers) <= 1e-4) | (np.abs(numbers) >= 1e10))).any():
        texts = pc.replace_with_mask(texts, pa.array(is_extreme), pa.array(map(str, numbers[is_extreme]), TEXT))
    return texts


def typed(column: pd.Series) -> pd.Series:
    """A column with a type, if it would then be written just as it was read."""
    if column.dtype == UNTYPED:
        texts = to_arrow(column).cast(TEXT)
        casts = (_respelled(texts, kind) for kind in (pa.int64(), pa.float64(), pa.bool_()))
        array = next((cast for cast in casts if cast is not None), texts)
    elif column.dtype == object and pd.api.types.infer_dtype(column) in ("integer", "floating", "boolean"):
        if is_text((array := to_arrow(column)).type):
            return column
    else:
        return column
    return pd.Series(pd.arrays.ArrowExtensionArray(array), column.index)


def _respelled(texts: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        texts[:16].cast(kind)  # A cast goes on to the end after it has failed.
        array = texts.cast(kind)
    except pa.ArrowInvalid:
        return None
    has_nan = kind == pa.float64() and not np.isfinite(np.asarray(array.drop_null())).all()
    return array if not has_nan and spelled(array).equals(texts) else None
