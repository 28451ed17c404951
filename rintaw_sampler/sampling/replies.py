"""Checks on what a generator sends back."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import GeneratorError
from ..tables.batch import Batch
from ..tables.containers import as_frame, first_rows, is_sequence_array, row_count
from .randomness import global_position

_HEAD = 32  # rows by which a reply is recognised
_TELLING = 16  # so many distinct rows do not come twice, in the same order, by chance
_REMEMBERED = 4096  # replies; the longest cycle that is noticed
_SAME_IN_A_ROW = 256  # replies too small to be telling; a generator with any variety breaks such a run


class Replies:
    """Raises when a generator changes its container or columns, or replays a batch."""

    def __init__(self, ignore: Sequence[Hashable]) -> None:
        self._ignore = ignore
        self._first: tuple[str, set[Hashable], set[Hashable]] | None = None
        self._seen: dict[int, None] = {}  # each batch's signature, with the oldest first
        self._excused: set[int] = set()  # those seen before the caller could last have reseeded the model
        self.repeats = False
        """Whether the call repeats an earlier one."""
        self._last, self._run = 0, 0
        self._counters: set[Hashable] = set()
        self.columns: int | None = None
        """The table's width, once the call has had a reply."""
        self._position = 0

    def begin_call(self, *, may_replay: bool) -> None:
        """A new call may have other columns. It may repeat an earlier one if the caller has reseeded the model."""
        self._first = self.columns = None
        self.repeats = False
        if self._is_watching and (may_replay or self._position != global_position()):
            self._excused, self._run = set(self._seen), 0

    def end_draws(self) -> None:
        if self._is_watching:
            self._position = global_position()

    @property
    def _is_watching(self) -> bool:
        """Whether there is a reply that a later one could be blamed for repeating."""
        return bool(self._seen or self._run)

    def check(self, reply: Batch) -> None:
        rows, count = _telling_rows(reply), len(reply)
        if not row_count(rows):  # entities may have no rows
            self.columns = self.columns or 1
            return
        head = as_frame(first_rows(rows, _HEAD))
        self._check_layout(rows, head)
        self.columns = head.shape[1]
        if self._ignore:
            head = head.loc[:, ~head.columns.isin(self._ignore)]
        was_watching = self._is_watching
        self._check_replay([repr(row) for row in head.to_numpy(object).tolist()], count)
        if not was_watching:
            self.end_draws()
        self._warn_of_restarts(head)

    def _check_layout(self, rows: Any, head: pd.DataFrame) -> None:
        container, present = type(rows).__name__, set(head.columns)
        certain = present
        if isinstance(rows, list) and isinstance(rows[0], dict):  # a record may leave out its missing values
            certain = set(head.columns[head.notna().all()]) if len(head) == _HEAD else set()
            present = set().union(*(record for record in rows if isinstance(record, dict)))
            present |= certain if len(head) == _HEAD or self._first is None else self._first[2]
        if self._first is None or (certain and not self._first[2]):
            self._first = container, present, certain
        if container != self._first[0]:
            raise GeneratorError(f"The model returned a {self._first[0]} and then a {container}. Make it keep to one.")
        if changed := (certain - self._first[1]) | (self._first[2] - present):
            names = ", ".join(sorted(map(repr, changed))[:5])
            raise GeneratorError(f"The model's columns changed between batches ({names}). Make it keep one layout.")

    def _check_replay(self, head: list[str], count: int) -> None:
        signature = hash(tuple(head))
        self._run = self._run + 1 if signature == self._last and count <= _HEAD else 0
        self._last = signature
        if (signature in self._seen and signature not in self._excused) or self._run >= _SAME_IN_A_ROW:
            raise GeneratorError(
                "The model replayed a batch that it had already returned. Do not reseed or reload it for each call;"
                " for repeatable output, pass seed= to WatermarkedSampler."
            )
        if len(set(head)) >= _TELLING:
            self.repeats |= signature in self._excused
            self._excused.discard(signature)
            self._seen.setdefault(signature)
            if len(self._seen) > _REMEMBERED:
                del self._seen[next(iter(self._seen))]

    def _warn_of_restarts(self, head: pd.DataFrame) -> None:
        if len(head) < _TELLING:
            return
        whole = head.select_dtypes("integer").dropna(axis=1)
        counting = (np.diff(whole.to_numpy(np.int64), axis=0) == 1).all(axis=0)
        counters = {(name, column.iloc[0]) for name, column in whole.loc[:, counting].items()}
        for name, _ in counters & self._counters:
            warnings.warn(
                f"The model restarts its numbering of {name!r} in every batch, so numbers repeat."
                f" Pass ignore=[{name!r}], and renumber the column afterwards.",
                stacklevel=2,
            )
        self._counters = set(counters)


def _telling_rows(reply: Batch) -> Any:
    """Rows by which a reply can be told from another."""
    if is_sequence_array(reply.content):
        return reply.content.reshape(len(reply), -1)
    if reply.entities is None:
        return reply.content
    table = max(map(reply.entities.without_ids, reply.owners), key=lambda each: each.shape[1])
    return table.iloc[:: max(1, len(table) // _HEAD)] if table.size else table.head(0)
