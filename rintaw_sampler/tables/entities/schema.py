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
    relationships: tuple[Relationship, ...] | None = None
    primary_keys: tuple[tuple[Hashable, Hashable], ...] = ()

    @classmethod
    def of(cls, entity: ColumnNames, relationships: Relationships = None) -> "Schema | None":
        """None if each row stands alone."""
        if entity is True:
            raise InputError("entity= takes the name of the column that says which sequence each row belongs to.")
        names = () if entity is False else column_list(entity)
        return cls.related(names, relationships) if relationships is not None else cls(names) if names else None

    def as_plain_values(self) -> dict[str, Any]:
        """The arguments that give this schema again."""
        if self.relationships is None:
            return {"entity": self.entity}
        tables = {name: {"primary_key": column} for name, column in self.primary_keys}
        return {
            "entity": self.entity,
            "relationships": {"tables": tables, "relationships": [*map(tuple, self.relationships)]},
        }

    @classmethod
    def related(cls, root: Iterable[Hashable], relationships: Relationships) -> "Schema":
        described = relationships.to_dict() if hasattr(relationships, "relationships") else relationships
        declared = {}
        if isinstance(described, Mapping):
            declared = {name: table.get("primary_key") for name, table in described.get("tables", {}).items()}
            described = described.get("relationships", None if not declared else [])
        if isinstance(described, str) or not isinstance(described, Iterable):
            raise InputError(_FORMS)
        links = list(dict.fromkeys(map(_relationship, described)))
        keys = tuple((name, column) for name, column in declared.items() if isinstance(column, str))
        return cls(tuple(root), _parents_first(links), keys)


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
