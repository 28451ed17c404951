"""What the sampler needs to know about a kind of model. An adapter imports nothing else from this package."""

import inspect
import random
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import torch

from .errors import GeneratorError, InputError
from .support.arguments import whole_number
from .support.attributes import attributes_of, swapped, working_copy
from .support.devices import Device, resolve
from .support.signatures import signature
from .tables.containers import concat
from .tables.entities import Entities, read_sequences

__all__ = [
    "GLOBAL_STATE",
    "Adapter",
    "Device",
    "DrawFor",
    "Entities",
    "GeneratorError",
    "InputError",
    "Stream",
    "Tournaments",
    "comes_from",
    "concat",
    "missing_extra",
    "read_sequences",
    "resolve",
    "swapped",
    "whole_number",
]

GLOBAL_STATE = threading.RLock()
"""Held by whoever swaps the process's global random generators."""

DrawFor = Callable[[np.ndarray], tuple[Any, np.ndarray]]
"""Given a stratum for each candidate that is wanted, returns candidates and the stratum of each."""

_COUNT_NAMES = ("n", "num_rows", "n_samples", "num_samples", "samples", "size", "count")


class Tournaments(Protocol):
    """For a model of related tables that must have its entities chosen before it has finished its own sampling."""

    ratio: float
    """The candidates to draw for each entity that is kept."""

    def keep(self, tables: Mapping[Any, Any], relationships: Any, root: Hashable, totals: Mapping[Any, int]) -> Any:
        """The tables with only their marked entities: `totals[root]` of them, with close to the other totals."""

    def deliver(self, tables: Mapping[Any, Any], relationships: Any) -> None:
        """Call this with the finished tables before anyone sees them. It raises if their mark would not be found."""


