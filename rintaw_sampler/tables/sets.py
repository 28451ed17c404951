"""Sets of tables, as a detector reads them."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from ..files.catalog import Contents, TableSource, contents, contents_by_file, tables_in
from ..files.reading import read_table, saved_index
from ..files.sources import PathLike
from .columns import columns_of
from .containers import is_columns
from .entities.entities import ONLY_TABLE
from .sample import SameColumns, ways_of


@dataclass(frozen=True)
class Suspect:
    """What there is to test in a source. Nothing has been read but the names of tables and columns.

    Attributes:
        tables: its tables, by name. Any of them may still raise InputError when it is read.
        together: one more table for each group of `tables` that have the same columns. It adds no rows.
        skipped: everything else in the source, by name, with the reason why it is not read.
        unreadable: the names in `skipped` that may hold rows, and could not be read.
    """

    tables: dict[Hashable, Any]
    together: dict[str, SameColumns]
    skipped: dict[str, str]
    unreadable: frozenset[str]


def suspect_tables(source: Any) -> Suspect:
    """What there is to test in a table, a dict of tables, a file, a folder or a database. Names are relative to it."""
    if not isinstance(source, str | os.PathLike):
        tables = named_tables(source)
        return Suspect(tables, _together(tables), {}, frozenset())
    found = contents(source)
    return _suspect(found, _by_name(found.tables, source), partial(_relative_name, source))


def scanned_tables(path: PathLike) -> Suspect:
    """As `suspect_tables`, but every file under a folder is tried by itself, and names are whole paths."""
    found = contents_by_file(path)
    return _suspect(found, {table.name: table for table in found.tables}, str)


def _suspect(found: Contents, tables: dict[Hashable, Any], name_of: Callable[[TableSource], str]) -> Suspect:
    skipped = {name_of(part): reason for part, reason in (found.unreadable | found.skipped).items()}
    return Suspect(tables, _together(tables), skipped, frozenset(map(name_of, found.unreadable)))


def named_tables(source: Any) -> dict[Hashable, Any]:
    """The tables of a dict, a folder or a database, by name. Anything else is one table."""
    if isinstance(source, Mapping) and len(source) > 1 and not is_columns(source):
        if columns := [name for name, table in source.items() if _is_column(table)]:
            raise InputError(f"Expected a dict of tables, but {columns[0]!r} holds one column. Pass a DataFrame.")
        return dict(source)
    return _by_name(tables_in(source), source) if isinstance(source, str | os.PathLike) else {ONLY_TABLE: source}


def _by_name(tables: list[TableSource], source: PathLike) -> dict[Hashable, Any]:
    if len(tables) == 1:
        return {ONLY_TABLE: tables[0]}
    uses = Counter(table.table for table in tables)
    return {t.table if t.table and uses[t.table] == 1 else _relative_name(source, t): t for t in tables}


def _relative_name(source: PathLike, part: TableSource) -> str:
    """What to call a part of a source, wherever the source is kept."""
    if part.location == os.fspath(source):
        return part.table or "."
    path = Path(part.location).relative_to(source).as_posix()
    return path if part.table is None else f"{path}: {part.table}"


def _together(tables: dict[Hashable, Any]) -> dict[str, SameColumns]:
    groups: dict[frozenset[str], dict[Hashable, Any]] = {}
    for name, table in tables.items():
        if len(tables) > 1 and (labels := _labels(table)):
            groups.setdefault(labels, {})[name] = table
    return {
        f"{next(iter(group))} and {len(group) - 1} more with the same columns": SameColumns(group)
        for group in groups.values()
        if len(group) > 1
    }


def _labels(table: Any) -> frozenset[str]:
    """The labels of the columns that will be read. There are none if the table cannot be read."""
    try:
        if isinstance(table, TableSource):
            header = pd.DataFrame(columns=list(table.columns))
            header = header.drop(columns=saved_index(header))
        else:
            header, _ = next(ways_of(table), (pd.DataFrame(), {}))
        return frozenset(column.label for column in columns_of(header))
    except InputError:
        return frozenset()


def read_whole(source: Any) -> Any:
    """The table or tables at a path, with their cells as they stand. What is in memory stays as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    tables = {name: read_table(table, exact=True) for name, table in named_tables(source).items()}
    return tables.get(ONLY_TABLE, tables)


def _is_column(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and pd.api.types.is_scalar(value[0])
    return getattr(value, "ndim", 2) < 2 or (pd.api.types.is_scalar(value) and not isinstance(value, str | os.PathLike))
