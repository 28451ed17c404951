"""Statements: the texts whose hashes are a record's commitments. Each lists the files that the record then had."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from ..files.sources import naming
from ..support.atomic import atomic_write, make_private_folder
from .storage import NAME_PATTERN, require_hash

COMMITMENTS = "commitments"
_HEADING = "rintaw-commitment-v1"
_STATEMENT_NAME = re.compile(r"[0-9a-f]{64}\.txt")
_FILE = rf"record\.json|parts/{NAME_PATTERN}\.parquet|deliveries/[0-9]+/{NAME_PATTERN}\.(?:json|parquet)"
_FILE_LINE = re.compile(rf"([0-9a-f]{{64}})  ({_FILE})")


@dataclass(frozen=True)
class Statement:
    """A heading, a digest of the key, and a line for each file as `sha256sum` prints it."""

    text: bytes

    @classmethod
    def of(cls, key_digest: str, files: Mapping[str, str]) -> Statement:
        """The statement for some files, given as the SHA-256 of each by its path within the record."""
        lines = [_HEADING, f"key {key_digest}", *(f"{digest}  {name}" for name, digest in files.items())]
        return cls("".join(f"{line}\n" for line in lines).encode())

    @property
    def commitment(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @cached_property
    def files(self) -> dict[str, str]:
        """The SHA-256 of each file, by its path within the record."""
        lines = self.text.decode(errors="replace").splitlines()
        matches = [_FILE_LINE.fullmatch(line) for line in lines[2:]]
        if lines[:1] != [_HEADING] or not matches or not all(matches):
            raise InputError("The statement of the commitment is damaged, or from a newer release.")
        return {match[2]: match[1] for match in matches if match}

    def binds(self, key_digest: str) -> bool:
        return self.text.splitlines()[1:2] == [f"key {key_digest}".encode()]

    def save(self, record: Path) -> None:
        """Keeps the statement in a record, under its hash."""
        path = record / COMMITMENTS / f"{self.commitment}.txt"
        if path.exists():
            return
        with naming(path, "write"):
            make_private_folder(path.parent)
            with atomic_write(path, private=True) as file:
                file.write(self.text)


def read_statements(record: Path) -> list[Statement]:
    """All the statements that a record keeps."""
    statements = []
    for path in sorted((record / COMMITMENTS).glob("*.txt")):
        if _STATEMENT_NAME.fullmatch(path.name):
            require_hash(path, path.stem)
            statements.append(Statement(path.read_bytes()))
    return statements


def latest_statement(record: Path) -> Statement | None:
    """The statement that covers most, if there is any. A record only grows, so that is the latest."""
    return max(read_statements(record), key=lambda statement: len(statement.files), default=None)
