"""Saved samplers open in every release. Those in samplers_v1/ were written by release 0.1.0: never rewrite them.

Each had `seed=1` and had given 1,000 rows. In place of another library's model, whose pickle is tied to that library's
version, a file holds a call of `fitted`.
"""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

from rintaw_sampler import Adapter, Key, Layered, Paper, WatermarkedSampler, detect
from rintaw_sampler.tables.containers import as_frame

FOLDER = Path(__file__).parent / "samplers_v1"
SDV = pytest.mark.sdv


def fitted(name):
    """The stored samplers name this function."""
    real = np.random.default_rng(0).normal(size=(300, 4))
    if name == "sdv":
        from tests.adapters.synthesizers import fresh

        return fresh()
    if name == "ctgan":
        from tests.adapters.test_ctgan import fit

        return fit("TVAE", real)
    if name == "scipy":
        return stats.multivariate_normal(np.zeros(4))
    return {"mixture": GaussianMixture(2, random_state=0), "density": KernelDensity()}[name].fit(real)


def model(n):
    """The stored samplers name this function."""
    return pd.DataFrame(np.random.normal(size=(n, 6)), columns=list("abcdef"))


class Orders(Adapter):
    """A stored sampler names this class."""

    next_id = 0

    def added_columns(self):
        return ["order"]

    def finish(self, rows):
        first, self.next_id = self.next_id, self.next_id + len(rows)
        return rows.assign(order=range(first, self.next_id))

    def sample(self, stream, /, *, rows):
        return stream.rows(rows)


@pytest.fixture(scope="module")
def stored_key():
    return Key.load(FOLDER.parent / "v1" / "public-test.key")


def by_pickle(path, key):
    return pickle.loads(path.read_bytes()).set_key(key)


@pytest.mark.parametrize("load", [WatermarkedSampler.load, by_pickle])
@pytest.mark.parametrize(
    "name", ["mixture", "density", "scipy", "tabsyn", pytest.param("sdv", marks=SDV), pytest.param("ctgan", marks=SDV)]
)
def test_each_adapter_of_version_1_opens_and_marks(stored_key, name, load):
    assert detect(load(FOLDER / f"{name}.pkl", stored_key).sample(500), stored_key).detected


@SDV
def test_an_sdv_shard_carries_on_with_its_keys(stored_key):
    rows = as_frame(WatermarkedSampler.load(FOLDER / "sdv.pkl", stored_key).sample(2))
    assert rows["id"].tolist() == ["ID_3000", "ID_3001"]


def test_a_stored_key_and_the_papers_method_are_kept(stored_key):
    sampler = WatermarkedSampler.load(FOLDER / "paper-with-key.pkl")
    assert detect(sampler.sample(2000), stored_key, method=Paper(columns=2, masking=0.1)).method == "paper"
    assert sampler.__getstate__()["settings"]["method"] == ("Paper", {"columns": 2, "masking": 0.1})


def test_a_plain_pickle_keeps_its_settings_and_its_place_in_the_seed(stored_key):
    sampler = by_pickle(FOLDER / "layered-pickled.pkl", stored_key)
    unused = WatermarkedSampler(model, stored_key, seed=1, method=Layered(candidates=3), batch_size=500)
    first, second = unused.sample(1000), unused.sample(1000)
    rows = sampler.sample(1000)
    assert rows.merge(first).empty
    assert len(rows.merge(second)) > 200  # a third of the same candidates
    assert [match.recipient for match in detect(rows, stored_key, recipients=["acme"]).recipients] == ["acme"]
    settings = sampler.__getstate__()["settings"]
    assert settings["method"] == ("Layered", {"candidates": 3, "robustness": 0.5, "distortion": 1.1})
    assert (settings["ignore"], settings["device"]) == (("f",), "cpu")


def test_a_users_own_adapter_carries_on_and_is_saved_again(stored_key, tmp_path):
    WatermarkedSampler.load(FOLDER / "own-adapter.pkl", stored_key).save(tmp_path / "again.pkl")
    rows = WatermarkedSampler.load(tmp_path / "again.pkl", stored_key).sample(rows=500)
    assert rows["order"].tolist() == list(range(1000, 1500))
    assert detect(rows, stored_key).detected


def test_an_adapter_class_that_was_pickled_by_value_finds_its_base(stored_key):
    sampler = WatermarkedSampler.load(FOLDER / "adapter-by-value.pkl", stored_key)
    assert isinstance(sampler.__getstate__()["adapter"], Adapter)
    assert detect(sampler.sample(500), stored_key).detected


def test_pickle_alone_opens_version_1_in_a_new_process():
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')))"
    command = [sys.executable, "-c", code, FOLDER / "layered-pickled.pkl"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=FOLDER.parents[2])
    assert result.stdout.strip() == "WatermarkedSampler(function)", result.stderr


@pytest.mark.parametrize("name", ["mixture", "scipy", pytest.param("sdv", marks=SDV), None])
@pytest.mark.parametrize("method", [Layered(distortion=2), Paper(columns=["a"])])
def test_what_is_saved_names_only_public_modules(key, tmp_path, name, method):
    sampler = WatermarkedSampler(fitted(name) if name else model, key, method=method, seed=0, stratify="a")
    sampler.save(tmp_path / "sampler.pkl")
    for content in ((tmp_path / "sampler.pkl").read_bytes(), pickle.dumps(sampler)):
        names = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str) and "rintaw_" in text}
        assert names <= {"rintaw_sampler", "rintaw_sampler.adapter"}
        assert pickle.loads(content).__getstate__()["settings"] == sampler.__getstate__()["settings"]
