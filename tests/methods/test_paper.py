import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binom

from rintaw_sampler import Key, Paper, detect, select
from rintaw_sampler.demo import customers
from rintaw_sampler.format.cells import canonical
from rintaw_sampler.methods.method import Contest
from rintaw_sampler.methods.paper import row_seeds

from . import plain

SECRET, CPU = bytes(range(32)), torch.device("cpu")


@pytest.mark.parametrize("masking", [0, 0.5, 1])
@pytest.mark.parametrize(("columns", "names"), [(3, None), (7, None), (2, ["age", "products", "region", "plan"])])
def test_the_choices_are_those_of_the_plain_algorithms(key, columns, names, masking):
    table = customers(600)[names or slice(None)]
    groups = torch.zeros(600, dtype=torch.int64)
    contest = Contest(canonical(table, key, CPU), groups, torch.tensor([300]), torch.ones(4096), torch.Generator())
    contest.random.manual_seed(1)
    pairs, skips = contest.shuffled(600).view(-1, 2).tolist(), (contest.uniform(300) < masking).tolist()
    contest.random.manual_seed(1)
    kept = contest.winners(next(Paper(columns, masking).priorities(contest, key)))
    seeds = plain.paper_seeds(SECRET, table, columns)
    assert sorted(kept.tolist()) == sorted(plain.paper_winners(SECRET, seeds, pairs, skips))


def test_the_statistic_counts_each_seed_once(key):
    table = customers(400)
    marked = select(table, key, method=Paper(), seed=0)
    bits = [plain.paper_bit(SECRET, seed) for seed in set(plain.paper_seeds(SECRET, marked, 3))]
    rows = canonical(pd.concat([marked] * 5), key, CPU).distinct()[0]
    evidence = Paper().read(rows, key, None).tests[0].evidence
    assert evidence.z() == pytest.approx((sum(bits) - len(bits) / 2) / math.sqrt(len(bits) / 4))
    assert evidence.tail() == pytest.approx(binom.sf(sum(bits) - 1, len(bits), 0.5))


def test_three_kept_rows_in_four_carry_the_bit():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 11)))
    keys = [Key(bytes([i]) * 32) for i in range(12)]
    method = Paper(masking=0)
    scores = [detect(select(table, k, method=method, seed=0), k, reference=table, method=method).z for k in keys]
    assert np.mean(scores) == pytest.approx(0.5 * math.sqrt(500), abs=0.6)


def test_the_method_need_not_be_given_to_detect(key):
    assert detect(select(customers(6000), key, method=Paper(), seed=0), key).detected


def test_a_table_narrower_than_the_count_uses_each_column_once(key):
    cells = canonical(customers(50)[["age", "income"]], key, CPU)
    assert torch.equal(row_seeds(cells, 7), cells.words)
