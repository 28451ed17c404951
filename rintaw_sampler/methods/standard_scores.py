"""Puts the rank layer's raw scores on a standard scale."""

from collections.abc import Callable

from torch import Tensor

# Scores are squeezed inside this many standard deviations.
TAIL = 2.5
# This share of a normal sample lies within one standard deviation, so its quantile is a robust estimate of that.
WITHIN_ONE_DEVIATION = 0.68
_TINY = 1e-12


class StandardScores:
    """Scores with a variance of 1 and light tails. Where columns depend on each other, the raw sum has heavy ones."""

    def __init__(self, raw_scores: Callable[[Tensor], Tensor], survey_waves: Tensor) -> None:
        self._raw_scores = raw_scores
        raw = raw_scores(survey_waves)
        self._typical = raw.abs().quantile(WITHIN_ONE_DEVIATION).clamp(min=_TINY)
        self._deviation = self._squeezed(raw).square().mean().sqrt().clamp(min=_TINY)

    def __call__(self, waves: Tensor) -> Tensor:
        """[columns, frequencies, rows] to [rows]."""
        return self._squeezed(self._raw_scores(waves)).div_(self._deviation)

    def _squeezed(self, raw: Tensor) -> Tensor:
        return (raw / (TAIL * self._typical)).tanh_()
