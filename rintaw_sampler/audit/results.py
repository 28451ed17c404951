"""What an audit finds, as numbers and as sentences."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..detection.result import Detection

RELIABLE = 0.95  # the share of tables in which the mark must be found


@dataclass(frozen=True)
class Estimate:
    """A figure and its 99% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Tally:
    """Several tables of one kind, each tested for the mark: their size, and each one's z and verdict."""

    rows: int
    z: tuple[float, ...]
    detected: tuple[bool, ...]

    @classmethod
    def of(cls, rows: int, results: Iterable[Detection]) -> "Tally":
        z, detected = zip(*((round(result.z, 2), result.detected) for result in results), strict=True)
        return cls(rows, z, detected)

    @property
    def rate(self) -> float:
        return sum(self.detected) / len(self.detected)

    @property
    def reliable(self) -> bool:
        return self.rate >= RELIABLE

    def __str__(self) -> str:
        return f"{sum(self.detected)} of {len(self.detected)}"


@dataclass(frozen=True)
class Survival:
    """The mark after one edit.

    Attributes:
        description: the edit, in plain words.
        key_only: the tests with the key alone; None if the edit changes nothing in such a table.
        with_reference: the tests with unmarked rows as `reference=`; None if the key alone was enough.
    """

    description: str
    key_only: Tally | None
    with_reference: Tally | None


@dataclass(frozen=True)
class Fidelity:
    """Marked rows against plain rows of the same model.

    Attributes:
        marginal_error: the marked rows' distance to held-out rows ÷ that of plain rows, over columns. 1 is no cost.
        pair_error: the same over pairs of columns; None for a single column.
        classifier_auc: how well boosted trees tell marked rows from plain ones. 0.5 is not at all.
    """

    marginal_error: Estimate
    pair_error: Estimate | None
    classifier_auc: Estimate

    def __str__(self) -> str:
        costs = [
            f"{name} are {error.value:.2f} times as far from the model's as plain rows' are"
            for name, error in (("single columns", self.marginal_error), ("pairs of columns", self.pair_error))
            if error and error.low > 1
        ]
        if self.classifier_auc.low > 0.5:
            costs.append(f"a classifier tells them apart with an AUC of {self.classifier_auc.value:.2f}")
        if not costs:
            return "Marked rows are no worse than plain rows, as far as these tests can tell."
        return f"Marked rows differ from plain rows: {'; '.join(costs)}."


@dataclass(frozen=True)
class Screened:
    """The mean probability of being synthetic that `screen` gives marked and plain tables, and the difference."""

    marked: float
    plain: float
    difference: Estimate

    def __str__(self) -> str:
        more = "more" if self.difference.low > 0 and f"{self.marked:.0%}" != f"{self.plain:.0%}" else "no more"
        return (
            f"Marked rows look {more} synthetic to the screener than plain rows"
            f" ({self.marked:.0%} against {self.plain:.0%})."
        )


@dataclass(frozen=True)
class Audit:
    """The result of `audit`.

    Attributes:
        model: the model's name.
        method: the marking method and its settings.
        key_fingerprint: the public name of the key.
        alpha: the threshold of every test.
        rows: how many marked rows fidelity was measured on.
        rows_drawn: how many rows the model gave in all.
        columns: the columns that were marked and edited.
        columns_left_out: those in `ignore`, and the keys and personal data that are generated apart from the model.
        trials: the most tables that were tested at one size, or after one edit.
        refusals: how often a pool of candidates had too little variety to be marked.
        fidelity: what the mark costs.
        rows_needed: the fewest rows in which the key alone found the mark 95% of the time; None if `rows` were too few.
        sizes: the tests behind `rows_needed`. A size is given up once it cannot reach 95%.
        survival: the tests after each edit, by the edit's name.
        unmarked: the same test on plain tables, where any find is a false alarm.
        screening: what the screener makes of marked and plain tables; None if it cannot tell.
    """

    model: str
    method: str
    key_fingerprint: str
    alpha: float
    rows: int
    rows_drawn: int
    columns: tuple[str, ...]
    columns_left_out: tuple[str, ...]
    trials: int
    refusals: int
    fidelity: Fidelity
    rows_needed: int | None
    sizes: tuple[Tally, ...]
    survival: dict[str, Survival]
    unmarked: Tally
    screening: Screened | None

    def findings(self) -> dict[str, str]:
        """The results in plain words, by topic."""
        findings = {
            "Quality": str(self.fidelity),
            "Rows needed": (
                f"The key alone finds the mark in {self.rows_needed:,} rows or more, at alpha = {self.alpha:g}."
                if self.rows_needed
                else f"At alpha = {self.alpha:g}, even {self.sizes[-1].rows:,} rows are too few to find it reliably."
            ),
            "Edits": self._edits(),
            "False alarms": f"The mark was found in {self.unmarked} unmarked tables.",
            "Screening": str(self.screening or "The screener cannot judge a table like this one."),
        }
        if self.refusals:
            findings["Variety"] = f"{self.refusals} of the pools were too alike to mark, so sampling may be refused."
        return findings

    def _edits(self) -> str:
        tried = [(name, edit.key_only) for name, edit in self.survival.items() if edit.key_only and name != "none"]
        weak = [f"{self.survival[name].description.lower()} ({tally})" for name, tally in tried if not tally.reliable]
        text = f"In tables of {self.unmarked.rows:,} rows it survives {len(tried) - len(weak)} of {len(tried)} edits."
        return f"{text} It is not reliably found with: {'; '.join(weak)}." if weak else text

    def __str__(self) -> str:
        return "\n".join(f"{topic}: {finding}" for topic, finding in self.findings().items())
