"""Detection and tracing over a folder of files, with the result that one process would give."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..detection.column_pairs import ColumnPairs
from ..detection.config import DEFAULT_ALPHA
from ..detection.detector import Detector
from ..detection.recipients import Recipients, require_recipients
from ..detection.releases import ReleaseNames
from ..detection.result import Detection, Match
from ..errors import refusing_key_text
from ..files.catalog import TableSource
from ..files.sources import PathLike, naming
from ..key import Key
from ..methods.method import Method
from ..support.arguments import ColumnNames, whole_number
from ..support.devices import CPU
from ..tables.samples import SamplesBuilder, TableSamples
from .folder import shared_folder
from .stages import Stages, stages

# A worker or the driver merges so many samples at once. More take fewer rounds, and more memory.
FAN_IN = 4

Read = tuple[TableSamples | None, dict[str, str]]
"""What has been read of a table, and the files of it that were skipped."""


@refusing_key_text
def detect(
    folder: PathLike,
    key: Key,
    *,
    record: PathLike | None = None,
    release: ReleaseNames = None,
    recipients: Recipients | None = None,
    reference: object = None,
    entity: ColumnNames = None,
    columns: ColumnPairs = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    workers: int | None = None,
) -> Detection:
    """As `rintaw_sampler.detect` on a folder, with the files of each table shared out among workers.

    Args:
        folder: a folder of one table's files, or of several tables, which every node can read.
        key: the key that the tables may have been marked with.
        record: as for `rintaw_sampler.detect`. It is read by the calling process alone.
        release: as for `rintaw_sampler.detect`.
        recipients: as for `rintaw_sampler.detect`.
        reference: as for `rintaw_sampler.detect`.
        entity: as for `rintaw_sampler.detect`.
        columns: as for `rintaw_sampler.detect`.
        alpha: the chance of a false accusation that is accepted.
        method: as for `rintaw_sampler.detect`.
        workers: how many read at once. By default there is one for each core.
    """
    workers = None if workers is None else whole_number(workers, "workers", least=1)
    detector = Detector.of(
        key,
        record=record,
        release=release,
        recipients=recipients,
        reference=reference,
        entity=entity,
        columns=columns,
        alpha=alpha,
        method=method,
        device=CPU,
    )
    root = shared_folder(folder)
    with ExitStack() as stack:
        cluster = cache(lambda: stack.enter_context(stages(key)))  # A folder that cannot be read needs none.
        return detector.detect(root, read=partial(_read_on_cluster, cluster, workers, detector.sequence_columns))


@refusing_key_text
def trace(folder: PathLike, key: Key, recipients: Recipients | None = None, **options: Any) -> list[Match]:
    """As `rintaw_sampler.trace` on a folder, with the files of each table shared out among workers.

    Args:
        folder: as for `detect`.
        key: the key that the tables may have been marked with.
        recipients: the names that copies were marked for. With `record=` they may be left out.
        **options: any other keywords of `detect`.
    """
    require_recipients(recipients, options.get("record"))
    return detect(folder, key, recipients=recipients, **options).recipients


def _read_on_cluster(
    cluster: Callable[[], Stages], workers: int | None, entity: Sequence[Hashable], table: Any, skipped: dict[str, str]
) -> TableSamples | None:
    """Each worker reads a run of files, and what they have read is merged in a tree."""
    if not isinstance(table, TableSource) or len(table.parts) < 2:
        return SamplesBuilder(CPU, entity, ()).read(table, skipped).samples()
    with naming(table.location):
        sizes = [Path(table.location, part).stat().st_size for part in table.parts]
    ray = cluster()
    workers = workers or max(1, ray.count("CPU"))
    runs = ray.of(_even_runs(table.parts, sizes, workers))
    read = ray.on_tasks(runs, partial(_read_run, table, entity), 1, workers)
    while read.count() > FAN_IN:
        read = ray.on_tasks(read, _merged, FAN_IN, workers)
    samples, broken = _merged(None, list(ray.results(read)))
    skipped |= broken
    return samples


def _even_runs(files: Sequence[Path], sizes: Sequence[int], count: int) -> list[list[Path]]:
    """At most `count` runs of about equal size, in order: of two rows that hash alike, the first is tested."""
    weights = np.array(sizes) + 1.0
    middles = (weights.cumsum() - weights / 2) / weights.sum()
    runs: dict[int, list[Path]] = {}
    for file, middle in zip(files, middles, strict=True):
        runs.setdefault(int(middle * count), []).append(file)
    return list(runs.values())


def _read_run(table: TableSource, entity: Sequence[Hashable], _: Key, runs: list[list[Path]]) -> Read:
    skipped: dict[str, str] = {}
    return SamplesBuilder(CPU, entity, ()).read(replace(table, parts=tuple(runs[0])), skipped).samples(), skipped


def _merged(_: Key | None, reads: list[Read]) -> Read:
    builder = SamplesBuilder(CPU, (), ())
    skipped: dict[str, str] = {}
    for samples, broken in reads:
        skipped |= broken
        if samples is not None:
            builder.add(samples)
    return builder.samples(), skipped
