"""Seeding a model without touching anyone else's random state."""

import os
import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ..adapter import GLOBAL_STATE

States = tuple[Any, np.ndarray, Any]

_forks = [0]  # how often each ancestor had forked when it made the next, and then how often this process has


class PrivateRandom:
    """Seeded states that stand in for the global generators of NumPy, torch and `random` while a model draws."""

    def __init__(self, states: States) -> None:
        self._states = states

    @classmethod
    def from_seed(cls, seed: int, first_row: int = 0) -> "PrivateRandom":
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

    def for_this_process(self) -> "PrivateRandom":
        """States that follow from these, and that differ in each forked process."""
        with self.installed():
            return self.from_seed(random.Random(repr((random.random(), lineage()))).getrandbits(128))

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Inside, the global generators carry on from where they stopped the last time."""
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
        with GLOBAL_STATE, torch.random.fork_rng(gpus):
            theirs = _exchange(self._states)
            try:
                for gpu in gpus:
                    torch.cuda.default_generators[gpu].manual_seed(random.getrandbits(63))
                yield
            finally:
                self._states = _exchange(theirs)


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
    torch.set_rng_state(torch.tensor(states[1]))
    random.setstate(states[2])
    return before
