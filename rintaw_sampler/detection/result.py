"""What detection returns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["found", "not found", "too few rows"]
_LEADS = {"found": "Mark found", "not found": "Mark not found", "too few rows": "Too few distinct rows to tell"}
NO_RELEASED_ROW = (
    "No row of it can be named as a released one, so this does not show a copy. The rows may be heavily changed, or too"
    " few or too common to name, come from a model trained on the release, or be others that were picked to imitate its"
    " mark."
)
ABOUT_WITHHELD = "Chance makes rows equal withheld and given ones alike, so only an excess suggests copying."
# A sentence lists this many names, and counts the rest.
MAX_LISTED = 5


@dataclass(frozen=True)
class Match:
    """A recipient whose mark the table carries. The p-value is corrected for the number of names tried."""

    recipient: str | int
    p_value: float
    z: float
    release: str | None = None  # the release in which their mark is strongest


@dataclass(frozen=True)
class Detection:
    """The result of `detect`. It is true if the mark was found.

    Attributes:
        detected: whether `p_value` is at most `alpha`.
        verdict: "found", "not found", or "too few rows" if even a fully marked table like this could be missed.
        p_value: at most this share of keys would give such evidence in a table made without them.
        z: the strength of the evidence, in standard deviations.
        rows: how many rows were read.
        columns: how many columns were read.
        alpha: the threshold.
        marked_share: about what share of the rows carry the mark with their values unchanged, if that can be told.
        marked_share_interval: a 95% interval for it.
        key_fingerprint: the public name of the key.
        advice: what could have hidden a mark in this table, and what to try.
        method: "layered" or "paper", if a mark was found.
        version: its format version.
        recipients: those of the names given whose marks the table carries, best first.
        tables: for a set of tables, the result of each that has rows. Its p-value is corrected for their number.
        matched_columns: with a record, the recorded column that each of the table's columns was matched to.
        matched_rows: with a record, how many of the searched rows match released ones, at a false discovery rate of 1%.
        searched_rows: how many rows were searched for those. In a large, edited table it is only some of them, whereas
            `locate` goes through them all.
        skipped: whatever in a folder, a database or a set of tables was not read, by name, with the reason.
        release: the name of the release whose mark is strongest, if one was found.
        releases: the names of all the releases that were found, best first.
        identical_rows: with a record, how many of the table's rows equal a row that only one recipient was given, for
            each recipient who has any, most first. Rows that went to no named recipient are under None. This is a count
            and not a test: read it beside `withheld_rows`.
        withheld_rows: how many of its rows equal a candidate that was never handed out. This is the control. It is None
            if the table has no column in common with the record.
        compared_columns: the table's columns in which the rows of those two counts are equal.
        compared_rows: how many rows were compared. That is all, except of a large table on a cluster or in a pipe.
    """

    detected: bool
    verdict: Verdict
    p_value: float
    z: float
    rows: int
    columns: int
    alpha: float
    marked_share: float | None
    marked_share_interval: tuple[float, float] | None
    key_fingerprint: str
    advice: str | None
    method: str | None = None
    version: int | None = None
    recipients: list[Match] = field(default_factory=list, hash=False)
    tables: dict[str, Detection] = field(default_factory=dict, hash=False)
    matched_columns: dict[Hashable, str] = field(default_factory=dict, hash=False)
    matched_rows: int | None = None
    searched_rows: int | None = None
    skipped: dict[str, str] = field(default_factory=dict, hash=False)
    release: str | None = None
    releases: list[str] = field(default_factory=list, hash=False)
    identical_rows: dict[str | int | None, int] = field(default_factory=dict, hash=False)
    withheld_rows: int | None = None
    compared_columns: list[Hashable] = field(default_factory=list, hash=False)
    compared_rows: int = 0

    def __bool__(self) -> bool:
        return self.detected

    @property
    def lacks_released_rows(self) -> bool:
        """Whether the mark was found with a record that names none of the table's rows, so that no copy is shown."""
        return self.detected and self.matched_rows == 0

    @property
    def copying(self) -> str | None:
        """`identical_rows` and `withheld_rows` in words, if any rows were compared."""
        if self.withheld_rows is None:
            return None
        is_whole = self.compared_rows == self.rows
        rows = f"its {self.rows:,} rows" if is_whole else f"the {self.compared_rows:,} rows that were compared"
        count = len(self.compared_columns)
        text = f"In {count:,} column{'s' * (count > 1)}, "
        counts = [
            f"{count:,}{f' of {rows}' * (not place)} equal{'s' * (count == 1)} {_given_to(name)}"
            for place, (name, count) in enumerate(self.identical_rows.items())
        ]
        if len(counts) > MAX_LISTED:
            rest = list(self.identical_rows.values())[MAX_LISTED:]
            counts[MAX_LISTED:] = [f"{sum(rest):,} equal those of {len(rest):,} more"]
        text += ", ".join(counts) or f"none of {rows} equals a row given to one recipient alone"
        verb = "equal" if self.withheld_rows > 1 else "equals"
        text += f"; {f'{self.withheld_rows:,}' if self.withheld_rows else 'none'} {verb} a withheld row."
        return f"{text} {ABOUT_WITHHELD}" if self.identical_rows and self.withheld_rows else text

    def __str__(self) -> str:
        lead = "Mark found, but no released row" if self.lacks_released_rows else _LEADS[self.verdict]
        text = f"{lead}: p = {self.p_value:.2g}, z = {self.z:.1f}. "
        text += f"Read {self.rows:,} rows and {self.columns:,} columns"
        text += f" in {len(self.tables):,} tables." if self.tables else "."
        if self.releases:
            text += f" It draws on release{'s' * (len(self.releases) > 1)} {', '.join(map(repr, self.releases))}."
        if self.recipients:
            text += f" It carries the mark of {', '.join(repr(match.recipient) for match in self.recipients)}."
        if self.matched_columns:
            text += f" The record matches {len(self.matched_columns):,} of its columns"
            is_sample = self.searched_rows is not None and self.searched_rows < self.rows
            searched = f"the {self.searched_rows:,} rows that were searched" if is_sample else "its rows"
            text += f" and {self.matched_rows:,} of {searched}." if self.matched_rows else "."
        if self.marked_share is not None and self.marked_share_interval is not None:
            low, high = self.marked_share_interval
            text += f" About {self.marked_share:.0%} of the rows carry it unchanged ({low:.0%} to {high:.0%})."
        text += f" {self.copying}" if self.copying else ""
        text += f" {NO_RELEASED_ROW}" if self.lacks_released_rows else ""
        text += f" {self.advice}" if self.advice else ""
        for name, part in self.tables.items():
            text += f"\n  {name!r}: {part.verdict}, p = {part.p_value:.2g}, z = {part.z:.1f}, {part.rows:,} rows"
        for name, reason in self.skipped.items():
            text += f"\n  {name!r} was not read: {reason}"
        return text


def listed(names: Sequence[Hashable]) -> str:
    """The first few names, as a sentence can hold them."""
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(map(repr, names[:MAX_LISTED])) + more


def _given_to(recipient: str | int | None) -> str:
    return "rows released to no named recipient" if recipient is None else f"rows given to {recipient!r}"
