import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rintaw_sampler import (
    GeneratorError,
    InputError,
    Key,
    Layered,
    Paper,
    TooLittleVariety,
    WatermarkedSampler,
    detect,
    trace,
)
from rintaw_sampler.marking.call import Call
from rintaw_sampler.marking.marker import Marker

from .generators import Toy, table


@pytest.fixture
def pools(monkeypatch):
    """The size of each pool that is marked."""
    sizes, choose = [], Call.choose
    monkeypatch.setattr(Call, "choose", lambda self, rows, *rest: sizes.append(len(rows)) or choose(self, rows, *rest))
    return sizes


def test_rows_are_the_models_own_and_carry_the_mark(key):
    model = Toy()
    rows = WatermarkedSampler(model, key).sample(1000)
    assert len(rows.merge(pd.concat(model.given)).drop_duplicates()) == 1000
    assert rows.dtypes.equals(model.given[0].dtypes)
    assert rows.index.equals(pd.RangeIndex(1000))
    assert detect(rows, key).detected
    assert not detect(rows, Key(bytes(32))).detected


@pytest.mark.parametrize(
    ("n", "ratio", "batch_size", "drawn"),
    [
        (1, 2, None, 2),
        (150, 2, None, 300),
        (3, 1.3, None, 4),
        (1000, 2, None, 2000),
        (5001, 2, 700, 10_002),
        (1000, 1.3, None, 1300),
        (7001, 1.3, 4500, 9102),
        (1500, 4, 37, 6000),
    ],
)
def test_a_call_draws_exactly_its_candidates(key, n, ratio, batch_size, drawn):
    asked, source = [], np.random.default_rng(0)

    def model(count):
        asked.append(count)
        return source.normal(size=(count, 5))

    sampler = WatermarkedSampler(model, key, method=Layered(candidates=ratio), batch_size=batch_size)
    sampler.sample(3)
    asked.clear()
    assert len(sampler.sample(n)) == n
    assert sum(asked) == drawn
    assert max(asked) <= (batch_size or drawn)


def test_pools_are_even_and_bounded_by_the_batch(key, pools):
    WatermarkedSampler(Toy(), key, batch_size=1000).sample(4200)
    assert pools == [2800, 2800, 2800]


def test_the_model_is_asked_for_many_rows_a_call(key):
    asked, source = [], np.random.default_rng(0)
    WatermarkedSampler(lambda n: asked.append(n) or source.random((n, 4)), key).sample(40_000)
    assert sum(asked) == 80_000
    assert min(asked) > 20_000


def test_a_thousand_single_rows_make_a_marked_table(key):
    model = Toy()
    sampler = WatermarkedSampler(model, key)
    rows = pd.concat([sampler.sample(1) for _ in range(1000)])
    assert set(rows.index) == {0}
    assert not rows.duplicated().any()
    assert model.asked == [2] * 1000
    assert detect(rows, key).z >= 12


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 1300), min_size=1, max_size=5), st.sampled_from([None, 333]))
def test_any_series_of_calls_gives_each_row_once(key, counts, batch_size):
    model = Toy()
    sampler = WatermarkedSampler(model, key, batch_size=batch_size)
    parts = [sampler.sample(n) for n in counts]
    assert [len(part) for part in parts] == counts
    assert pd.concat(parts)["score"].is_unique
    assert model.drawn == 2 * sum(counts)


def test_no_rows_still_have_columns(key):
    assert WatermarkedSampler(Toy(), key).sample(0).dtypes.equals(Toy().sample(1).dtypes)
    assert list(WatermarkedSampler(Toy(), key).iter_batches(0)) == []


def test_batches_are_drawn_only_when_asked_for(key):
    model = Toy()
    batches = WatermarkedSampler(model, key, batch_size=1500).iter_batches(10**9)
    assert model.drawn == 0
    assert len(next(batches)) == 1500
    assert model.drawn <= 4096


def test_batches_add_up_to_one_table(key):
    model = Toy()
    batches = list(WatermarkedSampler(model, key, batch_size=1500).iter_batches(5000))
    assert max(map(len, batches)) <= 1500
    assert pd.concat(batches).index.equals(pd.RangeIndex(5000))
    assert pd.concat(batches)["score"].is_unique
    assert model.drawn == 10_000


