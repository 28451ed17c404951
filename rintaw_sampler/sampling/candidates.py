"""Unmarked rows from a model."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import GeneratorError
from ..support.arguments import ColumnNames, column_list
from ..tables.containers import as_frame
from .adapter import adapter_for
from .randomness import PrivateRandom
from .replies import Replies
from .stock import Stock
from .supply import CALL_ROWS, RanDry, Supply


@dataclass(frozen=True)
class Plain:
    """Unmarked rows, less the columns that the adapter adds, with the names of those columns and of the model."""

    table: pd.DataFrame
    added: tuple[str, ...]
    name: str


def draw_plain(model: object, rows: int, *, seed: int, ignore: ColumnNames = (), at_least: int | None = None) -> Plain:
    """So many unmarked rows under a private seed, or `at_least` so many from a model that runs dry."""
    adapter, random, stock = copy.copy(adapter_for(model)), PrivateRandom(seed, 0), Stock(np.random.default_rng(seed))

    def draw(count: int) -> Any:
        with random.installed(), adapter.seeded():
            return adapter.draw(count)

    try:
        Supply(draw, Replies(column_list(ignore)), stock, CALL_ROWS).fill(rows, lambda _: None)
    except RanDry:
        if len(stock) < (least := at_least or rows):
            raise GeneratorError(f"The model ran dry after {len(stock):,} rows, and {least:,} are needed.") from None
    table, added = as_frame(stock.remove(min(len(stock), rows))), tuple(map(str, adapter.added_columns()))
    name = str(getattr(adapter.model, "__name__", type(adapter.model).__name__))
    return Plain(table.loc[:, [str(column) not in added for column in table.columns]], added, name)
