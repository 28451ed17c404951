import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from rintaw_sampler import InputError, Key, commit, select, verify, write_bundle
from rintaw_sampler.audit import detection_report, report_detection
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from rintaw_sampler.proof import verification
from rintaw_sampler.proof.claims import Comparison
from rintaw_sampler.proof.finding import Finding, NamedRecipient, Result
from rintaw_sampler.proof.report import render
from rintaw_sampler.record.folder import Record

from ..entities import shops
from ..format.test_stored_records import RECORDS, lodged
from .edits import jittered


@pytest.fixture(scope="module")
def case(key, tmp_path_factory):
    """A release, its commitment, a later release to the same record, and the bundle of a leak."""
    folder = tmp_path_factory.mktemp("case")
    own, record = key.derive("april"), folder / "record"
    marked = select(customers(600).rename(columns={"plan": "<b>plan"}), own, recipient="<i>acme", record=record, seed=0)
    commitment = commit(own, record)
    select(customers(600, seed=1), own, recipient="later", record=record, seed=0)
    jittered(marked).to_csv(folder / "leak.csv", index=False)
    result = write_bundle(folder / "leak.csv", own, record, folder / "bundle")
    return SimpleNamespace(
        key=own, record=record, commitment=commitment, leak=folder / "leak.csv", bundle=folder / "bundle", result=result
    )


def test_a_bundle_verifies_and_holds_only_what_was_committed_to(case, key):
    result = verify(case.bundle, case.commitment.upper(), table=case.leak)
    assert result
    assert [match.recipient for match in result.detection.recipients] == ["<i>acme"]
    assert hashlib.sha256((case.bundle / "statement.txt").read_bytes()).hexdigest() == case.commitment
    assert len(list((case.bundle / "record" / "parts").iterdir())) == 1
    contents = {path.name: path.read_bytes() for path in case.bundle.rglob("*") if path.is_file()}
    assert not any(key._secret.hex().encode() in content for content in contents.values())
    assert [name for name, content in contents.items() if case.key._secret.hex().encode() in content] == ["release.key"]


def test_the_report_gives_a_lawyer_the_facts_as_text(case):
    page = (case.bundle / "report.html").read_text()
    rows = json.loads((case.bundle / "finding.json").read_text())["result"]["matched_rows"]
    for fact in (case.commitment, "&lt;i&gt;acme", "&lt;b&gt;plan", f"{rows} of its 300 rows", "rintaw verify"):
        assert fact in page
    assert "<b>plan" not in page
    assert "does not cover" not in page


def swap_key(bundle):
    (bundle / "release.key").unlink()
    Key(bytes(32)).save(bundle / "release.key")


def edit_finding(bundle, **changes):
    finding = json.loads((bundle / "finding.json").read_text())
    (bundle / "finding.json").write_text(json.dumps(finding | changes))


def swap_table(bundle, *, own_up=False):
    customers(300, seed=5).to_csv(table := bundle / "suspect" / "leak.csv", index=False)
    if own_up:
        edit_finding(bundle, table_sha256=hashlib.sha256(table.read_bytes()).hexdigest())


def claim(bundle, **changes):
    edit_finding(bundle, result=json.loads((bundle / "finding.json").read_text())["result"] | changes)


def edit(path, old, new):
    assert old in path.read_text(encoding="utf-8")
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def forge(bundle, **changes):
    """Changes the finding, and makes a report that agrees with it."""
    finding = Finding.read((bundle / "finding.json").read_bytes())
    finding = replace(finding, result=replace(finding.result, **changes))
    (bundle / "finding.json").write_bytes(finding.content())
    (bundle / "report.html").write_bytes(render(finding, Record(bundle / "record")))


