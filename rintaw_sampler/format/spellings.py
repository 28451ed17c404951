"""Text made uniform, and the numbers in it. Arrays of text here are Arrow large strings without nulls."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_BLANKS = bytes(range(32)) + b"\x7f"
_FOLD_ASCII = bytes.maketrans(_BLANKS, b" " * len(_BLANKS)).lower()
_PLAINER = {
    **dict.fromkeys("\u200b\u200e\u200f\ufeff", ""),
    **dict.fromkeys("\x85\u2028\u2029", " "),
    **dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    # Turkish has four letters i, which other languages' changes of case mix up.
    **dict.fromkeys(["\u0131", "i\u0307"], "i"),
}
_IGNORED = b" _.,'\""
_IS_IGNORED = bytes(byte in _IGNORED for byte in range(256))

_EXPONENT = r"(?:e[+-]?\d+)?"
_PLAIN = rf"[+-]?(?:\d+\.?\d*|\.\d+){_EXPONENT}"
_CURRENCY = r"(?:(?:us|r|c|a)?\$|[€£¥₹₩₽₺₪₫฿]|usd|eur|gbp|jpy|cny|inr|chf|cad|aud|kr|zł)"
UNIT = rf"(?:{_CURRENCY}|%|[kmc]?m|[km]?g|m?l|lbs?|ft|kwh|°[cf]?)"


def _dressed(digits: str) -> str:
    amount = rf"(?:{_CURRENCY} ?)?[+-]?{digits}{_EXPONENT}(?: ?{UNIT})?"
    return rf"[+-]?{amount}[+-]?|(?:{_CURRENCY} ?)?\({amount}\)"


_WITH_POINT = _dressed(r"(?:(?:\d+|[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?|\.\d+)")
_WITH_COMMA = _dressed(r"(?:\d+|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,\d+)?")
_DIGITS = rf"(?P<digits>\.?\d(?:[\d., ']*\d)?{_EXPONENT})"


def fold(text: str) -> str:
    """Text in one case and one Unicode form, with plain dashes and quotes."""
    text = unicodedata.normalize("NFKC", text).casefold()
    for fancy, plain in _PLAINER.items():
        text = text.replace(fancy, plain)
    return unicodedata.normalize("NFKC", text)


def fold_all(texts: pa.Array) -> pa.Array:
    """Folds each text, turns its control characters into spaces, and trims it."""
    offsets, data = buffers(texts)
    data = data.translate(_FOLD_ASCII)
    texts = _strings(offsets, data)
    if not data.isascii():
        is_wide = pc.invert(pc.string_is_ascii(texts))
        wide = fold("\n".join(texts.filter(is_wide).to_pylist())).split("\n")
        texts = pc.replace_with_mask(texts, is_wide, pa.array(wide, texts.type))
    return pc.ascii_trim_whitespace(texts)


def squeeze(texts: pa.Array) -> pa.Array:
    """Drops the characters that do not tell one label from another."""
    offsets, data = buffers(texts)
    dropped = np.flatnonzero(np.frombuffer(data.translate(_IS_IGNORED), bool))
    return _strings(offsets - np.searchsorted(dropped, offsets), data.translate(None, _IGNORED))


def buffers(texts: pa.Array) -> tuple[NDArray[np.int64], bytes]:
    """Text i is data[offsets[i]:offsets[i + 1]]."""
    _, bounds, data = texts.buffers()
    offsets = np.frombuffer(bounds, np.int64, len(texts) + 1, 8 * texts.offset)
    return offsets - offsets[0], data[offsets[0] : offsets[-1]].to_pybytes()


def _strings(offsets: NDArray[np.int64], data: bytes) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def matches(texts: pa.Array, pattern: str) -> Flags:
    """Which folded texts match the pattern from end to end."""
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def parse_plain(texts: pa.Array) -> Floats:
    """The numbers that are written as programs write them; NaN for other text."""
    numbers = np.full(len(texts), np.nan)
    is_plain = matches(texts, _PLAIN)
    if is_plain.any():
        numbers[is_plain] = texts.filter(is_plain).cast(pa.float64())
    return numbers


def decimal_marks(texts: pa.Array) -> tuple[Flags, Flags]:
    """Which folded texts are a number if the decimal mark is a point, and which if it is a comma."""
    return matches(texts, f"{_PLAIN}|{_WITH_POINT}"), matches(texts, _WITH_COMMA)


def parse_numbers(texts: pa.Array, decimal_comma: bool | None = None) -> Floats:
    """The numbers in a column's folded texts; NaN for other text.

    decimal_comma decides 1,234 and 1.234. By default the other numbers do, by a vote.
    """
    numbers = parse_plain(texts)
    if not decimal_comma and not np.isnan(numbers).any():
        return numbers
    point, comma = decimal_marks(texts)
    if decimal_comma is None:
        decimal_comma = bool(comma.sum() > point.sum())
    comma &= decimal_comma | ~point
    for chosen, grouping in (comma, "."), (point & ~comma & np.isnan(numbers), ","):
        if chosen.any():
            numbers[chosen] = _undress(texts.filter(chosen), grouping)
    return numbers


def _undress(texts: pa.Array, grouping: str) -> Floats:
    digits = pc.extract_regex(texts, _DIGITS).field("digits")
    for old, new in (grouping, ""), (" ", ""), ("'", ""), (",", "."):
        digits = pc.replace_substring(digits, old, new)
    sign = np.where(matches(texts, r"\D*[-(].*|.*-"), -1.0, 1.0)
    numbers: Floats = sign * np.asarray(digits.cast(pa.float64())) / np.where(matches(texts, ".*%.*"), 100, 1)
    return numbers
