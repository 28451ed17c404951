"""What all of a record's files have in common: most are named by their hash, so any change to one shows."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from ..errors import InputError
from ..files.sources import naming
from ..support.atomic import atomic_write

NAME_DIGITS = 32
NAME_PATTERN = f"[0-9a-f]{{{NAME_DIGITS}}}"
# A bundle's record has this file if it holds only some recipients' parts.
EXCERPT = "excerpt.json"
DAMAGED = "it is damaged, or is no part of a record; restore it from a backup"
NEWER = "it was written by a newer release; upgrade rintaw-sampler"


def write_named_by_hash(folder: Path, content: bytes | memoryview, suffix: str) -> Path:
    """Writes a private file, whose name is the start of its SHA-256."""
    path = folder / (hashlib.sha256(content).hexdigest()[:NAME_DIGITS] + suffix)
    with atomic_write(path, private=True) as file:
        file.write(content)
    return path


def require_hash(path: Path, expected: str) -> None:
    """Refuses a file that is missing, or whose SHA-256 does not begin with these digits."""
    require_present(path)
    if not sha256(path).startswith(expected):
        raise InputError(f"The record's file {path} has changed since it was written. Restore it from a backup.")


def is_excerpt(record: Path) -> bool:
    return (record / EXCERPT).exists()


def require_present(path: Path) -> None:
    if not path.exists():
        raise missing(str(path))


def missing(what: str) -> InputError:
    return InputError(f"The record is incomplete: {what} is missing. Restore it from a backup.")


def sha256(path: Path) -> str:
    with naming(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_format(found: object, latest: int) -> None:
    """Refuses a file of a later format. Any other unknown one is damage, and raises TypeError."""
    if not isinstance(found, int) or found < 1:
        raise TypeError(found)
    if found > latest:
        raise InputError(NEWER)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever is wrong with one of a record's files into an error that names it."""
    with naming(path):
        try:
            yield
        except KeyError, TypeError, json.JSONDecodeError, UnicodeError:
            raise InputError(DAMAGED) from None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
