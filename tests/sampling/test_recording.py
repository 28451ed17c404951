"""What the one path of marking writes to a record, and what its check makes of one."""

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import Adapter, InputError, TooLittleVariety, WatermarkedSampler, detect, released_rows, select
from rintaw_sampler.marking import pools, run
from rintaw_sampler.record.folder import Record
from tests.entities.shops import LINKS, generator, shop, visits

from .generators import Toy, table


def coarse(n, source):
    return pd.DataFrame(source.integers([3, 4, 4, 3], size=(n, 4)), columns=list("abcd"))


def same_rows(first, second):
    first, second = (each[first.columns].astype(str).to_numpy().tolist() for each in (first, second))
    return sorted(first) == sorted(second)


def test_entities_of_one_row_are_chosen_as_rows_are(key, tmp_path):
    rows = coarse(2000, np.random.default_rng(0))
    people = rows.assign(person=range(2000))
    with pytest.raises(TooLittleVariety, match="keep a record"):
        select(people, key, entity="person", seed=0)
    kept = select(people, key, entity="person", record=tmp_path / "entities", seed=0)
    assert kept.index.equals(select(rows, key, record=tmp_path / "rows", seed=0).index)
    assert detect(kept, key, record=tmp_path / "entities", entity="person")


def test_a_long_table_of_a_pool_is_one_part(key, tmp_path, monkeypatch):
    monkeypatch.setitem(pools.POOL_ROWS, "cpu", 4096)
    candidates = visits(1000, np.random.default_rng(0))
    select(candidates, key, entity="patient_id", record=tmp_path, seed=0)
    [part] = Record(tmp_path).parts
    assert part.rows == len(candidates) > 4096
    assert list(part.facts.entity) == ["patient_id"]
    assert part.units().tolist() == candidates["patient_id"].tolist()


def test_units_are_numbered_through_a_call_and_released_under_the_ids_handed_out(key, tmp_path):
    sampler = WatermarkedSampler(generator(visits), key, entity="patient_id", batch_size=2000, record=tmp_path)
    rows = pd.concat(sampler.iter_batches(2100))
    units = [np.unique(part.units()) for part in Record(tmp_path).parts]
    assert len(units) == 2
    assert sorted(np.concatenate(units)) == list(range(4200))
    assert same_rows(rows, released_rows(tmp_path))


def test_related_tables_are_released_as_they_were_handed_out(key, tmp_path):
    tables = WatermarkedSampler(generator(shop), key, relationships=LINKS, batch_size=150, record=tmp_path).sample(250)
    for name in ("customers", "orders", "parcels"):
        assert same_rows(tables[name], released_rows(tmp_path, name))


class Numbering(Adapter):
    def added_columns(self):
        return ["order"]

    def finish(self, rows):
        return rows.sort_values("age").assign(order=range(len(rows)))


class Rounding(Adapter):
    def finish(self, rows):
        return rows.assign(hours=rows["hours"].mask(rows["age"] > 80, 0))


@pytest.mark.parametrize("adapter", [Numbering, Rounding])
def test_rows_are_released_as_an_adapter_finishes_them(key, tmp_path, adapter):
    rows = WatermarkedSampler(adapter(Toy()), key, record=tmp_path).sample(300)
    assert same_rows(rows, released_rows(tmp_path))


def test_only_rows_that_went_out_are_released(key, tmp_path):
    def reply(n, source):
        if len(model.asked) == 6:
            raise RuntimeError("boom")
        return table(n, source)

    sampler = WatermarkedSampler(model := Toy(reply), key, batch_size=1000, record=tmp_path)
    with pytest.raises(RuntimeError):
        sampler.sample(4000)
    assert len(Record(tmp_path).parts) == 1
    assert released_rows(tmp_path).empty
    first = next(sampler.iter_batches(4000))
    assert same_rows(first, released_rows(tmp_path))


def test_a_refused_call_releases_nothing(key, tmp_path):
    with pytest.raises(TooLittleVariety):
        WatermarkedSampler(Toy(lambda n, source: source.integers(2, size=(n, 2))), key, record=tmp_path).sample(500)
    assert released_rows(tmp_path).empty


def test_a_saved_sampler_does_not_begin_its_record_again(key, tmp_path):
    WatermarkedSampler(Toy(), key, record=tmp_path / "record").save(tmp_path / "sampler.pkl")
    (tmp_path / "record").rename(tmp_path / "archived")
    with pytest.raises(InputError, match="record"):
        WatermarkedSampler.load(tmp_path / "sampler.pkl", key)
    assert not (tmp_path / "record").exists()


def test_a_job_too_large_to_hold_is_checked_whole(key, monkeypatch):
    monkeypatch.setattr(run, "MOST_CELLS", 1000)
    model = Toy(lambda n, source: source.integers(12, size=(n, 3)))
    batches = list(WatermarkedSampler(model, key, batch_size=500).iter_batches(20_000))
    assert not detect(batches[0], key)
    assert detect(np.concatenate(batches), key)
