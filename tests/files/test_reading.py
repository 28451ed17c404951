import bz2
import gzip
import hashlib
import io
import json
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rintaw_sampler.errors import InputError
from rintaw_sampler.files import delimited, file_digest, read_batches, read_names, read_table, records, sources
from rintaw_sampler.files.reading import saved_index
from rintaw_sampler.format.values import MAX_COLUMNS

from .cells import content

TABLE = pd.DataFrame({"city": ["Köln", "a, b"] * 4, "size": [1234.5, 0.25] * 4, "count": [2170, 5, 6, 7] * 2})
CSV = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def save(tmp_path):
    def write(data, name="rows.csv"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return write


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return data.getvalue()


def workbook(**sheets):
    with pd.ExcelWriter(data := io.BytesIO(), engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False)
    return data.getvalue()


NOTES = pd.DataFrame({"Notes": ["Draft"]})
SAME = {
    "title": f"Report\n\n{CSV}",
    "details above": f"Report,,\nExported,2024-01-01,\nBy,Ann,\n,,\n{CSV}",
    "group names": f"Place,Measures,Measures\n{CSV}",
    "units": f"{HEADER}\n(name),(km),(n)\n{BODY}",
    "total": f"{CSV}Total,4939,4376\n",
    "empty rows": f"\n{HEADER}\n,,\n  \n{BODY},,\n\n",
    "code fence": f"```csv\n{CSV}```\n",
    "trailing separator": CSV.replace("\n", ",\n"),
    "printed in a box": "+---+\n" + "".join(f"| {a} | {b} | {c} |\n" for a, b, c in [TABLE, *TABLE.to_numpy()]),
    "old Mac": CSV.replace("\n", "\r"),
    "padded": "city, size, count\n" + 'Köln, 1234.5, 2170\n"a, b", 0.25, 5\nKöln, 1234.5, 6\n"a, b", 0.25, 7\n' * 2,
    "German": "sep=;\ncity;size;count\n" + "Köln;1.234,5;2.170\na, b;0,25;5\nKöln;1.234,5;6\na, b;0,25;7\n" * 2,
    "pipes": TABLE.to_csv(sep="|", index=False),
    "index": TABLE.to_csv(),
    "index saved twice": TABLE.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "R's row names": TABLE.to_csv(index_label=False),
    "UTF-16 without a BOM": CSV.encode("utf-16-le"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode("utf-16")),
    "xz": lzma.compress(CSV.encode("utf-8-sig")),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "zip": zipped(**{"a.csv": CSV, "__MACOSX/._a.csv": "x"}),
    "Parquet with an index": TABLE.set_axis(list("abcdefgh")).to_parquet(),
    "Parquet in gzip": gzip.compress(TABLE.to_parquet()),
    "notes beside the sheet": workbook(about=NOTES, rows=TABLE),
    "split over sheets": workbook(first=TABLE[:4], second=TABLE[4:]),
    **{f"JSON {orient}": TABLE.to_json(orient=orient, indent=1) for orient in ["records", "columns", "index", "split"]},
    "JSON table": TABLE.to_json(orient="table"),
    "JSON lists": json.dumps(TABLE.to_dict("list")),
    "JSON wrapped": json.dumps({"status": "ok", "rows": TABLE.to_dict("records")}),
    "JSON grid": json.dumps([list(TABLE), *TABLE.to_numpy().tolist()]),
    "JSON Lines": TABLE.to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_table_from_a_file_and_from_standard_input(form, exact, save, monkeypatch):
    path = save(SAME[form], "rows")
    table = read_table(path, exact=exact)
    expected = TABLE.replace({"count": {2170: 2.17}}) if exact and form == "German" else TABLE  # That is a guess.
    assert content(table.drop(columns=saved_index(table) if exact else [])) == content(expected)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert read_table("-", exact=exact).equals(table)


def test_tar(tmp_path):
    TABLE.to_csv(tmp_path / "rows.csv.tar.gz")
    assert content(read_table(tmp_path / "rows.csv.tar.gz")) == content(TABLE)


def test_a_real_pipe_is_read_without_torch():
    code = "import sys, rintaw_sampler.files as f; print(f.read_table('-').shape, 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], input=TABLE.to_parquet(), capture_output=True, check=True)
    assert done.stdout.strip() == b"(8, 3) False"


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (BODY, [0, 1, 2], 8),
        ("Report\n\n" + BODY, [0, 1, 2], 8),
        ("red,big\nblue,small\n" * 5, [0, 1], 10),
        ("1.5e+00 2.5e+00\n3.5e+00 4.5e+00\n" * 3, [0, 1], 6),
        ("1,5;2,5\n3,5;4,5\n" * 3, [0, 1], 6),
        ("0,1,2\n" + "1,0,2\n2,2,0\n" * 3, ["0", "1", "2"], 6),
        (",0,1\n0,1,0\n1,0,1\n2,1,1\n", ["0", "1"], 3),
        ("3,17\n" + "0.5,20.5\n4.5,1.5\n" * 3, ["3", "17"], 6),
        ("land,2019,2020,2021\n" + "a,2000,2500,1900\nb,2100,1800,2400\n" * 3, ["land", "2019", "2020", "2021"], 6),
        ("y,n,t\n1,0,1\n0,1,1\n", ["y", "n", "t"], 2),
        ("colour,size\n" + "red,big\nblue,small\n" * 5, ["colour", "size"], 10),
        ("name,note\nAnn,one\n\nBo,two\nCy,three\n", ["name", "note"], 3),
        ("Report,Sales\nDate,2024-01-01\n\nkind,n\n" + "a,1\nb,2\n" * 5, ["kind", "n"], 10),
        ("kind,n\na,unknown\n" + "a,1\nb,2\n" * 5, ["kind", "n"], 11),
        ("Full name\nAnn Lee\nBo Chen\n", ["Full name"], 2),
        ("x\n1,5\n2,5\n3,5\n", ["x"], 3),
        ("a,b,c\n1,2\n1\n1,2,3\n", ["a", "b", "c"], 3),
        ("tags\n" + "a;b\nc;d\n" * 3, ["tags"], 6),
        ("tags\n" + "a\nb\nc|d\n" * 3, ["tags"], 9),
        ("home town\n" + "Rio de Janeiro\n" * 3, ["home town"], 3),
        ("dose mg\n" + "take 1.5\n" * 3, ["dose mg"], 3),
        ("# a b\n" + "1 2\n3 5\n" * 3, ["a", "b"], 6),
        ("Report\na;b\n" + "1;2\n3;5\n" * 3, ["a", "b"], 6),
        (",1.5,\n" * 150 + "1,2,3\n", [0, 1, 2], 151),
        ("a,b\n1,2", ["a", "b"], 1),
        ("a,b\n", ["a", "b"], 0),
        ("Unnamed: 0,b\n5,1\n5,2\n", ["Unnamed: 0", "b"], 2),
    ],
)
def test_the_header_is_told_from_the_data(text, names, rows, save):
    table = read_table(save(text))
    assert (list(table), len(table)) == (names, rows)


