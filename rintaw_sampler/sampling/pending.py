"""A call under way: what it wants, and what it has drawn or marked and not yet handed out."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from ..marking.call import Call
from ..marking.loop import Request, Winners
from ..tables.batch import Batch
from .candidates import Reader
from .supply import Supply

_PROGRESS_DELAY = 2.0  # seconds


@dataclass(eq=False)
class Pending:
    """If the call fails, this is kept for the next one.

    Attributes:
        arguments: all that a retry must have in common with the call. None if it can have no retry.
        call: the marker's side of it, once the model has replied.
        marked: winners that have not been handed out, each with the entries that they fill.
    """

    request: Request
    supply: Supply
    reader: Reader
    arguments: object = None
    call: Call | None = None
    marked: list[tuple[Batch, np.ndarray]] = field(default_factory=list)
    _pickled_arguments: bytes | None = None

    def add(self, winners: Winners) -> None:
        self.marked.append((winners.pool.take(winners.kept), winners.entries))

    def gathered(self) -> tuple[Batch, np.ndarray]:
        """All of `marked` as one batch in the order of its entries, and those entries."""
        batch = Batch.concat([batch for batch, _ in self.marked])
        entries = np.concatenate([entries for _, entries in self.marked])
        if (np.diff(entries) < 0).any():
            batch, entries = batch.take(np.argsort(entries)), np.sort(entries)
        self.marked = [(batch, entries)]
        return batch, entries

    def set_aside(self) -> int:
        """Prepares for a retry. Returns how many entities that could have without drawing any more."""
        self._pickled_arguments = self._pickled()
        if self._pickled_arguments is None:
            return 0
        ready = sum(len(entries) for _, entries in self.marked)
        return ready + int(self.request.places_for(self.supply.buffer.counts).sum())

    def resume(self, failed: Pending) -> None:
        """Takes over what a failed call left, if that had the same arguments. This one may want fewer entities."""
        if failed._pickled_arguments is None or failed._pickled_arguments != self._pickled():
            return
        self.supply.buffer, self.call = failed.supply.buffer, failed.call
        for batch, entries in failed.marked:
            if len(wanted := np.flatnonzero(entries < self.request.count)):
                self.marked.append((batch.take(wanted), entries[wanted]))
                self.request.skip(entries[wanted])

    @contextmanager
    def showing_progress(self, progress: bool | None) -> Iterator[None]:
        """By default, a bar appears if the call is slow and standard error is a terminal or a notebook."""
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if not (is_watched if progress is None else progress):
            yield
            return
        total, delay = self.request.candidates_for(self.request.count), 0 if progress else _PROGRESS_DELAY
        with tqdm(total=total, desc="Sampling", unit=" candidates", unit_scale=True, delay=delay) as bar:
            self.supply.progress_bar = bar
            yield

    def _pickled(self) -> bytes | None:
        """Arguments that cannot be compared share no rows with another call."""
        try:
            return None if self.arguments is None else pickle.dumps(self.arguments)
        except pickle.PicklingError, TypeError, AttributeError:
            return None
