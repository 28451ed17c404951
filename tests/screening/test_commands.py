import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import screening_generators
from benchmarks.screening_tables import FRESH, TESTED, TRAINED
from rintaw_sampler import InputError
from rintaw_sampler.cli.main import build_parser
from rintaw_sampler.screening import corpus, screen
from rintaw_sampler.screening.examples import cut
from rintaw_sampler.screening.generators import generate
from rintaw_sampler.screening.training import to_folds

from .tables import imitated, recorded


def run(*words):
    args = build_parser().parse_args(map(str, words))
    return args.run(args)


def test_screen_prints_words_or_json(tmp_path, capsys):
    table = recorded(300)
    table.to_csv(tmp_path / "t.csv", index=False)
    assert run("screen", tmp_path / "t.csv") == 0
    assert capsys.readouterr().out == f"{screen(table)}\n"
    run("screen", tmp_path / "t.csv", "--json")
    assert json.loads(capsys.readouterr().out) == screen(table).to_dict()
    imitated(table).to_csv(tmp_path / "fake.csv", index=False)
    run("screen", tmp_path / "fake.csv", "--reference", tmp_path / "t.csv", "--json")
    assert json.loads(capsys.readouterr().out)["verdict"] == "differs from the reference"


def test_a_corpus_of_ones_own_trains_a_working_model(tmp_path, capsys):
    real, made, cache, model = (tmp_path / name for name in ("real", "made", "corpus", "own.npz"))
    real.mkdir()
    made.mkdir()
    for seed in range(5):
        recorded(250, seed).to_csv(real / f"shop.{seed}.csv", index=False)
        imitated(recorded(250, seed)).to_csv(made / f"shop.{seed}.blur.csv", index=False)
    recorded(20).to_csv(real / "tiny.csv", index=False)
    recorded(250, 7).to_csv(real / "unimitated.csv", index=False)
    run("screen-corpus", real, "--output", cache, "--synthetic", made, "--generators")
    assert corpus.contents(cache) == {f"shop.{seed}": ["blur", "real"] for seed in range(5)} | {"unimitated": ["real"]}
    run("screen-train", cache, "--output", model, "--effort", 0.015)
    assert "will call no table likely synthetic" in capsys.readouterr().err
    unseen = recorded(250, 9)
    assert screen(unseen, model=model).verdict == "no sign found"
    assert screen(imitated(unseen), model=model).probability > 0.5
    assert screen(unseen, model=model).probability != screen(unseen).probability


def test_a_corpus_keeps_finished_files_and_refuses_another_table_of_the_same_name(tmp_path):
    corpus.add_table(tmp_path, "shop", recorded(250), ["blend"], 1)
    written = (tmp_path / "shop.blend.parquet").stat().st_ino
    corpus.add_table(tmp_path, "shop", recorded(250), ["blend"], 1)
    assert (tmp_path / "shop.blend.parquet").stat().st_ino == written
    with pytest.raises(InputError, match="another table"):
        corpus.add_table(tmp_path, "shop", recorded(250, seed=1), ["blend"], 1)


def test_bad_corpora_are_refused(tmp_path):
    with pytest.raises(InputError, match="no corpus"):
        run("screen-train", tmp_path, "--output", tmp_path / "m.npz")
    with pytest.raises(InputError, match="not a folder with tables"):
        run("screen-corpus", tmp_path / "absent", "--output", tmp_path)
    corpus.add_table(tmp_path, "shop", recorded(250), [], 1)
    with pytest.raises(InputError, match="needs 5 real tables"):
        run("screen-train", tmp_path, "--output", tmp_path / "m.npz")
    for name, table, cause in [
        ("other.x", recorded(250), "must be named"),
        ("shop.x", recorded(250).drop(columns="age"), "'age'"),
        ("shop.y", recorded(250).assign(age="old"), "'age'"),
    ]:
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        with pytest.raises(InputError, match=cause):
            corpus.add_ready_made(tmp_path, tmp_path / f"{name}.csv")


