"""Excel and OpenDocument workbooks."""

import datetime as dt
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from ..errors import InputError
from ..format.values import normal_name
from .layout import SAMPLE_ROWS, find_layout, has_decimal_comma, name_columns, settle_decimal_comma
from .sources import BATCH_ROWS

# Beside the largest table, a sheet with fewer rows than this is taken for notes.
NOTES_ROWS = 50


def sheets(stream: IO[bytes]) -> dict[str, list[list[Any]]]:
    """The rows of each sheet that holds anything."""
    stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        found = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names}
    except CalamineError as error:
        raise InputError(f"the workbook is damaged or has a password ({error})") from None
    found = {name: rows for name, rows in found.items() if any(shown(cell).strip() for row in rows for cell in row)}
    if not found:
        raise InputError("it is empty")
    return found


def shown(cell: object) -> str:
    """A workbook holds every number as a float, and shows 5.0 as 5."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def read_workbook(stream: IO[bytes]) -> Iterator[pd.DataFrame]:
    """The largest sheet, and any others with the same columns."""
    found = sheets(stream)
    largest = max(found, key=lambda name: len(found[name]) * len(found[name][0]))
    main = _table(found[largest])
    columns = [normal_name(name) for name in main]
    tables = []
    for name, rows in found.items():
        is_notes = len(rows) < min(NOTES_ROWS, len(main) / 2) or len(rows[0]) == 1
        try:
            table = main if name == largest else _table(rows)
        except InputError:
            if is_notes:
                continue
            raise
        if [normal_name(column) for column in table] == columns:
            tables.append(table.set_axis(main.columns, axis=1))
        elif not is_notes:
            raise InputError(f"sheets {largest!r} and {name!r} hold different tables; save the one you mean by itself")
    for table in tables:
        yield from (table[start : start + BATCH_ROWS] for start in range(0, max(1, len(table)), BATCH_ROWS))


def _table(rows: list[list[Any]]) -> pd.DataFrame:
    layout = find_layout([[shown(cell) for cell in row] for row in rows[:SAMPLE_ROWS]])
    cells = pd.DataFrame(rows[layout.start :], columns=range(len(rows[0])), dtype=object)
    cells = cells.where(cells != "", None)
    names = name_columns(layout.names, cells.notna().any().tolist())
    columns = {name: cells[place] for place, name in names.items()}
    texts = [[cell for cell in column[:SAMPLE_ROWS] if isinstance(cell, str)] for column in columns.values()]
    if has_decimal_comma(texts):
        columns = {name: settle_decimal_comma(column) for name, column in columns.items()}
    return pd.DataFrame({name: _typed(column) for name, column in columns.items()})


def _typed(column: pd.Series) -> pd.Series:
    kinds = set(map(type, column)) - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = column.astype(float)
        return (
            numbers.astype("Int64") if ((numbers.dropna() % 1 == 0).all() and numbers.abs().max() < 2**53) else numbers
        )
    if kinds and kinds <= {dt.date, dt.datetime}:
        return column.astype("datetime64[us]")
    if float in kinds:
        whole = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in column]
        return pd.Series(whole, dtype=object)
    return column
