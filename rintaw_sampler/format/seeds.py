"""What the seeds of every format version have in common.

A row's seed in a column group is the sum of its cells' words. The seed falls in a bucket, which has a secret sign.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor

from ..support.devices import blocks
from .hashing import mix
from .keyed import KeyedCells
from .signs import sign_bits, sign_streams

WORD_MASK = 2**36 - 1  # so many bits of each of 20,000 words add up exactly in float64
NO_SEED = -4 * WORD_MASK  # in place of a word, it makes the sum of a group of up to three columns negative
MOST_SINGLES, MOST_PAIRS = 48, 120
VARIED = 64.0  # from so many values on, a column is as likely as any other to be drawn for a small group


@dataclass(frozen=True, eq=False)
class ColumnGroups(ABC):
    """The column groups that seed a table's rows. A version has several forms of each cell's word.

    Form 0 is form 1, except that a missing cell leaves its group without a seed.
    """

    BUCKETS: ClassVar[int]
    SUBKEY: ClassVar[str]

    members: Tensor  # [groups, forms, columns] bool
    numbers: Tensor  # [groups] int64, which name their signs
    weights: Tensor  # [groups] float32: how much each counts where all are equally varied

    @classmethod
    @abstractmethod
    def of(cls, cells: KeyedCells) -> Self:
        """The groups of a table."""

    @abstractmethod
    def words(self, cells: KeyedCells, forms: Sequence[int]) -> Tensor:
        """Each level's word in these forms, cut to WORD_MASK, or NO_SEED: [forms, levels] float64."""

    @property
    def needs_digits(self) -> Tensor:
        """Which groups rest on more digits than the version's others: [groups]."""
        return torch.zeros_like(self.numbers, dtype=torch.bool)

    def take(self, groups: Tensor) -> Self:
        return replace(self, members=self.members[groups], numbers=self.numbers[groups], weights=self.weights[groups])

    def signs(self, cells: KeyedCells) -> Tensor:
        """[groups, BUCKETS] of ±1."""
        streams = sign_streams(cells.key.subkey(self.SUBKEY), self.numbers, self.BUCKETS)
        return sign_bits(streams, 0, self.BUCKETS)

    def tiles(self, cells: KeyedCells) -> Iterator[tuple[slice, slice, Tensor]]:
        """Some groups, some rows and their seeds, which are negative where a row has none: [groups, rows] int64."""
        for rows, words in self._cell_words(cells, self._sums.forms):
            for groups in blocks(len(self.numbers), 8 * words.shape[1], cells.device):
                yield groups, rows, self._sums.of(words, groups)

    def seeds(self, cells: KeyedCells) -> Iterator[tuple[slice, Tensor]]:
        """As `tiles`, with all the groups at once."""
        for rows, words in self._cell_words(cells, self._sums.forms):
            yield rows, self._sums.of(words, slice(None))

    @cached_property
    def _sums(self) -> _Sums:
        return _Sums(self.members)

    def _cell_words(self, cells: KeyedCells, forms: Sequence[int]) -> Iterator[tuple[slice, Tensor]]:
        """For a few rows at a time, each cell's word in each form: [forms × columns, rows]."""
        width = len(forms) * len(cells.columns)
        words = self.words(cells, forms)[:, None].expand(-1, len(cells.columns), -1)
        for many in blocks(len(cells), -(-width // 8), cells.device):  # a column's levels are fetched once for so many
            of_cells = words.gather(2, cells.codes[:, many].expand(len(forms), -1, -1)).flatten(0, 1)
            for rows in blocks(of_cells.shape[1], max(width, len(self.numbers) // 2), cells.device):
                part = of_cells[:, rows]
                yield slice(start := many.start + rows.start, start + part.shape[1]), part


class _Sums:
    """Adds up the words of each group's members."""

    def __init__(self, members: Tensor) -> None:
        self.forms: list[int] = members.any(2).any(0).nonzero()[:, 0].tolist()  # those in use
        flags = members[:, self.forms].flatten(1)
        self._members = flags.nonzero()[:, 1]  # each group's places among those forms' columns, end to end
        self._starts = torch.nn.functional.pad(flags.sum(1).cumsum(0), (1, 0))
        self._bounds: list[int] = self._starts.tolist()

    def of(self, words: Tensor, groups: slice) -> Tensor:
        """[forms × columns, rows] to [groups, rows] int64."""
        first, last, _ = groups.indices(len(self._bounds) - 1)
        members = self._members[self._bounds[first] : self._bounds[last]]
        starts = self._starts[first:last] - self._bounds[first]
        return torch.nn.functional.embedding_bag(members, words, starts, mode="sum").long()


def column_variety(cells: KeyedCells) -> Tensor:
    """1 / the chance that two of a column's cells match, times the share of them that are present: [columns]."""
    tally = replace(cells, counts=torch.ones_like(cells.counts)).tally
    present, squares = cells.per_column(tally), cells.per_column(tally.square())
    return present.square() / (squares - present + 1) * present / len(cells)


def drawn_by_lot(cells: KeyedCells, variety: Tensor, among: Tensor, size: int, most: int) -> Tensor:
    """At most so many sets of `size` columns, by keyed lots that favour varied ones: [groups, size].

    The lots depend on names alone, so a part of the table, or one with other columns, draws mostly the same.
    """
    members = torch.cartesian_prod(*[among] * size).view(-1, size)
    members = members[(members.diff() > 0).all(1)]
    odds = (variety[members] / VARIED).clamp(max=1).prod(1).square()
    lots = (mix(cells.tags[members].sum(1)) & 0xFFFFFFFF) + 1
    return members[(odds / lots).topk(min(most, len(members))).indices.sort().values]


def as_flags(members: Tensor, columns: int) -> Tensor:
    """Which columns each group holds: [groups, size] to [groups, columns]."""
    return members.new_zeros((len(members), columns), dtype=torch.bool).scatter_(1, members, True)
