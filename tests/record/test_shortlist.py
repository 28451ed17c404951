"""Among many releases, only some are matched in full."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import detect, scan, select
from rintaw_sampler.demo import customers
from rintaw_sampler.detection import keyed_readings, scanning, search
from rintaw_sampler.matching.candidates import Candidates

from .edits import as_features

MONTHS = ["1", "2", "3", "4", "5", "6"]


@pytest.fixture(scope="module")
def vendor(key, tmp_path_factory):
    """The last two releases have the same candidates, as under one random seed."""
    record = tmp_path_factory.mktemp("shortlist") / "record"
    marking = {"key": key, "recipient": "acme", "record": record, "seed": 0}
    copies = {month: select(customers(1000, min(int(month), 5)), release=month, **marking) for month in MONTHS}
    return SimpleNamespace(record=record, copies=copies)


@pytest.fixture
def matched(monkeypatch):
    """The fingerprints of the keys whose records are tested. No glance is promising, so only votes lead there."""
    readings, keys = search.record_readings, []

    def noting(alignments, key, share):
        if alignments:
            keys.append(key.fingerprint)
        return readings(alignments, key, share)

    monkeypatch.setattr(search, "record_readings", noting)
    monkeypatch.setattr(keyed_readings, "PROMISING", 0.0)
    return keys


def test_an_edited_table_is_matched_only_to_its_own_release(key, vendor, matched):
    result = detect(as_features(vendor.copies["3"])[0], key, record=vendor.record)
    assert (result.releases, result.recipients[0].recipient) == (["3"], "acme")
    assert matched == [key.derive("3").fingerprint]


def test_the_shortlist_changes_no_p_value(key, vendor):
    features = as_features(vendor.copies["2"][:150])[0]
    every, one = (detect(features, key, record=vendor.record, release=names) for names in (None, "2"))
    assert every.p_value == pytest.approx((len(MONTHS) + 1) * one.p_value, rel=1e-6, abs=0)


@pytest.mark.parametrize("month", ["5", "6"])
def test_releases_of_the_same_candidates_are_all_matched(key, vendor, matched, month):
    assert detect(as_features(vendor.copies[month])[0], key, record=vendor.record).releases == [month]
    assert sorted(matched) == sorted(key.derive(each).fingerprint for each in ("5", "6"))


def test_a_table_that_pools_every_release_is_found_in_each(key, vendor, matched):
    pooled = pd.concat([vendor.copies[month] for month in MONTHS[:5]], ignore_index=True)
    assert sorted(detect(as_features(pooled)[0], key, record=vendor.record).releases) == MONTHS[:5]


def test_a_few_unchanged_rows_among_many_foreign_ones_list_their_release(key, vendor, matched):
    table = pd.concat([vendor.copies["4"][:90], customers(20_000, 77)])
    assert detect(table, key, record=vendor.record).release == "4"


def test_an_innocent_table_is_matched_to_one_release(key, vendor, matched):
    assert not detect(customers(500, 78), key, record=vendor.record)
    assert len(matched) <= 2  # The two that have the same candidates go together.


def test_a_release_that_the_key_finds_is_matched_even_with_no_vote(key, vendor, monkeypatch):
    monkeypatch.setattr("rintaw_sampler.detection.shortlist._chances", lambda *_: {})
    result = detect(vendor.copies["1"], key, record=vendor.record)
    assert (result.release, result.matched_rows) == ("1", 500)


def test_a_quick_scan_uses_the_shortlist(key, vendor, matched, tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "GLANCE_FROM", 0)
    as_features(vendor.copies["4"])[0].to_csv(tmp_path / "leak.csv", index=False)
    assert scan(tmp_path, key, records=vendor.record)["release"].tolist() == ["4"]
    assert matched == [key.derive("4").fingerprint]


@pytest.mark.parametrize("release", [None, "1"])
def test_a_table_with_unrelated_columns_is_ruled_out_before_the_candidates_are_read(key, vendor, monkeypatch, release):
    random = np.random.default_rng(0)
    words = {f"word {i}": random.choice([f"w{i}{j}" for j in range(9)], 500) for i in range(5)}
    table = pd.DataFrame(words).assign(pressure=random.normal(size=500))
    monkeypatch.setattr(Candidates, "distinct", property(lambda _: pytest.fail("The candidates were read.")))
    assert detect(table, key, record=vendor.record, release=release).verdict == "not found"


def test_a_list_of_ids_alone_lists_its_release(key, tmp_path):
    for month in MONTHS[:5]:
        mails = [f"user{number}@{month}.example" for number in np.random.default_rng(int(month)).permutation(600)]
        marking = {"release": month, "recipient": "acme", "record": tmp_path, "ignore": "mail", "seed": 0}
        given = select(customers(600, int(month)).assign(mail=mails), key, **marking)
    result = detect(given[["mail"]], key, record=tmp_path)
    assert (result.release, result.recipients[0].recipient) == ("5", "acme")
