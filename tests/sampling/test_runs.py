"""Which rows share a polarity, and what becomes of a call that misses the check by bad luck."""

import copy
import pickle
from contextlib import suppress
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rintaw_sampler import Adapter, InputError, Key, TooLittleVariety, WatermarkedSampler, detect, released_rows, select
from rintaw_sampler.demo import customers
from rintaw_sampler.format.polarity import POLARITIES
from rintaw_sampler.marking import check, pools
from rintaw_sampler.marking.history import History
from rintaw_sampler.record.folder import Record
from rintaw_sampler.sampling.stream import MAX_ATTEMPTS
from tests.entities.shops import LINKS, generator, shop

from .generators import Toy, table
from .test_recording import same_rows

pytestmark = pytest.mark.filterwarnings("ignore:Fewer than")

JOB = range(3000)
# Twelve independent polarities take fewer values than this less than once in 1,000 times.
RUNS, MIN_DISTINCT = 12, 4


@pytest.fixture
def scored(monkeypatch):
    """The polarity that the method was fitted to, and the run, for each table of each pool."""
    seen, ranked = [], History.ranked

    def watched(history, pool, run, *args):
        result = ranked(history, pool, run, *args)
        seen.append((history.survey.polarity, run))
        return result

    monkeypatch.setattr(History, "ranked", watched)
    return seen


def polarities(scored):
    found = {polarity for polarity, _ in scored}
    assert found <= set(POLARITIES)
    return found


def names(scored):
    return [run.name for _, run in scored]


def lengths_of_runs(scored):
    """How many pools in a row had each name. A name must have one polarity."""
    assert len({(polarity, run.name) for polarity, run in scored}) == len(set(names(scored)))
    return [len(list(same)) for _, same in groupby(names(scored))]


@pytest.mark.parametrize("maker", ["one sampler", "new samplers", "select"])
def test_other_candidates_get_another_polarity(key, scored, maker):
    model = Toy()
    sampler = WatermarkedSampler(model, key)
    make = {
        "one sampler": lambda: sampler.sample(200),
        "new samplers": lambda: WatermarkedSampler(model, key).sample(200),
        "select": lambda: select(model.sample(400), key, seed=0),
    }[maker]
    tables = [make() for _ in range(RUNS)]
    assert len(set(names(scored))) == RUNS
    assert len(polarities(scored)) >= MIN_DISTINCT
    assert detect(tables[-1], key).version == 3


def test_the_same_seed_repeats_its_rows_and_their_polarity(key, scored):
    first, again = (WatermarkedSampler(Toy(seed=own), key, seed=1).sample(200) for own in (0, 1))
    assert first.equals(again)
    assert lengths_of_runs(scored) == [2]


class Fittable(Toy):
    def fit(self):
        self.weights = [1.0]


@pytest.mark.parametrize(
    "carry_on",
    [
        lambda sampler: sampler,
        copy.copy,
        copy.deepcopy,
        lambda sampler: pickle.loads(pickle.dumps(sampler)).set_key(Key(bytes(range(32)))),
        lambda sampler: sampler.set_key(Key(bytes(range(32)))),
        lambda sampler: sampler.fit() or sampler,
        lambda sampler: sampler.reset_sampling() or sampler,
    ],
    ids=["itself", "copy", "deep copy", "pickle", "same key", "refit", "reset that rewinds nothing"],
)
def test_a_later_call_is_a_new_run_that_is_marked_for_its_own_size(key, scored, carry_on):
    sampler = WatermarkedSampler(Fittable(), key)
    sampler.sample(600)
    carry_on(sampler).sample(300)
    assert [run.release_rows for _, run in scored] == [600, 300]
    assert lengths_of_runs(scored) == [1, 1]


def test_small_calls_share_a_polarity_until_a_thousand_rows(key, scored):
    sampler = WatermarkedSampler(Toy(), key)
    tables = [sampler.sample(125) for _ in range(17)]
    assert lengths_of_runs(scored) == [8, 8, 1]
    assert detect(pd.concat(tables[8:16]), key).z > 12


def test_a_large_call_does_not_end_the_run_of_the_small_ones(key, scored):
    sampler = WatermarkedSampler(Toy(), key)
    for count in (199, 200, 199):
        sampler.sample(count)
    before, large, after = names(scored)
    assert before == after != large


