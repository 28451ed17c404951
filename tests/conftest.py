from pathlib import Path

import pytest
import torch

from rintaw_sampler import Key

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def key():
    return Key(bytes(range(32)))


@pytest.fixture(scope="session")
def shared():
    """Gives the path of a file in the data folder beside the checkout, or skips the test."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}")
        return SHARED / name

    return find


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
