"""`scan`: many tables against many keys and records, with one alpha for the whole search."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
from tqdm import tqdm

from ..errors import InputError, RintawError, hide_keys, refusing_key_text
from ..files import write_report_table
from ..files.sources import PathLike
from ..key import Key, require_key
from ..matching.candidates import Candidates
from ..methods.budget import split_evenly
from ..record.folder import Record
from ..support.arguments import ColumnNames
from ..support.devices import Device, on_cpu_if_full
from ..tables.sample import SameColumns
from ..tables.samples import SamplesBuilder, TableSamples
from ..tables.sets import scanned_tables
from .column_pairs import ColumnPairs, checked_pairs
from .config import DEFAULT_ALPHA
from .detector import Detector
from .recipients import Recipients, hashed_names
from .releases import ReleaseNames, can_open, release_names
from .result import NO_RELEASED_ROW, Detection
from .shortlist import needs_shortlist

# A scan of fewer pairs of a table and a key gives each pair the whole search, since that takes only seconds.
GLANCE_FROM = 50
COLUMNS = {
    "table": object,
    "verdict": object,
    "key": object,
    "record": object,
    "release": object,
    "recipients": object,
    "p_value": float,
    "z": float,
    "matched_rows": "Int64",
    "searched_rows": "Int64",
    "identical_rows": "Int64",
    "withheld_rows": "Int64",
    "copying": object,
    "rows": "Int64",
    "columns": "Int64",
    "note": object,
}

NOT_TESTED = {"verdict": "not tested", "note": "The scan had not come to it."}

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
    release: ReleaseNames = None,
    recipients: Recipients | None = None,
    entity: ColumnNames = None,
    columns: ColumnPairs = None,
    alpha: float = DEFAULT_ALPHA,
    thorough: bool = False,
    device: Device = None,
    progress: bool | None = None,
    output: PathLike | None = None,
    on_finding: Callable[[dict[str, Any]], object] | None = None,
) -> pd.DataFrame:
    """Tests every table in some files, folders and databases for every key's mark. Each table is read once.

    Args:
        paths: files, folders and SQLAlchemy URLs. Every file in a folder is tested on its own, and tables with the
            same columns are also tested together.
        keys: with a dict, the findings call each key by its name, and otherwise by its fingerprint.
        records: each is used with the key that it was made with, and all its releases are searched.
        release: as for `detect`. It applies to every key and record.
        recipients: the names that copies were marked for, beside those in the records.
        entity: the column that names each row's sequence, in the tables that have it. A record knows its own.
        columns: as for `detect`. Each pair applies to the tables and records that have its columns.
        alpha: the chance that the whole scan accuses any table falsely. The p-values are corrected to match.
        thorough: a large scan first takes a quick look with each key and record, and goes on only if that is
            promising. True always goes on, as `detect` does.
        device: where the work is done.
        progress: whether to show a bar. By default a terminal has one.
        output: a file to write the result to. It is written again after each finding, so an interrupt loses none.
            Until the scan ends, the tables that are still to come have the verdict "not tested".
        on_finding: is called with each row that says "found", as a dict, as soon as it is found.

    Returns:
        A row for each mark that was found, the strongest first, and then one for everything else. `verdict` is
        "found", "not found", "too few rows", "unreadable", or "skipped" for what is not a table. `note` gives the
        cause of the last two, or warns of a mark that comes with no released row. Whatever the verdict,
        `identical_rows` is the total of `Detection.identical_rows`, `withheld_rows` its control, and `copying` says
        both in words, with the recipients. A table has a row for each record with which it has identical rows.

    Raises:
        InputError: if a record is damaged or belongs to none of the keys, or if `output` cannot be written.

    Examples:
        >>> scan("downloads", key, records="deliveries.record", output="findings.csv")  # doctest: +SKIP
    """
    sought = _sought(keys, _several(records), recipients, release, entity=entity, alpha=alpha, device=device)
    pairs = checked_pairs(columns, [release.record for each in sought for release in each.detector.each_release])
    if not (suspects := [scanned_tables(path) for path in _several(paths)]):
        raise InputError("There is nothing to scan: give at least one file, folder or database.")
    tables = {name: table for each in suspects for name, table in (each.tables | each.together).items()}
    left_out = {
        name: {"verdict": "unreadable" if name in each.unreadable else "skipped", "note": reason}
        for each in suspects
        for name, reason in each.skipped.items()
    }

    if output is not None and os.path.realpath(output) in {os.path.realpath(str(name)) for name in tables}:
        raise InputError("The output would replace a table that is tested. Choose another name.")
    report = _Report(output, list(tables), left_out)
    report.write()

    hidden = None if progress is None else not progress
    is_quick = len(tables) * sum(len(each.detector.each_release) for each in sought) >= GLANCE_FROM and not thorough
    share = split_evenly(1.0, len(tables) * len(sought))
    settings: dict[str, Any] = {"columns": pairs, "share": share, "is_quick": is_quick}
    sought = [replace(each, detector=replace(each.detector, **settings)) for each in sought]
    try:
        _load(sought, hidden)
        for name in (bar := tqdm(tables, "Scanning", unit=" tables", disable=hidden)):
            for finding in report.add(name, tables[name], sought, device):
                bar.set_postfix(found=len(report.found))
                if on_finding is not None:
                    with tqdm.external_write_mode():
                        on_finding({column: finding.get(column) for column in COLUMNS})
    except KeyboardInterrupt as interrupt:
        for row in report.found:
            interrupt.add_note(f"Found before the interrupt: {row}")
        raise
    finally:
        report.write()
    return report.frame()


@dataclass
class _Report:
    """The rows of a scan's result so far."""

    output: PathLike | None
    waiting: list[Hashable]
    left_out: dict[str, Row]
    rows: list[Row] = field(default_factory=list)

    @property
    def found(self) -> list[Row]:
        return [row for row in self.rows if row["verdict"] == "found"]

    def add(self, name: Hashable, table: object, sought: list[_Sought], device: Device) -> list[Row]:
        """Tests the next table. Gives its findings, once they are in the output."""
        broken: dict[str, str] = {}
        try:
            rows = on_cpu_if_full(partial(_findings, table, sought, broken), device)
        except RintawError as error:
            rows, broken[str(name)] = [], str(error)
        rows = [{"table": name} | row for row in rows if _is_news(row, table, self.rows)]
        self.rows += rows
        self.left_out |= {part: {"verdict": "unreadable", "note": reason} for part, reason in broken.items()}
        self.waiting.remove(name)
        if found := [row for row in rows if row["verdict"] == "found"]:
            self.write()
        return found

    def frame(self) -> pd.DataFrame:
        rows = sorted(self.rows, key=lambda row: -row.get("z", -1.0))
        rows += [{"table": hide_keys(name)} | row for name, row in self.left_out.items()]
        rows += [{"table": name} | NOT_TESTED for name in self.waiting]
        cells = [[row.get(name) for name in COLUMNS] for row in rows]
        return pd.DataFrame(cells, columns=list(COLUMNS)).astype(COLUMNS)

    def write(self) -> None:
        if self.output is not None:
            write_report_table(self.output, self.frame())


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
            row |= {"release": ", ".join(result.releases) or None, "recipients": names or None}
            found.append(row | {"key": each.key, "record": each.record, "note": note} | _copying(result))
    verdict = "not found" if all(result.verdict == "not found" for result in results) else "too few rows"
    whole = {"verdict": verdict, "rows": results[0].rows, "columns": results[0].columns}
    # Rows that were plainly copied are listed even if they are too few to show a mark.
    copied = [
        whole | {"key": each.key, "record": each.record} | _copying(result)
        for each, result in zip(sought, results, strict=True)
        if result.identical_rows and not result.detected
    ]
    return found + copied or [whole | _copying(max(results, key=lambda result: len(result.compared_columns)))]


