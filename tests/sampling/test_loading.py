import sys

import pytest

from rintaw_sampler import Adapter, GeneratorError, InputError, WatermarkedSampler, detect
from rintaw_sampler.sampling.loading import load_model
from rintaw_sampler.sampling.registry import registered

from .generators import Toy

VENDOR = """
import numpy as np
from rintaw_sampler import Adapter

class Engine:
    def make(self, rows):
        return np.random.rand(rows, 5)

class EngineAdapter(Adapter):
    @classmethod
    def accepts(cls, model):
        return isinstance(model, Engine)

    @classmethod
    def load(cls, path, device):
        if path.suffix == ".broken":
            raise RuntimeError("fitted on a GPU,\\nand there is none")
        return Engine() if path.suffix == ".engine" else None

    def draw(self, n):
        return self.model.make(rows=n)

engine = Engine()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    (tmp_path / "acme_engine.py").write_text(VENDOR)
    yield tmp_path
    sys.modules.pop("acme_engine", None)
    registered.cache_clear()


def install(folder, *entries):
    info = folder / "acme_engine-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-engine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("\n".join(["[rintaw_sampler.adapters]", *entries]))
    sys.path.append(str(folder))
    registered.cache_clear()


def test_a_vendors_package_registers_an_adapter_and_a_file_format(folder, key):
    install(folder, "acme = acme_engine:EngineAdapter")
    (folder / "model.engine").touch()
    assert detect(WatermarkedSampler(load_model("model.engine"), key, seed=0).sample(1000), key).detected


def test_a_broken_adapter_does_not_stop_the_others(folder):
    install(folder, "gone = acme_engine:Gone", "acme = acme_engine:EngineAdapter")
    with pytest.warns(UserWarning, match="acme_engine:Gone is left out"):
        assert registered().adapters[0].__name__ == "EngineAdapter"


@pytest.mark.filterwarnings("ignore:The adapter")
def test_a_broken_adapters_models_do_not_fall_to_the_generic_one(folder, key):
    install(folder, "gone = acme_engine:Gone")
    with pytest.raises(GeneratorError, match=r"acme_engine:Gone.*Adapter\(model\)"):
        WatermarkedSampler(Toy(), key)
    for model in (Adapter(Toy()), lambda n: Toy().sample(n)):
        assert len(WatermarkedSampler(model, key).sample(200)) == 200


def test_a_loaders_own_message_is_kept_on_one_line(folder):
    install(folder, "acme = acme_engine:EngineAdapter")
    (folder / "model.broken").touch()
    with pytest.raises(InputError, match="fitted on a GPU, and there is none"):
        load_model("model.broken")


@pytest.mark.parametrize("spec", ["acme_engine:engine.make", "acme_engine.py:engine.make"])
def test_an_object_in_the_working_directory(folder, spec):
    assert load_model(spec)(3).shape == (3, 5)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("absent.pkl", "no file"),
        ("", "no file"),
        ("acme_engine.py", "not an SDV file"),
        (".", "not an SDV file|TabSyn"),
        ("acme_absent:model", "No module named 'acme_absent'"),
        ("acme_engine:absent", "no attribute 'absent'"),
    ],
)
def test_what_is_no_model_is_named(folder, spec, cause):
    with pytest.raises(InputError, match=cause):
        load_model(spec)