@pytest.mark.parametrize("name", ["adult", "nursery", "mushroom", "skin", "netflix", "melbourne_temp", "musk"])
def test_real_tables_with_and_without_a_header(name, shared, save):
    real = pd.read_parquet(shared(f"data/real/{name}.parquet"))
    for seed in range(3):
        rows = real.sample(120, random_state=seed)
        assert content(read_table(save(rows.to_csv()))) == content(rows)
        bare = read_table(save(rows.to_csv(header=False, index=False)))
        assert content(bare) == content(rows.set_axis(range(rows.shape[1]), axis=1))


def test_the_whole_file_settles_the_decimal_mark(save):
    assert content(read_table(save("a;b;c\n1.234;1,234;0,5\n"))) == {"a": [1234], "b": [np.float32(1.234)], "c": [0.5]}
    assert content(read_table(save("a;b;c\n1.234;1,234;0.5\n"))) == {"a": [np.float32(1.234)], "b": [1234], "c": [0.5]}
    assert content(read_table(save("a;b\n2.170;1\n500;1\n")))["a"] == [2170, 500]


@pytest.mark.parametrize("exact", [False, True])
def test_batches_with_types_that_change_late(exact, save, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 100)
    monkeypatch.setattr(delimited, "HEAD_CHARACTERS", (10, 1000))
    path = save("a,b,c\n" + "1,,x\n" * 300 + "1.5\n" * 100 + "007,word,y\n")
    assert [len(batch) for batch in read_batches(path, exact=exact)] == [100] * 4 + [1]
    table = read_table(path, exact=exact)
    assert content(table[299:].iloc[[0, 1, -1]]) == {"a": [1, 1.5, 7], "b": [None, None, "word"], "c": ["x", None, 1]}
    assert list(table.index) == list(range(401))


