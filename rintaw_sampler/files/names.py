"""A list of recipients."""

import csv
import io
from collections.abc import Sequence

import pandas as pd

from ..errors import InputError
from ..values import normal_name
from .delimited import DELIMITERS
from .parquet import read_parquet
from .records import read_records
from .sources import DELIMITED_SUFFIXES, PathLike, opened
from .workbooks import sheets, shown

# In order of preference. Any other first cell is kept: a name too many costs little, and one too few hides a leak.
HEADINGS = ("recipient", "recipients", "recipientname", "name", "names")


def read_names(path: PathLike) -> list[str]:
    """The names in a file with one a line, or in a table's only column, or in its column `recipient` or `name`."""
    with opened(path) as source:
        if source.kind == "workbook":
            rows = max(sheets(source.stream).values(), key=len)
            names = _column([[shown(cell) for cell in row] for row in rows], has_header=False)
        elif source.kind != "text":
            batches = (
                read_parquet(source.stream, True) if source.kind == "parquet" else read_records(source.text(), True)
            )
            table = pd.concat([pd.DataFrame(), *batches]).astype(object)
            rows = [list(table.columns), *table.where(table.notna(), "").to_numpy().tolist()]
            names = _column([[shown(cell) for cell in row] for row in rows], has_header=True)
        else:
            lines = [line.strip("\r\n") for line in io.StringIO(source.text().read(), newline="")]
            names = _delimited(lines) if source.suffix in DELIMITED_SUFFIXES else lines
        if not (names := [name.strip() for name in names if name.strip()]):
            raise InputError("it holds no names")
        return names


def _delimited(lines: list[str]) -> list[str]:
    lines = [line for line in lines if line.strip()]
    for delimiter in DELIMITERS:
        rows = list(csv.reader(lines, delimiter=delimiter))
        if rows and len(rows[0]) > 1 and all(len(row) == len(rows[0]) for row in rows):
            return _column(rows, has_header=False)
    # A comma that is not in every line is part of a name.
    rows = [next(csv.reader([line], delimiter="\n")) for line in lines]
    return _column(rows, has_header=False)


def _column(rows: Sequence[Sequence[str]], has_header: bool) -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    for heading in HEADINGS:
        for column in columns:
            if normal_name(column[0]) == heading:
                return list(column[1:])
    if len(columns) == 2 and not columns[0][0]:  # a saved index
        return list(columns[1][1:])
    if len(columns) > 1:
        raise InputError(f"it has {len(columns)} columns; head one 'recipient', or save one name a line as .txt")
    return [name for column in columns for name in column[has_header:]]
