"""Numbers, dates and durations in text. Each parser takes folded text, and gives NaN where it finds no value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def parse_numbers(texts: pa.Array) -> Floats:
    numbers = np.full(len(texts), np.nan)
    plain = matches(texts, _PLAIN)
    numbers[plain] = texts.filter(plain).cast(pa.float64())
    return numbers


def parse_dates(texts: pa.Array) -> Floats:
    numbers = np.full(len(texts), np.nan)
    plain = matches(texts, r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?")
    numbers[plain] = texts.filter(plain).cast(pa.timestamp("s")).cast(pa.int64())
    return numbers


def parse_durations(texts: pa.Array) -> Floats:
    return np.full(len(texts), np.nan)
