import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binom

from rintaw_sampler import InputError, Key, Paper, detect, select
from rintaw_sampler.demo import customers
from rintaw_sampler.format.ranks import Distributions, ranks_of
from rintaw_sampler.methods.method import Survey
from rintaw_sampler.methods.tournament import Pool

from . import plain
from .cells import cells_of

SECRET = bytes(range(32))


@pytest.mark.parametrize("masking", [0, 0.5, 1])
@pytest.mark.parametrize(("columns", "names"), [(3, None), (7, None), (2, ["age", "products", "region", "plan"])])
def test_the_choices_are_those_of_the_plain_algorithms(key, columns, names, masking):
    table = customers(600)[names or slice(None)]
    cells = cells_of(table, key)
    pool = Pool(cells, torch.zeros(600, dtype=torch.int64), torch.tensor([300]), 0.5, 300, torch.Generator())
    scorer = Paper(columns, masking).fit(Survey(cells, Distributions(cells), torch.ones(4096), 0, 300))
    pool.random.manual_seed(1)
    pairs, skips = pool.shuffled(600).view(-1, 2).tolist(), (pool.uniform(300) < masking).tolist()
    pool.random.manual_seed(1)
    kept = pool.winners(scorer.priorities(pool, ranks_of(cells)))
    seeds = plain.paper_seeds(SECRET, table, columns)
    assert sorted(kept.tolist()) == sorted(plain.paper_winners(SECRET, seeds, pairs, skips))


def test_the_statistic_counts_each_seed_once(key):
    table = customers(800)
    marked = select(table, key, method=Paper(), seed=0)
    bits = [plain.paper_bit(SECRET, seed) for seed in set(plain.paper_seeds(SECRET, marked, 3))]
    rows = cells_of(pd.concat([marked] * 5), key).distinct()
    evidence = next(Paper().read(rows, None, 1.0))[0].tests[0].evidence
    assert evidence.z() == pytest.approx((sum(bits) - len(bits) / 2) / math.sqrt(len(bits) / 4))
    assert evidence.tail(evidence.z(), 0) == pytest.approx(binom.sf(sum(bits) - 1, len(bits), 0.5))


def test_three_kept_rows_in_four_carry_the_bit():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 11)))
    keys = [Key(bytes([i]) * 32) for i in range(12)]
    method = Paper(masking=0)
    scores = [detect(select(table, k, method=method, seed=0), k, reference=table, method=method).z for k in keys]
    assert np.mean(scores) == pytest.approx(0.5 * math.sqrt(500), abs=0.6)


def test_the_method_need_not_be_given_to_detect(key):
    assert detect(select(customers(6000), key, method=Paper(), seed=0), key).detected


def test_a_table_narrower_than_the_count_uses_each_column_once(key):
    cells = cells_of(customers(50)[["age", "income"]], key)
    assert torch.equal(Paper(7).seeds(cells, ranks_of(cells)), Paper(["age", "income"]).seeds(cells, ranks_of(cells)))


def test_fixed_columns_carry_the_whole_mark(key):
    method = Paper(columns=["Income", "balance"])
    rows = select(customers(2000), key, method=method, seed=0)
    found = detect(rows[["balance", "income"]], key, method=method)
    assert (found.method, found.version, found.z) == ("paper", 1, pytest.approx(0.5 * math.sqrt(1000), abs=2.5))
    assert not detect(rows.drop(columns="income"), key, method=method)
    with pytest.raises(InputError, match="absent or ignored"):
        select(customers(2000), key, method=Paper(columns=["wage"]))


def test_other_columns_than_the_default_get_advice(key):
    assert "method" in detect(select(customers(2000), key, method=Paper(7), seed=0), key).advice
