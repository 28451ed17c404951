"""Puts marked entities to the detector before they are handed out, as `check` does for rows."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..detection.detector import DEFAULT_ALPHA, Detector
from ..detection.keyed_readings import CONCLUSIVE
from ..detection.recipients import hashed_names
from ..errors import InputError, TooLittleVariety
from ..support.devices import CPU
from ..tables.entities import Entities, joined
from ..tables.entities.ids import UsedIds
from .check import FEWEST_ROWS, QUICK_ROWS, SAFE_P, SMALL_CALL_ROWS, Check, Settings, warn

MOST_CHECKED = 1 << 21  # rows of one call that are held for the check


class EntityCheck(Check):
    """Checks the entities of one call. Those of small calls wait in `earlier` until there are enough."""

    def __init__(self, marker: Settings, rows: int, earlier: list[Entities]) -> None:
        super().__init__(marker, rows)
        self._held = earlier if rows < FEWEST_ROWS else []
        self._is_settled = False

    def add(self, table: Any, *, last: bool) -> None:
        is_small = self._rows < FEWEST_ROWS
        if is_small and last and self._rows:
            warn(f"Fewer than {FEWEST_ROWS} marked entities may be too few to detect on their own.")
        if self._is_settled or not len(table):
            return
        if len(table) > 2 * QUICK_ROWS and not self._held:
            some = table.take(np.arange(0, len(table), len(table) // QUICK_ROWS))
            if all(p_value(some, self._marker, without) <= CONCLUSIVE for without in {self._marker.ignore, ()}):
                self._is_settled = True
                return
        if self._held and (self._held[0].layout, *self._held[0].tables) != (table.layout, *table.tables):
            self._held.clear()
        self._held.append(table if last and not is_small else table.take(np.arange(len(table))))
        is_full = sum(int(each.sizes.sum()) for each in self._held) > MOST_CHECKED
        if sum(map(len, self._held)) >= SMALL_CALL_ROWS if is_small else last or is_full:
            entities, self._held[:] = UsedIds().apart(joined(self._held)), []
            self._require_found(entities)
            self._is_settled = True

    def _require_found(self, entities: Entities) -> None:
        for without in {self._marker.ignore, ()}:
            if p_value(entities, self._marker, without) <= SAFE_P:
                continue
            if not (names := entities.layout.sequences) or p_value(entities, self._marker, without, names) > SAFE_P:
                raise TooLittleVariety(
                    f"The generator has too little variety: the mark on these {len(entities):,} entities would not be"
                    " found. An entity is one choice however many rows it has, so ask for more of them; or add columns"
                    " or finer values, ignore fewer columns, or accept more error, as with Layered(distortion=2)."
                )
            given = names[0] if len(names) == 1 else list(names)
            warn(f"These sequences are found only in their order, and with detect(..., entity={given!r}).")


def p_value(
    entities: Entities, marker: Settings, without: Sequence[Hashable], entity: Sequence[Hashable] = ()
) -> float:
    """As `detect` would give with the recipient's name, and with no method unless it needs one."""
    names = {} if marker.recipient is None else hashed_names([marker.recipient])
    method = marker.method if marker.method.needs_reference else None
    detector = Detector(marker.key, names, None, DEFAULT_ALPHA, method, entity=tuple(entity), device=CPU)
    try:
        return detector.p_value(entities.frames, without, stop_below=CONCLUSIVE)
    except InputError:
        if without or not marker.ignore:
            raise
        return 0.0  # an ignored column that no detector will read: it must be dropped anyway
