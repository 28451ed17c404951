"""A table as canonical cells, with no key: each column's distinct values in order, and a code for each cell."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from .hashing import hash_text, mix

# Text stands as a number from 2^97 to 2^113, where real numbers are not found.
TEXT_RANGE = (2.0**97, 2.0**113)
NO_TEXTS = pa.table({"level": pa.array([], pa.float64()), "text": pa.array([], pa.large_binary())})
_MISSING_BITS = 0x7FC00000
Bits = TypeVar("Bits", Tensor, np.ndarray)
_LAST = torch.iinfo(torch.int64).max


@dataclass(frozen=True)
class Column:
    """What tells one column from another."""

    name: Hashable  # as the table has it
    label: str  # the normalised name, which is what the mark depends on
    place: int  # its position in the table


@dataclass(frozen=True, eq=False)
class Cells:
    """A table's cells. A level is a distinct value of a column, and each column's last level is NaN, for missing cells.

    The levels of all columns lie end to end in one tensor, so that one operation serves every column.
    """

    columns: tuple[Column, ...]
    sizes: tuple[int, ...]  # how many levels each column has
    levels: Tensor  # [levels] float64, ascending within each column
    codes: Tensor  # [columns, rows] int64: each cell's place in `levels`
    row_numbers: Tensor  # [rows] int64: where each row first stands in the table, from 0
    counts: Tensor  # [rows] float64: how many of the table's rows each one stands for
    texts: pa.Table  # the text behind each level that stands for one

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def device(self) -> torch.device:
        return self.counts.device

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(column.label for column in self.columns)

    @cached_property
    def missing(self) -> Tensor:
        """The code of each column's missing cells, which is its last: [columns]."""
        return self.codes.new_tensor(self.sizes).cumsum(0) - 1

    @cached_property
    def owners(self) -> Tensor:
        """The column that each level belongs to: [levels]."""
        return torch.repeat_interleave(self.codes.new_tensor(self.sizes), output_size=len(self.levels))

    @cached_property
    def tally(self) -> Tensor:
        """How many of the table's rows hold each level, with 0 for the missing ones: [levels] float64."""
        counts = self.counts.expand_as(self.codes)
        tally = self.counts.new_zeros(len(self.levels)).scatter_add_(0, self.codes.flatten(), counts.flatten())
        return tally.index_fill_(0, self.missing, 0)

    @cached_property
    def row_hashes(self) -> Tensor:
        """A hash of each row, at float32 precision: [rows] int64."""
        salts = self.codes.new_tensor([hash_text(label) for label in self.labels])
        return self.per_cell(hash_levels(self.levels, salts.take(self.owners))).sum(0)

    def has_missing(self) -> bool:
        return bool((self.codes.amax(1) == self.missing).any())

    def per_cell(self, of_levels: Tensor) -> Tensor:
        """Gives each cell its level's entry: [levels] to [columns, rows]."""
        return of_levels.expand(len(self.columns), -1).gather(1, self.codes)

    def per_column(self, of_levels: Tensor) -> Tensor:
        """Adds up the entries of each column's levels: [levels] to [columns]."""
        sizes = self.codes.new_tensor(self.sizes)
        return torch.segment_reduce(of_levels, "sum", lengths=sizes, unsafe=True)

    def take(self, rows: Tensor | slice) -> Self:
        codes = (
            self.codes[:, rows] if isinstance(rows, slice) else self.codes.gather(1, rows.expand(len(self.sizes), -1))
        )
        taken = replace(self, codes=codes, row_numbers=self.row_numbers[rows], counts=self.counts[rows])
        return taken._without_unused_levels(range(len(self.columns))) if 4 * len(taken) < len(self) else taken

    def only(self, labels: Iterable[str]) -> Self:
        """The columns with these labels."""
        wanted = set(labels)
        kept = [i for i, label in enumerate(self.labels) if label in wanted]
        return self if len(kept) == len(self.columns) else self._without_unused_levels(kept)

    def distinct(self, most: int | None = None) -> Self:
        """Each row once, in the order of their hashes, so that any first few are a fair sample."""
        hashes, copy_of = torch.unique(self.row_hashes, return_inverse=True)
        rows = torch.arange(len(self), device=self.device)
        first = torch.empty_like(hashes).scatter_reduce_(0, copy_of, rows, "amin", include_self=False)
        counts = self.counts.new_zeros(len(hashes)).scatter_add_(0, copy_of, self.counts)
        return replace(self.take(first[:most]), counts=counts[:most])

    def with_levels(self, numbers: Tensor) -> Self:
        """The cells with each level replaced by another number. Those of a column must stay distinct."""
        by_value = ordinals(numbers).argsort()
        order = by_value[self.owners[by_value].argsort(stable=True)]
        return replace(self, levels=numbers[order], codes=self.per_cell(order.argsort()))

    def in_label_order(self) -> Self:
        """The same cells with their columns in the order of their labels, which is how a table is read."""
        order = sorted(range(len(self.columns)), key=self.labels.__getitem__)
        places = self.codes.new_tensor(order)
        moved = places.argsort()[self.owners].argsort(stable=True)
        columns, sizes = tuple(self.columns[i] for i in order), tuple(self.sizes[i] for i in order)
        codes = self.per_cell(moved.argsort())[places]
        return replace(self, columns=columns, sizes=sizes, levels=self.levels[moved], codes=codes)

    def to(self, device: torch.device) -> Self:
        levels, codes, numbers, counts = (
            t.to(device) for t in (self.levels, self.codes, self.row_numbers, self.counts)
        )
        return replace(self, levels=levels, codes=codes, row_numbers=numbers, counts=counts)

    def _without_unused_levels(self, kept: Sequence[int]) -> Self:
        places = self.codes.new_tensor(kept)
        codes = self.codes.index_select(0, places)
        used = torch.zeros_like(self.levels, dtype=torch.bool).index_fill_(0, codes.flatten(), True)
        used.index_fill_(0, self.missing[places], True)
        moved = used.cumsum(0) - 1
        return replace(
            self,
            columns=tuple(self.columns[i] for i in kept),
            sizes=tuple(moved[self.missing[places]].diff(prepend=places.new_tensor([-1])).tolist()),
            levels=self.levels[used],
            codes=moved.expand(len(kept), -1).gather(1, codes),
        )


