"""The seed layer's evidence: how many more rows than usual fall in each bucket. No weight depends on a sign."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.polarity import can_be_steady, steady_signs
from ..format.seeds import ColumnGroups
from ..format.signs import CHANNELS
from ..support.devices import blocks
from .evidence import Evidence
from .polarity_search import best_polarity_scores
from .seed_layer import HIGHEST_CUTOFF, preference
from .variety import MatchChances

SURVEY_ROWS = 4096
LOWEST_SHOWN = 2e-5  # the lowest cutoff that is applied to measured match chances
# A marker makes a group steady if its survey shows no repeat there. A typical survey has so many rows.
MARKER_SURVEY_ROWS = 2000


class SeedEvidence:
    """The seeds of a table's distinct rows, counted by column group and bucket."""

    def __init__(self, rows: KeyedCells, survey: KeyedCells, groups: ColumnGroups) -> None:
        """The survey, which has the same columns, shows which groups are varied."""
        self._rows, self._groups = rows, groups
        self.chances = MatchChances(survey.take(slice(SURVEY_ROWS)), groups)
        self._chances = self.chances.of_rare_seeds
        shares = survey.tally / survey.counts.sum()
        self._entropies = groups.members.any(1).float() @ survey.per_column(torch.special.entr(shares)).float()

        # A repeated row counts for more, but not in proportion: repeats are mostly the data's own.
        mass = rows.counts.sqrt().float()
        mass /= mass.mean()
        excess = self._tally(mass)
        means = torch.cat(
            [_less_mean(excess[some], len(rows)) for some in blocks(len(excess), 4 * groups.BUCKETS, rows.device)]
        )
        self._steady = can_be_steady(groups).nonzero()[:, 0]
        self._steady_excess = excess[self._steady]
        self._terms, self._squares = self._by_channel(excess)
        # How many times the variance of the counts exceeds that of rows that never share a seed.
        self._dispersion = (self._squares.sum(1) / (groups.BUCKETS * means * mass.square().mean())).clamp_(min=1)

    def _tally(self, mass: Tensor) -> Tensor:
        tally = mass.new_zeros((len(self._groups.numbers), self._groups.BUCKETS))
        for groups, rows, seeds in self._groups.tiles(self._rows):
            counted = mass[rows] * (seeds >= 0) if self._rows.has_missing else mass[rows].expand_as(seeds)
            tally[groups].scatter_add_(1, seeds.bitwise_and_(self._groups.BUCKETS - 1), counted)
        return tally

    def _by_channel(self, excess: Tensor) -> tuple[Tensor, Tensor]:
        terms, squares = self._groups.signs(self._rows).mul_(excess), excess.square_()
        if self._groups.BUCKETS == CHANNELS:
            return terms, squares
        return terms[:, :CHANNELS] + terms[:, CHANNELS:], squares[:, :CHANNELS] + squares[:, CHANNELS:]

    def of_groups(self, cutoffs: Iterable[float]) -> list[Evidence]:
        """The evidence of all groups, weighted as a marker with each of these cutoffs would."""
        return _weighted(torch.stack([self._weights(cutoff) for cutoff in cutoffs]), self._terms, self._squares)

    def _weights(self, cutoff: float) -> Tensor:
        # A small table cannot show a low match chance, but its columns' entropies suggest one.
        shown = preference(self._chances, max(cutoff, LOWEST_SHOWN))
        suggested = (self._entropies + math.log(cutoff)).sigmoid() if cutoff < LOWEST_SHOWN else 1
        weights = self._groups.weights * shown * suggested / self._dispersion
        return weights / weights.max().clamp(min=1e-30)

    def of_steady_seeds(self, cutoff: float) -> Evidence:
        """The evidence of the steady signs. Each group counts by the chance that the marker saw no repeat in it."""
        steady = self._steady
        expected_repeats = self.chances.repeats[steady] * (MARKER_SURVEY_ROWS / self.chances.rows) ** 2
        weights = (self._weights(cutoff)[steady].clamp(min=1e-30).log() - expected_repeats).softmax(0)
        terms = steady_signs(self._groups.take(steady), self._rows).mul_(self._steady_excess)
        return _weighted(weights[None], terms, self._squares[steady])[0]

    def of_best_group(self, *, has_polarity: bool) -> tuple[Evidence, int]:
        """The evidence of the group that scores best, and the number of groups that it was picked from."""
        weights = self._squares.sum(1).clamp(min=1e-18).rsqrt()
        totals = best_polarity_scores(self._terms) if has_polarity else self._terms.sum(1)
        best = (totals * weights).argmax()[None]
        [evidence] = _weighted(weights[None, best], self._terms[best], self._squares[best])
        return evidence, len(weights)

    def of_frequencies(self, surprises: Tensor) -> Evidence:
        """The evidence of how much more often than expected each distinct row occurs: [rows]."""
        weights = self._groups.weights * preference(self._chances + 1 / len(surprises), 1 / len(surprises))
        tally = self._tally(surprises)
        return _weighted(weights[None] / weights.max(), *self._by_channel(tally - tally.mean(1, keepdim=True)))[0]


def _less_mean(tally: Tensor, rows: int) -> Tensor:
    """Turns each group's counts into their excess over its mean, and gives the means. Overfull buckets get 0."""
    ordinary = torch.le(tally, overfull_threshold(tally.mean(1, keepdim=True), rows), out=torch.empty_like(tally))
    mean = (tally.mul_(ordinary).sum(1) / ordinary.sum(1)).clamp_(min=1e-9)
    tally.sub_(mean[:, None]).mul_(ordinary)
    return mean


def overfull_threshold(mean: Tensor, rows: int) -> Tensor:
    """The count past which a bucket holds a common value of the data's own, where a marker would put no weight."""
    return mean + 4 * mean.sqrt() + 1.2 + HIGHEST_CUTOFF * rows


def _weighted(weights: Tensor, terms: Tensor, squares: Tensor) -> list[Evidence]:
    """A test for each row of weights: [tests, groups]."""
    sums, squares = (weights @ terms).double().cpu(), (weights.square() @ squares).double().cpu()
    return [Evidence(*pair) for pair in zip(sums, squares, strict=True)]
