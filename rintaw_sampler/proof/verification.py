"""The auditor's check of a bundle. It works on a scratch copy of only the files that a hash vouches for."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..detection.config import DEFAULT_ALPHA, DetectConfig
from ..detection.result import Detection
from ..errors import InputError, refusing_key_text
from ..files.sources import PathLike, naming
from ..key import Key, require_key
from ..record.folder import Record
from ..record.statements import Statement
from ..record.storage import sha256
from .bundle import FINDING, KEY, RECORD, REPORT, STATEMENT, SUSPECT
from .claims import Comparison
from .commitment import key_digest, parsed
from .excerpt import Excerpt
from .finding import EditedFinding, Finding, Result
from .model_bundle import repeat
from .report import agrees_in_format_1, render
from .suspect import copy_files, copy_suspect, hashed_files, have_same_cells, suspect_digest

MAX_NAMED_FILES = 3

NOT_WHOLE = "The bundle does not show that it holds all that was committed to for its recipients."
UNCHECKED_IN_FORMAT_1 = (
    f"This bundle is in the first format, whose {REPORT} cannot be made again. Its hashes, p-value, recipients and"
    " matched rows agree with the finding, but its other words and its pictures are not verified, and nor are the"
    " finding's advice and marked share. Rely on the result above."
)


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. It is true if the finding stands.

    Attributes:
        faults: every way in which the bundle falls short.
        table_sha256: the hash of the suspect table in the bundle, to compare with that of the table in dispute. It is
            empty if the check could not get so far.
        detection: the repeated test, unless the bundle is not what was committed to.
        differences: where the repeated test differs from the finding within what another machine or release explains.
        unchecked: whatever in the bundle could not be recomputed.
        recipients: those whose committed rows the bundle is shown to hold in full. It is empty under a commitment in
            the first format, whose bundle holds everyone's.
    """

    faults: tuple[str, ...]
    table_sha256: str = ""
    detection: Detection | None = None
    differences: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    recipients: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        lead = "Verified: the key and the record are those committed to, and the test bears out the finding."
        lines = [f"Not verified: {' '.join(self.faults)}" if self.faults else lead]
        if self.detection is not None:
            lines.append(str(self.detection))
        if self.recipients:
            lines.append(f"The bundle holds all that was committed to for {', '.join(map(repr, self.recipients))}.")
        lines += [f"Differs: {difference}" for difference in self.differences]
        lines += [f"Not checked: {what}" for what in self.unchecked]
        if self.table_sha256:
            lines.append(f"The table's SHA-256 is {self.table_sha256}. Compare it with the one in dispute.")
        return "\n".join(lines)


