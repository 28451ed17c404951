"""The seed layer: secret signs on a row's rare combinations of values.

It needs no ranks, so it is whole after any filter or mixture, and in a handful of rows.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.seeds import ColumnGroups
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

    def __init__(self, survey: KeyedCells, groups: ColumnGroups, most_chance: float) -> None:
        """Spreads the weight as widely as keeps the mean match chance of a row's seeds within `most_chance`."""
        chances = MatchChances(survey, groups)
        by_bucket, shares = chances.by_bucket()
        rare = chances.of_rare_seeds
        coverage = (shares * (by_bucket <= 4 * rare[:, None])).sum(1)
        cutoffs = HIGHEST_CUTOFF / 2.0 ** torch.arange(CUTOFF_STEPS, dtype=torch.float32, device=survey.device)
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

        weights = groups.weights[:, None] * preference(by_bucket, cutoff)
        weights /= weights.max()
        variance, order = (weights.square() * shares).sum(1).sort()
        used = order[variance.cumsum(0) >= NEGLIGIBLE * variance.sum()].sort().values
        self.groups, self.chances, self.by_bucket = groups.take(used), by_bucket[used], weights[used]


class SeedScores:
    """Scores rows by the signs of their seeds."""

    def __init__(self, survey: KeyedCells, weights: SeedWeights, channel_signs: Tensor) -> None:
        self._groups, self._chances, self.felt_share = weights.groups, weights.chances, weights.felt_share
        signs = self._groups.signs(survey) * channel_signs.repeat(self._groups.BUCKETS // CHANNELS)
        self._terms = weights.by_bucket * (signs - signs.mean(1, keepdim=True))

    def terms(self, cells: KeyedCells) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """For a few rows at a time, each seed's weight × sign and its bucket: [groups, rows]."""
        has_missing = cells.has_missing()
        for rows, seeds in self._groups.seeds(cells):
            buckets = seeds & self._groups.BUCKETS - 1
            terms = self._terms.gather(1, buckets)
            yield rows, terms.masked_fill_(seeds < 0, 0) if has_missing else terms, buckets

    def of(self, cells: KeyedCells) -> tuple[Tensor, Tensor]:
        """Each row's score, of variance 1, and the mean match chance of the seeds that make it up: [rows]."""
        total, variance, chance = self._terms.new_empty((3, len(cells))).unbind()
        for rows, terms, buckets in self.terms(cells):
            total[rows] = terms.sum(0)
            variance[rows] = terms.square_().sum(0)
            chance[rows] = terms.mul_(self._chances.gather(1, buckets)).sum(0)
        return total / variance.clamp_(min=1e-36).sqrt(), chance / variance
