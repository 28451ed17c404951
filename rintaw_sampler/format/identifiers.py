"""The columns that name rows rather than describe them. A mark leaves them out, since people drop and renumber them."""

import re
from typing import NamedTuple

import torch

from .cells import Cells, Column, is_text

HARDLY_REPEATS = 0.7  # distinct values for each cell
_NAMED_AS_ID = re.compile(r"(?i:(^|[^a-z])(id|index|key))$|[a-z](Id|ID)$")


def is_named_as_id(name: object) -> bool:
    return _NAMED_AS_ID.search(str(name)) is not None


class Summary(NamedTuple):
    """What a column holds, over the table's distinct rows."""

    column: Column
    present: float  # cells that are not missing
    values: float  # distinct ones
    texts: float  # distinct values that are text
    fractions: float  # distinct values that are not whole numbers
    span: float  # the greatest value less the least

    @property
    def hardly_repeats(self) -> bool:
        return self.values >= max(2, HARDLY_REPEATS * self.present)

    @property
    def is_serial(self) -> bool:
        """Whether it holds whole numbers that never repeat."""
        return 2 <= self.values == self.present and not self.fractions and not self.texts

    @property
    def named_as_id(self) -> bool:
        return is_named_as_id(self.column.name)

    @property
    def is_identifier(self) -> bool:
        """Text that hardly repeats, or whole numbers that never do and are dense or named as an id."""
        if self.texts > self.values / 2:
            return self.hardly_repeats
        return self.is_serial and (self.span < 2 * self.present or self.named_as_id)


def summaries(cells: Cells) -> list[Summary]:
    levels, used, is_present = cells.levels, cells.tally > 0, cells.codes != cells.missing[:, None]
    present = is_present.sum(1).double()
    counts = [cells.per_column((used & flags).double()) for flags in (used, is_text(levels), levels != levels.round())]
    # Codes ascend with the values, and that of a missing cell is last.
    first, last = cells.codes.amin(1), cells.codes.where(is_present, 0).amax(1)
    greatest, least = levels[last.maximum(first)], levels[first]
    rows = torch.stack([present, *counts, greatest - least], 1).tolist()
    return [Summary(column, *row) for column, row in zip(cells.columns, rows, strict=True)]
