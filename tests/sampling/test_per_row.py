"""Arguments with one entry for each row."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from rintaw_sampler import GeneratorError, Layered, WatermarkedSampler, detect

from .generators import table


class Labelled:
    """Each row's `centre` shows the label that it was made for. `spoil` changes the reply."""

    def __init__(self, spoil=lambda rows: rows, column="label"):
        self.random, self.spoil, self.column, self.asked = np.random.default_rng(0), spoil, column, []

    def sample(self, n, cond, seed=None):
        self.asked.append(n)
        labels = np.asarray(cond["label"] if isinstance(cond, dict | pd.DataFrame | pl.DataFrame) else cond)
        assert len(labels) == n
        rows = table(n, self.random).assign(centre=labels + self.random.random(n))
        return self.spoil(rows.assign(**{self.column: labels}) if self.column else rows)


def labels_for(n, kinds=3):
    return np.random.default_rng(1).integers(0, kinds, n)


def fits(rows, labels):
    return np.array_equal(rows["centre"] // 1, labels) and rows["score"].is_unique


CONTAINERS = {
    "array": np.asarray,
    "list": list,
    "tuple": tuple,
    "tensor": torch.tensor,
    "series": lambda labels: pd.Series(labels, index=np.arange(len(labels))[::-1]),
    "index": pd.Index,
    "categorical": pd.Categorical,
    "arrow": pa.array,
    "polars series": pl.Series,
    "polars": lambda labels: pl.DataFrame({"label": labels}),
    "frame": lambda labels: pd.DataFrame({"label": labels, "gap": None}),
    "dict": lambda labels: {"label": labels, "other": 1},
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_each_row_meets_its_entry(key, wrap):
    model, labels = Labelled(), labels_for(400)
    rows = WatermarkedSampler(model, key).sample(400, cond=wrap(labels))
    assert fits(rows, labels)
    assert rows.index.equals(pd.RangeIndex(400))
    assert model.asked == [400, 400]
    assert detect(rows, key).detected


@pytest.mark.parametrize(("n", "kinds", "batch_size"), [(1, 2, None), (5, 2, 3), (60, 99, None), (5000, 4000, 999)])
def test_any_size_draws_twice_its_rows(key, n, kinds, batch_size):
    model, labels = Labelled(column=None), labels_for(n, kinds)
    assert fits(WatermarkedSampler(model, key, batch_size=batch_size).sample(n, labels), labels)
    assert sum(model.asked) == 2 * n


def test_batches_keep_the_order(key):
    labels = np.sort(labels_for(5000))
    sampler = WatermarkedSampler(Labelled(), key, batch_size=900, method=Layered(candidates=1.5))
    rows = pd.concat(sampler.iter_batches(5000, cond=labels))
    assert fits(rows, labels)
    assert detect(rows, key).detected


SPOILS = {
    "shuffled": lambda rows: rows.sample(frac=1, random_state=0),
    "sorted": lambda rows: rows.sort_values("centre", ascending=False),
    "filtered": lambda rows: rows[rows["score"] < 0.8],
    "long": lambda rows: pd.concat([rows, rows.assign(score=rows["score"] / 2, hours=-rows["hours"])]),
}


@pytest.mark.parametrize("n", [40, 600])
@pytest.mark.parametrize("column", ["cond", "label"], ids=["named", "unnamed"])
@pytest.mark.parametrize("spoil", SPOILS.values(), ids=SPOILS)
def test_a_reply_may_be_reordered_short_or_long(key, spoil, column, n):
    labels = labels_for(n)
    assert fits(WatermarkedSampler(Labelled(spoil, column), key).sample(n, cond=labels), labels)


def test_seed_rows_are_matched_by_their_values_at_no_extra_cost(key):
    model, labels = Labelled(SPOILS["shuffled"]), labels_for(500, 10**6)
    assert fits(WatermarkedSampler(model, key).sample(500, cond=pd.DataFrame({"label": labels})), labels)
    assert model.asked == [500, 500]


def test_an_entry_that_is_never_met_is_reported(key):
    sampler = WatermarkedSampler(Labelled(lambda rows: rows[rows["label"] > 0]), key)
    with pytest.raises(GeneratorError, match="ran dry"):
        sampler.sample(300, cond=labels_for(300))


@pytest.mark.parametrize("n", [4, 200])
def test_an_argument_of_that_length_by_chance_reaches_the_model_whole(key, n):
    means = 100.0 * np.arange(n)
    sampler = WatermarkedSampler(lambda n, mean: np.random.normal(mean, 1, (n, len(mean))), key, seed=0, batch_size=3)
    assert np.array_equal(sampler.sample(n, mean=means).round(-2), np.tile(means, (n, 1)))


def test_a_list_to_choose_from_is_not_dealt_out_once_each(key):
    def model(n, city):
        return table(n, np.random.default_rng(np.random.randint(2**31))).assign(city=np.random.choice(city, n))

    rows = WatermarkedSampler(model, key, seed=0).sample(300, city=[f"city {number}" for number in range(300)])
    assert rows["city"].nunique() == pytest.approx(300 * (1 - 1 / np.e), abs=20)
    assert detect(rows, key).detected


def test_a_short_reply_that_does_not_show_its_entries_is_refused(key):
    with pytest.raises(GeneratorError, match="cannot be matched to the 300 entries of cond="):
        WatermarkedSampler(Labelled(SPOILS["filtered"], None), key).sample(300, cond=labels_for(300))


def test_a_seed_among_the_arguments_repeats_the_result_and_not_the_candidates(key):
    def model(n, label, seed):
        return table(n, np.random.default_rng(seed)).assign(label=label)

    first, again = (WatermarkedSampler(model, key).sample(400, label=labels_for(400), seed=3) for _ in range(2))
    assert first.equals(again)
    assert first["score"].is_unique
    assert detect(first, key).detected


def test_ids_that_the_model_puts_in_the_index_stay_there(key):
    source, ids = np.random.default_rng(0), np.arange(300) + 7000
    sampler = WatermarkedSampler(lambda n, parents: table(n, source).set_axis(parents), key)
    assert sampler.sample(300, parents=ids).index.tolist() == ids.tolist()


def test_a_retry_uses_the_rows_of_the_failed_call(key):
    def spoil(rows):
        if len(model.asked) == 2:
            raise RuntimeError("boom")
        return rows

    model, labels = Labelled(spoil), labels_for(6000)
    sampler = WatermarkedSampler(model, key, batch_size=1000)
    with pytest.raises(RuntimeError):
        sampler.sample(6000, cond=labels)
    assert fits(sampler.sample(6000, cond=labels), labels)
    assert sum(model.asked) == 12_000 + model.asked[1]
