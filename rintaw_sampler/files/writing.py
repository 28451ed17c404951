"""Writes batches to a file that appears whole or not at all."""

import datetime as dt
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from decimal import Decimal
from functools import partial
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, refusing_key_text
from ..format.spellings import buffers
from ..format.values import cell_text, plain
from ..support.atomic import atomic_write
from .columns import TEXT, each_as_text, spelled, to_arrow
from .guesses import each_text
from .layout import check_names
from .parquet import write_parquet
from .sources import COMPRESSED_SUFFIXES, JSON_SUFFIXES, PARQUET_SUFFIXES, PathLike, batch_rows, format_suffix, naming

EXCEL_ROWS = 2**20
EXCEL_COLUMNS = 2**14
EXCEL_DIGITS = 15
EXCEL_FIRST_YEAR = 1900
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
# Where a formula could start: in the cell, or after what another spreadsheet would split the line at.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[-=+@])")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class _FromBatches(Exception):
    """Carries the caller's own error past the handling of file errors."""


@refusing_key_text
def write_batches(path: PathLike, batches: Iterable[pd.DataFrame]) -> int:
    """Writes batches, without their index, in the format that the suffix names. Returns the number of rows.

    A path that cannot be written is refused before the first batch is asked for.
    """
    suffix, compression = format_suffix(path), {Path(path).suffix.lower()} & COMPRESSED_SUFFIXES
    rows = 0

    def parts() -> Iterator[pd.DataFrame]:
        nonlocal rows
        names = None
        for batch in _guarded(batches):
            if names is None:
                names = batch.columns
                check_names(list(names))
            if not batch.columns.equals(names):
                if len(batch.columns) != len(names) or set(batch.columns) != set(names):
                    raise InputError(f"the columns change after {rows:,} rows")
                batch = batch[names]
            if not len(names):
                raise InputError("the table has no columns")
            rows += len(batch)
            step = batch_rows(len(names), sum(map(_longest_label, batch.dtypes)))
            yield from (batch.iloc[start : start + step] for start in range(0, max(1, len(batch)), step))
        if names is None:
            raise InputError("there are no rows to write")

    try:
        with naming(path, "write"):
            if suffix not in {*_DELIMITERS, *JSON_SUFFIXES} and (suffix not in PARQUET_SUFFIXES or compression):
                raise InputError(
                    "end its name in .parquet, .csv, .tsv, .jsonl or .json; text may add .gz, .bz2, .xz or .zst"
                )
            target = Path(os.path.realpath(path))
            with atomic_write(target) as file, _compressed(file, *compression) as sink:
                if suffix in PARQUET_SUFFIXES:
                    write_parquet(sink, parts(), target.parent)
                elif suffix in _DELIMITERS:
                    _write_delimited(sink, parts(), _DELIMITERS[suffix])
                else:
                    _write_json(sink, parts(), as_list=suffix == ".json")
    except _FromBatches as carrier:
        error = carrier.args[0]
    else:
        return rows
    raise error


@refusing_key_text
def write_report_table(path: PathLike, table: pd.DataFrame) -> None:
    """Writes a table of our own, as .xlsx or as `write_batches` would. A spreadsheet takes none of it for a formula."""
    if Path(path).suffix.lower() == ".xlsx":
        if len(table) >= EXCEL_ROWS or table.shape[1] > EXCEL_COLUMNS:
            raise InputError(f"The table is too large for a sheet of {path}. End the name in .csv or .parquet.")
        options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
        with (
            naming(path, "write"),
            atomic_write(path) as file,
            pd.ExcelWriter(file, engine="xlsxwriter", engine_kwargs={"options": options}) as book,
        ):
            # Whatever its options, the library takes {=...} for a formula.
            book.book.add_worksheet("Sheet1").add_write_handler(str, _write_text)
            cells = [list(map(_excel_cell, row)) for row in table.itertuples(index=False, name=None)]
            pd.DataFrame(cells, columns=table.columns, dtype=object).to_excel(book, index=False)
    elif format_suffix(path) in _DELIMITERS:
        write_batches(path, [each_text(partial(_FORMULA.sub, "'"), table, names=True)])
    else:
        write_batches(path, [table])


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    return (sheet.write_string if text else sheet.write_blank)(row, column, text, *style)


