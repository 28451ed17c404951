"""Matching on unscored columns, on columns that the user pairs, and on columns that nothing but their place tells."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import (
    InputError,
    WatermarkedSampler,
    commit,
    detect,
    locate,
    scan,
    select,
    trace,
    verify,
    write_bundle,
)
from rintaw_sampler.adapter import Adapter
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.config import DetectConfig
from rintaw_sampler.matching.alignment import aligned
from rintaw_sampler.proof.stated_columns import share_for_pairs
from rintaw_sampler.tables.sample import read_sample

PAIRS = {
    "born": "age",
    "log_income": "income",
    "risk": "credit_score",
    "wealth_decile": "balance",
    "near": "commute_km",
}


def people(count, seed):
    random = np.random.default_rng(seed)
    words = ["".join(word) for word in random.choice(list("abcdefghiklmnoprstu"), (2 * count, 9))]
    emails = [f"{word}@example.com" for word in words[count:]]
    return customers(count, seed).assign(name=words[:count], email=emails, id=random.integers(10**12, size=count))


def features(rows):
    """As SQL would make them. No column keeps its name or its values."""
    made = {
        "born": 2027 - rows["age"],
        "log_income": np.log1p(rows["income"]),
        "risk": 1000 / rows["credit_score"],
        "wealth_decile": pd.qcut(rows["balance"].rank(method="first", ascending=False), 10, labels=False),
        "near": np.exp(-rows["commute_km"] / 10),
    }
    return pd.DataFrame(made)


@pytest.fixture(scope="module")
def given(key, tmp_path_factory):
    key, record = key.derive("people"), tmp_path_factory.mktemp("people") / "record"
    candidates = {name: people(1600, seed) for seed, name in enumerate(["acme", "birch"])}
    copies = {name: select(rows, key, recipient=name, record=record, seed=0) for name, rows in candidates.items()}
    return SimpleNamespace(key=key, record=record, candidates=candidates, commitment=commit(key, record), **copies)


def names(matches):
    return [match.recipient for match in matches]


@pytest.mark.parametrize(
    "columns",
    [{"name": "name", "email": "email"}, {"contact": "email"}, {"id": "id"}, {"plan": "plan", "name": "name"}],
    ids=str,
)
def test_unscored_columns_trace_a_table_and_its_rows(given, columns):
    table = pd.concat([given.birch[:300], people(300, 9)], ignore_index=True)[list(columns.values())]
    table = table.set_axis(list(columns), axis=1)
    result = detect(table, given.key, record=given.record)
    assert (names(result.recipients), result.matched_columns, result.matched_rows) == (["birch"], columns, 300)
    located = locate(table, given.key, given.record)
    assert located["released income"][:300].tolist() == given.birch["income"][:300].tolist()
    assert not located["ours"][300:].any()


def test_one_true_link_is_enough_beside_new_ids_and_scrambled_columns(given):
    table = people(800, 8).assign(
        email=given.acme["email"].to_numpy(), id=given.birch["id"].to_numpy()[0] + np.arange(800)
    )
    assert names(trace(table, given.key, record=given.record)) == ["acme"]


class Numbering(Adapter):
    """Gives the kept rows their ids and addresses afterwards, as SDV does."""

    def draw(self, n):
        return customers(n, seed=n)

    def added_columns(self):
        return ["id", "email"]

    def finish(self, rows):
        return rows.assign(id=np.arange(len(rows)) * 3, email=[f"user{i}x@example.com" for i in range(len(rows))])


def test_values_that_were_given_after_the_tournament_count_for_nothing(key, tmp_path):
    rows = WatermarkedSampler(Numbering(None), key, recipient="acme", record=tmp_path).sample(500)
    result = detect(rows[["id", "email"]], key, record=tmp_path)
    assert (result.detected, result.identical_rows, result.withheld_rows) == (False, {}, None)
    assert "'email', 'id' were given after the rows were chosen" in result.advice
    assert detect(rows, key, record=tmp_path).identical_rows == {"acme": 500}
    with pytest.raises(InputError, match="no column 'email' that the model drew"):
        detect(rows, key, record=tmp_path, columns={"email": "email"})


@pytest.mark.parametrize(
    ("edit", "columns"),
    [(lambda rows: rows[["name", "email"]], {}), (lambda rows: rows[["age", "income"]], {}), (features, PAIRS)],
    ids=["unscored", "join", "paired"],
)
def test_the_weights_are_the_same_whichever_candidates_were_kept(given, tmp_path, edit, columns):
    candidates, weights, kept = given.candidates["acme"], [], []
    table = edit(candidates.nlargest(300, "income"))
    for name in "ab":
        key = given.key.derive(name)
        kept.append(set(select(candidates, key, recipient="acme", record=tmp_path / name, seed=0)["id"]))
        config = DetectConfig.of(key, record=tmp_path / name, columns=columns)
        alignments = aligned(read_sample(table, "cpu").cells, config.families, config.stated)
        weights.append([each for alignment in alignments for each in alignment.weightings])
    assert len(kept[0] & kept[1]) < 500
    assert sum(each.matched for each in weights[0]) > 100
    for first, second in zip(*weights, strict=True):
        assert np.array_equal(first.rows, second.rows)
        assert np.array_equal(first.values, second.values)
    assert detect(table, key, record=tmp_path / name, columns=columns).p_value > 0.01


def test_paired_columns_may_be_transformed_and_reversed_in_every_interface(given, tmp_path, capsys):
    leak, options = tmp_path / "features.csv", {"record": given.record, "columns": PAIRS}
    features(given.acme).to_csv(leak, index=False)
    unpaired = detect(leak, given.key, record=given.record)
    assert not unpaired.detected
    assert "columns=" in unpaired.advice

    result = detect(leak, given.key, **options)
    assert (names(result.recipients), result.matched_columns) == (["acme"], PAIRS)
    located = locate(leak, given.key, **options)
    assert (located["released income"].to_numpy() == given.acme["income"].to_numpy()).mean() > 0.8
    assert scan(leak, given.key, records=given.record, columns=PAIRS)["recipients"].tolist() == ["acme"]
    given.key.save(tmp_path / "key")
    arguments = [leak, "--key", tmp_path / "key", "--record", given.record]
    arguments += [f"--match-column={theirs}={ours}" for theirs, ours in PAIRS.items()]
    for command in (
        ["trace"],
        ["scan"],
        ["locate", "--output", tmp_path / "rows.csv"],
        ["detect", "--bundle", tmp_path / "b"],
    ):
        assert main(list(map(str, [command[0], *arguments, *command[1:]]))) == 0
    assert verify(tmp_path / "b", given.commitment)


def test_a_bundle_pays_for_its_pairs_and_cannot_hide_them(given, tmp_path):
    table = features(given.acme[:300])
    free = detect(table, given.key, record=given.record, columns=PAIRS)
    paid = write_bundle(table, given.key, given.record, tmp_path / "b", columns=PAIRS)
    assert free.p_value * 1e4 < paid.p_value < 1e-4
    assert "allows for every such choice" in (tmp_path / "b" / "report.html").read_text()
    finding = json.loads((tmp_path / "b" / "finding.json").read_text())
    for columns in ({}, {"born": "no such column"}, ["born"]):
        (tmp_path / "b" / "finding.json").write_text(json.dumps(finding | {"columns": columns}, indent=1))
        assert not verify(tmp_path / "b", given.commitment)


def test_the_shares_of_all_sets_of_pairs_add_up_to_one(given, tmp_path):
    features(given.acme).to_csv(tmp_path / "features.csv", index=False)
    config, total = DetectConfig.of(given.key, record=given.record), 0.0
    for count in range(len(PAIRS) + 1):
        some = replace(config, columns=dict(list(PAIRS.items())[:count]))
        total += math.comb(5, count) * math.perm(13, count) * share_for_pairs(1.0, some, tmp_path / "features.csv")
    assert total == pytest.approx(1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": "born"}, "the table's name comes first"),
        ({"bron": "age"}, "'bron', but no table has"),
        ({"born": "age", "risk": "Age"}, "twice"),
        (["born"], "must be a dict"),
    ],
)
def test_a_slip_in_the_pairs_is_refused(given, columns, message):
    with pytest.raises(InputError, match=message):
        detect(features(given.acme[:20]), given.key, record=given.record, columns=columns)


def test_pairs_need_a_record(given):
    with pytest.raises(InputError, match="needs record="):
        detect(features(given.acme), given.key, columns=PAIRS)


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (people(600, 7), "its rows do not match"),
        (people(600, 7)[["plan", "region"]], "cannot be told from withheld ones by 'plan', 'region'"),
        (pd.DataFrame({"id": range(600)}), "'id' were given after"),
        (pd.DataFrame({"word": list("abc") * 200, "size": 1}), "No column has the name of the record's 'age'"),
    ],
)
def test_the_advice_says_why_nothing_was_matched(given, table, reason):
    assert reason in detect(table, given.key, record=given.record).advice


def test_columns_that_look_alike_are_paired_by_their_places(key, tmp_path):
    random = np.random.default_rng(0)
    rows = select(pd.DataFrame(random.normal(size=(800, 60))).add_prefix("c"), key, record=tmp_path, seed=0)
    result = detect((rows + random.normal(size=rows.shape) / 20).add_prefix("x"), key, record=tmp_path)
    assert result.matched_columns == {f"x{name}": name for name in rows}


@pytest.mark.parametrize("in_order", [True, False])
def test_a_table_of_labels_is_matched_once_all_are_numbered(key, tmp_path, in_order):
    random = np.random.default_rng(0)
    shares = None if in_order else [0.1, 0.4, 0.2, 0.3]
    rows = pd.DataFrame(random.choice(["red", "green", "blue", "grey"], (1000, 10), p=shares)).add_prefix("q")
    rows = select(rows, key, recipient="acme", record=tmp_path, seed=0)
    numbered = rows.apply(lambda column: pd.factorize(column, sort=in_order)[0])
    assert names(trace(numbered, key, record=tmp_path)) == ["acme"]
