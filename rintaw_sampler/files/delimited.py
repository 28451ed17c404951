"""CSV and its relatives."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, zip_longest
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from .columns import TEXT, UNTYPED
from .guesses import decimal_comma, escapes
from .layout import SAMPLE_ROWS, find_layout, name_columns, tidied
from .private_csv import LONGEST_LINE, csv
from .sources import Source, batch_rows, decoded

HEAD_CHARACTERS = (2**18, 2**22)  # at least and about at most, to find the dialect and the layout in
# In order of preference: a file with semicolons may also have a decimal comma in every row. Hive's is U+0001.
DELIMITERS = "\x01\t;|, "
ONE_COLUMN = {"delimiter": "\x1f"}
_RULE = re.compile(r"[-+|:= ]*-{3}[-+|:= ]*\s*|```\w*\s*")  # drawn around a table that was printed

Dialect = dict[str, Any]  # keywords that pandas and the csv module both take


class _Text(io.TextIOBase):
    """The text from the first row of data on, as the parsers need it."""

    def __init__(self, head: Iterable[str], rest: IO[str], dialect: Dialect) -> None:
        self.head, self.rest, self.dialect = "".join(head), rest, dialect

    def block(self) -> str:
        text, self.head = self.head or self.rest.read(2**18) + _line(self.rest), ""
        if "escapechar" in self.dialect:  # The parsers would drop every other backslash too, as in \N.
            text = re.sub(rf'(\\[\\"\r\n{self.dialect["delimiter"]}])|\\', lambda found: found[1] or r"\\", text)
        return text

    def read(self, size: int | None = -1) -> str:
        return self.block().replace("\0", " ")  # pandas would end the cell there.


def read_delimited(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    """Batches of a delimited file, after an empty one. With exact, every cell is text."""
    with decoded(source, exact) as text:
        yield from tidied(_batches(source, text, exact), exact)


def _batches(source: Source, text: IO[str], exact: bool) -> Iterator[pd.DataFrame]:
    lines = _first_lines(text)
    dialect = _dialect(lines, exact)
    if dialect["delimiter"] == " ":
        lines[0] = lines[0].removeprefix("# ")  # as numpy.savetxt writes
    rows, starts = _split(lines, dialect)
    layout = find_layout(rows)
    names, body = layout.names, [row for row in rows[layout.start :] if any(row)]
    columns = list(zip_longest(*body, fillvalue=""))
    used = [any(cell.strip() for cell in column) for column in columns]
    if names is not None and any(used[len(names) :]):
        if {len(row) for row in body} != {len(names) + 1} or len(set(columns[0])) < len(body):
            row = next(i for i in range(layout.start, len(rows)) if "".join(rows[i][len(names) :]).strip())
            raise _too_many_cells(f"line {starts[row] + 1}", dialect)
        names = ["", *names]  # R writes no field over its row names.
    places = name_columns(names, used)
    yield pd.DataFrame(columns=list(places.values()), dtype=object)

    commas = decimal_comma(columns, is_usual=dialect["delimiter"] != ",")
    source.guesses.extend(commas)
    if "escapechar" not in dialect:
        source.guesses.extend(escapes("".join(lines), is_usual=dialect["delimiter"] == "\t"))
    width = max(len(columns), max(places) + 1) + 1  # The spare column shows rows that are too long.
    size = batch_rows(width, sum(map(len, map("".join, body))) / max(1, len(body)))
    first = starts[next((i for i in range(layout.start, len(rows)) if rows[i]), layout.start)]
    data = _Text(["\n" * first, *lines[first:]], text, dialect)  # The empty lines keep line numbers true.
    for chunk in _strictly(data, width, size) if exact else _quickly(data, width, size, as_text=bool(commas)):
        for place in set(range(0 if exact else min(places), width)) - set(places):
            if len(stray := chunk[place].dropna().astype(str).str.strip().loc[lambda cells: cells != ""]):
                raise _too_many_cells(f"row {stray.index[0] + 1} of the data", dialect)
        cells = {name: chunk[place] for place, name in places.items()}
        yield pd.DataFrame(cells, copy=False)


def _quickly(text: _Text, width: int, size: int, as_text: bool) -> Iterator[pd.DataFrame]:
    options = {"keep_default_na": False, "na_values": [""], "low_memory": False, "dtype": object if as_text else None}
    try:
        yield from pd.read_csv(text, header=None, names=range(width), chunksize=size, **options, **text.dialect)
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in (line \d+)", str(error)):
            raise _too_many_cells(line[1], text.dialect) from None
        if row := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise InputError(f"a quote opens near line {int(row[1]) + 1} and never closes") from None
        raise InputError(str(error)) from None


def _strictly(text: _Text, width: int, size: int) -> Iterator[pd.DataFrame]:
    """pandas passes over a misplaced quote, and so changes the cell."""
    lines = chain.from_iterable(io.StringIO(block, newline="") for block in iter(text.block, ""))
    reader, count = csv.reader(lines, strict=True, **text.dialect), 0
    try:
        while True:
            cells, lengths = list[str](), [0]
            for row in islice(filter(None, reader), size):
                cells += row
                lengths.append(len(row))
            ends = np.cumsum(lengths)
            if not cells:
                return
            if (too_long := np.diff(ends) > width).any():
                raise _too_many_cells(f"row {count + too_long.argmax() + 1} of the data", text.dialect)
            texts = pa.array(cells, TEXT)
            texts = pc.if_else(pc.equal(texts, ""), None, texts)
            places = (ends[:-1] + place for place in range(width))
            columns = (UNTYPED.__from_arrow__(texts.take(pa.array(at, mask=at >= ends[1:]))) for at in places)
            yield pd.DataFrame(dict(enumerate(columns)), range(count, count := count + len(ends) - 1), copy=False)
    except csv.Error as error:
        raise InputError(f"a quote is misplaced or never closes, by line {reader.line_num} ({error})") from None


def _too_many_cells(where: str, dialect: Dialect) -> InputError:
    advice = f"put quotes around any cell that holds {dialect['delimiter']!r}"
    return InputError(f"{where} has more cells than the header; {advice}")


def _line(text: IO[str]) -> str:
    if len(line := text.readline(LONGEST_LINE)) == LONGEST_LINE:
        raise InputError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
    return line


def _first_lines(text: IO[str]) -> list[str]:
    lines = io.StringIO(head := text.read(HEAD_CHARACTERS[0]) + _line(text), newline="").readlines()
    size = len(head)
    while len(lines) <= SAMPLE_ROWS and size < HEAD_CHARACTERS[1] and (line := _line(text)):
        lines.append(line)
        size += len(line)
    return lines


def _dialect(lines: list[str], exact: bool) -> Dialect:
    """The first dialect that splits the lines most evenly."""
    head = "".join(lines)
    styles: list[Dialect] = [{}, {"escapechar": "\\"}] if "\\" in head else [{}]  # Spark's and R's
    if '"' in head and '"' not in lines[0]:  # PostgreSQL's and MySQL's text has no quotes around cells.
        styles += [{**style, "quoting": csv.QUOTE_NONE} for style in styles]
    dialects = [{"delimiter": mark, **style} for mark in DELIMITERS for style in styles if mark in head]
    dialects = [each for each in dialects if "quoting" not in each or each["delimiter"] == "\t" or "escapechar" in each]
    dialects += [{**each, "skipinitialspace": True} for each in dialects]
    dialects = [each for each in dialects if each["delimiter"] != " " or _is_spaced(lines, each)]
    best = max(dialects, key=partial(_evenness, lines, SAMPLE_ROWS), default=ONE_COLUMN)
    if styles[1:]:  # The cell that settles the style may come late.
        best = max(
            [best, *(d for d in dialects if d["delimiter"] == best["delimiter"])], key=partial(_evenness, lines, None)
        )
    if _is_one_column(rows := _split(lines, best)[0]):
        return ONE_COLUMN
    seconds = [row[1] for row in rows if len(row) > 1 and row[1]]
    is_padded = bool(seconds) and all(cell[0] == " " for cell in seconds)
    return {**best, "skipinitialspace": True} if is_padded and not exact else best


def _evenness(lines: list[str], most: int | None, dialect: Dialect) -> float:
    """The share of rows that have the commonest number of cells, if that is over one. Misplaced quotes lessen it."""
    widths: Counter[int] = Counter()
    for is_strict in True, False:
        reader = csv.reader(lines, strict=is_strict, **dialect)
        widths.clear()
        with suppress(csv.Error):
            widths.update(map(len, filter(None, islice(reader, most))))
            break
        if reader.line_num == len(lines) and sum('"' in line for line in lines) > 1:
            break  # The lines merely end inside a cell.
    share = max((count for width, count in widths.items() if width > 1), default=0) / max(1, widths.total())
    return share if is_strict else 0.9 * share


def _is_one_column(rows: list[list[str]]) -> bool:
    """Whether the delimiter is only part of some cells: most rows lack it, or else the only possible header does."""
    if not (filled := [row for row in rows if row]) or len(filled[0]) != 1:
        return False
    is_mostly_whole = 2 * sum(len(row) == 1 for row in filled) > len(filled)
    return is_mostly_whole or (all(rows[:2]) and find_layout(rows).names is None)


def _is_spaced(lines: list[str], spaced: Dialect) -> bool:
    """Whether spaces may part cells: each row has as many, and they are more than two, or quoted, or numbers."""
    first, *rows = [row for row in _split(lines, spaced)[0] if row] or [[]]
    if len({len(row) for row in rows}) != 1 or not 0 <= len(rows[0]) - len(first) + (first[0] == "#") <= 1:
        return False
    if len(first) < len(rows[0]) and len({row[0] for row in rows}) < len(rows):  # R's row names never repeat.
        return False
    is_quoted = lines[0].startswith('"')
    return len(rows[0]) > 2 or is_quoted or all(re.fullmatch(r"-?[\d.]+(e[+-]\d+)?", cell) for cell in rows[-1])


def _split(lines: list[str], dialect: Dialect) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each starts, and the one after the last."""
    reader = csv.reader(("\n" if _RULE.fullmatch(line) else line for line in lines), **dialect)
    found = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
    return [row for row, _ in found], [0, *(end for _, end in found)]
