"""What an owner lodges on the day of release: one hash that binds the key and every byte of the record.

Whoever has a key could make up a record to fit an innocent table, so a finding convinces others only against this.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, refusing_key_text
from ..files.sources import PathLike, naming
from ..key import Key, require_key
from ..record.folder import MANIFEST, PARTS, Record
from ..support.atomic import atomic_write

COMMITMENTS = "commitments"  # the record's folder of statements, each named by its hash
_HEADING = "rintaw-commitment-v1"
_FILE_LINE = re.compile(rf"([0-9a-f]{{64}})  ({re.escape(MANIFEST)}|{PARTS}/[0-9a-f]{{32}}\.parquet)")
_HASH = re.compile(r"(?:sha-?256:? ?)?([0-9a-f]{64})")


@dataclass(frozen=True)
class Statement:
    """The text whose SHA-256 is the commitment: a heading, a hash of the key, and lines as `sha256sum` prints them."""

    text: bytes

    @classmethod
    def of(cls, key: Key, record: Record) -> "Statement":
        names = [MANIFEST, *sorted(f"{PARTS}/{part.path.name}" for part in record.parts)]
        lines = [_HEADING, _key_line(key), *(f"{sha256(record.path / name)}  {name}" for name in names), ""]
        return cls("\n".join(lines).encode())

    @property
    def commitment(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @property
    def files(self) -> dict[str, str]:
        """The hash of each file, by its path within the record."""
        lines = self.text.decode(errors="replace").splitlines()
        matches = [_FILE_LINE.fullmatch(line) for line in lines[2:]]
        if lines[:1] != [_HEADING] or not matches or not all(matches):
            raise InputError("The statement of the commitment is damaged, or from a newer release.")
        return {match[2]: match[1] for match in matches if match}

    def binds(self, key: Key) -> bool:
        return self.text.splitlines()[1:2] == [_key_line(key).encode()]

    def changed(self, record: Path) -> list[str]:
        """The files that are missing from a record, or are not as they were."""
        files = self.files.items()
        return [name for name, digest in files if not (record / name).is_file() or sha256(record / name) != digest]


@refusing_key_text
def commit(key: Key, record: PathLike) -> str:
    """The commitment to a key and its record as it now stands: a SHA-256 in hex, which gives away neither.

    Lodge it with someone who will vouch for the date. Rows that are recorded later need a new one.
    """
    opened = Record(record).of_key(require_key(key).fingerprint)
    if not opened.parts:
        raise InputError(f"{opened.path} holds no rows yet. Commit to it after the release has been drawn.")
    statement = Statement.of(key, opened)
    if not (path := opened.path / COMMITMENTS / f"{statement.commitment}.txt").exists():
        with naming(path, "write"):
            path.parent.mkdir(0o700, exist_ok=True)
            with atomic_write(path, private=True) as file:
                file.write(statement.text)
    return statement.commitment


def committed(record: Record, commitment: str | None = None) -> Statement | None:
    """The statement behind one of a record's commitments: by default the one that covers most, if there is any."""
    with naming(record.path):
        statements = [Statement(path.read_bytes()) for path in sorted((record.path / COMMITMENTS).glob("*.txt"))]
    if commitment is None:
        return max(statements, key=lambda statement: len(statement.text), default=None)
    for statement in statements:
        if statement.commitment == parsed(commitment):
            return statement
    raise InputError(f"{record.path} has no commitment {parsed(commitment)}.")


def parsed(commitment: str) -> str:
    """A commitment as someone may have copied it."""
    if not isinstance(commitment, str) or not (match := _HASH.fullmatch("".join(commitment.lower().split()))):
        raise InputError("A commitment is the 64 hexadecimal digits that `rintaw commit` printed.")
    return match[1]


def sha256(path: Path) -> str:
    with naming(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key_line(key: Key) -> str:
    return f"key {key.subkey('commitment').hex()}"