class Stream(Protocol):
    """Where an adapter's sampling methods get marked rows."""

    def rows(self, n: int, /, *args: Any, **options: Any) -> Any:
        """n marked, finished rows. The other arguments go to the adapter's `draw`."""

    def rows_for(self, strata: np.ndarray, draw: DrawFor, finish: Callable[[Any, np.ndarray], Any]) -> Any:
        """A marked row for each entry of `strata`, a code from 0 for each condition that rows must meet.

        Candidates compete within their stratum. Those that `draw` fails to give are not asked for again, so entries
        may go without a row. The result is `finish(rows, entries)`, where `entries` are the sorted positions of those
        that got one, and `rows` is None if none did. For a model of sequences, `draw` gives and `finish` takes
        `Entities`, which `read_sequences` makes.
        """

    def batches(self, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """The rows of `rows(n)` as a series of tables."""

    def during(self, sample: Callable[[Tournaments], Any]) -> Any:
        """The result of `sample`, which runs the model under the sampler's random seed and holds the tournaments."""

    def with_seed(self, seed: int) -> AbstractContextManager[Stream]:
        """A stream for one call that brings its own random seed. The same seed gives the same rows."""


class Adapter:
    """Connects one kind of model to the sampler. As it is, it serves any `sample(n)` or callable of n.

    Most subclasses override only `accepts` and `draw`. Register one in the entry-point group
    `rintaw_sampler.adapters`, or pass an instance to `WatermarkedSampler` in place of the model.
    Every registered adapter is imported for every model, so import heavy libraries inside methods.
    """

    forwarded: ClassVar[tuple[str, ...]] = ("fit",)
    """Attributes of the model that the sampler passes on. None of them may give access to unmarked rows."""

    sampling_methods: ClassVar[tuple[str, ...]] = ()
    """Methods of the adapter, written like `sample`, that stand in for the model's and show its signatures."""

    fast = True
    """Whether `draw` may take a faster route to the same distribution. Set from the sampler's `fast=`."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @classmethod
    def accepts(cls, model: object) -> bool:
        """Whether this adapter serves the model. Raise GeneratorError to refuse it with a reason."""
        return False

    @classmethod
    def load(cls, path: Path, device: str | None) -> object | None:
        """The model in a file or folder, for `rintaw sample`; None if the format is not this adapter's."""
        return None

    def draw(self, n: int, /, *args: Any, **options: Any) -> Any:
        """About n unmarked rows, in any supported container. Fewer or more will do; none, if the model has run dry."""
        return self._function()(n, *args, **options)

    def entities(self) -> dict[str, Any]:
        """For sequences or related tables, the sampler's `entity` or `relationships`. n then counts entities."""
        return {}

    def added_columns(self) -> Sequence[Hashable]:
        """Columns that are made independently of the model, such as keys. They are never scored."""
        return ()

    def finish(self, rows: Any) -> Any:
        """The kept rows as the caller gets them. Fill in `added_columns` here, and change no other cell."""
        return rows

    def seeded(self) -> AbstractContextManager[object]:
        """A context in which the model's randomness comes from the global generators of NumPy, torch and `random`.

        With `seed=`, and in a shard, the sampler seeds those for each `draw`, enters this, and restores them after.
        """
        return self._with_new_generators()

    @contextmanager
    def on_copy(self, *parts: str) -> Iterator[None]:
        """Inside, `self.model` is a shallow copy, which can be patched without another thread seeing it.

        The objects under attributes named in `parts` are copied too, at any depth. What the copies still have changed
        at the end, such as a random state that has moved on, is handed back to the model.
        """
        with working_copy(self.model, parts) as twin, swapped(self, model=twin):
            yield

    def start_at(self, first_row: int | None) -> None:
        """Rewind, and number rows from `first_row` so that shards share no key. None outside a shard."""

    def sample(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        """Answer `sampler.sample(...)`: read the model's own arguments, and return `stream.rows(n, ...)`."""
        if args:
            return stream.rows(*args, **options)
        for name in _COUNT_NAMES:
            if name in options:
                return stream.rows(options.pop(name), **options)
        for first in _parameters(self._function())[:1]:
            if first.name in options or isinstance(first.default, int):
                return stream.rows(options.pop(first.name, first.default), **options)
        raise InputError("Say how many rows to sample, as in sample(1000).")

    def batches(self, stream: Stream, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """Answer `sampler.iter_batches(...)`."""
        return stream.batches(n, *args, **options)

    @contextmanager
    def _with_new_generators(self) -> Iterator[None]:
        fresh = {name: new for name, value in attributes_of(self.model).items() if (new := _generator_like(value))}
        if not fresh:
            yield
            return
        with self.on_copy():
            attributes = attributes_of(self.model)  # not setattr, which a frozen dataclass refuses
            own = {name: attributes[name] for name in fresh}
            attributes.update(fresh)
            try:
                yield
            finally:
                attributes.update(own)

    def _function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(self.model, "sample", self.model)
        return function


def comes_from(model: object, *modules: str) -> bool:
    """Whether the model's class, or a base of it, is defined in or under one of these modules. Imports nothing."""
    prefixes = tuple(f"{module}." for module in modules)
    return any(f"{base.__module__}.".startswith(prefixes) for base in type(model).__mro__)


def missing_extra(path: Path, extra: str) -> InputError:
    """The error for a file whose library is not installed."""
    return InputError(f"Loading {path} needs the {extra} package. Install the extra rintaw-sampler[{extra}].")


def _generator_like(value: object) -> object | None:
    """A random generator of the value's kind, seeded from `random`. None if the value is no generator."""
    if isinstance(value, np.random.Generator):
        return np.random.default_rng(random.getrandbits(128))
    if isinstance(value, np.random.RandomState):
        return np.random.RandomState(np.random.MT19937(random.getrandbits(128)))
    if isinstance(value, torch.Generator):
        return torch.Generator(value.device).manual_seed(random.getrandbits(63))
    return random.Random(random.getrandbits(128)) if type(value) is random.Random else None


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(signature(function).parameters.values())
    except ValueError:
        return []
