"""Reads any table file as batches of rows with the same columns."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ..errors import InputError
from .columns import UNTYPED, typed
from .delimited import read_delimited
from .layout import check_names
from .parquet import read_parquet
from .records import read_records
from .sources import PathLike, naming, opened, table_files
from .workbooks import read_workbook

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|")
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_batches(path: PathLike, *, exact: bool = False) -> Iterator[pd.DataFrame]:
    """The rows of a file, a folder of files, or standard input ("-"), in bounded memory.

    With exact, cells that are written out again keep their spelling, such as 007 and 1.50.
    """
    for batch in _batches(path, exact):
        yield _typed(batch) if exact else batch


def read_table(path: PathLike, *, exact: bool = False) -> pd.DataFrame:
    """All that `read_batches` gives, as one table."""
    batches = list(_batches(path, exact))
    if len(batches) > 1:
        columns = {name: _joined([batch[name] for batch in batches]) for name in batches[0]}
        batches = [pd.DataFrame(columns, copy=False)]
    return _typed(batches[0]) if exact else batches[0]


def _joined(parts: list[pd.Series]) -> pd.Series:
    if len({str(part.dtype) for part in parts}) > 1:  # pandas would round large integers to floats.
        parts = [part.astype(object) for part in parts]
    return pd.concat(parts)


def _typed(batch: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: typed(column) for name, column in batch.items()}, batch.index, copy=False)


def _batches(path: PathLike, exact: bool) -> Iterator[pd.DataFrame]:
    """At least one batch, numbered through, with the columns of the first."""
    names = empty = None
    index: list[str] = []
    rows = 0
    for batch in _folder(path, exact) if os.fspath(path) != "-" and os.path.isdir(path) else _file(path, exact):
        if not len(batch):
            empty = batch
            continue
        if names is None:
            index = [name for name in batch.columns[:3] if _is_saved_index(name, batch[name])]
            names = batch.columns.drop(index)
        if not batch.columns.equals(names):
            # JSON may leave out missing cells. A field that first shows this late is nearly all missing.
            if exact and len(late := batch.columns.difference([*names, *index], sort=False)):
                with naming(path):
                    raise InputError(f"column {late[0]!r} first appears after row {rows:,}; put it in the first row")
            batch = batch.reindex(columns=names)
        batch.index = pd.RangeIndex(rows, rows + len(batch))
        rows += len(batch)
        yield batch
    if not rows:
        yield pd.DataFrame() if empty is None else empty


def _is_saved_index(name: object, column: pd.Series) -> bool:
    """An index that was saved, read as a column and saved again. A generator's imitation of one has repeats."""
    if not isinstance(name, str) or not _SAVED_INDEX.fullmatch(name):
        return False
    cells = column.astype(str)
    return bool(cells.is_unique and cells.str.isdigit().all())


def _folder(path: PathLike, exact: bool) -> Iterator[pd.DataFrame]:
    with naming(path):
        files = table_files(path)
    first = None
    for file in files:
        folders = (part.split("=", 1) for part in file.relative_to(path).parts[:-1] if "=" in part)
        partitions = {unquote(name): None if value == _NO_PARTITION else unquote(value) for name, value in folders}
        for number, batch in enumerate(_file(file, exact)):
            added = {name: value for name, value in partitions.items() if name not in batch}
            batch = batch.assign(**{name: pd.Series(value, batch.index, UNTYPED) for name, value in added.items()})
            if len(batch) and not number:
                first = first or (file, set(batch))
                if set(batch) != first[1]:
                    with naming(path):
                        raise InputError(f"{first[0].name!r} and {file.name!r} do not have the same columns")
            yield batch


def _file(path: PathLike, exact: bool) -> Iterator[pd.DataFrame]:
    with opened(path) as source:
        if source.kind == "parquet":
            yield from read_parquet(source.stream, exact)
        elif source.kind == "json":
            for batch in read_records(source.text(), exact):
                check_names(list(batch.columns))
                yield batch
        else:
            yield from _tidied(
                read_workbook(source.stream) if source.kind == "workbook" else read_delimited(source.text(), exact)
            )


def _tidied(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """A sheet's rows, without the empty ones, or a total at the foot."""
    held = None
    for batch in map(_without_empty_rows, batches):
        if held is None or len(batch):
            if held is not None:
                yield held
            held = batch
    if held is not None:
        yield held.iloc[:-1] if _ends_in_total(held) else held


def _without_empty_rows(batch: pd.DataFrame) -> pd.DataFrame:
    empty = np.arange(len(batch))
    # Numbers first: one full column of them ends the search at once.
    for place in np.argsort([dtype.kind == "O" for dtype in batch.dtypes], kind="stable"):
        column = batch.iloc[empty, place] if len(empty) < len(batch) else batch.iloc[:, place]
        is_blank = column.isna().to_numpy()
        if column.dtype.kind == "O":
            is_blank = is_blank | np.fromiter(
                (isinstance(cell, str) and not cell.strip(" \t`") for cell in column.tolist()), bool
            )
        if not len(empty := empty[is_blank]):
            return batch
    return batch.drop(index=batch.index[empty])


def _ends_in_total(batch: pd.DataFrame) -> bool:
    if len(batch) < 3 or batch.shape[1] < 2:
        return False
    for place, cell in enumerate(batch.iloc[-1, :2]):
        if isinstance(cell, str) and _TOTAL.fullmatch(cell):
            return bool((batch.iloc[:, place] == cell).sum() == 1)
    return False
