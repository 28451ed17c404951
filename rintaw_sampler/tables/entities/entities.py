"""Tables whose rows each belong to an entity, and how they are split and joined without breaking a key."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..containers import as_frame, concat, numbered, take, with_column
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
    """

    root: Hashable
    members: tuple[Hashable, ...]
    keys: tuple[tuple[Place, ...], ...]
    crossing: tuple[Relationship, ...] = ()
    sequences: tuple[Hashable, ...] = ()

    def ids(self, table: Hashable) -> set[Hashable]:
        """The table's columns that only name things. A key to a look-up table describes its row, as any label does."""
        named = {place for places in self.keys if places[0][0] in self.members for place in places}
        return {column for name, column in named if name == table} | set(self.sequences)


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
        return max((self.frames[name].shape for name in self.owners), key=math.prod)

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

    def numbered(self) -> "Entities":
        """The same entities, with each pandas index that only counts rows starting from 0."""
        numbered(dict(self.tables))
        return self

    def take(self, positions: np.ndarray) -> "Entities":
        """A copy of these entities, numbered in the order given. Rows stay in the order of their tables."""
        numbers = np.full(self.count, -1)
        numbers[positions] = np.arange(len(positions))
        rows = {name: np.flatnonzero(numbers[owners] >= 0) for name, owners in self.owners.items()}
        tables = {name: take(table, rows[name]) if name in rows else table for name, table in self.tables.items()}
        for link in self.layout.crossing:
            tables[link.child] = _repointed(tables[link.child], tables[link.parent], link)
        owners = {name: numbers[self.owners[name][kept]] for name, kept in rows.items()}
        return Entities(tables, owners, len(positions), self.layout)

    @staticmethod
    def concat(parts: Sequence["Entities"]) -> "Entities":
        """The entities of all parts. Where a part reuses the ids of an earlier one, it gets new ones."""
        first = parts[0]
        if len(parts) == 1:
            return first
        look_ups = [name for name in first.tables if name not in first.owners]
        same = {name for name in look_ups if all(part.frames[name].equals(first.frames[name]) for part in parts)}
        used = UsedIds(lambda table: table not in same)
        parts = [used.apart(part) for part in parts]
        tables = {
            name: table if name in same else concat([part.tables[name] for part in parts])
            for name, table in first.tables.items()
        }
        starts = np.cumsum([0, *map(len, parts)])
        owners = {
            name: np.concatenate([part.owners[name] + start for part, start in zip(parts, starts, strict=False)])
            for name in first.owners
        }
        return Entities(tables, owners, int(starts[-1]), first.layout)


class UsedIds:
    """Keeps the ids of one batch after another apart, since many generators number each from the start."""

    def __init__(self, applies_to: Callable[[Hashable], bool]) -> None:
        self._applies_to, self._batches = applies_to, 0
        self._used: dict[Place, set[Any]] = {}
        self._greatest: dict[Place, Any] = {}

    def apart(self, entities: Entities) -> Entities:
        """The entities, with new ids in each key that has one from an earlier batch."""
        tables, self._batches = dict(entities.tables), self._batches + 1
        for places in entities.layout.keys:
            if not self._applies_to(places[0][0]):
                continue
            columns = [as_frame(tables[table])[column] for table, column in places]
            ids = pd.Index(pd.concat(columns if entities.layout.sequences else columns[:1]).unique().tolist())
            used = self._used.setdefault(places[0], set())
            if not used.isdisjoint(ids):
                new = (
                    ids - ids.min() + self._greatest[places[0]] + 1 if ids.dtype.kind in "iuf" else self._suffixed(ids)
                )
                for (table, name), column in zip(places, columns, strict=True):
                    tables[table] = with_column(tables[table], name, _mapped(column, ids, new))
                ids = new
            used.update(ids)
            if len(ids) and ids.dtype.kind in "iuf":
                self._greatest[places[0]] = max(ids.max(), self._greatest.get(places[0], ids.max()))
        return replace(entities, tables=tables)

    def _suffixed(self, ids: pd.Index) -> pd.Index:
        return ids.astype(str) + f"-{self._batches}"


def _mapped(column: pd.Series, old: pd.Index, new: pd.Index) -> pd.Series:
    """The column with each old value replaced by its new one, in its own type if that can hold them."""
    at = old.get_indexer(column)
    values = pd.Series(new.array.take(at, allow_fill=True), column.index).where(at >= 0, column.astype(object))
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
    return with_column(child, link.foreign_key, _mapped(column, dropped, heirs[np.arange(len(dropped)) % len(heirs)]))