def test_the_sampler_finds_its_mark_in_a_small_call(key):
    sampler = WatermarkedSampler(Toy(), key)
    assert sampler.detect(sampler.sample(150)).detected
    assert not sampler.detect(Toy(seed=1).sample(100)).detected


def test_method_recipient_and_ignore_reach_the_mark(key):
    rows = WatermarkedSampler(Toy(), key, method=Paper()).sample(2000)
    assert detect(rows, key, method=Paper()).detected
    rows = WatermarkedSampler(Toy(), key, recipient="acme").sample(2000)
    assert [match.recipient for match in trace(rows, key, ["other", "acme"])] == ["acme"]

    def other_scores(n, source):
        return table(n, source).assign(score=np.random.default_rng(9).random(n))

    first, second = (WatermarkedSampler(toy, key, ignore="score").sample(1000) for toy in (Toy(), Toy(other_scores)))
    assert first["income"].equals(second["income"])


def global_rows(n):
    return np.column_stack([np.random.rand(n), torch.rand(n), [random.random() for _ in range(n)]])


def test_a_seed_repeats_the_rows_and_leaves_global_generators_alone(key):
    def states():
        return np.random.get_state()[1].tolist(), np.random.get_state()[2], torch.get_rng_state().tolist()

    before = states(), random.getstate()
    first, second, other = (WatermarkedSampler(global_rows, key, seed=seed) for seed in (1, 1, 2))
    rows = first.sample(1000)
    assert np.array_equal(rows, second.sample(1000))
    assert not np.isin(other.sample(1000)[:, [0, 2]], rows).any()
    assert not np.isin(first.sample(1000)[:, [0, 2]], rows).any()
    first.reset_sampling()
    assert np.array_equal(rows, first.sample(1000))
    assert (states(), random.getstate()) == before


def test_a_seed_overrides_the_models_own_generator_without_moving_it(key):
    model = Toy()
    first, second = (WatermarkedSampler(model, key, seed=5).sample(1000) for _ in range(2))
    assert first.equals(second)
    assert model.sample(5).equals(Toy().sample(5))


@pytest.mark.parametrize("seed", [None, 3])
def test_shards_of_identical_models_differ(key, seed):
    def shard(first_row):
        sampler = WatermarkedSampler(Toy(), key, seed=seed)
        sampler.start_shard(first_row)
        return sampler.sample(1000)

    rows = pd.concat([shard(0), shard(1000)])
    assert rows["score"].is_unique
    assert rows[1000:].equals(shard(1000)) == (seed is not None)


class Fittable:
    def fit(self, centre):
        self.centre = centre
        return self

    def sample(self, n, spread=1.0):
        return np.random.normal(self.centre, spread, (n, 4))

    def dump(self):
        return self.sample(10)


def test_refitting_leaves_nothing_stale(key):
    model = Fittable()
    sampler = WatermarkedSampler(model, key, seed=0)
    assert sampler.fit(0.0) is sampler
    assert abs(sampler.sample(5).mean()) < 5
    model.fit(100.0)
    assert sampler.sample(5).min() > 50
    assert sampler.fit(-100.0).sample(5).max() < -50


def test_batches_are_marked_after_a_refit_between_them(key, monkeypatch):
    model, forgotten, forget = Fittable().fit(0.0), [], Marker.forget_model
    batches = WatermarkedSampler(model, key, seed=0, batch_size=4000).iter_batches(4000)
    next(batches)
    monkeypatch.setattr(Marker, "forget_model", lambda self: forgotten.append(forget(self)))
    model.fit(100.0)
    rows = next(batches)
    assert len(forgotten) == 1
    assert rows.min() > 50
    assert detect(rows, key).detected


def test_each_call_gets_its_own_options(key):
    sampler = WatermarkedSampler(Fittable().fit(0.0), key, seed=0)
    assert sampler.sample(50, spread=100.0).std() > 50
    assert sampler.sample(n=50).std() < 2
    assert sampler.sample(50, 0.01).std() < 0.02


