"""Which reader takes which format."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pandas as pd

from ..errors import InputError
from . import arrow, databases, dumps, statistics
from .delimited import read_delimited
from .guesses import code_page
from .layout import tidied
from .records import read_records
from .sources import Source
from .workbooks import read_workbook, workbook_tables

DATABASES = ("SQLite", "DuckDB", "database")


@contextmanager
def decoded(source: Source, exact: bool = False) -> Iterator[IO[str]]:
    if exact and len(source.encodings) > 1:
        raise InputError(f"its code page could be {' or '.join(source.encodings)}; save it again as 'CSV UTF-8'")
    source.stream.seek(0)
    text = io.TextIOWrapper(source.stream, source.encodings[0], newline="")
    try:
        yield text
    finally:
        text.detach()


def table_names(source: Source) -> list[str]:
    """The tables of a format that can hold several, and else none."""
    if source.kind == "SQL dump":
        with decoded(source) as text:
            names = dumps.dump_tables(text)
    elif source.kind in DATABASES:
        names = databases.database_tables(source)
    else:
        return workbook_tables(source) if source.kind == "workbook" else []
    if not names:
        raise InputError("it is a SQL dump with no rows" if source.kind == "SQL dump" else "it has no tables")
    return names


def several_tables(names: list[str]) -> InputError:
    listed = ", ".join(map(repr, names[:3])) + ", ..." * (len(names) > 3)
    return InputError(f"it holds {len(names)} different tables ({listed}); save the one you mean by itself")


def read_source(source: Source, table: str | None, exact: bool) -> Iterator[pd.DataFrame]:
    """A table's batches, as they are written. With no name, the source must hold just one."""
    if table is None and (names := table_names(source)):
        if len(names) > 1:
            raise several_tables(names)
        table = names[0]
    if source.stream is not None:
        yield from _read_text(source, table or "", exact)
    elif source.kind == "workbook":
        yield from tidied(read_workbook(source, table), exact)
    elif source.kind == "DuckDB":
        yield from databases.read_duckdb(source, table or "", exact)
    elif source.kind in DATABASES:
        yield from databases.read_sql(source, table or "")
    elif source.kind in statistics.READERS:
        yield from statistics.read_statistics(source, exact)
    else:
        yield from (arrow.read_parquet if source.kind == "Parquet" else arrow.read_arrow)(source, exact)


def _read_text(source: Source, table: str, exact: bool) -> Iterator[pd.DataFrame]:
    if exact and source.kind == "SQL dump":
        raise InputError("it is a SQL dump, whose cells only its database can give exactly; restore it first")
    source.guesses.extend(code_page(source.encodings[0], other) for other in source.encodings[1:])
    with decoded(source, exact) as text:
        if source.kind == "SQL dump":
            yield from dumps.read_dump(text, table)
        elif source.kind == "JSON":
            yield from read_records(text, exact)
        else:
            yield from tidied(read_delimited(source, text, exact), exact)
