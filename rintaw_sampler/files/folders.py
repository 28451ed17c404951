"""Which of a folder's files hold rows, as warehouses and Spark leave them."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq

from ..errors import InputError
from .sources import DELIMITED_SUFFIXES, JSON_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, PathLike, format_suffix

TABLE_SUFFIXES = {
    *PARQUET_SUFFIXES,
    *DELIMITED_SUFFIXES,
    *JSON_SUFFIXES,
    *WORKBOOK_SUFFIXES,
    ".xls",
    ".orc",
    ".feather",
}
TABLE_SUFFIXES |= {".arrow", ".dta", ".sav", ".zsav", ".sas7bdat", ".xpt", ".db", ".sqlite", ".sqlite3", ".duckdb"}
SURE_SUFFIXES = TABLE_SUFFIXES - {".json"}  # JSON holds settings as often as rows.
# Formats that hold data but are not read, or not always.
_UNREAD_SUFFIXES = {".avro", ".h5", ".hdf5", ".pkl", ".rds", ".rdata", ".npy", ".mdb", ".accdb", ".dump"}
_UNREAD_SUFFIXES |= {".zip", ".tar", ".tgz", ".7z", ".rar"}
_BOOKKEEPING = {".git", "_delta_log", "_spark_metadata", ".hoodie"}
_COMPANION = re.compile(r"(\._|~\$|\.~lock).*|.*\.(crc|md5|sha\d*|sig|asc|lock|wal)")
_OTHER_SUFFIXES = re.compile(r"|\.(txt|dat|psv|sql|zip|snappy|part.*|.*\d.*)")
_LITTER = re.compile(r"(?i)[._~].*|(.*[-_.])?(manifest|metadata|schema|readme|licen[cs]e)(\.(json|txt|md))?|.*manifest")
NO_TABLE_FILES = "the folder holds no Parquet, CSV, JSON or other table files"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class FolderFiles:
    """Every file under a folder, in order. A folder that is not entered stands for its files."""

    tables: list[Path] = field(default_factory=list)  # those that make up the folder's tables
    others: dict[Path, str] = field(default_factory=dict)  # other files with content, and why each is not among them
    logs: list[Path] = field(default_factory=list)  # the Delta logs' files that chose among them
    skipped: dict[Path, str] = field(default_factory=dict)  # what has no rows of its own
    unreadable: dict[Path, str] = field(default_factory=dict)  # folders whose tables cannot be told


def folder_files(folder: PathLike) -> FolderFiles:
    found = FolderFiles()
    _walk(Path(folder), found, _why_no_part)
    found.tables.sort()
    return found


def _walk(folder: Path, found: FolderFiles, why_no_part: Callable[[Path], str | None]) -> None:
    """Sorts a folder's entries into `found`. `why_no_part` gives None for a file that belongs to a table."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        found.unreadable[folder] = error.strerror or str(error)
        return
    if why_no_part is _why_no_part:  # Within a hidden folder or a Delta table, the choice has been made.
        try:
            why_no_part = _chooser(folder, found)
        except (InputError, OSError) as error:
            found.unreadable[folder] = str(error)
            why_no_part = _always("its table cannot be read")

    for entry in entries:
        if os.path.isfile(entry) and os.path.getsize(entry):
            if reason := why_no_part(entry):
                found.others[entry] = reason
            else:
                found.tables.append(entry)
        elif not os.path.isdir(entry):
            found.skipped[entry] = "it is empty, or not a regular file"
        elif entry.is_symlink():
            found.skipped[entry] = "a link to a folder is not followed"
        elif entry.name in _BOOKKEEPING:
            found.skipped[entry] = "it holds a program's own bookkeeping"
        elif why_no_part is _why_no_part and entry.name.startswith((".", "_")) and "=" not in entry.name:
            _walk(entry, found, _always("its folder is hidden or unfinished"))
        else:
            _walk(entry, found, why_no_part)


def _chooser(folder: Path, found: FolderFiles) -> Callable[[Path], str | None]:
    """What tells the files of this folder's tables from the others: their names, or else a Delta log."""
    if (folder / "_delta_log").is_dir():
        live, log = _delta_files(folder)
        found.logs.extend(log)
        return lambda file: None if file in live else "the Delta log does not list it"
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise InputError(f"{folder.name!r} is an Iceberg or Hudi table, which keeps removed rows; export it first")
    return _why_no_part


def _always(reason: str) -> Callable[[Path], str]:
    return lambda file: reason


def _why_no_part(file: Path) -> str | None:
    if _LITTER.fullmatch(file.name):
        return "it is named as hidden files, unfinished files and notes are"
    return None if _may_hold_rows(format_suffix(file)) else "its suffix is not that of a table"


def is_named_as_table(file: Path) -> bool:
    """Whether a name promises rows, as `_export.csv` and `rows.csv.bak` do. Checksums and lock files promise none."""
    suffixes = {suffix.lower() for suffix in file.suffixes}
    return bool(suffixes & (SURE_SUFFIXES | _UNREAD_SUFFIXES)) and not _COMPANION.fullmatch(file.name)


def _may_hold_rows(suffix: str) -> bool:
    return suffix in TABLE_SUFFIXES or _OTHER_SUFFIXES.fullmatch(suffix) is not None


def _delta_files(folder: Path) -> tuple[set[Path], list[Path]]:
    """Replays a Delta table's log from its last checkpoint. Gives the live files, and the files that were replayed."""
    entries = sorted((int(file.name[:20]), file) for file in (folder / "_delta_log").glob("[0-9]" * 20 + ".*"))
    start = max((version for version, file in entries if file.suffix == ".parquet"), default=-1)
    commits = {version: file for version, file in entries if version > start and file.name[20:] == ".json"}
    checkpoints = [file for version, file in entries if version == start and file.suffix == ".parquet"]
    actions: list[Any] = []
    live: dict[str, Any] = {}
    try:
        for file in checkpoints:
            actions += pq.read_table(file).to_pylist()
        for version in range(start + 1, max(commits, default=start) + 1):
            actions += map(json.loads, filter(None, commits[version].read_bytes().splitlines()))
        for action in actions:
            if action.get("remove"):
                live.pop(action["remove"]["path"], None)
            if action.get("add"):
                live[action["add"]["path"]] = action["add"]
        schema = [action["metaData"]["schemaString"] for action in actions if action.get("metaData")][-1]
    except LookupError, ValueError, TypeError, AttributeError:
        raise InputError("its Delta log is damaged or incomplete") from None
    is_plain = "columnMapping.physicalName" not in schema and not any(action.get("sidecar") for action in actions)
    is_plain &= not any(action.get("add") and action["add"].get("deletionVector") for action in actions)
    if not is_plain or any(re.search(r"^/|^\w+:|(^|/)\.\./", unquote(path)) for path in live):
        raise InputError("its Delta log has deletion vectors, mapped columns or files elsewhere; export it first")
    files = {folder / unquote(path) for path in live}
    if missing := sorted(file for file in files if not file.is_file()):
        raise InputError(f"its Delta log lists {missing[0].name!r}, which is missing")
    return files, [*checkpoints, *commits.values()]


def partitions(file: Path) -> dict[str, str | None]:
    """The columns that `name=value` folders in a relative path stand for."""
    pairs = (part.split("=", 1) for part in file.parts[:-1] if "=" in part)
    return {unquote(name): None if value == _NO_PARTITION else unquote(value) for name, value in pairs}
