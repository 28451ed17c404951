import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

from benchmarks.screening_generators import trees
from rintaw_sampler import InputError
from rintaw_sampler.screening import screen
from rintaw_sampler.screening.examples import FORMS
from rintaw_sampler.screening.model import SHIPPED, Screener
from rintaw_sampler.screening.result import ALPHA

from .tables import imitated, recorded


def test_tells_a_recorded_table_from_its_imitation():
    real, fake = screen(recorded()), screen(imitated(recorded()))
    assert (real.verdict, fake.verdict) == ("no sign found", "likely synthetic")
    assert (real.rows, real.columns) == (1000, 7)
    assert fake.p_value <= ALPHA < real.p_value
    assert "clears no table" in str(real)
    assert all("typical of generated tables" in reason for reason in fake.reasons)
    assert "no proof" in str(fake)
    assert fake.reasons[0] in str(fake)


@pytest.mark.parametrize("name", ["abalone", "adult", "bank", "beijing", "bike", "cardio", "diamonds", "king"])
def test_does_not_accuse_real_tables_that_it_was_not_trained_on(shared, name):
    table = pd.read_parquet(shared(f"data/real/{name}.parquet"))
    assert screen(table.sample(2000, random_state=0)).verdict != "likely synthetic"
    assert screen(table.head(2000)).verdict != "likely synthetic"


def test_sees_signs_of_sequential_trees_whose_every_value_is_real(shared):
    real = pd.read_parquet(shared("data/real/abalone.parquet"))
    assert screen(trees(real, len(real), np.random.default_rng(0))).probability > 0.5 > screen(real).probability


def test_row_scores_find_the_synthetic_rows_of_a_mixture():
    real = recorded(2500)
    labels = np.random.default_rng(0).random(2500) < 0.3
    mixed = pd.concat([real[~labels], imitated(real)[labels]]).sort_index()
    assert roc_auc_score(labels, screen(mixed).row_scores) > 0.9


@pytest.mark.parametrize(("rows", "copies"), [(300, 1), (1500, 1), (400, 5)])
def test_order_of_rows_and_columns_does_not_matter(rows, copies):
    table = pd.concat([recorded(rows)] * copies, ignore_index=True)
    shuffled = table.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=1)
    first, second = screen(table), screen(shuffled)
    assert first == second
    np.testing.assert_array_equal(first.row_scores[shuffled.index], second.row_scores)


def test_frame_csv_and_parquet_agree(tmp_path):
    table = recorded(400).astype({"price": "float32", "aisle": "category", "tip": "Int64"})
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.index % 300, unit="D")
    table["member"] = table.age > 40
    table["ratio"] = table.total / table.age
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    assert screen(table).columns == 10
    assert screen(table).to_dict() == screen(tmp_path / "t.csv").to_dict() == screen(tmp_path / "t.parquet").to_dict()


def test_arrays_and_tensors_are_tables():
    numbers = recorded(300).select_dtypes("number")
    results = [screen(table) for table in (numbers, numbers.to_numpy(), torch.tensor(numbers.to_numpy()))]
    assert results[0].probability is not None
    assert len({result.probability for result in results}) == 1


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.DataFrame(), "too small"),
        (recorded(10)[:0], "too small"),
        (recorded(199), "too small"),
        (pd.concat([recorded(10)] * 50), "10 different rows"),
        (recorded().iloc[:, :3], "too narrow"),
        (recorded().iloc[:, :3].assign(one=1, none=None, note=[f"note {i}" for i in range(1000)]), "too narrow"),
    ],
)
def test_cannot_tell(table, cause):
    result = screen(table)
    assert (result.verdict, result.probability) == ("cannot tell", None)
    assert cause in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["row_scores"] == [None] * len(table)


