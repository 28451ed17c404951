import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from rintaw_sampler import InputError, detect, scan, select
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from rintaw_sampler.detection import keyed_readings, scanning
from rintaw_sampler.matching import alignment

from .edits import as_features, jittered


@pytest.fixture(scope="module")
def lake(release, key, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    (folder / "deep").mkdir()
    jittered(release.acme).to_csv(folder / "deep" / "=leak.csv", index=False)
    customers(400, seed=7).to_csv(folder / "plain.csv", index=False)
    (folder / "broken.parquet").write_bytes(b"PAR1 cut short")
    with closing(sqlite3.connect(folder / "shop.sqlite")) as database:
        select(customers(800, seed=8), key, seed=0).to_sql("marked", database, index=False)
        customers(8).to_sql("tiny", database, index=False)
    return folder


def test_a_scan_reads_each_table_once_and_pays_for_every_pair(lake, release, key, monkeypatch):
    read, reads = scanning.SamplesBuilder.read, []
    monkeypatch.setattr(scanning.SamplesBuilder, "read", lambda *args: reads.append(args[1]) or read(*args))
    findings = scan(lake, {"master": key, "march": release.key}, records=release.record)
    findings.index = findings.table.str.extract(r"(\w+)(?:\.\w+)?$")[0]
    assert len(reads) == len(set(reads))
    assert findings.verdict.to_dict() == {
        **{"leak": "found", "marked": "found", "plain": "not found", "tiny": "too few rows", "broken": "unreadable"}
    }
    assert findings.loc["leak", ["key", "recipients"]].tolist() == ["march", "acme"]
    # There are two keys and five tables: the four that can be read, and the union of those with the same columns.
    alone = detect(lake / "deep" / "=leak.csv", release.key, record=release.record)
    assert findings.p_value["leak"] == pytest.approx(10 * alone.p_value, rel=1e-6, abs=0)


def test_the_glance_lets_every_stored_format_through(monkeypatch, key, request):
    stored = request.config.rootpath / "tests" / "format"
    keys = [type(key).load(stored / "v1" / "public-test.key"), key.derive("other")]
    files = [path for path in sorted(stored.glob("v[12]/*.csv")) if "5-columns" not in path.name]
    monkeypatch.setattr(scanning, "GLANCE_FROM", 0)
    findings = scan(files, keys)
    assert (set(findings.verdict), set(findings.key), len(findings)) == ({"found"}, {keys[0].fingerprint}, len(files))


def test_a_quick_look_goes_on_to_the_record_only_where_columns_resemble_its_own(release, tmp_path, monkeypatch):
    as_features(release.acme)[0].to_csv(tmp_path / "features.csv", index=False)
    pd.DataFrame({"word": list("abcdefg") * 40, "number": range(280)}).to_csv(tmp_path / "other.csv", index=False)
    monkeypatch.setattr(scanning, "GLANCE_FROM", 0)
    monkeypatch.setattr(keyed_readings, "PROMISING", 0.0)
    fit, fitted = alignment.matchers, []
    monkeypatch.setattr(alignment, "matchers", lambda *args: fitted.append(args) or fit(*args))
    findings = scan(tmp_path, release.key, records=release.record)
    assert (findings.verdict.tolist(), findings.recipients[0], len(fitted)) == (["found", "not found"], "acme", 1)


def test_bad_arguments_are_refused_before_any_file_is_read(lake, release, key):
    for arguments, options, message in [
        ((lake, []), {}, "no key"),
        (([], key), {}, "nothing to scan"),
        ((lake, "key.txt"), {}, "Expected a Key"),
        ((customers(3), key), {}, "use detect"),
        ((lake, key), {"records": [release.record]}, "not among the keys"),
    ]:
        with pytest.raises(InputError, match=message):
            scan(*arguments, **options)


def test_the_commands_scan_and_locate(lake, release, tmp_path, capsys, monkeypatch):
    release.key.save(tmp_path / "key")
    monkeypatch.chdir(lake / "deep")
    given = ["--key", str(tmp_path / "key"), "--record", str(release.record), "--output"]
    assert main(["scan", "=leak.csv", "gone.csv", "--json", *given, str(tmp_path / "findings.csv")]) == 0
    assert [row["verdict"] for row in json.loads(capsys.readouterr().out)] == ["found", "unreadable"]
    assert pd.read_csv(tmp_path / "findings.csv").table[0] == "'=leak.csv"
    assert main(["scan", "gone.csv", *given[:2]]) == 2
    assert main(["locate", "=leak.csv", *given, str(tmp_path / "rows.csv")]) == 0
    assert pd.read_csv(tmp_path / "rows.csv").ours.mean() > 0.9
    assert main(["locate", "=leak.csv", "--overwrite", *given, "=leak.csv"]) == 2


@pytest.fixture
def interrupted(release, tmp_path, monkeypatch):
    """Three files, of which the first is a leak. The scan is interrupted at the last."""
    paths = [str(tmp_path / f"{name}.csv") for name in ("leak", "plain", "last")]
    for path, table in zip(paths, (release.acme, customers(400, 7), release.birch), strict=True):
        table.to_csv(path, index=False)
    findings, seen = scanning._findings, []

    def until_the_last(*args):
        seen.append(pd.read_csv(tmp_path / "out.csv")["verdict"].tolist())
        if len(seen) == len(paths):
            raise KeyboardInterrupt
        return findings(*args)

    monkeypatch.setattr(scanning, "_findings", until_the_last)
    return paths, seen


def test_each_finding_is_written_as_it_comes(interrupted, release, tmp_path, capsys):
    (paths, seen), told = interrupted, []
    with pytest.raises(KeyboardInterrupt, match=r"Found before the interrupt: .*leak\.csv"):
        scan(
            paths,
            release.key,
            records=release.record,
            output=tmp_path / "out.csv",
            on_finding=told.append,
            progress=True,
        )
    assert seen[:2] == [["not tested"] * 3, ["found", "not tested", "not tested"]]
    assert pd.read_csv(tmp_path / "out.csv")["verdict"].tolist() == ["found", "not found", "not tested"]
    assert [(row["table"], row["recipients"]) for row in told] == [(paths[0], "acme")]
    assert "found=1" in capsys.readouterr().err


def test_an_interrupted_command_has_printed_and_written_its_findings(interrupted, release, tmp_path, capsys):
    release.key.save(tmp_path / "key")
    given = ["--key", tmp_path / "key", "--record", release.record, "--output", tmp_path / "out.csv"]
    assert main(["scan", *interrupted[0], *map(str, given)]) == 130
    assert "leak.csv' carries the mark" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out.csv")["recipients"][0] == "acme"


def test_the_output_never_replaces_a_table(lake, key):
    with pytest.raises(InputError, match="would replace a table"):
        scan(lake, key, output=lake / "plain.csv")
