"""A finding with all that an auditor needs to repeat it, and the auditor's check."""

import json
import os
import shutil
import tempfile
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from ..detection.detect import detect
from ..detection.detector import DEFAULT_ALPHA
from ..detection.result import Detection
from ..errors import InputError, refusing_key_text
from ..files import file_digest, write_batches
from ..files.sources import PathLike, naming
from ..files.urls import database_file
from ..key import Key, require_key
from ..record.folder import Record
from ..record.statements import Statement
from ..record.storage import require_format
from ..support.devices import CPU
from ..tables.containers import as_frame
from .commitment import committed, key_digest, parsed
from .detection_report import report_detection

FORMAT = 1
AGREEING_ROWS = 0.8  # of the rows that a finding matches: rounding on another machine can move the cut a little
FINDING, KEY, RECORD, REPORT, STATEMENT, SUSPECT = (
    "finding.json",
    "release.key",
    "record",
    "report.html",
    "statement.txt",
    "suspect",
)


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. It is true if the finding stands.

    Attributes:
        faults: every way in which the bundle falls short.
        table_sha256: the hash of the suspect table in the bundle, to compare with that of the table in dispute.
        detection: the repeated test, unless the bundle is not what was committed to.
    """

    faults: tuple[str, ...]
    table_sha256: str
    detection: Detection | None = None

    def __bool__(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        lead = "Verified: the key and the record are those committed to, and the test gives the finding."
        lines = [f"Not verified: {' '.join(self.faults)}" if self.faults else lead]
        lines += [] if self.detection is None else [str(self.detection)]
        return "\n".join([*lines, f"The table's SHA-256 is {self.table_sha256}. Compare it with the one in dispute."])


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

    Only the part of the record that the commitment covers is used; by default that is its latest. The key goes in only
    if it is from `Key.derive`, since any other may serve other releases.
    """
    opened, target = Record(record).of_key(require_key(key).fingerprint), Path(bundle).expanduser()
    if (statement := committed(opened, commitment)) is None:
        raise InputError(f"{opened.path} has no commitment, so nobody could verify a finding. See `rintaw commit`.")
    if changed := statement.changed(opened.path):
        raise InputError(f"The record's {changed[0]} has changed since the commitment. Restore it from a backup.")
    if os.path.lexists(target):
        raise InputError(f"{target} already exists, and a bundle is never overwritten.")
    with naming(target, "write"):
        scratch = tempfile.TemporaryDirectory(prefix=".rintaw-", dir=target.absolute().parent)
    with scratch:
        draft = Path(scratch.name, "bundle")
        with naming(target, "write"):
            (draft / SUSPECT).mkdir(0o700, parents=True)
            draft.chmod(0o700)
            _copy_record(opened.path, draft / RECORD, statement)
            (draft / STATEMENT).write_bytes(statement.text)
        suspect = _copy_table(table, draft / SUSPECT)
        result = report_detection(suspect, key, draft / REPORT, record=draft / RECORD, alpha=alpha, device=CPU)
        if key.is_derived:
            key.save(draft / KEY)
        finding = {"format": FORMAT, "software": version("rintaw-sampler"), "commitment": statement.commitment}
        finding |= {"table": suspect.name, "table_sha256": file_digest(suspect), "result": asdict(result)}
        with naming(target, "write"):
            (draft / FINDING).write_text(json.dumps(finding, indent=1), encoding="utf-8")
            draft.rename(target)
    return result


@refusing_key_text
def verify(
    bundle: PathLike,
    commitment: str,
    *,
    key: Key | None = None,
    table: PathLike | None = None,
    alpha: float = DEFAULT_ALPHA,
) -> Verification:
    """Checks a bundle against the commitment that was lodged, and repeats its test. Nothing in it is taken on trust.

    Args:
        commitment: from whoever it was lodged with, and never from the bundle.
        key: the release's key, if the bundle holds none.
        table: the auditor's own copy of the table in dispute, which must be the bundle's.
        alpha: the auditor's own threshold.
    """
    folder, lodged = Path(bundle).expanduser(), parsed(commitment)
    suspect, claimed_digest, claimed_recipients, claimed_rows = _claims(folder)
    if key is None and not (folder / KEY).exists():
        raise InputError(
            "The bundle holds no key, since its key was not derived for one release. Ask the owner for it."
        )
    key, digest = Key.load(folder / KEY) if key is None else require_key(key), file_digest(suspect)
    with naming(folder / STATEMENT):
        statement = Statement((folder / STATEMENT).read_bytes())
    if statement.commitment != lodged:
        fault = f"The bundle was made for another commitment than the one lodged, or its {STATEMENT} was saved again."
        return Verification((fault,), digest)

    with tempfile.TemporaryDirectory() as scratch:
        faults = [f"The record's {name} is missing or has changed." for name in statement.changed(folder / RECORD)[:3]]
        faults += [] if statement.binds(key_digest(key)) else ["The key is not the one that was committed to."]
        faults += [] if digest == claimed_digest else ["The table is not the one that the finding names."]
        faults += [] if table is None or file_digest(table) == digest else ["The table is not the one in dispute."]
        if faults:
            return Verification(tuple(faults), digest)
        with naming(folder):  # a copy, which holds no part but those committed to
            _copy_record(folder / RECORD, Path(scratch, RECORD), statement)
        result = detect(suspect, key, record=Path(scratch, RECORD), alpha=alpha, device=CPU)
    unnamed = sorted(claimed_recipients - {str(match.recipient) for match in result.recipients})
    faults = [f"The test does not name the recipient {name!r}." for name in unnamed]
    if (result.matched_rows or 0) < AGREEING_ROWS * claimed_rows:
        faults.append(f"The test matches {result.matched_rows:,} rows, and not the finding's {claimed_rows:,}.")
    return Verification(tuple(faults if result.detected else ["The test does not find the mark."]), digest, result)


def _claims(folder: Path) -> tuple[Path, str, set[str], int]:
    """The bundle's table, and the hash, the recipients and the number of matched rows that its finding gives."""
    with naming(folder / FINDING):
        try:
            finding = json.loads((folder / FINDING).read_bytes())
            require_format(finding["format"], FORMAT)
            [suspect] = [path for path in (folder / SUSPECT).iterdir() if path.name == finding["table"]]
            recipients = {str(match["recipient"]) for match in finding["result"]["recipients"]}
            return suspect, finding["table_sha256"], recipients, int(finding["result"]["matched_rows"])
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise (
                error if isinstance(error, InputError) else InputError("it is damaged, or its table is missing")
            ) from None


def _copy_record(source: Path, target: Path, statement: Statement) -> None:
    target.mkdir(0o700)
    for name in statement.files:
        (target / name).parent.mkdir(0o700, parents=True, exist_ok=True)
        shutil.copy(source / name, target / name)
    statement.save(target)


def _copy_table(table: object, folder: Path) -> Path:
    if not isinstance(table, str | os.PathLike):
        write_batches(folder / "table.parquet", [as_frame(table)])
        return folder / "table.parquet"
    file_digest(table)  # refuses a stream or a server, which has no bytes to fix
    source = Path(database_file(os.fspath(table))).absolute()
    if folder.resolve().is_relative_to(source.resolve()):
        raise InputError("The bundle cannot lie inside the folder that is tested.")
    with naming(table):
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / source.resolve().name)
    return folder / source.resolve().name
