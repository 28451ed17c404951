"""Canonical values: what a cell holds, whatever its type or spelling. docs/values.md is the specification."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .errors import InputError
from .spellings import Floats, parse_dates, parse_durations, parse_numbers

MAX_CELL_BYTES = 2**20
MAX_COLUMNS = 20_000

# Longer text is never a number, a date or a duration, so prose skips the patterns.
LONGEST_VALUE = 64
# Numbers are not grouped if this many of them hardly repeat: grouping would cost more than it saves.
PROBE = 2048

_MISSING = r"na n/a n.a. #na #n/a #n/an/a <na> nan -nan nat null (null) none nil \n - -- – — ? . missing"
_MISSING += " 1.#ind -1.#ind 1.#qnan -1.#qnan #nv"
WORDS = {
    **dict.fromkeys(["", *_MISSING.split()], np.nan),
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

_BLANKS = bytes(range(32)) + b"\x7f"
_FOLD_ASCII = bytes.maketrans(_BLANKS, b" " * len(_BLANKS)).lower()
_FOLD_MARKS = str.maketrans("\u2212\u2018\u2019\u201c\u201d\x85\u2028\u2029", "-''\"\"   ", "\u200b\u200e\u200f\ufeff")
_IS_KEPT = bytes(byte not in b" _,'\"" for byte in range(256))
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

Codes = NDArray[np.intp]
Entries = tuple[Floats, NDArray[np.bool_], pa.Array]


def distinct_values(column: pd.Series) -> tuple[Codes, Floats, NDArray[np.bool_], pa.Array]:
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
    folded = _fold(_as_text(name) or "")
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LMN") or "".join(folded.split())


def _read(column: pd.Series) -> tuple[Codes, Entries]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, used = pd.factorize(column.array.codes)
        inner, entries = _read(pd.Series(pd.Categorical.from_codes(used, dtype=dtype).astype(object), dtype=object))
        return inner[codes], entries
    if dtype.kind in "biuf":
        return _read_numbers(column.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "mM" and not isinstance(dtype, pd.ArrowDtype):
        ticks, per_second = column.array.asi8, _PER_SECOND[column.array.unit]
        seconds = ticks // per_second + ticks % per_second / per_second
        return _read_numbers(np.where(column.array.isna(), np.nan, seconds))
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        cells = pa.chunked_array(column.array.__arrow_array__())
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            return _read_texts(cells.cast(pa.large_string()).combine_chunks())
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            return _read(cells.to_pandas())
        return _read_objects(np.fromiter(cells.to_pylist(), object, len(cells)))
    return _read_objects(np.asarray(column.array, dtype=object))


def _read_numbers(numbers: Floats) -> tuple[Codes, Entries]:
    numbers = numbers + 0.0  # -0.0 becomes 0.0
    if len(numbers) > PROBE and len(pd.unique(numbers[:: len(numbers) // PROBE][:PROBE])) > 0.99 * PROBE:
        codes = np.arange(len(numbers))
    else:
        codes, bits = pd.factorize(numbers.view(np.int64), size_hint=PROBE)
        numbers = bits.view(np.float64)
    return codes, (numbers, np.zeros(len(numbers), bool), _NO_TEXT)


def _read_objects(cells: NDArray[np.object_]) -> tuple[Codes, Entries]:
    # Repeated labels are nearly always the same object, and addresses are far quicker to group than strings.
    codes, addresses = pd.factorize(np.frombuffer(cells.tobytes(), np.intp), size_hint=PROBE)
    positions = np.empty(len(addresses), np.intp)
    positions[codes] = np.arange(len(codes))
    objects = cells[positions]
    try:
        texts = pa.array(objects, pa.large_string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        if pd.api.types.infer_dtype(objects) in ("floating", "integer", "mixed-integer-float", "boolean"):
            texts = pa.array(pd.Series(objects).astype(str).to_numpy(object), pa.large_string(), from_pandas=True)
        else:
            texts = pa.array([_as_text(cell) for cell in objects], pa.large_string())
    inner, entries = _read_texts(texts)
    return codes if len(entries[0]) == len(inner) else inner[codes], entries


def _as_text(cell: Any) -> str | None:
    """A cell as a text file would hold it."""
    if isinstance(cell, bytes | bytearray):
        return cell.decode(errors="replace")
    return str(_plain(cell)).encode(errors="replace").decode()


def _plain(cell: Any) -> Any:
    """Parquet gives lists back as arrays, and JSON gives tuples back as lists."""
    if isinstance(cell, list | tuple | np.ndarray) and np.iterable(cell):
        return [_plain(item.item() if isinstance(item, np.generic) else item) for item in cell]
    if isinstance(cell, dict):
        return {name: _plain(item) for name, item in sorted(cell.items(), key=str) if item is not None}
    return cell


def _read_texts(cells: pa.Array) -> tuple[Codes, Entries]:
    encoded = pc.dictionary_encode(cells.fill_null("") if cells.null_count else cells)
    codes = encoded.indices.to_numpy().astype(np.intp)
    if not len(codes):
        return codes, (np.empty(0), np.empty(0, bool), _NO_TEXT)
    longest = np.diff(_buffers(encoded.dictionary)[0]).max()
    if longest > MAX_CELL_BYTES:
        raise InputError(f"a cell holds {longest:,} bytes and the limit is {MAX_CELL_BYTES:,}; leave the column out.")
    folded = fold_texts(encoded.dictionary)
    texts = _squeeze(folded)
    word = pc.index_in(texts, _WORDS).to_numpy(zero_copy_only=False)
    is_text = np.isnan(word)
    numbers = np.full(len(texts), np.nan)
    numbers[~is_text] = _WORD_VALUES[word[~is_text].astype(np.intp)]
    is_short = np.diff(_buffers(folded)[0]) <= LONGEST_VALUE
    pending = np.flatnonzero(is_text & is_short)
    pending = pending[pc.match_substring_regex(folded.take(pending), "[0-9]").to_numpy(zero_copy_only=False)]
    for parse in (parse_numbers, parse_dates, parse_durations):
        if len(pending):
            numbers[pending] = parse(folded.take(pending)) + 0.0
            is_text[pending] = np.isnan(numbers[pending])
            pending = pending[is_text[pending]]
    return codes, (numbers, is_text, texts if is_text.all() else texts.filter(is_text))


def _fold(text: str) -> str:
    # Turkish has four letters i; other languages' changes of case mix them up.
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u0131", "i").replace("i\u0307", "i")
    return unicodedata.normalize("NFKC", folded).translate(_FOLD_MARKS)


def fold_texts(texts: pa.Array) -> pa.Array:
    """Large strings, none null, in one case and Unicode form, with control characters as spaces, and trimmed."""
    offsets, data = _buffers(texts)
    if not data.isascii():
        is_wide = pc.invert(pc.string_is_ascii(texts))
        wide = pa.array([_fold(text) for text in texts.filter(is_wide).to_pylist()], pa.large_string())
        offsets, data = _buffers(pc.replace_with_mask(texts, is_wide, wide))
    return pc.ascii_trim_whitespace(_strings(offsets, data.translate(_FOLD_ASCII)))


def _squeeze(texts: pa.Array) -> pa.Array:
    """Drops spaces, underscores, commas and quotes."""
    offsets, data = _buffers(texts)
    dropped = np.flatnonzero(~np.frombuffer(data.translate(_IS_KEPT), bool))
    return _strings(offsets - np.searchsorted(dropped, offsets), data.translate(None, b" _,'\""))


def _buffers(texts: pa.Array) -> tuple[NDArray[np.int64], bytes]:
    _, offsets, data = texts.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return offsets - offsets[0], data[offsets[0] : offsets[-1]].to_pybytes()


def _strings(offsets: NDArray[np.int64], data: bytes) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
