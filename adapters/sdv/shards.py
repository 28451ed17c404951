"""Keys that no other shard has.

Every loaded copy of a model generates the same keys, and winding its generators on by a billion rows would take hours.
So in a shard a key is computed from the row's number in the whole job.
"""

import math
import random
import re
import string
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np
import pandas as pd

from rintaw_sampler.adapter import GeneratorError

from .columns import generators

_UNBOUNDED_REPEAT = 16  # what SDV takes + and * to mean
_CLASSES = {_parser.CATEGORY_DIGIT: r"\d", _parser.CATEGORY_WORD: r"\w", _parser.CATEGORY_SPACE: r"\s"}
_CLASSES |= {_parser.CATEGORY_NOT_DIGIT: r"\D", _parser.CATEGORY_NOT_WORD: r"\W", _parser.CATEGORY_NOT_SPACE: r"\S"}


def reseed_generators(model: Any, first_row: int) -> None:
    """Give this shard other personal data than other shards and jobs. The sampler has seeded `random`."""
    for generator in generators(model).values():
        if hasattr(generator, "faker"):
            generator.faker.seed_instance(random.getrandbits(128))
        if hasattr(generator, "_counter"):
            generator._counter = first_row


def number_keys(model: Any, rows: pd.DataFrame, first_row: int) -> None:
    """Replace, in place, each column that must be unique by values that only these row numbers give."""
    numbers = np.arange(first_row, first_row + len(rows))
    for name, generator in generators(model).items():
        if getattr(generator, "cardinality_rule", None) != "unique":
            continue
        dtype = model._data_processor._dtypes[name]
        if hasattr(generator, "regex_format"):
            values = pd.Series(_nth_matches(name, generator.regex_format, numbers))
        elif pd.api.types.is_numeric_dtype(rows[name]) or generator.function_name == "random_int":
            values = pd.Series(numbers)
        else:
            values, dtype = pd.Series(map(_with_number, rows[name], numbers.tolist(), strict=False)), object
        if pd.api.types.is_integer_dtype(dtype) and int(values.iloc[-1]) > np.iinfo(dtype.type).max:
            raise GeneratorError(f"The key {name!r} is stored as {dtype}, too small for this job. Refit with int64.")
        rows[name] = values.astype(object if dtype == "category" else dtype).set_axis(rows.index)


def _with_number(value: object, number: int) -> str:
    local, at, domain = str(value).partition("@")
    return f"{local}-{number}{at}{domain}"


def _nth_matches(name: str, pattern: str, numbers: np.ndarray) -> np.ndarray:
    """The strings at these places in the list of a pattern's longest matches."""
    alphabets = _alphabets(_parser.parse(pattern))
    if int(numbers[-1]) >= (room := math.prod(map(len, alphabets))):
        raise GeneratorError(f"The pattern of {name!r} has room for {room:,} keys, too few for this job. Widen it.")
    characters = np.empty((len(numbers), len(alphabets)), "U1")
    for place, alphabet in reversed(list(enumerate(alphabets))):
        numbers, digits = np.divmod(numbers, len(alphabet))
        characters[:, place] = np.array(list(alphabet))[digits]
    return characters.view(f"U{len(alphabets)}")[:, 0].astype(object)


def _alphabets(parsed: Any) -> list[str]:
    """The characters that each place of a longest match can hold."""
    places: list[str] = []
    for kind, value in parsed:
        if kind == _parser.MAX_REPEAT:
            least, most, inner = value
            places += _alphabets(inner) * (max(least, _UNBOUNDED_REPEAT) if most == _parser.MAXREPEAT else most)
        elif kind == _parser.SUBPATTERN:
            places += _alphabets(value[3])
        elif kind != _parser.AT:
            places.append("".join(dict.fromkeys(_characters(kind, value))))
    return places


def _characters(kind: Any, value: Any) -> str:
    if kind == _parser.LITERAL:
        return chr(value)
    if kind == _parser.RANGE:
        return "".join(map(chr, range(value[0], value[1] + 1)))
    if kind == _parser.IN:
        return "".join(_characters(*option) for option in value)
    if kind in (_parser.CATEGORY, _parser.ANY):
        return "".join(re.findall(_CLASSES.get(value, "."), string.printable))
    raise GeneratorError(f"A key pattern with {str(kind).lower()} cannot be split into shards.")
