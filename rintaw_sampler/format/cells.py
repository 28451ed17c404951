"""A table as canonical cells, with no key: each column's distinct values in order, and a code for each cell."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..support.devices import blocks
from .hashing import hash_text, mix

# Text stands as a number from 2^97 to 2^113, where real numbers are not found.
TEXT_RANGE = (2.0**97, 2.0**113)
NO_TEXTS = pa.table({"level": pa.array([], pa.float64()), "text": pa.array([], pa.large_binary())})
_MISSING_BITS = 0x7FC00000
_salt = lru_cache(1 << 12)(hash_text)
_LAST, _NAN = torch.iinfo(torch.int64).max, np.array([np.nan])
# A column as (numbers, index): cell i holds numbers[index[i]], or with no index numbers[i]. NaN is missing.
type Entries = tuple[np.ndarray, np.ndarray | None]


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
        return self.counts.shape[0]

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
        tally = self.counts.new_zeros(len(self.levels))
        for some in blocks(len(self.columns), 8 * len(self), self.device):
            codes = self.codes[some]
            tally.scatter_add_(0, codes.flatten(), self.counts.expand_as(codes).flatten())
        return tally.index_fill_(0, self.missing, 0)

    @cached_property
    def row_hashes(self) -> Tensor:
        """A hash of each row, at float32 precision: [rows] int64."""
        salts = self.codes.new_tensor([_salt(label) for label in self.labels])
        hashes = [hash_levels(self.levels[some], self.per_level(salts, some)) for some in self.level_blocks()]
        return self.per_cell(torch.cat(hashes)).sum(0)

    def spans(self, places: Sequence[int]) -> list[slice]:
        """Where the levels of the columns at these places lie."""
        ends = list(accumulate(self.sizes))
        return [slice(ends[place] - self.sizes[place], ends[place]) for place in places]

    def columns_at(self, places: Sequence[int]) -> Self:
        """The columns at these places, in this order, with all their levels."""
        spans, sizes = self.spans(places), tuple(self.sizes[place] for place in places)
        shifts = [[end - span.stop] for span, end in zip(spans, accumulate(sizes), strict=True)]
        return replace(
            self,
            columns=tuple(self.columns[place] for place in places),
            sizes=sizes,
            levels=torch.cat([self.levels[span] for span in spans]),
            codes=self.codes.index_select(0, self.codes.new_tensor(places)).add_(self.codes.new_tensor(shifts)),
        )

    def level_blocks(self) -> Iterator[slice]:
        """Slices of the levels, for work of many steps on each."""
        return blocks(len(self.levels), 8, self.device)

    @cached_property
    def has_missing(self) -> bool:
        return bool((self.codes.amax(1) == self.missing).any())

    def per_cell(self, of_levels: Tensor) -> Tensor:
        """Gives each cell its level's entry: [levels] to [columns, rows]."""
        return of_levels.expand(len(self.columns), -1).gather(1, self.codes)

    def per_level(self, of_columns: Tensor, levels: slice = slice(None)) -> Tensor:
        """Gives each level its column's entry: [columns] to [levels]."""
        return of_columns.index_select(0, self.owners[levels])

    def per_column(self, of_levels: Tensor) -> Tensor:
        """Adds up the entries of each column's levels: [levels] to [columns]."""
        sizes = self.codes.new_tensor(self.sizes)
        return torch.segment_reduce(of_levels, "sum", lengths=sizes, unsafe=True)

    def take(self, rows: Tensor | slice) -> Self:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        codes = (
            self.codes[:, rows] if isinstance(rows, slice) else self.codes.gather(1, rows.expand(len(self.sizes), -1))
        )
        taken = replace(self, codes=codes, row_numbers=self.row_numbers[rows], counts=self.counts[rows])
        is_sparse = 4 * len(taken) < len(self) or 2 * len(taken) < max(self.sizes)
        return taken._without_unused_levels() if is_sparse else taken

    def only(self, labels: Iterable[str]) -> Self:
        """The columns with these labels."""
        wanted = set(labels)
        kept = [i for i, label in enumerate(self.labels) if label in wanted]
        return self if len(kept) == len(self.columns) else self.columns_at(kept)._without_unused_levels()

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
        return self.columns_at(sorted(range(len(self.columns)), key=self.labels.__getitem__))

    def to(self, device: torch.device) -> Self:
        if device == self.device:
            return self
        levels, codes, numbers, counts = (
            t.to(device) for t in (self.levels, self.codes, self.row_numbers, self.counts)
        )
        return replace(self, levels=levels, codes=codes, row_numbers=numbers, counts=counts)

    def _without_unused_levels(self) -> Self:
        used = torch.zeros_like(self.levels, dtype=torch.bool).index_fill_(0, self.codes.flatten(), True)
        moved = used.index_fill_(0, self.missing, True).cumsum(0) - 1
        sizes = moved[self.missing].diff(prepend=moved.new_tensor([-1])).tolist()
        return replace(self, sizes=tuple(sizes), levels=self.levels[used], codes=self.per_cell(moved))


