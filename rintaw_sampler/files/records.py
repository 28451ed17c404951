"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.json as pj

from ..errors import InputError
from .columns import from_arrow
from .layout import SAMPLE_ROWS, check_filled, check_width, find_layout, name_columns
from .sources import BATCH_BYTES, BATCH_CELLS, Source, batch_rows, decoded

BLOCK = 2**20
FIRST_LINES = 2**15  # characters, in which Arrow learns the fields
# Rows stream, but a table that is one JSON object is parsed whole, into several times its size.
LONGEST_VALUE = 2**27
# An error this near the end of the text read so far may only mean that the value goes on.
_CUT_OFF = 16

_BETWEEN = re.compile(r"[\s,]*")
_RECORD_LINES = re.compile(r"\{.*\}\r?\n\{")
_LIST_OF_ROWS = re.compile(r"\s*\[(?=\s*[{\[\]])")


def _all_digits(text: str) -> float | Decimal:
    """A float holds 17 digits."""
    is_short = len(text) < 8 or len(Decimal(text).normalize().as_tuple().digits) <= 17
    return number if abs(number := float(text)) < 1e308 and is_short else Decimal(text)


class _Scanner:
    """The items of a JSON list of rows, or the values that follow each other in a file."""

    def __init__(self, head: str, rest: IO[str], lines_before: int, exact: bool) -> None:
        self.head, self.text, self.lines_before = head, rest, lines_before
        self.characters, self.decoder = 0, json.JSONDecoder(parse_float=_all_digits if exact else None)

    def __iter__(self) -> Iterator[Any]:
        buffer, lines = self.head, self.lines_before
        opening = _LIST_OF_ROWS.match(buffer)
        at, is_open = (opening.end(), True) if opening else (0, False)
        while True:
            at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
            if is_open and buffer.startswith("]", at):
                at, is_open = at + 1, False
                continue
            try:
                value, at = self.decoder.raw_decode(buffer, at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos >= len(buffer) - _CUT_OFF or error.msg.startswith("Unterminated")
                if len(buffer) - at >= LONGEST_VALUE:
                    raise InputError(
                        f"it holds one JSON value of over {LONGEST_VALUE:,} characters; save it as JSON Lines"
                    ) from None
                more = self.text.read(max(BLOCK, len(buffer) - at)) if may_go_on else ""
                if not more:
                    if at == len(buffer) and not is_open:
                        return
                    raise InputError(f"line {lines + error.lineno} is not valid JSON ({error.msg})") from None
                lines += buffer.count("\n", 0, at)
                self.characters += at
                buffer, at = buffer[at:] + more, 0
            except RecursionError, ValueError:
                raise InputError("its JSON is nested too deeply, or has a number with thousands of digits") from None
            else:
                yield value


def read_records(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    """Batches of JSON rows, or of a table in any of pandas' layouts. With exact, each cell keeps its JSON type."""
    with decoded(source, exact) as text:
        yield from _batches(text, exact)


def _batches(text: IO[str], exact: bool) -> Iterator[pd.DataFrame]:
    block, lines = text.read(BLOCK), 0
    # Arrow reads JSON Lines several times as fast, for as long as they keep to the fields and types of the first.
    while not exact and (lines or _RECORD_LINES.match(block)):
        if not (block := block + text.read(BATCH_BYTES // 2 if lines else 0) + text.readline(BATCH_BYTES)):
            return
        if (batch := _flat_lines(block, count := block.count("\n"))) is None:
            break
        yield batch
        block, lines = "", lines + count
    yield from _scanned(_Scanner(block, text, lines, exact))


def _flat_lines(block: str, lines: int) -> pd.DataFrame | None:
    def read(data: bytes, **options: Any) -> pa.Table:
        reading = pj.ReadOptions(use_threads=False, block_size=len(data))
        return pj.read_json(pa.BufferReader(data), reading, pj.ParseOptions(**options))

    try:
        schema = read(block[: block.find("\n", FIRST_LINES) + 1 or None].encode()).schema
        if any(map(pa.types.is_nested, schema.types)) or len(schema) * lines > len(block):
            return None
        return from_arrow(read(block.encode(), explicit_schema=schema, unexpected_field_behavior="error"), False)
    except pa.ArrowException:
        return None


def _scanned(scanner: _Scanner) -> Iterator[pd.DataFrame]:
    values = iter(scanner)
    first = list(islice(values, SAMPLE_ROWS))
    if len(first) == 1 and not scanner.lines_before and (table := _document(first[0])) is not None:
        yield table
        return
    names = None
    if first and isinstance(first[0], list):
        layout = find_layout([["" if cell is None else str(cell) for cell in _row(row, list)] for row in first])
        first = first[layout.start :]
        names = name_columns(layout.names, [True] * max(map(len, first), default=0))
    rows, start, size = [], 0, batch_rows(max((len(row) for row in first if isinstance(row, list | dict)), default=1))
    for value in chain(first, values):
        rows.append(_row(value, dict if names is None else list))
        if len(rows) == size or 2 * (scanner.characters - start) > BATCH_BYTES:
            yield _frame(rows, names)
            rows, start = [], scanner.characters
    if rows:
        yield _frame(rows, names)


def _row(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"its JSON has {json.dumps(value)[:40]} where a row should be")
    return value


def _frame(rows: list[Any], names: dict[int, Any] | None = None) -> pd.DataFrame:
    lengths = list(map(len, rows))
    is_records = rows and isinstance(rows[0], dict)
    check_width(width := len(set().union(*rows)) if is_records else max(lengths, default=0))
    check_filled(lengths, width, BATCH_CELLS)
    table = pd.DataFrame(rows, dtype=object)
    return table if names is None else table.reindex(columns=list(names)).rename(columns=names)


def _document(value: Any) -> pd.DataFrame | None:
    """The table in a file's only value, or None if that value is just one row."""
    if isinstance(value, list):
        if any(isinstance(item, list | dict) for item in value):
            return _frame([_row(row, list if isinstance(value[0], list) else dict) for row in value])
        return pd.DataFrame({0: value}, dtype=object)
    parts = list(_row(value, dict).values())
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        rows = [_row(row, list) for row in value["data"]]
        if any(len(row) != len(value["columns"]) for row in rows):
            raise InputError("its JSON has rows that do not match its columns")
        return pd.DataFrame(rows, columns=[str(name) for name in value["columns"]], dtype=object)
    if parts and all(isinstance(part, dict) for part in parts) and "schema" not in value:
        # Row labels are numbers where column names are words. If that does not decide, rows outnumber columns.
        outer, inner = ((all(key.isdigit() for key in keys), len(keys)) for keys in (value, parts[0]))
        if outer > inner:
            return _frame(parts)
        check_filled(list(map(len, parts)), len(set().union(*parts)), BATCH_CELLS)
        return _columns({name: pd.Series(value[name], dtype=object) for name in value})
    lists = {name: part for name, part in value.items() if isinstance(part, list) and part}
    tables = [name for name, part in lists.items() if isinstance(part[0], dict | list)]
    if len(lists) == len(parts) > len(tables) and len({len(part) for part in parts}) == 1:
        return _columns(value)
    if len(tables) > 1:
        raise InputError(f"it holds several tables ({tables[0]!r}, {tables[1]!r}); save the one you mean by itself")
    if tables:
        table = _document(value[tables[0]])
        is_indexed = isinstance(value.get("schema"), dict) and value["schema"].get("primaryKey") == ["index"]
        return table.drop(columns="index", errors="ignore") if is_indexed and table is not None else table
    if any(isinstance(part, dict | list) for part in parts):
        raise InputError("its JSON is not a table; save it as a list of records, or one record a line")
    return None


def _columns(columns: dict[str, Any]) -> pd.DataFrame:
    check_width(len(columns))
    return pd.DataFrame(columns, dtype=object).reset_index(drop=True)
