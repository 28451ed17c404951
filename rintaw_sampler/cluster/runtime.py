"""Starting Ray so that it contacts nothing beyond this machine, or using the cluster that is already there."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import torch

from ..errors import RintawError
from ..support.arguments import whole_number
from ..support.attributes import swapped

_QUIET = {
    # Despite its name, this one keeps Ray on loopback on every system. Otherwise Ray finds its address by opening a
    # socket towards a public DNS server, and listens on all interfaces.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}


class ClusterError(RintawError):
    """Ray is missing, or could not run a job."""


def import_ray() -> Any:
    try:
        import_module("ray.data")
    except ImportError as error:
        raise ClusterError("Work on a cluster needs Ray. Install the extra rintaw-sampler[ray].") from error
    return import_module("ray")


@contextmanager
def local(*, cpus: int | None = None, gpus: int | None = None) -> Iterator[None]:
    """A Ray cluster on this machine, for the calls inside. It listens on loopback, and contacts nothing else.

    Args:
        cpus: how many cores it may use. All, unless given.
        gpus: how many GPUs it may use. All, unless given.
    """
    cpus = None if cpus is None else whole_number(cpus, "cpus", least=1)
    gpus = torch.cuda.device_count() if gpus is None else whole_number(gpus, "gpus")
    ray = import_ray()
    if ray.is_initialized():
        raise ClusterError("Ray is already running in this process. Leave out local(), and that cluster is used.")
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET))
        try:
            # Under `uv run`, Ray would copy the working directory, with any key file in it, to its own folder.
            constants = ray._private.ray_constants
            stack.enter_context(swapped(constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False))
            # Even with the dashboard and usage statistics off, this server asks three clouds' metadata addresses
            # where it is. No option stops that, and Ray Data does not need the server.
            stack.enter_context(swapped(ray._private.services, start_api_server=lambda *_, **__: (None, None)))
        except AttributeError as error:
            raise ClusterError(f"Ray {ray.__version__} cannot be kept to loopback. Call ray.init first.") from error
        stack.callback(ray.shutdown)
        ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=gpus,
            resources={"TPU": 0},  # Ray would look a TPU up at a metadata address
            include_dashboard=False,
            logging_level=logging.ERROR,
        )
        yield


@contextmanager
def connected() -> Iterator[Any]:
    """Ray, on the cluster that this process is on; else on that of RAY_ADDRESS; else on a local one, for a while."""
    ray = import_ray()
    with ExitStack() as stack:
        if not ray.is_initialized():
            if os.environ.get("RAY_ADDRESS", "local") in ("", "local"):
                stack.enter_context(local())
            else:
                stack.enter_context(ray.init())
        yield ray


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
