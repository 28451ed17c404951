"""Takes out of a score whatever would shift one column, or a pair of columns, away from the pool."""

import math

import torch
from torch import Tensor

from ..format.ranks import Ranks
from ..support.devices import blocks
from .tournament import Pool

FEWEST_ROWS = 64  # a smaller pool is left as it is
LOGISTIC_SCALE = 0.59  # of the logistic curve that is closest to the standard normal one
BINS = 16  # rank bins in each column whose shares are held
BINNED_COLUMNS = 256  # bounds the work on a very wide table
SMOOTHING = 0.3  # of the cut between kept and dropped rows; less is more exact, and slower to fit
SINGLE_RIDGE, PAIR_RIDGE = 0.15, 1.5  # more keep a small pool from being overfitted, which costs z, and balance less
FEWEST_STEPS, MOST_STEPS = 5, 20
SETTLED = 60.0  # two steps that gain less than this, times the rows, were mostly fitting chance


def balanced(scores: Tensor, noise: Tensor, pool: Pool, ranks: Ranks, waves: Tensor, gram: Tensor) -> Tensor:
    """The scores less the one- and two-column terms that make the kept rows match the pool.

    A row is kept with a chance of about Φ((score - terms) / noise). The terms minimise a convex loss whose gradient is
    the gap between the kept rows and the pool, by conjugate gradients. Scores and noise are [rows].
    """
    share, weight = min(max(pool.kept_share, 0.01), 0.99), 1 / len(scores)
    terms = _Terms(pool, ranks, waves, gram)
    softness = (LOGISTIC_SCALE * noise).clamp(min=SMOOTHING)
    ridge = terms.ridge / len(scores)
    scores = scores - scores[:: 1 + (len(scores) >> 14)].quantile(1 - share)
    fit = direction = previous = scores.new_zeros(len(ridge))
    gains = []
    for step in range(MOST_STEPS):
        chance = (scores / softness).sigmoid_()
        # The floor keeps a Newton step from running away where few rows are near the cut.
        bend = (chance * (1 - chance)).clamp_(min=0.02).mul_(weight).div_(softness)
        gap = weight * (chance - share)
        # The cut itself is solved for, which takes the steepest direction out of the search.
        shift = gap.sum() / bend.sum()
        descent = terms.gathered(gap - shift * bend) - ridge * fit
        carry = (descent @ (descent - previous) / (previous @ previous + 1e-30)).clamp(min=0) if step else 0.0
        direction, previous = descent + carry * direction, descent
        change = terms.spread(direction)
        change -= bend @ change / bend.sum()
        length = descent @ direction / (bend @ change.square() + ridge @ direction.square() + 1e-30)
        fit = fit + length * direction
        scores = scores - shift - length * change
        gains.append(float(length * descent @ direction) * len(scores))
        if len(gains) >= FEWEST_STEPS and sum(gains[-2:]) < SETTLED:
            break
    return scores


class _Terms:
    """The linear map from coefficients to a value for each row, and its transpose."""

    def __init__(self, pool: Pool, ranks: Ranks, waves: Tensor, gram: Tensor) -> None:
        bins = (ranks.middle * BINS).long().clamp_(max=BINS - 1).index_fill_(0, pool.cells.missing, BINS)
        codes = pool.cells.codes[:BINNED_COLUMNS]
        self._bins = bins.expand(len(codes), -1).gather(1, codes)  # missing cells have their own
        columns = len(self._bins)
        # Whitened waves and scaled bins make the loss round, so that a few steps suffice.
        spread, axes = torch.linalg.eigh(gram.flatten(0, 1).flatten(1))
        used = spread > 0.02
        basis = axes[:, used] / (spread[used] + 0.15).sqrt()
        self._waves = waves.flatten(0, 1).T @ basis
        self._width = basis.shape[1]
        self._singles = columns * (BINS + 1)
        self._scale = 0.6 / (self._by_bin(waves.new_full((1,), 1 / len(pool))) + 0.25 / BINS).sqrt()
        # The ridge grows with the number of terms that a row has.
        self.ridge = self._waves.square().sum(1).square().mean().mul(PAIR_RIDGE).repeat(self._singles + self._width**2)
        self.ridge[: self._singles] = SINGLE_RIDGE * self._singles

    def _by_bin(self, values: Tensor) -> Tensor:
        return values.new_zeros((len(self._bins), BINS + 1)).scatter_add_(1, self._bins, values.expand_as(self._bins))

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
        pair = values.new_zeros((self._width, self._width))
        for rows in self._blocks():
            pair.addmm_(self._waves[rows].T, self._waves[rows] * values[rows, None])
        return torch.cat([(self._by_bin(values) * self._scale).flatten(), pair.flatten() / math.sqrt(2)])
