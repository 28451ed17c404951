"""Stata, SPSS and SAS files."""

from collections.abc import Iterator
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
            rows = read(row_offset=start, row_limit=size)[0]
            for name, shown_as in facts.original_variable_types.items():
                if (months := _STATA_PERIODS.get((shown_as or "")[:3])) and rows[name].dtype.kind == "f":
                    rows[name] = (rows[name].to_numpy() * months - 120).astype("m8[M]") + np.datetime64("1970-01", "M")
                elif source.kind != "Stata" and pd.api.types.infer_dtype(rows[name]) == "time":  # cut to under a day
                    raw = read(row_offset=start, row_limit=size, usecols=[name], disable_datetime_conversion=True)[0]
                    if not raw[name].dropna().between(0, DAY, "left").all():
                        rows[name] = pd.to_timedelta(raw[name], unit="s")
            yield _replaced(labels, rows)
            if len(rows) < size or start + size == facts.number_rows:
                return
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise InputError(f"it is a damaged {source.kind} file ({error})") from None


def _replaced(changes: dict[str, dict[Any, Any]], rows: pd.DataFrame) -> pd.DataFrame:
    changed = {name: [new.get(cell, cell) for cell in rows[name]] for name, new in changes.items() if name in rows}
    return rows.assign(**{name: pd.Series(cells, rows.index, object) for name, cells in changed.items()})
