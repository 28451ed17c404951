"""A bundle's copy of the table in dispute: exactly the files that reading it depends on."""

import os
import re
import shutil
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files import file_digest, read_table, source_files, write_batches
from ..files.databases import LOG_SUFFIXES
from ..files.digests import listing_digest
from ..files.sources import PathLike, naming
from ..files.urls import database_file
from ..format.values import cell_text, distinct_values
from ..tables.containers import as_frame
from ..tables.sets import named_tables, suspect_tables

_MAX_STEM = 50  # characters of a table's name, so that its file's name fits any file system


def copy_suspect(table: object, folder: Path) -> Path:
    """Copies a file, a folder or a database into the folder, or writes tables from memory there. Gives the copy."""
    if not isinstance(table, str | os.PathLike):
        return _write_tables(named_tables(table), folder)
    files = source_files(table)
    source = Path(database_file(os.fspath(table))).absolute()
    if folder.resolve().is_relative_to(source.resolve()):
        raise InputError("The bundle cannot lie inside the folder that is tested.")
    copy = folder / (source.resolve().name if source.is_dir() else next(iter(files)))
    with naming(table):
        copy_files(files, copy if source.is_dir() else folder)
    if file_digest(copy) != file_digest(table):
        raise InputError(f"{source} changed while it was copied. Stop what writes to it, or test a copy.")
    return copy


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    """Copies each file to its name within the folder."""
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)


def hashed_files(source: PathLike, format: int) -> dict[str, Path]:
    """The files that a finding's hash covers. In format 1 that left out the logs of databases and Delta tables."""
    files = source_files(source)
    if format > 1:
        return files
    logs = {name + suffix for name in files for suffix in LOG_SUFFIXES.values()}
    return {name: path for name, path in files.items() if name not in logs and "_delta_log/" not in name}


def suspect_digest(source: PathLike, format: int) -> str:
    """The hash that a finding in this format gives."""
    if format == 1 and os.path.isdir(source):
        return listing_digest(hashed_files(source, format))
    return file_digest(source)


def have_same_cells(first: Path, second: Path) -> bool:
    """Whether two sources hold the same tables, with the same values in the same places, whatever their formats."""
    ours, theirs = (suspect_tables(source).tables for source in (first, second))
    if ours.keys() != theirs.keys():
        return False
    return all(_values(read_table(ours[name])).equals(_values(read_table(theirs[name]))) for name in ours)


def _values(table: pd.DataFrame) -> pd.DataFrame:
    """Each cell's canonical value: a number, or normalised text."""
    columns = {}
    for name, column in table.items():
        codes, numbers, is_text, texts = distinct_values(column)
        values = numbers.astype(object)
        values[is_text] = np.array(texts.to_pylist(), object)
        columns[str(name)] = pd.Series(values[codes], dtype=object)
    return pd.DataFrame(columns)


def _write_tables(tables: Mapping[Hashable, Any], folder: Path) -> Path:
    if len(tables) == 1:
        [table] = tables.values()
        write_batches(folder / "table.parquet", [as_frame(table)])
        return folder / "table.parquet"
    (folder / "tables").mkdir()
    for name, table in tables.items():
        # A name may hold a slash, or begin as a hidden file's does, or differ from another only in its case.
        stem = re.sub(r"[^\w -]", "_", cell_text(name)).lstrip("_ ")[:_MAX_STEM] or "table"
        while any(path.stem.casefold() == stem.casefold() for path in (folder / "tables").iterdir()):
            stem += "_"
        frame = read_table(table) if isinstance(table, str | os.PathLike) else as_frame(table)
        write_batches(folder / "tables" / f"{stem}.parquet", [frame])
    return folder / "tables"
