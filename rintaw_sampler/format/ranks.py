"""Where each cell stands in its column's distribution."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cells import Cells, ordinals


@dataclass(frozen=True, eq=False)
class Ranks:
    """The interval of its column's distribution that each level occupies. Missing cells are no part of that."""

    middle: Tensor  # [levels] float64; 0.5 if missing
    width: Tensor  # [levels] float64; 0 if missing


class Distributions:
    """The distribution of each column of a table, in which the values of another table can be ranked."""

    def __init__(self, cells: Cells) -> None:
        self.places = {label: place for place, label in enumerate(cells.labels)}
        codes = level_grid(cells)
        self._ordinals = ordinals(cells.levels)[codes]
        self._below = torch.nn.functional.pad(cells.tally[codes].cumsum(1), (1, 0))

    def intervals(self, places: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The middle and width of each value's interval, in the columns at these places: [k] and [k, values]."""
        known, below, values = self._ordinals[places], self._below[places], ordinals(values)
        low, high = (below.gather(1, torch.searchsorted(known, values, right=right)) for right in (False, True))
        total = below[:, -1:].clamp(min=1)
        return (low + high) / (2 * total), (high - low) / total


def ranks_of(cells: Cells, reference: Distributions | None = None) -> Ranks:
    """The ranks of each column: in the reference if that has the column, else in the table itself."""
    total = cells.per_column(cells.tally)
    before, size = (each.take(cells.owners) for each in (total.cumsum(0) - total, total.clamp(min=1)))
    middle, width = (cells.tally.cumsum(0) - before - cells.tally / 2) / size, cells.tally / size
    if reference is not None:
        places = cells.codes.new_tensor([reference.places.get(label, -1) for label in cells.labels])
        codes = level_grid(cells)
        for own, theirs in zip((middle, width), reference.intervals(places, cells.levels[codes]), strict=True):
            own[codes] = theirs.where(places[:, None] >= 0, own[codes])
    return Ranks(middle.index_fill_(0, cells.missing, 0.5), width.index_fill_(0, cells.missing, 0))


def level_grid(cells: Cells) -> Tensor:
    """The codes of each column's levels, filled out with that of its missing cells: [columns, most levels]."""
    first = cells.missing - cells.codes.new_tensor(cells.sizes) + 1
    return (first[:, None] + torch.arange(max(cells.sizes), device=cells.device)).minimum(cells.missing[:, None])
