"""`scan`: many tables against many keys and records, with one alpha for the whole search."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from tqdm import tqdm

from ..errors import InputError, RintawError, hide_keys, refusing_key_text
from ..files.sources import PathLike
from ..key import Key, require_key
from ..methods.budget import split_evenly
from ..record.folder import Record
from ..support.arguments import ColumnNames
from ..support.devices import Device, on_cpu_if_full
from ..tables.sample import SameColumns
from ..tables.samples import SamplesBuilder, TableSamples
from ..tables.sets import scanned_tables
from .config import DEFAULT_ALPHA
from .detector import Detector
from .recipients import Recipients, hashed_names
from .result import NO_RELEASED_ROW

# A scan of fewer pairs of a table and a key gives each pair the whole search, since that takes only seconds.
GLANCE_FROM = 50
COLUMNS = {
    "table": object,
    "verdict": object,
    "key": object,
    "record": object,
    "recipients": object,
    "p_value": float,
    "z": float,
    "matched_rows": "Int64",
    "searched_rows": "Int64",
    "rows": "Int64",
    "columns": "Int64",
    "note": object,
}

Row = dict[str, Any]


@dataclass(frozen=True)
class _Sought:
    key: str  # its name, or its fingerprint
    record: str | None
    detector: Detector


@refusing_key_text
def scan(
    paths: PathLike | Iterable[PathLike],
    keys: Key | Iterable[Key] | Mapping[str, Key],
    *,
    records: PathLike | Iterable[PathLike] = (),
    recipients: Recipients | None = None,
    entity: ColumnNames = None,
    alpha: float = DEFAULT_ALPHA,
    thorough: bool = False,
    device: Device = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Tests every table in some files, folders and databases for every key's mark. Each table is read once.

    Args:
        paths: files, folders and SQLAlchemy URLs. Every file in a folder is tested on its own, and tables with the
            same columns are also tested together.
        keys: with a dict, the findings call each key by its name, and otherwise by its fingerprint.
        records: each is used with the key that it was made with.
        recipients: the names that copies were marked for, beside those in the records.
        entity: the column that names each row's sequence, in the tables that have it. A record knows its own.
        alpha: the chance that the whole scan accuses any table falsely. The p-values are corrected to match.
        thorough: a large scan first takes a quick look with each key and record, and goes on only if that is
            promising. True always goes on, as `detect` does.
        device: where the work is done.
        progress: whether to show a bar. By default a terminal has one.

    Returns:
        A row for each mark that was found, the strongest first, and then one for everything else. `verdict` is
        "found", "not found", "too few rows", "unreadable", or "skipped" for what is not a table. `note` gives the
        cause of the last two, or warns of a mark that comes with no released row.
    """
    sought = _sought(keys, _several(records), recipients, entity=entity, alpha=alpha, device=device)
    if not (suspects := [scanned_tables(path) for path in _several(paths)]):
        raise InputError("There is nothing to scan: give at least one file, folder or database.")
    tables = {name: table for each in suspects for name, table in (each.tables | each.together).items()}
    left_out = {
        name: {"verdict": "unreadable" if name in each.unreadable else "skipped", "note": reason}
        for each in suspects
        for name, reason in each.skipped.items()
    }

    pairs = len(tables) * len(sought)
    settings: dict[str, Any] = {"share": split_evenly(1.0, pairs), "is_quick": pairs >= GLANCE_FROM and not thorough}
    sought = [replace(each, detector=_loaded(replace(each.detector, **settings))) for each in sought]
    rows: list[Row] = []
    for name in tqdm(tables, "Scanning", unit=" tables", disable=None if progress is None else not progress):
        broken: dict[str, str] = {}
        try:
            found = on_cpu_if_full(partial(_findings, tables[name], sought, broken), device)
            rows += [{"table": name} | row for row in found if _is_news(row, tables[name], rows)]
        except RintawError as error:
            broken[str(name)] = str(error)
        left_out |= {part: {"verdict": "unreadable", "note": reason} for part, reason in broken.items()}
    rows.sort(key=lambda row: -row.get("z", -1.0))
    rows += [{"table": hide_keys(name)} | row for name, row in left_out.items()]
    return pd.DataFrame([[row.get(name) for name in COLUMNS] for row in rows], columns=list(COLUMNS)).astype(COLUMNS)


def _findings(table: object, sought: list[_Sought], broken: dict[str, str], device: Device) -> list[Row]:
    """A row for each mark that the table carries, or else one for the table."""
    read: dict[tuple[Hashable, ...], TableSamples | None] = {}  # Records may differ in the columns of their sequences.
    found, results = [], []
    for each in sought:
        if (entity := each.detector.sequence_columns) not in read:
            read[entity] = SamplesBuilder(device, entity, ()).read(table, broken).samples()
        if read[entity] is None:
            return [{"verdict": "too few rows", "rows": 0}]
        result = each.detector.detect(read[entity])
        results.append(result)
        if result.detected:
            row = {name: value for name, value in vars(result).items() if name in COLUMNS}
            names = ", ".join(str(match.recipient) for match in result.recipients)
            note = NO_RELEASED_ROW if result.lacks_released_rows else None
            found.append(row | {"key": each.key, "record": each.record, "recipients": names or None, "note": note})
    verdict = "not found" if all(result.verdict == "not found" for result in results) else "too few rows"
    return found or [{"verdict": verdict, "rows": results[0].rows, "columns": results[0].columns}]


def _is_news(row: Row, table: object, earlier: list[Row]) -> bool:
    """Tables that were tested together are listed as one only for a mark that none of them shows alone."""
    if not isinstance(table, SameColumns):
        return True
    is_known = any(each["table"] in table.tables and each.get("key") == row.get("key") for each in earlier)
    return row["verdict"] == "found" and not is_known


def _sought(keys: Any, records: list[PathLike], recipients: Recipients | None, **options: Any) -> list[_Sought]:
    """A detector for each record, and for each key that has none."""
    if not isinstance(keys, Mapping):
        listed = keys if isinstance(keys, Iterable) and not isinstance(keys, str | bytes) else [keys]
        keys = {require_key(key).fingerprint: key for key in listed}
    if not (named := {require_key(key): str(name) for name, key in keys.items()}):
        raise InputError("There is no key to scan for.")
    owners = {record.path: record.fingerprint for record in map(Record, records)}
    for path, fingerprint in owners.items():
        if all(key.fingerprint != fingerprint for key in named):
            raise InputError(f"{path} is the record of key {fingerprint}, which is not among the keys.")

    names = {} if recipients is None else hashed_names(recipients)
    sought = []
    for key, name in named.items():
        own: list[str | None] = [str(path) for path, owner in owners.items() if owner == key.fingerprint]
        for record in own or [None]:
            detector = replace(Detector.of(key, record=record, **options), names=names, requires_entity=False)
            sought.append(_Sought(name, record, detector))
    return sought


def _loaded(detector: Detector) -> Detector:
    """Reads every part of the record, so that a damaged one shows now and is not put down to a table."""
    for candidates in detector.families:
        _ = candidates.distinct
    return detector


def _several(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    listed = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str | pd.DataFrame) else [paths]
    for path in listed:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected paths, not a {type(path).__name__}. For a table in memory, use detect.")
    return listed
