"""`locate`: which rows of a table come from a release."""

import os
import warnings
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..errors import InputError, refusing_key_text
from ..files import read_table
from ..files.sources import PathLike
from ..key import Key
from ..matching.alignment import Alignment, BestMatches
from ..record.released import Released
from ..support.arguments import ColumnNames, require_number
from ..support.devices import CPU
from ..tables.containers import as_frame, concat
from ..tables.entities.entities import ONLY_TABLE
from ..tables.sample import SampleBuilder
from ..tables.samples import sequence_ids
from ..tables.sets import suspect_tables
from .conclusion import merged
from .config import DEFAULT_ALPHA, DetectConfig
from .foreign_parts import require_own_parts
from .naming import DEFAULT_FDR, name_rows, with_released_rows
from .search import Search, TableFinding

MIN_FDR = 1e-6
BATCH_ROWS = 8192
PROGRESS_DELAY = 2.0  # This is in seconds.

NOT_FOUND = "No row is named, because the mark was not found."
NO_RATE = (
    "The mark was found, but no row can be named at this false discovery rate. The rows or entities that match released"
    " ones are too few, or the model drew them so often that any table could hold them."
)


@refusing_key_text
def locate(
    table: object,
    key: Key,
    record: PathLike,
    *,
    fdr: float = DEFAULT_FDR,
    alpha: float = DEFAULT_ALPHA,
    entity: ColumnNames = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Names the rows of a table that come from a recorded release, even if they were edited.

    No row is named unless `detect` finds the mark.

    Args:
        table: as for `detect`. It is held in memory. A set of tables gives one result, indexed by table and row.
        key: the key of the release.
        record: the folder that was given as `record=` at release.
        fdr: the false discovery rate. Of the released rows or entities that are named, at most this share is expected
            to have had no part in the table.
        alpha: the threshold at which the mark must be found, as for `detect`.
        entity: the column that names each row's sequence, if that is no longer the one in the record.
        progress: whether to show a bar. By default, a long job in a terminal has one.

    Returns:
        A row for each of the table's, under its index. `ours` says whether it is named, `recipient` whose copy it
        comes from if they are traced, and `released_row` where its source stands in `released_rows(record)`. The
        source's cells follow, in columns such as `released age`. If no row is named, `attrs["note"]` says why.
        `attrs["skipped"]` lists whatever could not be read.
    """
    require_number("fdr", fdr, MIN_FDR, 0.5)
    config = DetectConfig.of(key, record=record, alpha=alpha, entity=entity, device=CPU)
    assert config.record is not None
    require_own_parts(config.record, key)
    frames, skipped = _read(table)
    search = Search(config, frames.get(ONLY_TABLE, frames))
    searched = list(search.tables())
    finding = merged([*(each.finding for each in searched), search.joint()])
    is_found = finding.p_value <= alpha

    # A table that has no rows, or is the only one in a dict, is not searched under its name.
    by_name = {each.name: each for each in searched} if len(frames) > 1 else dict.fromkeys(frames, searched[0])
    located = {}
    for name, frame in frames.items():
        sources = []
        if is_found and name in by_name:
            sources = list(_sources(config, frame, by_name[name], list(finding.named), fdr, progress))
        located[name] = _result(frame, sources)
    result = next(iter(located.values())) if len(located) == 1 else pd.concat(_with_rows(located), names=["table"])

    note = None if result["ours"].any() else NO_RATE if is_found else NOT_FOUND
    if note == NO_RATE:
        warnings.warn(note, stacklevel=3)
    result.attrs = {"note": note, "skipped": skipped | search.skipped}
    return result


def _with_rows(tables: dict[Hashable, pd.DataFrame]) -> dict[Hashable, pd.DataFrame]:
    return {name: table for name, table in tables.items() if len(table)}


def _read(source: object) -> tuple[dict[Hashable, pd.DataFrame], dict[str, str]]:
    """The tables that can be read, and what is skipped."""
    suspect, frames = suspect_tables(source), {}
    skipped = dict(suspect.skipped)
    for name, table in suspect.tables.items():
        try:
            frames[name] = as_frame(read_table(table) if isinstance(table, str | os.PathLike) else table)
        except InputError as error:
            skipped[str(name)] = str(error)
            if not frames and name == list(suspect.tables)[-1]:
                raise
    return frames, skipped


def _sources(
    config: DetectConfig, frame: pd.DataFrame, table: TableFinding, traced: list[str], fdr: float, progress: bool | None
) -> Iterator[pd.DataFrame]:
    """The released rows behind the rows that are named, indexed by the positions of the latter."""
    assert config.record is not None
    released = Released(config.record)
    sequences = sequence_ids(frame, config.sequence_columns)
    is_named = np.zeros(len(frame), bool)
    for alignment in table.alignments:
        candidates = alignment.candidates
        named = name_rows(candidates, _matches(config, alignment, table, frame, progress), sequences, traced, fdr)
        named = with_released_rows(named[~is_named[named.index]], candidates, released)
        is_named[named.index] = True
        for part, rows in named.groupby("part"):
            cells = released.cells(candidates.parts[part], rows["place"].to_numpy())
            yield rows[["recipient", "released_row"]].join(cells.set_axis(rows.index).add_prefix("released "))


def _matches(
    config: DetectConfig, alignment: Alignment, table: TableFinding, frame: pd.DataFrame, progress: bool | None
) -> BestMatches:
    """The best match of every row, with the table read in the way that was aligned."""
    way = next((name for name, cells in table.samples.rows.others.items() if cells is alignment.cells), "")
    if alignment.matcher is None:  # The few rows that were changed did not matter to the test, but they do here.
        alignment = replace(alignment, unchanged=1.0)
    starts = range(0, len(frame), BATCH_ROWS)
    hidden = None if progress is None else not progress
    delay = 0 if progress else PROGRESS_DELAY
    reader, batches = SampleBuilder(CPU, config.sequence_columns), []
    for start in tqdm(starts, "Matching", unit=" rows", unit_scale=BATCH_ROWS, disable=hidden, delay=delay):
        sample = reader.every_row(frame.iloc[start : start + BATCH_ROWS], {})
        batches.append(alignment.best_matches_of(sample.others.get(way, sample.cells)))
    return BestMatches(*map(np.concatenate, zip(*batches, strict=True)))


def _result(frame: pd.DataFrame, sources: list[pd.DataFrame]) -> pd.DataFrame:
    found = concat(sources) if sources else pd.DataFrame(columns=["recipient", "released_row"], index=np.arange(0))
    positions = pd.RangeIndex(len(frame))
    if len(found) < len(frame):  # Plain integers would become floats beside the rows that have no source.
        whole = [name for name, dtype in found.dtypes.items() if isinstance(dtype, np.dtype) and dtype.kind in "iu"]
        found = found.assign(**{name: found[name].convert_dtypes() for name in whole})
    result = pd.DataFrame({"ours": positions.isin(found.index)}).join(found)
    recipients = result["recipient"].astype(object)
    result = result.assign(recipient=recipients.where(recipients.notna(), None))
    return result.astype({"released_row": "Int64"}).set_axis(frame.index)
