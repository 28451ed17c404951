"""Takes out of a score whatever would shift one column, or a pair of columns, away from the pool."""

import math

import torch
from torch import Tensor

from .carriers import RankLayer
from .devices import blocks

BINS = 16  # rank bins in each column whose shares are held
PAIR_FREQUENCIES = 4
SMOOTHING = 0.3  # of the cut between kept and dropped rows; less is more exact, and slower to fit
RIDGE = 1.0  # more keeps a small pool from being overfitted, and balances less
STEPS = 8


def balanced(scores: Tensor, softness: Tensor, counts: Tensor, layer: RankLayer, share: float) -> Tensor:
    """The scores less the one- and two-column terms that make the best `share` of the rows match them all.

    A row is kept with chance sigmoid((score - terms) / softness). The terms minimise a convex loss whose gradient is
    the gap between the kept rows and the pool, by conjugate gradients. All arguments are [rows].
    """
    terms = _Terms(layer)
    softness = softness.clamp(min=SMOOTHING)
    weights = (counts / counts.sum()).float()
    ridge = RIDGE * terms.size / len(scores)
    scores = scores - scores[: 1 << 14].quantile(1 - share)
    fit = direction = previous = scores.new_zeros(terms.count)
    for step in range(STEPS):
        chance = (scores / softness).sigmoid_()
        descent = terms.gathered(weights * (chance - share)) - ridge * fit
        carry = (descent @ (descent - previous) / (previous @ previous + 1e-30)).clamp(min=0) if step else 0.0
        direction, previous = descent + carry * direction, descent
        change = terms.spread(direction)
        # The loss curves most at the cut. A Newton step that assumes nearly so for every row cannot run away.
        bend = (chance * (1 - chance)).clamp_(min=0.08) / softness
        length = descent @ direction / ((weights * bend) @ change.square() + ridge * direction @ direction + 1e-30)
        fit = fit + length * direction
        scores = scores - length * change
    return scores


class _Terms:
    """The linear map from coefficients to a value for each row, and its transpose."""

    def __init__(self, layer: RankLayer) -> None:
        pairs = zip(layer.columns, layer.ranks, strict=True)
        self._bins = torch.stack([_bins(ranks.middle).index_select(0, column.codes) for column, ranks in pairs])
        columns, rows = self._bins.shape
        f = min(PAIR_FREQUENCIES, layer.waves.shape[1])
        # Whitened waves make the loss round, so that a few steps suffice.
        spread, axes = torch.linalg.eigh(layer.gram[:, :f, :, :f].reshape(columns * f, -1))
        used = spread > 0.02
        basis = axes[:, used] / (spread[used] + 0.25).sqrt()
        self._waves = layer.waves[:, :f].reshape(-1, rows).T @ basis
        self._width = basis.shape[1]
        self._singles = columns * (BINS + 1)
        self._scale = math.sqrt(BINS) / 2
        self.count = self._singles + self._width**2
        self.size = BINS * columns / 4 + self._waves.square().sum(1).square().mean() / 2

    def _blocks(self) -> list[slice]:
        return list(blocks(len(self._waves), 2 * self._width, self._waves.device))

    def spread(self, coefficients: Tensor) -> Tensor:
        single = coefficients[: self._singles].view(-1, BINS + 1) * self._scale
        pair = coefficients[self._singles :].view(self._width, self._width) / math.sqrt(2)
        total = single.gather(1, self._bins).sum(0)
        for rows in self._blocks():
            total[rows] += (self._waves[rows] @ pair).mul_(self._waves[rows]).sum(1)
        return total

    def gathered(self, values: Tensor) -> Tensor:
        single = values.new_zeros((len(self._bins), BINS + 1)).scatter_add_(1, self._bins, values.expand_as(self._bins))
        pair = values.new_zeros((self._width, self._width))
        for rows in self._blocks():
            pair.addmm_(self._waves[rows].T, self._waves[rows] * values[rows, None])
        return torch.cat([single.flatten() * self._scale, pair.flatten() / math.sqrt(2)])


def _bins(middle: Tensor) -> Tensor:
    """Each level's rank bin. Missing cells have their own."""
    bins = (middle * BINS).long().clamp_(max=BINS - 1)
    bins[-1] = BINS
    return bins