def test_json_streams_across_blocks(save, monkeypatch):
    monkeypatch.setattr(records, "BLOCK", 7)
    monkeypatch.setattr(sources, "BATCH_ROWS", 3)
    rows = [{"a": 1.25e-7, "b": 'é"x', "c": None}] * 3 + [{"a": "text", "c": True}, {"a": 5, "late": 1}]
    for text in json.dumps(rows, indent=2), "\n".join(map(json.dumps, rows)):
        path = save(text, "rows.json")
        assert [batch.shape for batch in read_batches(path)] == [(3, 3), (2, 3)]
        assert read_table(path)["a"].tolist() == [1.25e-7] * 3 + ["text", 5]
        with pytest.raises(InputError, match="'late' first appears after row 3"):
            read_table(path, exact=True)


def test_json_lines_whose_types_change_late(save, monkeypatch):
    monkeypatch.setattr(records, "BLOCK", 30)
    monkeypatch.setattr(records, "BATCH_BYTES", 60)
    text = '{"a": 1, "b": null}\n' * 20 + '{"a": "x", "b": [1]}\n{"a": 2.5}\n'
    assert content(read_table(save(text))) == {"a": [1] * 20 + ["x", 2.5], "b": [None] * 20 + ["[1]", None]}
    with pytest.raises(InputError, match="line 23 is not valid JSON"):
        read_table(save(text + '{"a": '))


def test_exact_keeps_spelling_and_gives_types_where_that_loses_nothing(save):
    table = read_table(
        save("zip,price,n,x,ok,code\n007,1.50,9007199254740993,0.1,True,NA\n1,2,,1e-05,False,\n"), exact=True
    )
    assert table.iloc[0].tolist() == ["007", "1.50", 9007199254740993, 0.1, True, "NA"]
    assert read_table(save('{"a": "5", "b": 5}\n' * 2, "a.jsonl"), exact=True).iloc[0].tolist() == ["5", 5]


def test_a_partitioned_folder(tmp_path):
    TABLE.to_parquet(tmp_path, partition_cols=["city"])
    for litter in "_SUCCESS", ".part.parquet", "manifest.json":
        (tmp_path / litter).write_text("x")
    assert content(read_table(tmp_path)) == content(TABLE.sort_values("city", kind="stable"))
    before = file_digest(tmp_path)
    NOTES.to_parquet(tmp_path / "other.parquet")
    assert file_digest(tmp_path) != before
    with pytest.raises(InputError, match=r"2 different tables.*other"):
        read_table(tmp_path)


def duplicated_parquet():
    pq.write_table(pa.table([[1], [2]], names=["a", "a"]), data := io.BytesIO())
    return data.getvalue()


