"""A model behind a service, and whatever can be wrong with a model or its answers."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression

from rintaw_sampler import InputError, Key, detect_model, model_queries, select
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers

from .conftest import forest, named


@pytest.fixture(scope="module")
def answers(case):
    listed = model_queries(case.key, case.record, target="left", queries=1000)
    return listed.assign(answer=case.model.predict_proba(listed.drop(columns="rintaw_query"))[:, 1])


@pytest.mark.parametrize(("target", "ending"), [("left", "csv"), ("region", "parquet"), ("region", "jsonl")])
def test_two_commands_give_the_verdict_of_the_call(case, target, ending, tmp_path, capsys):
    case.key.save(tmp_path / "key")
    options = ["--key", str(tmp_path / "key"), "--record", str(case.record), "--target", target]
    path, model = tmp_path / f"queries.{ending}", forest(case.rows, target)
    assert main(["queries", *options, "--queries", "1000", "--output", str(path)]) == 0
    assert main(["queries", *options, "--output", str(path)]) == 2

    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "jsonl": lambda path: pd.read_json(path, lines=True)}
    rows = readers[ending](path).set_index("rintaw_query")
    assert rows.shape == (1000, 9)
    given = pd.DataFrame(model.predict_proba(rows), rows.index, model.classes_)
    given.sample(frac=1, random_state=0).to_csv(tmp_path / "answers.csv")
    capsys.readouterr()
    assert main(["detect-model", str(tmp_path / "answers.csv"), *options, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["recipients"][0]["recipient"] == "Initech"
    assert printed["z"] == pytest.approx(detect_model(model, case.key, case.record, target=target, queries=1000).z)

    given.iloc[:, :] = 1 / given.shape[1]
    given.to_csv(tmp_path / "answers.csv")
    assert main(["detect-model", str(tmp_path / "answers.csv"), *options]) == 1


def test_the_order_of_the_queries_shows_neither_release_nor_recipient(case, answers):
    asked = pd.MultiIndex.from_frame(answers[["income", "balance"]])
    for rows in (pd.concat(case.copies.values()), case.drawn["Acme"]):
        is_member = asked.isin(pd.MultiIndex.from_frame(rows[["income", "balance"]]))
        assert abs(is_member.mean() - 0.5) < 0.06
        assert abs(np.corrcoef(is_member, np.arange(1000))[0, 1]) < 0.12
        assert abs(np.corrcoef(is_member[1:], is_member[:-1])[0, 1]) < 0.12


def test_answers_still_serve_when_some_are_refused_and_the_record_has_grown(key, tmp_path):
    model = forest(select(customers(2000), key, recipient="Acme", record=tmp_path, seed=0))
    listed = model_queries(key, tmp_path, target="left", queries=800).set_index("rintaw_query")
    select(customers(2000, seed=1), key, recipient="Initech", record=tmp_path, seed=0)
    given = listed.assign(left=model.predict(listed))[:700].reset_index()
    assert named(detect_model(given, key, tmp_path, target="left")) == ["Acme"]


def failing(rows):
    raise KeyError("postcode")


BAD_MODELS = {
    "raised KeyError on the queries: 'postcode'": ("left", failing),
    "raised NotFittedError": ("left", RandomForestClassifier()),
    "gave 3 answers to 4,000 queries": ("left", lambda rows: [0, 1, 0]),
    "an answer for each row, not a float": ("left", lambda rows: 0.5),
    "an answer for each row, not a NoneType": ("left", lambda rows: None),
    "answers are NaN or missing": ("balance", lambda rows: rows["income"].where(rows["age"] > 20)),
    "not finite numbers, such as 'inf'": (None, lambda rows: np.full(len(rows), np.inf)),
    "not finite numbers, such as 'basic'": ("balance", lambda rows: ["basic"] * len(rows)),
    "answers with 'a', but the target's classes are 'east', 'islands'": ("region", lambda rows: ["a"] * len(rows)),
    "answers with '0', '1', '2', but": ("region", lambda rows: np.full((len(rows), 3), 1 / 3)),
    "answers with '0.5', but": ("region", lambda rows: np.full(len(rows), 0.5)),
    "The target is a number, so give one number for each row, not 2": ("balance", lambda rows: np.ones((len(rows), 2))),
    "one number for each row, not 2": (None, lambda rows: rows[["age", "income"]]),
    "Give target=": (None, LinearRegression()),
    "takes 'age' as an input": ("age", LinearRegression().fit(pd.DataFrame({"age": [1, 2]}), [1, 2])),
    "a column 'height', which the record": ("age", LinearRegression().fit(pd.DataFrame({"height": [1, 2]}), [1, 2])),
    "Expected a fitted model": ("left", 7),
    "Loading a model's file can run any code": ("left", "model.joblib"),
    "Cannot predict 'height'": ("height", failing),
    "name of one column": (["left", "age"], failing),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_bad_model_gets_a_clear_error(case, message):
    target, model = BAD_MODELS[message]
    with pytest.raises(InputError, match=message):
        detect_model(model, case.key, case.record, target=target)


BAD_ANSWERS = {
    "with the column 'rintaw_query'": lambda given: given.drop(columns="rintaw_query"),
    "need a row for each query": lambda given: given[:0],
    "no column of answers": lambda given: given.drop(columns="answer"),
    "answered more than once": lambda given: pd.concat([given, given[:1]]),
    "No answer is to a query of this record": lambda given: given.assign(rintaw_query=range(1000)),
    "answers with 'answer', 'note'": lambda given: given.assign(note="ok"),
    "1 of the model's 1,000 answers are NaN": lambda given: given.assign(answer=given["answer"].shift()),
}


@pytest.mark.parametrize("message", BAD_ANSWERS)
def test_bad_answers_get_a_clear_error(case, answers, message):
    with pytest.raises(InputError, match=message):
        detect_model(BAD_ANSWERS[message](answers), case.key, case.record, target="left")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": 0}, "queries must be at least 1"),
        ({"recipients": ["Nobody"]}, "no recipient 'Nobody'"),
        ({"table": "orders"}, "no table 'orders'"),
        ({"record": None}, "only with the record"),
        ({"key": Key(bytes([7]) * 32)}, "not of key"),
        ({"alpha": 2}, "alpha must be"),
    ],
)
def test_bad_options_are_refused_before_the_model_is_asked(case, options, message):
    with pytest.raises(InputError, match=message):
        detect_model(failing, **{"key": case.key, "record": case.record, "target": "left"} | options)
