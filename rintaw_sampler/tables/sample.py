"""Reads a table of any size, in memory or in files, into a fair sample of its distinct rows."""

import os
from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace

import pandas as pd
import torch

from ..errors import InputError
from ..files.reading import chained, read_every_way
from ..format.cells import Cells
from ..format.values import convertible, normal_name
from ..support.devices import Device, resolve
from ..support.torch_settings import own_settings
from .cells import joined, read_cells
from .columns import columns_of
from .containers import as_table
from .json_columns import JsonColumn, json_columns, json_ways
from .mending import mended

type Part = pd.DataFrame | torch.Tensor

MOST_ROWS, MOST_CELLS, LEAST_ROWS = 1 << 20, 1 << 24, 1 << 11  # of a sample; they bound memory
PART_CELLS = 1 << 23  # a large table in memory is read in parts of this size


@dataclass(frozen=True, eq=False)
class Sample:
    """A table's distinct rows, or those of least hash, and the size of the whole."""

    cells: Cells
    rows: int
    columns: int
    others: dict[str, Cells] = field(default_factory=dict)  # by name, the other ways in which it can be read


@dataclass(frozen=True, eq=False)
class SameColumns:
    """Tables with the same columns, such as a database's partitions, which are read as one."""

    tables: dict[Hashable, object]


class SampleBuilder:
    """Takes a table part by part. Neither the order of its rows nor how it is cut affects which rows are kept."""

    def __init__(self, device: Device = None, without: Iterable[Hashable] = ()) -> None:
        """Columns named in `without` are left out, and need not be there."""
        self._device, self._unwanted = device, {normal_name(name) for name in without}
        self._held: list[Cells] = []
        self._greatest_hash: torch.Tensor | None = None
        self._others: dict[str, SampleBuilder] = {}
        self._json_columns: list[JsonColumn] | None = None
        self.rows = self._columns = 0

    def read(self, table: object, skipped: dict[str, str] | None = None) -> None:
        """Adds the rows of a table or a path. `skipped` is as for `ways_of`."""
        for part, others in ways_of(table, skipped):
            self.read_part(part, others)

    def read_part(self, part: Part, others: dict[str, pd.DataFrame]) -> None:
        """Adds what `ways_of` gives."""
        if len(part):
            self.add(self.every_row(part, others))

    def every_row(self, part: Part, others: dict[str, pd.DataFrame]) -> Sample:
        """A part's cells in every way that it can be read, with its rows as they stand. Nothing is added."""
        part = _convertible(part) if isinstance(part, pd.DataFrame) else part
        cells = self._cells(part)
        if isinstance(part, pd.DataFrame) and (rows := mended(part, cells.texts["text"])) is not part:
            others = {**others, "mended": rows}
        ways = {name: self._cells(way) for name, way in others.items()}
        return Sample(cells, len(part), part.shape[1], ways | self._json_ways(part))

    def _json_ways(self, part: Part) -> dict[str, Cells]:
        """The first part settles the fields, since every part of a way must have the same columns."""
        if not isinstance(part, pd.DataFrame):
            return {}
        if self._json_columns is None:
            self._json_columns = [c for c in json_columns(part) if normal_name(c.path[0]) not in self._unwanted]
        ways = json_ways(part, [column for column in self._json_columns if column.path[0] in part])
        return {name: self._cells(way) for name, way in ways.items()}

    def _cells(self, part: Part) -> Cells:
        columns = columns_of(part)
        wanted = [c for c in columns if not self._unwanted or normal_name(c.name) not in self._unwanted]
        with own_settings(len(part) * len(columns)):
            return read_cells(part, resolve(self._device, part), wanted or columns)

    def add(self, part: Sample) -> None:
        """Adds rows that follow those so far."""
        for name in sorted(part.others.keys() - self._others.keys()):  # So far, it has made no difference.
            other = self._others[name] = copy(self)
            other._held, other._others = list(self._held), {}
        for name, other in self._others.items():
            cells = part.others.get(name, part.cells)
            if not other._held or cells.labels == other._held[0].labels:
                other.add(Sample(cells, part.rows, part.columns))
        cells = replace(part.cells, row_numbers=part.cells.row_numbers + self.rows)
        self.rows, self._columns = self.rows + part.rows, part.columns
        if self._greatest_hash is not None:
            cells = cells.take((cells.row_hashes <= self._greatest_hash).nonzero()[:, 0])
        self._held.append(cells)
        if len(self._held) > 1 and sum(map(len, self._held)) > 1.25 * self._most_rows():
            self._held = [self._distinct()]
            if len(self._held[0]) == self._most_rows():
                self._greatest_hash = self._held[0].row_hashes[-1]

    def sample(self) -> Sample:
        if not self.rows:
            raise InputError("The table is empty: it has no rows.")
        cells, others = self._distinct(), {name: other._distinct() for name, other in self._others.items()}
        others = {name: other for name, other in others.items() if not other.row_hashes.equal(cells.row_hashes)}
        return Sample(cells, self.rows, self._columns, others)

    def _distinct(self) -> Cells:
        with own_settings(sum(part.codes.numel() for part in self._held)):
            return joined(self._held).distinct(self._most_rows())

    def _most_rows(self) -> int:
        return max(LEAST_ROWS, min(MOST_ROWS, MOST_CELLS // len(self._held[0].columns)))


def _convertible(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, in whose Arrow columns each cell that Python cannot hold is missing."""
    places = [place for place, dtype in enumerate(rows.dtypes) if isinstance(dtype, pd.ArrowDtype)]
    rows = rows.copy(deep=False) if places else rows
    for place in places:
        rows.isetitem(place, pd.arrays.ArrowExtensionArray(convertible(rows.iloc[:, place].array.__arrow_array__())))
    return rows


def read_sample(
    table: object, device: Device = None, without: Iterable[Hashable] = (), *, skipped: dict[str, str] | None = None
) -> Sample:
    """Reads a table or a path once, in bounded memory. The sample then serves any number of keys."""
    builder = SampleBuilder(device, without)
    builder.read(table, skipped)
    return builder.sample()


def ways_of(table: object, skipped: dict[str, str] | None = None) -> Iterator[tuple[Part, dict[str, pd.DataFrame]]]:
    """A table or a file in parts of bounded size, each with the other ways in which the file may have meant it.

    A table may consist of several files or tables. If one of them breaks, the error is raised, unless `skipped` is
    given: then it is noted there, and the others are read.
    """
    if isinstance(table, SameColumns):
        yield from chained({name: ways_of(each, skipped) for name, each in table.tables.items()}, skipped)
    elif isinstance(table, str | os.PathLike):
        yield from read_every_way(table, skipped)
    else:
        whole = as_table(table)
        step = max(1, PART_CELLS // max(1, whole.shape[1]))
        rows = whole.iloc if isinstance(whole, pd.DataFrame) else whole
        yield from ((rows[start : start + step], {}) for start in range(0, len(whole), step))
