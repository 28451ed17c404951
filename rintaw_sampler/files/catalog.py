"""Finds the tables in a file, a folder or a database."""

import os
import re
from collections.abc import Hashable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError, refusing_key_text
from ..format.values import normal_name
from .databases import LOG_SUFFIXES, write_ahead_log
from .folders import NO_TABLE_FILES, SURE_SUFFIXES, FolderFiles, folder_files, is_named_as_table, partitions
from .formats import list_source, read_source, several_tables
from .sources import PathLike, format_suffix, is_stream, naming, opened
from .urls import database_file, is_url, shown

# Files are parts of one table if they have this share of their columns in common: of all, or, if they are named as
# parts are, of the narrower one's.
ALIKE, ALIKE_AS_PARTS = 0.75, 0.5
NOTE_BYTES = 2048  # A smaller file beside a table is taken for a note, unless its suffix says that it holds rows.
NO_TABLE = "it is not a table in any format that is read"
_NUMBERING = re.compile(r"[0-9a-f]{8,}(-[0-9a-f]{4,})*|\d+|[^/]*=[^/]*/")


@dataclass(frozen=True)
class TableSource:
    """One table, which is accepted wherever a path is."""

    location: str = field(repr=False)  # a path or a URL
    table: str | None = None  # its own name, in a database, a dump, a workbook or a folder of several
    parts: tuple[Path, ...] = ()  # if it is in a folder: its files, relative to that
    columns: tuple[Hashable, ...] = ()  # those of all the parts, where they are known before it is read
    partial_columns: tuple[Hashable, ...] = ()  # those that some parts lack

    @property
    def name(self) -> str:
        """What to call it. This never holds a password."""
        return shown(self.location) if self.table is None else f"{shown(self.location)}: {self.table}"

    @property
    def files(self) -> list[Path]:
        """The files that hold its rows, unless it is on a server."""
        return [Path(self.location, part) for part in self.parts] or [Path(self.location)]

    def __fspath__(self) -> str:
        return shown(self.location) if is_url(self.location) else self.location

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Contents:
    """All that a file, a folder or a database holds. What is not read is given with the reason."""

    tables: list[TableSource] = field(default_factory=list)
    skipped: dict[TableSource, str] = field(default_factory=dict)  # what is no table, or is left out on purpose
    unreadable: dict[TableSource, str] = field(default_factory=dict)  # what may hold rows
    # The write-ahead logs and Delta logs that the tables depend on: where a copy needs each, and where it really is.
    logs: dict[Path, Path] = field(default_factory=dict)

    def extend(self, other: Contents) -> None:
        self.tables.extend(other.tables)
        self.skipped.update(other.skipped)
        self.unreadable.update(other.unreadable)
        self.logs.update(other.logs)


@refusing_key_text
def tables_in(source: PathLike) -> list[TableSource]:
    """The tables in a file, a folder or a database. A folder of parts is one table.

    Args:
        source: a path, a SQLAlchemy URL, or "-" for standard input.

    Raises:
        InputError: if there is no table, or if some tables cannot be listed.
    """
    found = contents(source)
    for part, cause in found.unreadable.items():
        with naming(part.location):
            raise InputError(cause)
    return found.tables


def contents(source: PathLike) -> Contents:
    """As `tables_in`, but one part that cannot be listed does not hide the others."""
    if isinstance(source, TableSource):
        return Contents([source])
    if is_stream(location := os.fspath(source)):
        return Contents([TableSource(location)])
    return _folder_contents(location) if os.path.isdir(location) else _file_contents(location)


def contents_by_file(source: PathLike) -> Contents:
    """As `contents`, but every file under a folder is tried, each by itself, and nothing is raised."""
    location = os.fspath(source)
    if isinstance(source, TableSource) or is_stream(location):
        return contents(source)
    if not os.path.isdir(location):
        return _tried_file(location, is_expected=True)
    files = folder_files(location)
    found = _left_out(files)
    for file in sorted([*files.tables, *files.others]):
        found.extend(_tried_file(str(file), is_expected=file not in files.others or is_named_as_table(file)))
    for log in found.logs:
        found.skipped.pop(TableSource(str(log)), None)
    if not found.tables and not found.unreadable:
        found.unreadable[TableSource(location)] = NO_TABLE_FILES
    return found


def _tried_file(location: str, is_expected: bool) -> Contents:
    """A file that is not expected to hold a table is taken for one only if its content shows it."""
    try:
        found = _with_columns(_file_contents(location))
        if is_expected or found.tables[0].table is not None or _has_rows(location):
            return found
    except InputError as error:
        if is_expected:
            return Contents(unreadable={TableSource(location): str(error)})
    return Contents(skipped={TableSource(location): NO_TABLE})


