"""Generating a large job as shards of Parquet, which can be interrupted and resumed."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Literal

import torch
from blake3 import blake3
from tqdm import tqdm

from ..errors import InputError, refusing_key_text
from ..files import write_batches
from ..files.sources import PathLike
from ..key import Key
from ..marking.config import MarkConfig
from ..methods.layered import Layered
from ..methods.paper import Paper
from ..sampling.sampler import WatermarkedSampler
from ..support.arguments import ColumnNames, require_number, whole_number
from ..tables.containers import as_frame
from . import schemas
from .folder import Folder, Manifest
from .models import SINGLE_ROWS_ONLY, Recipe
from .runtime import ClusterError, import_ray
from .stages import Stages, stages

# By default a job has SHARDS shards, within these sizes. Smaller shards lose less to a failure and share out more
# evenly; larger ones make fewer files.
SHARDS, FEWEST_ROWS, MOST_ROWS = 100, 50_000, 1_000_000
MOST_SHARDS = 100_000  # the driver holds a little for each
ATTEMPTS = 4  # at one shard in one call. Ray would restart a model that always crashes without end.


@dataclass(frozen=True)
class Shards:
    """A finished job.

    Attributes:
        folder: where it is.
        files: its Parquet files, in the order of their rows.
        rows: how many rows they hold.
        written: how many of the files this call wrote. The others were there already.
    """

    folder: Path
    files: tuple[Path, ...] = field(repr=False)
    rows: int
    written: int


@refusing_key_text
def sample(
    model: object,
    key: Key,
    rows: int,
    folder: PathLike,
    *,
    shard_rows: int | None = None,
    first_row: int = 0,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    method: Layered | Paper | None = None,
    batch_size: int | None = None,
    ignore: ColumnNames = (),
    stratify: ColumnNames = (),
    entity: Literal[False] | None = None,
    recipient: str | None = None,
    release: str | None = None,
    record: PathLike | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    fast: bool = True,
) -> Shards:
    """Writes marked rows to a folder of Parquet files. The same call resumes a job that was interrupted.

    Args:
        model: what `WatermarkedSampler` takes; or a model's file or folder, or `module:object`, for workers to load.
        key: the secret that detection will need.
        rows: how many marked rows to write.
        folder: new or empty, and at the same path on every node.
        shard_rows: the rows in each file. By default a hundredth of the job, from 50,000 to a million.
        first_row: the number of the first row, from which an SDV model's keys are made. It lets a job follow another.
        workers: how many copies of the model run at once. By default one a GPU, or with no GPUs one a core.
        gpus_per_worker: by default 1 if the cluster has GPUs. With 0.5, two workers share one.
        method: `Layered()` unless given.
        batch_size: the most rows to ask of the model in one call.
        ignore: columns to leave out of the score, because they will be dropped or replaced.
        stratify: columns whose values keep their shares.
        entity: False says that rows which look like sequences stand alone. A job cannot keep sequences whole.
        recipient: a name that `trace` can later find in the rows.
        release: the name of this release, as for a sampler.
        record: as for a sampler. It too must be at the same path on every node, and lie outside `folder`.
        seed: makes the job repeatable. Without it, no two jobs are alike.
        progress: whether to show a bar. By default, a terminal has one.
        fast: False draws candidates by the model's own code alone.
    """
    rows, first_row = whole_number(rows, "rows", least=1), whole_number(first_row, "first_row")
    if shard_rows is None:
        shard_rows = min(MOST_ROWS, max(FEWEST_ROWS, -(-rows // SHARDS)))
    shard_rows = whole_number(shard_rows, "shard_rows", least=1)
    if rows > shard_rows * MOST_SHARDS:
        raise InputError(f"A job has at most {MOST_SHARDS:,} shards. Raise shard_rows.")
    workers = None if workers is None else whole_number(workers, "workers", least=1)
    if gpus_per_worker is not None:
        require_number("gpus_per_worker", gpus_per_worker, 0, 1)
    config = MarkConfig.of(
        method=method,
        batch_size=batch_size,
        ignore=ignore,
        stratify=stratify,
        entity=entity,
        recipient=recipient,
        release=release,
        record=record,
        seed=seed,
    )
    if config.schema is not None:
        raise InputError(SINGLE_ROWS_ONLY)
    job = Folder(folder)
    if config.record is not None and Path(config.record).resolve().is_relative_to(job.path.resolve()):
        raise InputError("The record holds unmarked rows and is private. Keep it outside the folder of the release.")
    recipe = Recipe.of(model, config, fast=fast)
    import_ray()

    # The driver tries the model first, so that most faults show before a cluster is used.
    adapter = recipe.load("cpu")
    if adapter.entities():
        raise InputError(SINGLE_ROWS_ONLY)
    recipe.sampler(adapter, key)
    if seed is None:
        seed = found.seed if (found := job.begun()) else secrets.randbits(63)
    last_row = first_row + rows - 1
    opening = recipe.opening(adapter, _private_seed(config.marking_key(key), seed), last_row)
    manifest = job.start(
        Manifest(
            key=config.marking_key(key).fingerprint,
            model=recipe.identities(adapter),
            rows=rows,
            shard_rows=shard_rows,
            first_row=first_row,
            method=repr(config.method),
            fast=bool(fast),
            ignore=sorted(map(str, config.ignore)),
            recipient=None if config.recipient is None else _keyed(key, "recipient", config.recipient).hex(),
            seed=int(seed),
            stratify=sorted(map(str, config.stratify)),
            record=None if config.record is None else _keyed(key, "record", config.record).hex(),
        )
    )
    del adapter

    missing = job.missing(manifest)
    files = [job.path / name for name in manifest.shards()]
    with ExitStack() as stack:
        cluster = cache(lambda: stack.enter_context(stages(key)))  # a finished job needs none
        if missing:
            job.reopen()
            job.claim(opening, last_row)
            ray = cluster()
            workers, gpus = _pool(ray, workers, gpus_per_worker)
            writer = _Writer(recipe, job, manifest, ATTEMPTS, on_gpu=gpus > 0)
            written = ray.on_workers(ray.of(missing), writer, min(workers, len(missing)), gpus)
            hidden = None if progress is None else not progress
            for _ in tqdm(ray.results(written), "Sampling", len(missing), unit=" shards", disable=hidden):
                pass
            if lost := job.missing(manifest):
                raise ClusterError(f"{lost[0][0]} was written, but is not in {job.path}. Call again to resume.")
        _unify(files, cluster)
    job.finish()
    return Shards(job.path, tuple(files), rows, len(missing))


@dataclass
class _Writer:
    """Writes a shard. It loads the model at its first, on the worker."""

    recipe: Recipe
    job: Folder
    manifest: Manifest
    attempts: int
    on_gpu: bool
    sampler: WatermarkedSampler | None = None

    def __call__(self, key: Key, shards: list[tuple[str, range]]) -> None:
        [(name, rows)] = shards
        self.job.require(self.manifest)
        if (self.job.path / name).exists():  # a worker can die between writing a shard and saying so
            return
        if self.job.count_attempt(name) > self.attempts:
            raise ClusterError(
                f"A worker died each time it tried {name}. If it ran out of memory, call again with a smaller"
                " batch_size or fewer workers."
            )
        if self.sampler is None:
            config = self.recipe.config
            config.open_record(key)  # A node that lacks the driver's record must not begin one of its own.
            device = "cuda" if self.on_gpu and torch.cuda.is_available() else "cpu"
            adapter, seed = self.recipe.load(device), _private_seed(config.marking_key(key), self.manifest.seed)
            self.job.claim(self.recipe.opening(adapter, seed, rows.start), rows.start)
            self.sampler = self.recipe.sampler(adapter, key, device=device, seed=seed, progress=False)
        self.sampler.start_shard(rows.start, job=self.manifest.numbers)
        write_batches(self.job.path / name, map(as_frame, self.sampler.iter_batches(len(rows))))


def _pool(ray: Stages, workers: int | None, gpus: float | None) -> tuple[int, float]:
    """How many workers, and how much of a GPU for each."""
    gpus = min(1, ray.count("GPU")) if gpus is None else gpus
    room = min(ray.count("CPU"), int(ray.count("GPU") / gpus)) if gpus else ray.count("CPU")
    if ray.may_grow():
        return workers or max(1, room), gpus
    if not room:
        raise ClusterError(f"The cluster has no {'GPU' if ray.count('CPU') else 'core'} for a worker to run on.")
    return min(workers or room, room), gpus


def _unify(files: list[Path], cluster: Callable[[], Stages]) -> None:
    """Rewrite the shards, if there are any, whose types are narrower than another's."""
    found = {file: schemas.schema_of(file) for file in files}
    if all(schema.equals(found[files[0]]) for schema in found.values()):
        return
    schemas.require_same_columns(found)
    ray = cluster()
    workers = max(1, ray.count("CPU"))
    ends = ray.results(ray.on_tasks(ray.of(files), schemas.extremes, 1, workers))
    common = schemas.common_schema(ends, list(found.values()))
    narrow = [file for file, schema in found.items() if not schema.equals(common)]
    list(ray.results(ray.on_tasks(ray.of(narrow), partial(schemas.recast, common), 1, workers)))


def _private_seed(key: Key, seed: int) -> int:
    """The manifest's seed is public, and with the model it must not give away the candidates that lost."""
    return int.from_bytes(_keyed(key, "seed", str(seed)))


def _keyed(key: Key, use: str, text: str) -> bytes:
    return blake3(text.encode(errors="replace"), key=key.subkey(f"cluster {use}")).digest(16)