def as_format_1(bundle):
    finding = json.loads((bundle / "finding.json").read_text())
    (bundle / "finding.json").write_text(json.dumps(finding | {"format": 1}))


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (swap_key, "key is not the one"),
        (swap_table, "table is not the one"),
        (lambda bundle: swap_table(bundle, own_up=True), "does not find the mark"),
        (lambda bundle: next((bundle / "record" / "parts").iterdir()).write_bytes(b"x"), "has changed"),
        (lambda bundle: (bundle / "statement.txt").write_text("other"), "another commitment"),
        (lambda bundle: forge(bundle, recipients=[NamedRecipient("birch", 1e-9, 7.0)]), "does not name"),
        (lambda bundle: forge(bundle, matched_rows=5000, searched_rows=5000, rows=5000), "not the finding's 5,000"),
        (lambda bundle: claim(bundle, z=5.0), "has been edited"),
        (lambda bundle: claim(bundle, advice="Birch did it."), "has been edited"),
        (lambda bundle: edit_finding(bundle, software="1.0. Birch did it."), "has been edited"),
        (lambda bundle: edit(bundle / "finding.json", '"z":', '"z": 999, "z":'), "has been edited"),
        (lambda bundle: edit(bundle / "report.html", "was found", "was surely found"), "has been edited"),
        (as_format_1, "has been edited"),
        (lambda bundle: (bundle / "report.html").unlink(), "lacks 'report.html'"),
        (lambda bundle: (bundle / "summary.txt").write_text("Birch did it."), "no hash covers: 'summary.txt'"),
        (lambda bundle: (bundle / "suspect" / "leak.csv-wal").touch(), "no hash covers: 'suspect/leak.csv-wal'"),
        (lambda bundle: (bundle / "record" / "parts" / f"{'0' * 32}.parquet").touch(), "no hash covers"),
        (lambda bundle: (bundle / "more").symlink_to(bundle.parent), "holds a link"),
    ],
)
def test_a_bundle_that_was_tampered_with_fails(case, tmp_path, tamper, fault):
    tamper(bundle := shutil.copytree(case.bundle, tmp_path / "bundle"))
    result = verify(bundle, case.commitment)
    assert not result
    assert fault in str(result)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"z": 999.0}, "z = 999.0"),
        ({"p_value": 1e-300}, "p = 1e-300"),
        ({"recipients": []}, "leaves out the recipient '<i>acme'"),
        ({"recipients": [NamedRecipient("<i>acme", 1e-300, 9.0)]}, "p = 1e-300"),
        ({"matched_columns": {"age": "age", "ssn": "age"}}, "does not match 'ssn'"),
        ({"rows": 3000}, "not the finding's 3,000"),
        ({"alpha": 1e-300}, "contradicts itself"),
        ({"matched_rows": 301}, "contradicts itself"),
        ({"method": "paper"}, "another method"),
        ({"key_fingerprint": "0" * 16}, "another key"),
        ({"skipped": ["stolen.csv"]}, "was not read"),
    ],
)
def test_each_claim_is_held_against_the_repeated_test(case, changes, fault):
    honest, comparison = Result.of(case.result), Comparison({"age"})
    comparison.compare(replace(honest, **changes), honest)
    [found] = comparison.faults
    assert fault in found


def test_one_invented_column_is_a_fault(case):
    honest, comparison = Result.of(case.result), Comparison({"age"})
    comparison.compare(replace(honest, matched_columns=honest.matched_columns | {"ssn": "ssn"}), honest)
    assert comparison.faults == ["The test does not match 'ssn' to 'ssn'."]


@pytest.mark.parametrize("factor", [0.9, 1.5])
def test_a_release_with_other_figures_verifies_the_bundle_and_says_how_they_differ(case, monkeypatch, factor):
    then = case.result
    later = replace(then, z=then.z * factor, p_value=then.p_value**factor, matched_rows=then.matched_rows - 20)
    monkeypatch.setattr(verification.Excerpt, "test", lambda *args, **options: later)
    result = verify(case.bundle, case.commitment)
    assert result
    assert len(result.differences) == 2
    assert f"z = {later.z:.1f}, and not the finding's p = {then.p_value:.2g}" in str(result)


def test_rows_released_after_the_commitment_are_spoken_of(case):
    assert "300 rows that were released after the commitment" in str(case.result)
    assert "300 more rows that were released after the commitment" in (case.bundle / "report.html").read_text()


def test_a_bundle_in_format_1_says_what_was_not_recomputed():
    result = verify(RECORDS / "rows" / "bundle", lodged("rows"))
    assert "Not checked: This bundle is in the first format, whose report.html cannot be made again" in str(result)


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (lambda bundle: edit(bundle / "report.html", "Zoë", "Innocent"), "has been edited"),
        (lambda bundle: claim(bundle, recipients=[], z=999), "leaves out the recipient"),
        (lambda bundle: (bundle / "notes.txt").touch(), "no hash covers"),
    ],
)
def test_a_bundle_in_format_1_that_was_tampered_with_fails(tmp_path, tamper, fault):
    tamper(bundle := shutil.copytree(RECORDS / "rows" / "bundle", tmp_path / "bundle"))
    result = verify(bundle, lodged("rows"))
    assert not result
    assert fault in str(result)


def test_a_folder_that_format_1_copied_whole_verifies_and_its_other_files_are_named(tmp_path):
    bundle = shutil.copytree(RECORDS / "related" / "bundle", tmp_path / "bundle")
    (bundle / "suspect" / "leak" / ".env").write_text("A=1")
    result = verify(bundle, lodged("related"))
    assert result
    assert "No hash covers 'suspect/leak/.env'" in result.unchecked[1]


