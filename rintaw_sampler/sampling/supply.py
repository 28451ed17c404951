"""The draw loop: asking a generator for candidates, whatever it makes of the request."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tenacity
import torch

from ..adapter import DrawFor
from ..errors import GeneratorError, InputError
from .replies import Replies
from .units import Units

CALL_ROWS = 65_536  # spreads a model's fixed cost per call, against the memory that it needs
FIRST_PAUSE = 0.1  # seconds after a network error; each further pause is three times as long
_TRIES = 5
_EMPTY_REPLIES = 6  # in a row, before the model counts as dry


class RanDry(GeneratorError):
    """A model that has stopped giving rows."""


class Buffer:
    """Candidates that wait for their tournament, each with its stratum."""

    def __init__(self, strata: int, units: Units, random: np.random.Generator) -> None:
        self.units, self._random = units, random
        self._parts: list[tuple[Any, np.ndarray]] = []
        self.counts = np.zeros(strata, np.int64)

    def add(self, candidates: Any, strata: np.ndarray) -> None:
        self._parts.append((candidates, strata))
        self.counts += np.bincount(strata, minlength=len(self.counts))

    def remove(self, quota: np.ndarray) -> tuple[Any, np.ndarray]:
        """Take out up to so many from each stratum. They are chosen at random, since a reply may be sorted."""
        candidates = self.units.concat([candidates for candidates, _ in self._parts])
        strata = np.concatenate([strata for _, strata in self._parts])
        self._parts, self.counts = [], np.maximum(self.counts - quota, 0)
        if not self.counts.any():
            return candidates, strata
        order = self._random.permutation(len(strata))
        inside = rank_in_stratum(strata[order]) < quota[strata[order]]
        self._parts = [(self.units.take(candidates, order[~inside]), strata[order[~inside]])]
        return self.units.take(candidates, order[inside]), strata[order[inside]]


class Supply:
    """Fills a buffer from `draw`. What has arrived stays in the buffer through any failure.

    With `top_up`, a short reply is followed by a request for the rest.
    """

    def __init__(
        self, draw: DrawFor, buffer: Buffer, replies: Replies, batch_size: int | None, *, top_up: bool = True
    ) -> None:
        self.draw, self._top_up = draw, top_up
        self.buffer, self.replies = buffer, replies
        self.call_rows = batch_size or CALL_ROWS
        self.refused = np.zeros_like(buffer.counts)
        """Without `top_up`, the candidates of each stratum that were asked for and did not come."""

    def fill(self, quota: np.ndarray, advance: Callable[[int], object] = lambda _: None) -> None:
        """Draw until the buffer has so many of each stratum, telling `advance` of each reply's size."""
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
                self.replies.check(self.buffer.units.telling_rows(candidates), len(strata))
                self.buffer.add(self.buffer.units.owned(candidates), strata)
                advance(len(strata))
            if not self._top_up:
                self.refused += np.bincount(asked, minlength=len(quota)) - np.bincount(strata, minlength=len(quota))
            empty = empty + 1 if self._missing(quota).sum() == len(wanted) else 0

    def _missing(self, quota: np.ndarray) -> np.ndarray:
        missing: np.ndarray = np.maximum(quota - self.buffer.counts - self.refused, 0)
        return missing

    def _ask(self, asked: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        """The strata asked for, which are fewer if memory ran out; the reply; and its strata."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential(FIRST_PAUSE, exp_base=3),
            stop=tenacity.stop_after_attempt(_TRIES),
            reraise=True,
        )
        while True:
            try:
                return asked, *retrying(self.draw, asked)
            except StopIteration:
                return asked, None, asked[:0]
            except Exception as error:
                if len(asked) == 1 or not _is_out_of_memory(error):
                    raise
                self.call_rows = len(asked) // 2
                asked = asked[: self.call_rows]


def one_stratum(draw: Callable[[int], Any], units: Units) -> DrawFor:
    """`draw(n)` for a call whose candidates all compete with each other."""

    def draw_for(strata: np.ndarray) -> tuple[Any, np.ndarray]:
        reply = read_reply(draw(len(strata)), len(strata), units)
        return reply, np.zeros(units.count(reply), np.int64)

    return draw_for


def read_reply(reply: Any, asked: int, units: Units) -> Any:
    try:
        units.count(reply := units.read(reply, asked))
        return reply
    except InputError as error:
        raise GeneratorError(f"The model's reply cannot be marked. {error}") from None


def even_part(total: int, most: int) -> int:
    """The size of the first part when `total` is cut evenly into as few parts of at most `most` as will do."""
    parts = -(-total // most)
    return -(-total // parts)


def rank_in_stratum(strata: np.ndarray) -> np.ndarray:
    """For each entry, how many before it have the same stratum."""
    order, ranks = np.argsort(strata, kind="stable"), np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return ranks


def _is_out_of_memory(error: BaseException | None) -> bool:
    """Whether an error, or one that caused it, is a failed allocation on any device."""
    if error is None:
        return False
    said = isinstance(error, RuntimeError) and any(s in str(error) for s in ("out of memory", "can't allocate memory"))
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError) or _is_out_of_memory(error.__cause__)


def _may_pass(error: BaseException) -> bool:
    """True for a network error, unless the server refused the request. urllib and requests both raise OSError."""
    if not isinstance(error, OSError) or isinstance(error, FileNotFoundError | PermissionError):
        return False
    status = getattr(error, "code", None) or getattr(getattr(error, "response", None), "status_code", None)
    return not isinstance(status, int) or status >= 500 or status in (408, 429)
