"""Takes out of a score whatever would shift one column, or a pair of columns, away from the candidates."""

import math
from functools import cached_property

import torch
from torch import Tensor

from ..format.ranks import Ranks
from ..support.devices import blocks, take_rows
from .tournament import Pool

FEWEST_ROWS = 200  # a smaller pool is left as it is
BINS = 16  # rank bins in each column whose shares are held
BINNED_COLUMNS = 256  # bounds the work on a very wide table
# Of the cut between kept and dropped rows. Less is more exact, and slower to fit. It must be well within the margin of
# the close rows, or the fit misjudges how many rows a step moves, and overshoots.
SMOOTHING = 0.1
SINGLE_RIDGE, PAIR_RIDGE = 0.15, 1.5  # more keep a small pool from being overfitted, which costs z, and balance less
# A pool of this size aims to make up half of the gap that earlier ones left. Catching up faster costs z.
SINGLE_CATCH_UP, PAIR_CATCH_UP = 2000, 20_000
FEWEST_STEPS, MOST_STEPS = 4, 12
SETTLED = 60.0  # two steps that gain less than this, times the rows, were mostly fitting chance


class Balancer:
    """Balances one pool after another. The gap that each leaves is carried over, so small pools add up to a large.

    The terms are each column's rank bins, and all products of two whitened waves.
    """

    def __init__(self, gram: Tensor, columns: int, previous: Balancer | None) -> None:
        """`previous`, which had the same columns and waves, hands on its gap."""
        spread, axes = torch.linalg.eigh(gram.flatten(0, 1).flatten(1).double())
        used = spread > 0.02
        scale = (spread[used] + 0.15).sqrt()  # whitened waves make the loss round, so that a few steps suffice
        self._basis, self._inverse = (axes[:, used] / scale).float(), (axes[:, used] * scale).float()
        self._single_gap = gram.new_zeros((min(columns, BINNED_COLUMNS), BINS + 1))
        self._pair_gap = gram.new_zeros((len(scale), len(scale)))
        if previous is not None:
            change = previous._inverse.cpu().T @ self._basis
            self._single_gap, self._pair_gap = previous._single_gap.cpu(), change.T @ previous._pair_gap.cpu() @ change

    def balanced(self, priorities: Tensor, close: Tensor, pool: Pool, ranks: Ranks, waves: Tensor) -> Tensor:
        """The priorities, less the terms that make the kept rows match the candidates. Only `close` rows change."""
        rows = len(pool)
        if rows < FEWEST_ROWS:
            return priorities
        bins = (ranks.middle * BINS).long().clamp_(max=BINS - 1).index_fill_(0, pool.cells.missing, BINS)
        codes = pool.cells.codes[:BINNED_COLUMNS]
        bins, waves = bins.expand(len(codes), -1).gather(1, codes), waves.flatten(0, 1)
        terms = _Terms(take_rows(bins, close), self._basis.T @ take_rows(waves, close))

        # The other rows are settled, so their part of the gap is summed once.
        priorities = priorities - pool.cut(priorities)
        fair = pool.fair_chances()
        settled = ((priorities > 0).float() - fair).index_fill_(0, close, 0)
        single, pair = _Terms(bins, waves).sums(settled)
        pair = self._basis.T @ pair @ self._basis
        carried = self._single_gap * (rows / (rows + SINGLE_CATCH_UP)), self._pair_gap * (rows / (rows + PAIR_CATCH_UP))
        gap = terms.flat(single + carried[0], pair + carried[1])
        priorities[close] = _fitted(priorities[close], fair[close], terms, gap, settled.sum())

        kept = torch.zeros_like(fair).index_fill_(0, pool.best(priorities), 1)
        left = terms.sums((kept - fair)[close])
        self._single_gap, self._pair_gap = self._single_gap + single + left[0], self._pair_gap + pair + left[1]
        return priorities


def _fitted(scores: Tensor, fair: Tensor, terms: _Terms, gap: Tensor, surplus: Tensor) -> Tensor:
    """The scores less the terms that close the gap, when the other rows have already left this one and this surplus.

    A row counts as kept by sigmoid(score / smoothing). The terms minimise a convex loss whose gradient is the gap
    between the kept rows and the candidates, by conjugate gradients.
    """
    fit = direction = previous = torch.zeros_like(gap)
    gains = []
    for step in range(MOST_STEPS):
        chance = (scores / SMOOTHING).sigmoid_()
        # The floor keeps a Newton step from running away where few rows are near the cut.
        bend = (chance * (1 - chance)).clamp_(min=0.02).div_(SMOOTHING)
        # The cut itself is solved for, which takes the steepest direction out of the search.
        shift = ((chance - fair).sum() + surplus) / bend.sum()
        descent = terms.flat(*terms.sums(chance - fair - shift * bend)) + gap - terms.ridge * fit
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

    def __init__(self, bins: Tensor, waves: Tensor) -> None:
        """Each cell's rank bin, where missing cells have their own: [columns, rows]. The waves: [waves, rows]."""
        self._bins, self._waves = bins, waves
        self._width, self._singles = len(waves), len(bins) * (BINS + 1)
        self._blocks = list(blocks(waves.shape[1], 4 * self._width, waves.device))

    @cached_property
    def _scale(self) -> Tensor:
        return 0.6 / (self._by_bin(self._waves.new_full((1,), 1 / self._bins.shape[1])) + 0.25 / BINS).sqrt()

    @cached_property
    def ridge(self) -> Tensor:
        """It grows with the number of terms that a row has."""
        of_pairs = PAIR_RIDGE * self._waves[:, :4096].square().sum(0).square().mean()
        return of_pairs.repeat(self._singles + self._width**2).index_fill_(
            0, torch.arange(self._singles, device=of_pairs.device), SINGLE_RIDGE * self._singles
        )

    def _by_bin(self, values: Tensor) -> Tensor:
        return values.new_zeros((len(self._bins), BINS + 1)).scatter_add_(1, self._bins, values.expand_as(self._bins))

    def values(self, coefficients: Tensor) -> Tensor:
        single = coefficients[: self._singles].view(-1, BINS + 1) * self._scale
        pair = coefficients[self._singles :].view(self._width, self._width) / math.sqrt(2)
        total = single.gather(1, self._bins).sum(0)
        for rows in self._blocks:
            total[rows].add_((pair @ self._waves[:, rows]).mul_(self._waves[:, rows]).sum(0))
        return total

    def sums(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the rows' values in each bin, and times each product of two waves."""
        pair = values.new_zeros((self._width, self._width))
        for rows in self._blocks:
            pair.addmm_(self._waves[:, rows] * values[rows], self._waves[:, rows].T)
        return self._by_bin(values), pair

    def flat(self, single: Tensor, pair: Tensor) -> Tensor:
        """Sums, laid out and scaled as the coefficients are."""
        return torch.cat([(single * self._scale).flatten(), pair.flatten() / math.sqrt(2)])
