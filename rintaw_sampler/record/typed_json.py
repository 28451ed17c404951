"""Python values as JSON that gives them back with their types. Unlike a pickle, it is safe for an auditor to read.

None, booleans, numbers and text stand for themselves. Any other value is a list that begins with the name of its type.
"""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from ..format.values import cell_text

# The types whose `str` says all about a value, with the function that reads it.
_PARSERS: dict[type, Callable[[str], Any]] = {
    complex: complex,
    Decimal: Decimal,
    Fraction: Fraction,
    UUID: UUID,
    dt.date: dt.date.fromisoformat,
    dt.time: dt.time.fromisoformat,
    dt.datetime: dt.datetime.fromisoformat,
    pd.Timestamp: pd.Timestamp,
    pd.Timedelta: pd.Timedelta,
    type(pd.NA): lambda _: pd.NA,
    type(pd.NaT): lambda _: pd.NaT,
}
_PARSERS_BY_NAME = {kind.__name__: parse for kind, parse in _PARSERS.items()}


def encode(value: Any) -> Any:
    """The value as `json.dumps` takes it. One of a type that is not known here becomes its text."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in _PARSERS:
        return [type(value).__name__, str(value)]
    match value:
        case np.generic() | np.ndarray() if value.dtype.kind in "biufcmM":
            shape = list(value.shape) if isinstance(value, np.ndarray) else None
            return ["numpy", value.dtype.str, value.tobytes().hex(), shape]
        case np.ndarray() if value.ndim == 1:
            return ["objects", list(map(encode, value))]
        case list():
            return ["list", list(map(encode, value))]
        case tuple():
            return ["tuple", list(map(encode, value))]
        case dict():
            return ["dict", [[encode(name), encode(item)] for name, item in value.items()]]
        case bytes():
            return ["bytes", value.hex()]
        case dt.timedelta():
            return ["timedelta", value.days, value.seconds, value.microseconds]
        case pd.Period():
            return ["Period", value.ordinal, value.freqstr]
        case pd.Interval():
            return ["Interval", encode(value.left), encode(value.right), value.closed]
    return cell_text(value)


def decode(encoded: Any) -> Any:
    """The value that `encode` was given."""
    match encoded:
        case ["numpy", dtype, digits, shape]:
            values = np.frombuffer(bytearray.fromhex(digits), dtype)
            return values[0] if shape is None else values.reshape(shape)
        case ["objects", items]:
            return np.fromiter(map(decode, items), object, len(items))
        case ["list", items]:
            return list(map(decode, items))
        case ["tuple", items]:
            return tuple(map(decode, items))
        case ["dict", pairs]:
            return {decode(name): decode(item) for name, item in pairs}
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["timedelta", days, seconds, microseconds]:
            return dt.timedelta(days, seconds, microseconds)
        case ["Period", ordinal, frequency]:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case ["Interval", left, right, closed]:
            return pd.Interval(decode(left), decode(right), closed)
        case [name, text]:
            return _PARSERS_BY_NAME[name](text)
    return encoded
