"""Refuses sequences that nobody has declared, since dropping single rows would cut them up."""

import re
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import NoReturn

import numpy as np
import pandas as pd

from ..errors import GeneratorError
from ..format.identifiers import is_named_as_id
from ..tables.batch import Batch
from ..tables.containers import as_frame, first_rows, is_sequence_array

MIN_TELLING = 20  # So many sequences, or steps in time, do not appear by chance.
MIN_SURPLUS = 1.5  # With so many rows for each one that was asked for, the count may have meant sequences.
HEAD_ROWS = 64  # These show the columns' names, and whether the whole reply runs in time.
MAX_EXAMINED_ROWS = 4096
# A time never falls in this share of the steps within sequences, and rises in the next.
MIN_NONDECREASING_FRACTION = 0.98
MIN_RISING_FRACTION = 0.8
MIN_RESTARTING_FRACTION = 0.3  # It falls in this share of the steps from one sequence to the next.
# A time is regular if this share of its steps are within the tolerance of their median, as months and working days are.
MIN_REGULAR_FRACTION = 0.75
STEP_TOLERANCE = 0.12
PROBE_DIVISOR = 4  # A second, smaller reply tells sequences from sorted rows.

_NAMED_AS_TIME = re.compile(r"(?i)(^|[^a-z])(t|ts|ds|time|timestamp|date|datetime|step|year|month|week|day|hour)$")


class SequenceGuard:
    """Looks over the replies of a generator that no adapter knows."""

    def __init__(self, exempt: Collection[Hashable]) -> None:
        """The columns in `exempt` are never taken for an id or a time."""
        self._exempt = set(exempt)

    def passed(self, reply: Batch, asked: int, draw: Callable[[int], Batch] | None = None) -> Batch:
        """The reply, or GeneratorError if it holds sequences. `draw` gives another, if the count can be changed."""
        has_surplus = len(reply) >= MIN_SURPLUS * asked > MIN_SURPLUS
        if is_sequence_array(reply.content) or not (has_surplus or len(reply) > MIN_TELLING):
            return reply
        head = as_frame(first_rows(reply.content, HEAD_ROWS))
        self._refuse_one_series(head)
        if not (has_surplus or any(map(is_named_as_id, [*head.columns, *head.index.names]))):
            return reply
        reply = reply.copy()  # The model may fill the same buffer again, if it is asked a second time.
        table = as_frame(reply.content)
        for name, column, is_index in _columns_and_index(table):
            is_id = is_named_as_id(name)
            if name in self._exempt or not (is_id or has_surplus) or column.isna().any():
                continue
            try:
                codes, values = pd.factorize(column)
            except TypeError:  # lists and dicts name nothing
                continue
            in_runs = bool((np.diff(codes) >= 0).all())
            # Batches that were joined repeat an unnamed index too, but not in runs.
            signs = is_id + in_runs + (in_runs if is_index else asked >= MIN_TELLING)
            if has_surplus and len(values) == asked and signs >= 2:
                _refuse(name, is_index)
            has_long_runs = in_runs and MIN_TELLING <= len(values) <= len(codes) / MIN_SURPLUS
            if is_id and has_long_runs and self._runs_in_time(table, name, codes, None if is_index else draw):
                _refuse(name, is_index)
        return reply

    def _refuse_one_series(self, head: pd.DataFrame) -> None:
        for name, column, _ in _columns_and_index(head):
            is_time = column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)
            if name in self._exempt or len(column) <= MIN_TELLING or not (is_time or _NAMED_AS_TIME.search(str(name))):
                continue
            if _is_regular(_steps(column)):
                raise GeneratorError(
                    f"The model's rows look like one series in time, in even steps of {_described(name)}, and dropping"
                    " single rows would leave gaps. Have it give many shorter series, with a column that names each,"
                    " and pass that as entity=. Or pass entity=False if each row stands alone."
                )

    def _runs_in_time(
        self, table: pd.DataFrame, name: Hashable, codes: np.ndarray, draw: Callable[[int], Batch] | None
    ) -> bool:
        """Whether the runs of an id are sequences, and not independent rows that were sorted by it and another column.

        Asked for fewer rows, a model of sequences gives fewer ids, where one of independent rows gives shorter runs.
        """
        examined = table.head(MAX_EXAMINED_ROWS)
        within = np.diff(codes[:MAX_EXAMINED_ROWS]) == 0
        times = [column for _, column in examined.items() if _rises_within_runs(column, within)]
        if not times:
            return False
        if draw is None or any(_is_regular(_steps(column)[within]) for column in times):
            return True
        probe = as_frame(draw(len(examined) // PROBE_DIVISOR).content)
        if name not in probe or not 0 < len(probe) < len(codes):
            return True
        ids = probe[name].nunique()
        if_sequences = (codes[-1] + 1) * len(probe) / len(codes)
        if_independent = len(set(np.random.default_rng(0).choice(codes, len(probe), replace=False)))
        if ids**2 <= if_sequences * if_independent:
            return True
        self._exempt.add(name)  # so that the model is probed only once
        return False


def _columns_and_index(table: pd.DataFrame) -> Iterator[tuple[Hashable, pd.Series, bool]]:
    """Yields each column, and each level of an index that does more than count rows, with its name and which it is."""
    for name, column in table.items():
        yield name, column, False
    if table.index.name is not None or not isinstance(table.index, pd.RangeIndex):
        for level, name in enumerate(table.index.names):
            yield name, pd.Series(table.index.get_level_values(level)), True


def _rises_within_runs(column: pd.Series, within: np.ndarray) -> bool:
    """Whether a column rises within each run, and starts again between them."""
    try:
        steps = np.diff(pd.factorize(column, sort=True)[0])
    except TypeError:
        return False
    if not within.any() or (steps[within] >= 0).mean() < MIN_NONDECREASING_FRACTION:
        return False
    restarts = (steps[~within] < 0).sum() >= max(1, MIN_RESTARTING_FRACTION * (~within).sum())
    return bool(restarts and (steps[within] > 0).mean() >= MIN_RISING_FRACTION)


def _steps(column: pd.Series) -> np.ndarray:
    """The change from each row to the next, as numbers. It is NaN unless both hold a number or a time."""
    if column.dtype.kind not in "iufm":
        times = pd.to_datetime(column.astype(str), format="ISO8601", errors="coerce", utc=True)
        column = times.diff().dt.total_seconds()
    else:
        column = column.diff().dt.total_seconds() if column.dtype.kind == "m" else column.astype(float).diff()
    steps: np.ndarray = column.to_numpy(float)[1:]
    return steps


def _is_regular(steps: np.ndarray) -> bool:
    """Whether the steps all go the same way, and most are of one size."""
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool((np.abs(steps / np.median(steps) - 1) <= STEP_TOLERANCE).mean() >= MIN_REGULAR_FRACTION)


def _described(name: Hashable) -> str:
    return "the index" if name is None else repr(name)


def _refuse(name: Hashable, is_index: bool) -> NoReturn:
    if is_index:
        whose, advice = (
            "label of the index",
            "Make the index a column, with reset_index(), and name it in entity=",
        )
    else:
        whose, advice = repr(name), f"Pass entity={name!r}"
    raise GeneratorError(
        f"The model's rows look like sequences, one for each {whose}, and dropping single rows would cut them up."
        f" {advice} to keep or drop whole sequences, or entity=False if each row stands alone."
    )
