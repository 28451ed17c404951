"""Reads any table as batches of rows with the same columns."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError, refusing_key_text
from ..format.values import normal_name
from .catalog import TableSource, only_table
from .columns import UNTYPED, typed
from .folders import partitions
from .formats import read_source
from .guesses import Guess
from .sources import PathLike, naming, opened

AS_WRITTEN = "as written"
_INDEX = re.compile(r"\s*|__index_level_\d+__|__null_dask_index__")
_INDEX_SAVED_AGAIN = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1")

Guessed = Iterator[tuple[pd.DataFrame, list[Guess]]]


@refusing_key_text
def read_batches(path: PathLike, *, exact: bool = False) -> Iterator[pd.DataFrame]:
    """The rows of a file, a folder of parts, a database's only table, or standard input ("-"), in bounded memory.

    With exact, nothing is guessed: every column is kept, and every cell keeps its spelling, such as 007 and 1.50.
    """
    for batch, guesses in _batches(only_table(path), exact):
        yield _typed(batch) if exact else _likeliest(batch, guesses)


@refusing_key_text
def read_table(path: PathLike, *, exact: bool = False) -> pd.DataFrame:
    """All that `read_batches` gives, as one table."""
    batches = [rows if exact else _likeliest(rows, guesses) for rows, guesses in _batches(only_table(path), exact)]
    if len(batches) > 1:
        columns = {name: _joined([batch[name] for batch in batches]) for name in batches[0]}
        batches = [pd.DataFrame(columns, copy=False)]
    return _typed(batches[0]) if exact else batches[0]


def read_every_way(
    path: PathLike, skipped: dict[str, str] | None = None
) -> Iterator[tuple[pd.DataFrame, dict[str, pd.DataFrame]]]:
    """Each batch of `read_batches`, and by name the other ways in which it may have been meant.

    With `skipped`, a file of a folder's table that breaks is noted there, and the other files are still read.
    """
    source = only_table(path)
    for batch, guesses in _batches(source, False, skipped):
        rows = _likeliest(batch, guesses)
        others = {guess.name: guess.apply(rows) for guess in guesses if not guess.is_likely}
        if rows is not batch:
            others[AS_WRITTEN] = batch
        if source.partial_columns:
            others["the columns of every part"] = rows.drop(columns=list(source.partial_columns), errors="ignore")
        yield rows, others


def saved_index(rows: pd.DataFrame) -> list[Hashable]:
    """The columns that only label rows, and so are never scored. A generator's imitation of an index has repeats."""

    def is_index(name: Hashable, place: int) -> bool:
        if place < 3 and _INDEX_SAVED_AGAIN.fullmatch(str(name)):
            return bool((cells := rows[name].astype(str)).is_unique and cells.str.isdigit().all())
        return _INDEX.fullmatch(str(name)) is not None

    index = [name for place, name in enumerate(rows.columns) if is_index(name, place)]
    return index if len(index) < rows.shape[1] else []


def _likeliest(batch: pd.DataFrame, guesses: Iterable[Guess]) -> pd.DataFrame:
    return reduce(lambda rows, guess: guess.apply(rows) if guess.is_likely else rows, guesses, batch)


def _joined(parts: list[pd.Series]) -> pd.Series:
    if len({str(part.dtype) for part in parts}) > 1:  # pandas would round large integers to floats.
        parts = [part.astype(object) for part in parts]
    return pd.concat(parts)


def _typed(batch: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: typed(column) for name, column in batch.items()}, batch.index, copy=False)


def _batches(source: TableSource, exact: bool, skipped: dict[str, str] | None = None) -> Guessed:
    """At least one batch, numbered through, with the columns of the first."""
    names, empty, rows = None, pd.DataFrame(), 0
    batches = _parts(source, exact, skipped) if source.parts else _file(source.location, source.table, exact)
    for batch, guesses in batches:
        if not len(batch):
            empty = batch
            continue
        if names is None:
            names = batch.columns if exact else batch.columns.drop(saved_index(batch))
        if not batch.columns.equals(names):
            # JSON may leave out missing cells. A field that first shows this late is nearly all missing.
            if exact and len(late := batch.columns.difference(names, sort=False)):
                with naming(source):
                    raise InputError(f"column {late[0]!r} first appears after row {rows:,}; put it in the first row")
            batch = batch.reindex(columns=names)
        batch.index = pd.RangeIndex(rows, rows := rows + len(batch))
        yield batch, guesses
    if not rows:
        yield empty, []


def _parts(source: TableSource, exact: bool, skipped: dict[str, str] | None) -> Guessed:
    yield from chained({part.as_posix(): _part(source, part, exact) for part in source.parts}, skipped)


def chained[Batch](parts: Mapping[Any, Iterator[Batch]], skipped: dict[str, str] | None) -> Iterator[Batch]:
    """The batches of each part in turn. With `skipped`, a part that breaks is noted there, unless all of them do."""
    causes: dict[str, str] = {}
    for name, batches in parts.items():
        try:
            yield from batches
        except InputError as error:
            causes[str(name)] = str(error)
            if skipped is None or len(causes) == len(parts):
                raise
    if skipped is not None:
        skipped.update(causes)


def _part(source: TableSource, part: Path, exact: bool) -> Guessed:
    """One file of a folder's table, with the columns of all."""
    spelling = {normal_name(name): name for name in source.columns}
    for batch, guesses in _file(Path(source.location, part), None, exact):
        if list(batch.columns) == list(range(batch.shape[1])):  # no header
            batch.columns = list(source.columns[: batch.shape[1]])
        elif unknown := set(batch.columns) - set(source.columns):
            batch = batch.rename(columns={name: spelling.get(normal_name(name), name) for name in unknown})
        added = {name: value for name, value in partitions(part).items() if name not in batch}
        batch = batch.assign(**{name: pd.Series(value, batch.index, UNTYPED) for name, value in added.items()})
        names = list(dict.fromkeys([*source.columns, *batch.columns]))
        yield batch if list(batch.columns) == names else batch.reindex(columns=names), guesses


def _file(path: PathLike, table: str | None, exact: bool) -> Guessed:
    with opened(path) as source:
        yield from ((batch, source.guesses) for batch in read_source(source, table, exact))
