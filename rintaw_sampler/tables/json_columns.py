"""Columns of JSON objects, in which loaders store whole rows, as tables of their own."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from ..format.values import MAX_COLUMNS

SURVEYED_ROWS = 256  # The fields are those of this many rows, spread over the first batch.
MIN_FIELD_FREQUENCY = 0.05  # A rarer field is an id used as a name, or a column that is nearly all missing.
MAX_DEPTH = 3  # of objects within objects


class JsonColumn(NamedTuple):
    """Where objects are found, as a column's name and then the fields that lead to them, and which fields they have."""

    path: tuple[Hashable, ...]
    fields: list[str]


def json_columns(rows: pd.DataFrame) -> list[JsonColumn]:
    """The columns that hold objects in most of their cells, and the fields of those objects that do."""
    step = 1 + len(rows) // SURVEYED_ROWS
    names = [name for name, dtype in rows.dtypes.items() if dtype.kind in "OU"]
    return [found for name in names for found in _objects_in((name,), rows[name].array[::step].dropna().tolist())]


def json_ways(rows: pd.DataFrame, columns: list[JsonColumn]) -> dict[str, pd.DataFrame]:
    """Each column's fields by themselves, and the table with the fields of its objects in place of the objects."""
    ways: dict[str, pd.DataFrame] = {}
    flat = dict(rows.items())
    for path, fields in columns:
        objects = [_object(cell) for cell in rows[path[0]].tolist()]
        for field in path[1:]:
            objects = [_object(each.get(field)) for each in objects]
        table = pd.DataFrame([[each.get(field) for field in fields] for each in objects], rows.index, fields, object)
        ways[f"the JSON fields of {'.'.join(map(str, path))}"] = table
        flat.pop(path[-1], None)
        flat.update(table.items())
    if columns and len(set(map(str, flat))) == len(flat) <= MAX_COLUMNS and set(flat) != set(columns[-1].fields):
        ways["JSON fields as columns"] = pd.DataFrame(flat, copy=False)
    return ways


def _objects_in(path: tuple[Hashable, ...], cells: list[Any]) -> Iterator[JsonColumn]:
    objects = [found for cell in cells if (found := _object(cell))]
    if 2 * len(objects) <= len(cells) or len(path) > MAX_DEPTH:
        return
    uses = Counter(field for each in objects for field in each if isinstance(field, str))
    fields = sorted(field for field, count in uses.items() if count >= MIN_FIELD_FREQUENCY * len(objects))
    if 0 < len(fields) <= MAX_COLUMNS:
        yield JsonColumn(path, fields)
        for field in fields:
            yield from _objects_in((*path, field), [each[field] for each in objects if each.get(field) is not None])


def _object(cell: object) -> dict[Any, Any]:
    """The object that a cell holds or spells, and else an empty one."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        try:
            cell = json.loads(cell)
        except ValueError, RecursionError:
            return {}
    return cell if isinstance(cell, dict) else {}
