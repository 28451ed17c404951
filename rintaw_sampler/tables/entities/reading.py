"""Works out which entity each row belongs to, and refuses tables whose keys do not hold."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...errors import InputError
from ..containers import as_frame
from .entities import ONLY_TABLE, Entities, Layout, Place
from .schema import Relationship, Schema, descendants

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
        return read_sequences(data, schema.entity)
    if not isinstance(data, Mapping) or not data:
        raise InputError(f"With relationships=, the tables must come as a dict by name, not a {type(data).__name__}.")
    frames = {name: as_frame(table) for name, table in data.items()}
    for table, column in schema.primary_keys:
        if table in frames and column in frames[table]:
            _primary_key(frames, table, column)
    parents = {link: _parent_rows(frames, link) for link in schema.relationships}
    layout = layout or _layout(frames, parents, schema, _root(frames, schema, expected))
    binding = [link for link in parents if link.parent in layout.members and link not in layout.crossing]
    owners, count = _owners(frames, parents, layout.root, layout.members, binding)
    return Entities(dict(data), owners, count, layout)


def read_sequences(data: Any, columns: Sequence[Hashable], ids: Sequence[Any] | None = None) -> Entities:
    """The sequences that these columns name. `ids` lists them in order, where some may have no rows."""
    tables = dict(data) if isinstance(data, Mapping) else {ONLY_TABLE: data}
    frames = {name: as_frame(table) for name, table in tables.items()}
    if ids is None and frames and not any(frame.shape[1] for frame in frames.values()):  # a model that has run dry
        ids, frames = [], {name: frame.reindex(columns=list(columns)) for name, frame in frames.items()}
    members = [name for name, frame in frames.items() if all(column in frame for column in columns)] or [*frames]
    if not members:
        raise InputError("The dict holds no table.")
    for name in members:
        for column in columns:
            if missing := _column(frames, name, column).isna().sum():
                raise InputError(f"{_described(name, column)} is empty in {missing:,} rows, so they have no sequence.")
    names = pd.concat([frames[name][list(columns)] for name in members])
    if ids is None:
        codes = names.groupby(list(columns), observed=True, sort=False).ngroup().to_numpy()
    else:
        codes = pd.Index(ids).get_indexer(names.iloc[:, 0])
    owners = np.split(codes, np.cumsum([len(frames[name]) for name in members])[:-1])
    layout = Layout(members[0], tuple(members), (tuple((name, columns[0]) for name in members),), (), tuple(columns))
    count = int(codes.max(initial=-1)) + 1 if ids is None else len(ids)
    return Entities(tables, dict(zip(members, owners, strict=True)), count, layout)


def _described(table: Hashable, column: Hashable) -> str:
    return f"Column {column!r}" + ("" if table == ONLY_TABLE else f" of table {table!r}")


def _column(frames: Frames, table: Hashable, column: Hashable) -> pd.Series:
    if table not in frames:
        raise InputError(f"The relationships name a table {table!r}, but there are only {list(frames)}.")
    if column not in frames[table] and column in frames[table].index.names:
        raise InputError(f"{_described(table, column)} is in the index. Make it a column, with reset_index().")
    if (uses := list(frames[table].columns).count(column)) != 1:
        raise InputError(f"{_described(table, column)} is a key, but {'is named twice' if uses else 'is not there'}.")
    return frames[table][column]


def _primary_key(frames: Frames, table: Hashable, column: Hashable) -> pd.Index:
    keys = pd.Index(_column(frames, table, column))
    if keys.hasnans:
        raise InputError(f"{_described(table, column)} is a primary key, but is empty in {keys.isna().sum():,} rows.")
    if not keys.is_unique:
        repeated = keys[keys.duplicated()][:1].tolist()[0]
        raise InputError(f"{_described(table, column)} is a primary key, but has duplicates, such as {repeated!r}.")
    return keys


def _parent_rows(frames: Frames, link: Relationship) -> np.ndarray:
    values = _column(frames, link.child, link.foreign_key)
    codes, distinct = pd.factorize(values)
    keys = _primary_key(frames, link.parent, link.primary_key)
    rows = keys.get_indexer(distinct)
    if (rows < 0).any() and (numbers := pd.to_numeric(keys, errors="coerce")).is_unique and not numbers.hasnans:
        rows = numbers.get_indexer(pd.to_numeric(distinct, errors="coerce"))  # a key with nulls is saved as 7.0, not 7
    if (rows < 0).any():
        raise InputError(
            f"{_described(link.child, link.foreign_key)} has orphans: values such as {distinct[rows < 0].tolist()[0]!r}"
            f" are not in column {link.primary_key!r} of table {link.parent!r}."
        )
    found: np.ndarray = np.append(rows, -1)[codes]
    return found


def _root(frames: Frames, schema: Schema, expected: int | None) -> Hashable:
    """The table that is named; or else the parent with most below it, unless that is a small look-up table."""
    links = schema.relationships or ()
    if schema.entity:
        by_key = [link.parent for link in links if (link.primary_key,) == schema.entity]
        if len(schema.entity) > 1 or not (named := [name for name in (*schema.entity, *by_key) if name in frames]):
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

    keys: dict[Place, list[Place]] = {
        place: [place] for place in schema.primary_keys if place[1] in frames.get(place[0], ())
    }
    for link in links:
        source, target = (link.parent, link.primary_key), (link.child, link.foreign_key)
        home = next((first for first, places in keys.items() if source in places), source)
        keys.setdefault(home, [home]).extend(keys.pop(target, [target]))
    ordered = tuple(name for name in frames if name in members)
    return Layout(root, ordered, tuple(map(tuple, keys.values())), tuple(crossing))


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
