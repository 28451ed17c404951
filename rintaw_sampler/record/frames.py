"""DataFrames as the Parquet files of a record, from which they come back as they were."""

import json
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..format.values import cell_text
from ..tables.containers import concat
from .columns import restore, store
from .storage import reading, write_named_by_hash
from .typed_json import decode, encode

_DESCRIPTION = b"rintaw-column"
_CODED = b"rintaw-coded"  # In format 1, this marks plain text that Arrow's schema gives as a dictionary.


def write_frame(folder: Path, columns: Mapping[Hashable, pd.Series], metadata: Mapping[bytes, str]) -> Path:
    """Writes columns to a new file in the folder, each under the text of its name."""
    arrays, fields = [], []
    for name, column in columns.items():
        array, description = store(column)
        noted = {_DESCRIPTION: json.dumps(description | {"name": encode(name)})}
        arrays.append(array)
        fields.append(pa.field(cell_text(name), array.type, metadata=noted))
    table = pa.Table.from_arrays(arrays, schema=pa.schema(fields, metadata))
    texts = [field.name for field in fields if not pa.types.is_primitive(field.type)]
    content = pa.BufferOutputStream()
    pq.write_table(table, content, use_dictionary=texts, write_statistics=False, write_page_checksum=True)
    return write_named_by_hash(folder, memoryview(content.getvalue()), ".parquet")


def read_arrow(path: Path, names: Sequence[str] | None = None) -> pa.Table:
    """Those of the named columns that the file has, or all of them, as they are stored."""
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(None if names is None else list(names), use_threads=False)


def read_frame(path: Path, names: Sequence[str] | None = None, rows: np.ndarray | None = None) -> pd.DataFrame:
    """The named columns, or all, in the rows at some positions, or in all. The columns' names are text."""
    table = read_arrow(path, names)
    table = table if rows is None else table.take(rows)
    with reading(path):
        columns = {field.name: _column(field, array) for field, array in zip(table.schema, table.columns, strict=True)}
    return pd.DataFrame(columns, copy=False)


def read_values(wanted: Sequence[tuple[Path, Sequence[str], np.ndarray | None]]) -> pd.DataFrame:
    """Rows of several files as one table, for a reader who needs only their values. Text stays dictionary-encoded.

    Args:
        wanted: for each file, its path, its names for the columns, and the rows' positions or None for all. The
            columns are numbered in that order.
    """
    tables = [_read_coded(*each) for each in wanted]
    columns = {}
    with reading(wanted[0][0]):
        for place in range(tables[0].num_columns):
            fields, arrays = [table.field(place) for table in tables], [table[place] for table in tables]
            if all(field.equals(fields[0], check_metadata=True) for field in fields):
                joined = pa.chunked_array([chunk for array in arrays for chunk in array.chunks], fields[0].type)
                columns[place] = _values(fields[0], joined)
            else:
                pieces = [_values(field, array) for field, array in zip(fields, arrays, strict=True)]
                columns[place] = concat(pieces).reset_index(drop=True)
    return pd.DataFrame(columns, copy=False)


def _read_coded(path: Path, names: Sequence[str], rows: np.ndarray | None) -> pa.Table:
    with reading(path):
        texts = [field.name for field in pq.read_schema(path) if _is_text(field)]
        with pq.ParquetFile(path, read_dictionary=texts, page_checksum_verification=True) as file:
            table = file.read(list(names), use_threads=False).select(names)
    return table if rows is None else table.take(rows)


def _values(field: pa.Field, array: pa.ChunkedArray) -> pd.Series:
    return array.to_pandas() if _is_text(field) else pd.Series(_column(field, array))


def _is_text(field: pa.Field) -> bool:
    """Whether a column holds Python strings as they are, and not other cells that are written as text."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    description = json.loads((field.metadata or {}).get(_DESCRIPTION, "{}"))
    return kind in (pa.string(), pa.large_string()) and description.keys() <= {"dtype", "missing", "name"}


def original_names(path: Path) -> dict[str, Hashable]:
    """The name that each column had when it was written, such as a number, by its text."""
    with reading(path):
        described = [field for field in pq.read_schema(path) if _DESCRIPTION in (field.metadata or {})]
        return {field.name: decode(json.loads(field.metadata[_DESCRIPTION])["name"]) for field in described}


def has_plain_types(path: Path) -> bool:
    """Whether a file in format 1 has only columns that were surely stored as they were: numbers, dates and text."""
    with reading(path):
        types = pq.read_schema(path).types
    return all(pa.types.is_primitive(kind) or pa.types.is_dictionary(kind) or kind == pa.string() for kind in types)


def _column(field: pa.Field, array: pa.ChunkedArray) -> pd.Series | np.ndarray:
    metadata = field.metadata or {}
    if _DESCRIPTION in metadata:
        return restore(array, json.loads(metadata[_DESCRIPTION]))
    # Format 1 did not describe its columns.
    if _CODED in metadata:
        array = array.cast(pa.string())
    if pa.types.is_integer(array.type) and array.null_count:  # As floats, large integers would be rounded.
        return pd.Series(pd.array(array.to_pylist(), "UInt64" if array.type == pa.uint64() else "Int64"))
    return array.to_pandas(date_as_object=False, use_threads=False)
