"""Asking a generator for candidates, whatever it makes of the request."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..errors import GeneratorError, InputError
from ..tables.containers import row_count, take
from .randomness import global_position
from .replies import Replies
from .stock import Stock

CALL_ROWS = 65_536  # spreads a model's fixed cost per call, against the memory that it needs
RETRY_PAUSES = (0.1, 0.3, 1.0, 3.0)  # seconds, after each network error in a row
_EMPTY_REPLIES = 6  # in a row, before the model counts as dry


class RanDry(GeneratorError):
    """A model that has stopped giving rows."""


class Supply:
    """Candidates from `draw(n)`. Rows that have arrived stay in `stock` through any failure."""

    def __init__(self, draw: Callable[[int], Any], replies: Replies, stock: Stock, call_rows: int) -> None:
        self._draw = draw
        self.replies = replies
        self.stock = stock
        self.call_rows = call_rows
        self._position = 0

    def fill(self, count: int, advance: Callable[[int], object]) -> None:
        """Draw until `count` rows are in stock, telling `advance` of each reply's size."""
        if self._position != global_position():
            self.replies.allow_replay()  # the caller may have reseeded the model on purpose
        empty = 0
        while (missing := count - len(self.stock)) > 0:
            # A model that filters its rows may give none for a small request, so an empty reply enlarges the next.
            rows, received = self._ask(min(share(missing, self.call_rows) * 4**empty, self.call_rows))
            empty = 0 if received else empty + 1
            if empty == _EMPTY_REPLIES:
                raise RanDry(
                    f"The model ran dry: it gave no rows {empty} times in a row, {missing:,} candidates short."
                    " Marking needs more candidates than it keeps, so ask for fewer rows."
                )
            if received:
                self.replies.check(rows, received)
                if received != missing and isinstance(rows, np.ndarray | torch.Tensor):
                    rows = take(rows, np.arange(received))  # the model may fill the same buffer again
                self.stock.add(rows)
                advance(received)
        self._position = global_position()

    def _ask(self, count: int) -> tuple[Any, int]:
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                rows = self._draw(count)
                break
            except StopIteration:
                return None, 0
            except Exception as error:
                if is_out_of_memory(error) and count > 1:
                    self.call_rows = count = count // 2
                elif isinstance(error, OSError) and _may_pass(error) and (pause := next(pauses, None)) is not None:
                    time.sleep(pause)
                else:
                    raise
        try:
            return rows, row_count(rows)
        except InputError as error:
            raise GeneratorError(f"The model's reply cannot be marked. {error}") from None


def share(total: int, most: int) -> int:
    """The size of the first part when `total` is cut evenly into as few parts of at most `most` as will do."""
    parts = -(-total // most)
    return -(-total // parts)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether an error, or one that caused it, is a failed allocation on any device."""
    if error is None:
        return False
    said = isinstance(error, RuntimeError) and any(s in str(error) for s in ("out of memory", "can't allocate memory"))
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError) or is_out_of_memory(error.__cause__)


def _may_pass(error: OSError) -> bool:
    """False for a missing file or a request that the server refused. urllib and requests both raise OSError."""
    status = getattr(error, "code", None) or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status >= 500 or status in (408, 429)
    return not isinstance(error, FileNotFoundError | PermissionError)
