"""DataFrames as the Parquet files of a record, from which they come back as they were."""

import json
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..format.values import cell_text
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
