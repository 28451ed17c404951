"""Trouble that users of SDV have reported, met through the sampler. A test's name ends in its number in SDV's tracker.

The reports on ctgan's conditions are in test_ctgan.py, and those on TabSyn with its tests.
"""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import GeneratorError, InputError, WatermarkedSampler, detect
from rintaw_sampler.sampling.loading import load_model
from tests.sampling.generators import Toy, table

from .synthesizers import MODELLED, NUMBER, fit, frame, fresh, people


def with_column(values, described=None, **keys):
    data = people()[["income", "low", "age"]].assign(odd=values)
    return fit(data, MODELLED | {"odd": described or NUMBER}, **keys)


def marked_like_plain(model, key, tmp_path):
    """Marked rows, after checking their types, and their mark before and after a trip through CSV."""
    rows = frame(WatermarkedSampler(model, key).sample(1000))
    assert rows.dtypes.equals(frame(model.sample(1000)).dtypes)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    found = detect(rows, key)
    assert found.detected
    assert detect(pd.read_csv(tmp_path / "rows.csv"), key).z == pytest.approx(found.z, rel=0.02)
    return rows


def test_ids_that_restart_with_each_batch_are_no_replay_and_are_pointed_out_331(key):
    model = Toy(lambda n, source: table(n, source).assign(id=np.arange(n)))
    with pytest.warns(UserWarning, match="restarts its numbering of 'id'"):
        rows = WatermarkedSampler(model, key, batch_size=1000).sample(1000)
    assert detect(rows.assign(id=np.arange(1000)), key).detected


@pytest.mark.sdv
def test_a_pattern_of_varying_length_gives_the_plain_keys_2116(key):
    def model():
        described = {"sdtype": "id", "regex_format": "[0-9]{3,4}"}
        return with_column([f"{row:03}" for row in range(400)], described, primary_key="odd")

    keys = frame(WatermarkedSampler(model(), key).sample(10_000))["odd"]
    assert keys.is_unique
    assert keys.equals(frame(model().sample(10_000))["odd"])


@pytest.mark.sdv
def test_leading_zeros_are_kept_and_can_be_lost_2229(key, tmp_path):
    codes = np.resize(["002690", "000017", "031000", "450001"], 400)
    rows = marked_like_plain(with_column(codes, {"sdtype": "categorical"}), key, tmp_path)
    assert set(rows["odd"]) == set(codes)


def test_a_model_with_six_rows_does_not_silently_give_fewer_1283_798(key):
    six = Toy().sample(6)
    with pytest.raises(GeneratorError, match="too little variety"):
        WatermarkedSampler(lambda n: six.head(n), key).sample(200)


@pytest.mark.sdv
def test_a_condition_that_is_partly_met_gives_marked_rows_and_their_true_count_889(key):
    from sdv.sampling import Condition

    sampler = WatermarkedSampler(fresh("CTGAN"), key)
    with pytest.warns(UserWarning, match="Only able to sample") as caught:
        rows = frame(sampler.sample_from_conditions([Condition({"plan": "team"}, 1500)], max_tries_per_batch=1))
    assert 200 < len(rows) < 1500
    assert any(f"sample {len(rows)} rows" in str(each.message) for each in caught)
    assert set(rows["plan"]) == {"team"}
    assert detect(rows, key).detected


@pytest.mark.sdv
def test_nullable_integers_1154(key, tmp_path):
    rows = marked_like_plain(with_column(pd.array([123500, 56832, None, 70000] * 100, "Int64")), key, tmp_path)
    assert rows["odd"].dtype == "Int64"
    assert rows["odd"].isna().any()


def test_an_integer_column_that_turns_float_scores_alike_2514(key):
    def changing(n, source):
        return table(n, source).astype({"age": float if len(model.asked) % 2 else int})

    model = Toy(changing)
    mixed, whole = (WatermarkedSampler(toy, key, batch_size=500).sample(1000) for toy in (model, Toy()))
    pd.testing.assert_frame_equal(mixed, whole, check_dtype=False)


def test_a_column_of_missing_dates_2361_1466(key):
    rows = WatermarkedSampler(Toy(lambda n, source: table(n, source).assign(day=pd.NaT)), key).sample(1000)
    assert rows["day"].dtype.kind == "M"
    assert detect(rows, key).detected


def test_mixed_time_zones_2589(key):
    def reply(n, source):
        moments = zip(source.integers(10, 29, n), source.choice(["+01:00", "-05:00"], n), strict=True)
        return table(n, source).assign(at=[f"2024-03-{day} 08:30:00{zone}" for day, zone in moments])

    rows = WatermarkedSampler(Toy(reply), key).sample(1000)
    assert set(rows["at"].str[-6:]) == {"+01:00", "-05:00"}
    assert detect(rows, key).detected


@pytest.mark.sdv
def test_dates_stored_as_integers_stay_integers_1477(key, tmp_path):
    days = pd.date_range("2023-06-23", periods=400).strftime("%Y%m%d").astype(int)
    rows = marked_like_plain(with_column(days, {"sdtype": "datetime", "datetime_format": "%Y%m%d"}), key, tmp_path)
    assert rows["odd"].between(20230623, 20240801).all()


@pytest.mark.sdv
def test_an_address_trained_as_an_integer_1445(key, tmp_path):
    rows = marked_like_plain(with_column(0, {"sdtype": "address"}), key, tmp_path)
    assert rows["odd"].str.contains("\n").all()


@pytest.mark.sdv
def test_two_loads_repeat_each_other_unless_seeded_apart_2177(key, tmp_path):
    fresh().save(tmp_path / "model.pkl")
    first, second, seeded = (
        frame(WatermarkedSampler(load_model(str(tmp_path / "model.pkl")), key, seed=seed).sample(100))
        for seed in (None, None, 1)
    )
    assert first.equals(second)
    assert first.merge(seeded, on=["income", "low"]).empty


@pytest.mark.sdv
def test_a_model_that_needs_a_gpu_to_load_keeps_its_message_1819(tmp_path, monkeypatch):
    def load(path):
        raise RuntimeError("Attempting to deserialize object on a CUDA device")

    fresh().save(tmp_path / "model.pkl")
    monkeypatch.setattr("sdv.utils.load_synthesizer", load)
    with pytest.raises(InputError, match="on a CUDA device"):
        load_model(str(tmp_path / "model.pkl"))


@pytest.mark.sdv
def test_a_model_that_runs_out_of_memory_304(key, monkeypatch):
    model = fresh()
    sample = model._sample

    def capped(n):
        if n > 3000:
            raise RuntimeError("CUDA out of memory")  # SDV replaces this message, and keeps it as the cause
        return sample(n)

    monkeypatch.setattr(model, "_sample", capped)
    rows = frame(WatermarkedSampler(model, key).sample(5000))
    assert sorted(rows["id"]) == [f"ID_{row:04}" for row in range(5000)]


@pytest.mark.sdv
@pytest.mark.slow
def test_two_processes_in_one_folder_leave_no_files_1310_1437(tmp_path):
    fresh().save(tmp_path / "model.pkl")
    code = (
        "from rintaw_sampler import Key, WatermarkedSampler\n"
        "from sdv.utils import load_synthesizer\n"
        "WatermarkedSampler(load_synthesizer('model.pkl'), Key.generate()).sample(1000, batch_size=700)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    processes = [subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=environment) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["model.pkl"]
