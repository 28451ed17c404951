"""Marking and detection under the user's torch settings, and what they ask of a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from rintaw_sampler import detect, select
from rintaw_sampler.demo import customers
from rintaw_sampler.errors import InputError
from rintaw_sampler.marking import pools
from rintaw_sampler.marking.call import Call
from rintaw_sampler.marking.config import MarkConfig
from rintaw_sampler.marking.marker import Marker
from rintaw_sampler.methods import layered
from rintaw_sampler.methods.tournament import LARGE_POOL
from rintaw_sampler.support.devices import CPU, on_cpu_if_full, resolve
from rintaw_sampler.support.torch_settings import own_settings
from rintaw_sampler.tables.batch import Batch


def normal(rows, columns):
    return torch.from_numpy(np.random.default_rng(0).standard_normal((rows, columns), np.float32))


@pytest.mark.parametrize("columns", [10, 200])
def test_a_pool_takes_few_operations_and_syncs_at_any_width(key, pretend_cuda, columns):
    table = normal(5000, columns)
    with pretend_cuda(count=True) as stats:
        kept = select(table.cuda(), key, seed=0)
        operations, syncs = stats.operations.total(), stats.syncs.total()
        kept = kept.cpu()
    assert 0 < operations <= 1500
    assert syncs <= 30
    assert detect(kept, key)


def test_pools_are_sized_from_free_memory_and_none_is_held(key, pretend_cuda):
    with pretend_cuda(free=2**28) as stats:
        marker = Marker(key, MarkConfig.of(device="cuda", seed=0))
        rows = marker.pool_rows(16)
        Call(marker, rows // 2).choose(Batch(normal(rows, 16)), rows // 2)
        assert 4096 < rows < 10**5
        assert stats.peak < 2**28
        assert stats.allocated < stats.peak / 5


def test_the_size_of_a_pool_follows_the_table_s_own_device(key, pretend_cuda):
    on_cpu = Marker(key, MarkConfig()).pool_rows(4)
    with pretend_cuda():
        assert (
            Marker(key, MarkConfig()).pool_rows(4, normal(2, 4))
            == on_cpu
            < Marker(key, MarkConfig()).pool_rows(4, normal(2, 4).cuda())
        )


def test_a_pool_is_halved_when_memory_runs_out(key, pretend_cuda):
    table, strata, places = normal(12_000, 4), np.arange(12_000) % 3, np.array([2000, 1, 999])
    with pretend_cuda() as stats:
        marker = Marker(key, MarkConfig.of(device="cuda", seed=0))
        stats.fail_allocation(after=40)
        kept = Call(marker, 3000).choose(Batch(table), places, strata)
        assert marker.pool_rows(4) < 6000
    assert np.bincount(strata[np.unique(kept)]).tolist() == places.tolist()
    assert detect(table[kept], key)


def test_halves_keep_every_place_with_its_rivals():
    strata = np.repeat(np.arange(500), 2)
    for rows, places in pools.halves(strata, np.ones(500, int), np.random.default_rng(0)):
        assert np.bincount(strata[rows], minlength=500).tolist() == (2 * places).tolist()


def test_autocast_changes_nothing(key):
    table = customers(1000)
    expected = select(table, key, seed=0)
    with torch.autocast("cpu"):
        rows = select(table, key, seed=0)
        result = detect(rows, key, recipients=["Ada"])
    assert rows.equals(expected)
    assert result == detect(rows, key, recipients=["Ada"])


@pytest.mark.cuda
def test_deterministic_algorithms_and_a_default_gpu_are_no_obstacle(key):
    torch.use_deterministic_algorithms(True)
    try:
        with torch.device("cuda"):
            assert detect(select(customers(1000), key, recipient="Ada", seed=0), key, recipients=["Ada"]).recipients
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_small_table_uses_one_thread_and_leaves_the_user_s_setting(key, monkeypatch):
    seen, own, before = [], layered.layered_readings, torch.get_num_threads()
    monkeypatch.setattr(layered, "layered_readings", lambda *args: seen.append(torch.get_num_threads()) or own(*args))
    torch.set_num_threads(2)
    try:
        detect(customers(300), key)
        assert (set(seen), torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)


def test_a_thread_that_first_uses_torch_meanwhile_gets_the_user_s_setting():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with own_settings(0), ThreadPoolExecutor(1) as other:
            assert (torch.get_num_threads(), other.submit(torch.get_num_threads).result()) == (1, 2)
    finally:
        torch.set_num_threads(before)


def test_a_forked_child_leaves_its_parent_s_gpu_alone(pretend_cuda, monkeypatch):
    with pretend_cuda():
        assert resolve(None).type == "cuda"
        monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
        assert resolve(None) == CPU
        with pytest.raises(InputError, match="forked"):
            resolve("cuda")


def test_work_moves_to_the_cpu_only_when_the_gpu_is_full(pretend_cuda):
    with pretend_cuda(free=1000):
        assert on_cpu_if_full(lambda device: torch.ones(10, device=resolve(device)), None).is_cuda
        assert on_cpu_if_full(lambda device: torch.ones(1000, device=resolve(device)), None).is_cpu


@pytest.mark.cuda
def test_a_large_pool_is_cut_under_deterministic_algorithms(key):
    torch.use_deterministic_algorithms(True)
    try:
        assert len(select(normal(LARGE_POOL, 3), key, device="cuda", seed=0)) == LARGE_POOL // 2
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.cuda
def test_a_cpu_tensor_is_scored_on_the_gpu_with_a_column_ignored(key):
    kept = select(normal(1000, 5), key, device="cuda", ignore=[0], seed=0)
    assert kept.is_cpu
    assert detect(kept, key)


@pytest.mark.parametrize("allocations", [0, 100])
def test_detection_goes_on_when_the_gpu_is_full(key, pretend_cuda, allocations):
    rows = select(customers(1000), key, seed=0)
    with pretend_cuda() as stats:
        stats.fail_allocation(after=allocations)
        found = detect(rows, key)
    assert found == detect(rows, key)


@pytest.mark.cuda
@pytest.mark.parametrize(("marked_on", "tested_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_record_made_on_one_device_names_its_recipient_on_the_other(key, tmp_path, marked_on, tested_on):
    kept = select(customers(2000), key, recipient="Ada", record=tmp_path / "record", device=marked_on, seed=0)
    leak = kept.head(300).assign(income=kept["income"].head(300) * 1.01)
    found = detect(leak, key, record=tmp_path / "record", device=tested_on)
    assert [match.recipient for match in found.recipients] == ["Ada"]
    assert found.matched_rows > 250


@pytest.mark.cuda
def test_a_sorted_tensor_is_dealt_evenly_to_the_pools_of_a_gpu(key, monkeypatch):
    monkeypatch.setitem(pools.POOL_ROWS, "cuda", 4096)
    table = normal(12_001, 5)
    table[:, 0] = table[:, 0].sort().values
    kept = select(table.cuda(), key, seed=0).cpu()
    assert len(kept.unique(dim=0)) == 6000
    assert (kept[:, 0].diff() >= 0).all()
    assert detect(kept[::10], key, device="cpu").z > 8
