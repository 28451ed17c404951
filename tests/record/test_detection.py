import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from rintaw_sampler import (
    InputError,
    Key,
    Paper,
    TooLittleVariety,
    WatermarkedSampler,
    detect,
    locate,
    released_rows,
    scan,
    select,
)
from rintaw_sampler.audit import report_detection
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.conclusion import _personal_sums
from rintaw_sampler.detection.recorded import weighted_readings
from rintaw_sampler.format.signs import PERSONAL
from rintaw_sampler.matching.alignment import Alignment
from rintaw_sampler.matching.candidates import families
from rintaw_sampler.methods.evidence import signed_sum_tail, tail_bound
from rintaw_sampler.record.folder import Record
from rintaw_sampler.record.released import kept_flags
from rintaw_sampler.tables.sample import read_sample

from .edits import as_features, jittered


def names(result):
    return [match.recipient for match in result.recipients]


def look_at(candidates, weights, key):
    return next(weighted_readings(candidates, weights, key, 1.0))


def survey(random, questions=4):
    return lambda n: pd.DataFrame(random.choice(5, (n, questions), p=[0.1, 0.2, 0.35, 0.25, 0.1])).add_prefix("q")


def test_a_whole_pipeline_is_undone_and_its_columns_named(release):
    features, true_names = as_features(release.acme)
    result = detect(features, release.key, record=release.record)
    assert not detect(features, release.key)
    assert (result.z > 18, names(result), result.matched_rows > 570) == (True, ["acme"], True)
    found = {true_names[column]: recorded.replace(" = ", "_") for column, recorded in result.matched_columns.items()}
    assert found == {name: name for name in true_names.values() if name != "foreign"}


def test_an_array_whose_columns_have_moved_is_matched(key, tmp_path):
    marked = select(customers(800).select_dtypes("number").to_numpy(), key, record=tmp_path, seed=0)
    assert detect(marked[:, ::-1], key, record=tmp_path).matched_columns == {i: str(6 - i) for i in range(7)}


def test_both_recipients_of_a_mixture_are_named(release):
    mixed = jittered(pd.concat([release.acme, release.birch[:150], customers(500, seed=3)]))
    assert names(detect(mixed, release.key, record=release.record)) == ["acme", "birch"]


@pytest.mark.parametrize("orders", [(0, 0, 0), (0, 1, 2)])
def test_recipients_of_the_same_candidates_are_told_apart(key, tmp_path, orders):
    shuffled = {
        name: customers(800).sample(frac=1, random_state=order) for name, order in zip("abc", orders, strict=True)
    }
    copies = {name: select(rows, key, recipient=name, record=tmp_path, seed=0) for name, rows in shuffled.items()}
    located = locate(jittered(copies["b"], 0.03), key, tmp_path)
    assert set(located.recipient[located.ours]) == {"b"}
    assert located.ours.mean() > 0.9


def test_the_papers_method_has_a_record_too(key, tmp_path):
    marked = select(customers(1600), key, method=Paper(columns=["income", "age"]), record=tmp_path, seed=0)
    assert detect(jittered(marked), key, record=tmp_path).method == "paper"


@pytest.mark.parametrize("coarse", [False, True])
def test_z_is_standard_on_tables_made_of_the_candidates(key, tmp_path, coarse):
    """The rows that one key kept are, to any other, a table made of the candidates without the key."""
    rows = survey(np.random.default_rng(0))(800) if coarse else customers(400).iloc[:, :5]
    marked = select(rows, key, record=tmp_path, seed=0)
    [candidates] = families(Record(tmp_path).parts)
    [weights] = Alignment(read_sample(marked).cells, candidates).weightings

    def scores(key):
        return [test.evidence.z() for test in look_at(candidates, weights, key).tests]

    z = np.array([scores(key.derive(str(i))) for i in range(60)])
    assert max(scores(key)) > 10
    assert abs(z.mean(0)).max() < 0.45
    assert 0.7 < z.std(0).min() <= z.std(0).max() < 1.3


def test_the_sharper_test_for_a_name_is_standard_for_every_other_name(release):
    """Its weights look at the common signs, which this copy bears. That must lend nothing to another name."""
    [candidates] = families(Record(release.record).parts)
    [weights] = Alignment(read_sample(release.acme[:200]).cells, candidates).weightings
    look = look_at(candidates, weights, release.key)
    own, plain = (_personal_z(tests[0], release.key, ["acme"])[0] for tests in (look.naming_tests, look.tests))
    others = _personal_z(look.naming_tests[0], release.key, [f"name {i}" for i in range(4000)])
    assert own > plain > 6
    assert (abs(others.mean()) < 0.06, 0.95 < others.std() < 1.05) == (True, True)


def _personal_z(test, key, names):
    return _personal_sums([test], key, names)[0] / float(test.evidence.sums[:PERSONAL].norm())


@pytest.mark.parametrize(("small", "large"), [(2560, 0), (400, 0), (2000, 1), (30, 1), (4, 0)])
def test_the_tail_bound_for_names_is_above_the_exact_tail(small, large):
    weights = np.append(np.ones(small), np.full(large, 20.0))
    norm, heads = np.linalg.norm(weights), np.arange(small + 1)
    sums = np.add.outer(2.0 * heads - small, [-20 * large, 20 * large]) / norm
    for z in np.unique(sums[(sums > 0) & (sums < 9)]):
        exact = binom.pmf(heads, small, 0.5) @ (sums >= z).mean(1)
        assert exact <= signed_sum_tail(weights / norm, z) <= tail_bound(z)
    assert small < 2560 or signed_sum_tail(weights / norm, 4.0) < tail_bound(4.0) / 2


