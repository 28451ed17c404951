"""A part: the file of one pool of candidates."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from ..errors import InputError
from ..format.values import cell_text
from .frames import read_arrow, read_frame, write_frame
from .storage import NEWER, now, reading

# The columns that a part has beside the candidates' own.
KEPT = "rintaw:kept"
UNIT = "rintaw:unit"

# The versions of each method's mark that a record may hold.
KNOWN_VERSIONS = {"layered": (2, 3), "paper": (1,)}

_METADATA = b"rintaw-record"


@dataclass(frozen=True)
class Facts:
    """What is recorded of a pool beside its rows. None of it depends on a sign."""

    table: str  # the table's name in a release of several, and otherwise ""
    recipient: str | None
    method: str
    settings: dict[str, Any]  # the method's arguments
    labels: list[str]  # of the columns that were scored
    pool: str  # a digest of the candidates, which names their noise signs
    call: str  # the digest of the first pool of the same call
    first_row: int  # how many rows its run had before the call
    call_rows: int
    release_rows: float  # the size of release that the mark was made to suit
    version: int = 2  # of the mark
    entity: Sequence[str] = ()  # the columns that name each row's sequence
    polarity: int = 0  # that of the pool's run, which only version 3 of the mark uses. Older records have 0.
    steady: Sequence[int] = ()  # the column groups with steady seeds, counted among those that can have them

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Facts:
        """The facts in a part's metadata. Refuses those of a mark that this release could not test."""
        # The first records do not give the version. They hold version 1 of the paper's mark, and version 2 of ours.
        stored = {"version": 1 if stored["method"] == "paper" else 2} | stored
        has_unknown_fact = bool(stored.keys() - {field.name for field in fields(cls)})
        if has_unknown_fact or stored["version"] not in KNOWN_VERSIONS.get(stored["method"], ()):
            raise InputError(f"{NEWER} to read version {stored['version']} of the mark {stored['method']!r}")
        stored["entity"] = tuple(stored.get("entity", ()))
        stored["steady"] = tuple(stored.get("steady", ()))
        return cls(**stored)


@dataclass(frozen=True)
class Part:
    """One pool's file."""

    path: Path
    facts: Facts
    date: str
    rows: int
    names: tuple[str, ...]  # of the candidates' columns
    record: str | None  # the identity of the record that it was written to. A part in format 1 has none.

    @classmethod
    def open(cls, path: Path) -> Part:
        with reading(path), pq.ParquetFile(path) as file:
            noted = json.loads(file.metadata.metadata[_METADATA])
            names = tuple(name for name in file.schema_arrow.names if name not in (KEPT, UNIT))
            facts = Facts.read(noted["facts"])
            return cls(path, facts, noted["date"], file.metadata.num_rows, names, noted.get("record"))

    @classmethod
    def write(
        cls,
        folder: Path,
        record: str,
        candidates: pd.DataFrame,
        kept: np.ndarray,
        facts: Facts,
        units: np.ndarray | None,
    ) -> Part:
        """Writes a new part to the folder. `record` is the record's identity, and the rest is as for `Record.add`."""
        names = tuple(map(cell_text, candidates.columns))
        if clash := {KEPT, UNIT}.intersection(names):
            raise InputError(f"a record keeps the column name {min(clash)!r} for itself. Rename the column")
        flags = np.zeros(len(candidates), bool)
        flags[kept] = True
        columns = dict(candidates.items()) | {KEPT: pd.Series(flags)}
        if units is not None:
            columns[UNIT] = pd.Series(units)
        date = now()
        # The nonce gives a pool that is marked twice in one second two files, and salts the file's hash.
        noted = {"facts": asdict(facts), "date": date, "record": record, "nonce": secrets.token_hex(16)}
        path = write_frame(folder, columns, {_METADATA: json.dumps(noted)})
        return cls(path, facts, date, len(candidates), names, record)

    @property
    def is_format_1(self) -> bool:
        return self.record is None

    def candidates(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """The candidates, or those at some positions, in the order in which they were drawn."""
        return read_frame(self.path, self.names, rows)

    def units(self) -> np.ndarray:
        """The number of each candidate's unit. Unless the part says otherwise, each row is a unit."""
        table = read_arrow(self.path, [UNIT])
        return np.asarray(table[UNIT]) if table.num_columns else np.arange(self.rows)