def test_a_call_with_its_own_seed_is_a_run_of_its_own(key, scored):
    sampler = WatermarkedSampler(stats.multivariate_normal(np.zeros(4)), key, seed=0)
    for seed in (1, 2, 1, None):
        sampler.rvs(30, random_state=seed)
    assert pd.factorize(np.array(names(scored), object))[0].tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda key: WatermarkedSampler(Toy(), key).sample(6000),
        lambda key: list(WatermarkedSampler(Toy(), key, batch_size=1000).iter_batches(6000)),
        lambda key: select(Toy().sample(12_000), key, seed=0),
    ],
    ids=["sample", "iter_batches", "select"],
)
def test_all_the_pools_of_a_call_share_a_polarity(key, scored, monkeypatch, make):
    monkeypatch.setitem(pools.POOL_ROWS, "cpu", 4096)
    make(key)
    assert lengths_of_runs(scored) == [3]


def shard(sampler, first_row, rows=20):
    sampler.start_shard(first_row, job=JOB)
    return sampler.sample(rows)


@pytest.mark.parametrize(
    "model", [lambda worker: Toy(seed=worker), lambda worker: generator(table, worker)], ids=["seeded", "unseedable"]
)
def test_the_shards_of_a_job_share_a_polarity(key, scored, model):
    shards = [shard(WatermarkedSampler(model(start), key, seed=1), start, 1000) for start in JOB[::1000]]
    assert lengths_of_runs(scored) == [3]
    assert {run.release_rows for _, run in scored} == {len(JOB)}
    assert not pd.concat(shards).duplicated().any()
    assert detect(pd.concat(shards), key).z > 1.3 * max(detect(rows, key).z for rows in shards)


def test_a_shard_keeps_its_job_when_it_is_saved_or_copied(key, scored, tmp_path):
    sampler = WatermarkedSampler(Toy(), key, seed=1)
    shard(sampler, 0)
    sampler.start_shard(1000, job=JOB)
    sampler.save(tmp_path / "shard.pkl")
    for each in (WatermarkedSampler.load(tmp_path / "shard.pkl", key), copy.deepcopy(sampler)):
        each.sample(20)
    assert lengths_of_runs(scored) == [3]
    assert {run.release_rows for _, run in scored} == {len(JOB)}
    with pytest.raises(InputError, match="job"):
        sampler.start_shard(700, job=range(10))


@pytest.mark.parametrize("other", ["seed", "seed of an unseedable model", "model"])
def test_another_job_gets_an_independent_polarity(key, scored, other):
    for night in range(RUNS):
        model, seed = {
            "seed": (Toy(), night),
            "seed of an unseedable model": (generator(table), night),
            "model": (Toy(lambda n, source, night=night: table(n, source).assign(hours=night)), 1),
        }[other]
        shard(WatermarkedSampler(model, key, seed=seed), 1000)
    assert len(set(names(scored))) == RUNS
    assert len(polarities(scored)) >= MIN_DISTINCT


def test_without_a_seed_each_call_of_a_shard_is_a_run(key, scored):
    sampler = WatermarkedSampler(generator(table), key)
    for start in JOB[::1000]:
        shard(sampler, start, 1000)
    assert lengths_of_runs(scored) == [1, 1, 1]
    assert {run.release_rows for _, run in scored} == {1000}


def test_a_sampler_of_format_2_with_a_count_and_a_job_loads_and_marks_each_call_as_a_run(key, scored):
    sampler = WatermarkedSampler(Toy(), key, seed=1)
    sampler.start_shard(1000)
    old = object.__new__(WatermarkedSampler)
    old.__setstate__(copy.deepcopy(sampler.__getstate__()) | {"format": 2, "given": 1500, "job": range(10**9)})
    rows = old.set_key(key).sample(300)
    assert rows.equals(sampler.sample(300))
    assert {run.release_rows for _, run in scored} == {300}
    assert detect(rows, key)


def test_the_tables_of_a_call_for_entities_share_a_polarity(key, scored, tmp_path):
    sampler = WatermarkedSampler(generator(shop), key, relationships=LINKS, record=tmp_path)
    calls = [sampler.sample(250) for _ in range(2)]
    assert lengths_of_runs(scored) == [3, 3]
    assert sorted(1 + (part.facts.polarity - 1) % 8 for part in Record(tmp_path).parts) == sorted(
        each for each, _ in scored
    )
    assert all(detect(tables, key) for tables in calls)


class Families(Adapter):
    """Holds a tournament for each root table in the middle of its own sampling, as HMA's adapter does."""

    links = (("people", "id", "orders", "person"), ("shops", "id", "orders", "shop"))

    def sample(self, stream, /, **totals):
        def run(tournaments):
            tables = {}
            for root, count in totals.items():
                family = {root: self.model.sample(2 * count).assign(id=range(2 * count))}
                tables |= tournaments.keep(family, [], root, totals)
            owners = tables["people"]["id"].to_numpy()
            tables["orders"] = pd.DataFrame({"person": owners, "shop": np.resize(tables["shops"]["id"], len(owners))})
            tournaments.deliver(tables, list(self.links))
            return tables

        return stream.during(run)


