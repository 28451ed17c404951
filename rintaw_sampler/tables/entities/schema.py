"""What the user says about entities, and what follows from it for a set of tables."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from ...errors import InputError
from ...support.arguments import ColumnNames, column_list

Relationships = Any  # SDV's metadata or its dict, or a list of SDV's relationship dicts or of tuples

_SDV_FIELDS = ("parent_table_name", "parent_primary_key", "child_table_name", "child_foreign_key")
_FORMS = (
    "relationships must be SDV's metadata, or a list with an entry for each foreign key:"
    " (parent table, primary key, child table, foreign key)."
)


class Relationship(NamedTuple):
    """A foreign key."""

    parent: Hashable
    primary_key: Hashable
    child: Hashable
    foreign_key: Hashable

    def __str__(self) -> str:
        return f"column {self.foreign_key!r} of table {self.child!r}"


@dataclass(frozen=True)
class Schema:
    """The arguments `entity=` and `relationships=`.

    Attributes:
        entity: the columns that name each row's sequence; or, with relationships, the root table.
        relationships: with every parent listed before its children.
        primary_keys: (table, column) for each that SDV's metadata declares.
    """

    entity: tuple[Hashable, ...] = ()
    relationships: tuple[Relationship, ...] = ()
    primary_keys: tuple[tuple[Hashable, Hashable], ...] = ()

    @classmethod
    def of(cls, entity: ColumnNames, relationships: Relationships = None) -> "Schema | None":
        """None if neither is given."""
        if relationships is None:
            return cls(names) if (names := column_list(entity)) else None
        described = relationships.to_dict() if hasattr(relationships, "relationships") else relationships
        declared = {}
        if isinstance(described, Mapping):
            declared = {name: table.get("primary_key") for name, table in described.get("tables", {}).items()}
            described = described.get("relationships", None if not declared else [])
        if isinstance(described, str) or not isinstance(described, Iterable):
            raise InputError(_FORMS)
        if not (links := list(dict.fromkeys(map(_relationship, described)))):
            raise InputError("relationships= lists no foreign key. For one table of sequences, pass entity= alone.")
        keys = tuple((name, column) for name, column in declared.items() if isinstance(column, str))
        return cls(column_list(entity), _parents_first(links), keys)


def descendants(tables: Iterable[Hashable], relationships: Iterable[Relationship]) -> set[Hashable]:
    """These tables and all below them. The relationships have parents first."""
    found = set(tables)
    for link in relationships:
        if link.parent in found:
            found.add(link.child)
    return found


def _relationship(entry: Any) -> Relationship:
    parts = [entry.get(name) for name in _SDV_FIELDS] if isinstance(entry, Mapping) else entry
    if not isinstance(parts, list | tuple) or len(parts) != 4 or any(part is None for part in parts):
        raise InputError(_FORMS)
    link = Relationship(*(part[0] if isinstance(part, list) and len(part) == 1 else part for part in parts))
    if any(isinstance(part, list) for part in link):
        raise InputError(f"The foreign key of table {link.child!r} has several columns. Combine them into one.")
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
