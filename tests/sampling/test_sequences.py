"""Sequences that come as arrays, and those that nobody has declared."""

import numpy as np
import pandas as pd
import pytest
import torch

from rintaw_sampler import GeneratorError, WatermarkedSampler, detect, select

from .generators import Toy, table


def walks(n, source):
    return source.normal(size=(n, 12, 4)).cumsum(1)


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_an_array_of_sequences_is_kept_whole(key, wrap):
    model = Toy(lambda n, source: wrap(walks(n, source)))
    kept = WatermarkedSampler(model, key, batch_size=250).sample(300)
    assert (type(kept), kept.shape, model.drawn) == (type(model.given[0]), (300, 12, 4), 600)
    candidates = {sequence.tobytes() for sequence in np.concatenate(model.given)}
    assert len({sequence.tobytes() for sequence in np.asarray(kept)} & candidates) == 300
    assert detect(kept.reshape(-1, 4), key).z == detect(kept, key).z > 10


def test_select_keeps_half_of_an_array_s_sequences_in_their_order(key):
    candidates = walks(600, np.random.default_rng(0))
    kept = select(candidates, key, seed=0)
    assert np.array_equal(kept, candidates[np.isin(candidates[:, 0, 0], kept[:, 0, 0])])
    assert len(kept) == 300
    assert detect(kept, key)


def test_sequences_may_come_as_a_dict_of_columns(key):
    def reply(n, source):
        return table(3 * n, source).assign(person=np.arange(n).repeat(3)).to_dict("list")

    kept = WatermarkedSampler(Toy(reply), key, entity="person", batch_size=200).sample(300)
    assert type(kept["person"]) is list
    assert pd.Series(kept["person"]).value_counts().tolist() == [3] * 300
    assert detect(kept, key)


def test_sequences_are_found_whether_ignored_columns_stay_or_go(key):
    kept = select(np.random.default_rng(0).normal(size=(1200, 2, 40)), key, ignore=range(3, 40), seed=0)
    assert detect(kept, key)
    assert detect(kept[:, :, :3], key)


def times(n, step="h"):
    return pd.date_range("2024-01-01", periods=n, freq=step)


SERIES = {
    "hours": lambda rows: rows.assign(when=times(len(rows))),
    "working days": lambda rows: rows.assign(when=times(len(rows), "B")),
    "months": lambda rows: rows.assign(when=times(len(rows), "MS").to_period("M")),
    "index": lambda rows: rows.set_axis(times(len(rows))),
    "text": lambda rows: rows.assign(date=times(len(rows), "D").strftime("%Y-%m-%d")).to_dict("records"),
    "number": lambda rows: rows.assign(t=np.linspace(0, 1, len(rows))),
}


@pytest.mark.parametrize("shape", SERIES.values(), ids=SERIES)
def test_one_series_in_time_is_refused(key, shape):
    model = Toy(lambda n, source: shape(table(n, source)))
    with pytest.raises(GeneratorError, match=r"one series in time.*entity=False"):
        WatermarkedSampler(model, key).sample(50)
    assert len(WatermarkedSampler(model, key, entity=False).sample(50)) == 50


def sales(n, source):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(source.integers(2000, size=n), "D")
    return table(n, source).assign(store_id=source.integers(30, size=n), date=days)


@pytest.mark.parametrize("order", [["store_id", "income"], ["store_id", "date"], ["date"]])
def test_independent_rows_may_come_sorted(key, order):
    model = Toy(lambda n, source: sales(n, source).sort_values(order))
    sampler = WatermarkedSampler(model, key)
    assert detect(sampler.sample(500), key)
    model.asked.clear()
    sampler.sample(100)
    assert model.asked == [200]


def test_a_panel_of_a_fixed_number_of_series_is_refused(key):
    def panel(n, source):
        rows = table(n, source).assign(store_id=np.arange(n) % 30, date=times(n, "D")[np.arange(n) // 30])
        return rows.sort_values(["store_id", "date"])

    with pytest.raises(GeneratorError, match="entity='store_id'"):
        WatermarkedSampler(Toy(panel), key).sample(500)


@pytest.mark.parametrize("name", [None, "parent"])
def test_sequences_whose_id_is_in_the_index_are_refused(key, name):
    source = np.random.default_rng(0)

    def children(n, parents):
        index = pd.Index(np.repeat(parents, source.integers(2, 6, n)), name=name)
        return table(len(index), source).set_axis(index)

    with pytest.raises(GeneratorError, match=r"sequences.*reset_index"):
        WatermarkedSampler(children, key).sample(100, parents=np.arange(100) + 7000)
