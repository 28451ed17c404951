"""Decides what a bundle is about: which release, which commitment, and whose rows."""

from collections.abc import Callable
from dataclasses import dataclass

from ..detection.column_pairs import ColumnPairs, checked_pairs
from ..detection.detector import Detector
from ..detection.releases import Release, releases_of
from ..detection.result import Detection
from ..errors import InputError
from ..files.sources import PathLike
from ..format.signs import recipient_name
from ..format.values import cell_text
from ..key import Key, require_key
from ..record.folder import Record
from ..record.ledger import handovers
from ..record.statements import Statement, read_statements
from ..record.storage import is_excerpt
from ..support.devices import CPU
from .commitment import committed, parsed
from .excerpt import Excerpt

EVERYONE = (
    "The commitment is in the first format, so the bundle holds the names and rows of all the recipients. For later"
    " leaks, make a new one with `rintaw commit --renew`, and lodge it."
)
NOBODY = "The bundle holds no recipient's rows, since none that the commitment covers was named. You can name one."


@dataclass(frozen=True, eq=False)
class Case:
    """What goes into a bundle."""

    key: Key
    record: Record
    excerpt: Excerpt
    releases: int  # how many the owner could have chosen from
    uncommitted_rows: int
    notes: list[str]  # for the owner


class Choices:
    """The arguments of `write_bundle` that narrow the case. Any slip that can be told without a test shows at once."""

    def __init__(
        self,
        key: Key,
        record: PathLike,
        release: str | None,
        recipient: str | int | None,
        commitment: str | None,
        columns: ColumnPairs,
    ) -> None:
        self._key, self._root, self._commitment = require_key(key), Record(record), commitment
        if is_excerpt(self._root.path):
            raise InputError(f"{self._root.path} is a bundle's excerpt of a record. Give the owner's whole record.")
        self._recipient = None if recipient is None else recipient_name(recipient)
        releases = releases_of(key, record, None if release is None else [release])
        if commitment is not None and len(releases) > 1:
            releases = [each for each in releases if parsed(commitment) in _commitments(each)] or releases[:1]
        self._releases = releases
        pairs = checked_pairs(columns, [each.record for each in releases])
        self.columns = {cell_text(theirs): cell_text(ours) for theirs, ours in pairs.items()}
        if len(releases) == 1:
            self._statement(releases[0])

    def case_for(self, test: Callable[[Detector], Detection], alpha: float) -> Case | Detection:
        """The case against what `test` tests; or, if that is in none of several releases, the result that says so."""
        release, result, notes = self._releases[0], None, []
        if len(self._releases) > 1:
            result = test(Detector.of(self._key, record=self._root.path, columns=self.columns, alpha=alpha, device=CPU))
            if not result:
                return result
            release = next(each for each in self._releases if each.name == result.release)
            if others := [name for name in result.releases if name != release.name]:
                notes.append(f"It also draws on {', '.join(map(repr, others))}. Each needs its own bundle.")
                result = None  # It names the recipients of those releases too.

        record, statement = _record(release), self._statement(release)
        listed = {each.recipient for each in statement.listings}
        if self._recipient is not None:
            shown: set[str | None] = {self._recipient}
        elif listed - {None}:
            if result is None:
                detector = Detector(
                    release.key, record=record, parts=record.parts, columns=self.columns, alpha=alpha, device=CPU
                )
                result = test(detector)
            shown = listed & {str(match.recipient) for match in result.recipients} or {None}
            notes += [NOBODY] * (shown == {None})
        else:
            shown = {None}
        if not listed and len({part.facts.recipient for part in record.parts}) > 1:
            notes.append(EVERYONE)

        if uncommitted_rows := sum(each.rows for each in handovers(record) if each.file not in statement.files):
            notes.append(
                f"The record holds {uncommitted_rows:,} rows that were released after the commitment. The bundle leaves"
                " them out, so it cannot trace them or name their recipients. `detect` with the record tests them too."
            )
        releases = max(1, len(self._root.releases) + bool(self._root.parts))
        return Case(release.key, record, Excerpt.of(statement, shown), releases, uncommitted_rows, notes)

    def _statement(self, release: Release) -> Statement:
        record = _record(release)
        what = record.path if release.name is None else f"The release {release.name!r}"
        if (statement := committed(record, self._commitment)) is None:
            raise InputError(f"{what} has no commitment, so nobody could verify a finding. See `rintaw commit`.")
        if self._recipient is not None and not statement.listings:
            raise InputError("The commitment is in the first format, so its bundle cannot be for one recipient.")
        if self._recipient is not None and all(each.recipient != self._recipient for each in statement.listings):
            raise InputError(f"{what} has no committed rows for {self._recipient!r}. See `rintaw deliveries`.")
        return statement


def _record(release: Release) -> Record:
    assert release.record is not None
    return release.record


def _commitments(release: Release) -> set[str]:
    return {statement.commitment for statement in read_statements(_record(release).path)}
