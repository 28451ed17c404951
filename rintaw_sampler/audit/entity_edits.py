"""What people do to related tables and sequences. Each edit gives what a detector would then be shown."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..tables.entities import Entities
from ..tables.entities.entities import mapped
from ..tables.entities.schema import Relationship

Edit = Callable[[Entities, np.random.Generator], Any]


def renumbered(entities: Entities, random: np.random.Generator) -> dict[Any, pd.DataFrame]:
    tables = {name: frame.copy() for name, frame in entities.frames.items()}
    for places in entities.layout.keys:
        if places[0][0] in entities.owners:
            old = pd.Index(
                pd.concat([tables[name][column].dropna().astype(object) for name, column in places]).unique()
            )
            new = pd.Index(random.permutation(len(old)) + 1)
            for name, column in places:
                tables[name][column] = mapped(tables[name][column].astype(object), old, new)
    return tables


def halved(entities: Entities, random: np.random.Generator) -> dict[Any, pd.DataFrame]:
    return entities.take(random.permutation(len(entities))[: len(entities) // 2]).frames


def cut(entities: Entities, _: np.random.Generator) -> dict[Any, pd.DataFrame]:
    tables = dict(entities.frames)
    for (name, owners), sizes in zip(entities.owners.items(), entities.sizes.T, strict=True):
        tables[name] = tables[name][2 * pd.Series(owners).groupby(owners).cumcount().to_numpy() < sizes[owners]]
    return tables


def joined_to_root(entities: Entities, _: np.random.Generator) -> pd.DataFrame | None:
    """The largest child of the root, with its parent's columns beside it. None if the root has no child."""
    root, frames = entities.layout.root, entities.frames
    links = [link for link in entities.layout.relationships if link.parent == root]
    if names := entities.layout.sequences:
        links = [Relationship(root, names, name, names) for name in entities.owners if name != root]
    if not links:
        return None
    link = max(links, key=lambda link: frames[link.child].size)
    return frames[link.child].merge(frames[root], left_on=list(link.foreign_key), right_on=list(link.primary_key))


EDITS: dict[str, Edit] = {
    "ids renumbered": renumbered,
    "half the entities dropped": halved,
    "each entity's rows cut to the first half": cut,
    "the root joined to its largest child": joined_to_root,
}
