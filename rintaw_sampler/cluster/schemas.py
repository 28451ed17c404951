"""One schema for all shards, where a model's types vary: a column of whole numbers, say, with a gap in one shard."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import GeneratorError
from ..files import parquet
from ..files.sources import naming
from ..key import Key
from ..support.atomic import atomic_write


def schema_of(file: Path) -> pa.Schema:
    with naming(file):
        return pq.read_schema(file)


def require_same_columns(schemas: dict[Path, pa.Schema]) -> None:
    files = {frozenset(schema.names): file.name for file, schema in schemas.items()}
    if len(files) > 1:
        raise GeneratorError(f"The model gave other columns for {' than for '.join(list(files.values())[:2])}.")


def extremes(_: Key, files: list[Path]) -> pa.Table:
    """Two rows that need the same types as the whole shard."""
    with naming(files[0]), pq.ParquetFile(files[0]) as shard:
        columns = {name: parquet.extremes(shard.read([name]))[name] for name in shard.schema_arrow.names}
    return pa.table(columns)


def common_schema(shards: Iterator[pa.Table], schemas: list[pa.Schema]) -> pa.Schema:
    """The schema that one file with all of these rows would get. Where a shard has it already, that shard's."""
    common = parquet.common_schema(list(shards))
    return next((schema for schema in schemas if schema.equals(common)), common)


def recast(schema: pa.Schema, _: Key, files: list[Path]) -> None:
    with (
        naming(files[0], "write"),
        atomic_write(files[0]) as sink,
        pq.ParquetFile(files[0]) as shard,
        pq.ParquetWriter(sink, schema) as writer,
    ):
        for group in range(shard.num_row_groups):
            writer.write_table(parquet.conformed(shard.read_row_group(group).select(schema.names), schema))
