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
from ..matching.alignment import Alignment, BestMatches, JoinAlignment
from ..record.released import Released
from ..support.arguments import ColumnNames, require_number
from ..support.devices import CPU
from ..tables.containers import as_frame, concat
from ..tables.entities.entities import ONLY_TABLE
from ..tables.sample import SampleBuilder
from ..tables.samples import sequence_ids
from ..tables.sets import suspect_tables
from .column_pairs import ColumnPairs
from .conclusion import merged
from .config import DEFAULT_ALPHA, DetectConfig
from .foreign_parts import require_own_parts
from .naming import DEFAULT_FDR, name_rows, with_released_rows
from .releases import ReleaseNames
from .search import Search, TableFinding

MIN_FDR = 1e-6
BATCH_ROWS = 8192
PROGRESS_DELAY = 2.0  # This is in seconds.

_SOURCE_COLUMNS = ["release", "recipient", "released_row"]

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
    release: ReleaseNames = None,
    fdr: float = DEFAULT_FDR,
    alpha: float = DEFAULT_ALPHA,
    entity: ColumnNames = None,
    columns: ColumnPairs = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Names the rows of a table that come from a recorded release, even if they were edited.

    No row is named unless `detect` finds the mark.

    Args:
        table: as for `detect`. It is held in memory. A set of tables gives one result, indexed by table and row.
        key: the key that was given at release.
        record: the folder that was given as `record=` at release.
        release: as for `detect`.
        fdr: the false discovery rate. Of the released rows or entities that are named, at most this share is expected
            to have had no part in the table.
        alpha: the threshold at which the mark must be found, as for `detect`.
        entity: the column that names each row's sequence, if that is no longer the one in the record.
        columns: as for `detect`.
        progress: whether to show a bar. By default, a long job in a terminal has one.

    Returns:
        A row for each of the table's, under its index. `ours` says whether it is named, `recipient` whose copy it
        comes from if they are traced, and `released_row` where its source stands in `released_rows(record)`. The
        source's cells follow, in columns such as `released age`. If no row is named, `attrs["note"]` says why.
        `attrs["skipped"]` lists whatever could not be read. If the record has named releases, the column `release`
        says which, and `released_row` is a position in `released_rows(record, release=...)`.
    """
    require_number("fdr", fdr, MIN_FDR, 0.5)
    config = DetectConfig.of(
        key, record=record, release=release, alpha=alpha, entity=entity, columns=columns, device=CPU
    )
    for each in config.each_release:
        assert each.record is not None
        require_own_parts(each.record, each.key)
    frames, skipped = _read(table)
    search = Search(config, frames.get(ONLY_TABLE, frames))
    found = _found(search)
    is_found = bool(found)

    has_names = any(each.release is not None for each in config.each_release)
    located = {}
    for name, frame in frames.items():
        sources: list[pd.DataFrame] = []
        is_named = np.zeros(len(frame), bool)
        for searched, traced in found:
            if searched.name == name or len(frames) == 1:  # The only table in a dict is not searched under its name.
                sources += _sources(searched, frame, is_named, traced, fdr, progress)
        located[name] = _result(frame, sources).drop(columns=[] if has_names else "release")
    result = next(iter(located.values())) if len(located) == 1 else pd.concat(_with_rows(located), names=["table"])

    note = None if result["ours"].any() else NO_RATE if is_found else NOT_FOUND
    if note == NO_RATE:
        warnings.warn(note, stacklevel=3)
    result.attrs = {"note": note, "skipped": skipped | search.skipped}
    return result


def _found(search: Search) -> list[tuple[TableFinding, list[str]]]:
    """Each table's search for each release that was found, the strongest release first, with the names it traced."""
    searched = list(search.tables())
    findings = {
        config: merged([*(each.finding for each in searched if each.config is config), search.joint(config)])
        for config in search.config.each_release
    }
    found = [each for each in searched if findings[each.config].p_value <= each.config.alpha]
    found.sort(key=lambda each: findings[each.config].best, reverse=True)
    return [(each, list(findings[each.config].named)) for each in found]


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
    table: TableFinding, frame: pd.DataFrame, is_named: np.ndarray, traced: list[str], fdr: float, progress: bool | None
) -> Iterator[pd.DataFrame]:
    """The released rows behind the rows that are named, indexed by the positions of the latter.

    Rows that `is_named` flags are left out, and those that are named here are flagged in it.
    """
    config = table.config
    assert config.record is not None
    released = Released(config.record)
    sequences = sequence_ids(frame, config.sequence_columns)
    for alignment in table.alignments:
        candidates = alignment.candidates
        named = name_rows(candidates, _matches(config, alignment, table, frame, progress), sequences, traced, fdr)
        named = with_released_rows(named[~is_named[named.index]], candidates, released)
        is_named[named.index] = True
        for part, rows in named.groupby("part"):
            cells = released.cells(candidates.parts[part], rows["place"].to_numpy())
            rows = rows.assign(release=config.release)[_SOURCE_COLUMNS]
            yield rows.join(cells.set_axis(rows.index).add_prefix("released "))


def _matches(
    config: DetectConfig, alignment: Alignment, table: TableFinding, frame: pd.DataFrame, progress: bool | None
) -> BestMatches:
    """The best match of every row, with the table read in the way that was aligned."""
    way = next((name for name, cells in table.samples.rows.others.items() if cells is alignment.cells), "")
    step = BATCH_ROWS
    if isinstance(alignment, JoinAlignment):  # Each batch would read the record again.
        step = len(frame)
    elif alignment.matcher is None:  # The few rows that were changed did not matter to the test, but they do here.
        alignment = replace(alignment, unchanged=1.0)
    starts = range(0, len(frame), step)
    hidden = None if progress is None else not progress
    delay = 0 if progress else PROGRESS_DELAY
    reader, batches = SampleBuilder(CPU, config.sequence_columns), []
    for start in tqdm(starts, "Matching", unit=" rows", unit_scale=step, disable=hidden, delay=delay):
        sample = reader.every_row(frame.iloc[start : start + step], {})
        batches.append(alignment.best_matches_of(sample.others.get(way, sample.cells)))
    return BestMatches(*map(np.concatenate, zip(*batches, strict=True)))


def _result(frame: pd.DataFrame, sources: list[pd.DataFrame]) -> pd.DataFrame:
    found = concat(sources) if sources else pd.DataFrame(columns=_SOURCE_COLUMNS, index=np.arange(0))
    positions = pd.RangeIndex(len(frame))
    if len(found) < len(frame):  # Plain integers would become floats beside the rows that have no source.
        whole = [name for name, dtype in found.dtypes.items() if isinstance(dtype, np.dtype) and dtype.kind in "iu"]
        found = found.assign(**{name: found[name].convert_dtypes() for name in whole})
    result = pd.DataFrame({"ours": positions.isin(found.index)}).join(found)
    for name in ("release", "recipient"):
        result[name] = result[name].astype(object).where(result[name].notna(), None)
    return result.astype({"released_row": "Int64"}).set_axis(frame.index)
