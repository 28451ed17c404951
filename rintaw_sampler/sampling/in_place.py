"""Tournaments that an adapter holds in the middle of a model's own sampling, as `rintaw_sampler.adapter` describes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..marking.call import Call
from ..marking.marker import Marker
from ..tables.batch import Batch
from ..tables.entities import Schema


class Tournaments:
    """Those of one call. Each family of tables has its own, and the largest is checked."""

    def __init__(self, marker: Marker) -> None:
        self.ratio, self._marker = marker.config.method.candidates, marker
        self._calls: dict[Hashable, Call] = {}  # by root table

    def keep(self, tables: Mapping[Any, Any], relationships: Any, root: Hashable, totals: Mapping[Any, int]) -> Any:
        pool = Batch.read(tables, Schema.related([root], relationships))
        call = self._calls[root] = Call(self._marker, totals[root])
        kept = call.choose(pool, totals[root], totals=np.array([totals[name] for name in pool.owners]))
        return pool.take(kept).unwrap()

    def deliver(self, tables: Mapping[Any, Any], relationships: Any) -> None:
        root = max(self._calls, key=lambda name: self._calls[name].count)
        batch = Batch.read(tables, Schema.related([root], relationships))
        self._calls[root].deliver(batch, last=True)
        for name, call in self._calls.items():
            if name != root and call.recording is not None:
                call.recording.deliver(batch)
            # No check ends the run of a lesser family, which would otherwise keep one polarity for all of its calls.
            if call.run is not self._calls[root].run and call.run.asked >= call.run.size:
                call.run.is_checked = True
