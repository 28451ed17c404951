"""The seeds of format version 1: exact values, in small column groups and in portions of the row."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from .hashing import mix
from .keyed import KeyedCells
from .seeds import MOST_PAIRS, MOST_SINGLES, NO_SEED, WORD_MASK, ColumnGroups, as_flags, column_variety, drawn_by_lot

TRIPLE_COLUMNS = 7  # a table with no more columns has triples too
PORTIONS, PORTION_EIGHTHS, PORTION_WEIGHT = 32, 5, 0.5  # each portion holds about five of every eight columns
# Portions fade out as the number of small groups with about 2,000 distinct seeds approaches six.
MANY_SEEDS, ENOUGH_GROUPS = 2000.0, 6.0
SMALL, LARGE = 0, 1  # the forms of a word: a missing cell leaves a small group without a seed


class GroupsV1(ColumnGroups):
    """Single columns, pairs, triples in a narrow table, the whole row, and portions of it in a coarse table."""

    BUCKETS = 8192
    SUBKEY = "seed coins"

    @classmethod
    def of(cls, cells: KeyedCells) -> Self:
        count, variety = len(cells.columns), column_variety(cells)
        singles = drawn_by_lot(cells, variety, torch.arange(count, device=cells.device), 1, MOST_SINGLES)
        sizes = (2, 3) if count <= TRIPLE_COLUMNS else (2,)
        small = [singles, *(drawn_by_lot(cells, variety, singles[:, 0], size, MOST_PAIRS) for size in sizes)]
        varied = float(torch.cat([variety[group].prod(1) / MANY_SEEDS for group in small]).clamp(max=1).square().sum())

        # Large group 0 is the whole row. In a table of three columns or fewer, a small group is that already.
        large = torch.arange(0 if count <= 3 else 1 + PORTIONS * (varied < ENOUGH_GROUPS), device=cells.device)
        in_large = (mix(cells.tags + large[:, None]) & 7 < PORTION_EIGHTHS) | (large[:, None] == 0)
        in_small = torch.cat([as_flags(group, count) for group in small])
        members = in_small.new_zeros((len(in_small) + len(large), 2, count))
        members[: len(in_small), SMALL], members[len(in_small) :, LARGE] = in_small, in_large
        numbers = torch.cat([(in_small * cells.tags).sum(1), large])
        weights = torch.ones_like(numbers, dtype=torch.float32)
        weights[len(in_small) + 1 :] = PORTION_WEIGHT * (1 - varied / ENOUGH_GROUPS)
        return cls(members, numbers, weights)

    def words(self, cells: KeyedCells, forms: Sequence[int]) -> Tensor:
        words = (cells.words() & WORD_MASK).double()
        return torch.stack([words.index_fill(0, cells.missing, NO_SEED) if form == SMALL else words for form in forms])
