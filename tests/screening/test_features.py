import numpy as np
import pandas as pd
import pytest

from rintaw_sampler.screening.agreement import _patterns, _triples
from rintaw_sampler.screening.features import FEATURES, describe
from rintaw_sampler.screening.formatting import conform, level
from rintaw_sampler.screening.grid import to_grid
from rintaw_sampler.screening.relations import _repeats
from rintaw_sampler.screening.summary import STATISTICS, statistics

from .tables import recorded


def feature(table, column, name):
    grid = to_grid(table)
    return describe(grid)[grid.names.index(column), :, FEATURES.index(name)].numpy()


def statistic(table, column, name):
    grid = to_grid(table)
    return statistics(grid)[grid.names.index(column), STATISTICS.index(name)].item()


def test_agreements_in_three_columns_match_a_direct_count():
    codes = np.random.default_rng(0).integers(0, 3, (5, 61))
    equal = np.triu(codes[:, :, None] == codes[:, None], 1).astype(int)
    np.testing.assert_array_equal(_triples(*_patterns(codes)), np.einsum("jab,kab,lab->jkl", equal, equal, equal))


@pytest.mark.parametrize("share", [0.25, 0.5, 1])
def test_excess_ties_estimate_the_share_of_a_table_that_was_redrawn(share):
    random = np.random.default_rng(0)
    values = random.normal(0, 2000, int(4000 / share)).round()
    table = recorded(4000).assign(real=values[:4000], redrawn=random.choice(values, 4000))
    real, redrawn = (np.sinh(statistic(table, name, "ties")) / 10 for name in ("real", "redrawn"))
    assert abs(real) < 0.1
    assert redrawn - real == pytest.approx(share, rel=0.25)


def test_interpolated_quantiles_bunch_and_smooth_draws_do_not():
    random = np.random.default_rng(0)
    smooth = random.normal(size=1000)
    table = recorded().assign(smooth=smooth, made=np.quantile(smooth[:300], random.random(1000)))
    assert abs(statistic(table, "smooth", "bunching_2")) < 0.15 < 0.3 < statistic(table, "made", "bunching_2")


def test_a_key_of_two_columns_is_seen_until_rows_are_drawn_with_replacement():
    panel = recorded().assign(person=np.arange(1000) // 10, year=np.arange(1000) % 10)
    assert statistic(panel, "year", "key_exact") > 5
    assert statistic(panel.sample(frac=1, replace=True, random_state=0), "year", "key_exact") == 0


def test_repeats_match_a_direct_count():
    keys = np.random.default_rng(0).integers(0, 40, (5, 1000)).astype(np.uint32) * 26_000
    np.testing.assert_array_equal(_repeats(keys), (keys[:, :, None] == keys[:, None]).sum(2) - 1)


def test_a_row_that_breaks_a_lookup_rule_stands_out():
    table = recorded()
    row = table.index[table["product"] == table["product"].mode()[0]][0]
    table.loc[row, "aisle"] = "west" if table.aisle[row] != "west" else "east"
    assert feature(table, "aisle", "rule_broken").argmax() == row


def test_rows_that_break_a_sum_stand_out():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1000, 4)), columns=list("abcd"))
    table["sum"] = table.a + table.b + np.where(table.index < 400, random.normal(0, 0.3, 1000), 0)
    error = feature(table, "sum", "formula_error")
    assert np.quantile(error[:400], 0.05) > error[400:].max()


def test_heaps_and_simple_fractions_are_seen():
    table = recorded()
    heap = feature(table, "age", "heap")
    assert heap[table.age % 5 == 0].mean() > 0.3 > 0 > heap[table.age % 5 != 0].mean()
    table["ratio"] = np.where(table.index < 500, table["count"] / 97, np.random.default_rng(0).random(1000))
    fraction = feature(table, "ratio", "fraction")
    assert np.median(fraction[:500]) > 0.5 > np.median(fraction[500:])


@pytest.mark.parametrize(
    ("real", "synthetic", "expected"),
    [
        ([1, 2, 7], [1.4, 1234.6], [1, 1235]),
        ([100, 300, 1200], [149.0, 251.0], [100, 300]),
        ([0.455, 0.35, 0.53], [0.45812, 0.3511], [0.46, 0.35]),
        ([1.25, 3.17, np.nan], [2.34567, np.nan], [2.35, np.nan]),
        ([154.2166667, 0.015789473], [123.456789012345, 0.0123456789012], [123.456789, 0.012345679]),
        (np.float32([1.1, 2.7]), [1.23456], np.float32([1.2])),
        (pd.to_datetime(["2020-01-01"]), pd.to_datetime(["2020-03-04 20:11"]), pd.to_datetime(["2020-03-05"])),
    ],
)
def test_synthetic_columns_get_the_real_type_and_rounding(real, synthetic, expected):
    pd.testing.assert_series_equal(
        conform(pd.Series(real), pd.Series(synthetic)), pd.Series(expected), check_exact=True
    )


def test_a_copy_that_differs_only_in_formatting_becomes_identical():
    real = recorded(300)
    numbers = real.select_dtypes("number")
    both = level(real, real.assign(**(numbers + 1e-4)).iloc[:, ::-1])
    assert both[:300].to_csv(index=False) == both[300:].to_csv(index=False) == real.to_csv(index=False)


def test_large_values_are_not_round_for_being_cut_at_four_significant_digits():
    sizes = 10 ** np.random.default_rng(0).uniform(0, 4, 1000)
    table = recorded().assign(size=[float(f"{size:.4g}") for size in sizes])
    roundness = feature(table, "size", "round")
    assert abs(roundness[sizes > 1000].mean() - roundness[sizes < 10].mean()) < 0.1
