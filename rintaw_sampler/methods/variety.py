"""How often two rows share a seed. A sign on a common seed bends the data; one on a rare seed does not."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.seeds import ColumnGroups
from ..support.devices import blocks, sort_rows

COMMON = 3  # rows of the survey from which a seed has a chance of its own, and not that of the rare ones
RARE_RANGE = 4  # a seed is still rare if its chance is within this factor of theirs


class MatchChances:
    """The chance that another of a generator's rows has the same seed as a given one, estimated from a survey."""

    def __init__(self, survey: KeyedCells, groups: ColumnGroups) -> None:
        self.groups, self.rows = groups, len(survey)
        self._seeds = survey.codes.new_empty((len(groups.numbers), len(survey)))
        for some, rows, seeds in groups.tiles(survey):
            self._seeds[some, rows] = seeds
        sort_rows(self._seeds)

    def _blocks(self) -> Iterator[tuple[slice, Tensor]]:
        return ((some, self._seeds[some]) for some in blocks(len(self._seeds), 4 * self.rows, self._seeds.device))

    @cached_property
    def of_rare_seeds(self) -> Tensor:
        """The mean chance for seeds that are not common, by Good and Turing's rule: [groups] float32."""
        # A seed that k rows share equals the one `gap` places on in k - gap of them.
        equal = self._seeds.new_full((COMMON + 3, len(self._seeds)), self.rows, dtype=torch.float32)
        for some, seeds in self._blocks():
            same = repeats = _repeats(seeds)
            for gap in range(1, COMMON + 3):
                torch.sum(same, 1, out=equal[gap, some])
                same = same[:, :-1] * repeats[:, gap:]
        seeds_held = equal.diff(n=2, dim=0)
        k = torch.arange(1, COMMON + 2, device=equal.device)[:, None]  # seeds_held counts those that k rows hold
        matches = (k * (k - 1) * seeds_held).sum(0) + 1  # one is added, since none may be seen by luck
        return matches / (self.rows * ((k * seeds_held)[:-1].sum(0) + 0.1)).clamp_(min=matches)

    @cached_property
    def repeats(self) -> Tensor:
        """How many rows of the survey have the same seed as an earlier one: [groups] float32."""
        return torch.cat([_repeats(seeds).sum(1) for _, seeds in self._blocks()])

    def rare_shares(self) -> Tensor:
        """The share of the rows that have a seed that is not common: [groups]."""
        most = (RARE_RANGE * self.rows * self.of_rare_seeds).long().clamp_(min=COMMON - 2) + 1  # rows for one seed
        places, counts = torch.arange(self.rows, device=most.device), []
        for some, seeds in self._blocks():
            # A seed that k > most rows share equals the one `most` places on in an unbroken run of k - most of them.
            later = places + most[some, None]
            is_past = (seeds.gather(1, later.clamp(max=self.rows - 1)) == seeds) & (later < self.rows)
            is_present = seeds >= 0
            past = is_past.logical_and_(is_present).float()
            runs = past.sum(1) - (past[:, 1:] * past[:, :-1]).sum(1)
            counts.append(is_present.sum(1) - past.sum(1) - most[some] * runs)
        return torch.cat(counts) / self.rows

    def by_bucket(self, groups: Tensor) -> Tensor:
        """The mean chance for the rows in each bucket of the groups at these places: [groups, buckets]."""
        chances = self.of_rare_seeds.new_zeros((len(groups), self.groups.BUCKETS))
        for some in blocks(len(groups), 4 * max(self.rows, self.groups.BUCKETS), chances.device):
            seeds = self._seeds.index_select(0, groups[some])
            repeats, has_seed = _repeats(seeds), (seeds >= 0).float()
            total = repeats.cumsum(1)
            earlier = total.sub_(total.addcmul(total, repeats, value=-1).cummax(1).values)  # rows with the same seed
            buckets = seeds.bitwise_and_(self.groups.BUCKETS - 1)
            rows = torch.zeros_like(chances[some]).scatter_add_(1, buckets, has_seed)
            pairs = chances[some].scatter_add_(1, buckets, earlier.mul_(has_seed))
            torch.threshold_(pairs, math.comb(COMMON, 2) - 0.5, 0).div_(rows.clamp_(min=1).mul_(self.rows / 2))
        return chances.clamp_(min=self.of_rare_seeds[groups, None])


def _repeats(seeds: Tensor) -> Tensor:
    """1 for each seed that equals the one before it, else 0: [groups, rows] float32."""
    repeats = seeds.new_zeros(seeds.shape, dtype=torch.float32)
    repeats[:, 1:] = seeds[:, 1:] == seeds[:, :-1]
    return repeats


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
