import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from benchmarks.fidelity import error_ratios
from rintaw_sampler import detect, select
from rintaw_sampler.audit import plots
from rintaw_sampler.audit.edits import ALL_EDITS, Editor, describe, editable, numeric_columns
from rintaw_sampler.audit.fidelity import classifier_auc

from .helpers import goods


def awkward(n=400):
    random = np.random.default_rng(0)
    numbers, whole = random.normal(50, 10, n), random.integers(1000, size=n)
    dates = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(whole, "D"))
    some = random.random(n) < 0.1
    return pd.DataFrame(
        {
            0: np.where(some, np.inf, numbers),
            ("a", "b"): pd.Series(whole, dtype="Int64").mask(some),
            "spelled": [f"{x:.2f}" for x in numbers],
            "decimal": [Decimal(int(x)) / 10 for x in whole],
            "half": numbers.astype(np.float16),
            "sparse": pd.arrays.SparseArray(np.where(some, numbers, 0)),
            "arrow": pd.Series(whole, dtype="int64[pyarrow]"),
            "code": pd.Categorical(whole % 20),
            "flag": some,
            "maybe": pd.Series(some, dtype="boolean").mask(whole < 100),
            "day": dates.mask(some),
            "zoned": dates.dt.tz_localize("UTC"),
            "date": dates.dt.date,
            "month": dates.dt.to_period("M"),
            "wait": pd.to_timedelta(whole, "s"),
            "nothing": None,
            "name": pd.Series([f"n{x}" for x in whole], dtype="string").mask(some),
            "list": [[int(x), 1] for x in whole % 5],
        }
    )


def test_numbers_are_edited_however_they_are_stored_and_nothing_else_is():
    assert numeric_columns(editable(awkward())) == ["0", "('a', 'b')", "spelled", "decimal", "half", "sparse", "arrow"]


def test_editable_cells_are_the_same_cells_to_the_detector(key):
    marked = select(awkward(1200), key, seed=0)
    assert detect(editable(marked), key) == detect(marked, key)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in ALL_EDITS if name not in ("none", "drop_duplicates")])
def test_every_edit_changes_a_copy_of_an_awkward_table(name):
    table = editable(awkward())
    before = table.copy()
    edited = ALL_EDITS[name][1](table, Editor(table[::-1], "list", np.random.default_rng(0)))
    assert table.equals(before)
    assert not edited.equals(table)
    assert len(edited) >= 150
    assert "0" not in edited or np.isfinite(edited["0"]).mean() > 0.6


@pytest.mark.filterwarnings("error")
def test_awkward_columns_are_plotted_unless_they_hold_names():
    table = editable(awkward())
    shown = [name for start in (0, 9) for name in plots.columns(*[table.iloc[:, start : start + 9]] * 2)]
    assert {"0", "spelled", "code", "flag", "day", "zoned", "list"} <= set(shown)
    assert not {"name", "nothing"} & set(shown)


def test_one_hot_names_stay_distinct():
    table = editable(pd.DataFrame({"a": ["b", "c"], "a_b": [0.5, 0.7]}))
    assert ALL_EDITS["one-hot"][1](table, None).to_dict("list") == {"a_b": [0.5, 0.7], "a_c": [0, 1]}


def test_a_narrow_table_is_told_how_many_columns_it_loses():
    assert [describe("columns", n) for n in (2, 3, 9)] == ["1 column dropped", "2 columns dropped", "3 columns dropped"]


def test_fidelity_tells_a_shift_from_none():
    same, plain, held_out = (goods(2000, np.random.default_rng(seed)) for seed in range(3))
    shifted = same.assign(stock=same["stock"] + 20)
    assert max(error_ratios(same, plain, held_out)) < 1.4 < min(error_ratios(shifted, plain, held_out))
    assert classifier_auc(same, plain) < 0.56 < 0.65 < classifier_auc(shifted, plain)


def test_the_edits_import_no_plotting():
    code = "import sys, rintaw_sampler.audit.edits; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
