"""What a screening finds."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .grid import Floats

Verdict = Literal["likely synthetic", "unclear", "likely real", "cannot tell"]

_CAVEAT = "This is an estimate and no proof. Only `detect`, with the key, gives a guarantee against false alarms."


@dataclass(frozen=True)
class Screening:
    """An estimate of whether a table is synthetic. Unlike a Detection it is no proof."""

    probability: float | None
    """That the table is synthetic, if that was as likely as not beforehand. None with "cannot tell"."""
    verdict: Verdict
    row_scores: "Floats" = field(repr=False, compare=False)
    """One for each row, in order, from 0 to 1: how synthetic it looks beside the other rows. NaN with "cannot tell"."""
    reasons: tuple[str, ...]
    rows: int
    columns: int
    """How many columns were used."""

    def __str__(self) -> str:
        headline = self.verdict.capitalize()
        if self.probability is not None:
            percent = round(100 * self.probability)
            chance = "over 99" if percent > 99 else "under 1" if percent < 1 else percent
            headline += f": the chance that this table is synthetic is {chance}%"
        lines = [f"{headline} ({self.rows:,} rows, {self.columns} columns used)."]
        return "\n".join([*lines, *(f"- {reason}" for reason in self.reasons), _CAVEAT])

    def to_dict(self) -> dict[str, Any]:
        """The fields and the caveat, ready for JSON."""
        scores = [None] * self.rows if self.probability is None else self.row_scores.round(4).tolist()
        fields = {**vars(self), "reasons": list(self.reasons), "note": _CAVEAT}
        del fields["row_scores"]
        return {**fields, "row_scores": scores}