BAD = {
    "is empty": ("a.csv", ""),
    "it is empty": ("a.csv", "\n,,\n"),
    "duplicate column names: 'a'": ("a.csv", "a,a\n1,2\n"),
    "'a' is used 2 times": ("a.parquet", duplicated_parquet()),
    "CSV UTF-8": ("a.csv", CSV.encode() * 3000 + CSV.encode("cp1252")),
    "line 3 has more cells": ("a.csv", "a,b\n1,2\n1,2,3\n1,2\n"),
    "row 201 of the data has more cells": ("a.csv", "a,b\n" + "1,2\n" * 200 + "1,2,3\n"),
    "line 204 has more cells": ("a.csv", "Title\n\na,b\n" + "1,2\n" * 200 + "1,2,3,4\n"),
    "quote opens near line 202": ("a.csv", "a,b\n" + "1,x\n" * 200 + '1,"x\n1,y\n'),
    "each row is a single cell": ("a.csv", '"a,b,c"\n"1,2,3"\n'),
    "20,000 columns": ("a.csv", "x," * (MAX_COLUMNS + 5) + "\n"),
    "ended before": ("a.csv.gz", gzip.compress(CSV.encode())[:-9]),
    "Parquet magic bytes": ("a.parquet", TABLE.to_parquet()[:-9]),
    "wrong suffix": ("a.parquet", CSV),
    "not a zip file": ("a.xlsx", workbook(a=TABLE)[:-30]),
    "damaged or has a password": ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600)),
    "HTML": ("a.xls", "<html><table></table></html>"),
    "holds 2 files": ("a.zip", zipped(a=CSV, b=CSV)),
    "2 different tables .'a', 'b'": ("a.xlsx", workbook(a=TABLE, b=TABLE[["size", "count"]])),
    "line 2 is not valid JSON": ("a.jsonl", '{"a": 1}\n{"a": }\n{"a": 1}\n'),
    "line 1 is not valid JSON": ("a.json", '[{"a": 1}, {"a": 2},'),
    "has 5 where a row": ("a.jsonl", '{"a": 1}\n5\n'),
    "several tables": ("a.json", '{"a": [{"x": 1}, {"x": 2}], "b": [{"y": 1}, {"y": 2}]}'),
    "not a table": ("a.json", '{"ok": true, "result": {"rows": [{"x": 1}]}}'),
    "nested too deeply": ("a.json", "[" * 100_000),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_gets_one_line_that_names_it_and_the_cause(cause, save):
    name, data = BAD[cause]
    with pytest.raises(InputError, match=cause) as caught:
        read_table(save(data, name))
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_missing_file_and_empty_folder(tmp_path):
    for read in read_table, read_names, file_digest:
        with pytest.raises(InputError, match="No such file"):
            read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="holds no Parquet"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    "form", ["title", "gzip", "zstd", "zip", "Parquet with an index", "split over sheets", "JSON split", "JSON grid"]
)
def test_damage_never_gives_another_kind_of_error(form, save):
    random = np.random.default_rng(0)
    whole = np.frombuffer(SAME[form].encode() if isinstance(SAME[form], str) else SAME[form], np.uint8)
    refused = 0
    for _ in range(60):
        data = whole.copy()
        data[random.integers(len(data), size=3)] = random.integers(256, size=3)
        try:
            read_table(save(data.tobytes(), "rows"))
        except InputError:
            refused += 1
    assert refused


NAMES = ["007", "NA", "Acme, Inc.", "Zoë"]
PEOPLE = pd.DataFrame({"Recipient": NAMES})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("names.txt", "\n".join(NAMES)),
        ("names.txt", " \r\n\r\n".join(NAMES).encode("utf-16")),
        ("names.csv", "\n".join(NAMES)),
        ("names.csv", PEOPLE.to_csv(index=False, header=False)),
        ("names.csv", PEOPLE.to_csv(index=False).encode("utf-8-sig")),
        ("names.csv", PEOPLE.rename(columns={"Recipient": "who"}).to_csv()),
        ("names.csv", PEOPLE.assign(name="x").to_csv(sep=";")),
        ("names.csv", "Partners\n\n" + PEOPLE.assign(email="x").to_csv(index=False)),
        ("names.xlsx", workbook(a=PEOPLE)),
        ("names.parquet", PEOPLE.rename(columns={"Recipient": "who"}).to_parquet()),
        ("names.json", json.dumps(NAMES)),
        ("names.jsonl", PEOPLE.to_json(orient="records", lines=True)),
    ],
    ids=range(12),
)
def test_names_are_kept_exactly(name, data, save):
    assert read_names(save(data, name)) == NAMES


def test_names_that_cannot_be_used(save):
    with pytest.raises(InputError, match="3 columns"):
        read_names(save(CSV))
    with pytest.raises(InputError, match="no names"):
        read_names(save("\n \n"))


def test_digest(save):
    assert file_digest(save(CSV)) == hashlib.sha256(CSV.encode()).hexdigest()
    with pytest.raises(InputError, match="standard input"):
        file_digest("-")
