import copy

import numpy as np
import pandas as pd
import pytest
import torch

from rintaw_sampler import GeneratorError, InputError, WatermarkedSampler, detect
from rintaw_sampler.adapters import ctgan as adapter
from rintaw_sampler.sampling.loading import load_model

from .synthesizers import people

pytestmark = pytest.mark.sdv

NUMBERS = ["age", "income", "low", "high"]


def fit(kind, data, discrete=(), **options):
    import ctgan

    model = getattr(ctgan, kind)(**{"epochs": 1, "batch_size": 100, "enable_gpu": False} | options)
    model.set_random_state(0)
    model.fit(data, discrete)
    return model


@pytest.fixture(scope="module")
def fitted():
    return fit("CTGAN", people()[[*NUMBERS, "plan", "region"]], ["plan", "region"])


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize("kind", ["CTGAN", "TVAE"])
@pytest.mark.parametrize("array", [False, True])
def test_frames_and_arrays_come_back_marked(key, kind, array):
    data = people()[NUMBERS]
    model = fit(kind, data.to_numpy() if array else data)
    plain = model.sample(5)
    for fast in (True, False):
        rows = WatermarkedSampler(model, key, fast=fast).sample(1000)
        assert type(rows) is type(plain)
        assert pd.DataFrame(rows).dtypes.equals(pd.DataFrame(plain).dtypes)
        assert detect(rows, key).detected


def test_the_count_goes_by_any_of_its_names(key, model):
    sampler = WatermarkedSampler(model, key)
    assert [len(sampler.sample(**{name: 3})) for name in ("n", "samples", "num_rows")] == [3, 3, 3]
    assert sampler.sample(0).shape == (0, 6)


def test_a_condition_on_the_second_discrete_column_reaches_the_model_unchanged(key, model):
    plain = copy.deepcopy(model).sample(2000, "region", "south")
    rows = WatermarkedSampler(copy.deepcopy(model), key, fast=False).sample(1000, "region", "south")
    assert rows["income"].isin(plain["income"]).all()
    assert not rows["income"].isin(copy.deepcopy(model).sample(2000)["income"]).all()
    sampler = WatermarkedSampler(model, key)
    assert detect(sampler.sample(1000, condition_column="region", condition_value="south"), key).detected
    with pytest.raises(ValueError, match="nowhere"):
        sampler.sample(1, "region", "nowhere")


def test_either_kind_of_seed_repeats_the_rows(key, model):
    before = torch.get_rng_state()
    assert WatermarkedSampler(model, key, seed=1).sample(9).equals(WatermarkedSampler(model, key, seed=1).sample(9))
    sampler, samples = WatermarkedSampler(model, key), []
    for _ in range(2):
        sampler.set_random_state(4)
        samples.append(sampler.sample(9))
    assert samples[0].equals(samples[1])
    assert torch.equal(before, torch.get_rng_state())


def test_shards_of_a_seeded_model_differ(key, model):
    parts = []
    for first_row in (0, 500):
        sampler = WatermarkedSampler(copy.deepcopy(model), key, seed=0)
        sampler.start_shard(first_row)
        parts.append(sampler.sample(500))
    assert not pd.concat(parts).duplicated().any()


def test_an_unfitted_model_is_named(key):
    from ctgan import CTGAN, TVAE

    for model in (CTGAN(), TVAE()):
        with pytest.raises(GeneratorError, match="not been fitted"):
            WatermarkedSampler(model, key).sample(5)


def test_a_file_loads_or_names_the_missing_extra(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model.pt")
    assert load_model(str(tmp_path / "model.pt"), device="cpu").sample(5).equals(model.sample(5))
    monkeypatch.setattr(adapter, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"rintaw-sampler\[ctgan\]"):
        load_model(str(tmp_path / "model.pt"))


@pytest.mark.cuda
def test_a_model_on_a_gpu(key, model):
    sampler = WatermarkedSampler(model, key, device="cuda", seed=0)
    sampler.set_device(torch.device("cuda"))
    rows = sampler.sample(2000)
    assert detect(rows, key, device="cpu").detected
    sampler.reset_sampling()
    assert np.allclose(sampler.sample(2000)["income"].sort_values(), rows["income"].sort_values())


def test_a_ctgan_fitted_on_adult(key, shared):
    adult = pd.read_parquet(shared("data/real/adult.parquet")).dropna().sample(1000, random_state=0)
    discrete = list(adult.select_dtypes(exclude="number"))
    model = fit("CTGAN", adult.astype(dict.fromkeys(discrete, object)), discrete, epochs=2, batch_size=500)
    assert detect(WatermarkedSampler(model, key).sample(500), key).z > 8
    assert not detect(model.sample(500), key).detected
