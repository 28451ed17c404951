"""One detection, written up as evidence."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..detection.column_pairs import ColumnPairs
from ..detection.config import DEFAULT_ALPHA
from ..detection.detect import detect
from ..detection.detector import Detector
from ..detection.recipients import Recipients
from ..detection.releases import Release, ReleaseNames, releases_of
from ..detection.result import Detection
from ..errors import InputError, refusing_key_text
from ..files import file_digest, read_batches
from ..files.sources import PathLike, is_stream, naming
from ..files.urls import database_file, is_url, shown
from ..key import Key
from ..methods.method import Method
from ..proof.commitment import committed
from ..proof.report import summary
from ..support.arguments import ColumnNames
from ..support.devices import Device
from ..tables.containers import as_frame, row_count, take
from ..tables.sample import SameColumns
from ..tables.sets import suspect_tables
from .pages import report_file
from .results import Tally

# The test is repeated with unrelated keys, to show what chance gives. These bound the time that it takes.
DECOYS, DECOY_ROWS, DECOY_COLUMNS = 20, 2000, 100


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A table that can be read more than once. One on a server has no hash, and one in memory no name either."""

    table: object
    name: str | None = None
    digest: str | None = None
    is_folder: bool = False

    def sample(self, name: str | None) -> pd.DataFrame | None:
        """Up to DECOY_ROWS of its rows, or of those of the table so named if it is a set. None if it has no such."""
        suspect = suspect_tables(self.table)
        tables = {str(its): table for its, table in (suspect.tables | suspect.together).items()}
        if (table := next(iter(tables.values())) if len(tables) == 1 else tables.get(str(name))) is None:
            return None
        if isinstance(table, SameColumns):
            table = next(iter(table.tables.values()))
        rows = next(read_batches(table)) if isinstance(table, str | os.PathLike) else table
        count = row_count(rows)
        return as_frame(take(rows, np.linspace(0, count - 1, min(count, DECOY_ROWS)).astype(int)))


@refusing_key_text
def report_detection(
    table: object,
    key: Key,
    report: PathLike,
    *,
    record: PathLike | None = None,
    release: ReleaseNames = None,
    recipients: Recipients | None = None,
    reference: object = None,
    entity: ColumnNames = None,
    columns: ColumnPairs = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
) -> Detection:
    """As `detect`, and writes what was tested and what the result proves to `report`, as one HTML page.

    Args:
        table: as for `detect`. A file, a folder or standard input is also hashed.
        key: the key that the table may have been marked with.
        report: the page to write. Only an earlier report is replaced.
        record: as for `detect`. The page then also describes the record and its commitment.
        release: as for `detect`.
        recipients: as for `detect`.
        reference: as for `detect`. It is hashed as the table is.
        entity: as for `detect`.
        columns: as for `detect`.
        alpha: as for `detect`.
        method: as for `detect`.
        device: as for `detect`.
    """
    Detector(key, alpha=alpha, method=method)  # checks them
    releases = releases_of(key, record, release)
    with report_file(report) as write:
        with ExitStack() as stack:
            suspect = stack.enter_context(_exhibit(table))
            helper = None if reference is None else stack.enter_context(_exhibit(reference))
            result = detect(
                suspect.table,
                key,
                record=record,
                release=None if release is None else [str(each.name) for each in releases],
                recipients=recipients,
                reference=helper and helper.table,
                entity=entity,
                columns=columns,
                alpha=alpha,
                method=method,
                device=device,
            )
            lead = min(result.tables, key=lambda name: result.tables[name].p_value, default=None)
            sample, ranks = suspect.sample(lead), None if helper is None else helper.sample(lead)
            assert sample is not None

        part = sample.iloc[:, :DECOY_COLUMNS]
        tests = (
            detect(part, other, reference=ranks, alpha=alpha, method=method, device=device) for other in _decoys(key)
        )
        decoys = Tally.of(len(part), tests)

        from . import plots

        write(
            "detection.html",
            result=result,
            lead=lead,
            record=None if record is None else _described(releases, result),
            releases=sum(each.name is not None for each in releases),
            columns=columns,
            recipients_given=recipients is not None,
            suspect=suspect,
            reference=helper,
            method=method and repr(method),
            names=[str(name) for name in sample.columns],
            decoys=decoys,
            decoy_columns=part.shape[1],
            decoys_plot=plots.against_decoys(result, decoys),
            chance_plot=plots.chance(result),
        )
    return result


def _described(releases: list[Release], result: Detection) -> dict[str, object]:
    """What a reader needs to know of the record that was matched, and of the commitment to it; or else of all."""
    found = [each for each in releases if result.detected and each.name == result.release]
    records = [each.record for each in found or releases if each.record is not None]
    statement = committed(records[0]) if len(records) == 1 else None
    is_covered = statement is not None and statement.files.keys() == set(records[0].files)
    return summary(*records) | {"commitment": statement and statement.commitment, "is_covered": is_covered}


def _decoys(key: Key) -> list[Key]:
    """Keys that follow from the public fingerprint alone, so that nobody can pick them."""
    return [Key(hashlib.sha256(f"decoy {i} of {key.fingerprint}".encode()).digest()) for i in range(DECOYS)]


@contextmanager
def _exhibit(table: object) -> Iterator[Exhibit]:
    if not isinstance(table, str | os.PathLike):
        yield Exhibit(table)
        return
    if is_url(database_file(given := os.fspath(table))):
        yield Exhibit(table, shown(str(table)))
        return
    with _spooled(given) if is_stream(given) else nullcontext(table) as path:
        digest = file_digest(path)
        name = "standard input" if given == "-" else os.path.basename(os.path.abspath(str(table)))
        yield Exhibit(path, name, digest, os.path.isdir(path))
        if file_digest(path) != digest:
            raise InputError(f"{given!r} changed while it was tested, so no hash stands for it. Test a copy.")


@contextmanager
def _spooled(stream: str) -> Iterator[str]:
    """A private copy of standard input or a pipe. Errors go on naming the stream."""
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, Path(stream).name)
        with (
            naming(stream),
            nullcontext(sys.stdin.buffer) if stream == "-" else open(stream, "rb") as source,
            open(copy, "wb") as sink,
        ):
            shutil.copyfileobj(source, sink)
        try:
            yield copy
        except InputError as error:
            name = "standard input" if stream == "-" else repr(stream)
            raise InputError(str(error).replace(repr(copy), name)) from None
