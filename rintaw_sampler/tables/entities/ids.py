"""Joins batches of entities. Many generators number each batch from the start, so their ids must be kept apart."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..containers import as_frame, concat, take
from .entities import Entities, Layout
from .key_values import (
    HashSet,
    column_values,
    is_complete,
    is_unique,
    is_whole,
    key_hashes,
    key_values,
    mapped,
    plain_values,
    replaced,
    with_key_column,
)
from .schema import Columns, Place, described, foreign_key_columns, linked_columns
from .unique_keys import Certainty, UniqueKey, can_renumber

_REMEDY = "Have the generator go on counting from one call to the next, or draw one large batch and use select."


def joined(parts: Sequence[Entities], *, is_released: bool = True) -> Entities:
    """The entities of all parts. A row of a look-up table that is in several is kept once.

    Rows get new ids where they clash. Sequences keep their names until they are handed out, since few may clash then.
    `is_released` is as for `UsedIds`.
    """
    if len(parts) == 1:
        return parts[0]
    layout = _common_layout(parts)
    used = UsedIds(is_released=is_released)
    parts = [used.rows_apart(replace(part, layout=layout)) for part in parts]
    tables = {
        name: concat([part.tables[name] for part in parts]) if name in layout.members else _union(parts, name)
        for name in parts[0].tables
    }
    starts = np.cumsum([0, *map(len, parts)])
    owners = {
        name: np.concatenate([part.owners[name] + start for part, start in zip(parts, starts, strict=False)])
        for name in parts[0].owners
    }
    return Entities(tables, owners, int(starts[-1]), layout)


class UsedIds:
    """The keys that earlier batches have used.

    Where a key clashes, the value in its id column is replaced by one that has never been used, in that column and in
    all that refer to it. So whatever was equal or distinct within a batch still is.

    Args:
        is_released: whether the user gets these entities. If not, a doubtful key is neither refused nor warned of.
    """

    def __init__(self, *, is_released: bool = True) -> None:
        self._is_released = is_released
        self._used: defaultdict[tuple[Hashable, Columns], HashSet] = defaultdict(HashSet)
        self._look_ups: defaultdict[Hashable, _SeenRows] = defaultdict(_SeenRows)
        self._new_ids: defaultdict[frozenset[Place], _NewIds] = defaultdict(_NewIds)
        self._warned_of: set[UniqueKey] = set()

    def apart(self, entities: Entities) -> Entities:
        """The entities, with a new id for each row or sequence whose key was used before. No row moves."""
        return self._sequences_apart(self.rows_apart(entities))

    def rows_apart(self, entities: Entities) -> Entities:
        """As `apart`, but the names of sequences stay as they are."""
        layout = entities.layout
        keys = [key for key in layout.row_keys if not layout.is_implied(key)]
        for key in keys:
            entities = self._key_apart(entities, key)
        for key in keys:
            values = key_values(entities.frames[key.table], key.columns)
            is_new = self._is_new(entities, key.table)
            self._used[key.table, key.columns].add(key_hashes(values)[is_complete(values) & is_new])
        for name, frame in entities.frames.items():
            if name not in layout.members:
                self._look_ups[name].add(frame)
        return entities

    def _is_new(self, entities: Entities, table: Hashable) -> np.ndarray:
        """Which rows are new. A look-up row that comes again, equal in every column, is the same row."""
        frame = entities.frames[table]
        return np.ones(len(frame), bool) if table in entities.owners else ~self._look_ups[table].contains(frame)

    def _key_apart(self, entities: Entities, key: UniqueKey) -> Entities:
        frames, links = entities.frames, entities.layout.relationships
        values = key_values(frames[key.table], key.columns)
        clashes = self._used[key.table, key.columns].contains(key_hashes(values))
        clashes &= is_complete(values) & self._is_new(entities, key.table)
        if key.id_column is None:
            if clashes.any():
                self._may_renumber(key, values[clashes])
            return entities

        places = linked_columns((key.table, key.id_column), links)
        sources = [(table, name) for table, name in places if name not in foreign_key_columns(table, links)]
        ids = plain_values(pd.concat([column_values(frames[table], name) for table, name in sources]))
        new_ids = self._new_ids[frozenset(places)]
        new_ids.avoid(ids)
        if not clashes.any() or not self._may_renumber(key, values[clashes]):
            return entities

        codes, clashing = pd.factorize(plain_values(column_values(frames[key.table], key.id_column)[clashes]))
        fresh = new_ids.instead_of(clashing)
        tables = dict(entities.tables)
        if len(places) == len(key.columns) == 1:  # each id stands in one cell, so none need be looked up
            positions = np.full(len(clashes), -1)
            positions[clashes] = codes
            tables[key.table] = with_key_column(tables[key.table], key.id_column, replaced(values[0], fresh, positions))
            return replace(entities, tables=tables)
        old = pd.Index(ids).unique()
        new = pd.Index(mapped(old.to_series(), clashing, fresh))
        for table, name in places:
            column = mapped(column_values(frames[table], name), old, new)
            tables[table] = with_key_column(tables[table], name, column)
        return replace(entities, tables=tables)

    def _sequences_apart(self, entities: Entities) -> Entities:
        """Sequences of several batches may share a name even here, so each is renamed through the rows it owns."""
        key = entities.layout.sequence_key
        if key is None or not entities.sizes.any():
            return entities
        names = _sequence_names(entities, key.columns)
        used = self._used[key.table, key.columns]
        hashes = key_hashes(names)
        occurrence = pd.Series(hashes).groupby(hashes).cumcount().to_numpy() + used.contains(hashes)
        clashes = occurrence > 0
        new_ids = self._new_ids[frozenset({(key.table, key.id_column)})]
        if key.id_column is not None:
            new_ids.avoid(plain_values(names[key.columns.index(key.id_column)]))

        if clashes.any() and self._may_renumber(key, names[clashes]):
            # Clashing sequences that shared an id, as the members of a household do, share the new one too.
            ids = plain_values(names[key.columns.index(key.id_column)][clashes])
            codes, distinct = pd.MultiIndex.from_arrays([ids, occurrence[clashes]]).factorize()
            fresh = new_ids.instead_of(distinct.get_level_values(0))
            positions = np.full(len(entities), -1)
            positions[names.index[clashes]] = codes
            tables = dict(entities.tables)
            for name, owners in entities.owners.items():
                column = replaced(column_values(entities.frames[name], key.id_column), fresh, positions[owners])
                tables[name] = with_key_column(tables[name], key.id_column, column)
            entities = replace(entities, tables=tables)
            hashes = key_hashes(_sequence_names(entities, key.columns))
        used.add(hashes)
        return entities

    def _may_renumber(self, key: UniqueKey, clashing: pd.DataFrame) -> bool:
        """Whether the key's id column can take new values. In a release, it is an error if it cannot."""
        is_possible = key.id_column is not None and can_renumber(clashing[key.columns.index(key.id_column)])
        if not self._is_released:
            return is_possible
        clash = f"The generator repeats values of the {described(key.table, key.columns)} from one batch to another"
        if not is_possible:
            raise InputError(
                f"{clash}, and no column of it is an id that could be renumbered: each is a foreign key, or holds"
                f" something other than whole numbers or text. {_REMEDY}"
            )
        if key.certainty is Certainty.UNCLEAR:
            raise InputError(
                f"{clash}, and the batches are too small to show which column is the id to renumber."
                f" Raise batch_size. {_REMEDY}"
            )
        if key.certainty is Certainty.LIKELY and key not in self._warned_of:
            self._warned_of.add(key)
            message = f"{clash}, so {key.id_column!r}, which has most distinct values, gets new ones. Is it no id?"
            warnings.warn(f"{message} {_REMEDY}", stacklevel=2)
        return True


