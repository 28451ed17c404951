"""`seed=` with a model that draws on a GPU."""

import random
from contextlib import nullcontext

import pytest
import torch

from rintaw_sampler import WatermarkedSampler, detect, select
from rintaw_sampler.sampling.randomness import PrivateRandom
from tests.pretend_cuda import pretend_cuda, pretend_mps

GPUS = pytest.mark.parametrize(("pretend", "device"), [(pretend_cuda, "cuda"), (pretend_mps, "mps")])


@GPUS
def test_a_seed_decides_the_rows_though_the_first_draw_starts_the_gpu(key, pretend, device):
    def sample(seed, started=False):
        with pretend():
            if started:
                torch.rand(1, device=device)
            sampler = WatermarkedSampler(lambda n: torch.randn(n, 4, device=device), key, seed=seed, batch_size=500)
            rows = sampler.sample(500)
            assert rows.device.type == device
            return rows.cpu()

    rows = sample(0)
    assert len(rows.unique(dim=0)) == 500
    assert torch.equal(rows, sample(0))
    assert torch.equal(rows, sample(0, started=True))
    assert not torch.equal(rows, sample(1))
    assert detect(rows, key).detected


@GPUS
@pytest.mark.parametrize("model_uses_gpu", [False, True])
@pytest.mark.parametrize("started", [False, True])
def test_the_users_own_seed_for_the_gpu_is_kept(pretend, device, model_uses_gpu, started):
    def users_numbers(draws):
        with pretend():
            getattr(torch, device).manual_seed(5)
            if started:
                torch.rand(1, device=device)
            with PrivateRandom.from_seed(0).installed() if draws else nullcontext():
                torch.rand(3, device=device if draws and model_uses_gpu else "cpu")
            return torch.rand(3, device=device).tolist()

    assert users_numbers(draws=True) == users_numbers(draws=False)


@GPUS
def test_a_cpu_model_draws_alike_with_and_without_a_gpu(pretend, device):
    def draws():
        private, numbers = PrivateRandom.from_seed(0), []
        for _ in range(2):
            with private.installed():
                numbers += [random.random(), torch.rand(1, device="cpu").item()]
        return numbers

    alone = draws()
    with pretend():
        assert draws() == alone
        assert not torch.cuda.is_initialized()
        with torch.device(device):
            torch.rand(1)
            assert draws() == alone


def test_a_tensor_on_mps_is_marked_and_detected(key):
    with pretend_mps():
        kept = select(torch.randn(1000, 4, generator=torch.Generator().manual_seed(0)).to("mps"), key, seed=0)
        assert kept.is_mps
        assert detect(kept, key, reference=torch.randn(1000, 4, device="mps")).detected
