"""Seeding a model without touching anyone else's random state."""

import pickle
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

GLOBAL_STATE = threading.RLock()
"""Held by whoever swaps the process's global generators."""

_States = tuple[Any, np.ndarray, Any]


class PrivateRandom:
    """Seeded states that stand in for the global generators of NumPy, torch and `random` while a model draws."""

    def __init__(self, seed: int, first_row: int) -> None:
        words = np.random.SeedSequence([seed, first_row, 1]).generate_state(8)
        # torch keeps 32 bits of a seed. Adding the row, where hashing it could collide, keeps all shards apart.
        torch_seed = (int(np.random.SeedSequence(seed).generate_state(1)[0]) + first_row) % 2**32
        self._states: _States = (
            np.random.RandomState(words[:4]).get_state(),
            torch.Generator().manual_seed(torch_seed).get_state().numpy(),
            random.Random(words[4:].tobytes()).getstate(),
        )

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


@contextmanager
def swapped(target: object, **values: object) -> Iterator[None]:
    """Give attributes other values for a while."""
    with ExitStack() as undo:
        for name, value in values.items():
            undo.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)
        yield


def attributes_of(model: object) -> dict[str, Any]:
    """The attribute dict of a model, or of the object whose method it is."""
    attributes = getattr(getattr(model, "__self__", model), "__dict__", None)
    return attributes if isinstance(attributes, dict) else {}


@contextmanager
def lend_generators(model: object) -> Iterator[None]:
    """For a while, replace the random generators among a model's attributes by ones seeded from `random`."""
    attributes = attributes_of(model)  # not setattr, which a frozen dataclass refuses
    lent: dict[str, object] = {}
    for name, value in attributes.items():
        if isinstance(value, np.random.Generator):
            lent[name] = np.random.default_rng(random.getrandbits(128))
        elif isinstance(value, np.random.RandomState):
            lent[name] = np.random.RandomState(np.random.MT19937(random.getrandbits(128)))
        elif isinstance(value, torch.Generator):
            lent[name] = torch.Generator(value.device).manual_seed(random.getrandbits(63))
        elif type(value) is random.Random:
            lent[name] = random.Random(random.getrandbits(128))
    own = {name: attributes[name] for name in lent}
    attributes.update(lent)
    try:
        yield
    finally:
        attributes.update(own)


def global_position() -> int:
    """A number that changes whenever a global generator is used or seeded."""
    return hash(pickle.dumps(_global_states()))


def _global_states() -> _States:
    return np.random.get_state(legacy=False), torch.get_rng_state().numpy(), random.getstate()


def _exchange(states: _States) -> _States:
    before = _global_states()
    np.random.set_state(states[0])
    torch.set_rng_state(torch.tensor(states[1]))
    random.setstate(states[2])
    return before
