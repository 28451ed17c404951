"""Puts one request's pools before the marker, and shows the progress."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..adapter import Adapter
from ..errors import TooLittleVariety
from ..marking.marker import Call, Marker
from ..marking.pools import SMALLEST_POOL_LIMIT
from ..tables.containers import as_table
from ..tables.entities import Entities
from .request import Request
from .settings import Settings

_PROGRESS_DELAY = 2.0  # seconds


@dataclass(frozen=True, eq=False)
class Rounds:
    """The tournaments of one call. `job` numbers all the rows of a job that the call is part of."""

    request: Request
    marker: Marker
    adapter: Adapter
    settings: Settings
    job: range | None

    def play(self, shuffle: np.random.Generator | None) -> Iterator[None]:
        """Adds a pool's winners to the request at each step."""
        request, shown = self.request, self.settings.progress
        if not (_is_watched() if shown is None else shown):
            yield from request.tournaments(self._choose, self._pool_limit, lambda _: None, shuffle)
            return
        with tqdm(
            total=request.quota(len(request.strata)),
            desc="Sampling",
            unit=" candidates",
            unit_scale=True,
            delay=0 if shown else _PROGRESS_DELAY,
        ) as bar:
            yield from request.tournaments(self._choose, self._pool_limit, bar.update, shuffle)

    def deliver(self, rows: Any, *, last: bool) -> None:
        """Has finished rows checked, as the user will get them."""
        self._call.deliver(self.request.supply.buffer.units.to_check(rows), last=last)

    @cached_property
    def _call(self) -> Call:
        """The marker's call, begun when it is first needed: by then the model has shown whether it was reseeded."""
        marker, given = self.marker, self.marker.given
        if (earlier := self.request.supply.replies.repeats) is not None:
            # Rows that come again are marked as they were then, and must not pass for a lack of variety.
            marker.reset()
            marker.given = earlier
        call = marker.call(len(self.request.strata), self.job)
        marker.given = given
        return call

    def _choose(self, pool: Any, keep: int | np.ndarray, strata: np.ndarray | None) -> np.ndarray:
        return self._call.choose(self._scored(pool), keep, strata).cpu().numpy()

    def _pool_limit(self, columns: int) -> int:
        limit = self.marker.pool_rows(columns)
        return min(limit, max(self.settings.batch_size or limit, SMALLEST_POOL_LIMIT))

    def _scored(self, pool: Any) -> Any:
        """The pool less the adapter's added columns. Those in `ignore` are blank, as the marker expects them."""
        added = set(map(str, self.adapter.added_columns()))  # SDV turns integer names into text
        if isinstance(pool, Entities):
            return pool.with_added(added)
        table = as_table(pool)
        if not (added and isinstance(table, pd.DataFrame)):
            return table
        table = table.drop(columns=[name for name in table.columns if str(name) in added])
        if table.shape[1] == 0:
            raise TooLittleVariety("The model has no columns but keys and personal data, so nothing can carry a mark.")
        return table.assign(**{str(name): 0 for name in self.settings.ignore if str(name) in added})


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, and not a log."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
