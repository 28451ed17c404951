"""A record's folder: a manifest that never changes, and one Parquet part for each pool.

Every part has a name of its own and appears whole or not at all, so any number of writers need no lock.
"""

import json
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError
from ..files.columns import to_arrow
from ..files.sources import PathLike, naming
from ..format.values import cell_text
from ..support.atomic import atomic_write

FORMAT = 1
MANIFEST, PARTS = "record.json", "parts"
KEPT, UNIT = "rintaw:kept", "rintaw:unit"  # the columns that a part has beside the candidates' own
_FACTS = b"rintaw-record"
_CODED = b"rintaw-coded"  # marks plain text that was handed to Parquet as codes, which it writes faster
_PART_NAME = re.compile(r"[0-9a-f]{32}\.parquet")
_DAMAGED = "it is damaged, or is no part of a record; restore it from a backup"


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
    first_row: int  # how many rows the release had before the call
    call_rows: int
    release_rows: float  # the size of release that the mark was made to suit
    version: int = 2  # of the mark. The first records do not say, and hold version 2.
    entity: Sequence[str] = ()  # the columns that name each row's sequence


@dataclass(frozen=True)
class Part:
    """One pool's file."""

    path: Path
    facts: Facts
    date: str
    rows: int
    names: tuple[str, ...]  # of the candidates' columns

    @classmethod
    def open(cls, path: Path) -> "Part":
        with naming(path), _expected_content(), pq.ParquetFile(path) as file:
            noted = json.loads(file.metadata.metadata[_FACTS])
            names = tuple(name for name in file.schema_arrow.names if name not in (KEPT, UNIT))
            return cls(path, Facts(**noted["facts"]), noted["date"], file.metadata.num_rows, names)

    def candidates(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """The candidates, or those at some positions, in the order in which they were drawn."""
        table = self._read(self.names)
        return (table if rows is None else table.take(rows)).to_pandas(date_as_object=False, use_threads=False)

    def units(self) -> np.ndarray:
        """Each candidate's unit, numbered within its pool. Unless the part says otherwise, each row is one."""
        table = self._read([UNIT])
        return np.asarray(table[UNIT]) if table.num_columns else np.arange(self.rows)

    def _read(self, names: Any) -> pa.Table:
        with naming(self.path), pq.ParquetFile(self.path, page_checksum_verification=True) as file:
            table = file.read(list(names), use_threads=False)
        for place, field in enumerate(table.schema):
            if _CODED in (field.metadata or {}):
                table = table.set_column(place, field.name, table.column(place).cast(pa.string()))
        return table


class Record:
    """A record that exists."""

    def __init__(self, path: PathLike) -> None:
        self.path = record_path(path)
        if not (self.path / MANIFEST).is_file():
            raise InputError(f"{self.path} is not a record. Give the folder that was passed as record= at release.")
        with naming(self.path / MANIFEST), _expected_content():
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            require_format(manifest["format"], FORMAT)
            self.fingerprint, self.date = str(manifest["key"]), str(manifest["date"])

    @classmethod
    def begin(cls, path: PathLike, fingerprint: str) -> "Record":
        """The record at this path, which is made if it is not there. It must be that of the key so named."""
        folder = record_path(path)
        with naming(folder, "write"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if MANIFEST not in (held := {name for name in os.listdir(folder) if not name.startswith(".")}):
                if held - {PARTS}:
                    raise InputError("it already holds other files; give a record a new or empty folder")
                folder.chmod(0o700)
                _write_manifest(folder, fingerprint)
            (folder / PARTS).mkdir(0o700, exist_ok=True)
        return cls(folder).of_key(fingerprint)

    def of_key(self, fingerprint: str) -> "Record":
        if fingerprint != self.fingerprint:
            raise InputError(
                f"{self.path} is the record of key {self.fingerprint}, not of key {fingerprint}. A record serves one"
                " key: for a release with a derived key, use Key.derive with the same name."
            )
        return self

    def add(self, candidates: pd.DataFrame, kept: np.ndarray, facts: Facts, units: np.ndarray | None = None) -> Part:
        """Writes a pool to the disk, with the positions of the rows that were kept, and each row's unit."""
        columns = {cell_text(name): _as_arrow(column) for name, column in candidates.items()}
        if clash := columns.keys() & {KEPT, UNIT}:
            raise InputError(f"A record keeps the column name {min(clash)!r} for itself. Rename the column.")
        flags = np.zeros(len(candidates), bool)
        flags[kept] = True
        date, path = _now(), self.path / PARTS / f"{secrets.token_hex(16)}.parquet"
        table = pa.table(columns | {KEPT: flags} | ({} if units is None else {UNIT: units}))
        plain = {cell_text(name) for name, dtype in candidates.dtypes.items() if dtype == np.dtype(object)}
        fields = [
            field.with_metadata({_CODED: b"1"}) if field.name in plain and pa.types.is_dictionary(field.type) else field
            for field in table.schema
        ]
        schema = pa.schema(fields, {_FACTS: json.dumps({"facts": asdict(facts), "date": date})})
        table = pa.Table.from_arrays(table.columns, schema=schema)
        texts = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
        with naming(self.path, "write"), atomic_write(path, private=True) as file:
            pq.write_table(table, file, use_dictionary=texts, write_statistics=False, write_page_checksum=True)
        return Part(path, facts, date, len(table), tuple(columns))

    @cached_property
    def parts(self) -> list[Part]:
        """The parts that were there when this was first asked, in an order that depends on their facts alone."""
        with naming(self.path):
            names = filter(_PART_NAME.fullmatch, sorted(os.listdir(self.path / PARTS)))
        return sorted((Part.open(self.path / PARTS / name) for name in names), key=_order)


def record_path(path: PathLike) -> Path:
    """The folder's path as it stays when the working directory changes."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "://" in os.fspath(path):
        raise InputError("record must be the path of a folder, as text or a pathlib.Path.")
    return Path(path).expanduser().absolute()


def require_format(found: object, known: int) -> None:
    """Refuses a file of a later format. Any other unknown one is damage, and raises TypeError."""
    if isinstance(found, int) and found > known:
        raise InputError("it was written by a newer release; upgrade rintaw-sampler")
    if found != known:
        raise TypeError(found)


def _write_manifest(folder: Path, fingerprint: str) -> None:
    """Writers that begin at once each propose a manifest. They all take the first, so two keys cannot both win."""
    content = json.dumps({"format": FORMAT, "key": fingerprint, "date": _now()}, indent=1).encode()
    draft, first = folder / f".{secrets.token_hex(8)}", folder / ".first"
    draft.mkdir(0o700)
    with atomic_write(draft / MANIFEST, private=True) as file:
        file.write(content)
    try:
        draft.rename(first)  # fails if another writer's is there
    except OSError:
        (draft / MANIFEST).unlink()
        draft.rmdir()
    with atomic_write(folder / MANIFEST, private=True) as file:
        file.write((first / MANIFEST).read_bytes())


def _as_arrow(column: pd.Series) -> pa.Array:
    """Repeated labels are nearly always one object, which is then converted only once."""
    if column.dtype != object:
        return to_arrow(column)
    codes, objects = pd.factorize(np.frombuffer(column.to_numpy().tobytes(), np.intp))
    examples = np.empty(len(objects), np.intp)
    examples[codes] = np.arange(len(column))
    values = to_arrow(column.take(examples))
    is_coded = pa.types.is_string(values.type) and 4 * len(values) <= len(column)
    return (values.dictionary_encode() if is_coded else values).take(codes)


def _order(part: Part) -> tuple[object, ...]:
    facts = part.facts
    return facts.table, facts.recipient or "", facts.first_row, facts.call, facts.pool, facts.release_rows


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextmanager
def _expected_content() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, json.JSONDecodeError):
        raise InputError(_DAMAGED) from None
