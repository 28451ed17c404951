"""CSV and its relatives."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ..errors import InputError
from .columns import UNTYPED
from .engine import duck
from .guesses import decimal_comma, escapes
from .layout import SAMPLE_ROWS, check_width, find_layout, name_columns
from .sources import Source, batch_rows

HEAD_CHARACTERS = (2**18, 2**22)  # at least and about at most, to find the dialect and the layout in
LONGEST_LINE = 2**25
_SNIFF = f"""select Delimiter, Quote, Escape from sniff_csv(?, header = false, all_varchar = true, null_padding = true,
    comment = '', max_line_size = {2 * LONGEST_LINE}, buffer_size = {4 * LONGEST_LINE})"""
_ONE_COLUMN = "\x01"  # as a delimiter. Only Hive's files have it, and there it is one.
_RULE = re.compile(r"[-+|:= ]*-{3}[-+|:= ]*\s*|```\w*\s*")  # drawn around a table that was printed

Dialect = dict[str, Any]  # keywords that pandas and the csv module both take
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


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


def read_delimited(source: Source, text: IO[str], exact: bool) -> Iterator[pd.DataFrame]:
    """Batches of a delimited file, after an empty one. With exact, every cell is text."""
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
    first = starts[layout.start]
    data = _Text(["\n" * first, *lines[first:]], text, dialect)  # The empty lines keep line numbers true.
    for chunk in _strictly(data, width, size) if exact else _quickly(data, width, size, as_text=bool(commas)):
        for place in set(range(width)) - set(places):
            if len(stray := chunk[place].dropna().astype(str).str.strip().loc[lambda cells: cells != ""]):
                raise _too_many_cells(f"row {stray.index[0] + 1} of the data", dialect)
        cells = {name: chunk[place] for place, name in places.items()}
        yield pd.DataFrame(cells, dtype=UNTYPED if exact else None, copy=False)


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
        while rows := list(islice(filter(None, reader), size)):
            cells = pd.DataFrame(rows, range(count, count := count + len(rows)), dtype=object)
            if cells.shape[1] > width:
                raise _too_many_cells(f"row {cells[width].first_valid_index() + 1} of the data", text.dialect)
            yield cells.mask(cells.to_numpy() == "").reindex(columns=range(width))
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
    """They do not end inside quotes."""
    lines = io.StringIO(head := text.read(HEAD_CHARACTERS[0]) + _line(text), newline="").readlines()
    size, quotes = len(head), head.count('"') - head.count('\\"')
    while (len(lines) <= SAMPLE_ROWS or quotes % 2) and size < HEAD_CHARACTERS[1] and (line := _line(text)):
        lines.append(line)
        size, quotes = size + len(line), quotes + line.count('"') - line.count('\\"')
    return lines


def _dialect(lines: list[str], exact: bool) -> Dialect:
    """DuckDB's sniffer decides, except for what it does not know: spaces, one column, and escapes outside quotes."""
    sample = "\n".join(line.rstrip("\r\n") for line in lines if not _RULE.fullmatch(line)) + "\n"
    with tempfile.TemporaryDirectory() as folder, duck() as engine:
        # To the sniffer, decimal commas look like delimiters, and apostrophes like quotes.
        masked = re.sub(r",(?=\d)", ".", sample) if _all_have(lines, "[;\t]") else sample
        (file := Path(folder, "sample")).write_text(masked.replace("'", ""), "utf-8", newline="")
        check_width(max(map(lines[-1].count, ",;\t|")) // 2 if lines and '"' not in lines[-1] else 0)
        delimiter, quote, escape = engine.execute(_SNIFF, [str(file)]).fetchone()
    dialect: Dialect = {"delimiter": delimiter}
    if delimiter == "\t" and quote != '"' and re.search('(^|\t)"', sample, re.MULTILINE):
        dialect["quoting"] = csv.QUOTE_NONE
    escaped = {**dialect, "escapechar": "\\"}
    if escape == "\\" or ("\\" in sample and _is_even(lines, escaped) > _is_even(lines, dialect)):
        dialect = escaped
    rows = _split(lines, dialect)[0]
    if _is_one_column(rows):
        spaced: Dialect = {
            "delimiter": " ",
            "skipinitialspace": True,
            **({"escapechar": "\\"} if '\\"' in sample else {}),
        }
        return spaced if _is_spaced(lines, spaced) else {"delimiter": _ONE_COLUMN}
    seconds = [row[1] for row in rows if len(row) > 1 and row[1]]
    # A space after each delimiter is part of the cell, unless quotes follow it.
    is_padded = all(cell.startswith(" ") for cell in seconds) and (not exact or f'{delimiter} "' in sample)
    return {**dialect, "skipinitialspace": bool(seconds) and is_padded}


def _all_have(lines: list[str], pattern: str) -> bool:
    return all(re.search(pattern, re.sub('"[^"]*"', "", line)) for line in lines[:SAMPLE_ROWS] if "," in line)


def _is_even(lines: list[str], dialect: Dialect) -> bool:
    return len({len(row) for row in csv.reader(lines, **dialect) if row}) == 1


def _is_one_column(rows: list[list[str]]) -> bool:
    """Whether the delimiter is only part of some cells: most rows lack it, or else the only possible header does."""
    if not (filled := [row for row in rows if row]) or len(filled[0]) != 1:
        return False
    is_mostly_whole = 2 * sum(len(row) == 1 for row in filled) > len(filled)
    return is_mostly_whole or (all(rows[:2]) and find_layout(rows).names is None)


def _is_spaced(lines: list[str], spaced: Dialect) -> bool:
    """Whether spaces part the cells: each line has as many, and some are quoted, or two are numbers."""
    rows = [row for row in _split(lines, spaced)[0] if row][1:]
    if len({len(row) for row in rows}) != 1:
        return False
    numbers = max(sum(bool(re.fullmatch(r"-?\d[\d.,]*(e[+-]\d+)?", cell)) for cell in row) for row in rows)
    return numbers > 1 or (len(rows[0]) > 1 and ('" "' in lines[0] or _all_quote(lines)))


def _all_quote(lines: list[str]) -> bool:
    return all(line.startswith('"') for line in lines[:SAMPLE_ROWS] if line.strip())


def _split(lines: list[str], dialect: Dialect) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each starts, and the one after the last."""
    reader = csv.reader(("\n" if _RULE.fullmatch(line) else line for line in lines), **dialect)
    found = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
    return [row for row, _ in found], [0, *(end for _, end in found)]
