"""Refuses sequences that nobody has declared, since dropping single rows would cut them up."""

from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..adapter import Adapter, DrawFor
from ..errors import GeneratorError
from ..format.identifiers import is_named_as_id
from ..tables.containers import as_frame, first_rows, row_count
from .settings import Settings
from .supply import one_stratum
from .units import Units

TELLING = 20  # so many sequences do not appear by chance
SURPLUS = 1.5  # rows for each one that was asked for, from which the count may have meant sequences
FEW_ROWS, LOOKED_AT = 32, 4096  # for the names of the columns, and for a column that runs in order
# A time never falls in this share of the steps within sequences, and rises in this; and falls in this of those between.
IN_ORDER, RISING, RESTARTING = 0.98, 0.8, 0.3


def guarded(draw: Callable[[int], Any], adapter: Adapter, units: Units, settings: Settings) -> DrawFor:
    """As `one_stratum`. The replies of a generator that no adapter knows are also looked over for sequences."""
    draw_for = one_stratum(draw, units)
    if type(adapter) is not Adapter or type(units) is not Units or settings.entity is False:
        return draw_for

    def looked_over(strata: np.ndarray) -> tuple[Any, np.ndarray]:
        reply, found = draw_for(strata)
        _refuse_sequences(reply, len(strata), (*settings.ignore, *settings.stratify))
        return reply, found

    return looked_over


def _refuse_sequences(reply: Any, asked: int, ignore: Collection[Hashable]) -> None:
    """Raises if the reply has as many sequences as rows were asked for, or runs of an id with a time within each."""
    rows = row_count(reply)
    has_surplus = rows >= SURPLUS * asked > SURPLUS
    if not has_surplus and not (rows and any(map(is_named_as_id, as_frame(first_rows(reply, FEW_ROWS)).columns))):
        return
    table = as_frame(reply if has_surplus else first_rows(reply, LOOKED_AT))
    for name, column in table.items():
        is_id = is_named_as_id(name)
        if name in ignore or not (is_id or has_surplus) or column.isna().any():
            continue
        try:
            codes, values = pd.factorize(column)
        except TypeError:  # lists and dicts name nothing
            continue
        in_runs = bool((np.diff(codes) >= 0).all())
        is_counted = len(values) == asked and is_id + in_runs + (asked >= TELLING) >= 2
        is_timed = is_id and in_runs and TELLING <= len(values) <= len(codes) / SURPLUS and _has_time(table, codes)
        if (has_surplus and is_counted) or is_timed:
            raise GeneratorError(
                f"The model's rows look like sequences, one for each {name!r}, and dropping single rows would cut them"
                f" up. Pass entity={name!r} to keep or drop whole sequences, or entity=False if each row stands alone."
            )


def _has_time(table: pd.DataFrame, codes: np.ndarray) -> bool:
    """Whether some column rises within each run, and starts again between them."""
    within = np.diff(codes[:LOOKED_AT]) == 0
    for _, column in table.head(LOOKED_AT).items():
        try:
            steps = np.diff(pd.factorize(column, sort=True)[0])
        except TypeError:
            continue
        rises = within.any() and (steps[within] >= 0).mean() >= IN_ORDER and (steps[within] > 0).mean() >= RISING
        if rises and (steps[~within] < 0).sum() >= max(1, RESTARTING * (~within).sum()):
            return True
    return False
