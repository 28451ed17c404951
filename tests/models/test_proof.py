"""The report and the bundle of a model."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from rintaw_sampler import InputError, commit, detect_model, model_queries, select, verify, write_model_bundle
from rintaw_sampler.audit import report_model
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from rintaw_sampler.files import file_digest
from rintaw_sampler.proof.finding import Finding
from rintaw_sampler.proof.report import render
from rintaw_sampler.record.folder import Record

from .conftest import forest, named

GUILTY = "<b>Initech</b>"


@pytest.fixture(scope="module")
def proof(key, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proof")
    record = folder / "record"
    for seed, (release, name) in enumerate([("april", "Acme"), ("march", "Acme"), ("march", GUILTY)]):
        rows = select(customers(1500, seed), key, release=release, recipient=name, record=record, seed=0)
    lodged, model = commit(key, record, release="march"), forest(rows, "region")
    result = write_model_bundle(model, key, record, folder / "bundle", target="region", queries=800)
    return SimpleNamespace(
        key=key, record=record, rows=rows, model=model, lodged=lodged, bundle=folder / "bundle", result=result
    )


def answered(proof, **scope):
    asked = model_queries(proof.key, proof.record, target="region", **scope).set_index("rintaw_query")
    return pd.DataFrame({"label": proof.model.predict(asked)}, asked.index).reset_index()


def test_a_bundle_verifies_and_holds_one_recipient_s_queries(proof):
    verification = verify(proof.bundle, proof.lodged)
    assert verification, verification
    assert (verification.recipients, verification.differences) == ((GUILTY,), ())
    assert named(verification.detection) == named(proof.result) == [GUILTY]
    assert "the model's" in verification.unchecked[-1]

    scope = {"target": "region", "queries": 800, "release": "march", "recipients": [GUILTY]}
    queries = pd.read_parquet(proof.bundle / "suspect/model/queries.parquet")
    assert queries.to_dict() == model_queries(proof.key, proof.record, **scope).to_dict()
    free = detect_model(proof.model, proof.key, proof.record, **scope)
    assert proof.result.z == pytest.approx(free.z)
    assert proof.result.p_value > 1500 * 11 * free.p_value

    page = (proof.bundle / "report.html").read_text()
    assert "&lt;b&gt;Initech" in page
    assert GUILTY not in page
    assert "Acme" not in page


def edited(proof, folder, **changes):
    """A copy of the bundle with its files of queries or answers changed, and its finding and report made to agree."""
    shutil.copytree(proof.bundle, folder)
    for name, change in changes.items():
        path = folder / f"suspect/model/{name}.parquet"
        table = change(pd.read_parquet(path))
        path.unlink() if table is None else table.to_parquet(path, index=False)
    finding = Finding.read((folder / "finding.json").read_bytes())
    finding = replace(finding, table_sha256=file_digest(folder / "suspect/model"))
    (folder / "finding.json").write_bytes(finding.content())
    (folder / "report.html").write_bytes(render(finding, Record(folder / "record")))
    return verify(folder, proof.lodged)


EDITS = {
    "a query left out": ({"queries": lambda t: t[1:], "answers": lambda t: t[1:]}, "not those that the record gives"),
    "an answer left out": ({"answers": lambda t: t[1:]}, "not those that the record gives"),
    "queries altered": ({"queries": lambda t: t.assign(plan=t["plan"].str.upper())}, "not those that the record gives"),
    "no queries": ({"queries": lambda t: None}, "cannot be tested"),
    "no ids": ({"answers": lambda t: t.drop(columns="rintaw_query")}, "cannot be tested"),
    "other answers": ({"answers": lambda t: t[["rintaw_query"]].assign(answer="north")}, "does not find the mark"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_bundle_fails(proof, edit, tmp_path):
    changes, fault = EDITS[edit]
    assert fault in edited(proof, tmp_path / "bundle", **changes).faults[0]


def test_a_bundle_that_is_only_written_again_still_verifies(proof, tmp_path):
    assert edited(proof, tmp_path / "bundle", answers=lambda table: table[::-1])


def test_a_finding_with_another_target_fails(proof, tmp_path):
    shutil.copytree(proof.bundle, tmp_path / "bundle")
    stored = json.loads((tmp_path / "bundle/finding.json").read_text())
    for target in ("age", "height", 3):
        stored["model"]["target"] = target
        (tmp_path / "bundle/finding.json").write_text(json.dumps(stored, indent=1))
        assert not verify(tmp_path / "bundle", proof.lodged)


def test_answers_from_a_service_make_a_bundle_on_the_command_line(proof, tmp_path, capsys):
    proof.key.save(tmp_path / "key")
    answered(proof, queries=600, release="march", recipients=[GUILTY]).to_csv(tmp_path / "answers.csv", index=False)
    command = ["detect-model", tmp_path / "answers.csv", "--key", tmp_path / "key", "--record", proof.record]
    command = [*map(str, command), "--target", "region"]
    assert main([*command, "--bundle", str(tmp_path / "bundle")]) == 0
    assert main(["verify", str(tmp_path / "bundle"), "--commitment", proof.lodged]) == 0
    assert "The model learnt from marked rows" in capsys.readouterr().out
    assert main([*command, "--report", str(tmp_path / "page.html")]) == 0
    assert "&lt;b&gt;Initech" in (tmp_path / "page.html").read_text()
    assert main([*command, "--commitment", proof.lodged]) == 2


def test_answers_about_the_whole_record_serve_only_if_they_cover_the_bundle_s_queries(proof, tmp_path):
    with pytest.raises(InputError, match="Write the queries again"):
        write_model_bundle(answered(proof, queries=2000), proof.key, proof.record, tmp_path / "some", target="region")
    assert write_model_bundle(answered(proof), proof.key, proof.record, tmp_path / "all", target="region").rows == 1500
    assert [path.name for path in tmp_path.iterdir()] == ["all"]


def test_a_score_of_whole_rows_makes_a_bundle(proof, tmp_path):
    def loss(rows):
        return 1.0 - rows["balance"].isin(proof.rows["balance"])

    write_model_bundle(loss, proof.key, proof.record, tmp_path / "bundle", release="march", recipient=GUILTY)
    assert verify(tmp_path / "bundle", proof.lodged)


@pytest.mark.parametrize("release", [None, "march"])
def test_no_bundle_is_written_against_nobody(proof, release, tmp_path):
    model = forest(customers(500, seed=9))
    result = write_model_bundle(model, proof.key, proof.record, tmp_path / "bundle", target="left", release=release)
    assert not result
    assert "No bundle was written" in result.advice
    assert not list(tmp_path.iterdir())


def test_the_report_of_a_miss_says_what_could_have_been_seen(case, tmp_path):
    result = report_model(lambda rows: rows["age"], case.key, case.record, tmp_path / "page.html", target="balance")
    page = (tmp_path / "page.html").read_text()
    assert result.advice in page
    assert "no sign of innocence" in page
    assert "blurring the answers" in page
