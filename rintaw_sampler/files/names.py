"""A list of recipients."""

from collections.abc import Sequence
from itertools import zip_longest

import pandas as pd

from ..errors import InputError, refusing_key_text
from ..format.values import normal_name
from .delimited import ONE_COLUMN
from .formats import read_source
from .private_csv import csv
from .reading import saved_index
from .sources import DELIMITED_SUFFIXES, PathLike, decoded, opened
from .workbooks import sheets, shown

# In order of preference. Any other first cell is kept: a name too many costs little, and one too few hides a leak.
HEADINGS = ("recipient", "recipients", "recipientname", "name", "names")
TITLE_ROWS = 6  # a heading is looked for this far down


@refusing_key_text
def read_names(path: PathLike) -> list[str]:
    """The names in a file with one a line, or in a table's only column, or in its column `recipient` or `name`."""
    with opened(path) as source:
        if source.kind == "workbook":
            rows = max(sheets(source).values(), key=len)
            names = _column([[shown(cell) for cell in row] for row in rows], has_header=False)
        elif source.kind != "text":
            table = pd.concat([pd.DataFrame(), *(rows.astype(object) for rows in read_source(source, None, True))])
            table = table.drop(columns=saved_index(table))
            rows = [list(table.columns), *table.where(table.notna(), "").to_numpy().tolist()]
            names = _column([[shown(cell) for cell in row] for row in rows], has_header=True)
        else:
            with decoded(source, exact=True) as text:
                lines = [line.strip("\r\n") for line in text]
            names = _delimited(lines) if source.suffix in DELIMITED_SUFFIXES else lines
        if not (names := [name.strip() for name in names if name.strip()]):
            raise InputError("it holds no names")
        return names


def _delimited(lines: list[str]) -> list[str]:
    lines = [line for line in lines if line.strip() and not line.startswith("```")]
    for delimiter in "\t;|,":
        rows = list(csv.reader(lines, delimiter=delimiter))
        heading = _heading(rows)
        if all(len(row) > 1 for row in ([rows[heading[0]]] if heading else rows)):
            return _column(rows, has_header=False)
    # A comma that is not in every line is part of a name.
    return _column([next(csv.reader([line], **ONE_COLUMN)) for line in lines], has_header=False)


def _heading(rows: Sequence[Sequence[str]]) -> tuple[int, ...]:
    """The row and column of the heading over the names, or nothing."""
    top = [[normal_name(cell) for cell in row] for row in rows[:TITLE_ROWS]]
    return next(((i, row.index(word)) for word in HEADINGS for i, row in enumerate(top) if word in row), ())


def _column(rows: Sequence[Sequence[str]], has_header: bool) -> list[str]:
    if heading := _heading(rows[:1] if has_header else rows):
        return [row[heading[1]] for row in rows[heading[0] + 1 :] if len(row) > heading[1]]
    columns = [column for column in zip_longest(*rows, fillvalue="") if any(column)]
    if len(columns) == 2 and not columns[0][0]:  # a saved index
        return list(columns[1][1:])
    if len(columns) > 1:
        raise InputError(f"it has {len(columns)} columns; head one 'recipient', or save one name a line as .txt")
    return [name for column in columns for name in column[has_header:]]
