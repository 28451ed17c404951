"""Joins batches of entities. Many generators number each batch from the start, so their ids must be kept apart."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..containers import as_frame, concat, with_column
from .entities import Entities, Place, mapped, typed_like


def joined(parts: Sequence[Entities]) -> Entities:
    """The entities of all parts. A look-up table that is the same in each is kept once.

    Related tables get new ids where they clash. Sequences keep theirs until they are handed out, since few may then.
    """
    first = parts[0]
    if len(parts) == 1:
        return first
    look_ups = [name for name in first.tables if name not in first.owners]
    same = {name for name in look_ups if all(part.frames[name].equals(first.frames[name]) for part in parts)}
    if not first.layout.sequences:
        used = UsedIds()
        parts = [used.apart(part, [name for name in first.tables if name not in same]) for part in parts]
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
    """The ids that earlier batches have used."""

    def __init__(self) -> None:
        self._used: dict[Place, set[Any]] = {}
        self._greatest: dict[Place, Any] = {}

    def apart(self, entities: Entities, among: Collection[Hashable] | None = None) -> Entities:
        """The entities, with a new id for each that was used before, in the member tables or those named."""
        if entities.layout.sequences:
            return self._sequences_apart(entities)
        tables = dict(entities.tables)
        for places in entities.layout.keys:
            if places[0][0] in (entities.owners if among is None else among):
                ids = as_frame(tables[places[0][0]])[places[0][1]].dropna().drop_duplicates().tolist()
                if (new := self._fresh(places[0], ids, ids)) != ids:
                    for table, name in places:
                        column = mapped(as_frame(tables[table])[name], pd.Index(ids), pd.Index(new))
                        tables[table] = with_column(tables[table], name, column)
        return replace(entities, tables=tables)

    def _sequences_apart(self, entities: Entities) -> Entities:
        columns = list(entities.layout.sequences)
        names = pd.concat([entities.frames[name][columns].set_axis(owners) for name, owners in entities.owners.items()])
        names = names[~names.index.duplicated()].sort_index()
        ids = names.iloc[:, 0].tolist()
        new = self._fresh(entities.layout.keys[0][0], ids, list(names.itertuples(index=False, name=None)))
        tables = dict(entities.tables)
        for name, owners in entities.owners.items() if new != ids else ():
            values = pd.Series(pd.Series(new, names.index).loc[owners].array, entities.frames[name].index)
            tables[name] = with_column(tables[name], columns[0], typed_like(values, entities.frames[name][columns[0]]))
        return replace(entities, tables=tables)

    def _fresh(self, place: Place, ids: list[Any], whole_names: list[Any]) -> list[Any]:
        """Numbers go on from the greatest so far, and texts get a suffix."""
        used, fresh = self._used.setdefault(place, set()), list(ids)
        if is_numbered := pd.Index(ids).dtype.kind in "iuf":
            self._greatest[place] = max(max(ids), self._greatest.get(place, ids[0]))
        for at, name in enumerate(whole_names):
            if name in used:
                if is_numbered:
                    fresh[at] = self._greatest[place] = self._greatest[place] + 1
                else:
                    fresh[at] = f"{ids[at]}-{len(used)}"
                name = (fresh[at], *name[1:]) if isinstance(name, tuple) else fresh[at]
            used.add(name)
        return fresh
