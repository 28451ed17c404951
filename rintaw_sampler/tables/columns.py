"""The names of a table's columns."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

import pandas as pd
from torch import Tensor

from ..errors import InputError
from ..format.cells import Column
from ..format.values import MAX_COLUMNS, normal_name

_normal_name = lru_cache(1 << 12)(normal_name)


def column_names(table: pd.DataFrame | Tensor) -> list[Hashable]:
    """The names of a table's columns, which must be there, be distinct and be within the limit."""
    if not 0 < table.shape[1] <= MAX_COLUMNS:
        raise InputError(f"The table has {table.shape[1]:,} columns. It needs from 1 to {MAX_COLUMNS:,}.")
    names = list(range(table.shape[1]) if isinstance(table, Tensor) else table.columns)
    _require_distinct(map(str, names))
    return names


def columns_of(table: pd.DataFrame | Tensor) -> list[Column]:
    """The columns, with distinct labels. Where two names normalise alike, as `x` and `X`, spelling tells them apart."""
    names = column_names(table)
    normal = [_normal_name(name) if type(name) in (str, int) else normal_name(name) for name in names]
    uses = Counter(normal)
    labels = [label if uses[label] == 1 else f"={name}" for name, label in zip(names, normal, strict=True)]
    _require_distinct(labels)
    return [Column(name, label, place) for place, (name, label) in enumerate(zip(names, labels, strict=True))]


def matching(names: Sequence[Hashable], wanted: Iterable[Hashable], verb: str = "ignore") -> set[Hashable]:
    """The names that a user means, who may have spelled them in another case. `verb` says what they are wanted for."""
    found = set()
    for target in wanted:
        matches = [target] if target in names else [n for n in names if normal_name(n) == normal_name(target)]
        if not matches:
            raise InputError(f"Cannot {verb} {target!r}: the table has no such column.")
        found.update(matches)
    return found


def _require_distinct(names: Iterable[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"The table has duplicate column names: {name!r} is used {count} times. Rename them.")
