import os
import secrets
from pathlib import Path

import pytest
import torch

from rintaw_sampler import Key
from tests import pretend_cuda as pretend

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # Ray reads it once, so all of a process's clusters must share it
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 - or a busy machine starves the workers


@pytest.fixture(scope="session")
def key():
    return Key(bytes(range(32)))


@pytest.fixture(scope="session")
def shared():
    """Gives the path of a file in the data folder beside the checkout, or skips the test. In CI it fails."""

    def find(name):
        if not (SHARED / name).exists():
            stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
            stop(f"needs ../shared/{name}")
        return SHARED / name

    return find


@pytest.fixture
def pretend_cuda():
    """For `with pretend_cuda(count=True) as stats:`, in a test that is not marked `cuda`."""
    return pretend.pretend_cuda


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Without a GPU, a test marked `cuda` runs on the pretend one. Its fixtures, which others share, do not."""
    if item.get_closest_marker("cuda") is None or torch.cuda.is_available():
        return (yield)
    with pretend.pretend_cuda():
        return (yield)
