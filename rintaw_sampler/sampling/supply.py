"""Asking a generator for candidates, whatever it makes of the request."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import GeneratorError
from ..marking.loop import even_part
from ..tables.batch import Batch
from .replies import Replies
from .retrying import is_out_of_memory, retried

CALL_ROWS = 65_536  # spreads a model's fixed cost per call, against the memory that it needs
_EMPTY_REPLIES = 6  # in a row, before the model counts as dry

Draw = Callable[[np.ndarray], tuple[Batch, np.ndarray]]
"""Given a stratum for each candidate that is wanted, returns candidates and the stratum of each."""


class RanDry(GeneratorError):
    """A model that has stopped giving rows."""


class Buffer:
    """Candidates that wait for their tournament, each with its stratum."""

    def __init__(self, strata_count: int, random: np.random.Generator) -> None:
        self.counts = np.zeros(strata_count, np.int64)
        self._random = random
        self._arrived: list[tuple[Batch, np.ndarray]] = []
        # Candidates that are left over stay in one stock, from which any number of pools are taken without copying it.
        self._stock: Batch | None = None
        self._order = np.arange(0)  # the stock's positions, by stratum and otherwise at random
        self._starts = self.counts.copy()  # where each stratum's remaining candidates begin in that order
        self._stocked = self.counts.copy()  # how many remain of each

    def add(self, candidates: Batch, strata: np.ndarray) -> None:
        self._arrived.append((candidates, strata))
        self.counts = self.counts + np.bincount(strata, minlength=len(self.counts))

    def remove(self, quota: np.ndarray) -> tuple[Batch, np.ndarray]:
        """Takes out up to so many from each stratum. They are chosen at random, since a reply may be sorted."""
        taken = np.minimum(quota, self.counts)
        if self._arrived:
            parts = [self._from_stock(self._stocked), *self._arrived] if self._stocked.any() else self._arrived
            candidates = Batch.concat([batch for batch, _ in parts])
            strata = np.concatenate([strata for _, strata in parts])
            self._arrived, self._stock = [], None
            if (taken == self.counts).all():
                self.counts = self.counts - taken
                return candidates, strata
            shuffled = self._random.permutation(len(strata))
            self._stock, self._order = candidates, shuffled[np.argsort(strata[shuffled], kind="stable")]
            self._starts, self._stocked = self.counts.cumsum() - self.counts, self.counts
        self.counts = self.counts - taken
        return self._from_stock(taken)

    def _from_stock(self, counts: np.ndarray) -> tuple[Batch, np.ndarray]:
        strata = np.repeat(np.arange(len(counts)), counts)
        if self._stock is None:
            return Batch([]), strata
        within = np.arange(len(strata)) - (counts.cumsum() - counts)[strata]
        positions = self._order[self._starts[strata] + within]
        self._starts, self._stocked = self._starts + counts, self._stocked - counts
        return self._stock.take(positions), strata


class Supply:
    """Fills a buffer from a model, and deals pools from it. What has arrived stays in the buffer through any failure.

    With `top_up`, a short reply is followed by a request for the rest.
    """

    def __init__(
        self, draw: Draw, buffer: Buffer, replies: Replies, batch_size: int | None, *, top_up: bool = True
    ) -> None:
        self.draw, self._top_up = draw, top_up
        self.buffer, self._replies = buffer, replies
        self.call_rows = batch_size or CALL_ROWS
        self.progress_bar: Any = None
        # Without `top_up`, the candidates of each stratum that were asked for and did not come.
        self._refused = np.zeros_like(buffer.counts)

    @contextmanager
    def draw_pool(self, quota: np.ndarray) -> Iterator[tuple[Batch, np.ndarray]]:
        """So many candidates of each stratum if the model gives them, and the stratum of each."""
        self.fill(quota)
        self._refused[:] = 0
        pool, strata = self.buffer.remove(quota)
        try:
            yield pool, strata
        except BaseException:
            self.buffer.add(pool, strata)
            raise

    def fill(self, quota: np.ndarray) -> None:
        """Draws until the buffer has so many of each stratum."""
        empty = 0
        while (missing := self._missing(quota)).any():
            wanted = np.repeat(np.arange(len(missing)), missing)
            if empty == _EMPTY_REPLIES:
                raise RanDry(
                    f"The model ran dry: it gave no rows {empty} times in a row, {len(wanted):,} candidates short."
                    " Marking needs more candidates than it keeps, so ask for fewer rows."
                )
            # A model that filters its rows may give none for a small request, so an empty reply enlarges the next.
            count = min(even_part(len(wanted), self.call_rows) * 4**empty, self.call_rows)
            asked, candidates, strata = self._ask(np.resize(wanted, count))
            if len(strata):
                self._replies.check(candidates)
                self.buffer.add(candidates.copy(), strata)
                if self.progress_bar is not None:
                    self.progress_bar.update(len(strata))
            if not self._top_up:
                self._refused += np.bincount(asked, minlength=len(quota)) - np.bincount(strata, minlength=len(quota))
            empty = empty + 1 if self._missing(quota).sum() == len(wanted) else 0

    def _missing(self, quota: np.ndarray) -> np.ndarray:
        missing: np.ndarray = np.maximum(quota - self.buffer.counts - self._refused, 0)
        return missing

    def _ask(self, asked: np.ndarray) -> tuple[np.ndarray, Batch, np.ndarray]:
        """The strata asked for, which are fewer if memory ran out; the reply; and its strata."""
        while True:
            try:
                return asked, *retried(self.draw, asked)
            except StopIteration:
                return asked, Batch([]), asked[:0]
            except Exception as error:
                if len(asked) == 1 or not is_out_of_memory(error):
                    raise
                self.call_rows = len(asked) // 2
                asked = asked[: self.call_rows]
