"""A record gives back what it was given."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from rintaw_sampler import released_rows, select
from rintaw_sampler.record.frames import read_frame, write_frame
from rintaw_sampler.tables.sample import read_sample

BIG = 2**60 + 1
DAY = dt.date(2020, 2, 29)
TIMES = pd.Series(pd.to_datetime(["2020-03-29 00:30:01", None, "1999-12-31 23:59:59"]))
EAST = dt.timezone(dt.timedelta(hours=5, minutes=30))


def objects(*cells):
    return pd.Series(np.fromiter(cells, object), dtype=object)


def arrow(cells, kind):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, kind)))


COLUMNS = {
    **{name: pd.Series([1, 0, 7], dtype=name) for name in ["int8", "uint16", "bool", "float16", "complex128"]},
    **{name: pd.Series([BIG, None, 7], dtype=name) for name in ["Int64", "UInt64", "int64[pyarrow]", "object"]},
    **{name: pd.Series([1, None, 0], dtype=name) for name in ["Int8", "boolean", "Float32", "float32"]},
    **{name: pd.Series(["a", None, "é"], dtype=name) for name in ["string[python]", "string[pyarrow]", "category"]},
    **{f"times in {unit}": TIMES.dt.as_unit(unit) for unit in ["s", "ms", "ns"]},
    "default text": pd.Series(["a", None, "b"]),
    "largest": pd.Series([2**64 - 1, 0, 1], dtype="uint64"),
    "zoned": TIMES.dt.as_unit("s").dt.tz_localize("Europe/Paris"),
    "offset": TIMES.dt.tz_localize(EAST),
    "durations": (TIMES - TIMES[0]).dt.as_unit("s"),
    "periods": TIMES.dt.to_period("M"),
    "intervals": pd.Series(pd.interval_range(0, 3)),
    "bins": pd.Series(pd.cut([1, np.nan, 9], [0, 5, 10, 15])),
    "ordered": pd.Series(pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True)),
    "numbered categories": pd.Series(pd.Categorical([BIG, None, 2], [BIG, 2])),
    "dated categories": TIMES.astype("category"),
    "sparse": pd.Series(pd.arrays.SparseArray([0, 0, 3])),
    "text and NaN": objects("a", np.nan, "b"),
    "text and NA": objects("a", pd.NA, "b"),
    "two kinds of missing": objects("a", np.nan, None),
    "all missing": objects(None, None, None),
    "half a surrogate": objects("\ud800", "a", None),
    "huge": objects(10**30, 1, None),
    "ints and floats": objects(BIG, 0.5, 1),
    "object floats": objects(0.5, None, 1.0),
    "flags": objects(True, None, False),
    "dates": objects(DAY, None, dt.date(1, 1, 1)),
    "decimals": objects(Decimal("1.10"), Decimal("2"), None),
    "bytes": objects(b"\xff", None, b""),
    "mixed": objects(1, "1", uuid.UUID(int=5)),
    "clocks": objects(dt.time(1, 2), dt.timedelta(-1, 5), dt.datetime(2020, 1, 1, tzinfo=EAST)),
    "scalars": objects(np.float32(0.1), np.int64(BIG), pd.Timestamp("2020-01-01 00:00:00.000000001")),
    "nested": objects((1, "a"), [DAY, None], {1: {"b": 2.5}}),
    "arrow text": arrow(["a", None, "b"], pa.string()),
    "arrow decimals": arrow([Decimal("1.10"), None, Decimal("2.00")], pa.decimal128(5, 2)),
    "arrow dates": arrow([DAY, None, DAY], pa.date64()),
    "arrow times": arrow([1, None, 2], pa.timestamp("s", "UTC")),
    "arrow clocks": arrow([1, None, 2], pa.time32("s")),
    "arrow lists": arrow([[BIG, None], None, []], pa.list_(pa.int64())),
    "arrow structs": arrow([{"a": 1}, None, {"a": None}], pa.struct({"a": pa.int8()})),
    "arrow labels": arrow(["a", None, "a"], pa.dictionary(pa.int8(), pa.string())),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_comes_back_with_its_cells_and_its_dtype(name, tmp_path):
    column = COLUMNS[name].take([0, 1, 2] * 5).reset_index(drop=True).rename(name)
    path = write_frame(tmp_path, {name: column}, {})
    for rows in (np.arange(15), np.array([2, 0]), np.arange(0)):
        back, given = read_frame(path, rows=rows)[name], column.take(rows).reset_index(drop=True)
        pd.testing.assert_series_equal(back, given, check_exact=True, check_index_type=False)
        assert list(map(repr, back)) == list(map(repr, given))


def test_released_rows_equal_the_rows_that_were_given(key, tmp_path):
    random = np.random.default_rng(0)
    odd = {name: column.take(random.integers(3, size=600)).reset_index(drop=True) for name, column in COLUMNS.items()}
    table = pd.concat([pd.DataFrame(random.normal(size=(600, 4))), pd.DataFrame(odd)], axis=1)
    given = select(table, key, record=tmp_path, seed=0).reset_index(drop=True)
    back = released_rows(tmp_path).reset_index(drop=True)
    pd.testing.assert_frame_equal(back, given, check_exact=True)
    assert torch.equal(read_sample(back).cells.row_hashes, read_sample(given).cells.row_hashes)


def test_a_cell_of_an_unknown_class_comes_back_as_its_text(tmp_path):
    path = write_frame(tmp_path, {"a": objects(range(3), np.array([1.5, 2.0]))}, {})
    text, array = read_frame(path)["a"]
    assert (text, array.tolist()) == ("range(0, 3)", [1.5, 2.0])
