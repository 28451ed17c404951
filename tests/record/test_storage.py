import os
import pickle
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from rintaw_sampler import InputError, Key, WatermarkedSampler, detect, select
from rintaw_sampler.demo import customers
from rintaw_sampler.record.folder import Record
from rintaw_sampler.record.frames import read_frame, read_values, write_frame
from rintaw_sampler.record.released import released_rows
from rintaw_sampler.support.devices import CPU
from rintaw_sampler.tables.cells import read_cells
from rintaw_sampler.tables.sample import read_sample


def normal(n):
    return np.random.normal(size=(n, 5))


def hashes(table):
    return read_sample(table).cells.row_hashes


def test_a_record_holds_every_candidate_and_the_released_rows(key, tmp_path):
    candidates = customers(1000)
    marked = select(candidates, key, recipient="acme", record=tmp_path / "r")
    [part] = Record(tmp_path / "r").parts
    assert torch.equal(hashes(part.candidates()), hashes(candidates))
    assert (part.facts.recipient, part.facts.settings["distortion"]) == ("acme", 1.1)
    assert torch.equal(hashes(released_rows(tmp_path / "r")), hashes(marked))
    assert part.units().tolist() == list(range(1000))
    assert detect(marked, key, recipients=["acme"]).recipients


def test_a_record_is_private_and_holds_no_key(key, tmp_path):
    select(customers(600), key, record=tmp_path / "r")
    for path in [tmp_path / "r", *(tmp_path / "r").rglob("*")]:
        assert os.name == "nt" or not stat.S_IMODE(path.stat().st_mode) & 0o077
        assert path.is_dir() or not any(form in path.read_bytes() for form in (key._secret, key._secret.hex().encode()))


def test_a_batch_is_recorded_before_it_is_handed_out(key, tmp_path):
    sampler = WatermarkedSampler(normal, key, record=tmp_path / "r", batch_size=300, seed=0)
    first = next(sampler.iter_batches(900))
    assert torch.isin(hashes(first), hashes(released_rows(tmp_path / "r"))).all()


def test_a_pickled_sampler_goes_on_with_its_record_from_any_directory(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = pickle.dumps(WatermarkedSampler(normal, key, record="r", seed=0))
    monkeypatch.chdir(tmp_path.parent)
    pickle.loads(saved).set_key(key).sample(300)
    assert len(released_rows(tmp_path / "r")) == 300


def test_writers_that_begin_at_once_lose_nothing_and_one_key_wins(tmp_path):
    def begin(fingerprint):
        try:
            return Record.begin(tmp_path / "r", fingerprint).fingerprint
        except InputError:
            return None

    with ThreadPoolExecutor(8) as threads:
        winners = list(threads.map(begin, "abababab"))
    assert sorted(winners, key=bool) == [None] * 4 + [Record(tmp_path / "r").fingerprint] * 4


def test_odd_cells_come_back_as_the_marker_read_them(key, tmp_path):
    table = customers(600).assign(mixed=[1, "a", None, 2.5, (1, 2), pd.Timestamp("2020-01-01")] * 100)
    table[7] = pd.date_range("2020-01-01", periods=600, freq="h", tz="Europe/Paris")
    select(table, key, record=tmp_path / "r")
    assert torch.equal(hashes(Record(tmp_path / "r").parts[0].candidates()), hashes(table))


def test_a_wrong_folder_is_refused_before_any_row_is_drawn(key, tmp_path):
    sampler = WatermarkedSampler(normal, key, record=tmp_path / "r")
    with pytest.raises(InputError, match="is the record of key"):
        sampler.set_key(Key.generate())
    with pytest.raises(InputError, match="already holds other files"):
        WatermarkedSampler(normal, key, record=tmp_path)
    with pytest.raises(InputError, match="path of a folder"):
        WatermarkedSampler(normal, key, record=True)
    with pytest.raises(InputError, match="is not a record"):
        Record(tmp_path)


def test_a_damaged_part_is_named(key, tmp_path):
    select(customers(600), key, record=tmp_path / "r")
    [part] = Record(tmp_path / "r").parts
    content = bytearray(part.path.read_bytes())
    content[len(content) // 3] ^= 1
    part.path.write_bytes(content)
    with pytest.raises(InputError, match=part.path.name):
        part.candidates()


def test_labels_come_back_in_the_type_that_they_had(key, tmp_path):
    table = customers(600).assign(
        plain=pd.Series(["a", "b", "aa", None] * 150, dtype=object),
        category=pd.Categorical(["x", "y", None] * 200),
    )
    kept = select(table, key, record=tmp_path / "record", seed=0)
    back = released_rows(tmp_path / "record")
    assert isinstance(back["category"].dtype, pd.CategoricalDtype)
    assert not isinstance(back["plain"].dtype, pd.CategoricalDtype)
    assert back["plain"].fillna("").tolist() == kept["plain"].fillna("").tolist()


def test_values_are_the_same_whether_or_not_text_stays_encoded(tmp_path):
    """The first two files have one schema. In the last, the columns have other places and types."""
    words = pd.Series(["a", "B ", None, "7", "a", "2027-01-01"] * 4)
    columns = {"object": words, "string": words.astype("string"), "category": words.astype("category")}
    columns |= {
        "mixed": pd.Series(["a", 1.5, None] * 8),
        "number": pd.Series(range(24)),
        "empty": pd.Series([None] * 24),
    }
    other = {name: words[::-1].reset_index(drop=True) for name in reversed(columns)} | {"string": columns["number"]}
    paths = [write_frame(tmp_path, each, {}) for each in (columns, columns | {"object": words + "x"}, other)]
    names, rows = list(columns), [None, np.array([5, 2, 1]), None]
    for count in (2, 3):
        wanted = [(path, names, its) for path, its in zip(paths[:count], rows, strict=False)]
        plain = pd.concat([read_frame(*each)[names].astype(object) for each in wanted])
        assert torch.equal(
            *(read_cells(each, CPU).row_hashes for each in (read_values(wanted).set_axis(names, axis=1), plain))
        )
