"""Canonical values: what a cell holds, whatever its type or spelling. docs/values.md is the specification."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..errors import InputError
from .dates import DAY, parse_dates, parse_durations
from .spellings import Flags, Floats, buffers, fold, fold_all, matches, parse_numbers, squeeze

MAX_CELL_BYTES = 2**20
MAX_COLUMNS = 20_000

# Longer text is never a number, a date or a duration, so prose skips the patterns.
LONGEST_VALUE = 64
# Cells are not grouped if this many of them hardly repeat: grouping would cost more than it saves.
PROBE = 2048

# As they are once folded and squeezed.
WORDS = {
    **dict.fromkeys(["", "-", "--", "?", "\\n", "na", "n/a", "<na>", "nan", "-nan", "nat", "null", "(null)"], np.nan),
    **dict.fromkeys(["none", "nil", "missing", "1#ind", "-1#ind", "1#qnan", "-1#qnan"], np.nan),
    **dict.fromkeys(["#na", "#n/a", "#n/an/a", "#nv", "#div/0!", "#null!", "#num!", "#ref!", "#value!"], np.nan),
    **dict.fromkeys(["true", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], 1.0),
    **dict.fromkeys(["false", "no", "n", "falsch", "faux", "falso", "onwaar"], 0.0),
    # Equal to 1 and 0 at float32 precision, yet ranked apart from "y" and "n" in a column of one-letter codes.
    "t": 1 + 2.0**-40,
    "f": 2.0**-200,
    **dict.fromkeys(["inf", "+inf", "infinity", "+infinity", "∞"], np.inf),
    **dict.fromkeys(["-inf", "-infinity", "-∞"], -np.inf),
}
_WORDS = pa.array(list(WORDS), pa.large_string())
_WORD_VALUES = np.array(list(WORDS.values()))
_NO_TEXT = pa.array([], pa.large_string())
_CONVERSION_ERRORS = (pa.ArrowException, ValueError, OverflowError, LookupError)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

Codes = NDArray[np.intp]
Entries = tuple[Floats, Flags, pa.Array]


def distinct_values(column: pd.Series) -> tuple[Codes, Floats, Flags, pa.Array]:
    """Reads a column by value, as (codes, numbers, is_text, texts).

    Cell i holds entry codes[i]. numbers[e] is the entry's value, or NaN if it is missing or text. is_text[e] marks
    text, and texts (large_string) holds the normalised text of those entries, in order. Two entries may be equal.
    """
    try:
        codes, entries = _read(column)
    except InputError as error:
        raise InputError(f"Column {column.name!r}: {error}") from None
    return codes, *entries


def normal_name(name: object) -> str:
    """A column's name without case, spaces or punctuation. A name that is all punctuation keeps it."""
    folded = fold(cell_text(name))
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LMN") or "".join(folded.split())


def cell_text(cell: object) -> str:
    """A cell as a CSV file holds it."""
    return str(plain(cell)).encode(errors="replace").decode()


def plain(cell: Any) -> Any:
    """A cell with Python's own lists and numbers inside: Parquet gives a list back as an array."""
    if isinstance(cell, dict):
        return {name: plain(item) for name, item in cell.items()}
    if isinstance(cell, list | tuple | np.ndarray) and np.iterable(cell):
        return (tuple if isinstance(cell, tuple) else list)(plain(item) for item in cell)
    return cell.item() if isinstance(cell, np.number | np.bool_ | np.character) else cell


def as_floats(column: pd.Series) -> Floats:
    """A column of numbers or flags, with NaN for its missing cells. It may share the column's memory."""
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column.array, np.float64)
    numbers: Floats = column.array.to_numpy(np.float64, na_value=np.nan)
    return numbers