def _excel_cell(cell: object) -> object:
    """Text for what Excel would refuse or change: a time with a zone, a date before 1900, a number of many digits."""
    is_zoned = isinstance(cell, dt.datetime | dt.time) and cell.tzinfo is not None
    is_early = isinstance(cell, dt.date) and cell.year < EXCEL_FIRST_YEAR
    is_long = isinstance(cell, Integral) and abs(int(cell)) >= 10**EXCEL_DIGITS
    return str(cell) if is_zoned or is_early or is_long else cell


def _longest_label(dtype: object) -> int:
    return max(map(len, map(str, dtype.categories)), default=0) if isinstance(dtype, pd.CategoricalDtype) else 0


def _compressed(file: IO[bytes], suffix: str = "") -> Any:
    from xopen import xopen

    return xopen(file, "wb", threads=0, format=suffix[1:]) if suffix else nullcontext(file)


def _guarded(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    try:
        yield from batches
    except Exception as error:
        raise _FromBatches(error) from None


def _write_delimited(sink: IO[bytes], batches: Iterator[pd.DataFrame], delimiter: str) -> None:
    first = next(batches)
    sink.write(_lines([pa.array([cell_text(name)], TEXT) for name in first.columns], delimiter))
    for batch in chain([first], batches):
        if len(batch):
            sink.write(_lines([_column_text(column) for _, column in batch.items()], delimiter))


def _column_text(column: pd.Series) -> pa.Array:
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=True) != "string":
        return each_as_text(column)
    return spelled(to_arrow(column))


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    texts = (pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, between))
    return pc.binary_join_element_wise(*texts)


def _lines(columns: list[pa.Array], delimiter: str) -> bytes:
    """Arrow's own writer quotes all text or none, and pandas' is several times slower."""
    fields = []
    for texts in columns:
        texts = texts.fill_null("")
        data = buffers(texts)[1]
        if len(columns) == 1 or any(mark.encode() in data for mark in f'"\r\n{delimiter}'):
            # A lone cell is quoted if it is empty, or holds what could be taken for another delimiter.
            needs = pc.match_substring_regex(texts, f'["\r\n{delimiter}]' if len(columns) > 1 else '["\r\n,;|\t]|^$')
            texts = pc.if_else(needs, _join('"', pc.replace_substring(texts, '"', '""'), '"'), texts)
        fields.append(texts)
    return buffers(_join(*fields[:-1], _join(fields[-1], "\n"), between=delimiter))[1]


def _write_json(sink: IO[bytes], batches: Iterator[pd.DataFrame], as_list: bool) -> None:
    """pandas' writer rounds floats to 15 digits at best."""
    between, before = (",\n", b"[\n") if as_list else ("\n", b"")
    for batch in batches:
        if len(batch):
            parts: list[pa.Array | str] = []
            for name, column in batch.items():
                parts += [f"{',' if parts else '{'}{_encode(cell_text(name))}:", _json_texts(column).fill_null("null")]
            sink.write(before + buffers(_join(*parts, "}" + between))[1][: -len(between)])
            before = between.encode()
    if before == between.encode():
        sink.write(b"\n]\n" if as_list else b"\n")
    elif as_list:
        sink.write(b"[]\n")


def _json_texts(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        texts = spelled(to_arrow(column))
        return pc.if_else(pc.ends_with(texts, "inf"), _join('"', texts, '"'), texts)  # JSON has no infinity.
    if column.dtype.kind == "b":
        return pc.ascii_lower(spelled(to_arrow(column)))
    if column.dtype.kind in "mM" or pd.api.types.infer_dtype(column, skipna=True) == "string":
        labels = pc.dictionary_encode(_column_text(column))
        return pa.array(map(_encode, labels.dictionary.to_pylist()), TEXT).take(labels.indices)
    return pa.array(list(map(_json_text, column.tolist())), TEXT, mask=column.isna().to_numpy())


def _json_text(cell: Any) -> str:
    """A cell in JSON, or its text if JSON would give back something else, as for a tuple or a date."""
    if isinstance(cell, Decimal) and cell.is_finite() and Decimal(repr(float(cell))) != cell:
        return str(cell)  # a number with more digits than a float
    try:
        text = _encode(plain(cell))
        if cell_text(json.loads(text)) == cell_text(cell):
            return cell_text(text)
    except TypeError, ValueError:
        pass
    return _encode(cell_text(cell))
