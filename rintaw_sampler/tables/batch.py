"""A batch of entities, which are what is kept or dropped whole. A row that stands alone is an entity of size one."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from . import containers
from .entities import Entities, Schema, joined, read_entities
from .entities.entities import ONLY_TABLE
from .entities.ids import UsedIds

type Table = pd.DataFrame | Tensor


@dataclass(frozen=True, eq=False)
class Batch:
    """Entities numbered from 0, in the containers in which they came.

    Attributes:
        content: `Entities`, where keys say which rows belong together. Otherwise any container, whose first axis then
            counts the entities: the rows of a table, or the sequences of an array of sequences × steps × columns.
        added: the names of the columns that the generator makes apart from its model, such as personal data.
    """

    content: Any
    added: frozenset[str] = frozenset()

    @classmethod
    def read(
        cls,
        data: Any,
        schema: Schema | None = None,
        *,
        added: Iterable[Hashable] = (),
        like: Batch | None = None,
        expected: int | None = None,
    ) -> Batch:
        """The entities in a table or a dict of tables. Raises InputError for anything else.

        Args:
            data: the table or tables.
            schema: which rows belong together. With None, no column says so.
            added: the columns that the generator makes apart from its model.
            like: an earlier batch of the same generator, whose tables play the same parts.
            expected: how many entities the generator was asked for, which helps to tell the root table.
        """
        names = frozenset(map(str, added))  # SDV turns integer names into text
        if schema is not None and not isinstance(data, Entities):
            layout = None if like is None else like.content.layout
            tables = {ONLY_TABLE: data} if containers.is_columns(data) else data
            data = read_entities(tables, schema, layout, expected)
        if isinstance(data, Entities):
            return cls(data.with_added(names), names)
        containers.row_count(data)
        return cls(data, names)

    @staticmethod
    def concat(parts: Sequence[Batch], *, is_released: bool = True) -> Batch:
        """The entities of all the parts, in their order. `is_released` is as for `UsedIds`."""
        if len(parts) == 1:
            return parts[0]
        contents = [part.content for part in parts]
        if parts[0].entities is None:
            return Batch(containers.concat(contents), parts[0].added)
        return Batch(joined(contents, is_released=is_released), parts[0].added)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        return containers.row_count(self.content) if self.entities is None else len(self.entities)

    def take(self, positions: np.ndarray) -> Batch:
        """A copy of these entities, numbered in the order given."""
        if self.entities is None:
            return Batch(containers.take(self.content, positions), self.added)
        return Batch(self.entities.take(positions), self.added)

    def copy(self) -> Batch:
        """A copy that shares no memory with this batch."""
        if self.entities is None:
            return Batch(containers.copied(self.content), self.added)
        return Batch(replace(self.entities, tables=containers.copied(dict(self.entities.tables))), self.added)

    def apart_from(self, used: UsedIds) -> Batch:
        """The same entities, with a new id for each one that an earlier entity has used."""
        return self if self.entities is None else Batch(used.apart(self.entities), self.added)

    def unwrap(self) -> Any:
        """The table or tables, in the form in which they came."""
        return self.content if self.entities is None else self.entities.unwrapped()

    @property
    def entities(self) -> Entities | None:
        """The tables with their keys, if keys say which rows belong together."""
        return self.content if isinstance(self.content, Entities) else None

    @cached_property
    def tables(self) -> dict[Hashable, Table]:
        """Every table by name, as a detector takes them. A tensor stays on its device."""
        if self.entities is None:
            return {ONLY_TABLE: containers.as_table(self.content)}
        return dict(self.entities.frames)

    @cached_property
    def frames(self) -> dict[Hashable, pd.DataFrame]:
        """Every table by name, as a DataFrame."""
        return {name: containers.as_frame(table) for name, table in self.tables.items()}

    @cached_property
    def owners(self) -> dict[Hashable, np.ndarray]:
        """For each table but the look-up tables, the entity of each row."""
        if self.entities is not None:
            return dict(self.entities.owners)
        entities = np.arange(len(self))
        return {ONLY_TABLE: entities if self.is_flat else entities.repeat(len(self.tables[ONLY_TABLE]) // len(self))}

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many rows each entity has in each table of `owners`: [entities, tables]."""
        return np.stack([np.bincount(owners, minlength=len(self)) for owners in self.owners.values()], 1)

    @property
    def is_flat(self) -> bool:
        """Whether each entity is exactly one row of one table."""
        if self.entities is None:
            return len(self.tables[ONLY_TABLE]) == len(self)
        return len(self.owners) == 1 and bool((self.sizes == 1).all())

    @property
    def root(self) -> Hashable:
        """The name of the table that has a row, or a sequence, for each entity."""
        return ONLY_TABLE if self.entities is None else self.entities.layout.root

    @property
    def sequences(self) -> tuple[Hashable, ...]:
        """The columns that name each row's sequence, if there are any."""
        return () if self.entities is None else self.entities.layout.sequences

    def is_modelled(self, table: Hashable, column: Hashable) -> bool:
        """Whether a column describes its row. Keys and added columns do not, and may change before the row goes out."""
        is_key = self.entities is not None and column in self.entities.layout.ids(table)
        return not is_key and str(column) not in self.added

    def first_rows(self) -> tuple[Table, np.ndarray]:
        """The first row that each entity has in the root table, and the numbers of the entities that have one."""
        if self.entities is None and self.is_flat:
            return self.tables[ONLY_TABLE], self.owners[ONLY_TABLE]
        present, first = np.unique(self.owners[self.root], return_index=True)
        return containers.take(self.tables[self.root], first), present
