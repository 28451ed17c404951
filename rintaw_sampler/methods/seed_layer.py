"""The seed layer: secret signs on a row's rare combinations of values.

It needs no ranks, so it is whole after any filter or mixture, and in a handful of rows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.polarity import can_be_steady, steady_signs
from ..format.signs import CHANNELS
from .variety import MatchChances

# A seed's weight falls off once its match chance passes a cutoff. A high cutoff spreads the mark over small column
# groups, which survive lost columns. A low one moves it to large groups, which bend a large release less.
HIGHEST_CUTOFF = 1e-3
# The other cutoffs are the highest one, halved up to so many times.
CUTOFF_STEPS = 24
# No more than this share of the variance should rest on digits that printing would drop.
MAX_FRAGILE_SHARE = 0.25
# To keep to that, the match chance may be so many times the one that is aimed for.
FRAGILE_TOLERANCE = 6.0
# Groups that together hold this share of the score's variance are skipped.
NEGLIGIBLE = 1e-2
# Steady seeds with this collision probability reach the limit on distortion in a pool of a million rows.
MAX_STEADY_CHANCE = 1e-6


class ChannelSigns(NamedTuple):
    """What each channel's signs are multiplied by: each [CHANNELS]. A 0 leaves the channel out."""

    flipping: Tensor  # These are the recipient's signs times the run's polarity.
    steady: Tensor  # These are the recipient's alone.


def preference(chances: Tensor, cutoff: Tensor | float) -> Tensor:
    """The weight of seeds with these match chances, from 1 for the rarest to 0."""
    return (chances / cutoff).square_().add_(1).reciprocal_()


def steady_groups(chances: MatchChances) -> Tensor:
    """Of the groups that can have steady seeds, those with the fewest repeats, if these are rare: [groups] bool."""
    repeats = chances.repeats.where(can_be_steady(chances.groups), math.inf)
    return repeats <= repeats.min().clamp(max=MAX_STEADY_CHANCE * math.comb(chances.rows, 2))


class SeedWeights:
    """How much each bucket of each column group counts. No sign is looked at."""

    def __init__(self, chances: MatchChances, most_chance: float, is_steady: Tensor, steady_share: float) -> None:
        """Spreads the weight as widely as keeps the mean match chance of a row's seeds within `most_chance`.

        The groups in `is_steady` have steady seeds, and are given at least `steady_share` of the variance.
        """
        groups, rare, coverage = chances.groups, chances.of_rare_seeds, chances.rare_shares()
        cutoffs = HIGHEST_CUTOFF / 2.0 ** torch.arange(CUTOFF_STEPS, dtype=torch.float32, device=rare.device)
        variances = (groups.weights * preference(rare, cutoffs[:, None])).double().square() * (coverage + 1e-3)
        # A statistic of a few columns feels only the groups that hold them, so the column that bears most decides.
        costs = variances * rare / variances.sum(1, keepdim=True)
        mean_chances = (costs @ groups.members.any(1).double()).amax(1)
        # Where no cutoff meets the limit, lower ones that gain little are not worth their loss of spread.
        is_enough = mean_chances <= (1.1 * mean_chances.min()).clamp(min=most_chance)
        # Nor is a little strength worth moving the mark to digits that printing would drop.
        fragile = (variances @ groups.needs_digits.double() / variances.sum(1)).roll(-1) > MAX_FRAGILE_SHARE
        step = (is_enough | (fragile & (mean_chances <= FRAGILE_TOLERANCE * most_chance))).long().argmax()
        self.felt_share = float(mean_chances[step] / costs[step].sum())  # of a row's match chance, by any one column

        boosts = _boosts(variances[step], is_steady, steady_share)
        variance, order = (variances[step] * boosts).sort()
        used = order[variance.cumsum(0) >= NEGLIGIBLE * variance.sum()].sort().values
        self.groups, self.chances, self.is_steady = groups.take(used), chances.by_bucket(used), is_steady[used]
        group_weights = self.groups.weights * boosts[used].sqrt().float()
        self.by_bucket = preference(self.chances, cutoffs[step]).mul_(group_weights[:, None])
        self.by_bucket /= self.by_bucket.max()
        self.steady_places = tuple(is_steady[can_be_steady(groups)].nonzero()[:, 0].tolist())

    def signs(self, cells: KeyedCells) -> Tensor:
        """The sign of each bucket, before any recipient or polarity: [groups, buckets]."""
        signs = self.groups.signs(cells)
        if len(steady := self.is_steady.nonzero()[:, 0]):
            signs[steady] = steady_signs(self.groups.take(steady), cells)
        return signs


def _boosts(variances: Tensor, is_steady: Tensor, steady_share: float) -> Tensor:
    """What to multiply each group's variance by, so that the steady groups have at least their share of the total."""
    steady, flipping = variances @ is_steady.double(), variances @ (~is_steady).double()
    boost = (steady_share / (1 - steady_share) * flipping / steady).nan_to_num(1, 1).clamp(min=1)
    return torch.where(is_steady, boost, 1.0)


class SeedScores:
    """Scores rows by the signs of their seeds."""

    def __init__(self, weights: SeedWeights, bucket_signs: Tensor, channel_signs: ChannelSigns) -> None:
        """`bucket_signs` are those that `weights.signs` gives."""
        self._groups, self._chances, self.felt_share = weights.groups, weights.chances, weights.felt_share
        self._uneven = (self._chances.amax(1) > self._chances.amin(1)).tolist()  # the groups that have common seeds
        by_channel = torch.where(weights.is_steady[:, None], channel_signs.steady, channel_signs.flipping)
        signs = bucket_signs * by_channel.repeat(1, self._groups.BUCKETS // CHANNELS)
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
