"""Excel and OpenDocument workbooks."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from ..errors import InputError
from ..format.values import normal_name
from .guesses import decimal_comma
from .layout import SAMPLE_ROWS, find_layout, name_columns, tidied
from .sources import BATCH_ROWS, Listing, Source

# Beside the largest table, a sheet with fewer rows than this is taken for notes.
NOTES_ROWS = 50


@contextmanager
def _book(source: Source) -> Iterator[tuple[CalamineWorkbook, list[str]]]:
    try:
        with open(source.path, "rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        yield book, [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    except CalamineError as error:
        raise InputError(f"the workbook is damaged or has a password ({error})") from None


def sheets(source: Source) -> dict[str, list[list[Any]]]:
    """The rows of each sheet that holds anything."""
    with _book(source) as (book, names):
        found = {name: _rows(book.get_sheet_by_name(name, load_merged_cells=False)) for name in names}
    found = {name: rows for name, rows in found.items() if any(shown(cell).strip() for row in rows for cell in row)}
    if not found:
        raise InputError("it is empty")
    return found


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """A duration of millions of years stops the library's conversion of its whole row, which is then left out."""
    with suppress(OverflowError):
        return sheet.to_python()
    rows, remaining = [], sheet.iter_rows()
    for _ in range(sheet.total_height + 1):
        with suppress(OverflowError):
            rows.append(next(remaining))
    return rows


def shown(cell: object) -> str:
    return str(_whole(cell))


def _whole(cell: object) -> object:
    """A workbook holds every number as a float, and shows 5.0 as 5."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def list_workbook(source: Source) -> Listing:
    """Names the first sheet of each table, unless the workbook is just one table."""
    with _book(source) as (_, names):
        if len(names) <= 1:
            return Listing()
    tables, left_out = _tables(source)
    if len(tables) == 1 and not left_out.unreadable:
        return left_out
    return replace(left_out, tables={name: tuple(parts[0].columns) for name, parts in tables.items()})


def read_workbook(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    tables, _ = _tables(source)
    parts = tables[source.table or next(iter(tables))]
    texts = [[cell for cell in column[:SAMPLE_ROWS] if isinstance(cell, str)] for _, column in parts[0].items()]
    source.guesses.extend(decimal_comma(texts, is_usual=True))
    for part in parts:
        part.columns = parts[0].columns
    batches = (part[start : start + BATCH_ROWS] for part in parts for start in range(0, max(1, len(part)), BATCH_ROWS))
    yield from tidied(batches, exact)


def _tables(source: Source) -> tuple[dict[str, list[pd.DataFrame]], Listing]:
    """The sheets of each table, which are those with the same columns, and the sheets that are left out."""
    found = sheets(source)
    parsed: dict[str, pd.DataFrame] = {}
    causes: dict[str, str] = {}
    for name, rows in found.items():
        try:
            parsed[name] = _table(rows)
        except InputError as error:
            causes[name] = str(error)
    if not parsed:
        raise InputError(next(iter(causes.values())))

    sizes = {name: len(rows) * len(rows[0]) for name, rows in found.items()}
    main = parsed[max(parsed, key=sizes.__getitem__)]
    tables: dict[tuple[str, ...], tuple[str, list[pd.DataFrame]]] = {}
    left_out = Listing()
    for name, rows in found.items():
        columns = tuple(map(normal_name, parsed.get(name, ())))
        is_small = len(rows) < min(NOTES_ROWS, len(main) / 2) or len(rows[0]) == 1
        if is_small and sizes[name] < max(sizes.values()) and columns != tuple(map(normal_name, main)):
            left_out.skipped[name] = "a small sheet beside a table is taken for notes"
        elif name in causes:
            left_out.unreadable[name] = causes[name]
        else:
            tables.setdefault(columns, (name, []))[1].append(parsed[name])
    return dict(tables.values()), left_out


def _table(rows: list[list[Any]]) -> pd.DataFrame:
    layout = find_layout([[shown(cell) for cell in row] for row in rows[:SAMPLE_ROWS]])
    cells = pd.DataFrame(rows[layout.start :], columns=range(len(rows[0])), dtype=object)
    cells = cells.where(cells != "", None)
    names = name_columns(layout.names, cells.notna().any().tolist())
    return pd.DataFrame({name: _typed(cells[place]) for place, name in names.items()})


def _typed(column: pd.Series) -> pd.Series:
    kinds = set(map(type, column)) - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = column.astype(float)
        is_whole = (numbers.dropna() % 1 == 0).all() and numbers.abs().max() < 2**53
        return numbers.astype("Int64") if is_whole else numbers
    if kinds and kinds <= {dt.date, dt.datetime}:
        return column.astype("datetime64[us]")
    return pd.Series(list(map(_whole, column)), dtype=object) if float in kinds else column
