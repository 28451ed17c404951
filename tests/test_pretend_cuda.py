"""The pretend GPU must refuse what a real one refuses, or the tests that run on it prove nothing."""

import numpy as np
import pytest
import torch

from tests.pretend_cuda import pretend_mps


@pytest.mark.cuda
@pytest.mark.parametrize(
    "mistake",
    [
        lambda here, there: here + there,
        lambda here, there: torch.cat([there, here]),
        lambda here, there: here[there.long()],
        lambda here, there: there.gather(0, here.long()),
        lambda here, there: there.__setitem__(there.long(), here),
        lambda here, there: there[1:].numpy(),
        lambda here, there: np.asarray(there),
        lambda here, there: torch.rand(3, device="cuda", generator=torch.Generator()),
        lambda here, there: torch.rand(3, generator=torch.Generator("cuda")),
    ],
)
def test_mixed_devices_are_refused(mistake):
    with pytest.raises((RuntimeError, TypeError)):
        mistake(torch.zeros(3), torch.zeros(3, device="cuda"))


@pytest.mark.cuda
def test_what_cuda_allows_is_allowed():
    here, there = torch.zeros(3), torch.arange(3.0).cuda()
    assert (there[here.long()] + torch.tensor(1.0)).is_cuda
    here[:] = there
    assert here.is_cpu
    assert here.tolist() == there.tolist() == there.cpu().numpy().tolist()
    assert here.to(there).is_cuda
    assert torch.nn.Linear(3, 1).to("cuda")(there).is_cuda
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda
        assert torch.tensor([1]).is_cuda
    with torch.autocast("cuda"):
        assert (there[None] @ there[:, None]).dtype == torch.float16
        assert (here[None] @ here[:, None]).dtype == torch.float32


@pytest.mark.cuda
def test_the_gpu_has_a_generator_of_its_own():
    before, draws = torch.get_rng_state(), []
    for _ in range(2):
        torch.cuda.manual_seed_all(1)
        draws.append(torch.rand(5, device="cuda").tolist())
    assert draws[0] == draws[1] != torch.rand(5, device="cuda").tolist()
    assert torch.equal(before, torch.get_rng_state())


def test_operations_and_syncs_are_counted_by_line(pretend_cuda):
    with pretend_cuda(count=True) as stats:
        torch.ones(4).sum().item()
        there = torch.ones(4, device="cuda").view(2, 2) + 1
        assert (stats.operations.total(), stats.syncs.total()) == (2, 0)
        there.sum().item()
        there[there > 0]
        there.cpu()
    assert list(stats.syncs.values()) == [1, 1, 1]
    assert all(line.startswith("tests/test_pretend_cuda.py:") for line in stats.operations + stats.syncs)


def test_memory_runs_out_and_comes_back(pretend_cuda):
    with pretend_cuda(free=1000) as stats:
        held = torch.zeros(200, device="cuda")
        assert torch.cuda.mem_get_info() == (200, 1000)
        with pytest.raises(torch.OutOfMemoryError):
            held + 1
        del held
        assert (stats.free, stats.peak) == (1000, 800)
        stats.fail_allocation(after=1)
        small = torch.zeros(1, device="cuda")
        with pytest.raises(torch.OutOfMemoryError):
            small + 1
        assert (small + 1).item() == 1


def test_mps_has_no_float64():
    with pretend_mps():
        there = torch.ones(2, device="mps")
        assert there.cpu().double().tolist() == [1, 1]
        for mistake in (there.double, lambda: there.to("cpu", torch.float64)):
            with pytest.raises(TypeError, match="float64"):
                mistake()
