"""Marks a table that was already generated."""

import math
import os
from itertools import pairwise
from typing import Any

import torch

from ..errors import InputError, refusing_key_text
from ..files.reading import read_table, saved_index
from ..key import Key
from ..methods.method import Method
from ..support.arguments import ColumnNames
from ..support.devices import Device, resolve, sort_rows
from ..tables.columns import column_names
from ..tables.containers import as_table, take
from ..tables.entities import Entities, Relationships, Schema, read_entities
from ..tables.sets import read_whole
from .entity_marker import marker_for
from .marker import Marker


@refusing_key_text
def select(
    candidates: Any,
    key: Key,
    *,
    method: Method | None = None,
    recipient: str | int | None = None,
    ignore: ColumnNames = (),
    stratify: ColumnNames = (),
    entity: ColumnNames = None,
    relationships: Relationships = None,
    record: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    device: Device = None,
) -> Any:
    """The marked share of a table: half of it by default, in its own container and order, with its index labels.

    `candidates` may also be the path of a file, and with `relationships` a dict of tables, a folder or a database.
    The other arguments are those of `WatermarkedSampler`.
    """
    schema = Schema.of(entity, relationships)
    marker = marker_for(
        schema,
        key,
        method=method,
        device=device,
        ignore=ignore,
        stratify=stratify,
        recipient=recipient,
        seed=seed,
        record=record,
    )
    if schema is not None:
        return _select_entities(read_entities(read_whole(candidates), schema), marker)
    unscored = []
    if isinstance(candidates, str | os.PathLike):
        unscored = saved_index(candidates := read_table(candidates, exact=True))
    table = candidates.drop(columns=unscored) if unscored else as_table(candidates)
    rows, ratio = len(table), marker.method.candidates
    if rows < ratio:
        raise InputError(f"The table {'has too few rows' if rows else 'is empty'}: there is nothing to choose from.")

    # Rows are dealt to the pools at random, so that a sorted table gives each pool the ranks of the whole.
    call, pools = marker.call(int(rows / ratio)), math.ceil(rows / marker.pool_rows(len(column_names(table)), table))
    order, kept = marker.shuffled(rows, resolve(device, table)), []
    for start, stop in pairwise(rows * i // pools for i in range(pools + 1)):
        members = sort_rows(order[start:stop])
        pool = table if pools == 1 else take(table, members)
        kept.append(members[call.choose(pool, int(stop / ratio) - int(start / ratio))])
    marked = take(candidates, sort_rows(torch.cat(kept)))
    call.deliver(marked.drop(columns=unscored) if unscored else as_table(marked), last=True)
    return marked


def _select_entities(entities: Entities, marker: Marker) -> Any:
    if not (keep := int(len(entities) / marker.method.candidates)):
        raise InputError(f"There are {len(entities)} entities, which is too few to choose from.")
    call = marker.call(keep)
    marked = entities.take(call.choose(entities, keep).numpy())
    call.deliver(marked, last=True)
    return marked.unwrapped()
