import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas._libs.parsers import STR_NA_VALUES

from rintaw_sampler.errors import InputError
from rintaw_sampler.format.values import MAX_CELL_BYTES, distinct_values, normal_name

from .cells import canonical

JAN_31 = dt.datetime(2024, 1, 31, tzinfo=dt.UTC).timestamp()
AFTERNOON = JAN_31 + 13 * 3600 + 5 * 60

# fmt: off
SPELLINGS = [
    (5, [5, 5.0, "5", " 005", "+5", "5.", "5.00", "0.5E1", Decimal("5.0"), np.int8(5), "\uff15", b"5", "5 kg", "$5"]),
    (1, [True, np.True_, "TRUE", "yes", "Y", " Yes ", "WAHR", "100%", "100 %"]),
    (0, [False, "false", "No", "n", "FAUX", -0.0, "-0"]),
    (1234567.5, ["1,234,567.5", "1.234.567,5", "1\xa0234\u202f567,50", "1'234'567.5", "12,34,567.5", "1234567,5 €"]),
    (-1234.5, ["\u22121234.5", "(1,234.50)", "1234.5-", "-$1,234.50", "$-1234.5", "($1,234.5)", "-1,2345e3"]),
    (0.125, ["12.5%", "12,5 %", "0,125", ".125", "1,25E-01"]),
    (1234, ["1,234", "USD 1,234"]),
    (1.234, ["1.234"]),
    (55, ["55+"]),  # LibreOffice saves it as 55.
    (20230623, [20230623, "20230623"]),
    (np.inf, [np.inf, "inf", "Infinity", "1e999", Decimal("Infinity")]),
    (-np.inf, [-np.inf, "-inf", "-Infinity"]),
    (None, [None, np.nan, pd.NA, pd.NaT, Decimal("NaN"), " ", "?", "\u2014", r"\N", "N.A.", "#DIV/0!", *STR_NA_VALUES]),
    (JAN_31, [dt.date(2024, 1, 31), pd.Timestamp("2024-01-31"), np.datetime64("2024-01-31"), "2024-01-31", "2024/1/31",
              "31/01/2024", "1/31/2024", "01/31/24", "31.01.2024", "31-Jan-24", "31 Jan 2024", "January 31st, 2024",
              "Wednesday, January 31, 2024", "31. January 2024", "2024年1月31日", "2024-01-31T00:00:00.000Z"]),
    (AFTERNOON, [dt.datetime(2024, 1, 31, 13, 5), pd.Timestamp("2024-01-31 14:05", tz="Europe/Paris"),
                 "2024-01-31T13:05:00", "2024-01-31 08:05:00-05:00", "2024-01-31T18:35+0530", "1/31/2024 1:05 PM",
                 "Wed, 31 Jan 2024 13:05:00 GMT", "2024-01-31 15:05:00 CEST", "2024-01-31 13:05:00.000000000 UTC"]),
    (JAN_31 + 0.25, ["2024-01-31 00:00:00.25", "31/1/2024 12:00:00.250 am"]),
    (-7305 * 86400, ["1950-01-01", "1/1/50"]),
    (47100, [dt.time(13, 5), "13:05", "1:05:00 pm", pd.Timedelta(minutes=785), "PT13H5M", "P0DT13H5M0S"]),
    (93600, [dt.timedelta(hours=26), pd.Timedelta(hours=26), "26:00:00"]),
    (-3600, [dt.timedelta(hours=-1), pd.Timedelta(hours=-1), "-1:00:00", "P-1DT23H0M0S"]),
    (432000, ["5 days"]),
    ("newyork", ["New York", " NEW\tYORK\n", "new_york", "New\xa0York.", "\uff2eew York", b"New York", "b'New York'"]),
    ("strasseé", ["Straße é", "STRASSE E\u0301"]),
    ("oneil-x", ["O'Neil-x", "O\u2019Neil\u2013x"]),
    ("istanbul", ["İSTANBUL", "\u0131stanbul"]),
    ("[1a]", [[1, "a"], "[1, 'a']", '[1,"a"]', np.array([1, "a"], object), [np.int64(1), np.str_("a")]]),
    ("{a:[12]}", [{"a": [1, 2]}, {"a": np.array([1, 2])}, '{"a": [1, 2]}']),
    ("2024-02-30", ["2024-02-30"]),
    ("13/13/2024", ["13/13/2024"]),
    ("janfeb2024", ["Jan Feb 2024"]),
    ("11th", ["11th"]),
    ("<=50k", ["<=50K", "<=50K."]),
]
# fmt: on


@pytest.mark.parametrize(("value", "cells"), SPELLINGS, ids=[str(value) for value, _ in SPELLINGS])
def test_every_spelling_has_the_value_alone_and_among_the_others(value, cells):
    assert [canonical([cell])[0] for cell in cells] == [value] * len(cells)
    assert canonical([*cells, "other"]) == [value] * len(cells) + ["other"]


