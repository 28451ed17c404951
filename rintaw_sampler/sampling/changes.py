"""Noticing from a model's attributes that it was refitted or reseeded between two calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..support.attributes import attributes_of

_SETTINGS = (type(None), int, str, bytes)  # the types of counters and credentials, as against fitted state


class Change(NamedTuple):
    any: bool
    refitted: bool
    flagged: bool  # a flag was switched, as when an SDV model is rewound or a network put in another mode


class Changes:
    """Watches which attributes are replaced. A change in place, or behind a function, goes unseen."""

    def __init__(self, model: object) -> None:
        self._last = dict(attributes_of(model))
        self._moving: set[str] = set()  # replaced by drawing itself, so a plain call may replace them too

    @contextmanager
    def drawing(self, model: object) -> Iterator[None]:
        self._replaced(model)
        try:
            yield
        finally:
            self._moving |= self._replaced(model)

    def since_last_draw(self, model: object) -> Change:
        replaced = self._replaced(model)
        flags = any(isinstance(self._last.get(name), bool) for name in replaced)
        fitted = any(not isinstance(self._last.get(name), _SETTINGS) for name in replaced - self._moving)
        return Change(bool(replaced), fitted, flags)

    def _replaced(self, model: object) -> set[str]:
        before, self._last = self._last, dict(attributes_of(model))
        return {name for name in before.keys() | self._last.keys() if before.get(name) is not self._last.get(name)}
