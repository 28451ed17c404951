"""A record notices what was lost, changed or mixed in."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from rintaw_sampler import InputError, commit, detect, locate, released_rows, select
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.foreign_parts import require_own_parts
from rintaw_sampler.format.keyed import keyed
from rintaw_sampler.format.noise_signs import pool_digest
from rintaw_sampler.record.folder import Record
from rintaw_sampler.record.parts import Facts
from rintaw_sampler.record.released import HandedOut, deliver
from rintaw_sampler.support.devices import CPU
from rintaw_sampler.tables.cells import read_cells

from ..format.test_stored_records import KEY, RECORDS, record_of


@pytest.fixture
def record(release, tmp_path):
    return shutil.copytree(release.record, tmp_path / "record")


@pytest.fixture
def old_record(tmp_path):
    return shutil.copytree(RECORDS / "rows" / "record", tmp_path / "old")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [Path.unlink, flip_a_bit])
def test_the_loss_or_change_of_any_file_shows_with_no_commitment(record, tmp_path, damage):
    [part, _] = Record(record).parts
    deliver(Record(record), [HandedOut(part, np.array([0]), pd.DataFrame({"age": [1]}))])
    names = Record(record).files[1:]
    assert len(names) == 6  # two parts, three notes, and the changed cells
    for number, name in enumerate(names):
        copy = shutil.copytree(record, tmp_path / str(number))
        damage(copy / name)
        with pytest.raises(InputError, match=re.escape(str((copy / name).parent)) + ".* Restore it from a backup"):
            released_rows(copy)


@pytest.mark.parametrize("folder", ["parts", "deliveries", "deliveries/00000001", "deliveries/00000002"])
def test_a_lost_folder_shows(record, folder):
    shutil.rmtree(record / folder)
    with pytest.raises(InputError, match="is missing"):
        released_rows(record)


def test_adding_to_a_record_does_not_hide_its_lost_delivery(release, record):
    shutil.rmtree(record / "deliveries/00000002")
    select(customers(600, seed=3), release.key, record=record, seed=0)
    with pytest.raises(InputError, match="00000002 is missing"):
        released_rows(record)


def test_every_use_of_a_damaged_record_is_refused(release, record):
    lost = Record(record).parts[1].path
    lost.unlink()
    for use in (
        lambda: detect(release.birch, release.key, record=record),
        lambda: locate(release.birch, release.key, record),
        lambda: commit(release.key, record),
    ):
        with pytest.raises(InputError, match=lost.name):
            use()


def test_a_recipient_that_was_renamed_in_a_part_shows(record):
    path = Record(record).parts[0].path
    path.write_bytes(path.read_bytes().replace(b"acme", b"zeta"))
    with pytest.raises(InputError, match="has changed"):
        released_rows(record)


@pytest.mark.parametrize("damage", [Path.unlink, flip_a_bit])
def test_a_commitment_shows_damage_to_format_1(old_record, damage):
    damage(path := Record(old_record).parts[0].path)
    with pytest.raises(InputError, match=path.name):
        released_rows(old_record)


def test_the_lost_first_pool_of_a_call_shows_in_format_1_with_no_commitment(tmp_path):
    record = shutil.copytree(record_of("related"), tmp_path / "record", ignore=shutil.ignore_patterns("commitments"))
    [first] = [part for part in Record(record).parts if part.facts.pool == part.facts.call]
    first.path.unlink()
    with pytest.raises(InputError, match="an earlier part of the call"):
        released_rows(record, "orders")


@pytest.mark.parametrize("source", ["same key", "other key", "format 1"])
def test_a_part_of_another_record_is_refused(release, record, old_record, tmp_path, source):
    other = old_record if source == "format 1" else tmp_path / "other"
    if source != "format 1":
        select(customers(600), release.key if source == "same key" else KEY, record=other, seed=0)
    foreign = Record(other).parts[0].path
    for target in [record] if source == "format 1" else [record, old_record]:
        shutil.copy(foreign, target / "parts")
        with pytest.raises(InputError, match=f"{foreign.name} belongs to another record"):
            released_rows(target)


def test_another_keys_part_in_format_1_is_told_by_its_digest(old_record):
    shutil.rmtree(old_record / "commitments")
    require_own_parts(Record(old_record), KEY.derive("rows"))
    own = Record(old_record).parts[0]
    cells = keyed(read_cells(own.candidates(), CPU), KEY)
    digest = pool_digest(cells)
    table = pq.read_table(own.path)
    noted = json.loads(table.schema.metadata[b"rintaw-record"])
    noted["facts"] |= {"pool": digest, "call": digest}
    foreign = own.path.with_name(f"{'0' * 32}.parquet")
    pq.write_table(table.replace_schema_metadata({"rintaw-record": json.dumps(noted)}), foreign)
    with pytest.raises(InputError, match=f"{foreign.name} belongs to another key"):
        commit(KEY.derive("rows"), old_record)


def test_nothing_is_written_once_the_folder_has_been_moved_or_replaced(release, record, tmp_path):
    opened = Record(record)
    part = opened.parts[0]
    rows = part.candidates()
    record.rename(tmp_path / "archived")
    for complaint in ("is not a record", "now another record"):
        with pytest.raises(InputError, match=complaint):
            opened.add(rows, np.arange(3), part.facts)
        with pytest.raises(InputError, match=complaint):
            deliver(opened, [HandedOut(part, np.arange(3))])
        assert Record.begin(record, release.key.fingerprint).files == ["record.json"]


@pytest.mark.parametrize("change", [{"version": 99}, {"method": "paper", "version": 2}, {"method": "later"}])
def test_an_unknown_version_of_the_mark_is_refused(record, change):
    part = Record(record).parts[0]
    Record(record).add(part.candidates(), np.arange(3), replace(part.facts, **change))
    with pytest.raises(InputError, match="newer release; upgrade"):
        released_rows(record)


def test_facts_that_give_no_version_have_that_of_their_method(old_record):
    stored = vars(Record(old_record).parts[0].facts).copy()
    assert stored.pop("version") == 2
    assert Facts.read(stored | {"method": "paper"}).version == 1
    with pytest.raises(InputError, match="newer release"):
        Facts.read(stored | {"a later fact": 1})
