"""Puts the rank layer's raw scores on a standard scale."""

from collections.abc import Callable

import torch
from torch import Tensor

TAIL = 2.5  # scores are squeezed inside this many standard deviations
RIDGE, CAUTION = 0.02, 1.0  # of the fit to single columns; the second is for each wave per row


class StandardScores:
    """Scores with a variance of 1, light tails, and no trend in any single column.

    Where columns depend on each other the raw sum has heavy tails, and leaks into the columns' own distributions.
    """

    def __init__(self, raw_scores: Callable[[Tensor], Tensor], survey_waves: Tensor) -> None:
        self._raw_scores, raw, waves = raw_scores, raw_scores(survey_waves), survey_waves.flatten(0, 1)
        self._typical = raw.abs().quantile(0.68).clamp(min=1e-12)
        squeezed, (count, rows) = self._squeezed(raw), waves.shape
        ridge = (RIDGE * rows + CAUTION * count) * torch.eye(count, dtype=waves.dtype, device=waves.device)
        self._trend = torch.linalg.solve(waves @ waves.T + ridge, waves @ squeezed)
        self._deviation = (squeezed - self._trend @ waves).square().mean().sqrt().clamp(min=1e-6)

    def __call__(self, waves: Tensor) -> Tensor:
        """[columns, frequencies, rows] to [rows]."""
        scores: Tensor = self._squeezed(self._raw_scores(waves)) - self._trend @ waves.flatten(0, 1)
        return scores.div_(self._deviation)

    def _squeezed(self, raw: Tensor) -> Tensor:
        return (raw / (TAIL * self._typical)).tanh_()
