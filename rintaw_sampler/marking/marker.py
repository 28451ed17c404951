"""What marking keeps from one call to the next: the key, the random state and the statistics of the candidates."""

import math
import sys
from collections.abc import Hashable, Sequence

import numpy as np
import torch

from ..format.cells import Column
from ..format.keyed import KeyedCells, keyed
from ..format.signs import channel_signs
from ..key import Key, require_key
from ..methods.method import Method, Strength
from ..support.devices import CPU, resolve, seeded_generator
from ..tables.batch import Table
from ..tables.cells import read_cells
from .config import MarkConfig
from .history import History
from .pools import pool_limit
from .run import MIN_DETECTABLE, SHARED_RUN_SIZE, Job, Run
from .strata import Apportioner

# A table's rows and its steps may each be scored with the ignored columns and without. Older columns are forgotten.
MAX_HISTORIES = 4


class Marker:
    """The state that the calls of one sampler share. A `Call` marks with it."""

    def __init__(self, key: Key, config: MarkConfig, job: Job | None = None) -> None:
        """The record that `config` names must have been begun."""
        self.owner_key, self.config = require_key(key), config
        self.key = config.marking_key(key)
        self.job = job
        self.record = config.open_record(key)
        self.max_pool_rows = sys.maxsize  # It falls when memory runs out.
        self.reset()

    def reset(self) -> None:
        """Goes back to the start of the random seed, and forgets the model."""
        self.random = np.random.default_rng(self.config.seed)
        self.forget_model()

    def forget_model(self) -> None:
        """Drops the statistics of the candidates, as after a refit."""
        self._histories: dict[Hashable, dict[object, History]] = {}
        self._shared_run: Run | None = None
        self.least_passed = math.inf  # This is the size of the smallest run that has passed the check.
        self.was_unlucky = False  # The last run failed the check, though the model is known to be varied enough.
        self.apportioner = Apportioner()
        self.latest: History | None = None
        """That of the last pool, if its entities were single rows."""
        self.marks_ignored: bool | None = None
        """Whether the ignored columns would hide the mark if they stayed. None until a large pool has shown it."""

    def run_for(self, count: int) -> Run:
        """The run that a call for so many entities belongs to."""
        self.was_unlucky = False
        is_small = count < MIN_DETECTABLE
        if is_small and self._shared_run is not None and not self._shared_run.is_checked:
            return self._shared_run
        size = SHARED_RUN_SIZE if is_small else count
        signs = channel_signs(self.key, self.config.recipient, CPU)
        name, release_rows = (b"", size) if self.job is None else self.job
        run = Run(size, release_rows, is_small, signs, name)
        if is_small:
            self._shared_run = run
        return run

    def has_passed(self, run: Run) -> bool:
        """Whether the model has already shown enough variety for a run like this one."""
        return run.size >= self.least_passed

    def history(self, table: Hashable, columns: Sequence[Column], method: Method) -> History:
        """What is known of the candidates in a table with these columns."""
        histories, kind = self._histories.setdefault(table, {}), (frozenset(column.label for column in columns), method)
        history = histories.pop(kind, None) or History(method)
        histories[kind] = history
        if len(histories) > MAX_HISTORIES:
            del histories[next(iter(histories))]
        return history

    @property
    def strength(self) -> Strength | None:
        """How strongly the last pool of single rows was marked, if the method has such a notion."""
        return None if self.latest is None else self.latest.scorer.strength

    @property
    def reference(self) -> KeyedCells | None:
        """Recent candidates, if they were single rows. They were made without the key."""
        return None if self.latest is None or self.latest.survey is None else self.latest.survey.cells.distinct()

    def pool_rows(self, columns: int, table: object = None) -> int:
        """The most candidates that one pool should hold, on the device where such a table would be scored."""
        return min(self.max_pool_rows, pool_limit(columns, resolve(self.config.device, table)))

    def cells(self, table: Table, columns: Sequence[Column]) -> KeyedCells:
        """Some columns of a table, on the device where they are scored."""
        return keyed(read_cells(table, resolve(self.config.device, table), columns), self.key)

    def generator(self, device: torch.device) -> torch.Generator:
        """A new generator for torch, seeded from `random`."""
        return seeded_generator(self.random, device)
