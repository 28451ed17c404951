import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.screening_generators import trees
from rintaw_sampler import InputError, screen
from rintaw_sampler.screening import comparing
from rintaw_sampler.screening.grid import Grid
from rintaw_sampler.screening.twins import twin_statistic

from .tables import imitated, recorded

DIFFERS = "differs from the reference"


@pytest.fixture(scope="module")
def real():
    return recorded(1600)


def test_finds_the_share_and_the_rows_of_a_mixture(real):
    mixed = pd.concat([imitated(real)[:240], real[240:800]])
    result = screen(mixed, reference=real[800:])
    assert (result.verdict, result.probability, result.rows) == (DIFFERS, None, 800)
    assert result.synthetic_share == pytest.approx(0.3, abs=0.06)
    assert roc_auc_score(np.arange(800) < 240, result.row_scores) > 0.95
    assert "another population" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["telling_columns"] == list(result.telling_columns)


def test_names_the_column_that_gives_it_away_even_in_a_wide_table():
    random = np.random.default_rng(0)
    table, reference = (pd.DataFrame(random.normal(size=(150, 40))).add_prefix("c") for _ in range(2))
    result = screen(table.assign(c7=table.c7 + 1), reference=reference)
    assert (result.columns, result.telling_columns) == (40, ("c7",))


def test_finds_sequential_trees_whose_every_value_is_real():
    random = np.random.default_rng(0)
    real = pd.DataFrame(random.normal(size=(1200, 5)).cumsum(1))
    assert screen(trees(real[:600], 600, random), reference=real[600:]).verdict == DIFFERS


def test_finds_trees_that_break_only_a_key():
    random = np.random.default_rng(0)
    real = pd.MultiIndex.from_product([range(8)] * 4, names=list("abcd")).to_frame(index=False)
    real = real.sample(frac=1, random_state=0)
    result = screen(trees(real, 600, random), reference=real[:600])
    assert result.verdict == DIFFERS
    assert "copy each other's values" in str(result)
    assert screen(real[600:1200], reference=real[:600]).verdict == "no sign found"


def test_odd_and_even_rows_of_a_series_do_not_differ():
    series = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 5)).cumsum(0).round())
    assert screen(series[::2], reference=series[1::2]).verdict == "no sign found"


def test_the_twin_statistic_gives_even_p_values_for_rows_with_copies_and_twins():
    p_values = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        grid = Grid(random.integers(0, [[3], [5], [40]], (3, 150)).astype(float), np.zeros(3, bool), tuple("abc"))
        identities = grid.identities()
        divisions = random.permuted(np.tile(np.arange(150) < 50, (50, 1)), axis=1).astype(np.float32)
        divisions[0] = np.arange(150) < 50
        found = twin_statistic(grid.take(np.unique(identities, return_index=True)[1]), identities, divisions)
        p_values.append(np.mean(found >= found[0]))
    assert 4 <= np.sum(np.array(p_values) <= 0.1) <= 17


def test_p_values_of_real_halves_are_valid(monkeypatch):
    monkeypatch.setattr(comparing, "SHUFFLES", 199)
    tables = [recorded(180, seed)[["aisle", "count", "age"]] for seed in range(30)]
    p_values = np.array([screen(table[:120], reference=table[120:]).p_value for table in tables])
    assert (p_values <= 0.1).sum() <= 6
    assert (p_values <= 0.5).sum() <= 19


@pytest.mark.parametrize("shared_rows", [200, 1600])
def test_a_reference_taken_from_the_table_itself_accuses_nothing(real, shared_rows, monkeypatch):
    monkeypatch.setattr(comparing, "TESTED_ROWS", 1000)
    assert screen(real, reference=real.sample(shared_rows, random_state=0)).verdict == "no sign found"
    assert screen(real.sample(shared_rows // 2, random_state=0), reference=real).verdict == "no sign found"


def test_order_types_and_spelling_do_not_matter(real, tmp_path):
    real = real[:400].assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(real.age[:400], unit="D"))
    table, reference = real[:200].astype({"price": "float32", "aisle": "category", "tip": "Int64"}), real[200:]
    reference[::-1].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "reference.csv", index=False)
    first, second = screen(table, reference=reference), screen(table[::-1], reference=tmp_path / "reference.csv")
    assert (first.verdict, first.columns) == ("no sign found", 8)
    assert first == second
    np.testing.assert_array_equal(first.row_scores, second.row_scores[::-1])


def test_few_different_rows_are_compared_by_their_counts():
    table, reference = (pd.DataFrame({"a": [0, 1] * 100, "b": b * 100}) for b in ([0, 1], [1, 0]))
    assert screen(table, reference=table).verdict == "no sign found"
    assert screen(table, reference=reference).verdict == DIFFERS


def test_columns_of_one_side_only_are_named(real):
    assert "'extra'" in str(screen(real[:60].assign(extra=1), reference=real[60:120]))


def test_what_cannot_be_compared(real):
    assert screen(real, reference=real[:49]).verdict == screen(real, reference=real[["age"]]).verdict == "cannot tell"
    with pytest.raises(InputError, match="no column name in common"):
        screen(real, reference=real.to_numpy())
    with pytest.raises(InputError, match="two columns named 'age'"):
        screen(real, reference=pd.concat([real, real.age], axis=1))
    with pytest.raises(InputError, match="Expected a table"):
        screen(real, reference=3)
