"""What marking and detection need from a method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError
from ..format.cells import Cells
from ..key import Key
from .evidence import Reading


@dataclass(frozen=True, eq=False)
class Contest:
    """One pool's tournament: rows compete within their group for its places."""

    pool: Cells
    groups: Tensor  # [rows] int64
    places: Tensor  # [groups] int64
    channel_signs: Tensor  # [CHANNELS]
    random: torch.Generator

    def uniform(self, count: int) -> Tensor:
        return torch.rand(count, generator=self.random, dtype=torch.float32, device=self.pool.device)

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.random, device=self.pool.device)

    def by_group(self, order: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of `order`, gathered by group but otherwise in that order, and each one's position in its group."""
        groups, regrouped = self.groups[order].sort(stable=True)
        sizes = groups.bincount(minlength=len(self.places))
        return order[regrouped], torch.arange(len(order), device=order.device) - (sizes.cumsum(0) - sizes)[groups]

    def winners(self, priorities: Tensor) -> Tensor:
        """The rows of highest priority in each group, in random order."""
        if len(self.places) == 1:
            kept = priorities.topk(int(self.places), sorted=False).indices.sort().values
        else:
            order, position = self.by_group(priorities.argsort(descending=True))
            kept = order[position < self.places[self.groups[order]]]
        return kept[self.shuffled(len(kept))]


class Method(ABC):
    """A way to mark rows, and to read the mark back."""

    candidates: float  # rows drawn for each row kept
    needs_reference = False  # whether the mark is whole only with the generator's own ranks

    @abstractmethod
    def priorities(self, contest: Contest, key: Key) -> Iterator[Tensor]:
        """Each row's claim to a place: [rows]. Later ones mark harder, for pools where the first is too weak."""

    @abstractmethod
    def read(self, rows: Cells, key: Key, reference: Cells | None) -> Reading:
        """The tests on a table's distinct rows, with the reference's ranks if there is one."""


def require_method(method: object) -> Method:
    if not isinstance(method, Method):
        raise InputError(f"method must be Layered(...) or Paper(...), not {type(method).__name__}.")
    return method
