"""One key and one folder for many releases."""

import copy
import json
import pickle
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest

from rintaw_sampler import (
    InputError,
    Key,
    WatermarkedSampler,
    commit,
    deliveries,
    detect,
    locate,
    released_rows,
    scan,
    select,
    trace,
)
from rintaw_sampler.audit import detection_report, report_detection
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from rintaw_sampler.record.folder import Record

from .edits import as_features

MONTHS, NAMES = ["2027-01", "2027-02", "2027-03"], ["acme", "birch"]


@pytest.fixture(scope="module")
def vendor(key, tmp_path_factory):
    """Tests must not add to this record."""
    record = tmp_path_factory.mktemp("vendor") / "record"
    pairs = [(month, name) for month in MONTHS for name in NAMES]
    copies = {
        (month, name): select(customers(1000, seed), key, release=month, recipient=name, record=record, seed=0)
        for seed, (month, name) in enumerate(pairs)
    }
    return SimpleNamespace(record=record, copies=copies, leak=copies["2027-02", "birch"])


def named(result):
    return [(match.release, match.recipient) for match in result.recipients]


def test_a_release_is_marked_with_the_derived_key(key):
    marked = select(customers(1000), key, release=" 2027-03 ", seed=0)
    assert marked.equals(select(customers(1000), key.derive("2027-03"), seed=0))
    assert not detect(marked, key)
    result = detect(marked, key, release=iter(MONTHS))
    assert (result.release, result.key_fingerprint) == ("2027-03", key.derive("2027-03").fingerprint)
    assert result.p_value == pytest.approx(3 * detect(marked, key, release="2027-03").p_value, rel=1e-6, abs=0)


def test_the_owners_key_and_the_folder_name_the_release_and_the_recipient(key, vendor):
    features, _ = as_features(vendor.leak)
    result = detect(features, key, record=vendor.record)
    assert (result.release, result.releases, named(result)) == ("2027-02", ["2027-02"], [("2027-02", "birch")])
    assert "release '2027-02'" in str(result)
    assert trace(vendor.leak, key, record=vendor.record)[0].recipient == "birch"


def test_each_release_and_the_key_itself_are_paid_for(key, vendor):
    leak = vendor.leak[:100]
    every, one = (detect(leak, key, record=vendor.record, release=names) for names in (None, "2027-02"))
    assert every.p_value == pytest.approx(4 * one.p_value, rel=1e-6, abs=0)
    assert not detect(leak, key, record=vendor.record, release="2027-01")


def test_an_innocent_table_has_no_release(key, vendor):
    result = detect(customers(500, seed=99), key, record=vendor.record)
    assert (result.verdict, result.release, result.releases) == ("not found", None, [])
    assert result.key_fingerprint == key.fingerprint


def test_a_table_made_of_two_releases_names_both(key, vendor):
    mixed = pd.concat([vendor.leak, vendor.copies["2027-03", "acme"][:300], customers(200, 99)], ignore_index=True)
    result = detect(mixed, key, record=vendor.record)
    assert named(result) == [("2027-02", "birch"), ("2027-03", "acme")]
    assert (result.releases, result.matched_rows) == (["2027-02", "2027-03"], 800)

    located = locate(mixed, key, vendor.record)
    assert located["release"].tolist() == ["2027-02"] * 500 + ["2027-03"] * 300 + [None] * 200
    sources = released_rows(vendor.record, release="2027-03").iloc[located["released_row"][500:800]]
    assert sources["balance"].tolist() == mixed["balance"][500:800].tolist()


def test_each_table_of_a_set_has_its_own_release(key, vendor):
    other = vendor.copies["2027-03", "acme"].drop(columns="left")
    result = detect({"one": vendor.leak, "other": other}, key, record=vendor.record)
    assert {name: table.release for name, table in result.tables.items()} == {"one": "2027-02", "other": "2027-03"}


def test_a_releases_own_key_and_own_folder_open_it(key, vendor):
    own, folder = key.derive("2027-02"), Record(vendor.record).of_release("2027-02").path
    for its_key, record in [(own, vendor.record), (own, folder), (key, folder)]:
        assert named(detect(vendor.leak, its_key, record=record)) == [("2027-02", "birch")]
    with pytest.raises(InputError, match="is the record of key"):
        detect(vendor.leak, key.derive("2027-04"), record=vendor.record)
    with pytest.raises(InputError, match="no release '2027-04'"):
        detect(vendor.leak, key, record=vendor.record, release="2027-04")
    with pytest.raises(InputError, match="record of one release"):
        select(customers(500), own, record=folder, release="2027-02")


def test_a_record_from_before_releases_takes_them_and_keeps_its_rows(key, tmp_path):
    old = select(customers(600), key, recipient="acme", record=tmp_path, seed=0)
    commitment = commit(key, tmp_path)
    new = select(customers(600, 1), key, recipient="acme", record=tmp_path, release="new", seed=0)
    assert [named(detect(rows, key, record=tmp_path)) for rows in (old, new)] == [[(None, "acme")], [("new", "acme")]]
    with pytest.warns(UserWarning, match="only the rows that have no release"):
        assert commit(key, tmp_path) == commitment
    assert len(released_rows(tmp_path).loc["new"]) == 300