@pytest.mark.parametrize(
    "name", ["mixture", "blend", *(pytest.param(name, marks=pytest.mark.sdv) for name in ("copula", "tvae", "ctgan"))]
)
def test_generators_give_new_rows_of_the_same_kind(name):
    real = recorded(250)[["aisle", "total", "tip"]].assign(day=pd.date_range("2020-01-01", periods=250))
    made = generate(name, real, 300, steps=2)
    assert (len(made), list(made)) == (300, list(real))
    assert set(made.aisle) <= set(real.aisle)
    assert made.total.between(real.total.min(), real.total.max()).all()
    assert not made.total.isin(real.total).all()
    assert made.day.dtype.kind == "M"


@pytest.mark.parametrize("name", ["trees", "reordered", "matching", "network", "clusters", "flow", "language"])
def test_the_benchmarks_generators_keep_a_relation_between_columns(name):
    real = recorded(400)[["aisle", "age", "tip"]].assign(day=pd.date_range("2020-01-01", periods=400))
    real["age"] += 50 * (real.aisle == "south")
    made = getattr(screening_generators, name)(real, 500, np.random.default_rng(0))
    assert (len(made), list(made), made.day.dtype.kind) == (500, list(real), "M")
    assert 35 < made.age[made.aisle == "south"].mean() - made.age[made.aisle != "south"].mean() < 65
    assert not made.day.isin(real.day).all() or len(made.merge(real)) < 250


@pytest.mark.sdv  # which brings Faker
def test_made_up_tables_repeat_and_can_be_screened():
    from benchmarks.screening_made_up import made_up

    pd.testing.assert_frame_equal(made_up(3), made_up(3))
    assert screen(made_up(3)).probability is not None


def test_no_source_is_both_tested_and_trained_on():
    assert not set(map(corpus.source, TESTED + FRESH)) & set(map(corpus.source, TRAINED))


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_sources_whole_and_are_of_like_size(seed):
    random = np.random.default_rng(seed)
    tables = [(f"source{random.integers(40)}--{n}", origin) for n in range(100) for origin in ("real", "trees")]
    folds = to_folds(tables)
    sizes = np.bincount([folds[corpus.source(name)] for name, _ in tables])
    assert len(sizes) == 5
    assert np.ptp(sizes) <= 4


def test_a_corpus_keeps_the_first_rows_of_a_table_in_order(tmp_path):
    table = recorded(2500).sort_values("age", ignore_index=True)
    corpus.add_table(tmp_path, "shop", table, [], 1)
    assert corpus.load_head(tmp_path, "shop").age.tolist() == table.age[:2000].tolist()
    assert corpus.contents(tmp_path) == {"shop": ["real"]}
    (tmp_path / "heads" / "shop.real.parquet").unlink()
    assert len(corpus.load_head(tmp_path, "shop")) == 2000


@pytest.mark.parametrize("seed", range(3))
def test_tables_are_cut_as_people_cut_them(seed):
    table, random = recorded(2000).drop(columns="tip"), np.random.default_rng(seed)
    top, part = cut(table, "sorted", random), cut(table, "filtered", random)
    assert any(top[name].is_monotonic_increasing or top[name].is_monotonic_decreasing for name in top)
    assert 200 <= len(top) <= 1000
    assert len(part) >= 200
    assert part.nunique().min() == 1
    assert list(cut(table, "measurements", random)) == ["price", "count", "total", "age"]


def test_dates_in_a_csv_file_enter_the_corpus_as_dates(tmp_path):
    days = pd.date_range("2020-01-01", periods=250)
    recorded(250).assign(day=days).to_csv(tmp_path / "shop.csv", index=False)
    run("screen-corpus", tmp_path, "--output", tmp_path / "corpus", "--generators")
    assert sorted(corpus.load(tmp_path / "corpus", "shop", "real").day) == list(days)


def test_infinities_enter_the_corpus_as_missing_values(tmp_path):
    table = recorded(250)
    table.loc[:4, "total"] = [np.inf, np.inf, np.inf, -np.inf, -np.inf]
    corpus.add_table(tmp_path, "shop", table, ["blend"], 1)
    assert corpus.load(tmp_path, "shop", "real").total.isna().sum() == 5
    assert np.isfinite(corpus.load(tmp_path, "shop", "blend").total.dropna()).all()