class _NewIds:
    """Makes ids that a column has never held. Numbers go on from the greatest so far, and texts get a suffix."""

    def __init__(self) -> None:
        self._greatest = -1
        self._texts = HashSet()
        self._suffixes = 0

    def avoid(self, ids: pd.Series) -> None:
        if not is_whole(ids):
            self._texts.add(key_hashes(ids.to_frame()))
        elif len(ids):
            self._greatest = max(self._greatest, int(ids.max()))

    def instead_of(self, old: pd.Index) -> pd.Index:
        if old.dtype.kind in "iuf":
            first = self._greatest + 1
            self._greatest += len(old)
            if self._greatest > np.iinfo(np.int64).max:
                raise InputError(f"The generator repeats ids that are too large to count on from. {_REMEDY}")
            return pd.Index(first + np.arange(len(old)))
        while True:
            suffixes = range(self._suffixes + 1, self._suffixes + 1 + len(old))
            self._suffixes += len(old)
            new = pd.Index([f"{text}-{suffix}" for text, suffix in zip(old.tolist(), suffixes, strict=True)])
            hashes = key_hashes(new.to_frame())
            if not self._texts.contains(hashes).any():
                self._texts.add(hashes)
                return new


class _SeenRows:
    """The rows that a look-up table has had. Usually it is the same table in every batch."""

    def __init__(self) -> None:
        self._first: pd.DataFrame | None = None
        self._hashes = HashSet()

    def contains(self, frame: pd.DataFrame) -> np.ndarray:
        if self._first is None or frame.equals(self._first):
            return np.full(len(frame), self._first is not None)
        return self._hashes.contains(_row_hashes(frame))

    def add(self, frame: pd.DataFrame) -> None:
        if self._first is None or not frame.equals(self._first):
            self._hashes.add(_row_hashes(frame))
        if self._first is None:
            self._first = frame.copy()


