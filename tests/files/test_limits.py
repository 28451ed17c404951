"""Small files that unpack to a great deal, and text that a spreadsheet would run."""

import csv
import json
import subprocess
import sys
from functools import partial
from traceback import TracebackException

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rintaw_sampler import WatermarkedSampler, cluster, detect, scan, screen, select
from rintaw_sampler.audit import audit
from rintaw_sampler.errors import InputError
from rintaw_sampler.files import read_batches, read_table, tables_in, write_batches, write_report_table


def one_long_text(path, rows, nested=False):
    texts = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["x" * 500_000])
    texts = pa.ListArray.from_arrays(np.arange(rows + 1), texts) if nested else texts
    pq.write_table(pa.table({"text": texts, "n": np.arange(rows) % 7}), path, store_schema=False)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
def test_small_files_that_unpack_to_gigabytes_are_read_or_refused_within_two(tmp_path):
    for name, keys in ("many", 60_000), ("sparse", 19_000):
        (tmp_path / name).write_text("".join(json.dumps({f"k{i % keys}": 1}) + "\n" for i in range(60_000)))
    one_long_text(tmp_path / "long", 200_000)
    one_long_text(tmp_path / "nested", 20_000, nested=True)
    code = """if True:
        import resource, sys
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        from rintaw_sampler.files import read_table
        from rintaw_sampler.format.values import distinct_values
        for path in sys.argv[1:]:
            try:
                print(len(distinct_values(read_table(path)["text"])[0]), len(read_table(path, exact=True)))
            except ValueError as error:
                print(error)"""
    paths = [tmp_path / name for name in ("many", "sparse", "long", "nested")]
    said = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, check=True).stdout
    for line, expected in zip(
        said.splitlines(), ["20,000 columns", "no table", "200000 200000", "nested"], strict=True
    ):
        assert expected in line


@pytest.mark.parametrize(
    ("start", "name"), [(b"Obj\x01", "Avro"), (b"\x80\x04", "pickle"), (b"<stata_dta>", "Stata"), (b"$FL2@", "SPSS")]
)
def test_a_format_that_cannot_be_read_is_named(start, name, tmp_path):
    (tmp_path / "a").write_bytes(start + bytes(300))
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / "a")


def test_text_in_our_own_tables_stays_text(tmp_path):
    texts = ["=1+1", "+1", "-a", "@b", " =1", "{=1}", "a;=1", "plain"]
    table = pd.DataFrame({"=name": texts, "z": -1.5})
    write_report_table(tmp_path / "a.xlsx", table)
    cells = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active)
    assert [(row[0].value, row[0].data_type) for row in cells] == [(text, "s") for text in ["=name", *texts]]
    write_report_table(tmp_path / "a.csv", table)
    names, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert names[0] == "'=name"
    assert rows == [[text, "-1.5"] for text in ["'=1+1", "'+1", "'-a", "'@b", "' =1", "{=1}", "a;'=1", "plain"]]


def test_key_text_in_place_of_a_path_or_a_key_shows_in_no_frame(key, tmp_path):
    key.save(tmp_path / "key")
    text, rows = (tmp_path / "key").read_text().strip(), pd.DataFrame({"a": [1, 2]})
    misuses = [
        *(partial(function, text) for function in (read_table, read_batches, tables_in)),
        *(partial(function, text, key) for function in (detect, select)),
        *(partial(function, rows, text) for function in (detect, select, WatermarkedSampler)),
        *(partial(function, rows, text) for function in (audit, scan, cluster.detect)),
        partial(screen, text),
        partial(detect, rows, key, reference=tmp_path / text),
        partial(write_batches, tmp_path / f"{text}.csv", [rows]),
    ]
    for misuse in misuses:
        with pytest.raises(InputError, match=r"Key\.parse") as error:
            misuse()
        shown = TracebackException(error.type, error.value, error.tb.tb_next, capture_locals=True)
        assert text.split(":")[1] not in "".join(shown.format())


def test_long_cells_are_read_and_the_program_s_own_csv_limit_stays(tmp_path):
    (tmp_path / "a.csv").write_text(f"a,b\n1,{'x' * 200_000}\n2,y\n")
    assert len(read_table(tmp_path / "a.csv", exact=True)["b"][0]) == 200_000
    with pytest.raises(csv.Error, match="field limit"):
        list(csv.reader(["x" * 200_000]))
