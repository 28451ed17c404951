"""What a sampler holds from one call to the next, and what it leaves alone."""

import gc
import multiprocessing

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.mixture import GaussianMixture

from rintaw_sampler import InputError, WatermarkedSampler, detect
from rintaw_sampler.tables.containers import as_frame

from .generators import Toy, table

FORKS = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


def in_workers(work, count=3):
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def run():
        torch.set_num_threads(1)  # torch's own threads do not survive a fork
        try:
            results.put(work())
        except Exception as error:
            results.put(error)

    for _ in range(count):
        (worker := context.Process(target=run)).start()
        yield results.get(timeout=60)
        worker.join()


def test_a_change_behind_a_function_shows_in_the_next_call(key):
    network = torch.nn.Linear(4, 4)
    sampler = WatermarkedSampler(lambda n: network(torch.randn(n, 4)), key, seed=0)
    sampler.sample(5)
    network.load_state_dict({"weight": torch.eye(4), "bias": torch.full((4,), 100.0)})
    rows = sampler.sample(500)
    assert rows.min() > 50
    assert detect(rows, key).detected


def fresh_rows(n):
    return table(n, np.random.default_rng())


@FORKS
@pytest.mark.parametrize(
    ("model", "seed"),
    [(fresh_rows, None), (Toy(), 1), (GaussianMixture(random_state=0).fit(np.eye(4)), None)],
    ids=["unseeded", "seeded", "mixture"],
)
def test_forked_workers_give_other_rows_than_each_other(key, model, seed):
    sampler = WatermarkedSampler(model, key, seed=seed)
    sampler.sample(5)
    parts = [*in_workers(lambda: sampler.sample(50)), sampler.sample(50)]
    assert len(pd.concat(map(as_frame, parts)).drop_duplicates()) == 200


@FORKS
def test_a_shard_is_the_same_in_any_worker(key):
    sampler = WatermarkedSampler(Toy(), key, seed=1)

    def shard():
        sampler.start_shard(1000)
        return sampler.sample(50)

    assert all(rows.equals(shard()) for rows in in_workers(shard, 2))


@FORKS
def test_rows_in_hand_never_cross_a_fork(key):
    def model(n):
        if next(calls) == 2:
            raise RuntimeError("boom")
        return fresh_rows(n)

    calls = iter(range(99))
    sampler = WatermarkedSampler(model, key, batch_size=100)
    with pytest.raises(RuntimeError):
        sampler.sample(500)
    assert pd.concat(in_workers(lambda: sampler.sample(100)))["score"].nunique() == 300
    next(batches := sampler.iter_batches(500))
    assert [type(result) for result in in_workers(lambda: next(batches), 1)] == [InputError]


def test_a_seed_never_shows_on_the_model_and_its_own_changes_are_kept(key):
    class Model:
        calls, closed = 0, False

        def __init__(self):
            self.random, self.rows = np.random.default_rng(0), self.make

        def make(self, n):
            assert model.random is own
            self.calls += 1
            return table(n, self.random)

        def sample(self, n):
            return self.rows(n)

        def __del__(self):
            Model.closed = True

    model = Model()
    own = model.random
    first, again = (WatermarkedSampler(model, key, seed=1).sample(50) for _ in range(2))
    gc.collect()
    assert first.equals(again)
    assert (model.calls, model.closed, model.rows.__self__) == (2, False, model)
    assert model.sample(5).equals(Toy().sample(5))


def test_stratify_keeps_half_of_each_value(key):
    model = Toy(lambda n, source: table(n, source).assign(fraud=np.arange(n) < 88))
    rows = WatermarkedSampler(model, key, stratify="fraud").sample(1000)
    assert rows["fraud"].sum() == 44
    assert detect(rows, key).detected


def test_the_sampler_detects_a_path_as_it_does_a_frame(key, tmp_path):
    sampler = WatermarkedSampler(Toy(), key, ignore="hours", recipient="acme")
    rows = sampler.sample(300)
    rows.to_parquet(tmp_path / "rows.parquet")
    from_frame, from_path = (
        sampler.detect(it, recipients=["zeta", "acme"]) for it in (rows, tmp_path / "rows.parquet")
    )
    assert from_path.z == from_frame.z == sampler.detect(rows.assign(hours=0), recipients=["zeta", "acme"]).z
    assert [match.recipient for match in from_path.recipients] == ["acme"]
