import json
import math
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

from rintaw_sampler import Key, Layered, Paper, detect, select
from rintaw_sampler.audit.edits import EDITS
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers

SECRET_HEX = bytes(range(32)).hex()
MODEL = "tests.test_cli:model"


def model(n):
    return customers(n, seed=n)


def two_bits(n):
    return customers(n, seed=n)[["plan", "left"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, key):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RINTAW_KEY", raising=False)
    key.save("key")
    customers(2000).to_csv("plain.csv", index=False)


def rintaw(line):
    return main(line.split())


def test_keygen_writes_a_key_and_prints_only_its_fingerprint(capsys):
    assert rintaw("keygen new") == 0
    printed = capsys.readouterr().out
    assert Key.load("new").fingerprint in printed
    assert Path("new").read_text().split(":")[1] not in printed


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("making", [f"sample {MODEL} --rows 1000", "select plain.csv"])
def test_rows_are_marked_and_detected(key, capsys, making, output):
    assert rintaw(f"{making} --key key --output {output} --seed 0") == 0
    assert "1,000 marked rows" in capsys.readouterr().out
    assert rintaw(f"detect {output} --key key --json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result == json.loads(json.dumps(asdict(detect(output, key))))
    assert (result["rows"], result["columns"], result["verdict"]) == (1000, 10, "found")


def test_an_unmarked_file_exits_with_1_and_says_what_was_read(capsys):
    assert rintaw("detect plain.csv --key key") == 1
    assert "2,000 rows and 10 columns" in capsys.readouterr().out


def test_the_paper_s_method_takes_its_options():
    assert rintaw("select plain.csv --key key --output out.csv --columns 2 --seed 0") == 0
    assert rintaw("detect out.csv --key key --columns 2 --reference plain.csv") == 0
    assert rintaw("detect out.csv --key key --method layered") == 1


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("--distortion inf", Layered(distortion=math.inf)),
        ("--distortion 1.01", Layered(distortion=1.01)),
        ("--fixed-column income --fixed-column balance", Paper(columns=["income", "balance"])),
    ],
)
def test_options_give_the_rows_of_the_same_method_in_python(key, options, method):
    assert rintaw(f"select plain.csv --key key --output out.csv --seed 0 {options}") == 0
    written = pd.read_csv("out.csv")["balance"].tolist()
    assert written == select("plain.csv", key, method=method, seed=0)["balance"].astype(float).tolist()
    assert (
        written != select("plain.csv", key, method=Layered(distortion=1.03), seed=0)["balance"].astype(float).tolist()
    )
    assert rintaw(f"detect out.csv --key key {options}") == 0


def test_each_stratum_keeps_half_of_its_rows():
    assert rintaw("select plain.csv --key key --output out.csv --stratify region --stratify plan --seed 0") == 0
    given, kept = (pd.read_csv(file).value_counts(["region", "plan"]) for file in ("plain.csv", "out.csv"))
    assert (given - 2 * kept).abs().max() <= 1


def rare_fraud(n):
    return customers(n, seed=n).assign(fraud=[row % 50 == 0 for row in range(n)])


def test_a_sample_keeps_the_share_of_a_rare_stratum():
    line = "sample tests.test_cli:rare_fraud --rows 1000 --key key --output out.csv --stratify fraud --seed 0"
    assert rintaw(line) == 0
    assert pd.read_csv("out.csv")["fraud"].sum() == 20


@pytest.mark.parametrize("making", [f"sample {MODEL} --rows 100", "select few.csv"])
@pytest.mark.filterwarnings("default:Fewer than")
def test_few_rows_get_one_warning(capsys, making):
    customers(200).to_csv("few.csv", index=False)
    assert rintaw(f"{making} --key key --output out.csv") == 0
    assert capsys.readouterr().err.count("rintaw: warning:") == 1


