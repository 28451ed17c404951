"""Only rows that were handed out are released rows, and each keeps its number."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import TooLittleVariety, WatermarkedSampler, commit, locate, released_rows, select
from rintaw_sampler.demo import customers
from rintaw_sampler.record.folder import Record
from rintaw_sampler.record.parts import Facts
from rintaw_sampler.record.released import HandedOut, Released, deliver, kept_flags

from ..entities.shops import LINKS, generator, shop
from ..format.test_stored_records import KEY, RECORDS, lodged


def add(record, values, recipient="acme", table=""):
    """A pool of which every candidate but the first was kept."""
    facts = Facts(table, recipient, "layered", {}, ["x"], "00", "00", 0, len(values), len(values))
    return record.add(pd.DataFrame({"id": range(len(values)), "x": values}), np.arange(1, len(values)), facts)


def test_rows_are_numbered_as_they_go_out_and_have_the_ids_that_they_went_out_with(tmp_path):
    record = Record.begin(tmp_path, "key")
    part, child, unused = add(record, list("abcde")), add(record, list("pq"), table="child"), add(record, list("yz"))
    assert released_rows(tmp_path).empty
    deliver(record, [HandedOut(part, np.array([4, 2]), pd.DataFrame({"id": [40, 20]}, index=[7, 7]))])
    deliver(record, [HandedOut(child, np.array([1])), HandedOut(part, np.array([1]))])

    assert released_rows(tmp_path).to_numpy().tolist() == [[20, "c"], [40, "e"], [1, "b"]]
    assert released_rows(tmp_path, "child").to_numpy().tolist() == [[1, "q"]]
    released = Released(Record(tmp_path))
    assert released.numbers(part).tolist() == [-1, 2, 0, -1, 1]
    assert released.numbers(unused).tolist() == [-1, -1]
    assert released.cells(part, np.array([4, 1, 4, 2]))["id"].tolist() == [40, 1, 40, 20]
    assert kept_flags(part).tolist() == [False, True, True, True, True]


def test_numbers_stay_while_several_writers_add(tmp_path):
    Record.begin(tmp_path, "key")

    def write(writer):
        record = Record(tmp_path)
        for call in range(4):
            deliver(record, [HandedOut(add(record, [-1, 4 * writer + call], f"{9 - writer}"), np.array([1]))])
        return released_rows(tmp_path)["x"].tolist()

    with ThreadPoolExecutor(6) as threads:
        seen = list(threads.map(write, range(6)))
    final = released_rows(tmp_path)["x"].tolist()
    assert sorted(final) == list(range(24))
    assert all(final[: len(each)] == each for each in seen)


def test_a_writer_whose_number_was_taken_meanwhile_takes_the_next(tmp_path, monkeypatch):
    record = Record.begin(tmp_path, "key")
    monkeypatch.setattr("rintaw_sampler.record.deliveries._last_number", lambda _: 0)
    for value in (5, 6, 7):
        deliver(record, [HandedOut(add(record, [0, value]), np.array([1]))])
    monkeypatch.undo()
    assert released_rows(tmp_path)["x"].tolist() == [5, 6, 7]


def test_a_record_in_format_1_keeps_its_numbers_and_its_commitment_as_it_grows(tmp_path):
    key, record = KEY.derive("rows"), shutil.copytree(RECORDS / "rows" / "record", tmp_path / "record")
    before = released_rows(record)
    rows = select(customers(600, seed=7)[before.columns], key, recipient="Aardvark", record=record, seed=0)
    after = released_rows(record)
    pd.testing.assert_frame_equal(after[:600], before, check_dtype=False)
    assert after["balance"][600:].tolist() == rows["balance"].tolist()
    assert locate(rows, key, record)["released_row"].tolist() == list(range(600, 900))
    assert commit(key, record) != lodged("rows")
    assert len(released_rows(record)) == 900  # Both statements hold.


def test_the_rows_of_a_refused_call_are_not_released(key, tmp_path):
    def coins(n):
        return pd.DataFrame(np.random.randint(2, size=(n, 2)), columns=["a", "b"])

    with pytest.raises(TooLittleVariety):
        WatermarkedSampler(coins, key, record=tmp_path, seed=0).sample(500)
    assert sum(kept_flags(part).sum() for part in Record(tmp_path).parts) == 500
    assert released_rows(tmp_path).empty


def test_the_rest_of_abandoned_batches_is_not_released(key, tmp_path):
    sampler = WatermarkedSampler(lambda n: np.random.normal(size=(n, 5)), key, record=tmp_path, batch_size=300, seed=0)
    first = next(sampler.iter_batches(900))
    assert sum(kept_flags(part).sum() for part in Record(tmp_path).parts) > 300
    assert sorted(released_rows(tmp_path)[0]) == sorted(first[:, 0])


def test_entities_are_released_under_the_ids_that_they_went_out_with(key, tmp_path):
    sampler = WatermarkedSampler(generator(shop), key, relationships=LINKS, record=tmp_path, batch_size=150, seed=0)
    given = sampler.sample(300)
    for name in ("customers", "orders"):
        tables = (released_rows(tmp_path, name), given[name])
        back, expected = (table.sort_values(table.columns[0], ignore_index=True) for table in tables)
        pd.testing.assert_frame_equal(back, expected)
