from types import SimpleNamespace

import pytest

from rintaw_sampler import select
from rintaw_sampler.demo import customers


@pytest.fixture(scope="package")
def release(key, tmp_path_factory):
    """Two recipients' copies under a derived key, and their record. Tests must not add to it."""
    key, record = key.derive("march"), tmp_path_factory.mktemp("release") / "record"
    candidates = {"acme": customers(1200, seed=1), "birch": customers(1200, seed=2)}
    copies = {name: select(rows, key, recipient=name, record=record, seed=0) for name, rows in candidates.items()}
    return SimpleNamespace(key=key, record=record, candidates=candidates, **copies)
