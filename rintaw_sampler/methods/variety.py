"""How often two rows share a seed. A sign on a common seed bends the data; one on a rare seed does not."""

import math
from functools import cached_property

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.seeds import ColumnGroups
from ..support.devices import sort_rows

COMMON = 3  # rows of the survey from which a seed has a chance of its own, and not that of the rare ones
RARE_RANGE = 4  # a seed is still rare if its chance is within this factor of theirs


class MatchChances:
    """The chance that another of a generator's rows has the same seed as a given one, estimated from a survey."""

    def __init__(self, survey: KeyedCells, groups: ColumnGroups) -> None:
        self.groups, self._rows = groups, len(survey)
        self._seeds = survey.codes.new_empty((len(groups.numbers), len(survey)))
        for some, rows, seeds in groups.tiles(survey):
            self._seeds[some, rows] = seeds
        sort_rows(self._seeds)

    @cached_property
    def _repeats(self) -> Tensor:
        """1 for each seed that equals the one before it, else 0: [groups, rows] float32."""
        repeats = self._seeds.new_zeros(self._seeds.shape, dtype=torch.float32)
        repeats[:, 1:] = self._seeds[:, 1:] == self._seeds[:, :-1]
        return repeats

    @cached_property
    def _earlier(self) -> Tensor:
        """How many seeds before each are equal to it: [groups, rows] float32."""
        total = self._repeats.cumsum(1)
        return total.sub_((total - total * self._repeats).cummax(1).values)

    @cached_property
    def of_rare_seeds(self) -> Tensor:
        """The mean chance for seeds that are not common, by Good and Turing's rule: [groups] float32."""
        # A seed that k rows share equals the one `gap` places on in k - gap of them.
        same, equal = self._repeats, [self._repeats.sum(1)]
        for gap in range(1, COMMON + 2):
            same = same[:, :-1] * self._repeats[:, gap:]
            equal.append(same.sum(1))
        seeds_held = torch.stack([torch.full_like(equal[0], self._rows), *equal]).diff(n=2, dim=0)
        k = torch.arange(1, COMMON + 2, device=same.device)[:, None]  # seeds_held counts those that k rows hold
        matches = (k * (k - 1) * seeds_held).sum(0) + 1  # one is added, since none may be seen by luck
        return matches / (self._rows * ((k * seeds_held)[:-1].sum(0) + 0.1)).clamp_(min=matches)

    @cached_property
    def _has_seed(self) -> Tensor:
        return (self._seeds >= 0).float()

    @cached_property
    def rare_shares(self) -> Tensor:
        """The share of the rows that have a seed that is not common: [groups]."""
        most = (RARE_RANGE * self._rows * self.of_rare_seeds).floor_().clamp_(min=COMMON - 2)[:, None] + 1
        # The first row past the most that may share a rare seed shows that the seed is common, and stands for them all.
        past = (self._earlier - most + 1).clamp_(min=0, max=2).mul_(self._has_seed)
        later = (past - 1).clamp_(min=0).sum(1)
        common = later + (past.sum(1) - 2 * later) * (most[:, 0] + 1)
        return (self._has_seed.sum(1) - common) / self._rows

    def by_bucket(self, groups: Tensor) -> Tensor:
        """The mean chance for the rows in each bucket of the groups at these places: [groups, buckets]."""
        seeds, has_seed, earlier = (t.index_select(0, groups) for t in (self._seeds, self._has_seed, self._earlier))
        buckets = seeds.bitwise_and_(self.groups.BUCKETS - 1)
        rows, pairs = (
            earlier.new_zeros((len(groups), self.groups.BUCKETS)).scatter_add_(1, buckets, counted)
            for counted in (has_seed, earlier.mul_(has_seed))
        )
        pairs = torch.threshold_(pairs, math.comb(COMMON, 2) - 0.5, 0)
        return pairs.div_(rows.clamp_(min=1).mul_(self._rows / 2)).clamp_(min=self.of_rare_seeds[groups, None])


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
