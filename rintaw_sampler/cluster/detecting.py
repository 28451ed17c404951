"""Detection and tracing over a folder of files, with the result that one process would give."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..detection.detector import DEFAULT_ALPHA, Detector
from ..detection.recipients import Recipients, require_recipients
from ..detection.record_detector import RecordDetector
from ..detection.result import Detection, Match
from ..errors import InputError, refusing_key_text
from ..files.catalog import TableSource, only_table
from ..files.sources import PathLike, naming
from ..key import Key
from ..methods.method import Method
from ..support.arguments import whole_number
from ..tables.sample import Sample, SampleBuilder
from .folder import shared_folder
from .stages import stages

FAN_IN = 4  # samples merged at once, by a worker or the driver. More take fewer rounds, and more memory.


@refusing_key_text
def detect(
    folder: PathLike,
    key: Key,
    *,
    record: PathLike | None = None,
    recipients: Recipients | None = None,
    reference: object = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    workers: int | None = None,
) -> Detection:
    """As `rintaw_sampler.detect` on a folder, with the files shared out among `workers`: by default, one a core.

    A record is read by the calling process alone.
    """
    detector = Detector.of(key, recipients=recipients, reference=reference, alpha=alpha, method=method, device="cpu")
    detector = detector if record is None else RecordDetector.around(detector, record)
    return detector.judge(_read_sample(folder, key, workers))


@refusing_key_text
def trace(
    folder: PathLike,
    key: Key,
    recipients: Recipients,
    *,
    record: PathLike | None = None,
    reference: object = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    workers: int | None = None,
) -> list[Match]:
    """As `rintaw_sampler.trace` on a folder, with the files shared out among `workers`: by default, one a core."""
    names = require_recipients(recipients)
    found = detect(
        folder, key, record=record, recipients=names, reference=reference, alpha=alpha, method=method, workers=workers
    )
    return found.recipients


def _read_sample(folder: PathLike, key: Key, workers: int | None) -> Sample:
    """Each worker reads a run of files to one sample, and the samples are merged in a tree."""
    workers = None if workers is None else whole_number(workers, "workers", least=1)
    table = only_table(root := shared_folder(folder))
    with naming(folder):
        sizes = [(root / part).stat().st_size for part in table.parts]
    with stages(key) as ray:
        workers = workers or max(1, ray.count("CPU"))
        runs = _even_runs(table.parts, sizes, workers) or [[]]
        samples = ray.on_tasks(ray.of(runs), partial(_read_run, table), 1, workers)
        while samples.count() > FAN_IN:
            samples = ray.on_tasks(samples, _merged, FAN_IN, workers)
        sample = _merged(key, list(ray.results(samples)))
    if sample is None:
        raise InputError("The table is empty: it has no rows.")
    return sample


def _even_runs(files: Sequence[Path], sizes: Sequence[int], count: int) -> list[list[Path]]:
    """At most `count` runs of about equal size, in order: of two rows that hash alike, the first is tested."""
    weights = np.array(sizes) + 1.0
    middles = (weights.cumsum() - weights / 2) / weights.sum()
    runs: dict[int, list[Path]] = {}
    for file, middle in zip(files, middles, strict=True):
        runs.setdefault(int(middle * count), []).append(file)
    return list(runs.values())


def _read_run(table: TableSource, _: Key, runs: list[list[Path]]) -> Sample | None:
    builder = SampleBuilder("cpu")
    builder.read(replace(table, parts=tuple(runs[0])))
    return builder.sample() if builder.rows else None


def _merged(_: Key, samples: list[Sample | None]) -> Sample | None:
    builder = SampleBuilder()
    for sample in filter(None, samples):
        builder.add(sample)
    return builder.sample() if builder.rows else None
