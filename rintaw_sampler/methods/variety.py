"""How often two rows share a seed. A sign on a common seed bends the data; one on a rare seed does not."""

from functools import cached_property

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.seeds import ColumnGroups
from ..support.devices import sorted_rows

COMMON = 3  # rows of the survey from which a seed has a chance of its own, and not that of the rare ones


class MatchChances:
    """The chance that another of a generator's rows has the same seed as a given one, estimated from a survey."""

    def __init__(self, survey: KeyedCells, groups: ColumnGroups) -> None:
        self._rows, self._buckets = len(survey), groups.BUCKETS
        self._seeds = sorted_rows(torch.cat([seeds for _, seeds in groups.seeds(survey)], 1))

    @cached_property
    def of_rare_seeds(self) -> Tensor:
        """The mean chance for seeds that are not common, by Good and Turing's rule: [groups] float32."""
        seeds, rows = self._seeds, self._rows
        # A seed that k rows share equals the one `gap` places on in k - gap of them.
        equal = [(seeds[:, gap:] == seeds[:, : max(0, rows - gap)]).sum(1) for gap in range(1, COMMON + 3)]
        seeds_held = torch.stack([torch.full_like(equal[0], rows), *equal]).diff(n=2, dim=0).float()
        k = torch.arange(1, COMMON + 2, device=seeds.device)[:, None]  # seeds_held counts those that k rows hold
        matches = (k * (k - 1) * seeds_held).sum(0) + 1  # one is added, since none may be seen by luck
        return matches / (rows * ((k * seeds_held)[:-1].sum(0) + 0.1)).clamp_(min=matches)

    def by_bucket(self) -> tuple[Tensor, Tensor]:
        """The mean chance for the rows in each bucket, and the share of the rows that are in it: [groups, buckets]."""
        seeds = self._seeds
        places = torch.arange(self._rows, dtype=torch.int32, device=seeds.device)
        is_first = torch.nn.functional.pad(seeds[:, 1:] != seeds[:, :-1], (1, 0), value=True)
        earlier = (places - (places * is_first).cummax(1).values).float()
        buckets = seeds & self._buckets - 1
        rows, matches = (
            earlier.new_zeros((len(seeds), self._buckets)).scatter_add_(1, buckets, counted)
            for counted in ((seeds >= 0).float(), 2 * earlier * (seeds >= 0))
        )
        own = matches.where(matches >= COMMON * (COMMON - 1), 0) / (self._rows * rows.clamp(min=1))
        return own.maximum(self.of_rare_seeds[:, None]), rows / self._rows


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
