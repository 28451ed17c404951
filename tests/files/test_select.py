"""`select` never changes, adds or drops a cell or a column of a row that it keeps."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rintaw_sampler import detect, select
from rintaw_sampler.errors import InputError
from rintaw_sampler.files import read_table, write_batches

ROWS = 600
# Each kind of column tempts a reader to guess.
KINDS = [
    ["1.310", "0", "2.170", "12.500"],
    ["93,959", "1,200", "45,000"],
    ["2,3", "4,75"],
    ["007", "1e5", "+1", "1.50", "-0", "9007199254740993"],
    ["NA", "null", "", "nan", r"\N", "None"],
    ["TRUE", "false", "yes"],
    ["01/02/2024", "01JAN2024", "2024-01-31T01:02:03+02:00"],
    [" a", " b ", "  c"],
    ["sum", "Total", "mean"],
    [r"C:\new\table", r"a\\b", "dir\\", r"\t"],
    ['5" pipe', '"quoted"', "'tis", "dogs'", 'say \\"hi\\"'],
    ["two\nlines", "cr\rlf\r\n", "tab\t", "a;b|c", "nul\0", "x\n---\ny"],
    ["ZÃ¼rich", "Zürich", "=1+1", "#1", "```"],
]
columns = st.lists(st.sampled_from(KINDS) | st.lists(st.text(max_size=6), min_size=1, max_size=4), max_size=4)


def written(path):
    """The cells of a file, by a reader that is not ours."""
    if path.suffix == ".csv":
        with open(path, newline="", encoding="utf-8") as file:
            return list(csv.reader(file))
    lines = path.read_bytes().splitlines()
    records = pq.read_table(path).to_pylist() if path.suffix == ".parquet" else list(map(json.loads, lines))
    return [list(records[0]), *(["" if cell is None else str(cell) for cell in row.values()] for row in records)]


def save(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(columns, st.sampled_from(",;\t|"), st.booleans(), st.sampled_from(["csv", "parquet", "jsonl"]), st.booleans())
def test_kept_rows_are_as_they_were_given(key, tmp_path_factory, kinds, delimiter, quoted, suffix, has_index):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("select")
    table = {"": [f"C{number}" for number in range(ROWS)]} if has_index else {}
    table |= {f"column {i}": [kind[j] for j in random.integers(len(kind), size=ROWS)] for i, kind in enumerate(kinds)}
    table |= {name: [f"{number:.4f}" for number in random.normal(size=ROWS)] for name in ("x", "z")}
    rows = [list(table), *map(list, zip(*table.values(), strict=True))]
    path = save(folder / "in.txt", rows, delimiter=delimiter, quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL)

    kept = select(path, key, seed=0)
    write_batches(output := folder / f"out.{suffix}", [kept])
    assert len(kept) == ROWS // 2
    assert written(output) == [rows[0], *(rows[1 + place] for place in kept.index)]
    assert detect(output, key)


@pytest.mark.parametrize("label", ["sum", "Total"])
def test_a_last_row_is_a_total_only_if_it_adds_up(label, tmp_path):
    rows = [["operation", "n"], ["mean", 1], ["max", 2], ["min", 4]]
    assert len(read_table(save(tmp_path / "a.csv", [*rows, [label, 3]]), exact=True)) == 4
    assert len(read_table(save(tmp_path / "a.csv", [*rows, [label, 7]]), exact=True)) == 3


def test_an_index_in_parquet_is_kept_and_not_scored(key, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(ROWS, 2)), pd.date_range("2024", periods=ROWS), ["a", "b"])
    table.to_parquet(tmp_path / "in.parquet")
    write_batches(tmp_path / "out.csv", [kept := select(tmp_path / "in.parquet", key, seed=0)])
    assert kept.iloc[:, 2].tolist() == table.index[kept.index].tolist()
    assert detect(tmp_path / "out.csv", key).z == pytest.approx(detect(table.iloc[kept.index], key).z, rel=0.01)


@pytest.mark.parametrize("stamp", ["2024-01-31T01:02:03.123456789", "9999-12-31T00:00:00.000001"])
def test_timestamps_from_spark_keep_their_nanoseconds_or_their_year(stamp, tmp_path):
    table = pa.table({"at": np.array([stamp], "datetime64")})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert pa.array(read_table(tmp_path / "a.parquet", exact=True)["at"]).equals(table["at"].chunk(0))


def test_json_keeps_types_and_digits(tmp_path):
    text = '{"a":0.12345678901234567890123,"b":"5","c":[1,{"d":null}]}\n{"a":1.5,"b":5,"c":true}\n'
    (tmp_path / "in.jsonl").write_text(text)
    write_batches(tmp_path / "out.jsonl", [read_table(tmp_path / "in.jsonl", exact=True)])
    assert (tmp_path / "out.jsonl").read_text() == text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a,b\n" + b"1,x\n" * 9 + b'2,"y"z\n', "quote is misplaced"),
        (("a,b\n" + "1,España\n2,£5\n" * 50).encode("cp1252"), "code page could be"),
        (b"CREATE TABLE a (x);\nINSERT INTO a VALUES (1);\n", "restore it"),
    ],
)
def test_cells_that_cannot_be_read_for_certain_are_refused(data, cause, key, tmp_path):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        select(tmp_path / "a", key)
