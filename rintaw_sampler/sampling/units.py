"""What is kept or dropped whole. The draw loop and the tournaments count, split and join replies through this."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..tables.containers import concat, row_count, take


class Units:
    """Each row is a unit."""

    def count(self, reply: Any) -> int:
        return row_count(reply)

    def take(self, reply: Any, positions: np.ndarray) -> Any:
        return take(reply, positions)

    def concat(self, replies: Sequence[Any]) -> Any:
        return concat(replies)


def owned(reply: Any) -> Any:
    """A copy that shares no memory with a reply, whose buffers the model may fill again."""
    if isinstance(reply, dict):
        return {name: owned(table) for name, table in reply.items()}
    if isinstance(reply, list):
        return [copy.copy(record) for record in reply]
    positions = np.arange(row_count(reply))
    if isinstance(reply, pd.DataFrame | pd.Series):
        # pandas shares memory when asked for 0, 1, 2, ..., and its `copy` shares the columns that Arrow holds.
        positions -= len(positions)
    return tuple(map(owned, reply)) if isinstance(reply, tuple) else take(reply, positions)
