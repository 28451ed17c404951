"""Unmarked rows from a model: the sampler's candidates, and the rows that an audit or a cluster job tries it with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..adapter import Adapter
from ..errors import GeneratorError
from ..support.arguments import ColumnNames, column_list
from ..tables.containers import as_frame
from .randomness import PrivateRandom
from .registry import adapter_for
from .replies import Replies
from .supply import Buffer, RanDry, Supply, one_stratum
from .units import Units


@dataclass(frozen=True)
class Plain:
    """Unmarked rows, less the columns that the adapter adds, with the names of those columns and of the model."""

    table: pd.DataFrame
    added: tuple[str, ...]
    name: str


def draw_plain(model: object, rows: int, *, seed: int, ignore: ColumnNames = (), at_least: int | None = None) -> Plain:
    """So many unmarked rows under a private seed, or `at_least` so many from a model that runs dry."""
    adapter = adapter_for(model)
    if adapter.entities():
        raise GeneratorError("This needs a model of single rows. For sequences or related tables, use a sampler.")
    drawn = draw_rows(adapter, rows, PrivateRandom.from_seed(seed), ignore=ignore, at_least=at_least)
    table, added = as_frame(drawn), tuple(map(str, adapter.added_columns()))
    name = str(getattr(adapter.model, "__name__", type(adapter.model).__name__))
    return Plain(table.loc[:, [str(column) not in added for column in table.columns]], added, name)


def draw_rows(
    adapter: Adapter,
    rows: int,
    random: PrivateRandom,
    *,
    ignore: ColumnNames = (),
    batch_size: int | None = None,
    at_least: int | None = None,
    units: Units | None = None,
) -> Any:
    """Unmarked rows as the adapter draws them."""
    buffer, quota = Buffer(1, units or Units(), np.random.default_rng(0)), np.array([rows])
    draw = one_stratum(partial(under_seed, adapter, random, adapter.draw), buffer.units)
    try:
        Supply(draw, buffer, Replies(column_list(ignore)), batch_size).fill(quota)
    except RanDry:
        if (given := buffer.counts[0]) < (least := at_least or rows):
            raise GeneratorError(f"The model ran dry after {given:,} rows, and {least:,} are needed.") from None
    return buffer.remove(quota)[0]


def under_seed(adapter: Adapter, random: PrivateRandom | None, draw: Callable[..., Any], /, *args: Any) -> Any:
    """Run a function that draws from the adapter's model, with these random states if there are any."""
    if random is None:
        return draw(*args)
    with random.installed(), adapter.seeded():
        return draw(*args)
