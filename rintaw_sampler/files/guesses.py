"""What a file's cells may mean, where they could also mean just what they say. Detection tries both."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..format.spellings import Flags, decimal_marks, fold_all, matches, parse_numbers

_ESCAPE = re.compile(r"\\([\\btnvfr0])")
_ESCAPED = dict(zip("\\btnvfr0", "\\\b\t\n\v\f\r\0", strict=True))


class Guess(NamedTuple):
    name: str
    apply: Callable[[pd.DataFrame], pd.DataFrame]
    is_likely: bool


def each_text(change: Callable[[str], str], rows: pd.DataFrame, names: bool = False) -> pd.DataFrame:
    """The rows with each distinct text changed, in the names too if asked."""

    def changed(column: pd.Series) -> pd.Series:
        texts = {cell for cell in column.tolist() if isinstance(cell, str)} if column.dtype.kind == "O" else ()
        new = {text: other for text in texts if (other := change(text)) != text}
        return column.astype(object).map(lambda c: new.get(c, c) if isinstance(c, str) else c) if new else column

    named = [change(name) if names and isinstance(name, str) else name for name in rows]
    return _each_column(changed, rows).set_axis(named, axis=1)


def _each_column(change: Callable[[pd.Series], pd.Series], rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: change(column) for name, column in rows.items()}, rows.index, copy=False)


def code_page(read_as: str, other: str) -> Guess:
    def recoded(text: str) -> str:
        return text.encode(read_as, "replace").decode(other, "replace")

    return Guess(f"code page {other}", partial(each_text, recoded, names=True), False)


def unescaped(text: str) -> str:
    """A cell as PostgreSQL and MySQL mean it in their text formats."""
    return _ESCAPE.sub(lambda escape: _ESCAPED[escape[1]], text)


def escapes(sample: str, is_usual: bool) -> list[Guess]:
    """If backslashes may be escapes. They hardly are if some of them cannot be."""
    is_likely = is_usual and not re.search(r"\\[^N.]", _ESCAPE.sub("", sample))
    return [Guess("escapes", partial(each_text, unescaped), is_likely)] if _ESCAPE.search(sample) else []


def decimal_comma(columns: Sequence[Sequence[str]], is_usual: bool) -> list[Guess]:
    """If some column of numbers needs a decimal comma or thousands points, and none needs a decimal point."""
    texts = _folded([cell for column in columns for cell in column])
    if not len(texts):
        return []
    owner = np.repeat(np.arange(len(columns)), [len(column) for column in columns])

    def count(flags: Flags) -> np.ndarray:
        return np.bincount(owner[flags], minlength=len(columns))

    point, comma = decimal_marks(texts)
    numeric = count(point | comma) > 0.9 * count(matches(texts, r"\D*\d.*"))
    votes = (count(comma) - count(point)) * numeric
    # A program that writes five as 5 seldom writes a fraction as 2.170.
    grouped = (count(matches(texts, r"-?[1-9]\d{0,2}")) > 0) & (count(matches(texts, r"-?\d{1,3}\.\d\d0")) > 0)
    is_needed = (votes >= 0).all() and ((votes > 0).any() or (grouped & numeric).any())
    return [Guess("decimal comma", partial(_each_column, _with_decimal_comma), is_usual)] if is_needed else []


def _with_decimal_comma(column: pd.Series) -> pd.Series:
    """Respells a column such as 1.234 or 1,234, which by itself would be read with a decimal point."""
    if column.dtype.kind != "O":
        return column
    codes, cells = pd.factorize(column.to_numpy(object))
    point, comma = decimal_marks(texts := _folded(cells))
    if comma.sum() > point.sum() or not comma.any():
        return column
    meant = parse_numbers(texts, decimal_comma=True)
    for i in np.flatnonzero(comma & (meant != parse_numbers(texts, decimal_comma=False))):
        cells[i] = np.format_float_positional(meant[i], trim="-")
    return pd.Series(np.append(cells, [None])[codes], column.index, object)


def _folded(cells: Any) -> pa.Array:
    return fold_all(pa.array([cell if isinstance(cell, str) else "" for cell in cells], pa.large_string()))
