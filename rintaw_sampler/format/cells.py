"""A table as canonical cells: each column a sorted list of distinct numbers, and a code for each row."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from blake3 import blake3
from torch import Tensor

from ..errors import InputError
from ..key import Key
from .hashing import mix, word
from .values import MAX_COLUMNS, distinct_values, normal_name

# Text becomes a float32 between 2^97 and 2^113, where real numbers are not found.
_TEXT_BITS, _TEXT_MASK = 0x70000000, 0x07FFFFFF
_TEXT_RANGE = (2.0**97, 2.0**113)
_MISSING_BITS = 0x7FC00000


@dataclass(frozen=True, eq=False)
class Column:
    """One column. The code `len(levels)` is a missing cell."""

    name: Hashable
    place: int  # its position in the table
    tag: int  # a keyed hash of the name
    levels: Tensor  # [levels] float64, ascending
    codes: Tensor  # [rows] int64

    @classmethod
    def of(cls, name: Hashable, place: int, tag: int, numbers: Tensor, entries: Tensor | None = None) -> "Column":
        """The column whose cells are `numbers`, or `numbers[entries]`. NaN is missing."""
        # Integers sort faster than floats, and these sort in the same order, with missing cells last.
        bits = (numbers + 0.0).view(torch.int64)
        last = torch.iinfo(torch.int64).max
        ordinals, codes = torch.unique(_mirrored(bits).masked_fill_(numbers.isnan(), last), return_inverse=True)
        levels = _mirrored(ordinals[ordinals != last]).view(torch.float64)
        return cls(name, place, tag, levels, codes if entries is None else codes.index_select(0, entries))

    def numbers(self, rows: slice) -> Tensor:
        """The cells of these rows, NaN if missing."""
        return _with_missing(self.levels)[self.codes[rows]]

    @cached_property
    def words(self) -> Tensor:
        """A hash of each cell, with its column, at float32 precision: [rows] int64."""
        bits = (self.levels.float() + 0.0).view(torch.int32).long() & 0xFFFFFFFF
        return mix(torch.cat([bits, bits.new_tensor([_MISSING_BITS])]) ^ self.tag).index_select(0, self.codes)

    def with_levels(self, numbers: Tensor) -> "Column":
        """The column with each level replaced by another number."""
        return Column.of(self.name, self.place, self.tag, _with_missing(numbers), self.codes)

    def tally(self, weights: Tensor | None = None) -> Tensor:
        """How many rows hold each level: [levels] float64."""
        return self.codes.bincount(weights, minlength=len(self.levels) + 1)[:-1].double()


@dataclass(frozen=True, eq=False)
class Cells:
    """Columns in keyed order. Row i stands for `counts[i]` rows of the table."""

    columns: tuple[Column, ...]
    counts: Tensor  # [rows] float64

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def device(self) -> torch.device:
        return self.counts.device

    @cached_property
    def words(self) -> Tensor:
        """A hash of each row: [rows] int64."""
        total = torch.zeros(len(self), dtype=torch.int64, device=self.device)
        for column in self.columns:
            total += column.words
        return total

    def with_columns(self, columns: Iterable[Column]) -> "Cells":
        return Cells(tuple(sorted(columns, key=lambda column: column.tag)), self.counts)

    def take(self, rows: Tensor) -> "Cells":
        columns = tuple(replace(column, codes=column.codes.index_select(0, rows)) for column in self.columns)
        return Cells(columns, self.counts[rows])

    def distinct(self, most: int | None = None) -> tuple["Cells", Tensor]:
        """Each row once, and where each of these rows went.

        They come in the order of their hashes, so any first few are a fair sample, whatever the table's order.
        """
        words, inverse = torch.unique(self.words, return_inverse=True)
        rows = torch.arange(len(self), device=self.device)
        first = torch.empty_like(words).scatter_reduce_(0, inverse, rows, "amin", include_self=False)
        return replace(self.take(first[:most]), counts=inverse.bincount(self.counts)[:most].double()), inverse


def is_text(numbers: Tensor) -> Tensor:
    """Which cells stand for text."""
    return (numbers >= _TEXT_RANGE[0]) & (numbers < _TEXT_RANGE[1])


def joined(parts: Sequence[Cells]) -> Cells:
    """The rows of several tables that have the same columns."""
    if len({tuple(column.tag for column in part.columns) for part in parts}) > 1:
        raise InputError("The parts of the table do not have the same columns.")
    columns = []
    for same in zip(*(part.columns for part in parts), strict=True):
        numbers, entries, offset = [], [], 0
        for column in same:
            used = column.codes.bincount(minlength=len(column.levels) + 1) > 0
            numbers.append(_with_missing(column.levels)[used])
            entries.append((used.cumsum(0) + (offset - 1))[column.codes])
            offset += len(numbers[-1])
        columns.append(Column.of(same[0].name, same[0].place, same[0].tag, torch.cat(numbers), torch.cat(entries)))
    return Cells(tuple(columns), torch.cat([part.counts for part in parts]))


def column_names(table: pd.DataFrame | Tensor) -> list[Hashable]:
    """The names of a table's columns, which must be there, be distinct and be within the limit."""
    if not 0 < table.shape[1] <= MAX_COLUMNS:
        raise InputError(f"The table has {table.shape[1]:,} columns. It needs from 1 to {MAX_COLUMNS:,}.")
    names = list(range(table.shape[1]) if isinstance(table, Tensor) else table.columns)
    name, count = Counter(map(str, names)).most_common(1)[0]
    if count > 1:
        raise InputError(f"The table has duplicate column names: {name!r} is used {count} times. Rename them.")
    return names


