import numpy as np
import pandas as pd
import pytest

from rintaw_sampler.audit.error_ratio import FAMILIES, WORST_TRIPLE, against_candidates, against_truth, ratios


def people(n, random):
    return pd.DataFrame(
        {
            "x": random.normal(size=n),
            "y": np.where(random.random(n) < 0.1, np.nan, random.lognormal(0, 2, n)),
            "day": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(random.integers(900, size=n), "D"),
            "flag": random.random(n) < 0.3,
            "town": random.zipf(1.5, n).astype(str),
        }
    )


@pytest.mark.parametrize("truth_rows", [None, 1000, 4000])
def test_plain_rows_give_one_in_every_family(truth_rows):
    random, measured = np.random.default_rng(0), []
    for _ in range(15):
        if truth_rows:
            measured += against_truth([people(1000, random) for _ in range(4)], people(truth_rows, random))
        else:
            measured += against_candidates(people(2000, random), [random.permutation(2000)[:1000] for _ in range(4)])
    found = ratios(measured)
    assert tuple(found) == FAMILIES
    assert found.pop(WORST_TRIPLE) == pytest.approx(1, abs=0.15)
    assert list(found.values()) == pytest.approx([1] * len(found), abs=0.1)


def test_a_known_shift_is_measured_at_its_size_by_both_routes():
    random, rows, shift = np.random.default_rng(0), 20_000, 0.04

    def flags(n):
        return pd.DataFrame(random.integers(2, size=(n, 3)))

    def choice(table):
        return np.flatnonzero(random.random(len(table)) < 0.5 + shift * (table.sum(axis=1) % 2 - 0.5))

    pools = [flags(2 * rows) for _ in range(20)]
    within = ratios(against_candidates(pool, [choice(pool)])[0] for pool in pools)
    apart = ratios(against_truth([pool.iloc[choice(pool)]], flags(4 * rows))[0] for pool in pools)
    expected = (1 + rows * shift**2 / 7) ** 0.5  # each of 8 cells is off by shift / 8
    for found in (within, apart):
        assert [found[name] for name in ("3-way tables", WORST_TRIPLE, "whole rows")] == pytest.approx(
            [expected] * 3, rel=0.1
        )
        assert found["2-way tables"] == pytest.approx(1, abs=0.25)


def test_one_bent_triple_among_many_is_the_worst_and_a_bent_mean_is_seen():
    random = np.random.default_rng(0)
    pool = pd.DataFrame(random.normal(size=(40_000, 10)))
    kept = np.flatnonzero(random.random(len(pool)) < 0.5 + 0.1 * np.sign(pool[0] * pool[1] * pool[2]))
    found = ratios(against_candidates(pool, [kept]))
    assert found["3-way tables"] < 1.1
    assert found[WORST_TRIPLE] > 1.7
    assert ratios(against_candidates(pool[[0, 1, 2]], [kept]))["group means"] > 2


def test_families_that_a_table_lacks_are_left_out():
    table = pd.DataFrame({"same": 1, "huge": np.append(np.random.default_rng(0).normal(size=99) * 1e300, np.inf)})
    assert set(ratios(against_candidates(table, [np.arange(50)]))) == {"1-way tables", "2-way tables", "whole rows"}
