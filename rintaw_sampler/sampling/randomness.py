"""Seeding a model without touching anyone else's random state."""

import os
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ..adapter import GLOBAL_STATE, swapped

States = tuple[Any, np.ndarray, Any]

_forks = [0]  # how often each ancestor had forked when it made the next, and then how often this process has


class PrivateRandom:
    """Seeded states that stand in for the global generators of NumPy, torch and `random` while a model draws."""

    def __init__(self, states: States) -> None:
        self._states = states

    @classmethod
    def from_seed(cls, seed: int, first_row: int = 0) -> PrivateRandom:
        words = np.random.SeedSequence([seed, first_row, 1]).generate_state(8)
        # torch keeps 32 bits of a seed. Adding the row, where hashing it could collide, keeps all shards apart.
        torch_seed = (int(np.random.SeedSequence(seed).generate_state(1)[0]) + first_row) % 2**32
        return cls(
            (
                np.random.RandomState(words[:4]).get_state(),
                torch.Generator().manual_seed(torch_seed).get_state().numpy(),
                random.Random(words[4:].tobytes()).getstate(),
            )
        )

    @property
    def states(self) -> States:
        return self._states

    def for_this_process(self) -> PrivateRandom:
        """States that follow from these, and that differ in each forked process."""
        with self.installed():
            return self.from_seed(random.Random(repr((random.random(), lineage()))).getrandbits(128))

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Inside, the global generators carry on from where they stopped the last time."""
        with GLOBAL_STATE:
            theirs = _exchange(self._states)
            try:
                with _gpus_seeded(self._states[2]):
                    yield
            finally:
                self._states = _exchange(theirs)


@contextmanager
def _gpus_seeded(state: Any) -> Iterator[None]:
    """Seeds the generators of CUDA and of Apple's MPS from a state of `random`, and restores them afterwards.

    `random` moves on only if one of them was used, so a CPU model gives the same rows with and without a GPU.
    """
    borrowed: list[tuple[torch.Generator, torch.Tensor, torch.Tensor]] = []  # each with its own state, and ours

    def borrow(generators: Iterable[torch.Generator]) -> None:
        seeds = random.Random(0)
        seeds.setstate(state)
        for generator in generators:
            own = generator.get_state()
            borrowed.append((generator, own, generator.manual_seed(seeds.getrandbits(63)).get_state()))

    try:
        if torch.backends.mps.is_available() and not torch.mps._is_in_bad_fork():
            borrow([torch.mps._get_default_mps_generator()])
        with _once_cuda_runs(lambda: borrow(torch.cuda.default_generators)):
            yield
    finally:
        if any(not torch.equal(generator.get_state(), ours) for generator, _, ours in borrowed):
            random.seed(random.getrandbits(128))
        for generator, own, _ in borrowed:
            generator.set_state(own)


@contextmanager
def _once_cuda_runs(action: Callable[[], None]) -> Iterator[None]:
    """Acts at once, or when CUDA starts inside the block. Starting it here would deny it to any process forked later.

    `torch.cuda.manual_seed_all` also waits for the start, but it would displace a seed that the caller left waiting.
    """
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        action()
        yield
        return
    waiting = torch.cuda._lazy_seed_tracker

    def at_start() -> None:
        for apply_seed, _ in filter(None, waiting.get_calls()):
            apply_seed()
        action()

    ours = type(waiting)()
    ours.queue_seed_all(at_start, [])  # type: ignore[no-untyped-call]
    with swapped(torch.cuda, _lazy_seed_tracker=ours):
        yield


def lineage() -> tuple[int, ...]:
    """Which fork made this process, for each generation: (2, 1) is the first child of a second child.

    Unlike a process id, it is the same in every run of a program.
    """
    return tuple(_forks[:-1])


def _count_fork() -> None:
    _forks[-1] += 1


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_count_fork, after_in_child=lambda: _forks.append(0))


def global_position() -> int:
    """A number that changes whenever a global generator is used or seeded."""
    return hash(pickle.dumps(_global_states()))


def _global_states() -> States:
    return np.random.get_state(legacy=False), torch.get_rng_state().numpy(), random.getstate()


def _exchange(states: States) -> States:
    before = _global_states()
    np.random.set_state(states[0])
    torch.set_rng_state(torch.from_numpy(states[1].copy()))
    random.setstate(states[2])
    return before
