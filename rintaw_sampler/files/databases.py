"""SQLite and DuckDB files, and any database that a SQLAlchemy URL names.

Only stored cells are read, since a view or a generated column would run what its author wrote. Nothing is ever written
to a database, or left beside its file.
"""

import os
import re
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from .columns import from_arrow
from .layout import check_names
from .sources import Listing, Source, batch_rows

LOG_SUFFIXES = {"SQLite": "-wal", "DuckDB": ".wal"}  # of the write-ahead log, which holds the latest rows
VIEW = "a view is not run"
GENERATED = "a generated column that is not stored is not run"
COPY_ATTEMPTS = 3

# A suspect file must not make DuckDB fetch an extension, or open any other file.
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
}
_SYSTEM_SCHEMA = re.compile(r"(?i)information_schema|sys|pg_.*")
_FALLIBLE_TYPES = ("date", "time", "timetz", "timestamp", "timestamptz", "interval", "json", "jsonb")
_WAL_VERSION_AT = 19  # The byte of a SQLite header that is 2 if the database uses a write-ahead log.


def write_ahead_log(source: Source) -> Path | None:
    """The log of a database file, if it has one that is not empty."""
    if source.kind not in LOG_SUFFIXES:
        return None
    log = Path(os.path.realpath(source.path) + LOG_SUFFIXES[source.kind])
    return log if log.is_file() and log.stat().st_size else None


def _private_copy(source: Source, stack: ExitStack) -> str:
    """A copy of a database and its log as they were at one moment, which lasts as long as `stack`."""

    def state() -> list[tuple[int, int]]:
        return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]

    copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "database")
    files = {Path(source.path): copy}
    if log := write_ahead_log(source):
        files[log] = copy + LOG_SUFFIXES[source.kind]
    for _ in range(COPY_ATTEMPTS):
        before = state()
        for original, target in files.items():
            shutil.copyfile(original, target)
        if state() == before:
            return copy
    raise InputError("it keeps changing while it is read; stop the program that writes to it, or export it")


def list_duckdb(source: Source) -> Listing:
    listing = Listing()
    with _duckdb(source) as connection:
        for name, table in _duckdb_names(connection, "table").items():
            stored, generated = _duckdb_columns(connection, table)
            listing.tables[name] = tuple(stored)
            listing.skipped.update({f"{name}.{column}": GENERATED for column in generated})
        listing.skipped.update(dict.fromkeys(_duckdb_names(connection, "view"), VIEW))
    return _with_tables(listing)


def _with_tables(listing: Listing) -> Listing:
    if not listing.tables:
        raise InputError("it has no tables" + ", and its views are not run" * bool(listing.skipped))
    return listing


