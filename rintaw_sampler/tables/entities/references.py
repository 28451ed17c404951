"""Restores referential integrity after some entities are dropped, where a foreign key leads from one to another.

A row whose parent is gone is pointed at a kept parent. That must not repeat what was unique, nor link a row to itself
where none was. A row for which no parent is left is deleted. Updates and deletions cascade to the tables below.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..containers import as_frame, take
from .key_values import (
    HASH_MULTIPLIER,
    HashSet,
    column_values,
    is_complete,
    is_unique,
    key_hashes,
    key_positions,
    key_values,
    parent_rows,
    replaced,
    with_key_column,
)
from .schema import Columns, Relationship, foreign_key_columns
from .unique_keys import UniqueKey

# The parents that are tried for a row. If a fifth of them would do, all the tries fail for under one row in a million.
MAX_TRIES = 64


class Subset:
    """Some rows of each table of a set whose keys hold.

    Attributes:
        tables: the rows that are kept, each table in its own container.
        rows: their positions in the whole tables.
    """

    def __init__(
        self,
        whole: Mapping[Hashable, pd.DataFrame],
        tables: Mapping[Hashable, Any],
        rows: Mapping[Hashable, np.ndarray],
        relationships: Sequence[Relationship],
        unique_keys: Sequence[UniqueKey],
    ) -> None:
        self.tables = dict(tables)
        self.rows = dict(rows)
        self._whole = whole
        self._relationships = relationships
        self._unique_keys = unique_keys
        self._updated: dict[Hashable, set[Hashable]] = {name: set() for name in tables}
        self._has_deletions: set[Hashable] = set()

    def restore(self, crossing: Sequence[Relationship]) -> None:
        """Makes every foreign key hold. Only those in `crossing` are broken at first, and only they are repointed."""
        for child in dict.fromkeys(link.child for link in self._relationships):
            links = [link for link in self._relationships if link.child == child]
            for link in links:
                if self._updated[link.parent] & set(link.primary_key):
                    self._cascade_update(link)
            for link in links:
                if link in crossing:
                    self._repoint(link)
                elif link.parent in self._has_deletions or self._updated[child] & set(link.foreign_key):
                    self._delete(child, self._parents_and_orphans(link)[1])

    def _frame(self, name: Hashable) -> pd.DataFrame:
        return as_frame(self.tables[name])

    def _parents_and_orphans(self, link: Relationship) -> tuple[np.ndarray, np.ndarray]:
        """Each child row's parent, or -1; and the rows that refer to a parent that is gone."""
        foreign_keys = key_values(self._frame(link.child), link.foreign_key)
        parents = key_positions(key_values(self._frame(link.parent), link.primary_key), foreign_keys)
        return parents, np.flatnonzero((parents < 0) & is_complete(foreign_keys))

    def _delete(self, name: Hashable, rows: np.ndarray) -> None:
        if len(rows):
            left = np.delete(np.arange(len(self.rows[name])), rows)
            self.tables[name] = take(self.tables[name], left)
            self.rows[name] = self.rows[name][left]
            self._has_deletions.add(name)

    def _update(self, link: Relationship, columns: Columns, parents: np.ndarray) -> None:
        """Sets these columns of the foreign key from each row's parent, where that is not -1."""
        if not (parents >= 0).any():
            return
        parent, child = self._frame(link.parent), self._frame(link.child)
        for name, source in zip(columns, _referenced(link, columns), strict=True):
            new = pd.Index(column_values(parent, source))
            values = replaced(column_values(child, name), new, parents)
            self.tables[link.child] = with_key_column(self.tables[link.child], name, values)
            self._updated[link.child].add(name)

    def _cascade_update(self, link: Relationship) -> None:
        """Lets the children follow a parent whose own key has been repointed."""
        pairs = zip(link.foreign_key, link.primary_key, strict=True)
        columns = tuple(name for name, source in pairs if source in self._updated[link.parent])
        in_whole = parent_rows(self._whole[link.parent], self._whole[link.child], link)[self.rows[link.child]]
        self._update(link, columns, pd.Index(self.rows[link.parent]).get_indexer(in_whole))

    def _repoint(self, link: Relationship) -> None:
        """Each dropped parent hands its children to a kept one that has about as many, so busy rows stay busy."""
        parents, orphans = self._parents_and_orphans(link)
        if not len(orphans):
            return
        parent, child = self._frame(link.parent), self._frame(link.child)
        others = [other for other in self._relationships if other.child == link.child and other != link]

        # A column that another foreign key shares, such as a tenant, cannot change. The new parent must agree with it.
        shared = tuple(name for name in link.foreign_key if name in foreign_key_columns(link.child, others))
        free = tuple(name for name in link.foreign_key if name not in shared)
        parent_groups, groups = _groups(key_values(parent, _referenced(link, shared)), key_values(child, shared))
        unique_sets = list(self._unique_sets(link, free, others))
        is_one_to_one = any(set(columns) <= set(link.foreign_key) for columns in unique_sets)
        constraints: list[_Constraint] = [_UniqueColumns(parent, child, link, free, key) for key in unique_sets]
        constraints += self._pair_constraints(link, others)
        settled = np.flatnonzero(parents >= 0)
        for constraint in constraints:
            constraint.settle(settled, parents[settled])

        children = np.bincount(parents[settled], minlength=len(parent))
        heirs = np.lexsort((-children, parent_groups))
        choices = _rank_by_frequency(key_hashes(key_values(child, link.foreign_key))[orphans], groups[orphans])
        new_parents = np.full(len(child), -1)
        random = np.random.default_rng(0)
        pending = orphans
        for _ in range(MAX_TRIES):
            if is_one_to_one:
                heirs = heirs[(children[heirs] == 0) & ~np.isin(heirs, new_parents)]
            first = np.searchsorted(parent_groups[heirs], groups[pending])
            count = np.searchsorted(parent_groups[heirs], groups[pending], side="right") - first
            has_heir = count > 0
            if not has_heir.any():
                break
            rows = pending[has_heir]
            proposed = heirs[first[has_heir] + choices[has_heir] % count[has_heir]]
            for constraint in constraints:
                allowed = constraint.allows(rows, proposed)
                rows, proposed = rows[allowed], proposed[allowed]
            for constraint in constraints:
                constraint.settle(rows, proposed)
            new_parents[rows] = proposed
            pending = pending[has_heir & (new_parents[pending] < 0)]
            choices = random.integers(len(parent), size=len(pending))
        self._update(link, free, new_parents)
        self._delete(link.child, orphans[new_parents[orphans] < 0])

    def _unique_sets(self, link: Relationship, free: Columns, others: Sequence[Relationship]) -> Iterator[Columns]:
        """The sets of columns that are unique in the whole child table, and that a new parent could make repeat."""
        for key in self._unique_keys:
            if key.table == link.child and set(key.columns) & set(free):
                yield key.columns

        whole = self._whole[link.child]
        own_ids = {key.columns[0] for key in self._unique_keys if key.table == link.child and len(key.columns) == 1}
        all_foreign = foreign_key_columns(link.child, [link, *others])
        labels = [
            name
            for name in whole.columns.drop_duplicates(keep=False)
            if name not in (*all_foreign, *own_ids) and _is_label(whole[name])
        ]
        candidates = [
            link.foreign_key,
            *(foreign_key_columns(link.child, [link, other]) for other in others),
            all_foreign,
            *((*all_foreign, name) for name in labels),
        ]
        found: list[Columns] = []
        for columns in dict.fromkeys(candidates):
            is_implied = any(set(smaller) <= set(columns) for smaller in found)
            if not is_implied and is_unique(key_values(whole, columns)):
                found.append(columns)
        yield from found

    def _pair_constraints(self, link: Relationship, others: Sequence[Relationship]) -> Iterator[_Constraint]:
        """What the whole table shows of the pairs that this foreign key forms with another to the same parent."""
        whole_parent, whole_child = self._whole[link.parent], self._whole[link.child]
        for other in others:
            if other.parent != link.parent:
                continue
            ends = np.stack([parent_rows(whole_parent, whole_child, each) for each in (link, other)])
            ends = ends[:, (ends >= 0).all(axis=0)]
            other_ends = parent_rows(self._frame(link.parent), self._frame(link.child), other)
            if (ends[0] != ends[1]).all():
                yield _NoSelfLink(other_ends)
            if pd.Index(_pair_hashes(ends[0], ends[1])).is_unique:
                yield _UniquePairs(other_ends)