@refusing_key_text
def verify(
    bundle: PathLike,
    commitment: str,
    *,
    key: Key | None = None,
    table: object = None,
    alpha: float = DEFAULT_ALPHA,
) -> Verification:
    """Checks a bundle against the commitment that was lodged, repeats its test, and holds its finding and report to it.

    Args:
        bundle: the folder that `write_bundle` wrote.
        commitment: from whoever it was lodged with, and never from the bundle.
        key: the release's key, if the bundle holds none.
        table: the auditor's own copy of the table in dispute. A path must have the hash of the bundle's table. A table
            in memory, or a dict of tables, must have its values.
        alpha: the auditor's own threshold.

    Raises:
        InputError: if the folder is no bundle, is from a newer release, or needs a key.
    """
    folder, lodged = Path(bundle).expanduser(), parsed(commitment)
    with naming(folder):
        files, others = _listing(folder)
    if others:
        return Verification((f"The bundle holds a link or a special file: {_some(others)}.",))
    with naming(folder / FINDING):
        content = (folder / FINDING).read_bytes()
        try:
            finding = Finding.read(content)
        except EditedFinding:
            return Verification((f"Its {FINDING} is damaged, or has been edited.",))
    if finding.table not in {name.split("/")[1] for name in files if name.startswith(f"{SUSPECT}/")}:
        return Verification(("The table that the finding names is missing.",))
    if missing := {REPORT, STATEMENT} - files:
        return Verification((f"The bundle lacks {_some(missing)}.",))
    keys = [] if key is None else [require_key(key)]
    if KEY in files:
        keys.append(Key.load(folder / KEY))
    if not keys:
        raise InputError(
            "The bundle holds no key, since its key was not derived for one release. Ask the owner for it."
        )

    with tempfile.TemporaryDirectory() as scratch:
        with naming(folder):
            copy = _Copy.of(folder, finding, Path(scratch))
        if copy.statement.commitment != lodged:
            fault = f"The bundle was made for another commitment than the one lodged, or its {STATEMENT} was changed."
            return Verification((fault,), copy.digest)
        if (excerpt := Excerpt.read(copy.statement, folder / RECORD)) is None:
            return Verification((NOT_WHOLE,), copy.digest)
        record_files = _record_files(excerpt)
        with naming(folder):
            faults = copy.take_record(record_files, files)
        faults += copy.faults_of_table(table)
        if not all(copy.statement.binds(key_digest(each)) for each in keys):
            faults.append("The key is not the one that was committed to.")
        if extra := copy.extra_files(record_files, files):
            faults.append(f"The bundle holds files that no hash covers: {_some(extra)}.")
        if faults:
            return Verification(tuple(faults), copy.digest)

        record = Record(copy.scratch / RECORD)
        if excerpt.misfiles(record):
            return Verification((NOT_WHOLE,), copy.digest)
        try:
            if finding.model is None:
                result = excerpt.test(copy.suspect, keys[0], record.path, alpha, finding.releases, finding.columns)
            else:
                config = DetectConfig.of(keys[0], record=record.path, alpha=alpha)
                result = repeat(finding.model, copy.suspect, excerpt, config, finding.releases)
        except InputError as error:
            if not (finding.columns or finding.model):
                raise
            what = "answers" if finding.model else "pairs of columns"
            return Verification((f"The finding's {what} cannot be tested. {error}",), copy.digest)
        comparison = Comparison({name for part in record.parts for name in part.names})
        comparison.compare(finding.result, Result.of(result))
        faults = comparison.faults + copy.faults_of_documents(content, record)
        unchecked = () if faults else copy.unchecked(files)
    shown = tuple(sorted(each.recipient for each in excerpt.statement.listings if each.recipient is not None))
    return Verification(tuple(faults), copy.digest, result, tuple(comparison.differences), unchecked, shown)


def _record_files(excerpt: Excerpt) -> dict[str, str]:
    """The hash of each file that the bundle's record must hold, by its path within the record."""
    return excerpt.statement.files | {name: hashlib.sha256(text).hexdigest() for name, text in excerpt.texts.items()}


