"""What an audit finds, as numbers and as sentences."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from ..detection.result import Detection
from ..methods.method import Strength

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
    def of(cls, rows: int, results: Iterable[Detection]) -> Tally:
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
        marginal_error: error ÷ plain of the frequencies in single columns. 1 is no cost.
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
            return "In single columns, in pairs and to a classifier, marked rows are no worse than plain rows."
        return f"Marked rows differ from plain rows: {'; '.join(costs)}."


@dataclass(frozen=True)
class PooledRuns:
    """Error ÷ plain of many separate runs under the one key, put together as a customer would put them.

    Attributes:
        runs: how many there were.
        rows: how many rows they have in all.
        passed: False if any family's whole interval lies above its limit.
        errors: error ÷ plain, for each family of statistics that the table has. 1 is no cost.
        limits: the most that each family may have.
    """

    runs: int
    rows: int
    passed: bool
    errors: dict[str, Estimate]
    limits: dict[str, float]

    def __str__(self) -> str:
        return f"In {self.runs} runs pooled, of {self.rows:,} rows in all, {_against_limits(self.errors, self.limits)}"


@dataclass(frozen=True)
class Distortion:
    """Error ÷ plain against the limit, in one release and in a pool of runs.

    Attributes:
        passed: False if any family's whole interval lies above its limit, in the release or in the pool.
        errors: the release's error ÷ plain, for each family of statistics that the table has. 1 is no cost.
        limits: the most that each family may have.
        pooled: the same for the pool of runs. Every audit measures one.
    """

    passed: bool
    errors: dict[str, Estimate]
    limits: dict[str, float]
    pooled: PooledRuns | None = None

    def __str__(self) -> str:
        sentences = [_against_limits(self.errors, self.limits)]
        if self.pooled is not None:
            sentences.append(str(self.pooled))
        if not self.passed:
            sentences.append("Use Layered with a lower `distortion`.")
        return " ".join(sentences)


def _against_limits(errors: dict[str, Estimate], limits: dict[str, float]) -> str:
    """The end of a sentence, which names the families that are over their limits, or else the nearest."""

    def figure(family: str) -> str:
        return f"{errors[family].value:.2f} for {family} (limit {limits[family]:g})"

    if over := [figure(family) for family, error in errors.items() if error.low > limits[family]]:
        return f"error ÷ plain is {', '.join(over)}."
    # Where no row repeats, whole rows give exactly 1, which tells the reader nothing.
    telling = [family for family, error in errors.items() if round(error.high - error.low, 2)]
    nearest = max(telling or errors, key=lambda family: errors[family].value / limits[family])
    if errors[nearest].value > limits[nearest]:
        return f"no family is over its limit by more than noise. Error ÷ plain is {figure(nearest)}."
    return f"every family is within its limit. The nearest has an error ÷ plain of {figure(nearest)}."


@dataclass(frozen=True)
class Release:
    """One large release. The larger it is, the weaker the mark that the limit on distortion leaves in each row.

    Attributes:
        rows: its size.
        refused: whether a sampler would raise `TooLittleVariety` for it. It was marked for the audit all the same.
        strength: the generator's variety, and the weight chosen for each layer; None for `Paper`.
        parts: the tests with the key alone: "whole", "excerpt", "filter", "jitter" and "drop_duplicates".
        interactions_tested: χ² tests of column triples, in a release marked from columns that were made independent.
        interactions_found: how many of those reject at 5%.
    """

    rows: int
    refused: bool
    strength: Strength | None
    parts: dict[str, Survival]
    interactions_tested: int
    interactions_found: int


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
        recipient: if there is one, a mark counts as found only where it names them.
        rows: how many marked rows fidelity was measured on.
        rows_drawn: how many rows the model gave in all.
        columns: the columns that were marked and edited.
        columns_left_out: those in `ignore`, and the keys and personal data that are generated apart from the model.
        trials: the most tables that were tested at one size, or after one edit.
        refusals: how many tables a sampler would have refused, as having too little variety.
        distortion: whether the large release and a pool of runs are within the limit.
        release: its size, its strength, and what is found in it.
        fidelity: what the mark costs in a release of `rows`.
        rows_needed: the fewest rows in which the key alone found the mark 95% of the time; None if `rows` were too few.
        sizes: the tests behind `rows_needed`. A size is given up once it cannot reach 95%.
        survival: the tests after each edit, by the edit's name.
        printing: the share of z that is left after each way to print numbers, by the edit's name.
        unmarked: the same test on plain tables, where any find is a false alarm.
        screening: what the screener makes of marked and plain tables; None if it cannot tell.
    """

    model: str
    method: str
    key_fingerprint: str
    alpha: float
    recipient: str | int | None
    rows: int
    rows_drawn: int
    columns: tuple[str, ...]
    columns_left_out: tuple[str, ...]
    trials: int
    refusals: int
    distortion: Distortion
    release: Release
    fidelity: Fidelity
    rows_needed: int | None
    sizes: tuple[Tally, ...]
    survival: dict[str, Survival]
    printing: dict[str, float]
    unmarked: Tally
    screening: Screened | None

    def findings(self) -> dict[str, str]:
        """The results in plain words, by topic."""
        verdict = "PASS" if self.distortion.passed else "FAIL"
        findings = {
            "Distortion": f"{verdict}. In a release of {self.release.rows:,} rows, {self.distortion}",
            "Quality": str(self.fidelity),
            "Variety": self._variety(),
            "Refusals": self._refusals(),
            "Recipient": self.recipient is not None and f"A mark counts as found only if it names {self.recipient!r}.",
            "Rows needed": self._rows_needed(),
            "Edits": self._edits(),
            "Printing": self._printing(),
            "Large release": self._parts(),
            "Repeated rows": self._repeated_rows(),
            "False alarms": f"The mark was found in {self.unmarked} unmarked tables.",
            "Screening": str(self.screening or "The screener cannot judge a table like this one."),
        }
        return {topic: finding for topic, finding in findings.items() if finding}

    def _variety(self) -> str | None:
        if not (strength := self.release.strength):
            return None
        variety = f"{strength.variety:,.0f}" if strength.variety < 1e6 else "over a million"  # then hardly any repeat
        return (
            f"The model gives in effect {variety} distinct rows. For {self.release.rows:,} rows, the seed"
            f" layer has a strength of {strength.seed_layer:.2f} and the rank layer {strength.rank_layer:.2f} (of 1)."
        )

    def _refusals(self) -> str | None:
        refused = [f"the release of {self.release.rows:,} rows"] if self.release.refused else []
        refused += [f"{self.refusals} of the smaller tables"] if self.refusals else []
        if not refused:
            return None
        return (
            f"A sampler would refuse {' and '.join(refused)} with TooLittleVariety; the figures are for the mark that"
            " they would have had. Add columns or finer values, or accept a higher `distortion`."
        )

    def _rows_needed(self) -> str:
        if not self.rows_needed:
            return f"At alpha = {self.alpha:g}, even {self.sizes[-1].rows:,} rows are too few to find it reliably."
        return (
            f"The key alone finds the mark in {self.rows_needed:,} rows of a release of"
            f" {max(self.rows_needed, self.unmarked.rows):,}, at alpha = {self.alpha:g}."
        )

    def _printing(self) -> str | None:
        left = [f"{share:.0%} after {name}" for name, share in self.printing.items()]
        return f"Of the evidence (z), there is left {', '.join(left)}." if left else None

    def _parts(self) -> str:
        parts = [part for name, part in self.release.parts.items() if name != "drop_duplicates"]
        tests = [
            f"{part.description.lower()}, {tally} (z = {fmean(tally.z):.1f})"
            for part in parts
            if (tally := part.key_only)
        ]
        return f"From {self.release.rows:,} rows, the key alone finds: {'; '.join(tests)}."

    def _repeated_rows(self) -> str | None:
        if not (tally := self.release.parts["drop_duplicates"].key_only):
            return None
        return (
            f"The mark {'survives' if tally.reliable else 'does NOT survive'} drop_duplicates(), which leaves"
            f" {tally.rows:,} of {self.release.rows:,} rows (z = {tally.z[0]:.1f})."
        )

    def _edits(self) -> str:
        tried = [(name, edit.key_only) for name, edit in self.survival.items() if edit.key_only and name != "none"]
        weak = [f"{self.survival[name].description.lower()} ({tally})" for name, tally in tried if not tally.reliable]
        text = f"In releases of {self.unmarked.rows:,} rows it survives {len(tried) - len(weak)} of {len(tried)} edits."
        return f"{text} It is not reliably found with: {'; '.join(weak)}." if weak else text

    def __str__(self) -> str:
        return "\n".join(f"{topic}: {finding}" for topic, finding in self.findings().items())
