"""Stata, SPSS and SAS files."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..format.dates import DAY
from .guesses import Guess
from .layout import check_names
from .sources import Source, batch_rows

READERS = {"Stata": "dta", "SPSS": "sav", "SPSS portable": "por", "SAS": "sas7bdat", "SAS transport": "xport"}
MAX_MONTHS = 12 * 10**11  # about as many as a timestamp in seconds can hold
_STATA_PERIODS = {"%tm": 1, "%tq": 3, "%th": 6}  # the months in each, which pyreadstat leaves as counts from 1960


def read_statistics(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    """Batches, after an empty one. A value that has a label is given as that label, as these programs export it."""
    import pyreadstat

    # Codes for missing values, such as Stata's .a, stay apart where the cells are to be written again.
    options = {"user_missing": True} if exact and source.kind in ("Stata", "SPSS", "SAS") else {}
    read = partial(getattr(pyreadstat, f"read_{READERS[source.kind]}"), source.path, **options)
    try:
        empty, facts = read(metadataonly=True)
        check_names(facts.column_names)
        yield empty
        if labels := facts.variable_value_labels:
            codes = {name: {label: code for code, label in pairs.items()} for name, pairs in labels.items()}
            source.guesses.append(Guess("codes for labels", partial(_replaced, codes), False))
        size = batch_rows(len(facts.column_names))
        for start in count(0, size):
            read_batch = partial(read, row_offset=start, row_limit=size)
            try:
                rows = read_batch()[0]
            except OverflowError:
                if exact:
                    raise InputError("it has a date outside the years 1 to 9999, which cannot be kept") from None
                rows = _without_impossible_dates(read_batch, start, facts.column_names, source.kind)
            for name, shown_as in facts.original_variable_types.items():
                if (months := _STATA_PERIODS.get((shown_as or "")[:3])) and rows[name].dtype.kind == "f":
                    since_1970 = rows[name] * months - 120
                    since_1970 = since_1970.where(since_1970.abs() < MAX_MONTHS).to_numpy()
                    rows[name] = since_1970.astype("m8[M]") + np.datetime64("1970-01", "M")
                elif source.kind != "Stata" and pd.api.types.infer_dtype(rows[name]) == "time":  # cut to under a day
                    raw = read_batch(usecols=[name], disable_datetime_conversion=True)[0][name]
                    if not raw.dropna().between(0, DAY, "left").all():
                        rows[name] = pd.to_timedelta(raw.where(raw.abs() < pd.Timedelta.max.total_seconds()), unit="s")
            yield _replaced(labels, rows)
            if len(rows) < size or start + size == facts.number_rows:
                return
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"it is a damaged {source.kind} file ({error})") from None


def _without_impossible_dates(read: Callable[..., Any], start: int, names: list[str], kind: str) -> pd.DataFrame:
    """One date past the year 9999 stops pyreadstat. Halving finds its column, which is then converted cell by cell."""
    with suppress(OverflowError):
        return read(usecols=names)[0]
    if half := len(names) // 2:
        halves = [_without_impossible_dates(read, start, some, kind) for some in (names[:half], names[half:])]
        return pd.concat(halves, axis=1)
    counts = read(usecols=names, disable_datetime_conversion=True)[0][names[0]]
    try:  # The cell that is nearest the origin shows whether the column holds dates, times or both.
        example = read(usecols=names, row_offset=start + int(counts.abs().idxmin()), row_limit=1)[0].iloc[0, 0]
    except OverflowError:
        example = None
    return pd.DataFrame({names[0]: [_moment(count, example, kind) for count in counts]}, dtype=object)


def _moment(count: float, example: object, kind: str) -> object:
    """What a program means by a count, in a column that holds `example`. None if Python has no such date."""
    origin = dt.datetime(1582, 10, 14) if kind.startswith("SPSS") else dt.datetime(1960, 1, 1)
    unit = dt.timedelta(milliseconds=1) if kind == "Stata" else dt.timedelta(seconds=1)
    if type(example) is dt.date and not kind.startswith("SPSS"):
        unit = dt.timedelta(days=1)
    try:
        moment = origin + count * unit
    except OverflowError, ValueError:  # The second is for a missing count.
        return None
    if isinstance(example, dt.time):
        return moment - origin
    return moment if isinstance(example, dt.datetime) else moment.date()


def _replaced(changes: dict[str, dict[Any, Any]], rows: pd.DataFrame) -> pd.DataFrame:
    changed = {name: [new.get(cell, cell) for cell in rows[name]] for name, new in changes.items() if name in rows}
    return rows.assign(**{name: pd.Series(cells, rows.index, object) for name, cells in changed.items()})