def from_entries(
    columns: Sequence[Column], entries: Iterable[tuple[np.ndarray, np.ndarray]], rows: int, device: torch.device
) -> Cells:
    """The cells of columns that are each given as (numbers, index): cell i holds numbers[index[i]], NaN if missing."""
    levels, codes, start = [], np.empty((len(columns), rows), np.int64), 0
    for column_codes, (numbers, index) in zip(codes, entries, strict=True):
        # NumPy sorts many times slower where there is a NaN, and integers have none.
        bits = np.append(numbers + 0.0, np.nan).view(np.int64)
        order = np.where(np.isnan(bits.view(np.float64)), _LAST, _mirrored(bits))
        distinct, places = np.unique(order, return_inverse=True)
        np.take(places + start, index, out=column_codes, mode="clip")
        levels.append(distinct)
        start += len(distinct)
    on_device = (torch.from_numpy(array).to(device) for array in (np.concatenate(levels), codes))
    return _cells(columns, list(map(len, levels)), *on_device)


def from_matrix(columns: Sequence[Column], numbers: Tensor) -> Cells:
    """The cells of a tensor, on its own device: [columns, rows] float64, NaN if missing."""
    ordered, order = ordinals(torch.nn.functional.pad(numbers, (0, 1), value=torch.nan)).sort()
    is_new = torch.nn.functional.pad(ordered[:, 1:] != ordered[:, :-1], (1, 0), value=True)
    codes = torch.empty_like(order).scatter_(1, order, is_new.flatten().cumsum(0).view_as(order) - 1)
    return _cells(columns, is_new.sum(1).tolist(), ordered[is_new], codes[:, :-1].contiguous())


def _cells(columns: Sequence[Column], sizes: Sequence[int], ordered: Tensor, codes: Tensor) -> Cells:
    row_numbers = torch.arange(codes.shape[1], device=codes.device)
    levels = _mirrored(ordered).view(torch.float64)
    return Cells(tuple(columns), tuple(sizes), levels, codes, row_numbers, levels.new_ones(len(row_numbers)), NO_TEXTS)


def ordinals(numbers: Tensor) -> Tensor:
    """Integers in the same order as these float64 numbers, with NaN last."""
    return _mirrored((numbers + 0.0).view(torch.int64)).masked_fill_(numbers.isnan(), _LAST)


def _mirrored(bits: Bits) -> Bits:
    """Swaps between a float64's bits and an integer of the same order."""
    mirrored: Bits = bits >> 63 & _LAST ^ bits
    return mirrored


def hash_levels(levels: Tensor, salts: Tensor) -> Tensor:
    """A hash of each number at float32 precision, with its column's salt: int64."""
    bits = (levels.float() + 0.0).view(torch.int32).masked_fill(levels.isnan(), _MISSING_BITS)
    return mix(bits.long().bitwise_and_(0xFFFFFFFF).bitwise_xor_(salts))


def is_text(numbers: Tensor) -> Tensor:
    """Which numbers stand for text."""
    return (numbers >= TEXT_RANGE[0]) & (numbers < TEXT_RANGE[1])