@dataclass(frozen=True)
class _Copy:
    """The scratch copy of a bundle. Hashes are taken of the copy, so nothing can change between check and use."""

    bundle: Path
    scratch: Path
    finding: Finding
    statement: Statement
    report: bytes
    suspect: Path
    suspect_files: frozenset[str]  # by their paths within the bundle
    digest: str

    @classmethod
    def of(cls, bundle: Path, finding: Finding, scratch: Path) -> _Copy:
        source = bundle / SUSPECT / finding.table
        prefix = f"{SUSPECT}/{finding.table}" if source.is_dir() else SUSPECT
        files = {f"{prefix}/{name}": path for name, path in hashed_files(source, finding.format).items()}
        copy_files(files, scratch)
        suspect = scratch / SUSPECT / finding.table
        statement = Statement((bundle / STATEMENT).read_bytes())
        report = (bundle / REPORT).read_bytes()
        digest = suspect_digest(suspect, finding.format)
        return cls(bundle, scratch, finding, statement, report, suspect, frozenset(files), digest)

    def take_record(self, record_files: dict[str, str], files: set[str]) -> list[str]:
        """Copies the record, and says what is wrong with it."""
        present = [name for name in record_files if f"{RECORD}/{name}" in files]
        copy_files({name: self.bundle / RECORD / name for name in present}, self.scratch / RECORD)
        changed = {
            name
            for name, digest in record_files.items()
            if f"{RECORD}/{name}" not in files or sha256(self.scratch / RECORD / name) != digest
        }
        return [f"The record's {_some(changed)} is missing or has changed."] if changed else []

    def faults_of_table(self, table: object) -> list[str]:
        faults = (
            [] if self.digest == self.finding.table_sha256 else ["The table is not the one that the finding names."]
        )
        if table is None:
            return faults
        if isinstance(table, str | os.PathLike):
            is_same = suspect_digest(table, self.finding.format) == self.digest
        else:
            (self.scratch / "disputed").mkdir()
            is_same = have_same_cells(copy_suspect(table, self.scratch / "disputed"), self.suspect)
        return faults if is_same else [*faults, "The table is not the one in dispute."]

    def extra_files(self, record_files: dict[str, str], files: set[str]) -> set[str]:
        expected = {FINDING, KEY, REPORT, STATEMENT, *self.suspect_files}
        expected.update(f"{RECORD}/{name}" for name in record_files)
        return files - expected - self._unread_files(files)

    def faults_of_documents(self, content: bytes, record: Record) -> list[str]:
        """What is wrong with the finding's file, whose bytes are `content`, and with the report."""
        finding = self.finding
        faults = [] if finding.commitment == self.statement.commitment else ["The finding names another commitment."]
        if finding.format > 1:
            is_as_written = content == finding.content() and self.report == render(finding, record)
        elif record.format == 1 and all(part.is_format_1 for part in record.parts):
            is_as_written = agrees_in_format_1(self.report, finding)
        else:  # No release that wrote findings in format 1 could read this record.
            is_as_written = False
        return faults if is_as_written else [*faults, f"Its {REPORT} or its {FINDING} has been edited."]

    def unchecked(self, files: set[str]) -> tuple[str, ...]:
        sentences = [UNCHECKED_IN_FORMAT_1] if self.finding.format == 1 else []
        if unread := self._unread_files(files):
            sentences.append(f"No hash covers {_some(unread)}, so the test left that out.")
        if rows := self.finding.uncommitted_rows:
            sentences.append(f"By the owner's word, {rows:,} more rows were released after the commitment.")
        if (releases := self.finding.releases) > 1:
            sentences.append(f"By the owner's word, this is one of {releases:,} releases. The test allows for them.")
        if self.finding.model is not None:
            sentences.append("By the owner's word, the answers are the model's. Put the queries to it yourself.")
        return tuple(sentences)

    def _unread_files(self, files: set[str]) -> set[str]:
        """In format 1 a folder was copied whole, and reading SQLite left its index and an empty log beside it."""
        if self.finding.format > 1:
            return set()
        table = f"{SUSPECT}/{self.finding.table}"
        unread = {name for name in files if name.startswith(f"{table}/") or name == f"{table}-shm"}
        if f"{table}-wal" in files and not (self.bundle / f"{table}-wal").stat().st_size:
            unread.add(f"{table}-wal")
        return unread - self.suspect_files


def _listing(folder: Path) -> tuple[set[str], set[str]]:
    """The paths within a folder of its plain files, and of whatever is neither such a file nor a folder."""
    files: set[str] = set()
    others: set[str] = set()
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            inner_files, inner_others = _listing(Path(entry.path))
            files.update(f"{entry.name}/{name}" for name in inner_files)
            others.update(f"{entry.name}/{name}" for name in inner_others)
        else:
            (files if entry.is_file(follow_symlinks=False) else others).add(entry.name)
    return files, others


def _some(names: set[str]) -> str:
    more = f" and {len(names) - MAX_NAMED_FILES:,} more" if len(names) > MAX_NAMED_FILES else ""
    return ", ".join(map(repr, sorted(names)[:MAX_NAMED_FILES])) + more
