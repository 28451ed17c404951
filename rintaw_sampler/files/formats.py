"""Which reader takes which format."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from ..errors import InputError
from . import arrow, databases, delimited, dumps, records, statistics, workbooks
from .sources import Listing, Source


class Reader(NamedTuple):
    """`read` takes a source and whether its cells must be exact. Only formats of several tables need `listing`."""

    read: Callable[[Source, bool], Iterator[pd.DataFrame]]
    listing: Callable[[Source], Listing] = lambda source: Listing()


READERS = {
    "text": Reader(delimited.read_delimited),
    "JSON": Reader(records.read_records),
    "Parquet": Reader(arrow.read_parquet),
    "Feather": Reader(arrow.read_arrow),
    "Arrow stream": Reader(arrow.read_arrow),
    "ORC": Reader(arrow.read_arrow),
    "workbook": Reader(workbooks.read_workbook, workbooks.list_workbook),
    "SQL dump": Reader(dumps.read_dump, dumps.list_dump),
    "DuckDB": Reader(databases.read_duckdb, databases.list_duckdb),
    "SQLite": Reader(databases.read_sql, databases.list_sql),
    "database": Reader(databases.read_sql, databases.list_sql),
    **dict.fromkeys(statistics.READERS, Reader(statistics.read_statistics)),
}


def list_source(source: Source) -> Listing:
    return READERS[source.kind].listing(source)


def read_source(source: Source, table: str | None, exact: bool) -> Iterator[pd.DataFrame]:
    """A table's batches, as they are written. With no name, the source must hold just one, and nothing unreadable."""
    if table is None:
        listing = list_source(source)
        for cause in listing.unreadable.values():
            raise InputError(cause)
        if len(listing.tables) > 1:
            raise several_tables(list(listing.tables))
        table = next(iter(listing.tables), None)
    yield from READERS[source.kind].read(replace(source, table=table), exact)


def several_tables(names: list[str]) -> InputError:
    listed = ", ".join(map(repr, names[:3])) + ", ..." * (len(names) > 3)
    return InputError(f"it holds {len(names)} different tables ({listed}); save the one you mean by itself")
