"""Reads Parquet, Feather and ORC. Each reader gives an empty batch first."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import InputError
from .columns import from_arrow
from .sources import BATCH_BYTES, Source, batch_rows

LONG_TEXT = 256  # bytes; a dictionary with longer entries may not fit in memory once each row has its own copy


def read_parquet(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    # Spark's timestamps reach the year 9999, and nanoseconds only 2262.
    open_file = partial(pq.ParquetFile, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us")
    with pa.OSFile(source.path) as stream:
        file = open_file(stream)
        yield from_arrow(file.schema_arrow.empty_table(), exact)
        facts = file.metadata
        leaves = {leaf.path: leaf for leaf in map(facts.schema.column, range(facts.num_columns))}
        texts = [path for path, leaf in leaves.items() if leaf.physical_type == "BYTE_ARRAY"]
        longest = _longest_entries(open_file(stream, metadata=facts, read_dictionary=texts), texts)
        groups = [facts.row_group(i) for i in range(facts.num_row_groups)]
        cells: Counter[str] = Counter()
        for chunk in (group.column(i) for group in groups for i in range(facts.num_columns)):
            cells[chunk.path_in_schema] += chunk.num_values
        stored = sum(group.total_byte_size for group in groups)
        sizes = {path: longest[path] * cells[path] for path in texts}
        coded = [path for path in texts if longest[path] > LONG_TEXT and sizes[path] > max(BATCH_BYTES, 100 * stored)]
        if nested := set(coded) - set(file.schema_arrow.names):
            raise InputError(f"its nested column {nested.pop()!r} unpacks to a hundred times its size; leave it out")
        rows, size = max(1, facts.num_rows), stored + sum(sizes[path] for path in texts if path not in coded) / 4
        units = ["us"]
        if exact and (stamps := [path for path, leaf in leaves.items() if leaf.physical_type == "INT96"]):
            units += _finer_unit(*(open_file(stream, coerce_int96_timestamp_unit=u).read(stamps) for u in ("us", "ns")))
        file = open_file(stream, read_dictionary=coded, coerce_int96_timestamp_unit=units[-1])
        for batch in file.iter_batches(batch_rows(cells.total() / rows, size / rows), use_threads=False):
            yield from_arrow(batch, exact)


def _longest_entries(file: pq.ParquetFile, paths: list[str]) -> Counter[str]:
    """The longest text in each column's dictionaries. A row group's first row brings its whole dictionary."""
    longest: Counter[str] = Counter()
    for group in range(file.num_row_groups):
        for path in paths:
            if (batch := next(file.iter_batches(1, [group], [path], use_threads=False), None)) is not None:
                longest[path] = max(longest[path], _longest(batch.column(0)))
    return longest


def _longest(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return int(pc.max(pc.binary_length(array.dictionary)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return max(map(_longest, array.flatten()))
    return _longest(array.values) if pa.types.is_nested(array.type) else 0


def _finer_unit(micro: pa.Table, nano: pa.Table) -> list[str]:
    """Nanoseconds, if the timestamps have any, and all of them can be held so."""
    pairs = [(a.cast(pa.int64()), b.cast(pa.int64())) for a, b in zip(micro.columns, nano.columns, strict=True)]
    is_near = all((pc.max(pc.abs(a)).as_py() or 0) < 2**63 // 1000 for a, _ in pairs)
    return ["ns"] if is_near and any(not pc.multiply(a, 1000).equals(b) for a, b in pairs) else []


def read_arrow(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    with pa.OSFile(source.path) as stream:
        if source.kind == "ORC":
            from pyarrow import orc

            file = orc.ORCFile(stream)
            parts = map(file.read_stripe, range(file.nstripes))
        elif source.kind == "Feather":
            file = pa.ipc.open_file(stream)
            parts = map(file.get_batch, range(file.num_record_batches))
        else:
            parts = file = pa.ipc.open_stream(stream)
        yield from_arrow(file.schema.empty_table(), exact)
        for part in parts:
            part.validate(full=True)  # Arrow trusts these formats, and would crash on a damaged one.
            step = batch_rows(part.num_columns)
            yield from (from_arrow(part.slice(start, step), exact) for start in range(0, len(part), step))
