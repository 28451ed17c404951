import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from rintaw_sampler import Key, Layered, Paper, RintawError, TooLittleVariety, detect, select, trace
from rintaw_sampler.demo import customers
from rintaw_sampler.marking import pools
from rintaw_sampler.marking.call import Call
from rintaw_sampler.marking.config import MarkConfig
from rintaw_sampler.marking.marker import Marker
from rintaw_sampler.marking.strata import Apportioner
from rintaw_sampler.tables.batch import Batch

METHODS = [Layered(), Paper()]


@pytest.mark.parametrize("method", METHODS)
def test_half_of_the_rows_come_back_unchanged_with_their_labels(key, method):
    table = customers(1001).set_axis([f"row {i}" for i in range(1001)])
    kept = select(table, key, method=method, seed=0)
    assert len(kept) == 500
    pd.testing.assert_frame_equal(kept, table[table.index.isin(kept.index)])


def test_a_seed_repeats_the_choice(key):
    first, again, other = (select(customers(1000), key, seed=seed).index for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_number_of_threads_does_not_change_the_choice(key):
    table, threads, kept = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 12))), torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            kept.append(select(table, key, seed=0).index)
    finally:
        torch.set_num_threads(threads)
    assert len(kept[0].difference(kept[1])) <= 2  # a tie to the last bit may go either way


def test_tiny_and_large_pools_take_turns_and_keep_gradients(key):
    marker, scale = Marker(key, MarkConfig(seed=0)), torch.ones(4, requires_grad=True)
    for seed, rows in enumerate((2, 5000, 2, 600, 100, 600)):
        table = torch.randn(rows, 4, generator=torch.Generator().manual_seed(seed)) * scale
        assert len(Call(marker, rows // 2).choose(Batch(table), rows // 2)) == rows // 2
    with pytest.warns(UserWarning, match="Fewer than"):
        assert select(table[:20], key).requires_grad


def test_a_sorted_table_of_several_pools_is_marked_as_strongly(key, monkeypatch):
    table = customers(12_000).sort_values("income")
    whole = detect(select(table, key, seed=0).round({"income": -3, "balance": -3}), key).z
    monkeypatch.setitem(pools.POOL_ROWS, "cpu", 4096)
    kept = select(table, key, seed=0)
    assert len(kept) == 6000
    assert detect(kept.round({"income": -3, "balance": -3}), key).z > 0.85 * whole


@pytest.mark.parametrize("method", METHODS)
def test_rows_compete_within_their_stratum(key, method):
    strata, places = np.arange(3000) % 3, np.array([500, 0, 123])
    kept = Call(Marker(key, MarkConfig(method, seed=0)), 623).choose(Batch(customers(3000)), places, strata)
    assert np.bincount(strata[kept]).tolist() == places.tolist()


def test_the_order_of_kept_rows_says_nothing_about_their_scores(key):
    table = customers(4000)
    kept = table.iloc[Call(Marker(key, MarkConfig(seed=0)), 2000).choose(Batch(table), 2000)]
    # In order of priority, the halves would differ by more than 15. By chance, the standard deviation is about 1.3.
    assert detect(kept[:1000], key).z == pytest.approx(detect(kept[1000:], key).z, abs=4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("rows", "values"), [(400, 2), (6000, 2), (6000, 1), (20_000, 9)])
def test_too_little_variety_is_refused(key, method, rows, values):
    table = pd.DataFrame(np.random.default_rng(0).integers(values, size=(rows, 2)))
    with pytest.raises(TooLittleVariety, match=r"too little variety.*Add columns"):
        select(table, key, method=method, seed=0)


@pytest.mark.parametrize("values", [4, 6, 8, 10, 14, 30])
def test_a_table_is_detected_or_refused_and_never_silently_unmarked(key, values):
    table = pd.DataFrame(np.random.default_rng(0).integers(values, size=(6000, 3)))
    try:
        outcome = detect(select(table, key, seed=0), key).verdict
    except TooLittleVariety:
        outcome = "refused"
    assert outcome == "found" or (outcome == "refused" and values < 8)


@pytest.mark.parametrize("distinct", [80, 160, 256, 1000])
def test_few_rows_of_a_coarse_table_are_found_or_refused(distinct):
    outcomes = set()
    for seed in range(5):
        random = np.random.default_rng(seed)
        key, table = Key(random.bytes(32)), customers(distinct).iloc[random.integers(distinct, size=500)]
        try:
            outcomes.add(detect(select(table, key, seed=0), key).verdict)
        except TooLittleVariety:
            outcomes.add("refused")
    assert outcomes <= {"found", "refused"}
    assert distinct < 1000 or outcomes == {"found"}


def test_identifiers_do_not_make_up_for_too_little_variety(key):
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(2000, 2)))
    table = table.assign(row=range(2000), customer=[f"C-{i:x}x" for i in range(2000)])
    for columns in (table.columns, ["row", "customer"]):
        with pytest.raises(TooLittleVariety, match="dentifier"):
            select(table[columns], key, seed=0)


def test_a_higher_distortion_marks_what_the_default_refuses(key):
    table = pd.DataFrame(np.random.default_rng(0).integers([3, 4, 4, 3], size=(400, 4)))
    with pytest.raises(TooLittleVariety, match="distortion"):
        select(table, key, seed=0)
    assert detect(select(table, key, method=Layered(distortion=3), seed=0), key)


@pytest.mark.parametrize("columns", [12, 60])
def test_rows_are_found_whether_ignored_columns_stay_or_go(key, columns):
    rows = select(
        pd.DataFrame(np.random.default_rng(0).normal(size=(1200, columns))), key, ignore=range(3, columns), seed=0
    )
    assert detect(rows, key)
    assert detect(rows[[0, 1, 2]], key)


