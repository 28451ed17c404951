import datetime as dt
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

from rintaw_sampler.errors import InputError
from rintaw_sampler.files import read_table, write_batches, write_report_table

from .cells import content

SUFFIXES = ["csv", "tsv", "parquet", "jsonl", "json", "csv.gz", "CSV.BZ2", "tsv.xz", "jsonl.zst"]
ROWS = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
KINDS = pd.DataFrame(
    {
        "integer": [2**63 - 1, 0, -1],
        "nullable": pd.array([2**53 + 1, None, 1], "Int64"),
        "float": [0.1 + 0.2, np.inf, np.nan],
        "float32": np.array([0.1, 5, 1e-7], np.float32),
        "boolean": [True, False, True],
        "text, quoted": ['a "b", c', "two\r\nlines\t", None],
        "zip": ["007", "NA", " =1+1"],
        "category": pd.Categorical(["x", None, "y"]),
        "stamp": pd.to_datetime(["2024-01-31 01:02:03.5", None, "1950-01-01 00:00:00.0"]),
        "zoned": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
        "date": [dt.date(2024, 1, 31), None, dt.date(1, 1, 1)],
        "time": [dt.time(1, 2), None, dt.time(23)],
        "duration": pd.to_timedelta(["1 day", None, "-1h"]),
        "period": pd.period_range("2024-01", periods=3, freq="M"),
        "decimal": [Decimal("1.50"), None, Decimal("2.25")],
        "bytes": [b"abc", b"\xff", None],
        "list": [[1, 2], [], None],
        "uneven": [[1, 2.5], {"a": 1}, (1, 2)],
        "dict": [{"a": 1}, {"b": 2}, {1: None}],
        "mixed": [1, "one", 10**30],
        "nothing": [None] * 3,
    }
)


@pytest.mark.parametrize("rows_in_batch", [1, 3])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_kind_of_cell_keeps_its_value_and_does_so_again(suffix, rows_in_batch, tmp_path):
    first, second = tmp_path / f"first.{suffix}", tmp_path / f"second.{suffix}"
    assert write_batches(first, (KINDS[i : i + rows_in_batch] for i in range(0, 3, rows_in_batch))) == 3
    assert content(read_table(first)) == content(KINDS)
    write_batches(second, [read_table(first, exact=True)])
    assert content(read_table(second)) == content(KINDS)
    assert suffix == "parquet" or first.read_bytes() == second.read_bytes()
    assert set(tmp_path.iterdir()) == {first, second}


def test_csv_is_what_pandas_writes(tmp_path):
    write_batches(tmp_path / "a.csv", [KINDS])
    assert (tmp_path / "a.csv").read_bytes().decode() == KINDS.to_csv(index=False, lineterminator="\n")


def test_floats_come_back_bit_for_bit(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=3000) * 10.0 ** random.integers(-30, 30, 3000)})
    for suffix in "csv", "jsonl":
        write_batches(tmp_path / f"a.{suffix}", [table])
    assert (tmp_path / "a.csv").read_text().split()[1:] == list(map(repr, table["x"]))
    assert [json.loads(line)["x"] for line in (tmp_path / "a.jsonl").read_text().split()] == table["x"].tolist()


def test_parquet_keeps_dtypes(tmp_path):
    table = KINDS[["integer", "nullable", "float", "float32", "boolean", "category", "stamp", "zoned", "duration"]]
    write_batches(tmp_path / "a.parquet", [table[:2], table[2:]])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), table)


@pytest.mark.parametrize(
    ("parts", "cells"),
    [
        ([[1], [1.5], [2]], [1.0, 1.5, 2.0]),
        ([[None], ["a"], [None]], [None, "a", None]),
        ([[0], ["12 Main St"], [1.5]], ["0", "12 Main St", "1.5"]),
        ([[2**53 + 1], [0.5]], ["9007199254740993", "0.5"]),
        ([[0.5], [2**53 + 1]], ["0.5", "9007199254740993"]),
        ([np.array([1], np.int8), [1000]], [1, 1000]),
        ([np.array([2**64 - 1], np.uint64), [-1]], ["18446744073709551615", "-1"]),
        ([pd.Categorical(["a"]), ["b"], pd.Categorical([5])], ["a", "b", "5"]),
        ([[np.nan], pd.to_datetime(["2024-01-01"]), [np.nan]], [None, dt.datetime(2024, 1, 1), None]),
        ([[Decimal("1.5")], [Decimal("100.25")]], [Decimal("1.5"), Decimal("100.25")]),
        ([[[]], [[1]], [[]]], [[], [1], []]),
    ],
)
def test_parquet_types_widen_without_loss(parts, cells, tmp_path):
    write_batches(tmp_path / "a.parquet", (pd.DataFrame({"x": part}) for part in parts))
    assert pq.read_table(tmp_path / "a.parquet")["x"].to_pylist() == cells


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_and_reordered_columns(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    assert write_batches(path, [ROWS[:0]]) == 0
    assert write_batches(path, [ROWS[:0], ROWS, ROWS[["b", "a"]]]) == 4
    assert content(read_table(path)) == content(pd.concat([ROWS, ROWS]))


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("the model's own"), InputError("too alike")])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl.zst"])
def test_a_failure_leaves_the_folder_as_it_was(suffix, error, tmp_path):
    def batches():
        yield ROWS
        yield ROWS.astype(str)
        raise error

    old = tmp_path / f"old.{suffix}"
    old.write_text("precious")
    for path in old, tmp_path / f"new.{suffix}":
        with pytest.raises(type(error)) as caught:
            write_batches(path, batches())
        assert caught.value is error
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "precious"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.xlsx", "end its name"), ("a.parquet.gz", "end its name"), ("no/a.csv", "No such"), ("dir.csv", "plain file")],
)
def test_a_bad_path_is_refused_before_a_row_is_drawn(name, cause, tmp_path):
    (tmp_path / "dir.csv").mkdir()
    batches = iter([ROWS])
    with pytest.raises(InputError, match=cause):
        write_batches(tmp_path / name, batches)
    assert next(batches) is ROWS


@pytest.mark.parametrize(
    ("batches", "cause"),
    [([ROWS, ROWS[["a"]]], "columns change after 2 rows"), ([ROWS[["a", "a"]]], "duplicate"), ([], "no rows")],
)
def test_bad_batches(batches, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        write_batches(tmp_path / "a.csv", batches)
    assert not list(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (tmp_path / "a.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("a.csv")
    write_batches(tmp_path / "link.csv", [ROWS])
    assert (tmp_path / "a.csv").read_text() == "a,b\n1,x\n2,y\n"
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


def test_a_workbook_gets_as_text_what_excel_would_refuse_or_change(tmp_path):
    zoned = pd.Series(pd.to_datetime(["2024-03-01 12:00", None]).tz_localize("Europe/Zurich"))
    table = pd.DataFrame({"at": zoned, "arrow": zoned.convert_dtypes(dtype_backend="pyarrow")})
    table["id"] = pd.array([2**60 + 1, None], "Int64")
    table["born"], table["n"] = pd.to_datetime(["1850-01-02", "1990-01-02"]), [1, 2]
    write_report_table(tmp_path / "a.xlsx", table)
    assert list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)[1:] == [
        ("2024-03-01 12:00:00+01:00", "2024-03-01 12:00:00+01:00", str(2**60 + 1), "1850-01-02 00:00:00", 1),
        (None, None, None, pd.Timestamp("1990-01-02"), 2),
    ]