class _Constraint:
    """A rule on which parent a child row may have. Rows and parents are given by position."""

    def allows(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Which of these rows may have these parents, all at once."""
        raise NotImplementedError

    def settle(self, rows: np.ndarray, parents: np.ndarray) -> None:
        """Notes that these rows have these parents."""


class _NoSelfLink(_Constraint):
    """A row's two foreign keys lead to different parents."""

    def __init__(self, other_ends: np.ndarray) -> None:
        self._other_ends = other_ends

    def allows(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        return np.asarray(self._other_ends[rows] != parents)


class _Unique(_Constraint):
    """No two rows have the same hash, of those to which the rule `applies`."""

    def __init__(self, applies: np.ndarray) -> None:
        self._applies = applies
        self._taken = HashSet()

    def _hashes(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def allows(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        hashes = self._hashes(rows, parents)
        repeats = self._taken.contains(hashes) | pd.Index(hashes).duplicated()
        return np.asarray(~(repeats & self._applies[rows]))

    def settle(self, rows: np.ndarray, parents: np.ndarray) -> None:
        self._taken.add(self._hashes(rows, parents)[self._applies[rows]])


class _UniqueColumns(_Unique):
    """These columns are unique together. Those of them that are `free` take their values from the parent."""

    def __init__(
        self, parent: pd.DataFrame, child: pd.DataFrame, link: Relationship, free: Columns, columns: Columns
    ) -> None:
        fixed = key_values(child, tuple(name for name in columns if name not in free))
        inherited = key_values(parent, _referenced(link, tuple(name for name in columns if name in free)))
        super().__init__(is_complete(fixed))
        self._of_rows = pd.util.hash_array(key_hashes(fixed))
        self._of_parents = key_hashes(inherited)

    def _hashes(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        return np.asarray(self._of_rows[rows] + self._of_parents[parents])


class _UniquePairs(_Unique):
    """No two rows join the same two parents in either direction, as in a table of friendships."""

    def __init__(self, other_ends: np.ndarray) -> None:
        super().__init__(other_ends >= 0)
        self._other_ends = other_ends

    def _hashes(self, rows: np.ndarray, parents: np.ndarray) -> np.ndarray:
        return _pair_hashes(self._other_ends[rows], parents)


def _pair_hashes(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    lower, higher = np.minimum(one, other).astype(np.uint64), np.maximum(one, other).astype(np.uint64)
    return np.asarray(lower * HASH_MULTIPLIER + higher)


def _is_label(column: pd.Series) -> bool:
    """Whether a column could be part of a key. Measurements and nested values are not."""
    return pd.api.types.infer_dtype(column) in ("string", "integer", "boolean", "categorical", "date", "datetime64")


def _referenced(link: Relationship, columns: Columns) -> Columns:
    """The parent's columns that these columns of the foreign key refer to."""
    return tuple(link.primary_key[link.foreign_key.index(name)] for name in columns)


def _groups(of_parents: pd.DataFrame, of_children: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A number for each parent and each child, which is the same where these columns are. It is -1 for no parent's."""
    if not of_parents.shape[1]:
        return np.zeros(len(of_parents), np.int64), np.zeros(len(of_children), np.int64)
    distinct = of_parents.drop_duplicates()
    return key_positions(distinct, of_parents), key_positions(distinct, of_children)


def _rank_by_frequency(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each value, how many distinct values of its group come before it when the commonest are put first."""
    _, first, codes, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    order = np.lexsort((-counts, groups[first]))
    sorted_groups = groups[first][order]
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(sorted_groups, sorted_groups)
    return ranks[codes]
