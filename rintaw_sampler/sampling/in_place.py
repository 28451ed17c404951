"""Tournaments that an adapter holds in the middle of a model's own sampling, as `rintaw_sampler.adapter` describes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..marking.entity_marker import EntityMarker
from ..marking.marker import Call
from ..tables.entities import Schema, read_entities


class Tournaments:
    """Those of one call. Each family of tables has its own, and the largest counts towards the release."""

    def __init__(self, marker: EntityMarker) -> None:
        self.ratio, self._marker, self._given = marker.method.candidates, marker, marker.given
        self._calls: list[tuple[Call, Hashable]] = []

    def keep(self, tables: Mapping[Any, Any], relationships: Any, root: Hashable, totals: Mapping[Any, int]) -> Any:
        marker, entities = self._marker, read_entities(tables, Schema.related([root], relationships))
        marker.given, marker.totals = self._given, np.array([totals[name] for name in entities.owners])
        try:
            call = marker.call(totals[root])
            self._calls.append((call, root))
            return entities.take(call.choose(entities, totals[root]).numpy()).unwrapped()
        finally:
            marker.given, marker.totals = self._given + max((call.rows for call, _ in self._calls), default=0), None

    def deliver(self, tables: Mapping[Any, Any], relationships: Any) -> None:
        call, root = max(self._calls, key=lambda pair: pair[0].rows)
        call.deliver(read_entities(tables, Schema.related([root], relationships)), last=True)
