"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import IO

import pandas as pd

from ..errors import InputError
from .columns import UNTYPED
from .layout import SAMPLE_ROWS, find_layout, has_decimal_comma, name_columns, settle_decimal_comma
from .sources import BATCH_BYTES, BATCH_CELLS, BATCH_ROWS

# In order of preference: a file with semicolons may also have a decimal comma in every row.
DELIMITERS = "\t;|,"
HEAD_CHARACTERS = (2**17, 2**22)  # at least and about at most, to find the layout in
LONGEST_LINE = 2**25


@dataclass(frozen=True)
class _Split:
    """The first lines, split in one way."""

    delimiter: str
    padded: bool  # with a space after each delimiter
    rows: list[list[str]]
    starts: list[int]  # the line on which each row starts, and the one after the last

    @property
    def regularity(self) -> float:
        """The share of rows that have the commonest number of fields, if that is more than one."""
        widths = Counter(len(row) for row in self.rows if row)
        return max((count for width, count in widths.items() if width > 1), default=0) / max(1, widths.total())


class _Text(io.TextIOBase):
    """Text with its first lines put back."""

    def __init__(self, head: str, rest: IO[str]) -> None:
        self.head, self.rest = head, rest

    def read(self, size: int | None = -1) -> str:
        text, self.head = self.head or self.rest.read(size or -1), ""
        return text.replace("\0", " ")  # pandas would end the cell there.


def read_delimited(text: IO[str], exact: bool) -> Iterator[pd.DataFrame]:
    """Batches of a delimited file. With exact, every cell is text."""
    lines = _first_lines(text)
    split = _best_split(lines)
    layout = find_layout(split.rows)
    names, body = layout.names, [row for row in split.rows[layout.start :] if any(row)]
    columns = list(zip_longest(*body, fillvalue=""))
    used = [any(cell.strip() for cell in column) for column in columns]
    if names is not None and any(used[len(names) :]):
        if {len(row) for row in body} != {len(names) + 1} or len(set(columns[0])) < len(body):
            row = next(i for i in range(layout.start, len(split.rows)) if "".join(split.rows[i][len(names) :]).strip())
            raise _too_many_cells(f"line {split.starts[row] + 1}", split.delimiter)
        names = ["", *names]  # R writes no field over its row names.
    places = name_columns(names, used)
    decimal_comma = has_decimal_comma(columns)

    width = max(len(columns), max(places) + 1) + 1  # The spare column shows rows that are too long.
    first = split.starts[layout.start]
    head = "\n" * first + "".join(lines[first:])  # The empty lines keep the line numbers in errors true.
    row_bytes = 1 + sum(map(len, map("".join, body))) // max(1, len(body))
    try:
        for chunk in pd.read_csv(
            _Text(head, text),
            sep=split.delimiter,
            skipinitialspace=split.padded,
            header=None,
            names=range(width),
            dtype=object if exact or decimal_comma else None,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=max(1, min(BATCH_ROWS, BATCH_CELLS // width, BATCH_BYTES // row_bytes)),
        ):
            for place in set(range(min(places), width)) - set(places):
                if len(stray := chunk[place].dropna().astype(str).str.strip().loc[lambda cells: cells != ""]):
                    raise _too_many_cells(f"row {stray.index[0] + 1} of the data", split.delimiter)
            cells = {name: chunk[place] for place, name in places.items()}
            if decimal_comma:
                cells = {name: settle_decimal_comma(column) for name, column in cells.items()}
            yield pd.DataFrame(cells, dtype=UNTYPED if exact else None, copy=False)
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in (line \d+)", str(error)):
            raise _too_many_cells(line[1], split.delimiter) from None
        if row_number := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise InputError(f"a quote opens near line {int(row_number[1]) + 1} and never closes") from None
        raise InputError(str(error)) from None


def _too_many_cells(where: str, delimiter: str) -> InputError:
    return InputError(f"{where} has more cells than the header; put quotes around any cell that holds {delimiter!r}")


def _first_lines(text: IO[str]) -> list[str]:
    lines: list[str] = []
    size = 0
    while size < HEAD_CHARACTERS[0] or (len(lines) <= SAMPLE_ROWS and size < HEAD_CHARACTERS[1]):
        if not (line := text.readline(LONGEST_LINE)):
            break
        if len(line) == LONGEST_LINE:
            raise InputError(f"line {len(lines) + 1} is longer than the limit of {LONGEST_LINE:,} characters")
        lines.append(line.replace("\0", " "))
        size += len(line)
    return lines


def _best_split(lines: list[str]) -> _Split:
    splits = [_split(lines, delimiter) for delimiter in DELIMITERS]
    best = max(splits, key=lambda split: split.regularity)
    whole = min(splits, key=lambda split: split.regularity)
    if best.regularity == 0 and lines:
        spaced = _split([lines[0].removeprefix("# "), *lines[1:]], " ", padded=True)  # as numpy.savetxt writes
        numbers = sum(bool(re.fullmatch(r"-?[\d.]+(e[+-]\d+)?", cell)) for cell in spaced.rows[-1])
        return spaced if spaced.regularity == 1 and numbers > 1 else best
    return whole if whole.regularity == 0 and _is_one_column(best.rows) else best


def _is_one_column(rows: list[list[str]]) -> bool:
    """Whether the delimiter is only part of some cells: most rows lack it, or else the only possible header does."""
    if len(rows) < 2 or len(rows[0]) != 1 or not rows[1]:
        return False
    return 2 * sum(len(row) == 1 for row in rows) > len(rows) or find_layout(rows).names is None


def _split(lines: list[str], delimiter: str, padded: bool = False) -> _Split:
    rows, starts = [], [0]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded)
    limit = csv.field_size_limit(2 * LONGEST_LINE)
    try:
        for row in islice(reader, SAMPLE_ROWS):
            rows.append(row)
            starts.append(reader.line_num)
    finally:
        csv.field_size_limit(limit)
    seconds = [row[1] for row in rows if len(row) > 1 and row[1]]
    if not padded and seconds and all(cell.startswith(" ") for cell in seconds):
        return _split(lines, delimiter, padded=True)
    return _Split(delimiter, padded, rows, starts)
