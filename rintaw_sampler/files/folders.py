"""Which of a folder's files hold rows, as warehouses and Spark leave them."""

import json
import os
import re
from collections.abc import Iterator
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
_OTHER_SUFFIXES = re.compile(r"|\.(txt|dat|psv|sql|zip|snappy|part.*|.*\d.*)")
_LITTER = re.compile(r"(?i)[._~].*|(.*[-_.])?(manifest|metadata|schema|readme|licen[cs]e)(\.(json|txt|md))?|.*manifest")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def table_files(folder: PathLike) -> list[Path]:
    """The files that may hold rows, without the hidden, unfinished and removed ones."""
    files = [file for file in _walk(Path(folder)) if file.stat().st_size]
    if not files:
        raise InputError("the folder holds no Parquet, CSV, JSON or other table files")
    return sorted(files)


def _walk(folder: Path) -> Iterator[Path]:
    if (folder / "_delta_log").is_dir():
        yield from _delta_files(folder)
        return
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise InputError(f"{folder.name!r} is an Iceberg or Hudi table, which keeps removed rows; export it first")
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            if not entry.is_symlink() and ("=" in entry.name or not entry.name.startswith((".", "_"))):
                yield from _walk(Path(entry))
        elif not _LITTER.fullmatch(entry.name) and _may_hold_rows(format_suffix(entry.name)):
            yield Path(entry)


def _may_hold_rows(suffix: str) -> bool:
    return suffix in TABLE_SUFFIXES or _OTHER_SUFFIXES.fullmatch(suffix) is not None


def _delta_files(folder: Path) -> list[Path]:
    """Replays a Delta table's log, from its last checkpoint."""
    entries = sorted((int(file.name[:20]), file) for file in (folder / "_delta_log").glob("[0-9]" * 20 + ".*"))
    start = max((version for version, file in entries if file.suffix == ".parquet"), default=-1)
    commits = {version: file for version, file in entries if version > start and file.name[20:] == ".json"}
    actions: list[Any] = []
    live: dict[str, Any] = {}
    try:
        for file in (file for version, file in entries if version == start and file.suffix == ".parquet"):
            actions += pq.read_table(file).to_pylist()
        for version in range(start + 1, max(commits, default=start) + 1):
            actions += map(json.loads, filter(None, commits[version].read_bytes().splitlines()))
        for action in actions:
            if action.get("remove"):
                live.pop(action["remove"]["path"], None)
            if action.get("add"):
                live[action["add"]["path"]] = action["add"]
        schema = [action["metaData"]["schemaString"] for action in actions if action.get("metaData")][-1]
    except (LookupError, ValueError, TypeError, AttributeError):
        raise InputError("its Delta log is damaged or incomplete") from None
    is_plain = "columnMapping.physicalName" not in schema and not any(action.get("sidecar") for action in actions)
    is_plain &= not any(action.get("add") and action["add"].get("deletionVector") for action in actions)
    if not is_plain or any(re.search(r"^/|^\w+:|(^|/)\.\./", unquote(path)) for path in live):
        raise InputError("its Delta log has deletion vectors, mapped columns or files elsewhere; export it first")
    return [folder / unquote(path) for path in live]


def partitions(file: Path) -> dict[str, str | None]:
    """The columns that `name=value` folders in a relative path stand for."""
    pairs = (part.split("=", 1) for part in file.parts[:-1] if "=" in part)
    return {unquote(name): None if value == _NO_PARTITION else unquote(value) for name, value in pairs}