def test_any_text_names_a_release_and_stays_within_the_folder(key, tmp_path):
    names = ["../../up", "/", "..", "a/b", "a b", "A B", "NUL", "三月", "x" * 5000, "a\0\n", "\ud800", "a.filed"]
    for name in names:
        WatermarkedSampler(customers, key, release=name, record=tmp_path / "record")
    releases = Record(tmp_path / "record").releases
    assert [each.release for each in releases] == sorted(name.strip() for name in names)
    assert {each.path.parent for each in releases} == {tmp_path / "record" / "releases"}
    assert len({each.path.name.lower() for each in releases}) == len(names)
    assert [path.name for path in tmp_path.iterdir()] == ["record"]


@pytest.mark.parametrize("name", ["", " ", 202703, b"march", ["march"]])
def test_a_bad_name_is_refused_before_anything_is_written(key, tmp_path, name):
    with pytest.raises(InputError, match="A release is named by a text"):
        select(customers(500), key, release=name, record=tmp_path / "record")
    assert not (tmp_path / "record").exists()


def test_a_release_that_is_lost_or_has_another_key_shows(key, vendor, tmp_path):
    record = shutil.copytree(vendor.record, tmp_path / "record")
    with pytest.raises(InputError, match="is the record of key"):
        select(customers(500), Key(bytes(32)), release="2027-04", record=record)
    shutil.rmtree(Record(record).of_release("2027-02").path)
    with pytest.raises(InputError, match=r"the release in .*2027-02.* is missing"):
        detect(vendor.leak, key, record=record)
    with pytest.raises(InputError, match="is missing"):
        select(customers(500), key, release="2027-02", record=record)


def test_a_sampler_keeps_its_release_however_it_is_copied(key, tmp_path):
    def model(n):
        return customers(n, seed=None)

    sampler = WatermarkedSampler(model, key, release="march", recipient="acme", record=tmp_path / "record")
    sampler.reset_sampling()
    sampler.save(tmp_path / "with", include_key=True)
    sampler.save(tmp_path / "without")
    loaded = [WatermarkedSampler.load(tmp_path / "with"), WatermarkedSampler.load(tmp_path / "without", key)]
    for each in [sampler, copy.deepcopy(sampler), *loaded]:
        assert named(each.detect(each.sample(400))) == [("march", "acme")]
    assert deliveries(tmp_path / "record")["rows"].tolist() == [1600]
    with pytest.raises(InputError, match="is the record of key"):
        pickle.loads((tmp_path / "without").read_bytes()).set_key(key.derive("march"))


def test_deliveries_lists_rows_and_follows_the_commitments(key, vendor, tmp_path):
    record = shutil.copytree(vendor.record, tmp_path / "record")
    with pytest.raises(InputError, match="Name the release"):
        commit(key, record)
    commitment = commit(key, record, release="2027-02")
    assert commit(key.derive("2027-02"), record) == commitment
    select(customers(600, 50), key, release="2027-02", recipient="birch", record=record, seed=0)
    listed = deliveries(record)
    assert list(zip(listed["release"], listed["recipient"], strict=True)) == list(vendor.copies)
    assert listed["rows"].tolist() == [500, 500, 500, 800, 500, 500]
    assert listed["committed"].tolist() == [False, False, True, False, False, False]
    assert listed["commitment"].tolist() == [None, None, commitment, None, None, None]
    assert listed["date"].between(pd.Timestamp(Record(record).date), pd.Timestamp.now("UTC")).all()


def test_released_rows_are_indexed_by_release_and_recipient(vendor):
    rows = released_rows(vendor.record)
    assert rows.index.names == ["release", "recipient"]
    assert rows.loc["2027-02"].loc["birch"].reset_index(drop=True).equals(vendor.leak.reset_index(drop=True))
    with pytest.raises(InputError, match="no rows of a table 'orders'"):
        released_rows(vendor.record, "orders")


def test_the_report_and_a_scan_name_the_release(key, vendor, tmp_path, monkeypatch):
    monkeypatch.setattr(detection_report, "DECOYS", 1)
    vendor.leak.to_csv(tmp_path / "leak.csv", index=False)
    report_detection(tmp_path / "leak.csv", key, tmp_path / "report.html", record=vendor.record)
    page = (tmp_path / "report.html").read_text()
    assert all(fact in page for fact in ("2027-02", "3 were searched", "record of 2,000 rows"))
    for options in ({"records": vendor.record}, {"release": MONTHS, "recipients": NAMES}):
        findings = scan(tmp_path / "leak.csv", key, **options)
        assert findings[["release", "recipients"]].to_numpy().tolist() == [["2027-02", "birch"]]


def test_on_the_command_line(key, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    key.save("key")
    given = ["--key", "key", "--record", "record"]
    for seed, month in enumerate(["may", "june\x1b[2J"]):
        customers(600, seed).to_csv("rows.csv", index=False)
        marking = ["--release", month, "--recipient", "acme", "--seed", "0"]
        assert main(["select", "rows.csv", "--output", f"{seed}.csv", *marking, *given]) == 0
    assert [main(["commit", *given, *more]) for more in ([], ["--release", "may"])] == [2, 0]
    commitment = capsys.readouterr().out.split()[-1]
    assert main(["deliveries", "--record", "record"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [(line[0], line[2], line[4]) for line in lines] == [("'june\\x1b[2J'", "300", "no"), ("may", "300", "yes")]
    assert main(["deliveries", "--record", "record", "--json"]) == 0
    assert [row["commitment"] for row in json.loads(capsys.readouterr().out)] == [None, commitment]
    for options in (given, ["--key", "key", "--release", "april", "--release", "may"]):
        assert main(["detect", "0.csv", "--json", *options]) == 0
        assert json.loads(capsys.readouterr().out)["release"] == "may"