def _row_hashes(frame: pd.DataFrame) -> np.ndarray:
    """A hash of each whole row, with its label if the index has a name."""
    has_labels = any(name is not None for name in frame.index.names)
    cells = frame.reset_index(drop=not has_labels, allow_duplicates=True)
    if cells.empty:
        return np.zeros(len(cells), np.uint64)
    cells = cells.set_axis(range(cells.shape[1]), axis=1)
    as_text = {name: str for name, dtype in cells.dtypes.items() if dtype.kind == "O"}  # a list has no hash
    return np.asarray(pd.util.hash_pandas_object(cells.astype(as_text), index=False))


def _union(parts: Sequence[Entities], name: Hashable) -> Any:
    """A look-up table with the rows of the first part, and those of later parts that are new."""
    seen = _SeenRows()
    pieces = [parts[0].tables[name]]
    seen.add(as_frame(pieces[0]))
    for part in parts[1:]:
        new_rows = np.flatnonzero(~seen.contains(part.frames[name]))
        if len(new_rows):
            pieces.append(take(part.tables[name], new_rows))
            seen.add(part.frames[name])
    return concat(pieces)


def _common_layout(parts: Sequence[Entities]) -> Layout:
    """The first part's layout, with each undeclared id that some part has shown and that none contradicts."""

    def holds(key: UniqueKey, part: Entities) -> bool:
        if key in part.layout.observed_keys:
            return True
        frame = part.frames[key.table]
        return key.id_column in (*frame.columns, *frame.index.names) and is_unique(key_values(frame, key.columns))

    shown = dict.fromkeys(key for part in parts for key in part.layout.observed_keys)
    observed = tuple(key for key in shown if all(holds(key, part) for part in parts))
    return replace(parts[0].layout, observed_keys=observed)


def _sequence_names(entities: Entities, columns: Columns) -> pd.DataFrame:
    """The name of each sequence that has rows, indexed by its number."""
    firsts = []
    for name, owners in entities.owners.items():
        present, first = np.unique(owners, return_index=True)
        if len(present):
            firsts.append(key_values(entities.frames[name], columns).take(first).set_axis(present))
    names = pd.concat(firsts)
    return names[~names.index.duplicated()].sort_index()
