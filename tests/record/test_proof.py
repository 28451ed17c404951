import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest

from rintaw_sampler import InputError, Key, commit, select, verify, write_bundle
from rintaw_sampler.audit import detection_report
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers

from .edits import jittered


@pytest.fixture(scope="module", autouse=True)
def _few_decoys():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detection_report, "DECOYS", 2)
        yield


@pytest.fixture(scope="module")
def case(key, tmp_path_factory):
    """A release, its commitment, a later release to the same record, and the bundle of a leak."""
    folder = tmp_path_factory.mktemp("case")
    own, record = key.derive("april"), folder / "record"
    marked = select(customers(600).rename(columns={"plan": "<b>plan"}), own, recipient="<i>acme", record=record, seed=0)
    commitment = commit(own, record)
    select(customers(600, seed=1), own, recipient="later", record=record, seed=0)
    jittered(marked).to_csv(folder / "leak.csv", index=False)
    write_bundle(folder / "leak.csv", own, record, folder / "bundle")
    return SimpleNamespace(
        key=own, record=record, commitment=commitment, leak=folder / "leak.csv", bundle=folder / "bundle"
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


def claim(bundle, recipients, rows):
    edit_finding(bundle, result={"recipients": recipients, "matched_rows": rows})


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (swap_key, "key is not the one"),
        (swap_table, "table is not the one"),
        (lambda bundle: swap_table(bundle, own_up=True), "does not find the mark"),
        (lambda bundle: next((bundle / "record" / "parts").iterdir()).write_bytes(b"x"), "has changed"),
        (lambda bundle: (bundle / "statement.txt").write_text("other"), "another commitment"),
        (lambda bundle: claim(bundle, [{"recipient": "birch"}], 0), "does not name"),
        (lambda bundle: claim(bundle, [], 5000), "not the finding's 5,000"),
    ],
)
def test_a_bundle_that_was_tampered_with_fails(case, tmp_path, tamper, fault):
    tamper(bundle := shutil.copytree(case.bundle, tmp_path / "bundle"))
    result = verify(bundle, case.commitment)
    assert not result
    assert fault in str(result)


def test_a_part_that_is_slipped_in_is_not_read(case, tmp_path):
    bundle = shutil.copytree(case.bundle, tmp_path / "bundle")
    (bundle / "record" / "parts" / f"{'0' * 32}.parquet").write_bytes(b"made up")
    assert verify(bundle, case.commitment)


def test_from_release_to_verdict_on_the_command_line_with_a_key_that_stays_out(key, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    key.save("key")
    customers(600).to_csv("rows.csv", index=False)
    given = ["--key", "key", "--record", "record"]
    assert main(["select", "rows.csv", "--output", "out.csv", "--recipient", "acme", "--seed", "0", *given]) == 0
    with pytest.raises(InputError, match="no commitment"):
        write_bundle("out.csv", key, "record", "bundle")
    assert main(["commit", *given]) == 0
    lodged = ["--commitment", capsys.readouterr().out.split()[-1]]
    assert main(["trace", "out.csv", *given]) == 0
    assert main(["detect", "out.csv", "--bundle", "bundle", "--reference", "rows.csv", *given]) == 2
    assert main(["detect", "out.csv", "--bundle", "bundle", *given]) == 0
    assert not (tmp_path / "bundle" / "release.key").exists()
    assert [main(["verify", "bundle", *lodged, *more]) for more in ([], given[:2])] == [2, 0]
    assert main(["verify", "bundle", *lodged, *given[:2], "--table", "rows.csv"]) == 1
    assert main(["derive", "may", "--key", "key", "--output", "may.key"]) == 0
    assert Key.load("may.key") == key.derive("may")