def test_no_attribute_leads_to_unmarked_rows(key):
    model = Fittable().fit(0.0)
    sampler = WatermarkedSampler(model, key)
    assert all(getattr(sampler, name) is not model for name in dir(sampler) if not name.startswith("_"))
    with pytest.raises(AttributeError, match="unmarked"):
        sampler.dump()
    with pytest.raises(InputError, match="unmarked"):
        sampler.sample(10, save_samples=True)


def test_threads_share_a_sampler_without_sharing_rows(key):
    sampler = WatermarkedSampler(Toy(), key)
    with ThreadPoolExecutor(4) as threads:
        rows = pd.concat(threads.map(sampler.sample, [30] * 40))
    assert rows["score"].nunique() == 1200


def test_rows_that_cannot_carry_a_mark_are_refused(key):
    sampler = WatermarkedSampler(Toy(lambda n, source: source.integers(0, 2, (n, 2))), key)
    for n in (3000, 200):
        with pytest.raises(TooLittleVariety) as caught:
            sampler.sample(n)
        assert not hasattr(caught.value, "__notes__")


def test_progress_is_shown_only_when_wanted(key, capsys):
    WatermarkedSampler(Toy(), key).sample(1000)
    assert capsys.readouterr().err == ""
    WatermarkedSampler(Toy(), key, progress=True).sample(1000)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("n", [-1, 2.5, 2.0, "3", None, True, np.array([1, 2]), torch.tensor(2.5)])
def test_a_bad_count_is_refused_before_anything_is_drawn(key, n):
    model = Toy()
    sampler = WatermarkedSampler(model, key)
    for call in (sampler.sample, sampler.iter_batches):
        with pytest.raises(InputError, match="number of rows"):
            call(n)
    assert model.asked == []


def test_the_count_can_be_named_or_a_numpy_integer(key):
    sampler = WatermarkedSampler(Toy(), key)
    assert [len(sampler.sample(num_rows=3)), len(sampler.sample(np.int64(4)))] == [3, 4]
    with pytest.raises(InputError, match="how many"):
        sampler.sample()


@pytest.mark.parametrize("model", [None, object(), "model.pkl", np.zeros((9, 2)), Toy, lambda: 0])
def test_what_cannot_be_sampled_is_refused(key, model):
    with pytest.raises(GeneratorError):
        WatermarkedSampler(model, key)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"batch_size": 0}, "batch_size"), ({"seed": -1}, "seed"), ({"seed": "x"}, "seed"), ({"method": "x"}, "method")],
)
def test_a_bad_setting_is_named(key, options, cause):
    with pytest.raises(InputError, match=cause):
        WatermarkedSampler(Toy(), key, **options)


def test_a_wrong_key_is_refused_and_not_shown():
    with pytest.raises(InputError, match="Expected a Key") as caught:
        WatermarkedSampler(Toy(), "hunter2")
    assert "hunter2" not in str(caught.value)


def test_bad_tables_are_named(key):
    with pytest.raises(InputError, match="age"):
        WatermarkedSampler(Toy(lambda n, source: table(n, source).rename(columns={"hours": "age"})), key).sample(9)
    with pytest.raises(InputError, match="salary"):
        WatermarkedSampler(Toy(), key, ignore=["salary"]).sample(9)


def test_infinities_and_lists_in_cells_pass_through(key):
    def reply(n, source):
        rows = table(n, source)
        return rows.assign(tags=[[age % 3, "x"] for age in rows["age"]], hours=rows["hours"].mask(rows.active, np.inf))

    rows = WatermarkedSampler(Toy(reply), key).sample(1000)
    assert rows["tags"].tolist() == [[age % 3, "x"] for age in rows["age"]]
    assert detect(rows, key).detected


def test_wrapping_a_function_imports_no_model_library():
    code = (
        "import sys, numpy, rintaw_sampler as r\n"
        "r.WatermarkedSampler(lambda n: numpy.random.rand(n, 4), r.Key.generate()).sample(500)\n"
        "print([name for name in ('sdv', 'ctgan', 'rdt', 'polars') if name in sys.modules])"
    )
    result = subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "[]", result.stderr
