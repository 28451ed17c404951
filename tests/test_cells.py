"""A table is read once, with no key."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rintaw_sampler import Key, detect, select
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.detector import Detector
from rintaw_sampler.format.ranks import Distributions, ranks_of
from rintaw_sampler.format.seeds_v2 import rounded
from rintaw_sampler.tables import sample
from rintaw_sampler.tables.cells import joined, read_cells

from .methods import plain

CPU = torch.device("cpu")
QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)
NUMBERS = st.sampled_from([np.nan, -np.inf, -2.5, -0.0, 0.0, 1.0, 1e-300, 7.0, np.inf])
MATRICES = st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS), min_size=2, max_size=12).map(np.array)


def test_one_reading_serves_every_key():
    keys = [Key(bytes([i]) * 32) for i in range(3)]
    rows = select(customers(1000), keys[1], seed=0)
    read = sample.read_sample(rows)
    assert [Detector(key).detect(read) for key in keys] == [detect(rows, key) for key in keys]


def test_a_sample_knows_where_its_rows_stand(monkeypatch):
    monkeypatch.setattr(sample, "PART_CELLS", 3000)
    monkeypatch.setattr(sample, "MOST_ROWS", 2048)
    table = customers(5000)
    cells = sample.read_sample(pd.concat([table, table])).cells
    incomes = cells.levels[cells.codes[cells.labels.index("income")]]
    assert incomes.tolist() == table["income"].iloc[cells.row_numbers].tolist()
    assert cells.counts.tolist() == [2] * 2048


@QUICK
@given(MATRICES)
def test_a_frame_a_tensor_and_their_parts_give_the_same_cells(matrix):
    parts = [read_cells(pd.DataFrame(part), CPU) for part in (matrix[:1], matrix[1:])]
    for cells in (read_cells(pd.DataFrame(matrix), CPU), read_cells(torch.from_numpy(matrix), CPU), joined(parts)):
        np.testing.assert_array_equal(cells.levels[cells.codes].T, matrix)
        assert cells.sizes == tuple(pd.DataFrame(matrix).nunique() + 1)


@QUICK
@given(st.lists(st.tuples(st.sampled_from([1.0, -1.0, 1e18, 0.0]), st.integers(0, 40)), min_size=1, max_size=60))
def test_numbers_that_differ_in_their_last_bits_stay_apart_and_in_order(cells):
    firsts, steps = map(np.array, zip(*cells, strict=True))
    numbers = np.append((firsts.view(np.int64) + steps).view(np.float64), [np.nan, -np.nan])
    read = read_cells(pd.DataFrame(numbers), CPU)
    np.testing.assert_array_equal(read.levels, np.unique(numbers))
    np.testing.assert_array_equal(read.levels[read.codes[0]], numbers)


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]"])
@pytest.mark.parametrize(
    "labels", [["a", "A ", "b\0c", "b\0d", None], ["1,234", "5,5", "n/a"], ["01/02/2024", "13/02/2024", "soon"]]
)
def test_a_short_column_of_labels_is_read_as_a_long_one(labels, dtype):
    short, long = (read_cells(pd.DataFrame({"x": labels * times}, dtype=dtype), CPU) for times in (1, 2000))
    np.testing.assert_array_equal(short.levels[short.codes[0]], long.levels[long.codes[0, : len(labels)]])


def test_joined_parts_keep_no_level_that_their_rows_have_lost():
    cells = read_cells(customers(100), CPU)
    assert (
        joined([cells.take(slice(40)), cells.take(slice(20, 60))]).sizes == read_cells(customers(100)[:60], CPU).sizes
    )


@QUICK
@given(MATRICES)
def test_ranks_are_mid_ranks_in_the_table_or_in_itself_as_a_reference(matrix):
    table = pd.DataFrame(matrix)
    cells, expected = read_cells(table, CPU), ((table.rank() - 0.5) / table.count()).fillna(0.5)
    for ranks in (ranks_of(cells), ranks_of(cells, Distributions(cells))):
        np.testing.assert_allclose(ranks.middle[cells.codes].T, expected)


@pytest.mark.parametrize("digits", [3, 6])
def test_rounding_is_decimal_rounding(digits):
    random = np.random.default_rng(0)
    numbers = [0, 1000, 1235, 1245, 0.001, 0.00125, 0.01, 0.125, 999.5, -12.35, *random.lognormal(0, 6, 2000)]
    expected = torch.tensor([plain.rounded(number, digits) for number in numbers], dtype=torch.float32)
    assert torch.equal(rounded(torch.tensor(numbers, dtype=torch.float64), [digits])[digits].float(), expected)