@pytest.mark.parametrize("pool_rows", [1 << 17, 4096])
def test_each_stratum_keeps_exactly_its_share(key, monkeypatch, pool_rows):
    monkeypatch.setitem(pools.POOL_ROWS, "cpu", pool_rows)
    table = customers(14_000).assign(kind=np.repeat(["fraud", "error", "late", "fine"], [88, 2, 510, 13_400]))
    rows = select(table, key, stratify="Kind", ignore=None, seed=0)
    assert rows["kind"].value_counts().to_dict() == {"fine": 6700, "late": 255, "fraud": 44, "error": 1}
    assert detect(rows, key).z > 30


def test_strata_of_one_row_are_kept_at_the_same_rate_as_others():
    apportioner, random = Apportioner(), np.random.default_rng(0)
    values = np.concatenate([np.arange(3000), np.full(3000, -1)])
    strata, places = apportioner.split(values, np.zeros(6000, np.int64), np.array([1500]), random)
    assert (places.sum(), places[strata[-1]]) == (1500, 750)


def test_infinities_lists_and_empty_columns_are_marked_like_the_rest(key):
    table = customers(2000).assign(tags=[[i % 7, "x"] for i in range(2000)], nothing=None)
    table.loc[::5, "balance"], table.loc[::7, "income"] = np.inf, -np.inf
    assert detect(select(table, key, seed=0), key).z > 15


def test_an_ignored_column_plays_no_part(key):
    table = customers(1000)
    kept = [select(t, key, ignore="Balance", seed=0).index for t in (table, table.assign(balance=0))]
    assert kept[0].equals(kept[1])


def test_a_tiny_table_comes_with_a_warning(key):
    with pytest.warns(UserWarning, match="too few to detect"):
        assert len(select(customers(9), key)) == 4


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda key: select(customers(5).head(0), key), "empty"),
        (lambda key: select(customers(500)[["age", "age"]], key), "duplicate column names"),
        (lambda key: select(customers(500), key, ignore=["agee"]), "no such column"),
        (lambda key: select(customers(500)[["age"]], key, ignore=["age"]), "Every column"),
        (lambda key: select(customers(500), key, seed=-1), "seed"),
        (lambda key: select(customers(500), None), "Expected a Key"),
        (lambda key: Layered(candidates=1), "candidates"),
        (lambda key: Layered(robustness=-1), "robustness"),
        (lambda key: Layered(distortion=1), "distortion"),
        (lambda key: select(customers(500), key, stratify="agee"), "Cannot stratify by"),
        (lambda key: Paper(columns=0), "columns"),
        (lambda key: Paper(masking="some"), "masking"),
    ],
)
def test_bad_input_is_named(key, call, cause):
    with pytest.raises(RintawError, match=cause):
        call(key)


@pytest.mark.parametrize("method", METHODS)
def test_torch_s_defaults_and_random_state_play_no_part(key, method):
    """With another default device, a tensor made without the data's device fails here as it would on a GPU."""
    table = torch.from_numpy(np.random.default_rng(0).normal(size=(3000, 20)))
    expected, state = select(table, key, method=method, recipient="Ada", seed=0), torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            kept = select(table, key, method=method, recipient="Ada", seed=0)
            matches = trace(kept, key, ["Ada", "Bo"], reference=pd.DataFrame(table.numpy()).rename(columns={0: "x"}))
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(kept, expected)
    assert [match.recipient for match in matches] == ["Ada"]
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.cuda
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_table_marked_on_one_device_is_detected_on_the_other(key, method, device):
    kept = select(customers(6000), key, method=method, device=device, seed=0)
    on_cpu, on_gpu = (detect(kept, key, device=where) for where in ("cpu", "cuda"))
    assert on_cpu.detected
    assert on_gpu.z == pytest.approx(on_cpu.z, rel=0.01)


@pytest.mark.cuda
def test_a_tensor_stays_on_its_gpu(key):
    kept = select(torch.from_numpy(np.random.default_rng(0).normal(size=(4000, 8))).cuda(), key, seed=0)
    assert kept.is_cuda
    assert detect(kept.cpu(), key).detected


def test_prose_that_is_not_scored_is_read_in_the_first_pool_alone(key, monkeypatch):
    table, read, cells = customers(15_000), [], Marker.cells
    table["note"] = [f"this is note {i}" for i in range(len(table))]
    monkeypatch.setitem(pools.POOL_ROWS, "cpu", 5000)
    monkeypatch.setattr(Marker, "cells", lambda self, rows, some: read.append(len(some)) or cells(self, rows, some))
    monkeypatch.setattr("rintaw_sampler.marking.history.survey_rows", lambda *_: 4096)
    kept = select(table, key, device="cpu", seed=0)
    assert read == [11, 10, 10]
    assert detect(kept.tail(500), key).z > 12


@pytest.mark.parametrize("as_frame", [False, True])
def test_arrow_columns_in_pieces_give_the_rows_that_pandas_does(key, as_frame):
    table = customers(2000).assign(visits=pd.array([1, None, 3, 4] * 500, "Int64"))
    pieces = pa.Table.from_batches(pa.Table.from_pandas(table).to_batches(300))
    given = pieces.to_pandas(types_mapper=pd.ArrowDtype) if as_frame else pieces
    kept = select(given, key, seed=0)
    assert kept.equals(given.take(select(table, key, seed=0).index.to_numpy()))
    assert pa.table(given)["age"].num_chunks == 7
