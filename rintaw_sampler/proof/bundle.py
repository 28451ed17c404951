"""A bundle: a finding, with all that an auditor needs to repeat it."""

import os
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from ..detection.config import DEFAULT_ALPHA
from ..detection.detect import detect
from ..detection.result import Detection
from ..errors import InputError, refusing_key_text
from ..files import file_digest
from ..files.sources import PathLike, naming
from ..key import Key, require_key
from ..record.folder import Record
from ..record.released import kept_flags
from ..record.statements import Statement
from ..support.atomic import sync_folder, sync_tree
from ..support.devices import CPU
from ..tables.sets import suspect_tables
from .commitment import committed
from .finding import FORMAT, Finding, Result
from .report import render
from .suspect import copy_files, copy_suspect

FINDING = "finding.json"
KEY = "release.key"
RECORD = "record"
REPORT = "report.html"
STATEMENT = "statement.txt"
SUSPECT = "suspect"


@refusing_key_text
def write_bundle(
    table: object,
    key: Key,
    record: PathLike,
    bundle: PathLike,
    *,
    commitment: str | None = None,
    alpha: float = DEFAULT_ALPHA,
) -> Detection:
    """As `detect`, and writes a new private folder with the table, the record, the finding and its report.

    Args:
        table: as for `detect`, but not a stream or a server. Of a folder, only the files that are read go in.
        key: the release's key. It goes in only if it is from `Key.derive`, since any other may serve other releases.
        record: the release's record. Only what the commitment covers is used.
        bundle: the folder to create.
        commitment: one of the record's commitments. By default it is the latest.
        alpha: the chance of a false accusation that is accepted.

    Returns:
        The result of the test. Its `advice` says if rows were released after the commitment, and its `skipped` names
        whatever was left out.

    Raises:
        InputError: if the record has no such commitment or is damaged, or if `bundle` exists.
    """
    opened = Record(record).of_key(require_key(key).fingerprint)
    if opened.releases:
        raise InputError(f"A bundle is of one release. Give its derived key, and its folder in {opened.path}.")
    target = Path(bundle).expanduser()
    if (statement := committed(opened, commitment)) is None:
        raise InputError(f"{opened.path} has no commitment, so nobody could verify a finding. See `rintaw commit`.")
    uncommitted_rows = _uncommitted_rows(opened, statement)
    if os.path.lexists(target):
        raise InputError(f"{target} already exists, and a bundle is never overwritten.")
    with naming(target, "write"):
        scratch = tempfile.TemporaryDirectory(prefix=".rintaw-", dir=target.absolute().parent)
    with scratch:
        draft = Path(scratch.name, "bundle")
        with naming(target, "write"):
            draft.mkdir(0o700)
            (draft / SUSPECT).mkdir(0o700)
            (draft / RECORD).mkdir(0o700)
            copy_files({name: opened.path / name for name in statement.files}, draft / RECORD)
            statement.save(draft / RECORD)
            (draft / STATEMENT).write_bytes(statement.text)
        suspect = copy_suspect(table, draft / SUSPECT)
        result = detect(suspect, key, record=draft / RECORD, alpha=alpha, device=CPU)
        finding = Finding(
            format=FORMAT,
            software=version("rintaw-sampler").split("+")[0],
            commitment=statement.commitment,
            table=suspect.name,
            table_sha256=file_digest(suspect),
            result=Result.of(result),
            uncommitted_rows=uncommitted_rows,
        )
        if key.is_derived:
            key.save(draft / KEY)
        with naming(target, "write"):
            (draft / FINDING).write_bytes(finding.content())
            (draft / REPORT).write_bytes(render(finding, Record(draft / RECORD)))
            sync_tree(draft)
            draft.rename(target)
            sync_folder(target.absolute().parent)
    return _with_omissions(result, table, uncommitted_rows)


def _uncommitted_rows(record: Record, statement: Statement) -> int:
    """How many released rows the statement does not cover."""

    def is_covered(path: Path) -> bool:
        return path.relative_to(record.path).as_posix() in statement.files

    old_parts = [part for part in record.parts if part.is_format_1 and not is_covered(part.path)]
    entries = [entry for each in record.deliveries if not is_covered(each.note) for entry in each.entries]
    return sum(int(kept_flags(part).sum()) for part in old_parts) + sum(entry.rows for entry in entries)


def _with_omissions(result: Detection, table: object, uncommitted_rows: int) -> Detection:
    """The result, with what the bundle leaves out of the source and of the record."""
    result = replace(result, skipped=result.skipped | suspect_tables(table).skipped)
    if not uncommitted_rows:
        return result
    advice = (
        f"The record holds {uncommitted_rows:,} rows that were released after the commitment. The bundle leaves them"
        " out, so it cannot trace them or name their recipients. `detect` with the record tests them too."
    )
    return replace(result, advice=" ".join(filter(None, [advice, result.advice])))
