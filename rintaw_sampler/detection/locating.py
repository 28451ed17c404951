"""`locate`: which rows of a table come from a release."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..errors import refusing_key_text
from ..files import read_table
from ..files.sources import PathLike
from ..key import Key
from ..matching.alignment import Alignment, BestMatches
from ..record.folder import Record
from ..record.released import Released
from ..support.arguments import require_number
from ..support.devices import CPU
from ..tables.cells import read_cells
from ..tables.containers import as_frame, concat
from ..tables.sample import read_sample
from ..tables.sets import named_tables
from .detector import Detector
from .naming import DEFAULT_FDR, Named, name_rows
from .record_detector import RecordDetector

BATCH_ROWS = 8192
PROGRESS_DELAY = 2.0  # seconds


@refusing_key_text
def locate(
    table: object, key: Key, record: PathLike, *, fdr: float = DEFAULT_FDR, progress: bool | None = None
) -> pd.DataFrame:
    """Names the rows of a table that come from a recorded release, even if they were edited.

    Args:
        table: as for `detect`. It is held in memory. A set of tables gives one result, indexed by table and row.
        fdr: the false discovery rate: of the rows that are named, about this share at most are not ours.
        progress: whether to show a bar. By default, a long job in a terminal has one.

    Returns:
        A row for each of the table's, under its index. `ours` says whether it is named, `recipient` whose copy it
        comes from, and `released_row` where its source stands in `released_rows(record)`. The source's cells follow,
        in columns such as `released age`.
    """
    require_number("fdr", fdr, 1e-6, 0.5)
    detector = RecordDetector.around(Detector(key), record)
    released = Released(Record(record))
    if len(tables := named_tables(table)) == 1:
        return _locate(table, detector, released, fdr, progress)
    located = {
        name: _locate(each, detector, released, fdr, progress, may_be_empty=True) for name, each in tables.items()
    }
    return pd.concat({name: rows for name, rows in located.items() if len(rows)} or located, names=["table"])


def _locate(
    table: object,
    detector: RecordDetector,
    released: Released,
    fdr: float,
    progress: bool | None,
    *,
    may_be_empty: bool = False,
) -> pd.DataFrame:
    frame = as_frame(read_table(table) if isinstance(table, str | os.PathLike) else table)
    if may_be_empty and frame.empty:
        return pd.DataFrame({"ours": np.zeros(0, bool)})
    finding = detector.search(read_sample(frame, CPU))
    traced, found = [name for name, _ in finding.recipients], finding.p_value <= detector.alpha

    ours, sources = np.zeros(len(frame), bool), []
    for alignment in finding.alignments:
        named = name_rows(alignment.candidates, _matches(alignment, frame, progress), fdr, traced, found)
        rows = np.flatnonzero(named.ours & ~ours)
        numbers = {part.path: released.numbers(part) for part in alignment.candidates.parts}
        if len(rows := rows[[numbers[named.parts[row].path][named.places[row]] >= 0 for row in rows]]):
            ours[rows] = True
            sources.append(_sources(released, named, rows))
    result = pd.DataFrame({"ours": ours}).join(
        concat(sources) if sources else pd.DataFrame(columns=["recipient", "released_row"], index=np.arange(0))
    )
    recipients = result["recipient"].astype(object)
    result = result.assign(recipient=recipients.where(recipients.notna(), None))
    return result.astype({"released_row": "Int64"}).set_axis(frame.index)


def _matches(alignment: Alignment, frame: pd.DataFrame, progress: bool | None) -> BestMatches:
    if alignment.matcher is None:  # the few rows that were changed did not matter to the test
        alignment = replace(alignment, unchanged=1.0)
    starts = range(0, len(frame), BATCH_ROWS)
    hidden = None if progress is None else not progress
    bar = tqdm(
        starts, "Matching", unit=" rows", unit_scale=BATCH_ROWS, disable=hidden, delay=0 if progress else PROGRESS_DELAY
    )
    batches = [alignment.best_matches_of(read_cells(frame.iloc[start : start + BATCH_ROWS], CPU)) for start in bar]
    return BestMatches(*map(np.concatenate, zip(*batches, strict=True)))


def _sources(released: Released, named: Named, rows: np.ndarray) -> pd.DataFrame:
    """The released rows behind these rows of the table, under their numbers."""
    frames = []
    for places in pd.Series(rows).groupby([part.path for part in named.parts[rows]]).indices.values():
        its = rows[places]
        part = named.parts[its[0]]
        cells = released.cells(part, named.places[its]).set_axis(its).add_prefix("released ")
        facts = {"recipient": named.recipients[its], "released_row": released.numbers(part)[named.places[its]]}
        frames.append(pd.DataFrame(facts, its).join(cells))
    return concat(frames)
