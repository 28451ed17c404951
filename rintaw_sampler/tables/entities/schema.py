"""What the user says about entities, and what follows from it for a set of tables."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from ...errors import InputError
from ...support.arguments import ColumnNames, column_list

Relationships = Any  # SDV's metadata or its dict, or a list of SDV's relationship dicts or of tuples
Columns = tuple[Hashable, ...]  # a key is always a tuple of columns, even if it has only one
Place = tuple[Hashable, Hashable]  # a table and one of its columns

ONLY_TABLE = ""  # the name of a table that came on its own, and not in a dict

_SDV_FIELDS = ("parent_table_name", "parent_primary_key", "child_table_name", "child_foreign_key")
_FORMS = (
    "relationships must be SDV's metadata, or a list with an entry for each foreign key:"
    " (parent table, primary key, child table, foreign key). A composite key is a list of columns."
)


class Relationship(NamedTuple):
    """A foreign key. Its columns pair up, in order, with those of the parent's key."""

    parent: Hashable
    primary_key: Columns
    child: Hashable
    foreign_key: Columns

    def __str__(self) -> str:
        return described(self.child, self.foreign_key)


@dataclass(frozen=True)
class Schema:
    """The arguments `entity=` and `relationships=`.

    Attributes:
        entity: the columns that name each row's sequence; or, with relationships, the root table.
        relationships: with every parent listed before its children.
        primary_keys: (table, columns) for each that SDV's metadata declares.
        alternate_keys: (table, column) for each further unique column that it declares.
    """

    entity: Columns = ()
    relationships: tuple[Relationship, ...] | None = None
    primary_keys: tuple[tuple[Hashable, Columns], ...] = ()
    alternate_keys: tuple[Place, ...] = ()

    @classmethod
    def of(cls, entity: ColumnNames, relationships: Relationships = None) -> Schema | None:
        """None if each row stands alone."""
        if entity is True:
            raise InputError("entity= takes the name of the column that says which sequence each row belongs to.")
        names = () if entity is False else column_list(entity)
        if relationships is not None:
            return cls.related(names, relationships)
        return cls(names) if names else None

    @classmethod
    def related(cls, root: Iterable[Hashable], relationships: Relationships) -> Schema:
        """The schema of related tables. `root` names the root table, or is empty."""
        entries = relationships.to_dict() if hasattr(relationships, "relationships") else relationships
        tables = {}
        if isinstance(entries, Mapping):
            tables = entries.get("tables", {})
            entries = entries.get("relationships", [] if tables else None)
        if isinstance(entries, str) or not isinstance(entries, Iterable):
            raise InputError(_FORMS)
        if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
            raise InputError(_FORMS)

        links = list(dict.fromkeys(map(_relationship, entries)))
        primary_keys: list[tuple[Hashable, Columns]] = []
        alternate_keys: list[Place] = []
        for name, table in tables.items():
            if table.get("primary_key") not in (None, [], ()):
                primary_keys.append((name, _key_columns(name, table["primary_key"])))
            alternate_keys += [(name, column) for column in column_list(table.get("alternate_keys"))]
        return cls(tuple(root), _parents_first(links), tuple(primary_keys), tuple(alternate_keys))

    def as_plain_values(self) -> dict[str, Any]:
        """The arguments that give this schema again."""
        if self.relationships is None:
            return {"entity": self.entity}
        tables: dict[Hashable, dict[str, Any]] = {name: {"primary_key": key} for name, key in self.primary_keys}
        for name, column in self.alternate_keys:
            tables.setdefault(name, {}).setdefault("alternate_keys", []).append(column)
        return {
            "entity": self.entity,
            "relationships": {"tables": tables, "relationships": [*map(tuple, self.relationships)]},
        }


def described(table: Hashable, columns: Columns) -> str:
    """A key as a message names it."""
    key = f"column {columns[0]!r}" if len(columns) == 1 else f"composite key {columns!r}"
    return key if table == ONLY_TABLE else f"{key} of table {table!r}"


def descendants(tables: Iterable[Hashable], relationships: Iterable[Relationship]) -> set[Hashable]:
    """These tables and all below them. The relationships have parents first."""
    found = set(tables)
    for link in relationships:
        if link.parent in found:
            found.add(link.child)
    return found


def foreign_key_columns(table: Hashable, relationships: Iterable[Relationship]) -> Columns:
    """The table's columns that are in any of these foreign keys."""
    return tuple(dict.fromkeys(column for link in relationships if link.child == table for column in link.foreign_key))


def linked_columns(place: Place, relationships: Iterable[Relationship]) -> tuple[Place, ...]:
    """This column, and then all that foreign keys tie to it. They hold the same ids."""
    pairs = [
        ((link.parent, referenced), (link.child, referencing))
        for link in relationships
        for referenced, referencing in zip(link.primary_key, link.foreign_key, strict=True)
    ]
    found = [place]
    for current in found:  # a breadth-first search: the list grows as it is read
        for pair in pairs:
            if current in pair:
                found += [other for other in pair if other not in found]
    return tuple(found)


def _key_columns(table: Hashable, key: Any) -> Columns:
    """A key that is given as one column or as a list of them."""
    columns = tuple(key) if isinstance(key, list | tuple) else (key,)
    if not columns or not all(column is not None and isinstance(column, Hashable) for column in columns):
        raise InputError(_FORMS)
    if len(set(columns)) < len(columns):
        raise InputError(f"The {described(table, columns)} names a column twice.")
    return columns


def _relationship(entry: Any) -> Relationship:
    parts = [entry.get(name) for name in _SDV_FIELDS] if isinstance(entry, Mapping) else entry
    if not isinstance(parts, list | tuple) or len(parts) != len(_SDV_FIELDS):
        raise InputError(_FORMS)
    parent, primary_key, child, foreign_key = parts
    if not all(table is not None and isinstance(table, Hashable) for table in (parent, child)):
        raise InputError(_FORMS)
    link = Relationship(parent, _key_columns(parent, primary_key), child, _key_columns(child, foreign_key))
    if len(link.primary_key) != len(link.foreign_key):
        raise InputError(
            f"The {link} refers to the {described(parent, link.primary_key)}, which has another number of columns."
        )
    return link


def _parents_first(links: list[Relationship]) -> tuple[Relationship, ...]:
    sorter = TopologicalSorter[Hashable]()
    for link in links:
        sorter.add(link.child, link.parent)
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        circle = [link for link in links if {link.parent, link.child} <= set(error.args[1])]
        raise InputError(
            f"The relationships form a cycle, through {' and '.join(map(str, circle))}. Entities need a top."
        ) from None
    return tuple(sorted(links, key=lambda link: order.index(link.child)))
