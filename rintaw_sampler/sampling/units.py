"""What is kept or dropped whole. The draw loop and the tournaments count, split and join replies through this."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..adapter import Adapter
from ..support.arguments import ColumnNames
from ..tables.containers import as_table, concat, numbered, row_count, take
from ..tables.entities import Entities, Relationships, Schema, read_entities
from ..tables.entities.entities import Layout
from ..tables.entities.ids import UsedIds, joined

_TELLING_ROWS = 32


class Units:
    """Each row is a unit."""

    def read(self, reply: Any, asked: int) -> Any:
        """A model's reply in the form that the other methods take."""
        return reply

    def count(self, units: Any) -> int:
        return row_count(units)

    def take(self, units: Any, positions: np.ndarray) -> Any:
        return take(units, positions)

    def concat(self, parts: Sequence[Any]) -> Any:
        return concat(parts)

    def owned(self, units: Any) -> Any:
        return owned(units)

    def telling_rows(self, units: Any) -> Any:
        """Rows by which a reply can be told from another."""
        return units

    def first_rows(self, units: Any) -> Any:
        """A row for each unit."""
        return units

    def handing_out(self) -> Callable[[Any, int], Any]:
        """A function that turns each part of one result back into the model's form, given the units before it."""
        return numbered

    def to_check(self, result: Any) -> Any:
        """A finished result as the marker's check takes it."""
        return as_table(result)


class EntityUnits(Units):
    """Each entity is a unit."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._layout: Layout | None = None  # that of the call's first reply, so that all agree
        self._telling: Any = None  # the name of a table

    def read(self, reply: Any, asked: int) -> Entities:
        entities = reply if isinstance(reply, Entities) else read_entities(reply, self.schema, self._layout, asked)
        if len(entities) and self._layout is None:
            self._layout = entities.layout
        return entities

    def count(self, units: Entities) -> int:
        return len(units)

    def take(self, units: Entities, positions: np.ndarray) -> Entities:
        return units.take(positions)

    def concat(self, parts: Sequence[Entities]) -> Entities:
        return joined(parts)

    def owned(self, units: Entities) -> Entities:
        return replace(units, tables=owned(dict(units.tables)))

    def telling_rows(self, units: Entities) -> pd.DataFrame:
        if self._telling is None:
            self._telling = max(units.owners, key=lambda name: units.without_ids(name).size)
        table = units.without_ids(self._telling)
        return table.iloc[:: max(1, len(table) // _TELLING_ROWS) if table.size else 1][: table.size]

    def first_rows(self, units: Entities) -> pd.DataFrame:
        return units.first_rows()[0]

    def handing_out(self) -> Callable[[Entities, int], Any]:
        used, self._layout, self._telling = UsedIds(), None, None  # a call begins, perhaps of another size
        return lambda entities, _: numbered(used.apart(entities).unwrapped())

    def to_check(self, result: Any) -> Entities:
        return read_entities(result, self.schema, self._layout)


def schema_for(adapter: Adapter, entity: ColumnNames = None, relationships: Relationships = None) -> Schema | None:
    """What the adapter knows of its model's entities, or else what the user has said."""
    return Schema.of(**({"entity": entity, "relationships": relationships} | adapter.entities()))


def units_for(schema: Schema | None) -> Units:
    return Units() if schema is None else EntityUnits(schema)


def owned(reply: Any) -> Any:
    """A copy that shares no memory with a reply, whose buffers the model may fill again."""
    if isinstance(reply, dict):
        return {name: owned(table) for name, table in reply.items()}
    if isinstance(reply, list):
        return [copy.copy(record) for record in reply]
    positions = np.arange(row_count(reply))
    if isinstance(reply, pd.DataFrame | pd.Series):
        # pandas shares memory when asked for 0, 1, 2, ..., and its `copy` shares the columns that Arrow holds.
        positions -= len(positions)
    return tuple(map(owned, reply)) if isinstance(reply, tuple) else take(reply, positions)