def _has_rows(location: str) -> bool:
    """Whether a file starts with rows, most of which have several cells. Prose and code mostly do not."""
    with opened(location) as source, closing(read_source(source, None, False)) as batches:  # type: ignore[type-var]
        rows = next((batch for batch in batches if len(batch)), None)
    return rows is not None and len(rows) > 1 and rows.count(axis=1).median() > 1


def _file_contents(location: str) -> Contents:
    with opened(location) as source:
        listing, log = list_source(source), write_ahead_log(source)
    tables = [TableSource(location, name, columns=columns) for name, columns in listing.tables.items()]
    return Contents(
        tables or [TableSource(location)],
        {TableSource(location, name): reason for name, reason in listing.skipped.items()},
        {TableSource(location, name): cause for name, cause in listing.unreadable.items()},
        {Path(database_file(location) + LOG_SUFFIXES[source.kind]): log} if log else {},
    )


def _with_columns(found: Contents) -> Contents:
    """Reads the header of a file that is just one table."""
    first = found.tables[0]
    if first.table is not None:
        return found
    return replace(found, tables=[replace(first, columns=_columns(first.location))])


def _left_out(files: FolderFiles) -> Contents:
    skipped = {TableSource(str(path)): reason for path, reason in files.skipped.items()}
    return Contents([], skipped, {TableSource(str(path)): cause for path, cause in files.unreadable.items()})


def only_table(source: PathLike) -> TableSource:
    """The one table that a path stands for. A file that holds several is refused when it is read."""
    if isinstance(source, TableSource):
        return source
    if os.fspath(source) == "-" or not os.path.isdir(source):
        return TableSource(os.fspath(source))
    if len(tables := tables_in(source)) > 1:
        for table in tables:
            if table.table is None:  # It could not be read, and that is the cause to give.
                _columns(table.location)
        with naming(source):
            raise several_tables([table.table or table.name for table in tables])
    return tables[0]


def _columns(location: str) -> tuple[Hashable, ...]:
    with opened(location) as source, closing(read_source(source, None, False)) as batches:  # type: ignore[type-var]
        return next((tuple(batch.columns) for batch in batches), ())


def _folder_contents(folder: str) -> Contents:
    files = folder_files(folder)
    if not files.tables:
        with naming(folder):
            raise InputError(next(iter(files.unreadable.values()), NO_TABLE_FILES))
    found = _left_out(files)
    opened_files: dict[Path, Contents | None] = {}
    for file in files.tables:
        try:
            opened_files[file] = _with_columns(_file_contents(str(file)))
        except InputError:
            opened_files[file] = None
    found.tables.extend(_folder_tables(folder, opened_files))

    used = {file for table in found.tables for file in table.files}
    for file, its in opened_files.items():
        if file not in used:
            found.skipped[TableSource(str(file))] = NO_TABLE if its is None else "it is taken for notes"
        elif its is not None:
            found.extend(replace(its, tables=[]))
    found.skipped.update({TableSource(str(file)): reason for file, reason in files.others.items()})
    found.logs.update({log: log for log in files.logs})
    for log in found.logs:
        found.skipped.pop(TableSource(str(log)), None)
        found.skipped.pop(TableSource(str(log.parent)), None)
    return found


def _folder_tables(folder: str, files: dict[Path, Contents | None]) -> list[TableSource]:
    """Joins the files that are parts of one table. A file that could not be opened has None."""
    groups: list[dict[Path, list[Hashable]]] = []
    others: list[TableSource] = []
    doubtful: list[TableSource] = []
    for file, its in files.items():
        is_table = format_suffix(file) in SURE_SUFFIXES
        part = file.relative_to(folder)
        if its is None:
            (others if is_table else doubtful).append(TableSource(str(file)))
        elif its.tables[0].table is not None:
            others += its.tables
        elif len(names := list(its.tables[0].columns)) > 1 or (names and is_table):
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
    tables = joined + others or doubtful or [TableSource(str(min(files)))]
    return [replace(joined[0], table=None)] if joined and len(tables) == 1 else tables


def _is_note(folder: str, parts: list[Path]) -> bool:
    is_small = len(parts) == 1 and Path(folder, parts[0]).stat().st_size < NOTE_BYTES
    return is_small and format_suffix(parts[0]) not in SURE_SUFFIXES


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
