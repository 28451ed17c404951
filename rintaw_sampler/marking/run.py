"""A run: the entities that have one polarity and are checked together. It is one call, or a series of small calls."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.noise_signs import pool_digest
from ..format.polarity import NO_POLARITY, run_polarity
from ..record.folder import Part
from ..support.devices import CPU
from ..tables.batch import Batch
from ..tables.entities.entities import ONLY_TABLE
from ..tables.entities.ids import UsedIds
from ..tables.sample import MOST_CELLS, SampleBuilder

MIN_DETECTABLE = 200  # Fewer marked entities may not be found on their own, so a call for fewer is small.
SHARED_RUN_SIZE = 1000  # Small calls share a run until it has so many entities.

Columns = tuple[Hashable, ...]


class Unchecked:
    """Copies of entities that have been handed out, and that wait for the rest of their run to be checked with it."""

    def __init__(self, forms: list[Columns]) -> None:
        """`forms` has an entry for each way in which they must be found: the columns that are then left out."""
        self.forms = forms
        self.count = 0
        self._batches: list[Batch] = []
        self._cells = 0
        self._samples: dict[Columns, SampleBuilder] = {}

    def add(self, batch: Batch) -> None:
        """Entities with other tables or columns than those before them take their place."""
        if batch.entities is None:
            held = Batch(batch.frames[ONLY_TABLE].copy())
        else:
            frames = {name: frame.copy() for name, frame in batch.frames.items()}
            held = Batch(replace(batch.entities, tables=frames))
        if self._batches and _layout(held) != _layout(self._batches[-1]):
            self._batches, self._cells, self.count = [], 0, 0
        self._batches.append(held)
        self._cells += sum(math.prod(table.shape) for table in held.tables.values())
        self.count += len(batch)
        if self.is_full and batch.entities is None:
            self._reduce_to_samples()

    @property
    def is_full(self) -> bool:
        """Whether no more can be held. One table without keys never fills, as a sample of its rows stands for it."""
        return self._cells > MOST_CELLS

    def source(self, without: Columns) -> object:
        """All that has been added, as a detector takes it."""
        if self._samples:
            self._reduce_to_samples()
            return self._samples[without].sample()
        return Batch.concat(self._batches, is_released=False).apart_from(UsedIds(is_released=False)).tables

    def _reduce_to_samples(self) -> None:
        if self._batches:
            rows = Batch.concat(self._batches).unwrap()
            for without in self.forms:
                self._samples.setdefault(without, SampleBuilder(CPU, without)).read(rows)
        self._batches, self._cells = [], 0


class Job(NamedTuple):
    """A run that is split into shards, which are marked apart."""

    name: bytes
    size: int


@dataclass(eq=False)
class Run:
    """The state of a run, or of one call's part of a job.

    Attributes:
        size: how many entities it is to hold. They are checked together.
        release_rows: the number of entities that the mark must suit, which is the job's if there is one.
        is_shared: whether it is a series of small calls.
        signs: what the recipient's name multiplies each channel's signs by: [CHANNELS].
        name: that of the job, or else the digest of the first pool. Other candidates so get another polarity.
        polarity: it follows from the key and the name.
        asked: how many entities its calls have asked for so far.
        parts: its pools in the record.
        unchecked: what it has handed out, while that is in doubt.
        is_checked: whether the detector has had its say.
    """

    size: int
    release_rows: int
    is_shared: bool
    signs: Tensor
    name: bytes = b""
    polarity: int = NO_POLARITY
    asked: int = 0
    parts: list[Part] = field(default_factory=list)
    unchecked: Unchecked | None = None
    is_checked: bool = False

    def begin(self, first_pool: KeyedCells) -> None:
        """Settles the polarity, unless an earlier pool has."""
        if self.polarity == NO_POLARITY:
            self.name = self.name or bytes.fromhex(pool_digest(first_pool))
            self.polarity = run_polarity(first_pool.key, self.name)


def _layout(batch: Batch) -> object:
    columns = {name: set(frame.columns) for name, frame in batch.frames.items()}
    return columns, None if batch.entities is None else batch.entities.layout
