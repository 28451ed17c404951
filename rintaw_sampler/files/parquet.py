"""Parquet, in and out."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .columns import is_text, spelled, to_arrow
from .layout import check_names
from .sources import BATCH_BYTES, BATCH_CELLS, BATCH_ROWS


def read_parquet(stream: IO[bytes], exact: bool) -> Iterator[pd.DataFrame]:
    """Batches of a Parquet file. With exact, every column keeps its Arrow type."""

    def dtype(kind: pa.DataType) -> Any:
        if pa.types.is_dictionary(kind):
            return None
        if exact or pa.types.is_nested(kind):
            return pd.ArrowDtype(kind)
        return pd.StringDtype("pyarrow") if is_text(kind) else None

    file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
    names, facts = file.schema_arrow.names, file.metadata
    check_names(names)
    size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
    rows = min(BATCH_ROWS, BATCH_CELLS // max(1, len(names)), BATCH_BYTES * facts.num_rows // max(1, size))
    kept = [name for name in names if not name.startswith("__index_level_") and name != "__null_dask_index__"]
    batches = file.iter_batches(max(1, rows), use_threads=False) if facts.num_rows else [file.read()]
    for batch in batches:
        columns = batch.select(kept).replace_schema_metadata()
        yield columns.to_pandas(types_mapper=dtype, date_as_object=False, use_threads=False)


def write_parquet(sink: IO[bytes], batches: Iterable[pd.DataFrame], folder: Path) -> None:
    """Writes batches whose types may change. A change starts a new run, and the runs are joined once, at the end."""
    with ExitStack() as stack:
        runs: list[IO[bytes]] = []
        schema = writer = None
        exceeds_float: set[str] = set()
        has_values: set[str] = set()
        for batch in batches:
            table = _table(batch)
            exceeds_float.update(name for name in table.column_names if _exceeds_float(table[name]))
            wider = table.schema if schema is None else _common_schema(schema, table, has_values, exceeds_float)
            has_values.update(name for name in table.column_names if not _is_blank(table[name]))
            if writer is None or not wider.equals(schema):
                if writer is not None:
                    writer.close()
                runs.append(stack.enter_context(tempfile.TemporaryFile(dir=folder)) if runs else sink)
                schema, writer = wider, stack.enter_context(pq.ParquetWriter(runs[-1], wider))
            writer.write_table(conformed(table, schema))
        if writer is not None:
            writer.close()
        if len(runs) > 1:
            _join(runs, schema, stack.enter_context(tempfile.TemporaryFile(dir=folder)))


def _join(runs: list[IO[bytes]], schema: pa.Schema, spare: IO[bytes]) -> None:
    sink = runs[0]
    sink.seek(0)
    spare.writelines(iter(lambda: sink.read(2**20), b""))
    sink.seek(0)
    sink.truncate()
    with pq.ParquetWriter(sink, schema) as writer:
        for run in spare, *runs[1:]:
            file = pq.ParquetFile(run)
            for group in range(file.num_row_groups):
                writer.write_table(conformed(file.read_row_group(group, use_threads=False), schema))


def _table(batch: pd.DataFrame) -> pa.Table:
    table = pa.table({str(name): to_arrow(column) for name, column in batch.items()})
    # With this note, pandas gives nullable integers and the like back as they were. It cannot parse all Arrow types.
    noted = {
        str(name): column.iloc[:0]
        for name, column in batch.items()
        if isinstance(column.array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray)
    }
    return table.replace_schema_metadata(pa.Schema.from_pandas(pd.DataFrame(noted), preserve_index=False).metadata)


def _exceeds_float(column: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(column.type) and any(
        abs(end or 0) > 2**53 for end in pc.min_max(column).as_py().values()
    )


def _is_blank(column: pa.ChunkedArray) -> bool:
    return bool(column.null_count == len(column))


def _common_schema(old: pa.Schema, table: pa.Table, has_values: set[str], exceeds_float: set[str]) -> pa.Schema:
    """The type of a column with no values, which pandas makes float, binds nothing."""
    kinds = old.types
    for i, (name, column) in enumerate(zip(old.names, table.columns, strict=True)):
        if not _is_blank(column):
            kinds[i] = _common_type(kinds[i], column.type, name in exceeds_float) if name in has_values else column.type
    return old if kinds == old.types else pa.schema(zip(old.names, kinds, strict=True))


def _common_type(a: pa.DataType, b: pa.DataType, exceeds_float: bool) -> pa.DataType:
    """A type that holds both without loss. Text holds anything."""
    if a == b:
        return a
    a, b = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (a, b))
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in (a, b)):
        if pa.types.is_floating(a) or pa.types.is_floating(b):
            return pa.string() if exceeds_float else pa.float64()
        return pa.string() if exceeds_float and pa.uint64() in (a, b) else pa.int64()
    if pa.types.is_list(a) and pa.types.is_list(b) and pa.null() in (a.value_type, b.value_type):
        return a if pa.types.is_null(b.value_type) else b
    if a == b or (a.id == b.id and (pa.types.is_temporal(a) or pa.types.is_decimal(a))):
        try:
            return pa.unify_schemas([pa.schema({"": kind}) for kind in (a, b)], promote_options="permissive").types[0]
        except pa.ArrowException:  # different time zones
            pass
    return pa.string()


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    def cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
        if _is_blank(column):
            return pa.nulls(len(column), kind)
        return (spelled(column.combine_chunks()) if is_text(kind) else column).cast(kind)

    return pa.Table.from_arrays(list(map(cast, table.columns, schema.types)), schema=schema)
