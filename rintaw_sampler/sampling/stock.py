"""Rows that wait to be used."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tables.containers import concat, row_count, take


@dataclass
class _Part:
    rows: Any
    unused: np.ndarray | None = None  # positions, in random order, once the part has been split


class Stock:
    """Tables of rows. A table is split at random, so that a share of a sorted reply is still a fair sample."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self._parts: list[_Part] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, rows: Any) -> None:
        self._parts.append(_Part(rows))
        self._count += row_count(rows)

    def remove(self, count: int) -> Any:
        """Take out `count` rows, from 0 up to all of a stock that is not empty. The oldest tables go first."""
        self._count -= count
        taken: list[Any] = []
        while count or not taken:
            part = self._parts[0]
            size = row_count(part.rows) if part.unused is None else len(part.unused)
            if part.unused is None and size <= count:
                taken.append(part.rows)
            else:
                unused = self._random.permutation(size) if part.unused is None else part.unused
                taken.append(take(part.rows, unused[:count]))
                part.unused = unused[count:]
            if size <= count:
                del self._parts[0]
            count -= min(size, count)
        return concat(taken)
