"""`scan`: many tables against many keys and records, with one alpha for the whole search."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from tqdm import tqdm

from ..errors import InputError, RintawError, refusing_key_text
from ..files import TableSource, tables_in
from ..files.folders import table_files
from ..files.sources import PathLike, naming
from ..files.urls import shown
from ..format.cells import Cells
from ..format.identifiers import summaries
from ..format.keyed import keyed
from ..key import Key, require_key
from ..methods.frequencies import repeats_rows
from ..methods.glance import glance
from ..record.folder import Record
from ..support.devices import Device
from ..support.torch_settings import own_settings
from ..tables.sample import Sample, read_sample
from .detector import DEFAULT_ALPHA, Detector
from .recipients import Recipients, hashed_names
from .record_detector import RecordDetector
from .result import NO_RELEASED_ROW
from .search import Finding, conclude

GLANCE_FROM = 50  # pairs of a table and a key. A smaller scan gives each pair the whole search.
PROMISING = 0.1  # the p-value at a glance up to which the whole search follows
COLUMNS = {
    **{"table": object, "verdict": object, "key": object, "record": object, "recipients": object},
    **{"p_value": float, "z": float, "matched_rows": "Int64", "rows": "Int64", "columns": "Int64", "note": object},
}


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
    alpha: float = DEFAULT_ALPHA,
    thorough: bool = False,
    device: Device = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Tests every table in some files, folders and databases for every key's mark. Each table is read once.

    Args:
        paths: files, folders and SQLAlchemy URLs. Each file in a folder is tested on its own.
        keys: with a dict, the findings call each key by its name, and otherwise by its fingerprint.
        records: each is used with the key that it was made with.
        alpha: the chance that the whole scan accuses any table falsely. The p-values are corrected to match.
        thorough: a large scan first takes a quick look with each key and record, and goes on only if that is
            promising. True always goes on, as `detect` does.
        progress: whether to show a bar. By default a terminal has one.

    Returns:
        A row for each mark that was found, the strongest first, and then one for each other table. `verdict` is
        "found", "not found", "too few rows" or "unreadable", and `note` gives the cause of the last, or warns of a
        mark that comes with no released row.
    """
    sought, rows = _sought(keys, _several(records), recipients, alpha), []
    if not (sources := list(dict.fromkeys(source for path in _several(paths) for source in _sources(path)))):
        raise InputError("There is nothing to scan: give at least one file, folder or database.")
    pairs = len(sources) * len(sought)
    for source in tqdm(sources, "Scanning", unit=" tables", disable=None if progress is None else not progress):
        if isinstance(source, tuple):
            rows.append({"table": source[0], "verdict": "unreadable", "note": source[1]})
            continue
        try:
            sample = read_sample(source, device)
            found = _findings(sample, sought, 1 / pairs, thorough or pairs < GLANCE_FROM)
            rows += [{"table": source.name, "rows": sample.rows, "columns": sample.columns} | row for row in found]
        except RintawError as error:
            rows.append({"table": source.name, "verdict": "unreadable", "note": str(error)})
    rows.sort(key=lambda row: -row.get("z", -1.0))
    return pd.DataFrame([[row.get(name) for name in COLUMNS] for row in rows], columns=list(COLUMNS)).astype(COLUMNS)


def _findings(sample: Sample, sought: list[_Sought], fraction: float, thorough: bool) -> list[dict[str, Any]]:
    """A row for each mark that the table carries, or else one for the table."""
    # Where rows repeat, the mark may lie in how often they do, which a glance does not see.
    ways = (
        None if thorough or repeats_rows(sample.cells) else [_plain(c) for c in (sample.cells, *sample.others.values())]
    )
    found, results = [], []
    for each in sought:
        detector = each.detector
        if ways is None or (glanced := _unpromising(ways, detector)) is None:
            finding = detector.search(sample, fraction)
        elif isinstance(detector, RecordDetector):
            finding = detector.after_glance(glanced, sample, fraction)
        else:
            finding = glanced.within(fraction)
        result = detector.verdict(finding, sample)
        results.append(result)
        if result.detected:
            names = ", ".join(str(match.recipient) for match in result.recipients)
            facts = {name: getattr(result, name) for name in ("verdict", "p_value", "z", "matched_rows")}
            note = NO_RELEASED_ROW if result.lacks_released_rows else None
            found.append(facts | {"key": each.key, "record": each.record, "recipients": names or None, "note": note})
    is_telling = all(result.verdict == "not found" for result in results)
    return found or [{"verdict": "not found" if is_telling else "too few rows"}]


def _unpromising(ways: list[Cells], detector: Detector) -> Finding | None:
    """The finding of a glance, unless the table is worth the whole search. Looking less can never accuse more."""
    for cells in ways:
        with own_settings(cells.codes.numel()):
            finding = conclude([glance(keyed(cells, detector.key))], detector.key, list(detector.names), 0.0)
        if finding.p_value <= max(PROMISING, detector.alpha):
            return None
    return finding


def _plain(cells: Cells) -> Cells:
    return cells.only({each.column.label for each in summaries(cells) if not each.is_identifier} or cells.labels)


def _sought(keys: Any, records: list[PathLike], recipients: Recipients | None, alpha: float) -> list[_Sought]:
    if not isinstance(keys, Mapping):
        listed = keys if isinstance(keys, Iterable) and not isinstance(keys, str | bytes) else [keys]
        keys = {require_key(key).fingerprint: key for key in listed}
    if not (named := {require_key(key): str(name) for name, key in keys.items()}):
        raise InputError("There is no key to scan for.")
    owners = {record.path: record.fingerprint for record in map(Record, records)}
    for path, fingerprint in owners.items():
        if all(key.fingerprint != fingerprint for key in named):
            raise InputError(f"{path} is the record of key {fingerprint}, which is not among the keys.")
    names, sought = {} if recipients is None else hashed_names(recipients), []
    for key, name in named.items():
        detector, own = (
            Detector(key, names, alpha=alpha),
            [p for p, owner in owners.items() if owner == key.fingerprint],
        )
        sought += [_Sought(name, str(path), RecordDetector.around(detector, path).loaded()) for path in own]
        sought += [] if own else [_Sought(name, None, detector)]
    return sought


def _sources(path: PathLike) -> Iterator[TableSource | tuple[str, str]]:
    """The tables at a path. One that cannot be listed gives its name and the cause."""
    try:
        if isinstance(path, TableSource) or not os.path.isdir(path):
            yield from tables_in(path)
            return
        with naming(path):
            files = table_files(path)
    except RintawError as error:
        yield shown(os.fspath(path)), str(error)
        return
    for file in files:
        yield from _sources(file)


def _several(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    listed = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str | pd.DataFrame) else [paths]
    for path in listed:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected paths, not a {type(path).__name__}. For a table in memory, use detect.")
    return listed