def canonical(table: pd.DataFrame | Tensor, key: Key, device: torch.device, ignore: Iterable[Hashable] = ()) -> Cells:
    """The cells of a table, less the columns named in `ignore`."""
    names = column_names(table)
    unwanted = _named(names, ignore)
    name_key, text_key = key.subkey("column names"), key.subkey("text")
    columns = []
    contents = table.detach().T if isinstance(table, Tensor) else (column for _, column in table.items())
    for place, (name, label, content) in enumerate(zip(names, _labels(names), contents, strict=True)):
        if name in unwanted:
            continue
        if isinstance(content, Tensor):
            numbers, entries = content.to(device, torch.float64), None
        else:
            numbers, entries = _numbers(content, text_key, device)
        columns.append(Column.of(name, place, word(name_key, label), numbers, entries))
    if not columns:
        raise InputError("Every column is ignored, so nothing is left to carry the mark.")
    return Cells((), torch.ones(len(table), dtype=torch.float64, device=device)).with_columns(columns)


def _numbers(column: pd.Series, text_key: bytes, device: torch.device) -> tuple[Tensor, Tensor]:
    codes, numbers, is_text, texts = distinct_values(column)
    hashes = b"".join([blake3(text, key=text_key).digest(4) for text in texts.cast("large_binary").to_pylist()])
    numbers = numbers.astype(np.float64)
    numbers[is_text] = (np.frombuffer(hashes, "<u4") & _TEXT_MASK | _TEXT_BITS).view(np.float32)
    return torch.from_numpy(numbers).to(device), torch.from_numpy(np.require(codes, np.int64, ["C", "W"])).to(device)


def _labels(names: Sequence[Hashable]) -> list[str]:
    """Normalised names. Where two normalise alike, such as `x` and `X`, their spelling tells them apart."""
    normal = [normal_name(name) for name in names]
    uses = Counter(normal)
    return [label if uses[label] == 1 else f"={name}" for name, label in zip(names, normal, strict=True)]


def _named(names: Sequence[Hashable], wanted: Iterable[Hashable]) -> set[Hashable]:
    found = set()
    for target in wanted:
        matches = [target] if target in names else [n for n in names if normal_name(n) == normal_name(target)]
        if not matches:
            raise InputError(f"Cannot ignore {target!r}: the table has no such column.")
        found.update(matches)
    return found


def _with_missing(levels: Tensor) -> Tensor:
    return torch.cat([levels, levels.new_tensor([torch.nan])])


def _mirrored(bits: Tensor) -> Tensor:
    """Swaps between a float64's bits and an integer of the same order."""
    return (bits >> 63).bitwise_and_(torch.iinfo(torch.int64).max).bitwise_xor_(bits)
