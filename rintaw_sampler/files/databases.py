"""SQLite and DuckDB files, and any database that a SQLAlchemy URL names. Nothing is ever written to one."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from .columns import from_arrow
from .layout import check_names
from .sources import Source, batch_rows

# A suspect file must not make DuckDB fetch an extension, or open any other file.
_SEALED: dict[str, Any] = dict.fromkeys(
    ["autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"], False
)
_SYSTEM_SCHEMA = re.compile(r"(?i)information_schema|sys|pg_.*")


def database_tables(source: Source) -> list[str]:
    """The names of the stored tables. Views are left out: they repeat rows, and run what their author wrote."""
    with _duckdb(source.path) if source.kind == "DuckDB" else _connected(source) as connection:
        return list(_duckdb_tables(connection) if source.kind == "DuckDB" else _sql_tables(connection))


def read_duckdb(source: Source, table: str, exact: bool) -> Iterator[pd.DataFrame]:
    with _duckdb(source.path) as connection:
        rows = connection.sql(f"from {_duckdb_tables(connection)[table]}")
        # Arrow has no arithmetic on DuckDB's intervals, and their text has a canonical value.
        kinds = {_quoted(name): str(kind) for name, kind in zip(rows.columns, rows.types, strict=True)}
        rows = rows.select(", ".join(f"{n}::text as {n}" if kind == "INTERVAL" else n for n, kind in kinds.items()))
        texts = [name for name, kind in kinds.items() if kind == "VARCHAR"]
        lengths = rows.aggregate(", ".join(["count(*)", *(f"avg(strlen({name}))" for name in texts)])).fetchall()[0]
        reader = rows.to_arrow_reader(batch_rows(len(rows.columns), sum(filter(None, lengths[1:]))))
        yield from_arrow(reader.schema.empty_table(), exact)
        yield from (from_arrow(batch, exact) for batch in reader)


@contextmanager
def _duckdb(path: str) -> Iterator[Any]:
    import duckdb

    try:
        with duckdb.connect(path, read_only=True, config=_SEALED) as connection:
            yield connection
    except duckdb.Error as error:
        raise InputError(str(error).split("\n")[0]) from None


def _duckdb_tables(connection: Any) -> dict[str, str]:
    found = connection.sql("select schema_name, table_name from duckdb_tables() order by all").fetchall()
    return {n if schema == "main" else f"{schema}.{n}": f"{_quoted(schema)}.{_quoted(n)}" for schema, n in found}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_sql(source: Source, table: str) -> Iterator[pd.DataFrame]:
    import sqlalchemy as sql

    with _connected(source) as connection:
        # With no column types, cells come as the driver gives them: SQLite lets any column hold anything.
        query = sql.select(sql.text("*")).select_from(_sql_tables(connection)[table])
        result = connection.execution_options(stream_results=True).execute(query)
        check_names(names := list(result.keys()))
        yield pd.DataFrame(columns=names, dtype=object)
        for rows in result.partitions(batch_rows(4 * len(names))):
            yield pd.DataFrame(rows, columns=names, dtype=object)


def _sql_tables(connection: Any) -> dict[str, Any]:
    import sqlalchemy as sql

    inspector = sql.inspect(connection)
    # In MySQL a schema is a whole database, and the URL has named the one that is meant.
    others = [] if connection.dialect.name in ("mysql", "mariadb") else inspector.get_schema_names()
    usual = inspector.default_schema_name or "main"
    return {
        f"{schema}.{name}" if schema else name: sql.table(name, schema=schema)
        for schema in (None, *(name for name in others if name != usual and not _SYSTEM_SCHEMA.fullmatch(name)))
        for name in sorted(inspector.get_table_names(schema))
    }


@contextmanager
def _connected(source: Source) -> Iterator[Any]:
    import sqlalchemy as sql

    try:
        with _engine(source).connect() as connection:
            yield connection
        return
    except sql.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error))
    raise InputError(cause)  # Outside the handler, so that the driver's own error is not chained to it.


def _engine(source: Source) -> Any:
    import sqlalchemy as sql

    if source.kind == "SQLite":
        address = f"{Path(source.path).absolute().as_uri()}?mode=ro"
        return sql.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=sql.NullPool
        )
    if source.path.count("@") > 1:  # The rest of the password would be taken for the host, and shown.
        raise InputError("write any @ in its user name or password as %40")
    try:
        return sql.create_engine(re.sub("^postgres:", "postgresql:", source.path), poolclass=sql.NullPool)
    except ImportError as error:
        cause = f"its driver is not installed ({error}); for PostgreSQL, install rintaw-sampler[postgres]"
    except (sql.exc.ArgumentError, ValueError):
        cause = "it is not the URL of a database that SQLAlchemy knows; if it names a file, download that first"
    raise InputError(cause)
