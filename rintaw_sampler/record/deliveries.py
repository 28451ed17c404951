"""The log of deliveries, which says which kept rows were handed out, and in what order.

Each delivery is a numbered folder with a note in it. A writer fills a draft and renames it to the next number, which
fails if another writer was first. So the log has one order and no gaps, and any number of writers need no lock.
"""

import base64
import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files.sources import naming
from ..support.atomic import make_private_folder, sync_folder
from .frames import write_frame
from .storage import NAME_PATTERN, is_excerpt, missing, now, reading, require_hash, require_present, write_named_by_hash

DELIVERIES = "deliveries"
_NUMBER = re.compile(r"[0-9]{8,}")
_NOTE_NAME = re.compile(rf"{NAME_PATTERN}\.json")
# An empty file beside the log is named for its last delivery, so that the loss of the log's end shows too.
_LAST = "last-delivery-"


@dataclass(frozen=True)
class Entry:
    """The rows that one delivery took from one part."""

    part: str  # the name of the part's file
    rows: int
    flags: str  # a bit for each of the part's candidates, compressed by zlib, in base64
    cells: str | None  # the name of a file beside the note, with columns whose cells were handed out changed

    def positions(self) -> np.ndarray:
        """The rows' positions in the part, ascending."""
        packed = zlib.decompress(base64.b64decode(self.flags))
        return np.flatnonzero(np.unpackbits(np.frombuffer(packed, np.uint8)))


@dataclass(frozen=True)
class Delivery:
    """One result or batch that was handed out."""

    note: Path
    date: str
    entries: Sequence[Entry]

    @property
    def files(self) -> list[Path]:
        return [self.note, *(self.note.with_name(entry.cells) for entry in self.entries if entry.cells)]


def read_deliveries(record: Path) -> list[Delivery]:
    """A record's deliveries, in order. Refuses a log of which any file is missing or has changed."""
    with naming(record):
        numbers = sorted(_present_numbers(record)) if is_excerpt(record) else range(1, _last_number(record) + 1)
    return [_read_delivery(record / DELIVERIES / _name(number)) for number in numbers]


def append_delivery(record: Path, taken: Sequence[tuple[str, np.ndarray, pd.DataFrame | None]]) -> None:
    """Adds a delivery. For each part, `taken` has its name, the ascending positions, and any changed cells."""
    log = record / DELIVERIES
    make_private_folder(log)
    draft = log / f".{secrets.token_hex(8)}"
    draft.mkdir(0o700)
    try:
        entries = [asdict(_write_entry(draft, *each)) for each in taken]
        write_named_by_hash(draft, json.dumps({"date": now(), "entries": entries}).encode(), ".json")
        number = _claim_number(draft, _last_number(record) + 1)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync_folder(log)
    (record / f"{_LAST}{_name(number)}").touch(0o600)
    for earlier in _noted_numbers(record):
        if earlier < number:
            (record / f"{_LAST}{_name(earlier)}").unlink(missing_ok=True)


def _write_entry(draft: Path, part: str, positions: np.ndarray, cells: pd.DataFrame | None) -> Entry:
    flags = np.zeros(positions[-1] + 1, bool)
    flags[positions] = True
    packed = base64.b64encode(zlib.compress(np.packbits(flags).tobytes())).decode()
    cells_name = None if cells is None else write_frame(draft, dict(cells.items()), {}).name
    return Entry(part, len(positions), packed, cells_name)


def _claim_number(draft: Path, number: int) -> int:
    """Renames the draft to the first free number from this one on."""
    while True:
        target = draft.with_name(_name(number))
        try:
            draft.rename(target)
        except OSError:
            if not target.exists():
                raise
            number += 1
        else:
            return number


def _read_delivery(folder: Path) -> Delivery:
    require_present(folder)
    with naming(folder):
        names = list(filter(_NOTE_NAME.fullmatch, os.listdir(folder)))
    if not names:
        raise missing(f"the note in {folder}")
    if len(names) > 1:
        raise InputError(f"{folder} holds the notes of two records. Keep each record in a folder of its own.")
    note = folder / names[0]
    require_hash(note, note.stem)
    with reading(note):
        noted = json.loads(note.read_bytes())
        delivery = Delivery(note, noted["date"], [Entry(**entry) for entry in noted["entries"]])
    for path in delivery.files[1:]:
        require_hash(path, path.stem)
    return delivery


def _name(number: int) -> str:
    return f"{number:08}"


def _noted_numbers(record: Path) -> list[int]:
    endings = [name.removeprefix(_LAST) for name in os.listdir(record) if name.startswith(_LAST)]
    return [int(ending) for ending in endings if _NUMBER.fullmatch(ending)]


def _last_number(record: Path) -> int:
    """The number of the last delivery, even if it has been lost."""
    return max([0, *_noted_numbers(record), *_present_numbers(record)])


def _present_numbers(record: Path) -> list[int]:
    log = record / DELIVERIES
    return list(map(int, filter(_NUMBER.fullmatch, os.listdir(log) if log.is_dir() else [])))
