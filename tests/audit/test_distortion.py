import math

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import Paper
from rintaw_sampler.audit.distortion import interactions, judge, made_independent

from .helpers import goods


def flags(n, random):
    return pd.DataFrame(random.integers(2, size=(n, 3)))


@pytest.mark.parametrize("draw", [goods, flags, lambda n, random: pd.DataFrame(random.normal(size=n))])
def test_noise_does_not_fail_plain_rows_even_where_a_family_has_few_statistics(draw):
    random = np.random.default_rng(0)
    verdicts = [judge(draw(1000, random), random.permutation(1000)[:500], Paper(), random) for _ in range(15)]
    assert all(verdict.passed for verdict in verdicts)
    assert all(error.low <= error.value <= error.high < math.inf for v in verdicts for error in v.errors.values())


def test_a_bent_triple_fails_and_is_named():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(20_000, 4)))
    kept = np.flatnonzero(random.random(len(table)) < 0.5 + 0.1 * np.sign(table[0] * table[1] * table[2]))
    verdict = judge(table, kept, Paper(), random)
    assert not verdict.passed
    assert "for worst triple (limit 1.3)" in str(verdict)
    assert "1-way" not in str(verdict)


def test_an_interaction_is_seen_until_the_columns_are_shuffled_apart():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000, 10)) + random.normal(size=(3000, 1)))
    assert interactions(table, random) == [True] * 120
    assert 0.01 < np.mean(interactions(made_independent(table, random), random)) < 0.12
