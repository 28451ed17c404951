"""A pandas column as an Arrow array and a description, from which it comes back with the same cells and dtype."""

import base64
import datetime as dt
import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .typed_json import decode, encode

Description = dict[str, Any]

# Arrow gives back a column of Python objects unchanged if all of them have one of these types.
_ARROW_OBJECTS = (bool, int, float, str, bytes, dt.date)
# Parquet writes text faster as a dictionary, if each value occurs at least this often on average.
_MIN_DICTIONARY_REPEATS = 4


def store(column: pd.Series) -> tuple[pa.Array, Description]:
    """The column as Parquet can hold it. Cells that have no such form are written as typed JSON, one text for each."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = {"cells": list(map(encode, dtype.categories)), **_describe(dtype.categories.dtype)}
        return pa.array(column.array.codes), {"categories": categories, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.SparseDtype):
        array, dense = store(column.sparse.to_dense())
        return array, {"dense": dense, "fill": encode(dtype.fill_value)}
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if dtype == np.dtype(object):
            if stored := _store_objects(column.to_numpy()):
                return stored
        elif _is_flat(dtype):
            return pa.array(column, from_pandas=True), _describe(dtype)
    texts = [json.dumps(encode(cell)) for cell in column]
    return pa.array(texts, pa.large_string()), _describe(dtype) | {"json": True}


def restore(array: pa.ChunkedArray, description: Description) -> pd.Series | np.ndarray:
    """The column that `store` was given, or those of its rows that the array holds."""
    if "categories" in description:
        categories = _series(map(decode, description["categories"]["cells"]), description["categories"])
        dtype = pd.CategoricalDtype(pd.Index(categories, categories.dtype), description["ordered"])
        return pd.Series(pd.Categorical.from_codes(array.to_numpy(), dtype=dtype))
    if "dense" in description:
        dense = pd.Series(restore(array, description["dense"]))
        return dense.astype(pd.SparseDtype(dense.dtype, decode(description["fill"])))
    if "json" in description:
        return _series((decode(json.loads(text)) for text in array.to_pylist()), description)
    dtype = _dtype(description)
    if dtype is None:
        return array.to_pandas()
    if dtype == np.dtype(object):
        return pd.Series(_restore_objects(array, decode(description.get("missing"))), dtype=object, copy=False)
    if isinstance(dtype, np.dtype):
        return np.array(array.to_numpy(), dtype)
    return pd.Series(dtype.__from_arrow__(array))


def _is_flat(dtype: Any) -> bool:
    """Whether the dtype has an Arrow type that every Parquet reader gives back."""
    if isinstance(dtype, pd.ArrowDtype):
        kind = dtype.pyarrow_dtype
        return dtype.kind in "biufmM" or kind in (pa.string(), pa.large_string()) or pa.types.is_decimal(kind)
    return isinstance(dtype, pd.StringDtype) or dtype.kind in "biufmM"


def _store_objects(cells: np.ndarray) -> tuple[pa.Array, Description] | None:
    """Python objects as a typed array, if they have one type, and one kind of missing value."""
    # Repeated labels are nearly always one object, which is then converted only once.
    codes, addresses = pd.factorize(np.frombuffer(cells.tobytes(), np.intp))
    distinct = np.empty(len(addresses), object)
    distinct[codes] = cells
    is_missing = pd.isna(distinct)
    types = {str if kind is np.str_ else kind for kind in set(map(type, distinct[~is_missing]))}
    if len(types) > 1 or not types.issubset(_ARROW_OBJECTS) or len(set(map(type, distinct[is_missing]))) > 1:
        return None
    values = pa.array(distinct, mask=is_missing)
    if types == {str} and _MIN_DICTIONARY_REPEATS * len(values) <= len(cells):
        values = values.dictionary_encode()
    return values.take(codes), {"dtype": "object", "missing": encode(next(iter(distinct[is_missing]), None))}


def _restore_objects(array: pa.ChunkedArray, missing: object) -> np.ndarray:
    """Equal cells become one object, which is quicker to make and to read again."""
    if array.null_count == len(array):
        return np.full(len(array), missing, object)
    coded = array.dictionary_encode().combine_chunks()
    values = np.array([*coded.dictionary.to_pylist(), missing], object)
    cells: np.ndarray = values.take(coded.indices.fill_null(len(values) - 1).to_numpy())
    return cells


def _describe(dtype: Any) -> Description:
    """Names a dtype. The name is None for one that pandas cannot make again, such as another library's."""
    if isinstance(dtype, pd.ArrowDtype):
        return {"arrow": base64.b64encode(pa.schema({"": dtype.pyarrow_dtype}).serialize()).decode()}
    if isinstance(dtype, pd.StringDtype):
        return {"dtype": f"string[{dtype.storage}]" if dtype.na_value is pd.NA else "str"}
    library = type(dtype).__module__.partition(".")[0]
    with suppress(TypeError):
        if library in ("numpy", "pandas") and pd.api.types.pandas_dtype(str(dtype)) == dtype:
            return {"dtype": str(dtype)}
    return {"dtype": None}


def _dtype(description: Description) -> Any:
    if "arrow" in description:
        return pd.ArrowDtype(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(description["arrow"]))).types[0])
    if description["dtype"] == "str":
        return pd.Series(dtype="str").dtype  # pandas 2 holds pandas 3's text as objects.
    return description["dtype"] and pd.api.types.pandas_dtype(description["dtype"])


def _series(cells: Any, description: Description) -> pd.Series:
    return pd.Series(np.fromiter(cells, object), dtype=_dtype(description))