@pytest.mark.parametrize("seed", range(6))
def test_awkward_columns_give_finite_scores(seed):
    random, rows = np.random.default_rng(seed), [200, 1001][seed % 2]
    normal = random.normal(size=rows)
    awkward = [
        normal,
        normal,
        normal * 1e37,
        normal * 1e-42,
        np.where(normal > 1, np.inf, normal),
        np.where(normal > 2, normal, np.nan),
        np.where(normal > 0, 1.0, np.nan),
        np.append([1, 2], np.zeros(rows - 2)),
        10.0 ** random.integers(-35, 35, rows),
        np.arange(rows) + 2**60,
        np.where(normal > 1, "<5", normal.round(3).astype(str)),
        random.choice(list("abc"), rows),
    ]
    table = pd.DataFrame({i: awkward[i] for i in [0, *random.permutation(len(awkward))[:9]]})
    table.columns = ["same"] * table.shape[1]
    result = screen(table)
    assert 0 <= result.probability <= 1
    assert ((result.row_scores >= 0) & (result.row_scores <= 1)).all()


def test_leaves_the_callers_table_and_torch_state_alone():
    table, state = recorded(300), torch.get_rng_state()
    with torch.inference_mode():
        inside = screen(table)
    assert inside == screen(table)
    assert torch.equal(state, torch.get_rng_state())
    pd.testing.assert_frame_equal(table, recorded(300))


def test_shipped_model_is_small_and_holds_only_weights():
    assert SHIPPED.stat().st_size < 2_000_000
    with np.load(SHIPPED, allow_pickle=False) as arrays:
        assert {arrays[name].dtype for name in arrays} == {np.dtype("float32")}


def test_the_p_value_counts_the_real_tables_that_score_as_high_in_the_worst_form():
    screener, table = Screener.load(), imitated(recorded(300))
    for forms, p_value, verdict in [
        ([[-100] * 39], 0.025, "likely synthetic"),
        ([[-100] * 39, [-100] * 19 + [np.nan] * 20], 0.05, "unclear"),
        ([[100] * 3 + [-100] * 16, [100] + [-100] * 18], 0.2, "unclear"),
    ]:
        screener.real_logits, screener.real_folds = torch.tensor(forms).float(), torch.zeros(len(forms[0]))
        result = screen(table, model=screener)
        assert (result.p_value, result.verdict) == (p_value, verdict)


def test_each_real_table_is_compared_by_the_network_of_its_own_fold():
    screener = Screener()
    screener.real_logits, screener.real_folds = torch.tensor([[1.0, 1.0, 1.0]]), torch.tensor([0.0, 3.0, 3.0])
    assert screener.p_value(torch.tensor([2.0, 2.0, 2.0, 0.0, 2.0])) == 3 / 4


def test_the_threshold_keeps_within_five_percent_in_nine_of_ten_draws_of_the_real_tables():
    forms = Screener.load().real_logits.isfinite().sum(1).numpy()
    assert len(forms) == len(FORMS)
    for tables in forms:
        assert binom.cdf(int(ALPHA * (tables + 1)) - 1, tables, 0.05) <= 0.1


def test_a_model_for_other_features_is_refused(tmp_path):
    with np.load(SHIPPED) as arrays:
        np.savez(tmp_path / "newer.npz", **{**arrays, "features_version": np.float32(99)})
        np.savez(tmp_path / "first.npz", **{name: arrays[name] for name in arrays if name != "features_version"})
    for name, version in (("newer", 99), ("first", 1)):
        with pytest.raises(InputError, match=f"features of version {version},.*screen-train"):
            screen(recorded(10), model=tmp_path / f"{name}.npz")


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "text.npz").write_text("hello")
    np.savez(tmp_path / "other.npz", centre=np.zeros(3))
    np.savez(tmp_path / "pickle.npz", centre=np.array([{}]))
    for name in ("text", "other", "pickle", "absent"):
        with pytest.raises(InputError, match="screening model"):
            screen(recorded(10), model=tmp_path / f"{name}.npz")


def test_commands_are_registered_without_heavy_imports():
    code = "import sys, rintaw_sampler.screening; print(*{'torch', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
