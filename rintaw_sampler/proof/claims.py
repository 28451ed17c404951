"""Holds a finding's claims against the repeated test.

The two need not be equal: another machine rounds differently, and a later release divides alpha and matches rows in
its own way. So a claim that would mislead is a fault, and every lesser difference is noted for the auditor.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from .finding import NamedRecipient, Result

# Evidence is overstated if its z exceeds this factor times the repeated test's, plus this margin.
MAX_Z_FACTOR = 1.2
MAX_Z_MARGIN = 0.5
# The best of the many tests on an unmarked table stays below this z, and varies freely from release to release.
MAX_CHANCE_Z = 6.0
# The repeated test must bear out this share of the rows and columns that a finding counts.
MIN_AGREEMENT = 0.8


@dataclass
class Comparison:
    """What is wrong with a finding, and how else it differs from the repeated test, in whole sentences."""

    recorded_columns: Collection[str]
    faults: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)

    def compare(self, claimed: Result, repeated: Result) -> None:
        if not repeated.detected:
            self.faults.append("The test does not find the mark.")
            return
        if not claimed.detected:
            self.faults.append("The finding says that the mark was not found, but the test finds it.")
            return
        self._result(claimed, repeated, "")
        for name, table in claimed.tables.items():
            if name in repeated.tables:
                self._result(table, repeated.tables[name], f" in {name!r}")
            else:
                self.faults.append(f"The finding has a table {name!r} that the test does not.")
            if table.tables or table.alpha != claimed.alpha:
                self.faults.append(f"The finding contradicts itself in {name!r}.")
        for name in repeated.tables.keys() - claimed.tables.keys():
            self.differences.append(f"The finding says nothing of the table {name!r}.")

    def _result(self, claimed: Result, repeated: Result, where: str) -> None:
        if not _is_consistent(claimed):
            self.faults.append(f"The finding contradicts itself{where}.")
            return
        if claimed.key_fingerprint != repeated.key_fingerprint:
            self.faults.append(f"The finding names another key{where}.")
        self._size(claimed, repeated, where)
        self._identical_rows(claimed, repeated, where)
        self._evidence(claimed, repeated, f"the mark{where}", is_claimed=claimed.detected)
        if claimed.detected != repeated.detected:
            self.differences.append(
                f"The finding says {claimed.verdict!r}{where}, and the test {repeated.verdict!r}. The recipients and"
                " matches there are not confirmed."
            )
        elif claimed.detected:
            if (claimed.method, claimed.version) != (repeated.method, repeated.version):
                self.faults.append(f"The test finds another method's or version's mark{where} than the finding names.")
            self._recipients(claimed, repeated, where)
            self._matched_rows(claimed, repeated, where)
            self._matched_columns(claimed, repeated, where)

    def _size(self, claimed: Result, repeated: Result, where: str) -> None:
        for unit in ("rows", "columns"):
            stated, read = getattr(claimed, unit), getattr(repeated, unit)
            if stated != read:
                sentence = f"The test reads {read:,} {unit}{where}, and not the finding's {stated:,}."
                self._add(sentence, is_fault=min(stated, read) < MIN_AGREEMENT * max(stated, read))
        for name in claimed.skipped:
            if name not in repeated.skipped:
                sentence = f"The finding says that {name!r} was not read, and the test does not."
                self._add(sentence, is_fault=name not in repeated.tables)

    def _identical_rows(self, claimed: Result, repeated: Result, where: str) -> None:
        if claimed.withheld_rows is None:
            return
        for name in dict.fromkeys([*claimed.identical_rows, *repeated.identical_rows]):
            stated, counted = claimed.identical_rows.get(name, 0), repeated.identical_rows.get(name, 0)
            if stated != counted:
                sentence = f"{counted:,} rows{where} equal rows given to {name!r}, and not the finding's {stated:,}."
                self._add(sentence, is_fault=min(stated, counted) < MIN_AGREEMENT * max(stated, counted))
        if claimed.withheld_rows != (counted := repeated.withheld_rows or 0):
            sentence = f"{counted:,} rows{where} equal withheld ones, and not the finding's {claimed.withheld_rows:,}."
            self._add(sentence, is_fault=claimed.withheld_rows < MIN_AGREEMENT * counted)
        if claimed.compared_columns != repeated.compared_columns:
            stated, counted = len(claimed.compared_columns), len(repeated.compared_columns)
            sentence = f"The test compares rows{where} in other columns than the finding does."
            self._add(sentence, is_fault=counted < MIN_AGREEMENT * stated)

    def _evidence(
        self, claimed: Result | NamedRecipient, repeated: Result | NamedRecipient, what: str, *, is_claimed: bool = True
    ) -> None:
        is_overstated = _exceeds(_as_z(claimed.p_value), _as_z(repeated.p_value)) and is_claimed
        is_overstated |= _exceeds(claimed.z, repeated.z) and (is_claimed or claimed.z > MAX_CHANCE_Z)
        stated, found = (f"p = {each.p_value:.2g}, z = {each.z:.1f}" for each in (claimed, repeated))
        if stated != found:
            self._add(f"For {what}, the test gives {found}, and not the finding's {stated}.", is_fault=is_overstated)

    def _recipients(self, claimed: Result, repeated: Result, where: str) -> None:
        named = {match.recipient: match for match in repeated.recipients}
        for match in claimed.recipients:
            if match.recipient in named:
                self._evidence(match, named.pop(match.recipient), f"{match.recipient!r}{where}")
            else:
                # One table of a set may be close to the threshold for someone whom the whole set names.
                is_close_call = bool(where) and not _exceeds(_as_z(match.p_value), _as_z(claimed.alpha))
                sentence = f"The test does not name the recipient {match.recipient!r}{where}."
                self._add(sentence, is_fault=not is_close_call)
        for name, match in named.items():
            sentence = f"The finding leaves out the recipient {name!r}{where}, whom the test names."
            self._add(sentence, is_fault=_exceeds(_as_z(match.p_value), _as_z(claimed.alpha)))

    def _matched_rows(self, claimed: Result, repeated: Result, where: str) -> None:
        if (claimed.matched_rows, claimed.searched_rows or repeated.searched_rows) == (
            repeated.matched_rows,
            repeated.searched_rows,
        ):
            return
        # Releases may search samples of different sizes, so the shares are compared.
        searched = repeated.searched_rows or repeated.rows
        claimed_share = claimed.matched_rows / max(1, claimed.searched_rows or claimed.rows)
        sentence = (
            f"The test matches {repeated.matched_rows:,} of {searched:,} rows{where}, and not the finding's"
            f" {claimed.matched_rows:,}{f' of {claimed.searched_rows:,}' if claimed.searched_rows else ''}."
        )
        self._add(sentence, is_fault=repeated.matched_rows < MIN_AGREEMENT * claimed_share * searched)

    def _matched_columns(self, claimed: Result, repeated: Result, where: str) -> None:
        pairs = claimed.matched_columns.items()
        unconfirmed = {column: its for column, its in pairs if repeated.matched_columns.get(column) != its}
        if unconfirmed:
            is_invented = not all(map(self._is_recorded, unconfirmed.values()))
            are_many = len(pairs) - len(unconfirmed) < MIN_AGREEMENT * len(pairs)
            listed = ", ".join(f"{column!r} to {its!r}" for column, its in unconfirmed.items())
            self._add(f"The test does not match {listed}{where}.", is_fault=is_invented or are_many)

    def _is_recorded(self, name: str) -> bool:
        """Whether this is a column of the record, or a one-hot column of one, as in `plan = basic`."""
        return any(name == column or name.startswith(f"{column} = ") for column in self.recorded_columns)

    def _add(self, sentence: str, *, is_fault: bool) -> None:
        (self.faults if is_fault else self.differences).append(sentence)


def _is_consistent(result: Result) -> bool:
    searched = result.rows if result.searched_rows is None else result.searched_rows
    has_details = bool(result.recipients or result.matched_rows or result.matched_columns or result.method)
    return (
        0 < result.alpha < 1
        and result.detected == (result.verdict == "found") == (result.p_value <= result.alpha)
        and 0 <= result.matched_rows <= searched <= result.rows
        and (result.detected or not has_details)
        and min(result.identical_rows.values(), default=1) > 0
        and 0 <= (result.withheld_rows or 0) <= result.rows
    )


def _as_z(p_value: float) -> float:
    """The z whose tail bound, exp(-z² / 2), is this p-value."""
    return math.sqrt(-2 * math.log(p_value))


def _exceeds(z: float, other: float) -> bool:
    return z > MAX_Z_FACTOR * max(other, 0) + MAX_Z_MARGIN
