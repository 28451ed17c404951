import copy
import io
import pickle

import cloudpickle
import pandas as pd
import pytest

from rintaw_sampler import InputError, Key, WatermarkedSampler, detect, trace
from rintaw_sampler.demo import customers
from rintaw_sampler.sampling import bytecode, saving

from .generators import Toy


class Quiet(Toy):
    def sample(self, num_rows):
        rows = super().sample(num_rows)
        self.given.clear()
        return rows


@pytest.fixture
def sampler(key):
    sampler = WatermarkedSampler(Quiet(), key, seed=1, recipient="acme")
    sampler.sample(5)
    return sampler


def saved(sampler, folder):
    sampler.save(folder / "sampler.pkl")
    return (folder / "sampler.pkl").read_bytes()


@pytest.mark.parametrize(
    "dump",
    [
        saved,
        lambda sampler, _: pickle.dumps(sampler),
        lambda sampler, _: cloudpickle.dumps(lambda: sampler.sample(1)),
        lambda sampler, _: pickle.dumps(sampler.sample),
        lambda sampler, _: pickle.dumps(vars(sampler)),
        lambda sampler, _: pickle.dumps([copy.copy(sampler), copy.deepcopy(sampler)]),
    ],
)
def test_what_is_written_does_not_depend_on_the_key(tmp_path, dump):
    def written(key):
        sampler = WatermarkedSampler(Quiet(), key, seed=1)
        sampler.sample(5)
        return dump(sampler, tmp_path)

    assert written(Key(b"a" * 32)) == written(Key(b"b" * 32))


def test_a_loaded_sampler_carries_on_with_its_settings(sampler, key, tmp_path):
    before = sampler.sample(1000)
    sampler.save(tmp_path / "sampler.pkl")
    after = WatermarkedSampler.load(tmp_path / "sampler.pkl", key).sample(2000)
    assert pd.concat([before, after])["score"].is_unique
    assert [match.recipient for match in trace(after, key, ["acme"])] == ["acme"]
    assert [path.name for path in tmp_path.iterdir()] == ["sampler.pkl"]


def test_an_unpickled_sampler_asks_for_a_key_and_marks_with_that_one(sampler, key):
    twin, other = pickle.loads(pickle.dumps(sampler)), Key(bytes(32))
    with pytest.raises(InputError, match="set_key"):
        twin.sample(1)
    rows = twin.set_key(other).sample(400)
    assert detect(rows, other).detected
    assert not detect(rows, key).detected


def test_a_new_key_marks_the_next_rows(sampler):
    other = Key(bytes(32))
    assert detect(sampler.set_key(other).sample(400), other).detected


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_in_memory_still_marks_and_has_a_key_of_its_own(sampler, key, duplicate):
    twin = duplicate(sampler)
    assert detect(twin.sample(500), key).detected
    twin.set_key(Key(bytes(32)))
    assert detect(sampler.sample(500), key).detected


def test_the_key_is_saved_only_when_asked_and_then_privately(sampler, key, tmp_path):
    path = tmp_path / "sampler.pkl"
    sampler.save(path)
    with pytest.raises(InputError, match="without its key"):
        WatermarkedSampler.load(path)
    path.chmod(0o644)
    sampler.save(path, include_key=True)
    assert path.stat().st_mode & 0o077 == 0
    assert detect(WatermarkedSampler.load(path).sample(500), key).detected


def test_another_format_is_refused(sampler, key, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(saving, "FORMAT", saving.FORMAT + 1)
        sampler.save(tmp_path / "sampler.pkl")
    with pytest.raises(InputError, match="another release"):
        WatermarkedSampler.load(tmp_path / "sampler.pkl", key)


def test_a_failed_save_keeps_the_old_file(sampler, key, tmp_path):
    old, rows = saved(sampler, tmp_path), (row for row in [])
    with pytest.raises(InputError, match="cannot be saved"):
        WatermarkedSampler(lambda n: next(rows), key).save(tmp_path / "sampler.pkl")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


@pytest.mark.parametrize("content", [None, b"", b"text", pickle.dumps([1])])
def test_a_file_that_holds_no_sampler_is_named(key, tmp_path, content):
    if content is not None:
        (tmp_path / "odd.pkl").write_bytes(content)
    with pytest.raises(InputError, match=r"odd\.pkl"):
        WatermarkedSampler.load(tmp_path / "odd.pkl", key)


def test_a_function_that_another_python_compiled_is_refused_and_never_run(key, tmp_path, monkeypatch):
    path = tmp_path / "sampler.pkl"
    WatermarkedSampler(lambda n: customers(n, seed=None), key).save(path)
    assert len(WatermarkedSampler.load(path, key).sample(200)) == 200
    with monkeypatch.context() as patch:
        patch.setattr(bytecode, "MAGIC_NUMBER", b"next")
        with pytest.raises(InputError, match="another version of Python"):
            WatermarkedSampler.load(path, key)

    def model(n):
        return customers(n)

    # Earlier files do not name their Python. In 3.11 and 3.12, code began with the instruction 151.
    own = model.__code__.co_code
    path.write_bytes(cloudpickle.dumps(WatermarkedSampler(model, key)).replace(own, bytes([151]) + own[1:]))
    with pytest.raises(InputError, match="another version of Python"):
        WatermarkedSampler.load(path, key)


def test_any_code_of_this_python_is_loaded():
    async def waits(x):
        yield lambda: x

    for function in (waits, lambda *xs: (x + y for x in xs for y in xs), type("Local", (), {"f": lambda self: 1})):
        unpickler = bytecode.CheckingUnpickler(io.BytesIO(cloudpickle.dumps(function)))
        assert unpickler.load().__name__ == function.__name__
        assert unpickler.has_bytecode


def test_a_models_annotations_are_not_evaluated(key):
    def model(n: OnlyForTypeCheckers) -> OnlyForTypeCheckers:  # noqa: F821
        return customers(n, seed=None)

    assert len(WatermarkedSampler(model, key).sample(200)) == 200
