"""The argument `columns`, in which a user says which of a table's columns is which of the record's."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from ..errors import InputError
from ..format.values import normal_name
from ..record.folder import Record
from .result import listed

type ColumnPairs = Mapping[Any, Any] | None


def checked_pairs(columns: ColumnPairs, records: Iterable[Record | None]) -> dict[Hashable, Hashable]:
    """The pairs, if each has a column of the records, and no column is in two."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise InputError("columns must be a dict from the table's column names to the record's.")
    recorded = dict.fromkeys(name for each in records if each is not None for part in each.parts for name in part.names)
    if columns and not recorded:
        raise InputError("columns= pairs columns with a record's, so it needs record=. Without one, rename them.")
    labels = set(map(normal_name, recorded))
    if unknown := [name for name in columns.values() if normal_name(name) not in labels]:
        raise InputError(
            f"The record has no column {listed(unknown)} that the model drew. It has {listed(list(recorded))}. In"
            " columns=, the table's name comes first and the record's second."
        )
    for names in (list(columns), list(columns.values())):
        normal = list(map(normal_name, names))
        if len(set(normal)) < len(normal):
            repeated = next(name for name, label in zip(names, normal, strict=True) if normal.count(label) > 1)
            raise InputError(f"columns= pairs {repeated!r} twice. Keep the pair that has the most distinct values.")
    return dict(columns)