def from_entries(columns: Sequence[Column], entries: Iterable[Entries], rows: int, device: torch.device) -> Cells:
    """The cells of columns that are read one by one."""
    levels, codes, start = [], np.empty((len(columns), rows), np.int64), 0
    for column_codes, (numbers, index) in zip(codes, entries, strict=True):
        distinct, places = _distinct(numbers, start)
        column_codes[:] = places[:rows] if index is None else places.take(index)
        levels.append(distinct)
        start += len(distinct)
    on_device = (torch.from_numpy(array).to(device) for array in (np.concatenate(levels), codes))
    return _cells(columns, list(map(len, levels)), *on_device)


def _distinct(numbers: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct numbers in order, ending in NaN, and the place of each number among them, counted from `start`."""
    values = np.concatenate([numbers, _NAN])
    values += 0.0  # -0.0 becomes 0.0
    values[np.isnan(values)] = np.nan  # of one sign
    # A plain sort is three times as fast as an argsort, so each number's last bits make way for its position.
    positions, mask = np.arange(len(values)), (1 << len(values).bit_length()) - 1
    order = _mirrored(values.view(np.int64))
    order &= ~mask
    order |= positions
    order.sort()
    order &= mask
    values = values.take(order)
    if np.count_nonzero(values[1:] < values[:-1]):  # some differ in those bits alone
        mended = values.argsort(kind="stable")
        order, values = order[mended], values[mended]
    bits, is_last, places = values.view(np.int64), np.ones(len(values), bool), np.empty_like(order)
    if np.count_nonzero(np.not_equal(bits[1:], bits[:-1], out=is_last[:-1])) < len(numbers):
        values, positions = values[is_last], is_last.cumsum() - is_last
    positions += start
    places[order] = positions
    return values, places


def from_matrix(columns: Sequence[Column], numbers: Tensor) -> Cells:
    """The cells of a tensor on a GPU, all columns at once: [columns, rows] float64, NaN if missing."""
    ordered, order = ordinals(torch.nn.functional.pad(numbers, (0, 1), value=torch.nan)).sort()
    is_new = torch.nn.functional.pad(ordered[:, 1:] != ordered[:, :-1], (1, 0), value=True)
    codes = torch.empty_like(order).scatter_(1, order, is_new.flatten().cumsum(0).view_as(order) - 1)
    levels = _mirrored(ordered[is_new]).view(torch.float64)
    return _cells(columns, is_new.sum(1).tolist(), levels, codes[:, :-1].contiguous())


def _cells(columns: Sequence[Column], sizes: Sequence[int], levels: Tensor, codes: Tensor) -> Cells:
    row_numbers = torch.arange(codes.shape[1], device=codes.device)
    return Cells(tuple(columns), tuple(sizes), levels, codes, row_numbers, levels.new_ones(len(row_numbers)), NO_TEXTS)


def ordinals(numbers: Tensor) -> Tensor:
    """Integers in the same order as these float64 numbers, with NaN last."""
    return _mirrored((numbers + 0.0).view(torch.int64)).masked_fill_(numbers.isnan(), _LAST)


def _mirrored[Bits: (Tensor, np.ndarray)](bits: Bits) -> Bits:
    """Swaps between a float64's bits and an integer of the same order."""
    mirrored: Bits = bits >> 63
    mirrored &= _LAST
    mirrored ^= bits
    return mirrored


def hash_levels(levels: Tensor, salts: Tensor) -> Tensor:
    """A hash of each number at float32 precision, with its column's salt: int64."""
    bits = (levels.float() + 0.0).view(torch.int32).masked_fill(levels.isnan(), _MISSING_BITS)
    return mix(bits.long().bitwise_and_(0xFFFFFFFF).bitwise_xor_(salts))


def is_text(numbers: Tensor) -> Tensor:
    """Which numbers stand for text."""
    return (numbers >= TEXT_RANGE[0]) & (numbers < TEXT_RANGE[1])
