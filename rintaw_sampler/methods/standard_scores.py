"""Puts the rank layer's raw scores on a standard scale."""

from collections.abc import Callable

import torch
from torch import Tensor

# Scores are squeezed inside this many standard deviations.
TAIL = 2.5
# This share of a normal sample lies within one standard deviation, so its quantile is a robust estimate of that.
WITHIN_ONE_DEVIATION = 0.68
# The ridge of the fit to single columns, as a share of the survey's rows.
RIDGE = 0.02
_TINY = 1e-12


class StandardScores:
    """Scores with a variance of 1, light tails, and no trend in any single column.

    Where columns depend on each other, the raw sum has heavy tails and such a trend. Balancing moves only the rows
    near the cut, so it cannot undo a strong trend.
    """

    def __init__(self, raw_scores: Callable[[Tensor], Tensor], survey_waves: Tensor) -> None:
        self._raw_scores = raw_scores
        raw = raw_scores(survey_waves)
        self._typical = raw.abs().quantile(WITHIN_ONE_DEVIATION).clamp(min=_TINY)
        squeezed = self._squeezed(raw)

        waves = survey_waves.flatten(0, 1)
        count, rows = waves.shape
        penalty = (RIDGE * rows + count) * torch.eye(count, dtype=waves.dtype, device=waves.device)
        self._trend = torch.linalg.solve(waves @ waves.T + penalty, waves @ squeezed)
        self._deviation = (squeezed - self._trend @ waves).square().mean().sqrt().clamp(min=_TINY)

    def __call__(self, waves: Tensor) -> Tensor:
        """[columns, frequencies, rows] to [rows]."""
        scores: Tensor = self._squeezed(self._raw_scores(waves)) - self._trend @ waves.flatten(0, 1)
        return scores.div_(self._deviation)

    def _squeezed(self, raw: Tensor) -> Tensor:
        return (raw / (TAIL * self._typical)).tanh_()