def test_a_recipient_is_traced(capsys):
    Path("names.txt").write_text("Ada\n007\nAcme, Inc.\n")
    assert rintaw("select plain.csv --key key --output out.csv --recipient 007 --seed 0") == 0
    capsys.readouterr()
    assert rintaw("trace out.csv --key key --recipients names.txt --json") == 0
    assert [match["recipient"] for match in json.loads(capsys.readouterr().out)] == ["007"]
    assert rintaw("detect out.csv --key key --recipients names.txt --json") == 0
    assert [match["recipient"] for match in json.loads(capsys.readouterr().out)["recipients"]] == ["007"]
    assert rintaw("trace plain.csv --key key --recipients names.txt") == 1
    assert "2,000 rows and 10 columns" in capsys.readouterr().out


@pytest.mark.parametrize("as_text", [False, True])
def test_the_key_can_come_from_the_environment(key, monkeypatch, as_text):
    monkeypatch.setenv("RINTAW_KEY", Path("key").read_text() if as_text else "key")
    assert rintaw("select plain.csv --output out.csv --seed 0") == 0
    assert detect("out.csv", key).detected


def test_an_output_is_replaced_only_on_request():
    Path("out.csv").write_text("precious")
    assert rintaw("select plain.csv --key key --output out.csv") == 2
    assert Path("out.csv").read_text() == "precious"
    assert rintaw("select plain.csv --key key --output out.csv --overwrite") == 0
    assert len(pd.read_csv("out.csv")) == 1000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required"),
        ("keygen key", "never overwritten"),
        ("detect plain.csv", "No key"),
        ("detect plain.csv --key plain.csv", "damaged"),
        (f"detect plain.csv --key rintaw-key-v1:{SECRET_HEX}:00", "takes a file"),
        (f"detect plain.csv --key key rintaw-key-v1:{SECRET_HEX}:00", "unrecognized"),
        ("detect plain.csv --key key --key other", "--key: can be given only once"),
        ("detect plain.csv --key key --alpha 1e-4 --alpha 0.01", "only once"),
        ("select plain.csv --key key --output out.csv --recipient a --recipient b", "only once"),
        ("select plain.csv --key key --output out.csv --candidates 2 --candidates 3", "only once"),
        ("detect absent.csv --key key", "absent.csv"),
        ("detect key --key key", "key file"),
        ("select plain.csv --key key --output key --overwrite", "key file"),
        ("detect plain.csv --key key --alpha 2", "alpha"),
        ("detect plain.csv --key key --candidates 2 --columns 3", "go with"),
        ("detect plain.csv --key key --distortion 2 --fixed-column age", "go with"),
        ("detect plain.csv --key key --columns 2 --fixed-column age", "not allowed with"),
        ("select plain.csv --key key --output out.csv --distortion 0.5", "distortion"),
        ("select plain.csv --key key --output out.csv --stratify absent", "absent"),
        (f"sample {MODEL} --key key --rows -5 --output out.csv", "--rows"),
        ("sample tests.test_cli:two_bits --key key --rows 3000 --output out.csv", "too little variety"),
        ("sample tests.test_cli:SECRET_HEX --key key --rows 10 --output out.csv", "sample"),
        ("select plain.csv --key key --output nowhere/out.csv", "nowhere"),
    ],
)
def test_a_failure_is_one_line_and_leaves_no_file(capsys, line, cause):
    assert rintaw(line) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert cause in printed.err
    assert SECRET_HEX not in printed.err
    assert sorted(path.name for path in Path().iterdir()) == ["key", "plain.csv"]


def test_help_says_that_model_files_can_run_code_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rintaw_sampler", "sample", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "pickles that can run code" in " ".join(done.stdout.split())
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "rintaw_sampler.cli" in imported
    assert not imported & {"torch", "sdv", "pandas", "numpy"}


@pytest.mark.sdv
def test_the_demo_finds_every_edited_table_and_no_other(capsys, monkeypatch, key):
    monkeypatch.setattr(Key, "generate", iter([key, Key(bytes(32))]).__next__)
    assert rintaw("demo") == 0
    verdicts = [line for line in capsys.readouterr().out.splitlines() if " z = " in line]
    assert ["not found" in line for line in verdicts] == [True] * 3 + [False] * len(EDITS) + [True, False] * 2
