"""Which files a table's rows depend on, and one hash for them."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import InputError, refusing_key_text
from .catalog import contents
from .databases import LOG_SUFFIXES, write_ahead_log
from .sources import PathLike, is_stream, naming, opened
from .urls import database_file, is_url


@refusing_key_text
def source_files(source: PathLike) -> dict[str, Path]:
    """The files whose bytes reading depends on. A copy of just these, under these names, gives the same rows.

    Args:
        source: a file or a folder.

    Returns:
        Each file by its name. For a folder these are its table files, its databases' write-ahead logs and its Delta
        logs, relative to the folder. For a file they are the file itself, and then any write-ahead log.

    Raises:
        InputError: for a stream or a server.
    """
    with naming(source):
        if is_url(location := database_file(os.fspath(source))) or is_stream(location):
            raise InputError("a stream or a server has no hash to record; save the table to a file first")
        os.stat(path := Path(location))
    if path.is_dir():
        found = contents(source)
        files = {file: file for table in found.tables for file in table.files} | found.logs
        return {name.relative_to(path).as_posix(): files[name] for name in sorted(files)}
    with suppress(InputError), opened(path) as content:  # A file need not be a table to have a hash.
        if log := write_ahead_log(content):
            return {path.name: path, path.name + LOG_SUFFIXES[content.kind]: log}
    return {path.name: path}


@refusing_key_text
def file_digest(path: PathLike) -> str:
    """The SHA-256 of a file, in hex, or one hash for all of a source's `source_files`.

    Args:
        path: a file or a folder. A folder's hash is that of the lines which `sha256sum` prints for its files.
            A database with a write-ahead log is hashed as a folder that holds the two as `database` and `log`.
    """
    files = source_files(path)
    if os.path.isdir(path):
        return listing_digest(files)
    main, *logs = files.values()
    return listing_digest({"database": main, "log": logs[0]}) if logs else _sha256(main)


def listing_digest(files: Mapping[str, Path]) -> str:
    """The SHA-256 of the lines that `sha256sum` prints for files with these names."""
    lines = [f"{_sha256(file)}  {name}\n" for name, file in files.items()]
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def _sha256(file: Path) -> str:
    with naming(file), open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
