"""The central promise: whatever the table, few keys accuse it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rintaw_sampler import InputError, Key, Layered, Paper, detect, select, trace
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.keyed_readings import variant_readings
from rintaw_sampler.detection.variants import variants
from rintaw_sampler.format import features, polarity, seeds
from rintaw_sampler.methods import polarity_search
from rintaw_sampler.methods.evidence import tail_bound
from rintaw_sampler.methods.seed_evidence import SeedEvidence

from .cells import cells_of

RANDOM = np.random.default_rng(0)
LINE = RANDOM.normal(size=300)
TABLES = {
    "repeated rows": customers(20).iloc[np.arange(2000) % 20],
    "constant columns": customers(300).assign(age=1, plan="x", balance=np.nan),
    "copies of a column": pd.DataFrame({"a": LINE, "b": LINE, "c": -LINE, "d": LINE**2}),
    "three bits": pd.DataFrame(RANDOM.integers(2, size=(500, 3))),
    "names that differ in half a surrogate pair": pd.DataFrame(
        np.repeat(LINE[:, None], 12, 1), columns=pd.Index([f"a{chr(0xDC80 + i)}" for i in range(12)], dtype=object)
    ),
    "a grid": pd.DataFrame(product(range(4), repeat=4)),
}


@pytest.mark.parametrize("name", TABLES)
def test_few_keys_accuse_a_table_made_without_them(name):
    p_values = np.array([detect(TABLES[name], Key(bytes([i]) * 32)).p_value for i in range(24)])
    assert (p_values <= 0.1).sum() <= 3
    assert p_values.min() > 0.002


def test_few_keys_accuse_a_table_with_a_reference_or_name_its_recipient():
    table, names = customers(300), [f"client {i}" for i in range(300)]
    results = [detect(table, Key(bytes([i]) * 32), reference=table, recipients=names, alpha=0.1) for i in range(20)]
    assert sum(result.detected for result in results) <= 2
    assert sum(bool(result.recipients) for result in results) <= 2


def test_a_marked_copy_does_not_accuse_another_name(key):
    rows = select(customers(2000), key, recipient="a\udc80", seed=0)
    assert trace(rows, key, ["a\udc81", "a?", *map(str, range(2000))], alpha=0.05) == []


def test_columns_that_would_share_a_label_are_refused(key):
    with pytest.raises(InputError, match="duplicate column names"):
        detect(pd.DataFrame(np.eye(3), columns=["=", " =", "=="]), key)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=10))
def test_the_tail_bound_holds_for_any_weights(weights):
    sums = np.array(list(product((-1, 1), repeat=len(weights)))) @ weights / np.linalg.norm(weights)
    assert all((sums >= z - 1e-9).mean() <= tail_bound(z) for z in sums)


def all_tests(table, key, method=None, reference=None):
    rows, reference = (t if t is None else cells_of(t, key).distinct() for t in (table, reference))
    tried = variants(rows, reference, [], 1.0)
    readings = [reading for variant in tried for some in variant_readings(variant, method) for reading in some]
    return [test for reading in readings for test in reading.tests]


@pytest.fixture
def every_polarity(monkeypatch):
    """The detector pays for all the polarities, but tests only the likeliest. This makes it test them all."""
    monkeypatch.setattr(polarity_search, "likeliest_polarities", lambda _: polarity.POLARITIES)


def test_other_signs_change_the_sums_and_never_the_evidence(key, monkeypatch, every_polarity):
    table = pd.concat([customers(400), customers(400).head(200)]).assign(id=lambda t: t["balance"].astype(str) + "x")
    before = all_tests(table, key, Layered())
    for module in (seeds, features, polarity):
        monkeypatch.setattr(module, "sign_bits", lambda streams, _, count: torch.ones(len(streams), count))
    pairs = list(zip(before, all_tests(table, key, Layered()), strict=True))
    assert all(one.weight == other.weight for one, other in pairs)
    changed = [one for one, other in pairs if not torch.equal(one.evidence.squares, other.evidence.squares)]
    # These are the best groups, which pay for being chosen from a hundred or so.
    assert 50 * max(test.weight for test in changed) < max(test.weight for test in before)
    assert not torch.equal(pairs[0][0].evidence.sums, pairs[0][1].evidence.sums)


@pytest.mark.parametrize("method", [None, Layered(), Paper()])
@pytest.mark.parametrize("with_reference", [False, True])
def test_the_weights_of_all_tests_add_up_to_at_most_one(key, method, with_reference, every_polarity, monkeypatch):
    of_best_group = SeedEvidence.of_best_group  # It stands for all the groups, so here it gets the share of them all.
    monkeypatch.setattr(SeedEvidence, "of_best_group", lambda *args, **kwargs: (of_best_group(*args, **kwargs)[0], 1))
    table = customers(400).assign(id=range(400), day=np.arange(400) // 2 * 86_400_000 + 1_700_006_400_000)
    tests = all_tests(table, key, method, customers(400, seed=1).add_prefix("x") if with_reference else None)
    assert sum(test.weight for test in tests) == pytest.approx(1)