def test_each_family_has_a_polarity_and_a_small_one_does_not_keep_it_for_ever(key, scored):
    sampler = WatermarkedSampler(Families(Toy()), key)
    calls = [sampler.sample(people=300, shops=190) for _ in range(7)]
    assert len(polarities(scored)) > 1
    assert lengths_of_runs(scored[::2]) == [1] * 7
    assert lengths_of_runs(scored[1::2]) == [6, 1]
    assert detect(calls[-1]["people"], key)
    assert detect(pd.concat(tables["shops"] for tables in calls[:6]), key)


def bootstrap(distinct):
    real = table(distinct, np.random.default_rng(0))
    return Toy(lambda n, source: real.iloc[source.integers(distinct, size=n)])


@pytest.mark.parametrize("interface", ["sample", "iter_batches"])
@pytest.mark.parametrize(("distinct", "has_record"), [(650, False), (55, True)])
def test_a_borderline_generator_that_passes_once_is_not_refused_later(key, tmp_path, distinct, has_record, interface):
    def call():
        return sampler.sample(250) if interface == "sample" else next(sampler.iter_batches(250))

    model, record, calls = bootstrap(distinct), tmp_path if has_record else None, []
    sampler = WatermarkedSampler(model, key, record=record)
    while not calls and len(model.asked) < 10:  # Such a generator may be refused until it has passed once.
        with suppress(TooLittleVariety):
            calls.append(call())
    drawn = model.drawn
    calls += [call() for _ in range(12)]
    assert model.drawn - drawn > 12 * 500  # Some calls were drawn again.
    assert [len(rows) for rows in calls if detect(rows, key, record=record)] == [250] * 13
    if has_record:
        assert same_rows(pd.concat(calls), released_rows(record))


@pytest.fixture
def verdicts(monkeypatch):
    """The outcomes of the coming checks, which a test lists in advance."""
    coming = []
    monkeypatch.setattr(check, "_is_conclusive", lambda *_: False)
    monkeypatch.setattr(check, "_is_found", lambda *_: coming.pop(0))
    return coming


def test_only_a_call_of_a_size_that_has_passed_is_drawn_again_and_not_without_end(key, verdicts, monkeypatch):
    monkeypatch.setattr(check, "AMPLE_VARIETY", float("inf"))  # as for a generator of doubtful variety
    sampler = WatermarkedSampler(model := Toy(), key)
    verdicts += [False, True, False, *[False] * MAX_ATTEMPTS]
    with pytest.raises(TooLittleVariety):
        sampler.sample(300)
    sampler.sample(300)
    for count in (299, 301):
        with pytest.raises(TooLittleVariety):
            sampler.sample(count)
    assert model.asked == [600, 600, 598, *[602] * MAX_ATTEMPTS]


def test_batches_that_have_gone_out_are_not_drawn_again(key, verdicts):
    sampler = WatermarkedSampler(model := Toy(), key, batch_size=200)
    verdicts += [True, False]
    sampler.sample(400)
    next(batches := sampler.iter_batches(400))
    with pytest.raises(TooLittleVariety):
        next(batches)
    assert model.drawn == 1600


class Orders(Adapter):
    next_order = 0

    def added_columns(self):
        return ["order"]

    def start_at(self, first_row):
        self.next_order = first_row or 0

    def finish(self, rows):
        self.next_order += len(rows)
        return rows.assign(order=range(self.next_order - len(rows), self.next_order))


def test_a_shard_that_numbers_its_rows_is_not_drawn_again_into_the_next_shards_keys(key, verdicts):
    sampler = WatermarkedSampler(Orders(Toy()), key, seed=0)
    verdicts += [True, False, True, False, True]
    sampler.start_shard(0)
    sampler.sample(200)
    with pytest.raises(TooLittleVariety):
        sampler.sample(200)
    sampler.reset_sampling()
    assert pd.concat([sampler.sample(200), sampler.sample(200)])["order"].nunique() == 400


def test_a_varied_generator_is_not_refused_for_bad_luck_in_its_first_call(key, monkeypatch):
    answers = iter([False, False, True])
    monkeypatch.setattr(check, "_is_conclusive", lambda *_: False)
    monkeypatch.setattr(check, "_is_found", lambda *_: next(answers))
    assert len(WatermarkedSampler(lambda n: customers(n, seed=None), key).sample(200)) == 200
    assert next(answers, None) is None
