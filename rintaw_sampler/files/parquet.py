"""Writes Parquet from batches whose types may change."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .columns import is_text, spelled, to_arrow


def write_parquet(sink: IO[bytes], batches: Iterable[pd.DataFrame], folder: Path) -> None:
    """The batches wait in a temporary file until the last one has shown what types they need."""
    with tempfile.TemporaryFile(dir=folder) as spool:
        ends = []
        for table in map(_table, batches):
            with pa.ipc.new_stream(spool, table.schema) as writer:
                writer.write_table(table)
            ends.append(extremes(table))
        spool.seek(0)
        with pq.ParquetWriter(sink, schema := common_schema(ends)) as writer:
            for _ in ends:
                writer.write_table(conformed(pa.ipc.open_stream(spool).read_all(), schema))


def _table(batch: pd.DataFrame) -> pa.Table:
    table = pa.table({str(name): to_arrow(column) for name, column in batch.items()})
    # With this note, pandas gives nullable integers and the like back as they were. It cannot parse all Arrow types.
    masked = pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray
    noted = {str(name): column.iloc[:0] for name, column in batch.items() if isinstance(column.array, masked)}
    return table.replace_schema_metadata(pa.Schema.from_pandas(pd.DataFrame(noted), preserve_index=False).metadata)


def extremes(table: pa.Table) -> pa.Table:
    """Two rows that need the same types as the whole table."""

    def ends(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if column.null_count == len(column):
            return pa.nulls(2, column.type)
        if pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
            return pa.array(list(pc.min_max(column).values()), column.type)
        return column.take([pc.index(column.is_valid(), True).as_py()] * 2)

    return pa.Table.from_arrays(list(map(ends, table.columns)), schema=table.schema)


def common_schema(tables: list[pa.Table]) -> pa.Schema:
    """Types that hold every table without loss. Text holds anything, and a column with no values binds nothing."""

    def common(name: str) -> pa.DataType:
        parts = [table.select([name]) for table in tables if table[name].null_count < len(table)] or tables[:1]
        kinds = {part.schema.field(name).type for part in parts}
        try:
            kind = pa.unify_schemas([pa.schema({name: each}) for each in kinds], promote_options="permissive").types[0]
            is_lossless = len(kinds) == 1 or all(_fits(part[name], kind) for part in parts)
        except pa.ArrowException:
            return pa.string()
        return kind if is_lossless else pa.string()

    first = tables[0].schema
    kinds = list(map(common, first.names))
    return first if kinds == first.types else pa.schema(zip(first.names, kinds, strict=True))


def _fits(column: pa.ChunkedArray, kind: pa.DataType) -> bool:
    return bool(column.cast(kind).to_pylist() == column.to_pylist())


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    def cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
        if column.null_count == len(column):
            return pa.nulls(len(column), kind)
        return (spelled(column.combine_chunks()) if is_text(kind) else column).cast(kind)

    return pa.Table.from_arrays(list(map(cast, table.columns, schema.types, strict=False)), schema=schema)
