"""Who is accused, what "not found" says, and the kinds of release."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from rintaw_sampler import InputError, Key, Paper, WatermarkedSampler, detect_model, model_queries, select
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.config import DetectConfig
from rintaw_sampler.detection.models import ModelTest
from rintaw_sampler.querying import queries, weights
from rintaw_sampler.querying.answers import ask
from tests.entities.shops import LINKS, generator, shop, visits

from .conftest import NUMBERS, forest, named


def regression(rows, target):
    features = rows.select_dtypes("number").drop(columns=target)
    features = features[[name for name in features if not name.endswith("_id")]]
    return RandomForestRegressor(10, random_state=0).fit(features, rows[target])


@pytest.mark.parametrize("source", ["other rows", "all the candidates"])
def test_an_innocent_model_is_not_found(case, source):
    rows = customers(1000, seed=9) if source == "other rows" else case.drawn["Initech"]
    result = detect_model(forest(rows), case.key, case.record, target="left")
    assert (result.verdict, result.recipients) == ("not found", [])
    assert result.p_value > 0.01


def test_the_p_value_holds_over_keys(case):
    test = ModelTest.of(DetectConfig.of(case.key, record=case.record), "left", 500, recipients=["Initech"])
    answers, release = ask(case.model, test.queries), test.releases[0]
    p_values = []
    for number in range(40):
        other = replace(release, key=Key(bytes([number + 1]) * 32))
        vars(other)["families"] = release.families
        p_values.append(replace(test, releases=[other]).search(answers).p_value)
    assert np.mean(np.array(p_values) <= 0.1) <= 0.1
    assert min(p_values) < 1


def test_of_copies_from_the_same_candidates_only_the_right_one_is_named(key, tmp_path):
    copies = {name: select(customers(3000), key, recipient=name, record=tmp_path, seed=0) for name in "abc"}
    assert named(detect_model(forest(copies["b"]), key, tmp_path, target="left")) == ["b"]


def test_a_model_of_two_copies_names_both(case):
    model = forest(pd.concat(case.copies.values()))
    assert sorted(named(detect_model(model, case.key, case.record, target="left"))) == ["Acme", "Initech"]


def test_the_owner_stands_out_among_more_recipients_and_rows_than_are_tested_apart(key, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "MAX_TESTED", 2000)
    copies = [select(customers(600, seed), key, recipient=f"n{seed:02}", record=tmp_path, seed=0) for seed in range(20)]
    assert named(detect_model(forest(copies[-1]), key, tmp_path, target="left")) == ["n19"]


def test_a_linear_model_is_not_called_innocent(case):
    model = LinearRegression().fit(case.rows[["age", "income"]], case.rows["balance"])
    result = detect_model(model, case.key, case.record, target="balance")
    assert result.verdict == "not found"
    assert "does not show that the model was not trained" in str(result)
    assert f"{np.ceil(100 * result.detectable_auc):.0f} times in 100" in str(result)


def test_the_memory_that_is_said_to_be_detectable_is_found_and_a_third_of_it_is_not(case):
    noise = np.random.default_rng(0).normal(size=4000)
    auc = detect_model(lambda rows: noise, case.key, case.record).detectable_auc

    def remembering(effect_size):
        released = pd.MultiIndex.from_frame(case.rows)
        return lambda rows: noise + effect_size * pd.MultiIndex.from_frame(rows).isin(released)

    assert detect_model(remembering(2**0.5 * ndtri(auc)), case.key, case.record)
    assert not detect_model(remembering(2**0.5 * ndtri(auc) / 3), case.key, case.record)


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("target", ["left", "balance", None])
def test_a_few_queries_cannot_tell(case, count, target):
    result = detect_model(lambda rows: rows["age"] / 100, case.key, case.record, target=target, queries=count)
    assert (result.verdict, result.rows, result.detectable_auc) == ("too few rows", count, None)
    assert "Ask more queries" in str(result)


@pytest.mark.parametrize("target", ["left", "balance", None])
def test_a_constant_model_is_not_found(case, target):
    assert detect_model(lambda rows: np.zeros(len(rows)), case.key, case.record, target=target).verdict == "not found"


def test_the_chosen_queries_tell_more_than_others(case):
    options = {"key": case.key, "record": case.record, "target": "left"}
    listed = model_queries(**options)[:600]
    at_random = listed[["rintaw_query"]].assign(answer=case.model.predict(listed.drop(columns="rintaw_query")))
    assert detect_model(case.model.predict, queries=600, **options).z > 1.3 * detect_model(at_random, **options).z


def test_queries_and_weights_depend_on_neither_the_key_nor_what_was_kept(tmp_path):
    """Entities are numbered as they are delivered, so their delivered ids would show which were kept."""
    shown, leanings, released = [], [], []
    for number in (1, 2):
        key, record = Key(bytes([number]) * 32), tmp_path / str(number)
        sampler = WatermarkedSampler(generator(visits, 0), key, entity="patient_id", record=record, seed=number)
        released.append(sampler.sample(300))
        target = released[0].select_dtypes("float").columns[0]
        test = ModelTest.of(DetectConfig.of(key, record=record), target, 700)
        shown.append(test.queries.listed(test.queries.chosen))
        leanings.append(weights.leanings(test.queries, ask(lambda rows: rows["patient_id"], test.queries)))
    assert not released[0].equals(released[1])
    pd.testing.assert_frame_equal(*shown)
    np.testing.assert_array_equal(*leanings)


def test_a_large_record_is_read_only_in_part(case, monkeypatch):
    monkeypatch.setattr(queries, "MAX_CELLS", 20_000)
    test = ModelTest.of(DetectConfig.of(case.key, record=case.record), "left", 1000)
    assert len(test.queries.rows) == 2000
    assert named(test.verdict(ask(case.model, test.queries))) == ["Initech"]


def test_the_release_is_named(key, tmp_path):
    copies = {
        (month, name): select(customers(1500, seed), key, release=month, recipient=name, record=tmp_path, seed=0)
        for seed, (month, name) in enumerate([("march", "Acme"), ("april", "Acme"), ("april", "Initech")])
    }
    model = forest(copies["april", "Acme"])
    result = detect_model(model, key, tmp_path, target="left")
    assert (result.releases, named(result), result.rows) == (["april"], ["Acme"], 4500)
    assert "release 'april'" in str(result)
    assert detect_model(model, key.derive("april"), tmp_path, target="left", recipients=["Acme"]).rows == 1500
    assert detect_model(model, key, tmp_path, target="left", release="march").verdict == "not found"


def test_the_paper_s_mark(key, tmp_path):
    rows = select(customers(4000)[NUMBERS], key, method=Paper(), recipient="Acme", record=tmp_path, seed=0)
    result = detect_model(regression(rows, "balance"), key, tmp_path, target="balance")
    assert (named(result), result.method) == (["Acme"], "paper")


def test_sequences(key, tmp_path):
    rows = WatermarkedSampler(
        generator(visits, 0), key, entity="patient_id", recipient="Acme", record=tmp_path, seed=0
    ).sample(800)
    target = rows.select_dtypes("float").columns[0]
    assert named(detect_model(regression(rows, target), key, tmp_path, target=target)) == ["Acme"]


def test_related_tables(key, tmp_path):
    tables = WatermarkedSampler(
        generator(shop, 0), key, relationships=LINKS, recipient="Acme", record=tmp_path, seed=0
    ).sample(1500)
    model = regression(tables["orders"].assign(day=tables["orders"]["day"].astype("int64")), "amount")

    def predict(rows):
        return model.predict(rows.assign(day=rows["day"].astype("int64"))[model.feature_names_in_])

    assert named(detect_model(predict, key, tmp_path, target="amount")) == ["Acme"]
    assert not detect_model(lambda rows: rows["km"], key, tmp_path, table="parcels")
    with pytest.raises(InputError, match="Say which table"):
        detect_model(predict, key, tmp_path)
