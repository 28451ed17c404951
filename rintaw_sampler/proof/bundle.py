"""A bundle: a finding, with all that an auditor needs to repeat it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..detection.column_pairs import ColumnPairs
from ..detection.config import DEFAULT_ALPHA
from ..detection.result import Detection
from ..errors import InputError, refusing_key_text
from ..files import file_digest
from ..files.sources import PathLike, naming
from ..key import Key
from ..record.folder import Record
from ..support.atomic import sync_folder, sync_tree
from ..tables.sets import suspect_tables
from .case import Case, Choices
from .finding import FORMAT, Finding, Result
from .report import render
from .suspect import copy_files, copy_suspect

FINDING = "finding.json"
KEY = "release.key"
RECORD = "record"
REPORT = "report.html"
STATEMENT = "statement.txt"
SUSPECT = "suspect"

NO_BUNDLE = "No bundle was written, since no release was found. Name one to write a bundle even so."


@refusing_key_text
def write_bundle(
    table: object,
    key: Key,
    record: PathLike,
    bundle: PathLike,
    *,
    release: str | None = None,
    recipient: str | int | None = None,
    commitment: str | None = None,
    columns: ColumnPairs = None,
    alpha: float = DEFAULT_ALPHA,
) -> Detection:
    """As `detect`, and writes a new private folder with the table, the finding, its report, and what they rest on.

    A bundle is of one release, and holds only the rows of the recipients that the test names. Of the others it has
    only hashes. Its p-values are corrected for the choice of the release and of the recipients.

    Args:
        table: as for `detect`, but not a stream or a server. Of a folder, only the files that are read go in.
        key: the key that was given at release. Only a key that was derived for this one release goes in.
        record: the folder that was given as `record=`. Only what the commitment covers is used.
        bundle: the folder to create. It is not created if there are several releases and none is found or named.
        release: the release to bundle. By default it is the one whose mark is strongest.
        recipient: the one recipient whose rows go in, in place of those that the test names.
        commitment: one of the record's commitments. By default it is the release's latest.
        columns: as for `detect`. The finding lists them, and its p-values are corrected for every set of pairs that
            could have been given. So give no more than are needed.
        alpha: the chance of a false accusation that is accepted.

    Returns:
        The result of the bundle's test. Its `advice` says what else there is to know, such as that rows were released
        after the commitment. Its `skipped` names whatever was left out of the table.

    Raises:
        InputError: if the record is damaged or has no such release, recipient or commitment, or if `bundle` exists.

    Examples:
        >>> write_bundle("leak.csv", key, "deliveries.record", "for-auditor")  # doctest: +SKIP
    """
    choices = Choices(key, record, release, recipient, commitment, columns)
    with drafting(bundle) as draft:
        suspect = copy_suspect(table, draft / SUSPECT)
        case = choices.case_for(lambda detector: detector.detect(suspect), alpha)
        if isinstance(case, Detection):
            return _with_notes(case, table, [NO_BUNDLE])
        write_record(case, draft, bundle)
        pairs = choices.columns if Record(draft / RECORD).parts else {}
        result = case.excerpt.test(suspect, case.key, draft / RECORD, alpha, case.releases, pairs)
        publish(case, draft, bundle, suspect, result, columns=pairs)
    return _with_notes(result, table, case.notes)


@contextmanager
def drafting(bundle: PathLike) -> Iterator[Path]:
    """A private folder beside the bundle's place. It is removed unless `publish` moves it there."""
    target = Path(bundle).expanduser()
    if os.path.lexists(target):
        raise InputError(f"{target} already exists, and a bundle is never overwritten.")
    with naming(target, "write"):
        scratch = tempfile.TemporaryDirectory(prefix=".rintaw-", dir=target.absolute().parent)
    with scratch:
        draft = Path(scratch.name, "bundle")
        with naming(target, "write"):
            draft.mkdir(0o700)
            (draft / SUSPECT).mkdir(0o700)
        yield draft


def write_record(case: Case, draft: Path, bundle: PathLike) -> None:
    """Copies the case's part of the record into the draft."""
    statement = case.excerpt.statement
    with naming(bundle, "write"):
        (draft / STATEMENT).write_bytes(statement.text)
        (draft / RECORD).mkdir(0o700)
        copy_files({name: case.record.path / name for name in statement.files}, draft / RECORD)
        for name, text in case.excerpt.texts.items():
            (draft / RECORD / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / RECORD / name).write_bytes(text)


def publish(case: Case, draft: Path, bundle: PathLike, suspect: Path, result: Detection, **stated: Any) -> None:
    """Adds the finding, with any further fields in `stated`, its report and the key. The draft becomes the bundle."""
    finding = Finding(
        format=FORMAT,
        software=version("rintaw-sampler").split("+")[0],
        commitment=case.excerpt.statement.commitment,
        table=suspect.name,
        table_sha256=file_digest(suspect),
        result=Result.of(result),
        uncommitted_rows=case.uncommitted_rows,
        releases=case.releases,
        **stated,
    )
    if case.key.is_derived and not case.record.releases:  # Any other key serves other releases too.
        case.key.save(draft / KEY)
    target = Path(bundle).expanduser()
    with naming(target, "write"):
        (draft / FINDING).write_bytes(finding.content())
        (draft / REPORT).write_bytes(render(finding, Record(draft / RECORD)))
        sync_tree(draft)
        draft.rename(target)
        sync_folder(target.absolute().parent)


def _with_notes(result: Detection, table: object, notes: list[str]) -> Detection:
    """The result, with what the bundle leaves out of the source and of the record."""
    advice = " ".join(filter(None, [*notes, result.advice])) or None
    return replace(result, advice=advice, skipped=result.skipped | suspect_tables(table).skipped)
