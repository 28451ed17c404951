"""One call's way from candidates to marked rows: even pools, a tournament in each, and what a failure leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from .supply import Supply, even_part, rank_in_stratum

_FIRST_CALL_ROWS = 32_768  # asked for before the table's width, and so the memory per row, is known

Choose = Callable[[Any, int | np.ndarray, np.ndarray | None], np.ndarray]
"""Given a pool, how many to keep, and the pool's strata if it has several, the positions of the winners."""


@dataclass
class Request:
    """The rows that one call wants. An entry is the position of one of them in the result.

    Attributes:
        strata: the stratum of each entry.
        ratio: candidates for each row kept.
        marked: winners that have not been handed out, each with the entries that they fill.
    """

    strata: np.ndarray
    supply: Supply
    ratio: Fraction
    marked: list[tuple[Any, np.ndarray]] = field(default_factory=list)
    _filled: np.ndarray = field(default_factory=lambda: np.arange(0))  # the entries that a failed call has done

    def quota(self, rows: Any) -> Any:
        """The candidates for so many rows."""
        return -(-rows * self.ratio.numerator // self.ratio.denominator)

    def covered(self, candidates: Any) -> Any:
        """The rows that so many candidates are enough for."""
        return candidates * self.ratio.denominator // self.ratio.numerator

    def resume(self, failed: "Request") -> None:
        """Take over the rows that a failed call with the same arguments left. This one may want fewer."""
        self.supply.buffer, units = failed.supply.buffer, failed.supply.buffer.units
        for rows, entries in failed.marked:
            if len(wanted := np.flatnonzero(entries < len(self.strata))):
                self.marked.append((units.take(rows, wanted), entries[wanted]))
                self._filled = np.append(self._filled, entries[wanted])

    def tournaments(
        self,
        choose: Choose,
        pool_limit: Callable[[int], int],
        advance: Callable[[int], object],
        shuffle: np.random.Generator | None,
    ) -> Iterator[None]:
        """Add to `marked` a pool at a time, until every entry has had its turn.

        With `shuffle`, entries go to the pools at random, so that each pool is like the whole though strata are sorted.
        """
        supply, filled = self.supply, self._filled
        waiting: Any = range(len(filled), len(self.strata))
        if len(supply.buffer.counts) > 1:
            waiting = np.setdiff1d(np.arange(len(self.strata)), filled)
            waiting = waiting if shuffle is None else shuffle.permutation(waiting)
        done = np.bincount(self.strata[filled], minlength=len(supply.buffer.counts))

        def next_pool(most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """Its entries, and for each stratum the rows to keep and the candidates to draw."""
            part = waiting[: even_part(len(waiting), max(self.covered(most), 1))]
            entries = np.arange(part.start, part.stop) if isinstance(part, range) else np.sort(part)
            keep = np.bincount(self.strata[entries], minlength=len(done))
            return entries, keep, np.maximum(self.quota(done + keep) - self.quota(done), keep + (keep > 0))

        while len(waiting):
            if supply.replies.columns is None:
                supply.fill(next_pool(min(_FIRST_CALL_ROWS, supply.call_rows))[2], advance)
            entries, keep, quota = next_pool(pool_limit(supply.replies.columns or 1))
            supply.fill(quota, advance)
            supply.refused[:] = 0
            # A stratum that was met too seldom gives fewer rows, never rows that had no rival.
            met = np.where(supply.buffer.counts < quota, np.minimum(keep, self.covered(supply.buffer.counts)), keep)
            if met.any():
                self._tournament(entries, met, quota, choose)
            waiting, done = waiting[len(entries) :], done + keep
            yield

    def _tournament(self, entries: np.ndarray, keep: np.ndarray, quota: np.ndarray, choose: Choose) -> None:
        buffer = self.supply.buffer
        pool, strata = buffer.remove(quota)
        try:
            if len(keep) == 1:
                winners, entries = choose(pool, int(keep[0]), None), entries[: keep[0]]
            else:
                present, codes = np.unique(strata, return_inverse=True)
                winners = choose(pool, keep[present], codes)
                entries = entries[rank_in_stratum(self.strata[entries]) < keep[self.strata[entries]]]
                winners[np.argsort(self.strata[entries], kind="stable")] = winners[
                    np.argsort(strata[winners], kind="stable")
                ]
            self.marked.append((buffer.units.take(pool, winners), entries))
        except BaseException:
            buffer.add(pool, strata)
            raise

    def gathered(self) -> tuple[Any, np.ndarray]:
        """All of `marked` as one table in the order of its entries, and those entries."""
        units, entries = self.supply.buffer.units, np.concatenate([entries for _, entries in self.marked])
        rows = units.concat([rows for rows, _ in self.marked])
        if (np.diff(entries) < 0).any():
            rows, entries = units.take(rows, np.argsort(entries)), np.sort(entries)
        self.marked = [(rows, entries)]
        return rows, entries