def read_duckdb(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    with _duckdb(source) as connection:
        table = _duckdb_names(connection, "table")[source.table or ""]
        stored, _ = _duckdb_columns(connection, table)
        # Arrow has no arithmetic on DuckDB's intervals, and pandas has no unions. Their text has a canonical value.
        kinds = {_quoted(name): kind for name, kind in stored.items()}
        as_text = [name for name, kind in kinds.items() if kind == "INTERVAL" or "UNION(" in kind]
        cells = ", ".join(f"{name}::text as {name}" if name in as_text else name for name in kinds)
        rows = connection.sql(f"select {cells} from {table}")
        texts = [name for name, kind in kinds.items() if kind == "VARCHAR"]
        lengths = rows.aggregate(", ".join(["count(*)", *(f"avg(strlen({name}))" for name in texts)])).fetchall()[0]
        reader = rows.to_arrow_reader(batch_rows(len(rows.columns), sum(filter(None, lengths[1:]))))
        yield from_arrow(reader.schema.empty_table(), exact)
        yield from (from_arrow(batch, exact) for batch in reader)


@contextmanager
def _duckdb(source: Source) -> Iterator[Any]:
    import duckdb

    with ExitStack() as stack:
        try:
            try:
                connection = duckdb.connect(os.path.realpath(source.path), read_only=True, config=_SEALED)
            except duckdb.IOException, duckdb.ConnectionException:  # A program that has it open allows no readers.
                connection = duckdb.connect(_private_copy(source, stack), read_only=True, config=_SEALED)
            yield stack.enter_context(connection)
        except duckdb.Error as error:
            raise InputError(str(error).split("\n")[0]) from None


def _duckdb_names(connection: Any, kind: str) -> dict[str, str]:
    """What to call each table or view, and how to write it in a query."""
    query = f"select schema_name, {kind}_name from duckdb_{kind}s() where not internal order by all"
    found = connection.sql(query).fetchall()
    return {n if schema == "main" else f"{schema}.{n}": f"{_quoted(schema)}.{_quoted(n)}" for schema, n in found}


def _duckdb_columns(connection: Any, table: str) -> tuple[dict[str, str], list[str]]:
    """The type of each stored column, and the names of the generated ones. In an empty table, all count as stored."""
    kinds = dict(connection.execute("select name, type from pragma_table_info(?)", [table]).fetchall())
    on_disk = connection.execute("select distinct column_name from pragma_storage_info(?)", [table]).fetchall()
    generated = [name for name in kinds if on_disk and (name,) not in on_disk]
    return {name: kind for name, kind in kinds.items() if name not in generated}, generated


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def list_sql(source: Source) -> Listing:
    import sqlalchemy as sql

    listing = Listing()
    with _connected(source) as connection:
        inspector = sql.inspect(connection)
        tables, views = _sql_names(inspector)
        for name, table in tables.items():
            try:
                stored, generated = _sql_columns(inspector, table)
            except sql.exc.SQLAlchemyError:  # Reading the table gives the cause.
                connection.rollback()
                stored, generated = [], []
            listing.tables[name] = tuple(stored)
            listing.skipped.update({f"{name}.{column}": GENERATED for column in generated})
        listing.skipped.update(dict.fromkeys(views, VIEW))
    return _with_tables(listing)


def read_sql(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    import sqlalchemy as sql

    with _connected(source) as connection:
        inspector = sql.inspect(connection)
        if (table := _sql_names(inspector)[0].get(source.table or "")) is None:
            raise InputError(f"it has no table {source.table!r}")
        names, _ = _sql_columns(inspector, table)
        check_names(names)
        if connection.dialect.driver == "psycopg" and not exact:
            _forgive_cells(connection.connection.driver_connection.adapters)
        # With no column types, cells come as the driver gives them: SQLite lets any column hold anything.
        query: Any = sql.select(*map(sql.column, names)).select_from(table)
        result = connection.execution_options(stream_results=True).execute(query)
        yield pd.DataFrame(columns=names, dtype=object)
        for rows in result.partitions(batch_rows(4 * len(names))):
            yield pd.DataFrame(rows, columns=names, dtype=object)


def _forgive_cells(adapters: Any) -> None:
    """Makes psycopg give None for what Python cannot hold, such as the date 'infinity', also in arrays and ranges."""
    from psycopg import DataError
    from psycopg.adapt import Loader
    from psycopg.pq import Format

    class Forgiving(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self.strict = strict_loaders[oid](oid, context)

        def load(self, data: Any) -> Any:
            with suppress(DataError, ValueError, OverflowError, RecursionError):
                return self.strict.load(data)
            return None

    oids = [adapters.types[name].oid for name in _FALLIBLE_TYPES]
    strict_loaders = {oid: adapters.get_loader(oid, Format.TEXT) for oid in oids}
    for oid in oids:
        adapters.register_loader(oid, Forgiving)


def _sql_names(inspector: Any) -> tuple[dict[str, Any], list[str]]:
    """The tables and materialized views, which both store rows, and the names of the other views."""
    import sqlalchemy as sql

    # In MySQL a schema is a whole database, and the URL has named the one that is meant.
    others = [] if inspector.dialect.name in ("mysql", "mariadb") else inspector.get_schema_names()
    usual = inspector.default_schema_name or "main"
    tables: dict[str, Any] = {}
    views: list[str] = []
    for schema in None, *(name for name in others if name != usual and not _SYSTEM_SCHEMA.fullmatch(name)):
        prefix = f"{schema}." if schema else ""
        names = list(inspector.get_table_names(schema))
        with suppress(NotImplementedError):
            names += inspector.get_materialized_view_names(schema)
        tables |= {prefix + name: sql.table(name, schema=schema) for name in sorted(names)}
        views += [prefix + name for name in inspector.get_view_names(schema)]
        if inspector.dialect.name == "postgresql":  # A foreign table is a view of another server.
            views += [prefix + name for name in inspector.get_foreign_table_names(schema)]
    return tables, views


def _sql_columns(inspector: Any, table: Any) -> tuple[list[str], list[str]]:
    """The names of the stored columns, and of those that are computed whenever they are read."""
    import sqlalchemy as sql

    with warnings.catch_warnings(action="ignore", category=sql.exc.SAWarning):  # of types that it does not know
        columns = inspector.get_columns(table.name, table.schema)
    generated = [each["name"] for each in columns if "computed" in each and not each["computed"].get("persisted")]
    return [each["name"] for each in columns if each["name"] not in generated], generated


@contextmanager
def _connected(source: Source) -> Iterator[Any]:
    import sqlalchemy as sql

    try:
        with ExitStack() as stack, _engine(source, stack).connect() as connection:
            yield connection
        return
    except sql.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error))
    raise InputError(cause)  # Outside the handler, so that the driver's own error is not chained to it.


def _engine(source: Source, stack: ExitStack) -> Any:
    import sqlalchemy as sql

    if source.kind == "SQLite":
        connect = partial(_sqlite, _sqlite_address(source, stack))
        return sql.create_engine("sqlite://", creator=connect, poolclass=sql.NullPool)
    if source.path.count("@") > 1:  # The rest of the password would be taken for the host, and shown.
        raise InputError("write any @ in its user name or password as %40")
    try:
        return sql.create_engine(re.sub("^postgres:", "postgresql:", source.path), poolclass=sql.NullPool)
    except ImportError as error:
        cause = f"its driver is not installed ({error}); for PostgreSQL, install rintaw-sampler[postgres]"
    except sql.exc.ArgumentError, ValueError:
        cause = "it is not the URL of a database that SQLAlchemy knows; if it names a file, download that first"
    raise InputError(cause)


def _sqlite_address(source: Source, stack: ExitStack) -> str:
    """How to open a SQLite file. Even a reader would create the log and its index (-shm) if they were missing."""
    path = Path(os.path.realpath(source.path))
    has_log = os.path.exists(f"{path}-wal")
    if has_log and os.path.exists(f"{path}-shm"):  # A program may have it open, and its locks keep the rows consistent.
        return f"{path.as_uri()}?mode=ro&readonly_shm=1"
    if write_ahead_log(source):
        return f"{Path(_private_copy(source, stack)).as_uri()}?mode=ro"
    with open(path, "rb") as file:
        uses_log = file.read(_WAL_VERSION_AT + 1)[_WAL_VERSION_AT:] == b"\2"
    return f"{path.as_uri()}?mode=ro" + "&immutable=1" * (has_log or uses_log)


def _sqlite(address: str) -> sqlite3.Connection:
    def authorize(action: int, first: object, second: object, database: object, view: str | None) -> int:
        return sqlite3.SQLITE_OK if view is None else sqlite3.SQLITE_DENY

    connection = sqlite3.connect(address, uri=True)
    connection.set_authorizer(authorize)  # A full-text table can take its content from a view.
    connection.text_factory = partial(bytes.decode, errors="replace")  # SQLite does not check that text is UTF-8.
    return connection
