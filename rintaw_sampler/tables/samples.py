"""All that a detector reads of one table: its rows and, if it holds sequences, their steps."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..files.sources import is_stream
from ..format.cells import Cells, Column
from ..format.steps import MOST_COLUMNS, previous_rows, steps
from ..format.values import normal_name
from ..support.devices import CPU, Device, resolve
from .cells import read_cells
from .columns import columns_of
from .containers import as_frame
from .sample import Part, Sample, SampleBuilder, ways_of

# Only the first so many rows are read as sequences. A mark shows long before that.
MAX_SEQUENCE_ROWS = 1 << 18


class OrderedRows(NamedTuple):
    """The first rows of a table of sequences, in their order: each [rows]."""

    hashes: np.ndarray  # These are the rows' hashes in the table's sample.
    sequences: np.ndarray  # Rows of one sequence have the same number.


@dataclass(frozen=True, eq=False)
class TableSamples:
    """One table, as a detector reads it. The columns that name its sequences are left out of the samples."""

    rows: Sample
    steps: Sample | None = None
    ordered: OrderedRows | None = None  # It is None unless the table has the columns that name its sequences.
    source: object = None  # This is the table or its path, if that can be read again.


class SamplesBuilder:
    """Takes a table part by part."""

    def __init__(self, device: Device, entity: Sequence[Hashable], without: Sequence[Hashable]) -> None:
        self._device = device
        self._entity = entity
        self._unwanted = {normal_name(name) for name in (*without, *entity)}
        self._rows = SampleBuilder(device, (*without, *entity))
        self._steps = SampleBuilder(device)
        self._ordered: list[OrderedRows] = []
        self._source: object = None

    def read(self, table: object, skipped: dict[str, str] | None = None) -> SamplesBuilder:
        """Adds the rows of a table or a path. `skipped` is as for `ways_of`."""
        is_pipe = isinstance(table, str | os.PathLike) and is_stream(os.fspath(table))
        self._source = None if is_pipe or self._rows.rows else table
        for part, others in ways_of(table, skipped):
            self._rows.read_part(part, others)
            if self._entity and len(part) and self._room > 0:
                self._read_sequences(part)
        return self

    def add(self, later: TableSamples) -> None:
        """Adds what another builder has read."""
        self._source = None
        self._rows.add(later.rows)
        if later.ordered is not None and self._room > 0:
            self._ordered.append(later.ordered)
            if later.steps is not None:
                self._steps.add(later.steps)

    def samples(self) -> TableSamples | None:
        """None stands for a table with no rows."""
        if not self._rows.rows:
            return None
        ordered = OrderedRows(*map(np.concatenate, zip(*self._ordered, strict=True))) if self._ordered else None
        stepped = self._steps.sample() if self._steps.rows else None
        return TableSamples(self._rows.sample(), stepped, ordered, self._source)

    @property
    def _room(self) -> int:
        return MAX_SEQUENCE_ROWS - sum(len(each.hashes) for each in self._ordered)

    def _read_sequences(self, part: Part) -> None:
        frame = as_frame(part).head(self._room)
        ids = sequence_ids(frame, self._entity)
        columns = [column for column in columns_of(frame) if normal_name(column.name) not in self._unwanted]
        if ids is None or not columns:
            return
        self._ordered.append(OrderedRows(read_cells(frame, CPU, columns).row_hashes.numpy(), ids))
        if len(columns) <= MOST_COLUMNS:
            stepped = _step_cells(frame, columns, ids, resolve(self._device, part))
            self._steps.add(Sample(stepped, len(stepped), len(stepped.columns)))


def sequence_ids(frame: pd.DataFrame, entity: Sequence[Hashable]) -> np.ndarray | None:
    """A hash of the columns that name each row's sequence, or None if the table lacks any of them."""
    wanted = {normal_name(name) for name in entity}
    ids = [column for column in columns_of(frame) if normal_name(column.name) in wanted]
    if not wanted or len(ids) < len(wanted):
        return None
    hashes: np.ndarray = pd.util.hash_pandas_object(frame.iloc[:, [each.place for each in ids]], index=False).to_numpy()
    return hashes


def _step_cells(frame: pd.DataFrame, columns: list[Column], ids: np.ndarray, device: Device) -> Cells:
    stepped, lagged = steps(frame, columns, previous_rows(ids), np.arange(len(frame)))
    return read_cells(stepped, resolve(device), lagged)
