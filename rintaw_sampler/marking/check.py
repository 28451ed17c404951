"""Puts marked entities to the detector before they are handed out, so that none is returned and then not found."""

import math
import sys
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..detection.config import DEFAULT_ALPHA
from ..detection.detector import Detector
from ..detection.keyed_readings import CONCLUSIVE, without_identifiers
from ..detection.recipients import hashed_names
from ..errors import InputError, TooLittleVariety
from ..format.keyed import keyed
from ..format.polarity import polarity_signs, table_polarity
from ..format.values import normal_name
from ..methods.layered_tests import attainable_z, rank_z
from ..support.devices import CPU
from ..support.torch_settings import own_settings
from ..tables.batch import Batch, Table
from ..tables.cells import read_cells
from ..tables.columns import columns_of
from ..tables.sample import Sample
from .marker import Marker
from .run import MIN_DETECTABLE, SHARED_RUN_SIZE, Columns, Run, Unchecked

SAFE_P = DEFAULT_ALPHA / 10  # This leaves a margin for saving the rows in a file.
CONCLUSIVE_Z = 9.0  # One test with this z is conclusive, even if it has a thousandth of alpha.
# A generator with this many distinct rows for each row of a call can miss the check only by bad luck.
AMPLE_VARIETY = 10
HOPELESS_Z = 4.0  # A run that can score no more than this is refused at its first batch, and not at its last.


def check(marker: Marker, run: Run, batch: Batch, *, last: bool) -> None:
    """Takes note of finished entities, and raises TooLittleVariety once it is clear that their run would not be found.

    `last` says that they end their call.
    """
    noun = "rows" if batch.entities is None and batch.is_flat else "entities"
    if run.is_shared and last and len(batch):
        warn(f"Fewer than {MIN_DETECTABLE} marked {noun} may be too few to detect on their own.")
    if run.is_checked or not len(batch):
        return
    if run.unchecked is None:
        if (not run.is_shared or marker.has_passed(run)) and _best_z(marker, run) < HOPELESS_Z:
            raise _too_little_variety(marker, run, run.size, noun)
        run.unchecked = Unchecked(_doubted_forms(marker, run, batch))

    unchecked = run.unchecked
    if unchecked.forms:
        unchecked.add(batch)
        is_complete = unchecked.count >= run.size if run.is_shared else last
        if not (is_complete or unchecked.is_full):
            return
    run.is_checked, run.unchecked = True, None
    if run.is_shared and marker.has_passed(run):
        return  # Its rows have gone out, so a miss by bad luck could only stop a loop that is as good as it was.
    for without in unchecked.forms:
        if not _is_found(marker, run, unchecked.source(without), without, batch.sequences):
            marker.was_unlucky = marker.has_passed(run) or _has_ample_variety(marker, run)
            raise _too_little_variety(marker, run, unchecked.count, noun)
    marker.least_passed = min(marker.least_passed, run.size)


def ignored_columns_hide_mark(marker: Marker, run: Run, kept: Batch) -> bool:
    """Whether the entities are found without the ignored columns, and missed if those stay in the file."""
    excerpt = _excerpt(kept)
    unscored = (*marker.config.ignore, *kept.sequences)  # The quick test does not set ids aside, as `detect` does.
    return _is_conclusive(marker, run, excerpt, unscored) and not _is_conclusive(marker, run, excerpt, ())


def warn(message: str) -> None:
    """Warns at the line of the user's own code."""
    package, frame, level = __name__.split(".")[0], sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").split(".")[0] == package:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _has_ample_variety(marker: Marker, run: Run) -> bool:
    strength = marker.strength
    return not run.is_shared and strength is not None and strength.variety >= AMPLE_VARIETY * run.size


def _doubted_forms(marker: Marker, run: Run, first: Batch) -> list[Columns]:
    """The ways to release a run, each as the columns left out, in which an excerpt does not already show the mark."""
    ignore = marker.config.ignore
    if run.is_shared:  # Small pools get no second mark for the ignored columns.
        return [ignore]
    excerpt = _excerpt(first)
    return [without for without in dict.fromkeys([ignore, ()]) if not _is_conclusive(marker, run, excerpt, without)]


def _excerpt(batch: Batch) -> Batch:
    """As many entities as a run of small calls has, evenly spread, or all if they are few or refer to each other."""
    stride = len(batch) // SHARED_RUN_SIZE
    are_linked = batch.entities is not None and bool(batch.entities.layout.crossing)
    return batch if stride < 2 or are_linked else batch.take(np.arange(0, len(batch), stride))


