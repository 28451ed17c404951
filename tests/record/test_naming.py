"""`locate` keeps its false discovery rate over many keys, in the units that were really chosen."""

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import Key, WatermarkedSampler, detect, locate, released_rows, select
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.locating import NO_RATE, NOT_FOUND
from rintaw_sampler.detection.naming import _countable, _passing_by_decoys
from tests.entities.shops import visits

from .edits import jittered

FDR = 0.1
KEYS = [Key(bytes([number]) * 32) for number in range(10)]
pytestmark = pytest.mark.filterwarnings("ignore:The mark was found")


def survey(n, random):
    return pd.DataFrame(random.integers(1, 6, (n, 5))).add_prefix("q")


def rows_case(key, record, random):
    """Half of the innocent rows lie close to a candidate."""
    candidates = customers(900, seed=int(random.integers(1000)))
    marked = select(candidates, key, record=record, seed=0)
    is_innocent = candidates.index % 9 == 0
    ours = marked[~is_innocent[marked.index]]
    return ours, jittered(pd.concat([candidates[is_innocent], customers(100, seed=1001)]), 0.02), None


def repeated_rows_case(key, record, random):
    """A resampler draws some of its training rows once, and others in several calls or twice in one."""
    training = customers(1500, seed=int(random.integers(1000)))
    drawn = (training.sample(600, replace=True, random_state=random) for _ in range(3))
    released = pd.concat([select(candidates, key, record=record, seed=0) for candidates in drawn])
    is_innocent = released["balance"].isin(training["balance"][:110])
    return released[~is_innocent], training[:110], None


def entities_case(key, record, random):
    candidates = visits(500, random)
    marked = select(candidates, key, entity="patient_id", record=record, seed=0)
    innocent = candidates[candidates["patient_id"] < 50]
    return marked[marked["patient_id"] >= 50], innocent, "patient_id"


@pytest.mark.parametrize("case", [rows_case, repeated_rows_case, entities_case])
def test_the_rate_holds_among_innocent_rows_that_the_model_also_drew(case, tmp_path):
    """The worst case: the innocent rows are candidates, picked without the key, so that half of them were kept."""
    rates, named_ours = [], []
    for number, key in enumerate(KEYS):
        record = tmp_path / str(number)
        ours, innocent, entity = case(key, record, np.random.default_rng(number))
        table = pd.concat([ours, innocent], keys=[False, True], names=["is_innocent", None])
        located = locate(table, key, record, fdr=FDR)
        units = table[entity] if entity else located["released_row"]
        named = units[located["ours"]].reset_index("is_innocent").drop_duplicates()
        rates.append(named["is_innocent"].sum() / max(1, len(named)))
        named_ours.append(located["ours"][False].mean())
    assert np.mean(rates) <= FDR
    assert np.mean(named_ours) > 0.1


def test_the_rate_holds_where_innocent_rows_are_just_as_common_as_it_allows():
    """Counted apart, the rows of one, two or three draws would each pass by luck now and then, at a rate over 10%."""
    random, rates = np.random.default_rng(0), []
    chances = np.repeat([0.5, 0.75, 0.875], [540, 215, 29])
    for _ in range(100):
        is_innocent, is_kept = random.random((2, len(chances))) < [np.full(len(chances), FDR), chances]
        rows = pd.DataFrame({"keep_chance": chances, "is_kept": is_kept, "log_odds": np.inf})
        rows["unit"] = rows.index
        named = _passing_by_decoys(_countable(rows[is_innocent | is_kept], FDR), FDR)
        rates.append(is_innocent[named.index].sum() / max(1, len(named)))
    assert 0 < np.mean(rates) <= FDR


def test_an_innocent_table_beside_a_leak_is_not_named_for_a_few_lucky_entities(tmp_path):
    """A few entities of many rows are a few tosses, and so may all have been kept by luck."""
    for number, key in enumerate(KEYS[:2]):
        random = np.random.default_rng(number)
        candidates = visits(500, random)
        long = visits(60, random).assign(patient_id=lambda rows: 500 + rows["patient_id"] % 6)
        marked = select(pd.concat([candidates, long]), key, entity="patient_id", record=tmp_path / str(number), seed=0)
        lucky = marked[marked["patient_id"] >= 500]
        tables = {"leak": marked[marked["patient_id"] < 500], "innocent": lucky.assign(note=0)}
        located = locate(tables, key, tmp_path / str(number))
        assert located.loc["leak", "ours"].mean() > 0.95
        assert len(lucky) > 100
        assert not located.loc["innocent", "ours"].any()


def test_rows_of_many_small_calls_are_not_named_in_an_independent_table(key, tmp_path):
    random = np.random.default_rng(0)
    sampler = WatermarkedSampler(lambda n: survey(n, random), key, recipient="Acme", record=tmp_path)
    released = pd.concat([sampler.sample(100) for _ in range(40)], ignore_index=True)
    innocent = survey(2000, random)
    alone = locate(innocent, key, tmp_path)
    assert (alone["ours"].sum(), alone.attrs["note"]) == (0, NOT_FOUND)

    assert detect(pd.concat([released, innocent]), key, record=tmp_path)
    with pytest.warns(UserWarning, match="no row can be named"):
        mixed = locate(pd.concat([released, innocent]), key, tmp_path)
    assert (mixed["ours"].sum(), mixed.attrs["note"]) == (0, NO_RATE)


def test_no_row_is_named_where_the_mark_is_not_found(release):
    rows = release.acme[:150]
    assert locate(rows, release.key, release.record)["ours"].all()
    assert not detect(rows, release.key, record=release.record, alpha=1e-200)
    assert not locate(rows, release.key, release.record, alpha=1e-200)["ours"].any()


def test_rows_are_put_down_only_to_recipients_who_are_traced(release):
    table = pd.concat([release.acme, release.birch[:3]], ignore_index=True)
    located = locate(table, release.key, release.record)
    assert located["ours"].all()
    assert located["recipient"].tolist() == ["acme"] * len(release.acme) + [None] * 3


def test_a_pool_that_was_marked_twice_for_one_recipient_is_still_named(key, tmp_path):
    for _ in range(2):
        marked = select(customers(600), key, recipient="Acme", record=tmp_path, seed=0)
    located = locate(marked, key, tmp_path)
    assert located["ours"].all()
    assert released_rows(tmp_path)["balance"].iloc[located["released_row"]].tolist() == marked["balance"].tolist()
