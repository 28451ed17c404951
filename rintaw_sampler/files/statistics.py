"""Stata, SPSS and SAS files."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

import pandas as pd

from ..errors import InputError
from .guesses import Guess
from .layout import check_names
from .sources import Source, batch_rows

READERS = {"Stata": "dta", "SPSS": "sav", "SPSS portable": "por", "SAS": "sas7bdat", "SAS transport": "xport"}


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
            yield _replaced(labels, rows)
            if len(rows) < size or start + size == facts.number_rows:
                return
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise InputError(f"it is a damaged {source.kind} file ({error})") from None


def _replaced(changes: dict[str, dict[Any, Any]], rows: pd.DataFrame) -> pd.DataFrame:
    changed = {name: [new.get(cell, cell) for cell in rows[name]] for name, new in changes.items() if name in rows}
    return rows.assign(**{name: pd.Series(cells, rows.index, object) for name, cells in changed.items()})