def _read(column: pd.Series) -> tuple[Codes, Entries]:
    dtype, cells = column.dtype, column.array
    if isinstance(dtype, pd.CategoricalDtype):
        codes, used = pd.factorize(cells.codes)
        inner, entries = _read(pd.Series(dtype.categories.array.take(used, allow_fill=used.min(initial=0) < 0)))
        return inner[codes], entries
    if dtype.kind in "biuf":
        return _read_numbers(as_floats(column))
    if isinstance(cells, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        whole, part = np.divmod(cells.asi8, _PER_SECOND[cells.unit])
        return _read_numbers(np.where(cells.isna(), np.nan, whole + part / _PER_SECOND[cells.unit]))
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        return _read_arrow(pa.chunked_array(cells.__arrow_array__()))
    return _read_objects(np.asarray(cells, dtype=object))


def _read_arrow(cells: pa.ChunkedArray) -> tuple[Codes, Entries]:
    if cells.type in (pa.string(), pa.large_string(), pa.string_view()):
        return _read_texts(convertible(cells.cast(pa.large_string())).combine_chunks())
    cells = convertible(cells)
    if pa.types.is_nested(cells.type):
        return _read_objects(np.fromiter(cells.to_pylist(), object, len(cells)))
    return _read(cells.to_pandas(date_as_object=False))


def convertible(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """An Arrow column in which each cell that Python cannot hold is missing.

    Such a cell is a list with a date past the year 9999, the time 24:00, or text that is not UTF-8.
    """
    kind = cells.type
    if pa.types.is_time(kind):
        micros = cells.cast(pa.time64("us"), safe=False)
        counts = micros.cast(pa.int64())
        return pc.if_else(pc.and_(pc.greater_equal(counts, 0), pc.less(counts, DAY * 10**6)), micros, None)
    try:
        cells.validate(full=True)
        if pa.types.is_timestamp(kind) and kind.tz:
            cells[:0].to_pandas()
        elif pa.types.is_nested(kind) and re.search("date|time|duration", str(kind)):
            cells.to_pylist()
    except _CONVERSION_ERRORS:
        if pa.types.is_timestamp(kind):  # Its zone is unknown, but not its instants.
            return cells.cast(pa.timestamp(kind.unit, "UTC"))
        if pa.types.is_dictionary(kind):
            return convertible(cells.cast(kind.value_type))
        is_missing = np.array([_as_python(cell) is None for cell in cells], bool)
        return cells.take(pa.array(np.arange(len(cells)), mask=is_missing))
    return cells


def _as_python(cell: pa.Scalar) -> Any:
    try:
        return cell.as_py() if cell.is_valid else None
    except _CONVERSION_ERRORS:
        return None


def _read_numbers(numbers: Floats) -> tuple[Codes, Entries]:
    numbers = numbers + 0.0  # -0.0 becomes 0.0
    if _hardly_repeat(numbers):
        codes = np.arange(len(numbers))
    else:
        codes, bits = pd.factorize(numbers.view(np.int64), size_hint=PROBE)
        numbers = bits.view(np.float64)
    return codes, (numbers, np.zeros(len(numbers), bool), _NO_TEXT)


def _hardly_repeat(numbers: NDArray[Any]) -> bool:
    if len(numbers) <= PROBE:
        return False
    probed = np.sort(numbers[:: len(numbers) // PROBE][:PROBE])
    return bool(np.count_nonzero(probed[1:] > probed[:-1]) + 1 > 0.99 * PROBE)


def _read_objects(cells: NDArray[np.object_]) -> tuple[Codes, Entries]:
    # Repeated labels are nearly always the same object, and addresses are far quicker to group than strings.
    addresses = np.frombuffer(cells.tobytes(), np.intp)
    if _hardly_repeat(addresses):
        return _read_mixed(cells)
    codes, distinct = pd.factorize(addresses, size_hint=PROBE)
    positions = np.empty(len(distinct), np.intp)
    positions[codes] = np.arange(len(codes))
    inner, entries = _read_mixed(cells[positions])
    return inner[codes], entries


def _read_mixed(cells: NDArray[np.object_]) -> tuple[Codes, Entries]:
    kind = pd.api.types.infer_dtype(cells, skipna=True)
    try:
        if kind == "string":
            return _read_texts(pa.array(cells, pa.large_string(), from_pandas=True))
        if kind in ("floating", "integer", "mixed-integer-float", "boolean"):
            return _read_numbers(cells.astype(np.float64))
    except pa.ArrowException, UnicodeError, TypeError, OverflowError:
        pass  # pd.NA among numbers, an integer beyond float64, half a surrogate pair: the slow way takes them all.
    return _read_texts(pa.array([cell_text(cell) for cell in cells], pa.large_string()))


def _read_texts(cells: pa.Array) -> tuple[Codes, Entries]:
    if not len(cells):
        return _read_numbers(np.empty(0))
    cells = cells.fill_null("") if cells.null_count else cells
    if len(cells) > PROBE and len(pc.unique(cells.take(np.arange(PROBE) * (len(cells) // PROBE)))) == PROBE:
        return np.arange(len(cells)), _entries(cells)
    encoded = pc.dictionary_encode(cells)
    return np.asarray(encoded.indices, np.intp), _entries(encoded.dictionary)


def _entries(cells: pa.Array) -> Entries:
    longest = np.asarray(pc.binary_length(cells)).max()
    if longest > MAX_CELL_BYTES:
        raise InputError(f"a cell holds {longest:,} bytes and the limit is {MAX_CELL_BYTES:,}; leave the column out.")
    folded = fold_all(cells)
    if np.asarray(pc.starts_with(folded, "b'")).any():  # Python's text for bytes
        folded = pc.replace_substring_regex(folded, "^b' *(.*?) *'$", r"\1")
    texts = squeeze(folded)
    word = np.asarray(pc.index_in(texts, _WORDS), float)
    is_text = np.isnan(word)
    numbers = np.full(len(texts), np.nan)
    numbers[~is_text] = _WORD_VALUES[word[~is_text].astype(np.intp)]
    pending = np.flatnonzero(is_text & (np.diff(buffers(folded)[0]) <= LONGEST_VALUE))
    pending = pending[matches(folded.take(pending), r"\D*\d.*")]
    for parse in (parse_numbers, parse_dates, parse_durations):
        if len(pending):
            numbers[pending] = parse(folded.take(pending)) + 0.0
            is_text[pending] = np.isnan(numbers[pending])
            pending = pending[is_text[pending]]
    return numbers, is_text, texts if is_text.all() else texts.filter(is_text)
