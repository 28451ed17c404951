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
    assert [Detector(key).judge(read) for key in keys] == [detect(rows, key) for key in keys]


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
    assert torch.equal(rounded(torch.tensor(numbers, dtype=torch.float64), digits).float(), expected)