@pytest.mark.parametrize(
    "dtype", ["int8", "uint64", "float16", "float32", "Int64", "Float32", "category", "string", "string[pyarrow]",
              "int64[pyarrow]", "Sparse[int]", object, pd.ArrowDtype(pa.decimal128(22, 2))],
)  # fmt: skip
def test_dtype_does_not_matter(dtype):
    column = pd.Series([3, 0, 3, 7]).astype(dtype)
    assert canonical(column) == [3, 0, 3, 7]
    assert canonical(column[1:]) == [0, 3, 7]
    assert canonical(column[:0]) == []
    assert canonical(column.reindex([0, 9])) == [3, None]
    assert canonical(column.reindex([9])) == [None]


@pytest.mark.parametrize(
    "dtype", ["datetime64[s]", "datetime64[ns]", "category", "timestamp[ms][pyarrow]", "date32[pyarrow]", "period[D]"]
)
def test_dates_of_any_type(dtype):
    assert canonical(pd.Series(pd.to_datetime(["2024-01-31", None])).astype(dtype)) == [JAN_31, None]


def test_arrow_lists_and_booleans():
    assert canonical(pd.Series([[1, 2], None], dtype=pd.ArrowDtype(pa.list_(pa.int64())))) == ["[12]", None]
    for dtype in "boolean", "bool[pyarrow]", "category", object:
        assert canonical(pd.Series([True, None, False], dtype=dtype)) == [1, None, 0]


def test_the_column_settles_an_ambiguous_cell():
    assert canonical(["1,234", "0,5"]) == [1.234, 0.5]
    assert canonical(["1.234", "1.234.567", "12"]) == [1234, 1234567, 12]
    assert canonical(["1,234", "0.5"]) == [1234, 0.5]
    assert canonical(["01/02/2024", "31/01/2024"]) == [JAN_31 + 86400, JAN_31]
    assert canonical(["02/01/2024", "01/31/2024"]) == [JAN_31 + 86400, JAN_31]
    assert canonical(["02/01/2024", "01.02.2024"]) == [JAN_31 + 86400] * 2


def test_one_letter_codes_hash_as_booleans_and_rank_apart():
    assert canonical(list("tfyn"), np.float32) == [1, 0, 1, 0]
    assert len(set(canonical(list("tfyn")))) == 4


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p"])
def test_many_dates_agree_with_pandas(spelling):
    seconds = np.random.default_rng(0).integers(-(2**32), 2**32, 5000)
    assert canonical(pd.Series(pd.to_datetime(seconds, unit="s")).dt.strftime(spelling)) == seconds.tolist()


def test_long_columns_of_distinct_cells():
    numbers = np.random.default_rng(0).normal(size=5000)
    for column in pd.Series(numbers), pd.Series(numbers).astype(str), pd.Series(numbers, dtype=object):
        assert canonical(column) == numbers.tolist()


CELLS = st.one_of(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r")),
    st.text("0123456789.-+e:%$() ptd", max_size=9),
    st.floats(),
    st.integers(),
    st.datetimes(),
    st.times(),
    st.timedeltas(),
    st.binary(max_size=5),
    st.lists(st.integers() | st.text(max_size=3), max_size=3),
    st.none(),
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(CELLS, min_size=1, max_size=6))
def test_a_cell_reads_the_same_alone_in_a_column_and_from_csv(cells):
    table = pd.DataFrame({"cell": pd.Series(cells, dtype=object), "other": 0})
    saved = pd.read_csv(io.StringIO(table.to_csv()), dtype=str)["cell"]
    assert canonical(cells) == [canonical([cell])[0] for cell in cells] == canonical(saved)


def test_half_a_surrogate_pair_is_read():
    assert canonical(["a\ud800"]) == ["a?"]


def test_a_cell_past_the_limit_is_refused():
    assert canonical(["x" * MAX_CELL_BYTES]) == ["x" * MAX_CELL_BYTES]
    with pytest.raises(InputError, match=r"'notes'.*limit"):
        distinct_values(pd.Series(["x" * (MAX_CELL_BYTES + 1)], name="notes"))


def test_names():
    assert {normal_name(name) for name in ["Hours per week", "hours-per-week", "\ufeffHOURS_PER_WEEK "]} == {
        "hoursperweek"
    }
    assert normal_name(0) == normal_name("0") == normal_name(np.int64(0)) == "0"
    assert normal_name("Âge") == normal_name("a\u0302ge")
    apart = ["年齢", "性別", "возраст", "пол", "कल", "काल", "#", "%", "age", "âge"]
    assert len({normal_name(name) for name in apart}) == len(apart)
