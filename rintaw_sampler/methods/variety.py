"""How often two rows share a seed. A sign on a common seed bends the data; one on a rare seed does not."""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..format.keyed import KeyedCells
from ..format.seeds import ColumnGroups
from ..support.devices import sort_rows

COMMON = 3  # rows of the survey from which a seed has a chance of its own, and not that of the rare ones
RARE_RANGE = 4  # a seed is still rare if its chance is within this factor of theirs


class _SharedSeeds(NamedTuple):
    """The seeds that more than one row of a survey has: each [shared seeds] int64."""

    groups: Tensor
    seeds: Tensor
    counts: Tensor


class MatchChances:
    """The chance that another of a generator's rows has the same seed as a given one, estimated from a survey."""

    def __init__(self, survey: KeyedCells, groups: ColumnGroups) -> None:
        self.groups, self.rows = groups, len(survey)
        self._seeds = survey.codes.new_empty((len(groups.numbers), len(survey)))
        for some, rows, seeds in groups.tiles(survey):
            self._seeds[some, rows] = seeds
        sort_rows(self._seeds)

        # All that follows needs only the seeds that several rows share. Each is a run of equal neighbours.
        is_repeat = pad(self._seeds[:, 1:] == self._seeds[:, :-1], (1, 1))
        group, place = (is_repeat[:, 1:] ^ is_repeat[:, :-1]).nonzero().T
        first, last = place[::2], place[1::2]
        self._shared = _SharedSeeds(group[::2], self._seeds[group[::2], first], last - first + 1)

    def _by_group(self, of_shared: Tensor) -> Tensor:
        """Adds up a whole number for each shared seed: [shared seeds] to [groups] float32."""
        return self._seeds.new_zeros(len(self._seeds)).index_add_(0, self._shared.groups, of_shared).float()

    @cached_property
    def of_rare_seeds(self) -> Tensor:
        """The mean chance for seeds that are not common, by Good and Turing's rule: [groups] float32."""
        counts = self._shared.counts
        matches = self._by_group(counts * (counts - 1) * (counts <= COMMON + 1)) + 1  # None may be seen by luck.
        rare_rows = self.rows - self._by_group(counts * (counts > COMMON))
        return matches / (self.rows * (rare_rows + 0.1)).clamp_(min=matches)

    @cached_property
    def repeats(self) -> Tensor:
        """How many rows of the survey have the same seed as an earlier one: [groups] float32."""
        return self._by_group(self._shared.counts - 1)

    def rare_shares(self) -> Tensor:
        """The share of the rows that have a seed that is not common: [groups]."""
        groups, seeds, counts = self._shared
        most = (RARE_RANGE * self.rows * self.of_rare_seeds).long().clamp_(min=COMMON - 2) + 1  # rows for one seed
        without_seed = torch.searchsorted(self._seeds, self._seeds.new_zeros((len(self._seeds), 1)))[:, 0]
        common = self._by_group(counts * ((counts > most[groups]) & (seeds >= 0)))
        return (self.rows - without_seed - common) / self.rows

    def by_bucket(self, groups: Tensor) -> Tensor:
        """The mean chance for the rows in each bucket of the groups at these places: [groups, buckets]."""
        buckets, (owners, shared, counts) = self.groups.BUCKETS, self._shared
        pairs = self.of_rare_seeds.new_zeros((len(self._seeds), buckets))
        places = owners * buckets + (shared & buckets - 1)
        pairs.view(-1).index_add_(0, places, (counts * (counts - 1) // 2 * (shared >= 0)).float())
        chances = torch.threshold_(pairs.index_select(0, groups), math.comb(COMMON, 2) - 0.5, 0)

        uneven = chances.amax(1).nonzero()[:, 0]  # These have a common seed.
        seeds = self._seeds.index_select(0, groups[uneven])
        rows = torch.zeros_like(chances[uneven]).scatter_add_(1, seeds & buckets - 1, (seeds >= 0).float())
        chances[uneven] /= rows.clamp_(min=1).mul_(self.rows / 2)
        return chances.clamp_(min=self.of_rare_seeds[groups, None])


class RowVariety:
    """How often two of a generator's rows are the same."""

    def __init__(self, survey: KeyedCells) -> None:
        counts = torch.unique(survey.row_hashes, return_counts=True)[1]
        rows = len(survey)
        matches, once, twice = torch.stack([counts * (counts - 1), counts == 1, counts == 2]).sum(1).tolist()
        self.effective_rows: float = max(1.0, rows * (rows - 1) / max(2, matches))
        """1 / the chance that two rows match. If none did, the least that it may be."""
        self.rare_chance: float = min(1 / self.effective_rows, (2 * twice + 1) / (rows * max(1, once)))
        """The match chance of the rows that are not common."""
