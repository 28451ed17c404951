"""Takes out of a score whatever would shift one column, or a pair of columns, away from the candidates."""

import math

import torch
from torch import Tensor

from ..format.ranks import Ranks
from ..support.devices import blocks
from .tournament import Pool

FEWEST_ROWS = 200  # a smaller pool is left as it is
BINS = 16  # rank bins in each column whose shares are held
BINNED_COLUMNS = 256  # bounds the work on a very wide table
LOGISTIC_SCALE = 0.59  # of the logistic curve that is closest to the standard normal one
SMOOTHING = 0.3  # of the cut between kept and dropped rows; less is more exact, and slower to fit
SINGLE_RIDGE, PAIR_RIDGE = 0.15, 1.5  # more keep a small pool from being overfitted, which costs z, and balance less
# A pool of this size aims to make up half of the gap that earlier ones left. Catching up faster costs z.
SINGLE_CATCH_UP, PAIR_CATCH_UP = 2000, 20_000
FEWEST_STEPS, MOST_STEPS = 5, 20
SETTLED = 60.0  # two steps that gain less than this, times the rows, were mostly fitting chance


class Balancer:
    """Balances one pool after another. The gap that each leaves is carried over, so small pools add up to a large.

    The terms are each column's rank bins, and all products of two whitened waves.
    """

    def __init__(self, gram: Tensor, columns: int, previous: "Balancer | None") -> None:
        """`previous`, which had the same columns and waves, hands on its gap."""
        spread, axes = torch.linalg.eigh(gram.flatten(0, 1).flatten(1).double())
        used = spread > 0.02
        scale = (spread[used] + 0.15).sqrt()  # whitened waves make the loss round, so that a few steps suffice
        self._basis, self._inverse = (axes[:, used] / scale).float(), (axes[:, used] * scale).float()
        self._single_gap = gram.new_zeros((min(columns, BINNED_COLUMNS), BINS + 1))
        self._pair_gap = gram.new_zeros((len(scale), len(scale)))
        if previous is not None:
            change = previous._inverse.T @ self._basis
            self._single_gap, self._pair_gap = previous._single_gap, change.T @ previous._pair_gap @ change

    def priorities(self, scores: Tensor, noise: Tensor, pool: Pool, ranks: Ranks, waves: Tensor) -> Tensor:
        """The balanced scores, with noise of these standard deviations added: each [rows]."""
        if len(pool) < FEWEST_ROWS:
            return scores + noise * pool.noise()
        terms = _Terms(pool, ranks, waves.flatten(0, 1).T @ self._basis)
        priorities = self._balanced(scores, noise, terms, min(max(pool.kept_share, 0.01), 0.99)) + noise * pool.noise()
        kept = torch.zeros_like(scores).index_fill_(0, pool.best(priorities), 1)
        single, pair = terms.sums(kept - pool.fair_chances())
        self._single_gap, self._pair_gap = self._single_gap + single, self._pair_gap + pair
        return priorities

    def _balanced(self, scores: Tensor, noise: Tensor, terms: "_Terms", share: float) -> Tensor:
        """The scores less the terms that make the best `share` of the rows match them all.

        A row is kept with a chance of about Φ((score - terms) / noise). The terms minimise a convex loss whose gradient
        is the gap between the kept rows and the candidates, by conjugate gradients.
        """
        rows = len(scores)
        carried = rows * terms.flat(
            self._single_gap / (rows + SINGLE_CATCH_UP), self._pair_gap / (rows + PAIR_CATCH_UP)
        )
        softness = (LOGISTIC_SCALE * noise).clamp(min=SMOOTHING)
        scores = scores - scores[:: 1 + (rows >> 14)].quantile(1 - share)
        fit = direction = previous = torch.zeros_like(carried)
        gains = []
        for step in range(MOST_STEPS):
            chance = (scores / softness).sigmoid_()
            # The floor keeps a Newton step from running away where few rows are near the cut.
            bend = (chance * (1 - chance)).clamp_(min=0.02).div_(softness)
            # The cut itself is solved for, which takes the steepest direction out of the search.
            shift = (chance - share).sum() / bend.sum()
            descent = terms.flat(*terms.sums(chance - share - shift * bend)) + carried - terms.ridge * fit
            turn = (descent @ (descent - previous) / (previous @ previous + 1e-30)).clamp(min=0) if step else 0.0
            direction, previous = descent + turn * direction, descent
            change = terms.values(direction)
            change -= bend @ change / bend.sum()
            length = descent @ direction / (bend @ change.square() + terms.ridge @ direction.square() + 1e-30)
            fit = fit + length * direction
            scores = scores - shift - length * change
            gains.append(length * descent @ direction)
            if len(gains) >= FEWEST_STEPS and gains[-1] + gains[-2] < SETTLED:
                break
        return scores


class _Terms:
    """The linear map from coefficients to a value for each row of a pool, and its transpose."""

    def __init__(self, pool: Pool, ranks: Ranks, waves: Tensor) -> None:
        bins = (ranks.middle * BINS).long().clamp_(max=BINS - 1).index_fill_(0, pool.cells.missing, BINS)
        codes = pool.cells.codes[:BINNED_COLUMNS]
        self._bins = bins.expand(len(codes), -1).gather(1, codes)  # missing cells have their own
        self._waves, self._width, self._singles = waves, waves.shape[1], len(codes) * (BINS + 1)
        self._blocks = list(blocks(len(waves), 2 * self._width, waves.device))
        self._scale = 0.6 / (self._by_bin(waves.new_full((1,), 1 / len(pool))) + 0.25 / BINS).sqrt()
        # The ridge grows with the number of terms that a row has.
        self.ridge = waves.square().sum(1).square().mean().mul(PAIR_RIDGE).repeat(self._singles + self._width**2)
        self.ridge[: self._singles] = SINGLE_RIDGE * self._singles

    def _by_bin(self, values: Tensor) -> Tensor:
        return values.new_zeros((len(self._bins), BINS + 1)).scatter_add_(1, self._bins, values.expand_as(self._bins))

    def values(self, coefficients: Tensor) -> Tensor:
        single = coefficients[: self._singles].view(-1, BINS + 1) * self._scale
        pair = coefficients[self._singles :].view(self._width, self._width) / math.sqrt(2)
        total = single.gather(1, self._bins).sum(0)
        for rows in self._blocks:
            total[rows] += (self._waves[rows] @ pair).mul_(self._waves[rows]).sum(1)
        return total

    def sums(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the rows' values in each bin, and times each product of two waves."""
        pair = values.new_zeros((self._width, self._width))
        for rows in self._blocks:
            pair.addmm_(self._waves[rows].T, self._waves[rows] * values[rows, None])
        return self._by_bin(values), pair

    def flat(self, single: Tensor, pair: Tensor) -> Tensor:
        """Sums, laid out and scaled as the coefficients are."""
        return torch.cat([(single * self._scale).flatten(), pair.flatten() / math.sqrt(2)])