def _is_conclusive(marker: Marker, run: Run, batch: Batch, without: Columns) -> bool:
    """Whether these entities show the mark beyond doubt."""
    try:
        source = batch.tables if len(batch.tables) > 1 else _as_written(batch.tables[batch.root], without)
        if isinstance(source, Sample) and _ranks_are_conclusive(marker, run, source):
            return True
        return _p_value(marker, source, without, CONCLUSIVE, max_variants=1) <= CONCLUSIVE
    except InputError:
        if without or not marker.config.ignore:
            raise
        return True  # No detector can read one of the ignored columns, so it will have to be dropped anyway.


def _ranks_are_conclusive(marker: Marker, run: Run, sample: Sample) -> bool:
    """Whether the detector's test of the rank layer is enough by itself. It takes a quarter of the time of them all."""
    if marker.latest is None or marker.strength is None:
        return False
    expected_z = marker.strength.rank_layer * attainable_z(len(sample.cells), marker.config.method.candidates)
    if expected_z < CONCLUSIVE_Z:
        return False
    with own_settings(sample.cells.codes.numel()):
        rows = keyed(sample.cells, marker.key)
        scored = without_identifiers(rows)
        rows = rows if scored is rows else scored.distinct()
        polarity = table_polarity(run.polarity, has_steady_seeds=bool(marker.latest.scorer.steady_groups))
        return rank_z(rows, run.signs * polarity_signs(polarity, CPU)) >= CONCLUSIVE_Z


def _as_written(table: Table, without: Columns) -> Sample:
    """A table's cells, without the other ways in which a detector would try to read them."""
    unwanted = set(map(normal_name, without))
    columns = [column for column in columns_of(table) if normal_name(column.name) not in unwanted]
    with own_settings(math.prod(table.shape)):
        return Sample(read_cells(table, CPU, columns).distinct(), *table.shape)


def _is_found(marker: Marker, run: Run, source: object, without: Columns, sequences: Sequence[Hashable]) -> bool:
    """Whether `detect` finds the run. Warns if it then needs an argument that the user may not think of."""

    def shows_mark(**evidence: Any) -> bool:
        return _p_value(marker, source, without, SAFE_P, **evidence) <= SAFE_P

    if shows_mark() or (run.parts and shows_mark(parts=run.parts, entity=sequences)):
        return True
    if sequences and shows_mark(entity=sequences):
        given = sequences[0] if len(sequences) == 1 else list(sequences)
        warn(f"These sequences are found only in their order, and with detect(..., entity={given!r}).")
        return True
    if marker.config.method.needs_reference and marker.latest and shows_mark(reference=marker.reference):
        warn("These rows are found only with a reference. Keep some of the model's plain rows, or use Layered().")
        return True
    return False


def _p_value(marker: Marker, source: object, without: Columns, stop_below: float, **evidence: Any) -> float:
    """As `detect` would give with the recipient's name, and with no method unless it needs one."""
    config = marker.config
    names = {} if config.recipient is None else hashed_names([config.recipient])
    method = config.method if config.method.needs_reference else None
    detector = Detector(marker.key, names=names, method=method, device=CPU, **evidence)
    return detector.p_value(source, without=without, stop_below=stop_below)


def _best_z(marker: Marker, run: Run) -> float:
    """About the most that a run of single rows could score."""
    strength = marker.strength
    if strength is None:
        return math.inf
    if marker.record is not None:  # Each distinct row of each pool has a noise sign, and one pool must show the mark.
        return math.sqrt(strength.variety)
    squared_weight = strength.seed_layer**2 + strength.rank_layer**2
    return math.sqrt(marker.config.method.candidates * run.size * squared_weight)


def _too_little_variety(marker: Marker, run: Run, count: int, noun: str) -> TooLittleVariety:
    sentences = [f"The generator has too little variety: the mark on these {count:,} {noun} would not be found."]
    if marker.strength is not None:
        sentences.append(f"It has about {marker.strength.variety:,.0f} distinct rows.")
    else:
        sentences += ["An entity is one choice however many rows it has, so ask for more."] * (noun == "entities")
    if marker.record is not None:
        sentences.append("Add columns or finer values, or ignore fewer columns: even the record is not enough.")
    else:
        sentences.append(
            "Add columns or finer values, ignore fewer columns, keep a record with record=, or accept more error in"
            " the data's statistics, as with Layered(distortion=2)."
        )
    sentences.append("Identifiers do not count.")
    if run.release_rows > run.size:
        sentences.append("Or make the job's shards larger, since each must be found on its own.")
    if marker.config.stratify:
        sentences.append("Or stratify by coarser columns.")
    return TooLittleVariety(" ".join(sentences))
