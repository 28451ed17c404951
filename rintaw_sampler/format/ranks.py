"""Where each cell stands in its column's distribution."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .cells import Cells, ordinals


@dataclass(frozen=True, eq=False)
class Ranks:
    """The interval of its column's distribution that each level occupies. Missing cells are no part of that."""

    middle: Tensor  # [levels] float64; 0.5 if missing
    width: Tensor  # [levels] float64; 0 if missing

    def within(self, spans: list[slice]) -> Ranks:
        return Ranks(*(torch.cat([each[span] for span in spans]) for each in (self.middle, self.width)))


class Distributions:
    """The distribution of each column of a table, in which the values of another table can be ranked."""

    def __init__(self, cells: Cells) -> None:
        self.places = {label: place for place, label in enumerate(cells.labels)}
        self._cells = cells

    @cached_property
    def _grids(self) -> tuple[Tensor, Tensor]:
        """Each column's levels as ordinals, and how many cells lie below each."""
        cells, codes = self._cells, level_grid(self._cells)
        return ordinals(cells.levels)[codes], torch.nn.functional.pad(cells.tally[codes].cumsum(1), (1, 0))

    def intervals(self, places: Tensor | slice, values: Tensor) -> tuple[Tensor, Tensor]:
        """The middle and width of each value's interval, in the columns at these places: [k] and [k, values]."""
        (known, below), values = (grid[places] for grid in self._grids), ordinals(values)
        low, high = (below.gather(1, torch.searchsorted(known, values, right=right)) for right in (False, True))
        total = below[:, -1:].clamp(min=1)
        return (low + high) / (2 * total), (high - low) / total

    def ranks(self, cells: Cells) -> Ranks:
        """The ranks of another table's levels. They mean nothing for missing cells, or in a column that is not here."""
        places: Tensor | slice = slice(None)
        if cells.labels != self._cells.labels:
            places = cells.codes.new_tensor([self.places.get(label, 0) for label in cells.labels])
        codes = level_grid(cells)
        middle, width = cells.levels.new_empty((2, len(cells.levels))).unbind()
        middle[codes], width[codes] = self.intervals(places, cells.levels.take(codes))
        return Ranks(middle, width)


def ranks_of(cells: Cells, reference: Distributions | None = None) -> Ranks:
    """The ranks of each column: in the reference if that has the column, else in the table itself."""
    ranks = _own_ranks(cells) if reference is None else reference.ranks(cells)
    if reference is not None and not all(is_there := [label in reference.places for label in cells.labels]):
        own, theirs = _own_ranks(cells), cells.per_level(cells.codes.new_tensor(is_there, dtype=torch.bool))
        ranks = Ranks(ranks.middle.where(theirs, own.middle), ranks.width.where(theirs, own.width))
    return Ranks(ranks.middle.index_fill_(0, cells.missing, 0.5), ranks.width.index_fill_(0, cells.missing, 0))


def _own_ranks(cells: Cells) -> Ranks:
    middle, width = cells.tally.cumsum(0), torch.empty_like(cells.tally)
    bounds = torch.nn.functional.pad(middle[cells.missing], (1, 0))
    before, size = bounds[:-1], bounds.diff().clamp_(min=1)
    for some in cells.level_blocks():
        tally, sizes = cells.tally[some], cells.per_level(size, some)
        middle[some].sub_(cells.per_level(before, some)).sub_(tally, alpha=0.5).div_(sizes)
        torch.div(tally, sizes, out=width[some])
    return Ranks(middle, width)


def level_grid(cells: Cells) -> Tensor:
    """The codes of each column's levels, filled out with that of its missing cells: [columns, most levels]."""
    first = cells.missing - cells.codes.new_tensor(cells.sizes) + 1
    return (first[:, None] + torch.arange(max(cells.sizes), device=cells.device)).minimum(cells.missing[:, None])
