"""Tables whose rows each belong to an entity, and how some are taken without breaking a key."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..containers import as_frame, row_count, take, with_column
from .schema import Relationship

Place = tuple[Hashable, Hashable]  # a table and one of its columns
ONLY_TABLE = ""  # the name of a table that came on its own, and not in a dict


@dataclass(frozen=True)
class Layout:
    """The part that each table and key plays.

    Attributes:
        root: the table that has a row, or a sequence, for each entity.
        members: the tables whose rows belong to entities. The others are look-up tables, which are kept whole.
        keys: each set of columns that hold the same ids, with the one that defines them first.
        crossing: foreign keys that lead from one entity to another.
        sequences: the columns that name a sequence, if the entities are sequences.
        added: columns that the generator makes apart from its model, such as personal data.
    """

    root: Hashable
    members: tuple[Hashable, ...]
    keys: tuple[tuple[Place, ...], ...]
    crossing: tuple[Relationship, ...] = ()
    sequences: tuple[Hashable, ...] = ()
    added: frozenset[str] = frozenset()

    def ids(self, table: Hashable) -> set[Hashable]:
        """The table's columns that only name things. A key to a look-up table describes its row, as any label does."""
        named = {place for places in self.keys if places[0][0] in self.members for place in places}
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

    def with_added(self, columns: Iterable[Hashable]) -> "Entities":
        """The same entities, in which these columns are known to be made apart from the model."""
        return replace(self, layout=replace(self.layout, added=frozenset(map(str, columns))))

    def without_ids(self, name: Hashable) -> pd.DataFrame:
        return self.frames[name].drop(columns=list(self.layout.ids(name)), errors="ignore")

    def first_rows(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The first row that each entity has in the root table, and the numbers of the entities that have one."""
        present, first = np.unique(self.owners[self.layout.root], return_index=True)
        return self.frames[self.layout.root].take(first), present

    def take(self, positions: np.ndarray) -> "Entities":
        """A copy of these entities, numbered in the order given. Rows stay in the order of their tables."""
        numbers = np.full(self.count, -1)
        numbers[positions] = np.arange(len(positions))
        rows = {name: np.flatnonzero(numbers[owners] >= 0) for name, owners in self.owners.items()}
        tables = {name: take(table, rows.get(name, np.arange(row_count(table)))) for name, table in self.tables.items()}
        for link in self.layout.crossing:
            tables[link.child] = _repointed(tables[link.child], tables[link.parent], link)
        owners = {name: numbers[self.owners[name][kept]] for name, kept in rows.items()}
        return Entities(tables, owners, len(positions), self.layout)


def mapped(column: pd.Series, old: pd.Index, new: pd.Index) -> pd.Series:
    """The column with each old value replaced by its new one."""
    at = old.get_indexer(column)
    return typed_like(
        pd.Series(np.where(at >= 0, new.to_numpy(object)[at], column.to_numpy(object)), column.index), column
    )


def typed_like(values: pd.Series, column: pd.Series) -> pd.Series:
    """The values in the column's type, if that can hold them."""
    try:
        typed = values.astype(column.dtype)
    except (TypeError, ValueError, OverflowError):
        return values.infer_objects()
    return typed if typed.dropna().tolist() == values.dropna().tolist() else values.infer_objects()


def _repointed(child: Any, parent: Any, link: Relationship) -> Any:
    """The child table, in which rows that refer to a dropped parent row refer to a kept one.

    Each dropped row hands its children to a kept row that has about as many, so busy rows stay busy.
    """
    column, kept = as_frame(child)[link.foreign_key], pd.Index(as_frame(parent)[link.primary_key])
    counts = column.value_counts()
    dropped = counts.index[~counts.index.isin(kept) & (counts > 0)]
    if not len(dropped) or not len(kept):
        return child
    heirs = kept[np.argsort(-counts.reindex(kept, fill_value=0).to_numpy(), kind="stable")]
    return with_column(child, link.foreign_key, mapped(column, dropped, heirs[np.arange(len(dropped)) % len(heirs)]))
