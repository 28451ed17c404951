from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import Key, RintawError, detect, select, trace
from rintaw_sampler.demo import customers
from rintaw_sampler.tables import sample

NAMES = [f"client {i}" for i in range(2000)]


@pytest.fixture(scope="module")
def marked(key):
    return select(customers(2000), key, seed=0)


def test_the_three_verdicts(key, marked):
    found, absent, few = (detect(t, key) for t in (marked, customers(1000), marked.head(15)))
    assert [r.verdict for r in (found, absent, few)] == ["found", "not found", "too few rows"]
    assert [bool(r) for r in (found, absent, few)] == [True, False, False]
    assert "1,000 rows and 10 columns" in str(absent)
    assert 0 < found.p_value < 1e-50
    with pytest.raises(FrozenInstanceError):
        found.detected = False


def test_copies_of_a_few_rows_are_too_few_to_tell(key):
    assert detect(pd.concat([customers(20)] * 200), key).verdict == "too few rows"


def test_another_key_finds_nothing(marked):
    assert detect(marked, Key(bytes(32))).verdict == "not found"


def test_the_order_of_rows_and_columns_changes_nothing(key, marked):
    assert detect(marked.iloc[::-1, ::-1], key) == detect(marked, key)


@pytest.mark.parametrize("order", [None, "income"])
def test_a_table_past_the_limit_gives_one_result_however_it_is_split(key, monkeypatch, order):
    table = select(customers(16_000), key, seed=0)
    table = pd.concat([table, table.head(3000)])
    monkeypatch.setattr(sample, "MOST_ROWS", 2048)
    whole = detect(table, key)
    monkeypatch.setattr(sample, "PART_CELLS", 20_480)
    assert detect(table.sort_values(order) if order else table, key) == whole
    assert (whole.rows, whole.detected) == (11_000, True)


@pytest.mark.parametrize("recipient", [None, "Ada"])
@pytest.mark.parametrize("share", [0.2, 0.5])
def test_the_marked_share_is_estimated(key, share, recipient):
    marked = select(customers(int(40_000 * share)), key, recipient=recipient, seed=0)
    result = detect(pd.concat([marked, customers(20_000 - len(marked), seed=1)]), key)
    low, high = result.marked_share_interval
    assert share / 4 < low < share < high
    assert result.marked_share == pytest.approx(share, rel=0.5)


def test_untouched_rows_with_added_columns_may_all_be_marked(key):
    random = np.random.default_rng(0)
    added = {name: random.integers(10**9, size=5000) for name in ("card", "phone", "tax", "zip")}
    copies = [select(customers(10_000), key, seed=seed).assign(**added) for seed in range(5)]
    assert sum(detect(rows, key).marked_share_interval[1] == 1 for rows in copies) >= 4  # it is a 95% interval


def test_the_result_names_the_method_and_version(key, marked):
    found, absent = detect(marked, key), detect(customers(1000), key)
    assert (found.method, found.version, absent.method, absent.version) == ("layered", 3, None, None)


def test_a_reference_restores_renamed_and_shuffled_columns(key, marked):
    renamed = marked.iloc[:, ::-1].set_axis(list("abcdefghij"), axis=1)
    assert "renamed" in detect(renamed, key).advice
    assert detect(renamed, key, reference=customers(3000, seed=1)).z >= 0.98 * detect(marked, key).z


def test_a_reference_does_not_lend_its_own_mark(key, marked):
    assert not detect(customers(1000, seed=1), key, reference=marked).detected


def test_a_table_without_a_header_gets_advice(key, marked):
    assert "no header" in str(detect(marked.to_numpy(), key))
    assert detect(marked.to_numpy(), key, reference=customers(3000, seed=1)).advice is None


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": [1]}),
        pd.DataFrame({"a": [None] * 9, "b": np.nan, "c": pd.NaT}),
        pd.DataFrame({"a": [np.inf, -np.inf, 1e308], "b": [[1], [2, 3], {}], "c": [0.0, -0.0, 5e-324], "C": 1}),
    ],
)
def test_odd_tables_get_a_verdict(key, table):
    result = detect(table, key, reference=table.add_prefix("other "))
    assert (result.verdict, np.isfinite(result.z)) == ("too few rows", True)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (customers(5).head(0), {}, "empty"),
        (customers(5)[[]], {}, "0 columns"),
        (customers(5)[["age", "age"]], {}, "duplicate column names"),
        (np.zeros((2, 20_001)), {}, "20,000"),
        (customers(5), {"alpha": 0}, "alpha"),
        (customers(5), {"alpha": float("nan")}, "alpha"),
        (customers(5), {"method": "paper"}, "method"),
        (customers(5), {"device": "abacus"}, "not a device"),
        (customers(5), {"device": "cuda:99"}, "not available"),
        (customers(5), {"reference": customers(5).head(0)}, "In the reference"),
    ],
)
def test_bad_input_is_named(key, table, options, cause):
    with pytest.raises(RintawError, match=cause):
        detect(table, key, **options)


def copy_for(name, key, seed=0, columns=slice(None)):
    return select(customers(2000, seed)[columns], key, recipient=name, seed=0)


@pytest.mark.parametrize("columns", [slice(None), ["age", "income"]])
def test_a_copy_is_traced_to_its_recipient_and_detected_without_the_name(key, columns):
    rows = copy_for("client 7", key, columns=columns)
    assert [match.recipient for match in trace(rows, key, NAMES)] == ["client 7"]
    assert detect(rows, key).detected
    assert "'client 7'" in str(detect(rows, key, recipients=NAMES))


def test_a_short_copy_has_one_verdict_and_is_never_called_unmarked(key):
    traced = []
    for seed in range(4):
        rows = copy_for("client 7", key, seed).head(150)
        named = detect(rows, key, recipients=NAMES[:20])
        assert named.verdict == "found"
        assert named.recipients == trace(rows, key, NAMES[:20])
        assert all(named.p_value <= match.p_value for match in named.recipients)
        assert detect(rows, key).verdict != "not found"
        traced += [match.recipient for match in named.recipients]
    assert set(traced) == {"client 7"}
    assert len(traced) >= 3  # So few rows do not always name their recipient.


def test_two_who_pool_their_copies_are_both_named_the_larger_first(key):
    pooled = pd.concat([copy_for("client 3", key).head(600), copy_for("client 9", key, seed=1)])
    assert [match.recipient for match in trace(pooled, key, NAMES)] == ["client 9", "client 3"]


def test_nobody_is_named_for_other_rows(key, marked):
    assert [trace(rows, key, NAMES) for rows in (customers(1000), marked, copy_for("a stranger", key))] == [[], [], []]


def test_the_p_value_pays_for_every_name(key):
    rows = copy_for("client 7", key).head(400)
    (alone,), (among,) = trace(rows, key, ["client 7", " client 7 "]), trace(rows, key, NAMES)
    assert among.p_value / alone.p_value == pytest.approx(len(NAMES), rel=1e-3)


@pytest.mark.parametrize(("names", "cause"), [([], "empty"), ("client 7", "list of names"), ([" "], "not empty")])
def test_bad_recipients_are_named(key, marked, names, cause):
    with pytest.raises(RintawError, match=cause):
        trace(marked, key, names)
