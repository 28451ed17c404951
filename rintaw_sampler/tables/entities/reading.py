"""Works out which entity each row belongs to, and refuses tables whose keys do not hold."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...errors import InputError
from ..containers import as_frame
from .entities import Entities, Layout
from .key_values import is_complete, key_positions, key_values
from .schema import ONLY_TABLE, Columns, Relationship, Schema, descendants, described, foreign_key_columns
from .unique_keys import UniqueKey, is_serial, observed_keys, with_id_column

# A small table is a look-up table, and not the root, if a parent below it is so many times as large and has many rows.
LOOK_UP_ROWS, LOOK_UP_RATIO, MANY_ROWS, FEW_ROWS = 100, 4, 200, 24
# A second parent is part of the entities if this share of its rows have children, and of the entities stay apart.
LEFT_APART = 0.8

Frames = Mapping[Hashable, pd.DataFrame]
Parents = Mapping[Relationship, np.ndarray]  # for each child row, the position of its parent, or -1


def read_entities(data: Any, schema: Schema, layout: Layout | None = None, expected: int | None = None) -> Entities:
    """The entities in a table or a dict of tables.

    `layout` is that of an earlier batch from the same generator, and `expected` is how many it was asked for.
    """
    if schema.relationships is None:
        entities = read_sequences(data, schema.entity)
        if layout is None or layout.sequence_key is None:
            return entities
        return replace(entities, layout=replace(entities.layout, sequence_key=layout.sequence_key))
    if not isinstance(data, Mapping) or not data:
        raise InputError(f"With relationships=, the tables must come as a dict by name, not a {type(data).__name__}.")
    frames = {name: as_frame(table) for name, table in data.items()}
    for table, columns in _primary_keys(frames, schema):
        _require_primary_key(frames, table, columns)
    parents = {link: _parent_rows(frames, link) for link in schema.relationships}
    layout = layout or _layout(frames, parents, schema, _root(frames, schema, expected))
    binding = [link for link in parents if link.parent in layout.members and link not in layout.crossing]
    owners, count = _owners(frames, parents, layout.root, layout.members, binding)
    return Entities(dict(data), owners, count, _with_observed_keys(layout, frames, owners, schema))


def read_sequences(data: Any, columns: Sequence[Hashable], ids: Sequence[Any] | None = None) -> Entities:
    """The sequences that these columns name.

    Args:
        data: a table, or a dict of tables. Those that lack the columns are look-up tables.
        columns: the columns that together name each row's sequence.
        ids: the values of the first column in the order of the sequences, where some may have no rows.
    """
    columns = tuple(dict.fromkeys(columns))
    tables = dict(data) if isinstance(data, Mapping) else {ONLY_TABLE: data}
    frames = {name: as_frame(table) for name, table in tables.items()}
    if ids is None and frames and not any(frame.shape[1] for frame in frames.values()):  # a model that has run dry
        ids, frames = [], {name: frame.reindex(columns=list(columns)) for name, frame in frames.items()}
    # A table that has the names in its index is no look-up table. It counts as a member here, and is refused below.
    members = [name for name, frame in frames.items() if set(columns) <= {*frame.columns, *frame.index.names}]
    members = members or [*frames]
    if not members:
        raise InputError("The dict holds no table.")
    for name in members:
        if missing := (~is_complete(_key(frames, name, columns))).sum():
            raise InputError(f"The {described(name, columns)} is empty in {missing:,} rows, so they have no sequence.")

    names = pd.concat([key_values(frames[name], columns) for name in members], ignore_index=True)
    if ids is None:
        codes = names.groupby(list(names.columns), observed=True, sort=False).ngroup().to_numpy()
    else:
        codes = pd.Index(ids).get_indexer(names[0])
    count = int(codes.max(initial=-1)) + 1 if ids is None else len(ids)
    ends = np.cumsum([len(frames[name]) for name in members])
    owners = dict(zip(members, np.split(codes, ends[:-1]), strict=True))
    key = _sequence_key(members[0], columns, names[~pd.Index(codes).duplicated()])
    layout = Layout(members[0], tuple(members), sequences=columns, sequence_key=key)
    return Entities(tables, owners, count, _with_observed_keys(layout, frames, owners, Schema(columns)))


def _sequence_key(table: Hashable, columns: Columns, names: pd.DataFrame) -> UniqueKey:
    """The columns that name a sequence; or their id alone, if that is a serial number that no two sequences share."""
    key = with_id_column(table, columns, names, foreign=())
    if len(columns) > 1 and key.id_column is not None:
        ids = names[columns.index(key.id_column)]
        if ids.is_unique and is_serial(ids, len(ids)):
            return UniqueKey(table, (key.id_column,), key.id_column)
    return key


def _with_observed_keys(
    layout: Layout, frames: Frames, owners: Mapping[Hashable, np.ndarray], schema: Schema
) -> Layout:
    """The layout, with the ids that this batch shows beyond its primary keys."""
    found: list[UniqueKey] = []
    for name, frame in frames.items():
        known = [key.columns[0] for key in layout.primary_keys if key.table == name and len(key.columns) == 1]
        skipped = {*known, *layout.sequences, *foreign_key_columns(name, layout.relationships)}
        declared = [column for table, column in schema.alternate_keys if table == name]
        entities = np.count_nonzero(np.bincount(owners[name] + 1)) if name in owners else len(frame)
        found += observed_keys(name, frame, int(entities), skipped, declared)
    return replace(layout, observed_keys=tuple(found))


def _key(frames: Frames, table: Hashable, columns: Columns) -> pd.DataFrame:
    """The values of a key that the user has named."""
    if table not in frames:
        raise InputError(f"The relationships name a table {table!r}, but there are only {list(frames)}.")
    frame = frames[table]
    for column in columns:
        subject = f"The {described(table, (column,))}"
        uses = list(frame.columns).count(column)
        if uses > 1:
            raise InputError(f"{subject} is a key, but is named twice.")
        if not uses and column in frame.index.names:
            raise InputError(f"{subject} is in the index. Make it a column, with reset_index().")
        if not uses:
            hint = f" If the index holds it, use reset_index(names={column!r})."
            raise InputError(f"{subject} is a key, but is not there.{'' if _counts_rows(frame.index) else hint}")
    return key_values(frame, columns)


def _counts_rows(index: pd.Index) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def _primary_keys(frames: Frames, schema: Schema) -> list[tuple[Hashable, Columns]]:
    """The keys that relationships refer to, and the declared ones that the tables have."""
    referenced = [(link.parent, link.primary_key) for link in schema.relationships or ()]
    declared = [
        (table, columns)
        for table, columns in schema.primary_keys
        if table in frames and set(columns) <= {*frames[table].columns, *frames[table].index.names}
    ]
    # One key may be listed with its columns in several orders. The first is kept.
    keys: dict[tuple[Hashable, frozenset[Hashable]], tuple[Hashable, Columns]] = {}
    for table, columns in (*declared, *referenced):
        keys.setdefault((table, frozenset(columns)), (table, columns))
    return list(keys.values())


def _require_primary_key(frames: Frames, table: Hashable, columns: Columns) -> None:
    keys = key_values(frames[table], columns) if _is_in_index(frames, table, columns) else _key(frames, table, columns)
    subject = f"The {described(table, columns)} is a primary key"
    if missing := (~is_complete(keys)).sum():
        raise InputError(f"{subject}, but is empty in {missing:,} rows.")
    if (repeats := keys.duplicated()).any():
        raise InputError(f"{subject}, but has duplicates, such as {_first(keys[repeats])!r}.")


def _is_in_index(frames: Frames, table: Hashable, columns: Columns) -> bool:
    """A leaf table may have its own key there. A key that a relationship names must be in columns."""
    return table in frames and set(columns) <= set(frames[table].index.names)


def _first(keys: pd.DataFrame) -> Any:
    """The first key, as a message shows it."""
    values = tuple(column.head(1).tolist()[0] for _, column in keys.items())
    return values if len(values) > 1 else values[0]


def _parent_rows(frames: Frames, link: Relationship) -> np.ndarray:
    foreign_keys = _key(frames, link.child, link.foreign_key)
    rows = key_positions(_key(frames, link.parent, link.primary_key), foreign_keys)
    if (orphans := (rows < 0) & is_complete(foreign_keys)).any():
        raise InputError(
            f"The {link} has orphans: values such as {_first(foreign_keys[orphans])!r}"
            f" are not in the {described(link.parent, link.primary_key)}."
        )
    return rows


def _root(frames: Frames, schema: Schema, expected: int | None) -> Hashable:
    """The table that is named; or else the parent with most below it, unless that is a small look-up table."""
    links = schema.relationships or ()
    if schema.entity:
        named = [link.parent for link in links if link.primary_key == schema.entity]
        if len(schema.entity) == 1 and schema.entity[0] in frames:
            named = list(schema.entity)
        if not named:
            raise InputError(f"With relationships=, entity= names the root table, which is one of {list(frames)}.")
        return named[0]
    rows = {name: len(frames[name]) for name in [link.parent for link in links] or frames}

    def is_look_up(name: Hashable) -> bool:
        below = max(rows.get(other, 0) for other in descendants([name], links))
        return (
            rows[name] < LOOK_UP_ROWS
            and below >= LOOK_UP_RATIO * rows[name]
            and (below >= MANY_ROWS or rows[name] < FEW_ROWS)
        )

    tops = (
        [name for name in rows if rows[name] == expected] or [name for name in rows if not is_look_up(name)] or [*rows]
    )
    tops = [name for name in tops if not any(name in descendants([other], links) for other in tops if other != name)]
    return max(tops, key=lambda name: (rows[name] >= LOOK_UP_ROWS, len(descendants([name], links)), rows[name]))


def _layout(frames: Frames, parents: Parents, schema: Schema, root: Hashable) -> Layout:
    """Takes in each further relationship that does not merge the entities into a few large ones."""
    links = schema.relationships or ()
    members = descendants([root], links)
    binding = _first_parents(links, members - {root}, members)
    crossing: list[Relationship] = []
    shared: set[Hashable] = set()
    while untried := [
        link for link in links if link.child in members and link.parent not in shared and link not in binding + crossing
    ]:
        link = untried[0]
        added = descendants([link.parent], links) - members
        more = [*binding, link, *_first_parents(links, added - {link.parent}, added)]
        is_used = not added or len(np.setdiff1d(parents[link], [-1])) >= LEFT_APART * len(frames[link.parent])
        if is_used and _owners(frames, parents, root, [*members, *added], more)[1] >= LEFT_APART * len(frames[root]):
            members, binding = members | added, more
        elif added:
            shared.add(link.parent)
        else:
            crossing.append(link)

    # Tables that are not linked to these at all are shared out too, if they are large enough to be data of their own.
    linked = set(members)
    for _ in links:
        linked |= {name for link in links if {link.parent, link.child} & linked for name in (link.parent, link.child)}
    apart = [name for name in frames if name not in linked and len(frames[name]) >= MANY_ROWS]
    members |= descendants(apart, links)

    layout = Layout(root, tuple(name for name in frames if name in members), links, tuple(crossing))
    keys = []
    for table, columns in _primary_keys(frames, schema):
        key = UniqueKey(table, columns, id_column=None)
        if not layout.is_implied(key):
            values = key_values(frames[table], columns)
            key = with_id_column(table, columns, values, foreign_key_columns(table, links))
        keys.append(key)
    return replace(layout, primary_keys=tuple(keys))


def _first_parents(links: Sequence[Relationship], children: set[Hashable], among: set[Hashable]) -> list[Relationship]:
    """For each child, its first relationship with one of these tables."""
    return list({link.child: link for link in links[::-1] if link.child in children and link.parent in among}.values())


def _owners(
    frames: Frames, parents: Parents, root: Hashable, members: Sequence[Hashable], binding: Sequence[Relationship]
) -> tuple[dict[Hashable, np.ndarray], int]:
    """Each row's entity, and how many there are. An entity is a set of linked rows, among them a row of the root.

    Linked rows that lead to no root row, as under a null foreign key, are dealt out to go along with the entities.
    """
    bounds = np.cumsum([0, *(len(frames[name]) for name in members)])
    start = dict(zip(members, bounds, strict=False))
    edges = [np.empty((2, 0), np.int64)]
    for link in binding:
        rows = np.flatnonzero(parents[link] >= 0)
        edges.append(np.stack([rows + start[link.child], parents[link][rows] + start[link.parent]]))
    ends = np.concatenate(edges, 1).astype(np.int32)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(bounds[-1], bounds[-1]))
    total, components = connected_components(graph, directed=False)
    rooted = pd.unique(components[start[root] :][: len(frames[root])])
    if total and not len(rooted):
        raise InputError(f"Table {root!r} has no rows, so there is no entity.")
    numbers = np.random.default_rng(0).permutation(total) % max(1, len(rooted))
    numbers[rooted] = np.arange(len(rooted))
    return dict(zip(members, np.split(numbers[components], bounds[1:-1]), strict=True)), len(rooted)
