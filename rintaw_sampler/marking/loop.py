"""The draw loop, which cuts a call into even pools and holds a tournament in each."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..tables.batch import Batch
from .call import Call
from .strata import rank_in_stratum


class Source(Protocol):
    """Where candidates come from: a model, or a table that was already generated."""

    def draw_pool(self, quota: np.ndarray) -> AbstractContextManager[tuple[Batch, np.ndarray]]:
        """So many candidates of each stratum if it has them, and the stratum of each. A failure puts them back."""


class Winners(NamedTuple):
    """The outcome of one pool."""

    pool: Batch
    kept: np.ndarray  # the numbers of the winners within the pool
    entries: np.ndarray  # the entry that each winner fills, ascending


class Plan(NamedTuple):
    """What one pool is for."""

    entries: np.ndarray
    places: np.ndarray  # the entities to keep, in each stratum
    quota: np.ndarray  # the candidates to draw, in each stratum


class Request:
    """The entities that a call still wants. An entry is the position of one of them in the result."""

    def __init__(self, count: int, ratio: float, strata: np.ndarray | None = None) -> None:
        """`ratio` candidates compete for each entry. `strata` has a code from 0 for each entry, if they differ."""
        self.count, self._ratio = count, Fraction(ratio).limit_denominator()
        self.strata = np.broadcast_to(0, count) if strata is None else strata
        self.strata_count = 1 if strata is None else int(strata.max(initial=0)) + 1
        self._done = np.zeros(self.strata_count, np.int64)
        self.waiting: Any = range(count)  # It becomes an array only if it has to, since a job may be of any size.

    def candidates_for(self, places: Any) -> Any:
        return -(-places * self._ratio.numerator // self._ratio.denominator)

    def places_for(self, candidates: Any) -> Any:
        return candidates * self._ratio.denominator // self._ratio.numerator

    def skip(self, entries: np.ndarray) -> None:
        """Leaves out entries that a failed call has filled already."""
        self._done += np.bincount(self.strata[entries], minlength=self.strata_count)
        self.waiting = self.waiting[len(entries) :] if self.strata_count == 1 else np.setdiff1d(self.waiting, entries)

    def shuffle(self, random: np.random.Generator) -> None:
        """Sends the entries to the pools at random, so that each pool is like the whole though strata are sorted."""
        if self.strata_count > 1:
            self.waiting = random.permutation(self.waiting)

    def next_pool(self, max_candidates: int) -> Plan:
        """The first of the fewest even pools that would fill the waiting entries."""
        part = self.waiting[: even_part(len(self.waiting), max(self.places_for(max_candidates), 1))]
        entries = np.arange(part.start, part.stop) if isinstance(part, range) else np.sort(part)
        places = np.bincount(self.strata[entries], minlength=self.strata_count)
        quota = self.candidates_for(self._done + places) - self.candidates_for(self._done)
        return Plan(entries, places, np.maximum(quota, places + (places > 0)))

    def advance(self, plan: Plan) -> None:
        self.waiting = self.waiting[len(plan.entries) :]
        self._done += plan.places


def marked_batches(source: Source, request: Request, call: Call, max_candidates: int) -> Iterator[Winners]:
    """Yields the winners of one pool after another, until every entry has had its turn."""
    while len(request.waiting):
        plan = request.next_pool(max_candidates)
        with source.draw_pool(plan.quota) as (pool, strata):
            # A stratum that was met too seldom gives fewer entities, never entities that had no rival.
            drawn = np.bincount(strata, minlength=request.strata_count)
            places = np.where(drawn < plan.quota, np.minimum(plan.places, request.places_for(drawn)), plan.places)
            winners = _tournament(call, pool, strata, places, plan.entries, request) if places.any() else None
        request.advance(plan)
        if winners is not None:
            yield winners


def even_part(total: int, most: int) -> int:
    """The size of the first part when `total` is cut evenly into as few parts of at most `most` as will do."""
    parts = -(-total // most)
    return -(-total // parts)


def _tournament(
    call: Call, pool: Batch, strata: np.ndarray, places: np.ndarray, entries: np.ndarray, request: Request
) -> Winners:
    """Gives each of the entries a winner of its own stratum, as far as there are places."""
    if request.strata_count == 1:
        return Winners(pool, call.choose(pool, places), entries[: places[0]])
    present, codes = np.unique(strata, return_inverse=True)
    kept = call.choose(pool, places[present], codes)
    wanted = request.strata[entries]
    has_place = rank_in_stratum(wanted) < places[wanted]
    kept[np.argsort(wanted[has_place], kind="stable")] = kept[np.argsort(strata[kept], kind="stable")]
    return Winners(pool, kept, entries[has_place])
