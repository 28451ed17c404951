"""The central promise: whatever the table, few keys accuse it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rintaw_sampler import Key, Layered, Paper, detect
from rintaw_sampler.demo import customers
from rintaw_sampler.detection import search
from rintaw_sampler.detection.suspect import examine
from rintaw_sampler.methods import rank_layer as carriers
from rintaw_sampler.methods import seed_layer as seeds
from rintaw_sampler.methods.evidence import tail_bound

RANDOM = np.random.default_rng(0)
LINE = RANDOM.normal(size=300)
TABLES = {
    "repeated rows": customers(20).iloc[np.arange(2000) % 20],
    "constant columns": customers(300).assign(age=1, plan="x", balance=np.nan),
    "copies of a column": pd.DataFrame({"a": LINE, "b": LINE, "c": -LINE, "d": LINE**2}),
    "three bits": pd.DataFrame(RANDOM.integers(2, size=(500, 3))),
    "a grid": pd.DataFrame(product(range(4), repeat=4)),
}


@pytest.mark.parametrize("name", TABLES)
def test_few_keys_accuse_a_table_made_without_them(name):
    p_values = np.array([detect(TABLES[name], Key(bytes([i]) * 32)).p_value for i in range(40)])
    assert (p_values <= 0.1).sum() <= 4
    assert p_values.min() > 0.002


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=10))
def test_the_tail_bound_holds_for_any_weights(weights):
    sums = np.array(list(product((-1, 1), repeat=len(weights)))) @ weights / np.linalg.norm(weights)
    assert all((sums >= z - 1e-9).mean() <= tail_bound(z) for z in sums)


def test_other_coins_change_the_sums_and_never_the_evidence(key, monkeypatch):
    rows = examine(customers(500), key, "cpu").sample
    before = Layered().read(rows, key, None)
    for layer in (seeds, carriers):
        monkeypatch.setattr(layer, "coins", lambda _, groups, positions: torch.ones(len(groups), len(positions)))
    after = Layered().read(rows, key, None)
    changed = [
        one.share
        for one, other in zip(before.tests, after.tests, strict=True)
        if not torch.equal(one.evidence.squares, other.evidence.squares)
    ]
    assert changed == [min(test.share for test in before.tests)]  # the best group, which pays for being chosen
    assert before.unrelated == after.unrelated
    assert not torch.equal(before.tests[0].evidence.sums, after.tests[0].evidence.sums)


@pytest.mark.parametrize("method", [None, Layered(), Paper()])
@pytest.mark.parametrize("with_reference", [False, True])
def test_the_shares_of_all_tests_add_up_to_one(key, method, with_reference):
    table = customers(400).assign(id=range(400), day=np.arange(400) // 2 * 86_400_000 + 1_700_006_400_000)
    reference = examine(customers(400, seed=1).add_prefix("x"), key, "cpu").sample if with_reference else None
    tests = search.search(examine(table, key, "cpu").sample, key, method, reference).tests
    assert 0.96 < sum(test.share for test in tests) <= 1 + 1e-9
