"""What a screening finds."""

from __future__ import annotations  # `inspect.signature` would otherwise look up pandas, which loads late.

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .grid import Floats

Verdict = Literal["likely synthetic", "unclear", "no sign found", "differs from the reference", "cannot tell"]

# The highest p-values that give "likely synthetic", and "differs from the reference".
# At most 5% of real tables may be accused. The first is lower than that, since a threshold that is set on a few hundred
# tables is noisy, and since long tables are accused about twice as often as the average.
ALPHA = 0.025
REFERENCE_ALPHA = 0.01

_CAVEAT = "This is an estimate and no proof. Only `detect`, with the key, can show where a table came from."
_REFERENCE_CAVEAT = (
    "A difference is no proof of synthetic rows: real rows of another population, period or export differ too."
)


@dataclass(frozen=True)
class Screening:
    """The signs that a table is synthetic. Unlike a Detection it is no proof."""

    probability: float | None
    """That the table is synthetic, if that was as likely as not beforehand. None with a reference or "cannot tell"."""
    verdict: Verdict
    row_scores: Floats = field(repr=False, compare=False)
    """One for each row, in order, from 0 to 1: how synthetic it looks beside the other rows. NaN with "cannot tell"."""
    reasons: tuple[str, ...]
    rows: int
    columns: int
    """How many columns were used."""
    p_value: float | None = None
    """How often a real table looks as synthetic, or how often rows of the reference's population differ as much."""
    synthetic_share: float | None = None
    """With a reference: the estimated share of rows unlike it. Synthetic rows that pass for real are not counted."""
    telling_columns: tuple[str, ...] = ()
    """With a reference: the columns that give the table away, the most telling first."""

    def __str__(self) -> str:
        size = f"{self.rows:,} rows, {self.columns} columns used"
        evidence = "" if self.p_value is None else f"p = {self.p_value:.2g}; "
        lines = [f"{self.verdict.capitalize()} ({evidence}{size})."]
        if self.probability is not None:
            percent = round(100 * self.probability)
            chance = "over 99" if percent > 99 else "under 1" if percent < 1 else percent
            lines.append(f"From even odds beforehand, the chance that this table is synthetic is {chance}%.")
        return "\n".join([*lines, *(f"- {reason}" for reason in self.reasons), self._caveat])

    def to_dict(self) -> dict[str, Any]:
        """The fields and the caveat, ready for JSON."""
        scores = [None] * self.rows if self.p_value is None else self.row_scores.round(4).tolist()
        fields = {**vars(self), "reasons": list(self.reasons), "telling_columns": list(self.telling_columns)}
        del fields["row_scores"]
        return {**fields, "note": self._caveat, "row_scores": scores}

    @property
    def _caveat(self) -> str:
        return _REFERENCE_CAVEAT if self.verdict == "differs from the reference" else _CAVEAT


def cannot_tell(reason: str, rows: int, columns: int) -> Screening:
    import numpy as np  # Here, so that importing the package does not import it.

    return Screening(None, "cannot tell", np.full(rows, math.nan), (reason,), rows, columns)
