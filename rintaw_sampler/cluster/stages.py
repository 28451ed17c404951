"""Running a keyed function over items with Ray Data."""

import logging
import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from ..errors import RintawError
from ..key import Key
from .runtime import ClusterError, connected

_LOG_LEVELS = {
    "ray.data": logging.WARNING,
    "ray.data._internal.progress": logging.ERROR,  # it warns that its bars are off
    "ray.data.dataset": logging.ERROR,  # it warns of a hang while the last stage's workers are leaving
}
# Ray shows every GPU of a node to a worker that was given none, and a model would load onto the first.
_NO_GPUS = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"}}

Step = Callable[[Key, list[Any]], object]
"""Makes one result from the key and a few items. A RintawError that it raises is raised again in the driver."""


class Stages:
    """Maps steps over items in order. The driver holds only the results that it asks for."""

    def __init__(self, ray: Any, key: Key) -> None:
        self._ray = ray
        # A task's small result stays in the memory of the driver, which hands it to workers. With ray.put, or among a
        # stage's arguments, the key would be in the object store, which Ray spills to disk.
        self._key = ray.remote(num_cpus=0)(lambda key: key).remote(key)

    def count(self, resource: str) -> int:
        """How many of "CPU" or "GPU" the cluster has."""
        return int(self._ray.cluster_resources().get(resource, 0))

    def may_grow(self) -> bool:
        """Whether other machines could join."""
        return any(node["NodeManagerAddress"] not in ("127.0.0.1", "::1") for node in self._ray.nodes())

    def of(self, items: Sequence[object]) -> Any:
        """A data set with one item in each block."""
        data = self._ray.data.from_arrow([_packed(item) for item in items])
        context = data.context  # a copy, so the user's own data sets are not affected
        context.execution_options.preserve_order = True
        context.execution_no_progress_timeout_s = -1  # a slow model's shard can take hours
        context.enable_progress_bars = context.print_on_execution_start = False
        return data

    def on_tasks(self, data: Any, step: Step, items: int, workers: int) -> Any:
        """The step's result for each run of so many items, left on the cluster."""
        return data.map_batches(
            _run,
            fn_args=(step, self._key),
            batch_size=items,
            batch_format="pyarrow",
            compute=self._ray.data.TaskPoolStrategy(size=min(workers, -(-data.count() // items))),
        ).materialize()

    def on_workers(self, data: Any, step: Step, workers: int, gpus: float) -> Any:
        """The step's result for each item. Each worker has its own copy of the step, and keeps it between items."""
        data.context.execution_options.preserve_order = False  # one slow item must not hold up the other workers
        return data.map_batches(
            _Worker,
            fn_constructor_args=(step, self._key),
            batch_size=1,
            batch_format="pyarrow",
            compute=self._ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
            num_cpus=1,
            num_gpus=gpus,
            runtime_env={} if gpus else _NO_GPUS,
        )

    def results(self, data: Any) -> Iterator[Any]:
        for batch in data.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            yield from _unpacked(batch)


@contextmanager
def stages(key: Key) -> Iterator[Stages]:
    """Stages on whichever cluster there is, with Ray's failures as ClusterError."""
    with connected() as ray, ExitStack() as undo:
        for name, level in _LOG_LEVELS.items():
            log = logging.getLogger(name)
            undo.callback(log.setLevel, log.level)
            log.setLevel(level)
        try:
            yield Stages(ray, key)
        except ray.exceptions.RayError as error:
            raise _failure(error) from error


class _Worker:
    def __init__(self, step: Step, key: Any) -> None:
        self._step, self._key = step, key

    def __call__(self, batch: pa.Table) -> pa.Table:
        return _run(batch, self._step, self._key)


def _run(batch: pa.Table, step: Step, key: Any) -> pa.Table:
    import ray

    try:
        return _packed(step(ray.get(key), _unpacked(batch)))
    except RintawError as error:
        return _packed(error)
    except Exception as error:
        failure = _failure(error)
        failure.add_note(traceback.format_exc())
        return _packed(failure)


def _packed(item: object) -> pa.Table:
    return pa.table({"item": pa.array([pickle.dumps(item)], pa.large_binary())})


def _unpacked(batch: pa.Table) -> list[Any]:
    items = [pickle.loads(cell.as_buffer()) for cell in batch["item"]]
    for item in items:
        if isinstance(item, RintawError):
            raise item
    return items


def _failure(error: Exception) -> ClusterError:
    reason = str(error).strip().partition("\n")[0]
    return ClusterError(f"A worker failed with {type(error).__name__}: {reason}")