def test_a_live_database_is_bundled_with_its_log_and_a_log_cannot_be_slipped_in(case, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as database:
        database.execute("pragma journal_mode=wal")
        customers(300, seed=8).to_sql("own", database, index=False)
        database.execute("pragma wal_checkpoint(truncate)")
        assert not write_bundle(tmp_path / "app.db", case.key, case.record, tmp_path / "innocent")
        pd.read_csv(case.leak).to_sql("leak", database, index=False)
        database.commit()
        assert write_bundle(tmp_path / "app.db", case.key, case.record, tmp_path / "live")
        assert verify(tmp_path / "live", case.commitment, table=tmp_path / "app.db")
    assert sorted(path.name for path in (tmp_path / "live" / "suspect").iterdir()) == ["app.db", "app.db-wal"]
    shutil.copy(tmp_path / "live" / "suspect" / "app.db-wal", tmp_path / "innocent" / "suspect")
    assert verify(tmp_path / "innocent", case.commitment).faults == (
        "The table is not the one that the finding names.",
    )


def test_of_a_folder_only_the_files_that_are_read_go_in(case, key, tmp_path):
    (folder := tmp_path / "case").mkdir()
    shutil.copy(case.leak, folder)
    key.save(folder / "owner.key")
    (folder / ".env").write_text("PGPASSWORD=secret")
    result = write_bundle(folder, case.key, case.record, tmp_path / "bundle")
    assert [path.name for path in (tmp_path / "bundle" / "suspect" / "case").iterdir()] == ["leak.csv"]
    assert set(result.skipped) == {".env", "owner.key"}
    assert verify(tmp_path / "bundle", case.commitment, table=folder)


def test_a_dict_of_tables_is_bundled_and_compared_by_value(key, tmp_path):
    own, record = key.derive("june"), tmp_path / "record"
    tables = select(shops.generator(shops.shop)(400), own, relationships=shops.LINKS, record=record, seed=0)
    leak = {"../customers": tables["customers"], "_orders": tables["orders"].to_dict("records")}
    commitment = commit(own, record)
    assert set(write_bundle(leak, own, record, tmp_path / "bundle").tables) == {"customers", "orders"}
    assert verify(tmp_path / "bundle", commitment, table=leak | {"_orders": tables["orders"]})
    other = leak | {"../customers": tables["customers"].assign(height=tables["customers"]["height"] + 1e-9)}
    assert verify(tmp_path / "bundle", commitment, table=other).faults == ("The table is not the one in dispute.",)


def test_no_report_gives_the_matches_in_a_sample_as_those_of_the_whole_table(case, tmp_path, monkeypatch):
    sampled = replace(case.result, rows=9000, searched_rows=400, matched_rows=390, skipped={"old.xls": "it is damaged"})
    monkeypatch.setattr(detection_report, "DECOYS", 1)
    monkeypatch.setattr(detection_report, "detect", lambda *args, **options: sampled)
    report_detection(case.leak, case.key, tmp_path / "report.html", record=case.record)
    finding = Finding(2, "1.0", case.commitment, "leak.csv", "0" * 64, Result.of(sampled))
    for page in ((tmp_path / "report.html").read_text(), render(finding, Record(case.record)).decode()):
        assert "390 of the 400 rows that were searched match" in page
        assert "Not read</th><td><bdi>old.xls" in page


def test_from_release_to_verdict_on_the_command_line_with_a_key_that_stays_out(key, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    key.save("key")
    customers(600).to_csv("rows.csv", index=False)
    given = ["--key", "key", "--record", "record"]
    assert main(["select", "rows.csv", "--output", "out.csv", "--recipient", "acme", "--seed", "0", *given]) == 0
    with pytest.raises(InputError, match="no commitment"):
        write_bundle("out.csv", key, "record", "bundle")
    assert main(["commit", *given]) == 0
    agreed = ["--commitment", capsys.readouterr().out.split()[-1]]
    assert main(["trace", "out.csv", *given]) == 0
    assert main(["detect", "out.csv", "--bundle", "bundle", "--reference", "rows.csv", *given]) == 2
    assert main(["detect", "out.csv", "--bundle", "bundle", *given]) == 0
    assert not (tmp_path / "bundle" / "release.key").exists()
    assert [main(["verify", "bundle", *agreed, *more]) for more in ([], given[:2])] == [2, 0]
    assert main(["verify", "bundle", *agreed, *given[:2], "--table", "rows.csv"]) == 1
    assert main(["derive", "may", "--key", "key", "--output", "may.key"]) == 0
    assert Key.load("may.key") == key.derive("may")
