"""Sets of tables, and tables of sequences, as a detector reads them."""

import os
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files import read_table, tables_in
from ..format.steps import MOST_COLUMNS, previous_rows, steps
from ..format.values import normal_name
from ..support.devices import Device, resolve
from .cells import read_cells
from .columns import columns_of
from .containers import as_frame
from .entities.entities import ONLY_TABLE
from .sample import Sample, SampleBuilder, ways_of

MOST_STEPS = 1 << 18  # a mark shows long before this


def named_tables(source: Any) -> dict[Hashable, Any]:
    """The tables of a dict, a folder or a database, by name. Anything else is one table."""
    if isinstance(source, Mapping) and len(source) > 1:
        if columns := [name for name, table in source.items() if _is_column(table)]:
            raise InputError(f"Expected a dict of tables, but {columns[0]!r} holds one column. Pass a DataFrame.")
        return dict(source)
    if not isinstance(source, str | os.PathLike):
        return {ONLY_TABLE: source}
    if len(tables := tables_in(source)) == 1:
        return {ONLY_TABLE: tables[0]}
    uses = Counter(table.table for table in tables)
    return {table.table if table.table and uses[table.table] == 1 else table.name: table for table in tables}


def read_whole(source: Any) -> Any:
    """The table or tables at a path, with their cells as they stand. What is in memory stays as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    tables = {name: read_table(table, exact=True) for name, table in named_tables(source).items()}
    return tables.get(ONLY_TABLE, tables)


def read_samples(
    table: object, device: Device, entity: Sequence[Hashable], without: Sequence[Hashable], *, may_be_empty: bool
) -> tuple[Sample | None, Sample | None, bool]:
    """A table's rows, its steps, and whether it has the columns of `entity`. None stands for no rows or no steps."""
    rows, of_steps = SampleBuilder(device, (*without, *entity)), SampleBuilder(device)
    wanted, unwanted, named = {*map(normal_name, entity)}, {*map(normal_name, (*without, *entity))}, False
    for part, others in ways_of(table):
        rows.read_part(part, others)
        if not wanted or not len(part) or of_steps.rows >= MOST_STEPS:
            continue
        frame, columns = as_frame(part), columns_of(part)
        ids = [column.name for column in columns if normal_name(column.name) in wanted]
        named = len(ids) >= len(wanted)
        if named and 0 < len(columns := [c for c in columns if normal_name(c.name) not in unwanted]) <= MOST_COLUMNS:
            sequences = frame.groupby(ids, dropna=False, observed=True, sort=False).ngroup().to_numpy()
            last_rows = np.arange(min(len(frame), MOST_STEPS))
            stepped, lagged = steps(frame, columns, previous_rows(sequences), last_rows)
            of_steps.add(Sample(read_cells(stepped, resolve(device, part), lagged), len(stepped), len(lagged)))
    return (
        None if may_be_empty and not rows.rows else rows.sample(),
        of_steps.sample() if of_steps.rows else None,
        named,
    )


def _is_column(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and pd.api.types.is_scalar(value[0])
    return getattr(value, "ndim", 2) < 2 or (pd.api.types.is_scalar(value) and not isinstance(value, str | os.PathLike))
