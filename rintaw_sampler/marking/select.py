"""Marks a table that was already generated."""

import math
import os
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

import torch

from ..errors import InputError
from ..format.cells import column_names
from ..key import Key
from ..methods.method import Method
from ..support.devices import Device, resolve
from ..tables.containers import as_table, take
from .marker import Marker, warn_if_few


def select(
    candidates: Any,
    key: Key,
    *,
    method: Method | None = None,
    recipient: str | int | None = None,
    ignore: Iterable[Hashable] | str = (),
    seed: int | None = None,
    device: Device = None,
) -> Any:
    """The marked share of a table: half of it by default, in its own container and order, with its index labels.

    `candidates` may also be the path of a file. The other arguments are those of `WatermarkedSampler`.
    """
    marker = Marker(key, method=method, device=device, ignore=ignore, recipient=recipient, seed=seed)
    if isinstance(candidates, str | os.PathLike):
        from ..files import read_table

        candidates = read_table(candidates, exact=True)
    table = as_table(candidates)
    rows = len(table)
    if rows < marker.method.candidates:
        raise InputError(f"The table {'has too few rows' if rows else 'is empty'}: there is nothing to choose from.")
    warn_if_few(int(rows / marker.method.candidates))

    # Rows are dealt to the pools at random, so that a sorted table gives each pool the ranks of the whole.
    pools = math.ceil(rows / marker.pool_rows(len(column_names(table))))
    where = resolve(device, table)
    if pools == 1:
        return take(candidates, marker.choose(table, int(rows / marker.method.candidates)).sort().values)
    order = marker.shuffled(rows, where)
    kept = []
    for start, stop in pairwise(rows * i // pools for i in range(pools + 1)):
        members = order[start:stop].sort().values
        keep = int(stop / marker.method.candidates) - int(start / marker.method.candidates)
        kept.append(members[marker.choose(take(table, members), keep)])
    return take(candidates, torch.cat(kept).sort().values)
