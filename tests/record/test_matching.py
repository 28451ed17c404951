import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import select
from rintaw_sampler.demo import customers
from rintaw_sampler.matching.alignment import Alignment
from rintaw_sampler.matching.bins import Bins
from rintaw_sampler.matching.candidates import families
from rintaw_sampler.matching.foreign import Density
from rintaw_sampler.matching.links import SAME_UNITS
from rintaw_sampler.matching.nearest import nearest
from rintaw_sampler.matching.suspect import Suspect
from rintaw_sampler.matching.units import initial_line, refitted_line
from rintaw_sampler.record.folder import Record
from rintaw_sampler.support.devices import CPU
from rintaw_sampler.tables.cells import read_cells

from .edits import NUMBERS


def aligned_with_sources(edited, original, record):
    """The alignment of an edited table, and the distinct candidate that each of its rows truly comes from."""
    [candidates] = families(Record(record).parts)
    alignment = Alignment(read_cells(edited, CPU), candidates)
    return alignment, alignment.identical(read_cells(original, CPU))


@pytest.mark.parametrize("total", [3, 50, 5000, 20_011])
def test_nearest_equals_a_full_sort(total):
    random = np.random.default_rng(total)
    codes = random.integers(200, size=(total, 3), dtype=np.uint8)
    tables = list(random.normal(size=(2, 70, 200)).astype(np.float32))
    scores = tables[0][:, codes[:, 2]] + tables[1][:, codes[:, 0]]
    found = np.take_along_axis(scores, nearest(tables, codes, [2, 0], 8), 1)
    assert np.allclose(np.sort(found), np.sort(scores)[:, -8:])


def test_the_density_of_foreign_rows_knows_how_columns_depend_on_each_other():
    random = np.random.default_rng(0)
    values = random.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 4000).T
    density = Density({place: Bins.of(column, 128) for place, column in enumerate(values)}, values)
    assert density.scores(values).mean() == pytest.approx(-np.log(1 - 0.9**2) / 2, abs=0.1)
    assert np.exp(density.scores(random.normal(size=(2, 20_000)))).mean() == pytest.approx(1, abs=0.1)


def test_a_standardised_column_is_rescaled_and_a_filtered_one_is_not():
    values = np.random.default_rng(0).normal(1, 2, 4000)
    recorded = Bins.of(values, 255)
    standardised = Bins.of((values - values.mean()) / values.std(), 128)
    assert initial_line(standardised, recorded) == pytest.approx((values.std(), values.mean()))
    assert initial_line(Bins.of(values[values > 1].round(1), 128), recorded) == SAME_UNITS


def test_a_column_that_was_standard_all_along_keeps_its_units():
    values = np.random.default_rng(0).normal(size=4000)
    assert initial_line(Bins.of(values[:500].round(2), 128), Bins.of(values, 255)) == SAME_UNITS


def test_a_line_is_refitted_in_spite_of_false_matches_and_kept_in_spite_of_noise():
    random = np.random.default_rng(0)
    celsius = random.normal(15, 8, 200)
    fahrenheit = np.where(np.arange(200) % 5, celsius, celsius[::-1]) * 1.8 + 32
    assert refitted_line(SAME_UNITS, fahrenheit, celsius) == pytest.approx((1 / 1.8, -32 / 1.8))
    assert refitted_line(SAME_UNITS, celsius + random.normal(size=200), celsius) == SAME_UNITS


def test_cells_that_were_filled_with_the_mean_are_read_as_missing():
    column = customers(200).income.mask(np.arange(200) % 10 == 0)
    [values] = Suspect(read_cells(column.fillna(column.mean()).to_frame(), CPU)).values
    assert np.array_equal(np.isnan(values), column.isna())


def test_rows_are_matched_after_a_monotone_transform(release):
    alignment, sources = aligned_with_sources(np.cbrt(release.acme[NUMBERS]), release.acme, release.record)
    assert (alignment.best_matches.rows == sources).mean() > 0.95


def test_among_crowded_candidates_the_grid_search_finds_sources_that_em_does_not(key, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(np.exp(random.normal(size=(50_000, 1)) / 2 + random.normal(size=(50_000, 7)) / 14))
    original = select(rows.add_suffix(" mm"), key, record=tmp_path, seed=0)[:600]
    alignment, sources = aligned_with_sources(original * random.uniform(0.9, 1.1, (600, 7)), original, tmp_path)

    def expected_true_matches(matcher):
        return matcher.totals(matcher.match(Suspect(alignment.cells).values), np.ones(600))[sources].sum()

    assert expected_true_matches(alignment.matcher) < 5
    assert expected_true_matches(alignment.matcher.grid_search()) > 25
    assert max(weights.matched for weights in alignment.weightings) > 300


def test_a_column_whose_labels_were_replaced_is_reported_as_matched(release):
    regions = sorted(set(release.acme.region))
    edited = release.acme.assign(region=release.acme.region.map(regions.index))
    alignment, _ = aligned_with_sources(edited, release.acme, release.record)
    assert alignment.columns() == {name: name for name in edited}


@pytest.mark.parametrize("is_refilled", [False, True])
def test_a_tree_is_used_only_where_it_finds_what_the_full_search_does(key, tmp_path, is_refilled):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(8000, 14))).add_suffix(" mm")
    original = select(rows, key, record=tmp_path, seed=0)[:600]
    others = random.normal(size=original.shape)
    edited = original.mask(random.random(original.shape) < 0.4, others) if is_refilled else original + others / 10
    alignment, sources = aligned_with_sources(edited, original, tmp_path)
    values = Suspect(alignment.cells).values
    matcher = alignment.matcher.with_tree(alignment.matcher.match(values))
    assert (matcher is alignment.matcher) == is_refilled
    assert (matcher.match(values).rows[:, 0] == sources).mean() > 0.95
