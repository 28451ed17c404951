"""The seed layer: secret signs on a row's rare combinations of values.

It needs no ranks, so it is whole after any filter or mixture, and in a handful of rows.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.signs import CHANNELS
from .variety import MatchChances

# A seed's weight falls off once its match chance passes a cutoff. A high cutoff spreads the mark over small column
# groups, which survive lost columns; a low one moves it to large groups, which bend a large release less.
HIGHEST_CUTOFF, CUTOFF_STEPS = 1e-3, 24  # the others are this one, halved again and again
MOST_FRAGILE, FRAGILE_TOLERANCE = 0.25, 6.0  # a share of the variance; and how far the aim may be missed to keep to it
NEGLIGIBLE = 1e-2  # groups that together hold this much of the score's variance are skipped


def preference(chances: Tensor, cutoff: Tensor | float) -> Tensor:
    """The weight of seeds with these match chances, from 1 for the rarest to 0."""
    return (chances / cutoff).square_().add_(1).reciprocal_()


class SeedWeights:
    """How much each bucket of each column group counts. No sign is looked at."""

    def __init__(self, chances: MatchChances, most_chance: float) -> None:
        """Spreads the weight as widely as keeps the mean match chance of a row's seeds within `most_chance`."""
        groups, rare, coverage = chances.groups, chances.of_rare_seeds, chances.rare_shares()
        cutoffs = HIGHEST_CUTOFF / 2.0 ** torch.arange(CUTOFF_STEPS, dtype=torch.float32, device=rare.device)
        variances = (groups.weights * preference(rare, cutoffs[:, None])).double().square() * (coverage + 1e-3)
        # A statistic of a few columns feels only the groups that hold them, so the column that bears most decides.
        costs = variances * rare / variances.sum(1, keepdim=True)
        mean_chances = (costs @ groups.members.any(1).double()).amax(1)
        # Where no cutoff meets the limit, lower ones that gain little are not worth their loss of spread.
        is_enough = mean_chances <= (1.1 * mean_chances.min()).clamp(min=most_chance)
        # Nor is a little strength worth moving the mark to digits that printing would drop.
        fragile = (variances @ groups.needs_digits.double() / variances.sum(1)).roll(-1) > MOST_FRAGILE
        step = (is_enough | (fragile & (mean_chances <= FRAGILE_TOLERANCE * most_chance))).long().argmax()
        cutoff = cutoffs[step]
        self.felt_share = float(mean_chances[step] / costs[step].sum())  # of a row's match chance, by any one column

        variance, order = variances[step].sort()
        used = order[variance.cumsum(0) >= NEGLIGIBLE * variance.sum()].sort().values
        self.groups, self.chances = groups.take(used), chances.by_bucket(used)
        self.by_bucket = preference(self.chances, cutoff).mul_(self.groups.weights[:, None])
        self.by_bucket /= self.by_bucket.max()


class SeedScores:
    """Scores rows by the signs of their seeds."""

    def __init__(self, survey: KeyedCells, weights: SeedWeights, channel_signs: Tensor) -> None:
        self._groups, self._chances, self.felt_share = weights.groups, weights.chances, weights.felt_share
        self._uneven = (self._chances.amax(1) > self._chances.amin(1)).tolist()  # the groups that have common seeds
        signs = self._groups.signs(survey).mul_(channel_signs.repeat(self._groups.BUCKETS // CHANNELS))
        self._terms = signs.sub_(signs.mean(1, keepdim=True)).mul_(weights.by_bucket)

    def of(self, cells: KeyedCells) -> tuple[Tensor, Tensor]:
        """Each row's score, of variance 1, and the mean match chance of the seeds that make it up: [rows]."""
        total, variance, chance = self._terms.new_zeros((3, len(cells))).unbind()
        for groups, rows, terms, buckets in self._tiles(cells):
            total[rows].add_(terms.sum(0))
            variance[rows].add_(terms.square_().sum(0))
            chances = self._chances[groups]
            chances = chances.gather(1, buckets) if any(self._uneven[groups]) else chances[:, :1]
            chance[rows].add_(terms.mul_(chances).sum(0))
        return total / variance.clamp_(min=1e-36).sqrt(), chance / variance

    def effective_groups(self, cells: KeyedCells) -> float:
        """How many groups of equal weight a row's score is like."""
        squares, fourths = self._terms.new_zeros((2, len(cells)), dtype=torch.float64).unbind()
        for _, rows, terms, _ in self._tiles(cells):
            powers = terms.double().square_()
            squares[rows].add_(powers.sum(0))
            fourths[rows].add_(powers.square_().sum(0))
        return 1 / float((fourths / squares.square()).nan_to_num(1).mean())

    def _tiles(self, cells: KeyedCells) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
        """Some groups and rows, with each seed's weight × sign and its bucket: [groups, rows]."""
        for groups, rows, seeds in self._groups.tiles(cells):
            has_seed = seeds >= 0 if cells.has_missing else None
            terms = self._terms[groups].gather(1, seeds.bitwise_and_(self._groups.BUCKETS - 1))
            yield groups, rows, terms if has_seed is None else terms.mul_(has_seed), seeds
