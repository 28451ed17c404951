"""A record's folder: a manifest that never changes, a part for each pool, a log of deliveries, and statements.

Each named release has a record of its own within the folder.

Every file appears whole or not at all and is never changed, so any number of writers need no lock.
"""

import json
import os
import re
import secrets
import shutil
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files.sources import PathLike, naming
from ..support.atomic import atomic_write, make_private_folder, sync_folder
from .deliveries import Delivery, read_deliveries
from .parts import Facts as Facts
from .parts import Part as Part
from .releases import FILED, note_as_filed, release_folder, release_folders, release_name
from .statements import read_statements
from .storage import NAME_PATTERN, is_excerpt, missing, now, reading, require_format, require_hash, require_present

FORMAT = 2
MANIFEST = "record.json"
PARTS = "parts"
_PART_NAME = re.compile(rf"{NAME_PATTERN}\.parquet")


class Record:
    """A record that exists. Its contents are those that it had when they were first asked for."""

    def __init__(self, path: PathLike) -> None:
        self.path = record_path(path)
        if not (self.path / MANIFEST).is_file():
            raise InputError(
                f"{self.path} is not a record. Give the folder that was passed as record= at release. If that was"
                " moved, a sampler needs it back in its place, or a link to it there."
            )
        with reading(self.path / MANIFEST):
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            require_format(manifest["format"], FORMAT)
            self.format: int = manifest["format"]
            self.fingerprint = str(manifest["key"])
            self.date = str(manifest["date"])
            self.release = str(manifest["release"]) if "release" in manifest else None
            # Each part carries this, so that one from another record shows.
            self.identity = f"{self.fingerprint} {self.date if self.format == 1 else manifest['id']}"

    @classmethod
    def begin(cls, path: PathLike, fingerprint: str, release: str | None = None) -> Record:
        """The record at this path, which is made if it is not there. It must be that of the key so named."""
        folder = record_path(path)
        if is_excerpt(folder):
            raise InputError(f"{folder} is a bundle's excerpt of a record, and cannot be added to.")
        with naming(folder, "write"):
            make_private_folder(folder)
            held = {name for name in os.listdir(folder) if not name.startswith(".")}
            if not (folder / MANIFEST).exists():
                if held:
                    raise InputError("it already holds other files; give a record a new or empty folder")
                folder.chmod(0o700)
                _write_manifest(folder, fingerprint, release)
            make_private_folder(folder / PARTS)
        return cls(folder).of_key(fingerprint)

    def begin_release(self, name: str, fingerprint: str) -> Record:
        """The record of a release within this one, which is made if it is not there. `fingerprint` is of its key."""
        if self.release is not None:
            raise InputError(f"{self.path} is the record of one release. Give the folder that holds all of them.")
        folder = release_folder(self.path, name)
        if folder.with_suffix(FILED).exists():  # A release that has been lost must not be begun again.
            return self.of_release(name).of_key(fingerprint)
        record = Record.begin(folder, fingerprint, name)
        with naming(folder, "write"):
            note_as_filed(folder)
        return record

    @cached_property
    def releases(self) -> list[Record]:
        """The records of the releases that are filed within this one, in the order of their names."""
        return sorted(map(Record, release_folders(self.path, MANIFEST)), key=lambda each: each.release or "")

    def of_release(self, name: str) -> Record:
        """The record of the release so named."""
        name = release_name(name)
        if name == self.release:
            return self
        if (release_folder(self.path, name) / MANIFEST).is_file():
            return Record(release_folder(self.path, name))
        hint = " `rintaw deliveries` lists those that it has." if self.releases else ""
        raise InputError(f"{self.path} has no release {name!r}.{hint}")

    def of_key(self, fingerprint: str) -> Record:
        if fingerprint != self.fingerprint:
            raise InputError(
                f"{self.path} is the record of key {self.fingerprint}, not of key {fingerprint}. A record serves one"
                " key. To keep several releases in it, give that key and release=."
            )
        return self

    def add(self, candidates: pd.DataFrame, kept: np.ndarray, facts: Facts, units: np.ndarray | None = None) -> Part:
        """Writes a pool to the disk, with the positions of the rows that were kept, and each row's unit."""
        self.require_in_place()
        with naming(self.path, "write"):
            make_private_folder(self.path / PARTS)
            return Part.write(self.path / PARTS, self.identity, candidates, kept, facts, units)

    def require_in_place(self) -> None:
        """Refuses to go on if the folder has been moved, or another record has taken its place."""
        if Record(self.path).identity != self.identity:
            raise InputError(f"{self.path} is now another record than the one that this release began with.")

    @property
    def parts(self) -> list[Part]:
        """Every pool, whether or not its rows were handed out, in an order that depends on the facts alone.

        Raises:
            InputError: if a file is missing, has changed, or belongs to another record.
        """
        return self._contents[0]

    @property
    def deliveries(self) -> list[Delivery]:
        """What was handed out, in order. That depends on the signs, so no p-value may rest on it."""
        return self._contents[1]

    @property
    def files(self) -> list[str]:
        """The path within the record of each file that a commitment covers."""
        return [MANIFEST, *sorted({name for names in self.files_by_recipient.values() for name in names})]

    @property
    def files_by_recipient(self) -> dict[str | None, set[str]]:
        """The same but for the manifest, by the recipient whose rows each file holds or hands out."""
        recipients = {part.path.name: part.facts.recipient for part in self.parts}
        owned = [(part.facts.recipient, part.path) for part in self.parts]
        for delivery in self.deliveries:
            owned += [(recipients[entry.part], path) for entry in delivery.entries for path in delivery.files]
        files: dict[str | None, set[str]] = {}
        for recipient, path in owned:
            files.setdefault(recipient, set()).add(path.relative_to(self.path).as_posix())
        return files

    @cached_property
    def _contents(self) -> tuple[list[Part], list[Delivery]]:
        # Files are read in the opposite order to that of their writing, so a writer at work never looks like damage.
        committed = {pair for statement in read_statements(self.path) for pair in statement.files.items()}
        for name, digest in sorted(committed):
            require_hash(self.path / name, digest)
        checked = {self.path / name for name, digest in committed if digest.startswith(Path(name).stem)}
        deliveries = read_deliveries(self.path)
        with naming(self.path):
            listed = os.listdir(self.path / PARTS) if (self.path / PARTS).is_dir() else []
        delivered = {entry.part for delivery in deliveries for entry in delivery.entries}
        names = sorted(filter(_PART_NAME.fullmatch, delivered.union(listed)))
        parts = sorted((self._open_part(self.path / PARTS / name, checked) for name in names), key=_order)
        self._require_first_pools(parts)
        return parts, deliveries

    def _open_part(self, path: Path, checked: set[Path]) -> Part:
        """Opens a part. Those in `checked` are already known to have the hash that they are named by."""
        require_present(path)
        part = Part.open(path)
        if part.is_format_1 and self.format == 1:
            return part
        if part.record != self.identity:
            raise InputError(f"{path} belongs to another record. Keep each record in a folder of its own.")
        if path not in checked:
            require_hash(path, path.stem)
        return part

    def _require_first_pools(self, parts: list[Part]) -> None:
        """Format 1 lists its parts nowhere, but each part names the first pool of its call."""
        pools = {part.facts.pool for part in parts}
        for part in parts:
            if part.is_format_1 and part.facts.call not in pools:
                raise missing(f"an earlier part of the call that wrote {part.path}")


def record_path(path: PathLike) -> Path:
    """The folder's path as it stays when the working directory changes."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "://" in os.fspath(path):
        raise InputError("record must be the path of a folder, as text or a pathlib.Path.")
    return Path(path).expanduser().absolute()


def _write_manifest(folder: Path, fingerprint: str, release: str | None) -> None:
    """Writers that begin at once each propose a manifest. They all take the first, so two keys cannot both win."""
    manifest = {"format": FORMAT, "key": fingerprint, "date": now(), "id": secrets.token_hex(16)}
    if release is not None:
        manifest["release"] = release
    draft, first = folder / f".{secrets.token_hex(8)}", folder / ".first"
    draft.mkdir(0o700)
    with atomic_write(draft / MANIFEST, private=True) as file:
        file.write(json.dumps(manifest, indent=1).encode())
    try:
        draft.rename(first)  # This fails if another writer's is there.
    except OSError:
        shutil.rmtree(draft)
    sync_folder(folder)
    with atomic_write(folder / MANIFEST, private=True) as file:
        file.write((first / MANIFEST).read_bytes())


def _order(part: Part) -> tuple[object, ...]:
    facts = part.facts
    return facts.table, facts.recipient or "", facts.first_row, facts.call, facts.pool, facts.release_rows
