"""A cell that cannot be converted is missing, and the cells around it keep their values."""

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from rintaw_sampler.errors import InputError
from rintaw_sampler.files import read_table
from rintaw_sampler.tables.sample import read_sample

from .cells import content

FAR_DATES = pa.array([1, 3_000_000], pa.int32()).view(pa.date32())
FAR_STAMPS = pa.array([1, 2**63 - 1]).view(pa.timestamp("us", "UTC"))
SECOND_IS_IMPOSSIBLE = {
    "list": pa.ListArray.from_arrays([0, 1, 2], FAR_DATES),
    "list in struct": pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 1, 2], FAR_STAMPS)], ["at"]),
    "map": pa.MapArray.from_arrays([0, 1, 2], ["a", "b"], FAR_DATES),
    "24:00": pa.array([1000, 86_400 * 10**9]).view(pa.time64("ns")),
    "not UTF-8": pa.array([b"a", b"\xff"]).view(pa.string()),
}


def hashes(table):
    return read_sample(table).cells.row_hashes.tolist()


@pytest.mark.parametrize("cells", SECOND_IS_IMPOSSIBLE.values(), ids=SECOND_IS_IMPOSSIBLE)
def test_in_arrow(cells, tmp_path):
    table = pa.table({"a": [1, 2], "x": cells})
    pq.write_table(table, tmp_path / "a.parquet")
    expected = pd.DataFrame({"a": [1, 2], "x": [cells[0].as_py(), None]})
    for source in tmp_path / "a.parquet", table, table.to_pandas(types_mapper=pd.ArrowDtype):
        assert hashes(source) == hashes(expected)
    kept = read_table(tmp_path / "a.parquet", exact=True)["x"]
    assert kept.notna().all()
    assert content(kept.to_frame()) == content(expected[["x"]])


def test_an_unknown_zone_keeps_its_instants(tmp_path):
    pq.write_table(pa.table({"x": pa.array([5000]).view(pa.timestamp("ms", "Mars/Olympus"))}), tmp_path / "a.parquet")
    assert content(read_table(tmp_path / "a.parquet")) == {"x": [5]}


def test_in_duckdb(tmp_path):
    with duckdb.connect(tmp_path / "a.db") as database:
        database.execute("create table t as select union_value(n := 1) a, ['infinity'::date] b, '24:00:00'::time c")
    assert hashes(tmp_path / "a.db") == hashes(pd.DataFrame({"a": [1], "b": [None], "c": [None]}))


@pytest.mark.parametrize(
    ("kind", "shown_as"),
    [
        *[("dta", shown_as) for shown_as in ("%td", "%tc", "%tm")],
        *[("sav", shown_as) for shown_as in ("DATE11", "DATETIME20", "TIME8")],
        *[("xport", shown_as) for shown_as in ("DATE9", "DATETIME20")],
    ],
)
def test_in_stata_spss_and_sas(kind, shown_as, tmp_path):
    for name, cell in ("far", 1e15), ("missing", None):
        rows = pd.DataFrame({"a": [1.0, 2, 3], "x": [cell, 1001.0, 2000], "b": ["p", "q", "r"]})
        getattr(pyreadstat, f"write_{kind}")(rows, tmp_path / name, variable_format={"x": shown_as})
    assert hashes(tmp_path / "far") == hashes(tmp_path / "missing")
    if shown_as != "%tm":
        with pytest.raises(InputError, match="date outside the years"):
            read_table(tmp_path / "far", exact=True)


def test_in_a_workbook_it_costs_its_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(1, 1, ["a", 1, 2, 3])
        sheet.write_column(1, 2, ["took", 1, 1e12, 2], book.add_format({"num_format": "[h]:mm:ss"}))
    assert content(read_table(tmp_path / "a.xlsx")) == {"a": [1, 3], "took": [86_400, 172_800]}
