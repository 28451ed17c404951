"""The count of identical rows is that of a join, through every interface."""

import json

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import commit, detect, released_rows, scan, select, verify, write_bundle
from rintaw_sampler.audit import report_detection
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from rintaw_sampler.proof.finding import Finding
from rintaw_sampler.proof.report import render
from rintaw_sampler.record.folder import Record
from rintaw_sampler.tables import sample
from tests.entities.shops import LINKS, shop

TEN_ROWS = "10 of its 10 rows equal rows given to 'acme'; none equals a withheld row."


def by_pandas(table, given, withheld):
    """The counts that a user would get with `merge`."""
    columns = list(table.columns)
    holders = given.reset_index()[[*columns, "recipient"]].drop_duplicates().drop_duplicates(columns, keep=False)
    counts = table.merge(holders, on=columns)["recipient"].value_counts().to_dict()
    return counts, len(table.merge(withheld[columns].drop_duplicates(), on=columns))


@pytest.fixture(scope="module")
def months(key, tmp_path_factory):
    """Two releases to two recipients each, with the rows that were given and those that were not."""
    record, given, withheld = tmp_path_factory.mktemp("months") / "record", [], []
    for seed, (month, name) in enumerate((month, name) for month in ("may", "june") for name in ("acme", "birch")):
        candidates = customers(800, seed=seed).assign(draw=range(800))
        kept = select(candidates.drop(columns="draw"), key, recipient=name, release=month, record=record, seed=0)
        given.append(kept.set_axis(pd.Index([name] * len(kept), name="recipient")))
        withheld.append(
            candidates[~candidates["income"].isin(kept["income"]) | ~candidates["balance"].isin(kept["balance"])]
        )
    return record, pd.concat(given), pd.concat(withheld).drop(columns="draw")


@pytest.mark.parametrize(
    "columns", [None, ["age", "income", "region", "plan", "products"], ["age", "credit_score"], ["plan"]], ids=str
)
def test_the_counts_are_those_of_a_join(key, months, columns):
    record, given, withheld = months
    table = pd.concat([given[::40], given[:3], withheld[:7], customers(200, seed=9)], ignore_index=True)
    table = table[columns or table.columns]
    result = detect(table, key, record=record)
    assert (result.identical_rows, result.withheld_rows) == by_pandas(table, given, withheld)
    assert (result.compared_columns, result.compared_rows) == (list(table.columns), len(table))


def test_ten_rows_are_stated_everywhere_though_no_mark_is_found(release, tmp_path, capsys):
    leak, page = tmp_path / "leak.csv", tmp_path / "report.html"
    release.acme.head(10).to_csv(leak, index=False)
    result = report_detection(leak, release.key, page, record=release.record)
    assert (result.detected, result.recipients, result.identical_rows) == (False, [], {"acme": 10})
    assert TEN_ROWS in str(result)
    assert TEN_ROWS.replace("'", "&#39;") in page.read_text()

    [row] = scan(leak, release.key, records=release.record).to_dict("records")
    assert (row["verdict"], row["identical_rows"], row["withheld_rows"]) == ("too few rows", 10, 0)
    release.key.save(tmp_path / "key")
    for command in ("detect", "trace", "scan"):
        assert main([command, str(leak), "--key", str(tmp_path / "key"), "--record", str(release.record)]) == 1
        assert TEN_ROWS in capsys.readouterr().out


def test_a_table_that_is_larger_than_its_sample_is_counted_whole(release, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 2048)
    monkeypatch.setattr(sample, "PART_CELLS", 20_000)
    table = pd.concat([customers(5000, seed=7), release.birch.head(30), release.birch.head(2)])
    table.to_parquet(tmp_path / "table.parquet", index=False)
    for source in (table, tmp_path / "table.parquet"):
        result = detect(source, release.key, record=release.record)
        assert (result.identical_rows, result.withheld_rows, result.compared_rows) == ({"birch": 32}, 0, 5032)


def test_long_ids_are_compared_exactly(key, tmp_path):
    candidates = customers(1000, seed=3).assign(customer_id=10**10 + np.arange(1000))
    given = select(candidates, key, record=tmp_path, seed=0)
    others = candidates[~candidates["customer_id"].isin(given["customer_id"])]
    result = detect(pd.concat([given[:20], others[:5]])[["customer_id"]], key, record=tmp_path)
    assert (result.identical_rows, result.withheld_rows) == ({None: 20}, 5)


def test_a_row_that_two_recipients_were_given_counts_for_neither(key, tmp_path):
    candidates = customers(1000, seed=4)
    acme, birch = (select(candidates, key, recipient=name, record=tmp_path, seed=0) for name in ("acme", "birch"))
    result = detect(acme, key, record=tmp_path)
    assert (result.identical_rows, result.withheld_rows) == ({"acme": len(acme) - len(acme.merge(birch))}, 0)


@pytest.mark.parametrize("ids", [np.arange(500), np.arange(500) * 2], ids=["counted", "renumbered"])
def test_new_ids_do_not_hide_identical_rows(key, tmp_path, ids):
    given = select(customers(1000, seed=5).assign(id=range(1000)), key, recipient="acme", record=tmp_path, seed=0)
    result = detect(given.assign(id=ids), key, record=tmp_path)
    assert (result.identical_rows, result.withheld_rows) == ({"acme": 500}, 0)
    assert "id" not in result.compared_columns


def test_renamed_columns_are_compared_once_they_are_matched(release):
    result = detect(release.acme.set_axis(range(10), axis=1), release.key, record=release.record)
    assert (result.identical_rows, result.compared_columns) == ({"acme": 600}, list(range(10)))


def test_the_tables_of_a_set_are_added_up(key, tmp_path):
    given = select(shop(600, np.random.default_rng(0)), key, recipient="acme", record=tmp_path, relationships=LINKS)
    result = detect(given, key, record=tmp_path)
    recorded = {part.facts.table for part in Record(tmp_path).parts}
    counts = {name: result.tables[name].identical_rows["acme"] for name in recorded}
    assert counts == {name: len(released_rows(tmp_path, name)) for name in recorded}
    assert (result.identical_rows, result.withheld_rows) == ({"acme": sum(counts.values())}, 0)


def test_a_bundle_states_the_counts_and_cannot_overstate_them(key, tmp_path):
    key, record, bundle = key.derive("bundle"), tmp_path / "record", tmp_path / "bundle"
    candidates = customers(800, seed=6)
    given = select(candidates, key, recipient="<acme>", record=record, seed=0)
    commitment = commit(key, record)
    withheld = candidates[~candidates["income"].isin(given["income"])]
    write_bundle(pd.concat([given[:250], withheld[:4]]), key, record, bundle)
    honest = json.loads((bundle / "finding.json").read_text())
    assert (honest["result"]["identical_rows"], honest["result"]["withheld_rows"]) == ({"<acme>": 250}, 4)
    assert "250 of its 254 rows equal rows given to <bdi>&lt;acme&gt;" in (bundle / "report.html").read_text()
    assert verify(bundle, commitment)

    for claim in ({"withheld_rows": 0}, {"identical_rows": {"<acme>": 250, "birch": 4}}):
        finding = Finding.read(json.dumps(honest | {"result": honest["result"] | claim}).encode())
        (bundle / "finding.json").write_bytes(finding.content())
        (bundle / "report.html").write_bytes(render(finding, Record(bundle / "record")))
        [fault] = verify(bundle, commitment).faults
        assert "and not the finding's" in fault
