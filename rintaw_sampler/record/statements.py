"""Statements: the texts whose hashes are a record's commitments. Each binds the files that the record then had.

A statement holds only the hash of each recipient's listing of files, so one listing can be shown without the others.
A statement in version 1 lists all the files itself.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from ..files.sources import naming
from ..support.atomic import atomic_write, make_private_folder
from .name_tree import NameTree
from .storage import NAME_PATTERN, is_excerpt, require_hash

COMMITMENTS = "commitments"
LISTINGS = f"{COMMITMENTS}/recipients"
HASH_PATTERN = "[0-9a-f]{64}"
_FILE = rf"record\.json|parts/{NAME_PATTERN}\.parquet|deliveries/[0-9]+/{NAME_PATTERN}\.(?:json|parquet)"
_FILE_LINES = rf"(?:{HASH_PATTERN}  (?:{_FILE})\n)+"
_VERSION_1 = re.compile(rf"rintaw-commitment-v1\nkey {HASH_PATTERN}\n(?P<files>{_FILE_LINES})")
_VERSION_2 = re.compile(
    rf"rintaw-commitment-v2\nkey {HASH_PATTERN}\n(?P<files>{HASH_PATTERN}  record\.json\n)"
    rf"names (?P<root>{HASH_PATTERN})\n(?P<listings>(?:recipient {HASH_PATTERN}\n)+)"
)
_JSON_TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_LISTING = re.compile(rf"recipient (?P<name>null|{_JSON_TEXT})\n(?P<files>{_FILE_LINES})")


@dataclass(frozen=True)
class Listing:
    """One recipient's name, and a line for each of their files as `sha256sum` prints it.

    Each part holds a random nonce, so the hash of a listing is salted: it cannot be used to check a guess at the name.
    """

    text: bytes

    @classmethod
    def of(cls, recipient: str | None, files: Mapping[str, str]) -> Listing:
        return cls(f"recipient {json.dumps(recipient)}\n{_file_lines(files)}".encode())

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @cached_property
    def recipient(self) -> str | None:
        name: str | None = json.loads(_parsed(self.text, _LISTING)["name"])
        return name

    @cached_property
    def files(self) -> dict[str, str]:
        return _files(_parsed(self.text, _LISTING))


@dataclass(frozen=True)
class Statement:
    """A statement, with those of its listings that are at hand: all for the owner, and some for an auditor."""

    text: bytes
    listings: tuple[Listing, ...] = ()

    @classmethod
    def of(cls, key_digest: str, manifest_digest: str, listings: list[Listing]) -> Statement:
        """The statement for a key, a record's manifest and a listing for each of its recipients."""
        ordered = tuple(sorted(listings, key=lambda listing: listing.digest))
        lines = [
            "rintaw-commitment-v2",
            f"key {key_digest}",
            f"{manifest_digest}  record.json",
            f"names {cls(b'', ordered).name_tree().root}",
            *(f"recipient {listing.digest}" for listing in ordered),
        ]
        return cls("".join(f"{line}\n" for line in lines).encode(), ordered)

    @property
    def commitment(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @cached_property
    def _fields(self) -> dict[str, str]:
        return _parsed(self.text, _VERSION_2, _VERSION_1)

    @property
    def listing_digests(self) -> list[str]:
        """The hash of every listing, at hand or not. Version 1 has none."""
        return re.findall(HASH_PATTERN, self._fields.get("listings", ""))

    @property
    def root(self) -> str:
        """The root of the tree of names."""
        return self._fields["root"]

    @cached_property
    def files(self) -> dict[str, str]:
        """The SHA-256 of each file that the statement or a listing at hand names, by its path within the record."""
        return _files(self._fields) | {name: digest for each in self.listings for name, digest in each.files.items()}

    @property
    def texts(self) -> dict[str, bytes]:
        """The statement and its listings, by the paths under which a record keeps them."""
        listings = {f"{LISTINGS}/{each.digest}.txt": each.text for each in self.listings}
        return listings | {f"{COMMITMENTS}/{self.commitment}.txt": self.text}

    def name_tree(self) -> NameTree:
        """The tree of names. Its secret follows from all the listings, so whoever lacks one cannot work it out."""
        secret = hashlib.sha256(b"secret\n" + b"".join(each.text for each in self.listings)).hexdigest()
        return NameTree({each.recipient: each.digest for each in self.listings}, secret)

    def binds(self, key_digest: str) -> bool:
        return self.text.splitlines()[1:2] == [f"key {key_digest}".encode()]

    def save(self, record: Path) -> None:
        """Keeps the listings in a record, and then the statement, each under its hash."""
        for name, text in self.texts.items():
            if not (path := record / name).exists():
                with naming(path, "write"):
                    make_private_folder(record / COMMITMENTS)
                    make_private_folder(path.parent)
                    with atomic_write(path, private=True) as file:
                        file.write(text)


def read_statements(record: Path) -> list[Statement]:
    """All the statements that a record keeps."""
    statements = []
    for path in sorted((record / COMMITMENTS).glob("*.txt")):
        if re.fullmatch(HASH_PATTERN, path.stem):
            statement = Statement(_read(path))
            paths = [record / LISTINGS / f"{digest}.txt" for digest in statement.listing_digests]
            listings = (Listing(_read(each)) for each in paths if each.exists() or not is_excerpt(record))
            statements.append(replace(statement, listings=tuple(listings)))
    return statements


def latest_statement(record: Path) -> Statement | None:
    """The statement that covers most, if there is any. A record only grows, so that is the latest."""
    return max(read_statements(record), key=lambda each: (len(each.files), len(each.listings)), default=None)


def _read(path: Path) -> bytes:
    require_hash(path, path.stem)
    return path.read_bytes()


def _parsed(text: bytes, *patterns: re.Pattern[str]) -> dict[str, str]:
    for pattern in patterns:
        if match := pattern.fullmatch(text.decode(errors="replace")):
            return match.groupdict()
    raise InputError("The statement of the commitment is damaged, or from a newer release.")


def _file_lines(files: Mapping[str, str]) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(files.items()))


def _files(fields: Mapping[str, str]) -> dict[str, str]:
    return {name: digest for digest, name in map(str.split, fields["files"].splitlines())}
