"""Turns a table in memory or in a file into the rows that detection tests."""

import os
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import pandas as pd
import torch

from ..errors import InputError
from ..format.cells import Cells, canonical
from ..format.values import normal_name
from ..key import Key
from ..support.devices import Device, resolve
from ..tables.containers import as_table
from .search import sample_of

PART_CELLS = 1 << 23  # a large table in memory is read in parts of this size


@dataclass(frozen=True, eq=False)
class Suspect:
    """A table's distinct rows, or a fair sample of them, and the size of the whole."""

    sample: Cells
    rows: int
    columns: int


def examine(table: object, key: Key, device: Device, ignore: Iterable[Hashable] = ()) -> Suspect:
    """Reads a table or a path in bounded memory. Names in `ignore` need not be there."""
    if isinstance(table, Suspect):
        return table
    unwanted = {normal_name(name) for name in ignore}
    rows = columns = 0

    def parts() -> Iterator[Cells]:
        nonlocal rows, columns
        for part in _parts(table):
            if len(part):
                rows, columns = rows + len(part), part.shape[1]
                cells = canonical(part, key, resolve(device, part))
                wanted = [c for c in cells.columns if not unwanted or normal_name(c.name) not in unwanted]
                yield cells.with_columns(wanted or cells.columns)
        if not rows:
            raise InputError("The table is empty: it has no rows.")

    return Suspect(sample_of(parts()), rows, columns)


def reference_sample(reference: object, key: Key, device: torch.device) -> Cells | None:
    if reference is None:
        return None
    try:
        return examine(reference, key, device).sample
    except InputError as error:
        raise InputError(f"In the reference: {error}") from None


def _parts(table: object) -> Iterator[pd.DataFrame | torch.Tensor]:
    if isinstance(table, str | os.PathLike):
        from ..files import read_batches

        yield from read_batches(table)
    else:
        whole = as_table(table)
        step = max(1, PART_CELLS // max(1, whole.shape[1]))
        rows = whole.iloc if isinstance(whole, pd.DataFrame) else whole
        yield from (rows[start : start + step] for start in range(0, len(whole), step))
