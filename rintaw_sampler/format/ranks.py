"""Where each cell stands in its column's distribution."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .cells import Cells, Column


@dataclass(frozen=True, eq=False)
class Ranks:
    """The interval of its column's distribution that each level occupies. The last entry is for missing cells."""

    middle: Tensor  # [levels + 1] float64; 0.5 if missing
    width: Tensor  # [levels + 1] float64

    def waves(self, frequencies: int) -> Tensor:
        """√2·cos(π·f·u), averaged over each interval, for f = 1, 2, ...; 0 if missing: [frequencies, levels + 1]."""
        f = torch.arange(1, frequencies + 1, dtype=torch.float32, device=self.middle.device)[:, None] * math.pi
        half = f * (self.width.float() / 2).clamp_(min=1e-9)
        waves = (f * self.middle.float()).cos_().mul_(half.sin().div_(half)).mul_(math.sqrt(2))
        waves[:, -1] = 0
        return waves


def ranks_among(values: Tensor, column: Column, counts: Tensor) -> Ranks:
    """The ranks of any values in a column's distribution. Missing cells are no part of that distribution."""
    tally = column.tally(counts)
    below = torch.cat([tally.new_zeros(1), tally.cumsum(0)])
    if values is column.levels:
        low, high = below[:-1], below[1:]
    else:
        low, high = (below[torch.searchsorted(column.levels, values, right=right)] for right in (False, True))
    total = below[-1].clamp(min=1)
    middle = torch.cat([(low + high) / (2 * total), tally.new_tensor([0.5])])
    return Ranks(middle, torch.cat([(high - low) / total, tally.new_zeros(1)]))


def ranked(column: Column, cells: Cells, reference: Cells | None = None) -> Ranks:
    """A column's ranks: in the reference if that has the column, else in its own table."""
    for other in reference.columns if reference else ():
        if reference and other.tag == column.tag:
            return ranks_among(column.levels, other, reference.counts)
    return ranks_among(column.levels, column, cells.counts)