def _copying(result: Detection) -> Row:
    identical = None if result.withheld_rows is None else sum(result.identical_rows.values())
    return {"identical_rows": identical, "withheld_rows": result.withheld_rows, "copying": result.copying}


def _is_news(row: Row, table: object, earlier: list[Row]) -> bool:
    """Tables that were tested together are listed as one only for a mark that none of them shows alone."""
    if not isinstance(table, SameColumns):
        return True
    members = (each for each in earlier if each["table"] in table.tables and each["verdict"] == "found")
    is_known = any(all(each.get(name) == row.get(name) for name in ("key", "release")) for each in members)
    return row["verdict"] == "found" and not is_known


def _sought(
    keys: Any, records: list[PathLike], recipients: Recipients | None, release: ReleaseNames, **options: Any
) -> list[_Sought]:
    """A detector for each record, and for each key that has none."""
    if not isinstance(keys, Mapping):
        listed = keys if isinstance(keys, Iterable) and not isinstance(keys, str | bytes) else [keys]
        keys = {require_key(key).fingerprint: key for key in listed}
    if not (named := {require_key(key): str(name) for name, key in keys.items()}):
        raise InputError("There is no key to scan for.")
    opened = list({record.path: record for record in map(Record, records)}.values())
    for each in opened:
        if not any(can_open(key, each) for key in named):
            raise InputError(f"{each.path} is the record of key {each.fingerprint}, which is not among the keys.")

    release = None if release is None else release_names(release)
    names = {} if recipients is None else hashed_names(recipients)
    sought = []
    for key, name in named.items():
        own: list[str | None] = [str(each.path) for each in opened if can_open(key, each)]
        for record in own or [None]:
            detector = Detector.of(key, record=record, release=release, **options)
            sought.append(_Sought(name, record, replace(detector, names=names, requires_entity=False)))
    return sought


def _load(sought: list[_Sought], hidden: bool | None) -> None:
    """Reads every part of the records, so that a damaged one shows now and is not put down to a table."""
    families: list[Candidates] = []
    for detector in (each.detector for each in sought):
        apart = [family for release in detector.each_release for family in release.families]
        families += detector.pooled_families if needs_shortlist(detector) else apart
    for candidates in tqdm(families, "Reading records", leave=False, disable=hidden if families else True):
        _ = candidates.distinct


def _several(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    listed = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str | pd.DataFrame) else [paths]
    for path in listed:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected paths, not a {type(path).__name__}. For a table in memory, use detect.")
    return listed
