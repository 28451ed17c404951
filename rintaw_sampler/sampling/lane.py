"""From candidates to marked rows: even pools, the reserve for small calls, and what is kept through a failure."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..errors import InputError, TooLittleVariety
from ..tables.containers import take
from .stock import Stock
from .supply import RanDry, Supply, share

if TYPE_CHECKING:
    from .stream import Stream

MIN_POOL = 1024
EXACT_FROM = 1000  # a call for this many rows draws its own candidates and leaves the reserve alone
_FIRST_CALL_ROWS = 32_768  # asked for before the table's width, and so the memory per row, is known
_PROGRESS_DELAY = 2.0  # seconds


class Lane:
    """The rows drawn under one set of the model's options."""

    def __init__(self, stream: "Stream", supply: Supply) -> None:
        self._stream = stream
        self._supply = supply
        self._reserve = Stock(stream.shuffle)  # marked rows
        self.interrupted = False
        """Whether a call has failed, so that the next, of any size, should use the rows that it left."""

    def marked(self, n: int) -> Iterator[Any]:
        """At least one table, and n marked rows in all."""
        reserve = self._reserve
        served = min(n, len(reserve)) if n < EXACT_FROM or self.interrupted else 0
        self.interrupted &= served < len(reserve)
        if served or (n == 0 and len(reserve)):
            yield reserve.remove(served)
            if served == n:
                return
        yield from self._drawn(n - served)

    def keep_for_retry(self, marked: list[Any], error: BaseException) -> None:
        """Put back the rows of a call that failed, and say so in its error."""
        self.interrupted = True
        for rows in marked:
            self._reserve.add(rows)
        waiting = len(self._supply.stock)
        ready = len(self._reserve) + (waiting // self._stream.ratio if waiting >= MIN_POOL else 0)
        if ready and not isinstance(error, InputError):
            error.add_note(f"The rows drawn so far are kept: the next call uses them, and they cover {ready:,} rows.")

    def _drawn(self, n: int) -> Iterator[Any]:
        ratio, shown = self._stream.ratio, self._stream.settings.progress
        candidates = max(math.ceil(ratio * n), MIN_POOL)
        with tqdm(
            total=candidates,
            desc="Sampling",
            unit=" candidates",
            unit_scale=True,
            disable=not (_is_watched() if shown is None else shown),
            delay=0 if shown else _PROGRESS_DELAY,
        ) as bar:
            while candidates:
                try:
                    size = self._fill_pool(candidates, bar.update)
                except RanDry:  # a small call can do without a full pool
                    size = candidates = len(self._supply.stock)
                    if size < ratio * max(n, 1):
                        raise
                keep = max(n, candidates // ratio) * size // candidates
                kept = self._tournament(size, keep)
                if keep > n:
                    self._reserve.add(kept)
                    kept = self._reserve.remove(n)
                candidates, n = candidates - size, n - keep
                yield kept

    def _fill_pool(self, candidates: int, advance: Callable[[int], object]) -> int:
        """Stock the next of the even pools that make up `candidates`, and return its size."""
        supply = self._supply
        if supply.replies.columns is None:
            supply.fill(share(candidates, min(_FIRST_CALL_ROWS, supply.call_rows)), advance)
        size = share(candidates, self._stream.pool_limit(supply.replies.columns or 1))
        supply.fill(size, advance)
        return size

    def _tournament(self, size: int, keep: int) -> Any:
        pool = self._supply.stock.remove(size)
        try:
            return take(pool, self._stream.choose(pool, keep))
        except TooLittleVariety:
            raise
        except BaseException:
            self._supply.stock.add(pool)
            raise


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, and not a log."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
