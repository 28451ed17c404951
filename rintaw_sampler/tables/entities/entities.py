"""Tables whose rows each belong to an entity, and how some are taken without breaking a key."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..containers import as_frame, row_count, take
from .key_values import mapped as mapped
from .references import Subset
from .schema import ONLY_TABLE as ONLY_TABLE
from .schema import Columns, Place, Relationship, linked_columns
from .unique_keys import UniqueKey


@dataclass(frozen=True)
class Layout:
    """The part that each table and key plays. What is learned of keys from one batch's values is not compared.

    Attributes:
        root: the table that has a row, or a sequence, for each entity.
        members: the tables whose rows belong to entities. The others are look-up tables, which are kept whole.
        relationships: every foreign key, with parents before their children.
        crossing: those that lead from one entity to another.
        sequences: the columns that name a sequence, if the entities are sequences.
        added: columns that the generator makes apart from its model, such as personal data.
        primary_keys: those that are declared or referred to.
        observed_keys: further columns that are ids of their own table's rows.
        sequence_key: the columns of `sequences` that must differ from one sequence to another.
    """

    root: Hashable
    members: tuple[Hashable, ...]
    relationships: tuple[Relationship, ...] = ()
    crossing: tuple[Relationship, ...] = ()
    sequences: Columns = ()
    added: frozenset[str] = frozenset()
    primary_keys: tuple[UniqueKey, ...] = field(default=(), compare=False)
    observed_keys: tuple[UniqueKey, ...] = field(default=(), compare=False)
    sequence_key: UniqueKey | None = field(default=None, compare=False)

    @property
    def row_keys(self) -> list[UniqueKey]:
        """The keys that no two rows share. A parent's come before its children's, and short ones before long ones."""
        depth = {link.child: position for position, link in enumerate(self.relationships)}
        keys = (*self.primary_keys, *self.observed_keys)
        return sorted(keys, key=lambda key: (depth.get(key.table, -1), len(key.columns)))

    @property
    def keys(self) -> tuple[tuple[Place, ...], ...]:
        """Each set of columns that hold the same declared ids, with the one that defines them first."""
        if self.sequence_key is not None and self.sequence_key.id_column is not None:
            return (tuple((name, self.sequence_key.id_column) for name in self.members),)
        places = dict.fromkeys((key.table, key.id_column) for key in self.primary_keys if key.id_column is not None)
        return tuple(linked_columns(place, self.relationships) for place in places)

    def is_implied(self, key: UniqueKey) -> bool:
        """Whether the key contains a member parent's key, as (order, line) does. It then cannot clash on its own."""
        return any(
            link.child == key.table and link.parent in self.members and set(link.foreign_key) <= set(key.columns)
            for link in self.relationships
        )

    def ids(self, table: Hashable) -> set[Hashable]:
        """The table's columns that only name things.

        A key to a look-up table describes its row, as any label does. So does the shop in a key (shop, number).
        """
        named = {
            place
            for key in self.row_keys
            if key.table in self.members and key.id_column is not None
            for place in linked_columns((key.table, key.id_column), self.relationships)
        }
        named |= {(link.child, column) for link in self.crossing for column in link.foreign_key}
        return {column for name, column in named if name == table} | {*self.sequences, *self.added}


@dataclass(frozen=True, eq=False)
class Entities:
    """So many entities, numbered from 0. One may have no rows at all."""

    tables: Mapping[Hashable, Any]  # each in its own container
    owners: Mapping[Hashable, np.ndarray]  # for each member table, the entity of each row
    count: int
    layout: Layout

    def __len__(self) -> int:
        return self.count

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the member table that has most cells."""
        rows, columns = max((self.frames[name].shape for name in self.owners), key=math.prod)
        return rows, columns

    @cached_property
    def frames(self) -> dict[Hashable, pd.DataFrame]:
        return {name: as_frame(table) for name, table in self.tables.items()}

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many rows each entity has in each member table: [entities, members]."""
        return np.stack([np.bincount(owners, minlength=self.count) for owners in self.owners.values()], 1)

    def unwrapped(self) -> Any:
        """The tables in the form in which they came."""
        return self.tables[ONLY_TABLE] if ONLY_TABLE in self.tables else dict(self.tables)

    def with_added(self, columns: Iterable[Hashable]) -> Entities:
        """The same entities, in which these columns are known to be made apart from the model."""
        return replace(self, layout=replace(self.layout, added=frozenset(map(str, columns))))

    def without_ids(self, name: Hashable) -> pd.DataFrame:
        return self.frames[name].drop(columns=list(self.layout.ids(name)), errors="ignore")

    def first_rows(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The first row that each entity has in the root table, and the numbers of the entities that have one."""
        present, first = np.unique(self.owners[self.layout.root], return_index=True)
        return self.frames[self.layout.root].take(first), present

    def take(self, positions: np.ndarray) -> Entities:
        """A copy of these entities, numbered in the order given. Rows stay in the order of their tables.

        A row that refers to an entity which is left behind is pointed at one that is taken, or else deleted.
        """
        numbers = np.full(self.count, -1)
        numbers[positions] = np.arange(len(positions))
        rows = {name: np.arange(row_count(table)) for name, table in self.tables.items() if name not in self.owners}
        rows |= {name: np.flatnonzero(numbers[owners] >= 0) for name, owners in self.owners.items()}
        tables = {name: take(table, rows[name]) for name, table in self.tables.items()}
        if self.layout.crossing:
            subset = Subset(self.frames, tables, rows, self.layout.relationships, self.layout.row_keys)
            subset.restore(self.layout.crossing)
            if len(subset.rows[self.layout.root]) < len(rows[self.layout.root]):
                raise InputError(
                    f"Among {len(positions):,} entities, some rows of the root table {self.layout.root!r} have no row"
                    f" left to refer to, through the {' or the '.join(map(str, self.layout.crossing))}."
                    " Ask for more at once, or name their parent as the root with entity=."
                )
            tables, rows = subset.tables, subset.rows
        owners = {name: numbers[of_rows[rows[name]]] for name, of_rows in self.owners.items()}
        return Entities(tables, owners, len(positions), self.layout)
