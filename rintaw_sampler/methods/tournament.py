"""The tournament: a pool's candidates compete within their stratum for its places."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..support.devices import sort_rows

LARGE_POOL = 4096


@dataclass(frozen=True, eq=False)
class Pool:
    """Candidates that compete together."""

    cells: KeyedCells
    strata: Tensor  # [rows] int64
    places: Tensor  # [strata] int64
    kept_share: float  # of all the candidates
    call_rows: int  # how many rows the call returns, from this pool and others
    random: torch.Generator
    # Given each distinct row's copies, where its noise begins. They must be uniform, and by default are drawn by lot.
    offsets: Callable[[Pool, Tensor], Tensor] | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def only(self, labels: Iterable[str]) -> Pool:
        """The same candidates, known by these columns alone."""
        return replace(self, cells=self.cells.only(labels))

    def uniform(self, count: int) -> Tensor:
        return torch.rand(count, generator=self.random, dtype=torch.float32, device=self.cells.device)

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.random, device=self.cells.device)

    @cached_property
    def _identical(self) -> tuple[Tensor, Tensor]:
        """Each row's number among the distinct ones, which are in order of hash, and their copies."""
        _, copy_of, copies = torch.unique(self.cells.row_hashes, return_inverse=True, return_counts=True)
        return copy_of, copies

    @property
    def copies(self) -> Tensor:
        """How many of the candidates are the same as each one, itself included: [rows] int64."""
        copy_of, copies = self._identical
        return copies[copy_of]

    def noise(self) -> Tensor:
        """Standard normal noise for each row. Identical rows get evenly spaced quantiles of it.

        So the number of them that are kept hardly varies by chance, which leaves room for the mark to move it.
        """
        copy_of, copies = self._identical
        quantiles = (self.uniform(len(copies)) if self.offsets is None else self.offsets(self, copies))[copy_of]
        if len(copies) < len(self):
            order, position = by_group(self.shuffled(len(self)), copy_of, len(copies))
            quantiles[order] += position / self.copies[order]
        noise: Tensor = torch.special.ndtri(quantiles.frac_().clamp_(1e-7, 1 - 1e-7))
        return noise

    def fair_chances(self) -> Tensor:
        """Each row's chance of a place if the places were given by lot: [rows]."""
        sizes = torch.zeros_like(self.places).scatter_add_(0, self.strata, torch.ones_like(self.strata))
        return (self.places.float() / sizes)[self.strata]

    def cut(self, priorities: Tensor) -> Tensor:
        """About the priority that divides the kept rows from the others, if they were all of one stratum."""
        some = priorities[:: 1 + (len(self) >> 14)]
        place = min(len(some) - 1, int((1 - self.kept_share) * len(some)))
        return sort_rows(some.clone())[place]

    def close_calls(self, priorities: Tensor, margin: float) -> Tensor:
        """The rows whose priority is within a margin of the cut. In a small or stratified pool, all of them."""
        if len(self) < LARGE_POOL or len(self.places) > 1:
            return torch.arange(len(self), device=priorities.device)
        return ((priorities - self.cut(priorities)).abs() < margin).nonzero()[:, 0]

    def best(self, priorities: Tensor) -> Tensor:
        """The rows of highest priority in each stratum."""
        if len(self.places) == 1:
            return priorities.topk(round(self.kept_share * len(self)), sorted=False).indices
        order, position = by_group(priorities.argsort(descending=True), self.strata, len(self.places))
        return order[position < self.places[self.strata[order]]]

    def winners(self, priorities: Tensor) -> Tensor:
        """The best rows, in random order."""
        kept = sort_rows(self.best(priorities))
        return kept[self.shuffled(len(kept))]


def by_group(order: Tensor, codes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The rows of `order`, gathered by code but otherwise in that order, and each one's position among its like."""
    codes, regrouped = codes[order].sort(stable=True)
    sizes = codes.new_zeros(count).scatter_add_(0, codes, torch.ones_like(codes))
    return order[regrouped], torch.arange(len(order), device=order.device) - (sizes.cumsum(0) - sizes)[codes]