def test_a_mark_with_no_released_row_is_not_called_a_copy(release, tmp_path):
    """Rows that bear the mark and were never released, as a forger's do."""
    others = select(customers(1200, seed=11), release.key, recipient="acme", seed=0)
    result = report_detection(others, release.key, tmp_path / "report.html", record=release.record)
    assert (result.detected, result.matched_rows, result.lacks_released_rows) == (True, 0, True)
    assert str(result).startswith("Mark found, but no released row")
    assert "does not show that the table is a copy" in (tmp_path / "report.html").read_text()
    others.to_csv(tmp_path / "others.csv", index=False)
    assert "does not show a copy" in scan(tmp_path / "others.csv", release.key, records=release.record).note[0]
    assert not detect(release.acme, release.key, record=release.record).lacks_released_rows


def test_columns_that_noise_has_drowned_do_not_drown_the_others(key, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.beta(1, 8, (1200, 14)) * ([1] * 12 + [1e5] * 2)).add_prefix("share ").add_suffix(" of")
    marked = select(rows, key, record=tmp_path, seed=0)
    assert detect(marked + random.normal(size=marked.shape), key, record=tmp_path).z > 15


def test_the_p_value_does_not_read_which_candidates_were_kept(key, tmp_path):
    suspect = jittered(select(customers(400), key, record=tmp_path / "true", seed=0))
    before = detect(suspect, key, record=tmp_path / "true")
    [part] = Record(tmp_path / "true").parts
    flipped = Record.begin(tmp_path / "flipped", key.fingerprint)
    flipped.add(part.candidates(), np.flatnonzero(~kept_flags(part)), part.facts)
    after = detect(suspect, key, record=flipped.path)
    assert (after.p_value, after.z, after.matched_rows) == (before.p_value, before.z, 0)


def test_what_is_recorded_beside_the_kept_flags_is_alike_under_any_signs(key, tmp_path):
    for name in "ab":  # a recipient's name changes most signs, and nothing else
        sampler = WatermarkedSampler(
            lambda n: np.random.normal(size=(n, 4)), key, recipient=name, record=tmp_path, seed=0
        )
        sampler.sample(300), sampler.sample(400)
    parts = Record(tmp_path).parts
    for one, other in zip(parts[:2], parts[2:], strict=True):
        assert vars(one.facts) | {"recipient": "b"} == vars(other.facts)
        assert one.candidates().equals(other.candidates())


def test_the_candidates_the_dropped_rows_and_plain_rows_are_not_accused(release):
    candidates = release.candidates["acme"]
    for table in (candidates, candidates.drop(release.acme.index), customers(600, seed=9)):
        assert detect(table, release.key, record=release.record).verdict == "not found"
        assert not locate(table, release.key, release.record).ours.any()


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"note": ["a", "b", "c"] * 9}),
        pd.DataFrame({"age": [np.nan] * 5, "income": [np.inf, -np.inf, 1e308, 0, 1]}),
        pd.DataFrame({"age": ["old", 3, None], "region": [1.5, 2, 3], "plan": "basic"}),
        customers(1),
    ],
)
def test_odd_tables_get_a_verdict(release, table):
    assert not detect(table, release.key, record=release.record)
    assert not locate(table, release.key, release.record).ours.any()


def test_another_keys_record_is_refused(release):
    with pytest.raises(InputError, match="is the record of key"):
        detect(release.acme, Key.generate(), record=release.record)


def test_each_call_of_a_survey_is_marked_and_found_with_a_record(key, tmp_path):
    model = survey(np.random.default_rng(0))
    sampler = WatermarkedSampler(model, key, record=tmp_path)
    calls = [sampler.sample(1000) for _ in range(4)]
    assert detect(calls[-1], key, record=tmp_path)
    assert sampler.detect(pd.concat(calls))
    assert not detect(model(4000), key, record=tmp_path)


def test_below_the_floor_even_a_record_is_refused(key, tmp_path):
    with pytest.raises(TooLittleVariety, match="even the record"):
        WatermarkedSampler(survey(np.random.default_rng(0), 2), key, record=tmp_path).sample(1000)


def test_locate_names_edited_rows_in_the_tables_order(release):
    ours = jittered(release.birch[:250], 0.05)
    table = pd.concat([ours, customers(2000, seed=5)], keys=["ours", "foreign"]).sample(frac=1, random_state=0)
    located = locate(table, release.key, release.record)
    assert located.index.equals(table.index)
    assert located.ours["ours"].mean() > 0.9
    assert located.ours["foreign"].sum() <= 6
    named = located.loc["ours"].query("ours")
    assert set(named.recipient) == {"birch"}
    assert (named["released balance"] == release.birch.balance[named.index]).mean() > 0.98
    assert released_rows(release.record).balance.iloc[named.released_row].tolist() == named["released balance"].tolist()


def test_locate_learns_from_the_changed_rows_apart_from_the_others(release, monkeypatch):
    """At a rate of 1%, so few rows allow one decoy, and the count would hang on where the second happens to fall."""
    table = pd.concat([jittered(release.acme[:200], 0.2), customers(3000, seed=6)], ignore_index=True)
    ours = locate(table, release.key, release.record, fdr=0.05).ours
    assert (ours[:200].mean() > 0.95, ours[200:].sum() <= 3) == (True, True)
    monkeypatch.setattr("rintaw_sampler.matching.bins.Bins.is_finer", lambda _, values: np.zeros(len(values), bool))
    assert locate(table, release.key, release.record, fdr=0.05).ours[:200].mean() < ours[:200].mean() - 0.2


def test_locate_names_a_few_rows_once_the_mark_is_found(release):
    assert locate(release.acme[:80], release.key, release.record).ours.all()
