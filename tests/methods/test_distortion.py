"""Marked rows tell the truth as well as plain ones, however many there are and however they are asked for."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from benchmarks.smooth import independent, postcodes, survey
from rintaw_sampler import Key, Layered, WatermarkedSampler, detect, select
from rintaw_sampler.demo import customers

UNLIMITED = Layered(distortion=math.inf)


def squared_error(rows, cells):
    """Of the frequencies of equally likely cells, over that of plain rows."""
    expected = len(rows) / cells
    return (rows.value_counts().to_numpy() ** 2).sum() / expected / (cells - 1) - len(rows) / (cells - 1)


def test_the_frequencies_of_whole_rows_are_as_true_as_plain_ones(key):
    table = postcodes(120_000, np.random.default_rng(0))
    rows = select(table, key, seed=0)
    assert squared_error(rows, 12_000) < 1.05
    assert squared_error(rows["postcode"], 2000) < 1.1
    assert detect(rows, key).z > 15
    assert squared_error(select(table, key, method=UNLIMITED, seed=0), 12_000) > 2


def test_many_calls_stay_within_the_limit_of_one(key):
    random = np.random.default_rng(0)

    def model(n):
        return pd.DataFrame(random.integers(10, size=(n, 5)))

    sampler = WatermarkedSampler(model, key, seed=0)
    rows = pd.concat([sampler.sample(2000) for _ in range(15)])
    assert squared_error(rows, 10**5) < 1.1**2
    assert detect(rows[:2000], key).z > 20
    assert squared_error(rows[[0, 1, 2]], 1000) < 1.1**2


@pytest.mark.parametrize(("method", "is_fair"), [(Layered(), True), (UNLIMITED, False)])
def test_independent_columns_gain_no_interaction(method, is_fair):
    statistics = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        rows = select(independent(40_000, random), Key(random.bytes(32)), method=method, seed=0)
        statistics.append(chi2_contingency(pd.crosstab(rows["flag"], [rows["region"], rows["plan"]])).statistic)
    assert (np.mean(statistics) < 18) == is_fair  # there are 15 degrees of freedom


def test_large_pools_leave_the_labels_as_the_candidates_have_them(key):
    candidates = independent(270_000, np.random.default_rng(0))
    rows = select(candidates, key, seed=0)
    every, kept = (table.value_counts(["region", "plan"]) for table in (candidates, rows))
    assert ((kept - every / 2) ** 2 / (every / 4)).mean() < 1  # 1 for rows kept by lot


def test_a_survey_keeps_all_its_answer_patterns(key):
    draw = partial(survey, random=np.random.default_rng(0))
    candidates = draw(40_000)
    rows = select(candidates, key, seed=0)
    common = candidates.value_counts()[lambda counts: counts >= 20]
    assert (rows.value_counts().reindex(common.index) / common).between(0.15, 0.85).all()
    assert detect(rows, key)


def test_a_common_row_does_not_weaken_the_mark_on_the_others(key):
    table = pd.concat([customers(3000), customers(1).iloc[[0] * 1000]], ignore_index=True)
    rows = select(table, key, seed=0)
    assert (rows.index >= 3000).sum() == pytest.approx(500, abs=45)
    assert detect(rows, key).z > 18


def test_a_small_part_of_a_large_release_is_strongly_marked(key):
    rows = select(customers(100_000), key, seed=0)
    assert detect(rows.head(500), key).z > 10
    assert detect(rows[rows["age"] > 50].head(500), key).z > 10
