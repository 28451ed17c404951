"""Finds the tables in a file, a folder or a database."""

import hashlib
import os
import re
from collections.abc import Hashable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError, refusing_key_text
from ..format.values import normal_name
from .folders import TABLE_SUFFIXES, partitions, table_files
from .formats import read_source, several_tables, table_names
from .sources import PathLike, format_suffix, is_stream, naming, opened
from .urls import database_file, is_url, shown

# Files are parts of one table if they have this share of their columns in common: of all, or, if they are named as
# parts are, of the narrower one's.
ALIKE, ALIKE_AS_PARTS = 0.75, 0.5
NOTE_BYTES = 2048  # A smaller file beside a table is taken for a note, unless its suffix says that it holds rows.
_SURE_SUFFIXES = TABLE_SUFFIXES - {".json"}
_NUMBERING = re.compile(r"[0-9a-f]{8,}(-[0-9a-f]{4,})*|\d+|[^/]*=[^/]*/")


@dataclass(frozen=True)
class TableSource:
    """One table, which is accepted wherever a path is."""

    location: str = field(repr=False)  # a path or a URL
    table: str | None = None  # its own name, in a database, a dump, a workbook or a folder of several
    parts: tuple[Path, ...] = ()  # if it is in a folder: its files, relative to that
    columns: tuple[Hashable, ...] = ()  # those of all the parts
    partial_columns: tuple[Hashable, ...] = ()  # those that some parts lack

    @property
    def name(self) -> str:
        """What to call it. This never holds a password."""
        return shown(self.location) if self.table is None else f"{shown(self.location)}: {self.table}"

    def __fspath__(self) -> str:
        return shown(self.location) if is_url(self.location) else self.location

    def __str__(self) -> str:
        return self.name


@refusing_key_text
def tables_in(source: PathLike) -> list[TableSource]:
    """The tables in a file, a folder, or the database at a SQLAlchemy URL. A folder of parts is one table."""
    if isinstance(source, TableSource):
        return [source]
    if is_stream(location := os.fspath(source)):
        return [TableSource(location)]
    if os.path.isdir(location):
        return _folder_tables(location)
    with opened(location) as content:
        return [TableSource(location, name) for name in table_names(content)] or [TableSource(location)]


def only_table(source: PathLike) -> TableSource:
    """The one table that a path stands for. A file that holds several is refused when it is read."""
    if isinstance(source, TableSource):
        return source
    if os.fspath(source) == "-" or not os.path.isdir(source):
        return TableSource(os.fspath(source))
    if len(tables := tables_in(source)) > 1:
        for table in tables:
            if table.table is None:  # It could not be read, and that is the cause to give.
                _columns(Path(table.location))
        with naming(source):
            raise several_tables([table.table or table.name for table in tables])
    return tables[0]


def _columns(file: Path) -> list[Hashable] | None:
    """None for a file that may hold several tables."""
    with opened(file) as source:
        if table_names(source):
            return None
        with closing(read_source(source, None, False)) as batches:  # type: ignore[type-var]
            return next((list(batch.columns) for batch in batches), [])


def _folder_tables(folder: str) -> list[TableSource]:
    with naming(folder):
        files = table_files(folder)
    groups: list[dict[Path, list[Hashable]]] = []
    others: list[TableSource] = []
    doubtful: list[TableSource] = []
    for file in files:
        is_table = format_suffix(file) in _SURE_SUFFIXES
        part = file.relative_to(folder)
        try:
            names = _columns(file)
        except InputError:
            (others if is_table else doubtful).append(TableSource(str(file)))
            continue
        if names is None:
            others += tables_in(file)
        elif len(names) > 1 or (names and is_table):
            alike = [group for group in groups if _belongs(part, names, *next(iter(group.items())))]
            groups += [] if alike else [{}]
            (alike or groups[-1:])[0][part] = names
        elif names:
            doubtful.append(TableSource(str(file)))
    # Notes and settings lie beside many tables. A file that is named as their parts are is none.
    groups = [group for group in groups if not _is_note(folder, list(group))] or groups
    patterns = {_pattern(part) for group in groups for part in group}
    others += [t for t in doubtful if _pattern(Path(t.location).relative_to(folder)) in patterns]
    titles = [_table_name(list(group)) for group in groups]
    titles = [name if titles.count(name) == 1 else str(min(group)) for name, group in zip(titles, groups, strict=True)]
    joined = [_joined(folder, name, group) for name, group in zip(titles, groups, strict=True)]
    tables = joined + others or doubtful or [TableSource(str(files[0]))]
    return [replace(joined[0], table=None)] if joined and len(tables) == 1 else tables


def _is_note(folder: str, parts: list[Path]) -> bool:
    is_small = len(parts) == 1 and Path(folder, parts[0]).stat().st_size < NOTE_BYTES
    return is_small and format_suffix(parts[0]) not in _SURE_SUFFIXES


def _table_name(parts: list[Path]) -> str:
    shared = Path(os.path.commonpath(parts)).as_posix()
    return re.sub(r"/?[^/]*=.*|\.[^/]*$", "", shared) or _pattern(parts[0]).split(".")[0].strip("-_") or str(parts[0])


def _pattern(part: Path) -> str:
    return _NUMBERING.sub("", part.as_posix())


def _belongs(part: Path, names: list[Hashable], first: Path, its_names: list[Hashable]) -> bool:
    ours, theirs = set(map(normal_name, names)), set(map(normal_name, its_names))
    if _pattern(part) != _pattern(first):
        is_same_format = format_suffix(part) == format_suffix(first)
        is_named = not isinstance(names[0], int) or ours == theirs
        return is_same_format and is_named and len(ours & theirs) >= ALIKE * len(ours | theirs)
    is_continued = isinstance(names[0], int) and len(names) == len(its_names)  # Only the first part has the header.
    return is_continued or len(ours & theirs) > ALIKE_AS_PARTS * min(len(ours), len(theirs))


def _joined(folder: str, table: str, group: dict[Path, list[Hashable]]) -> TableSource:
    first = next(iter(group.values()))
    layouts = dict.fromkeys(
        tuple(dict.fromkeys([*(first if len(names) == len(first) and names[0] == 0 else names), *partitions(part)]))
        for part, names in group.items()
    )
    columns: list[Hashable] = []
    for layout in layouts:
        known = set(map(normal_name, columns))
        columns += [name for name in layout if normal_name(name) not in known]
    common = set.intersection(*(set(map(normal_name, layout)) for layout in layouts))
    lacking = tuple(name for name in columns if normal_name(name) not in common)
    return TableSource(folder, table, tuple(group), tuple(columns), lacking)


@refusing_key_text
def file_digest(path: PathLike) -> str:
    """The SHA-256 of a file, in hex. For a folder, that of the lines which `sha256sum` prints for its table files."""
    with naming(path):
        if is_url(name := database_file(os.fspath(path))) or is_stream(name):
            raise InputError("a stream or a server has no hash to record; save the table to a file first")
        if os.path.isdir(name):
            files = {Path(t.location, part) for t in tables_in(path) for part in t.parts or [""]}
            lines = [f"{file_digest(file)}  {file.relative_to(name).as_posix()}\n" for file in sorted(files)]
            return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()
        with open(name, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
