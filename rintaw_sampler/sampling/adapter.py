"""What the sampler needs to know about a kind of model, and the registry of those kinds."""

import inspect
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ..errors import GeneratorError, InputError
from .randomness import lend_generators

if TYPE_CHECKING:
    from .stream import Stream

ENTRY_POINTS = "rintaw_sampler.adapters"
_COUNT_NAMES = ("n", "num_rows", "n_samples", "num_samples", "samples", "size", "count")
_WRITES_ROWS = re.compile(r"save|out(put)?_?(file|path|dir|folder)")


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
        return lend_generators(self.model)

    def start_at(self, first_row: int | None) -> None:
        """Rewind, and number rows from `first_row` so that shards share no key. None outside a shard."""

    def sample(self, stream: "Stream", /, *args: Any, **options: Any) -> Any:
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

    def _function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(self.model, "sample", self.model)
        return function


def comes_from(model: object, *modules: str) -> bool:
    """Whether the model's class, or a base of it, is defined in or under one of these modules. Imports nothing."""
    prefixes = tuple(f"{module}." for module in modules)
    return any(f"{base.__module__}.".startswith(prefixes) for base in type(model).__mro__)


def refuse_output_options(options: dict[str, Any]) -> None:
    """Raise if an option would make the model write its candidates, which are unmarked, to disk."""
    for name, value in options.items():
        if _WRITES_ROWS.match(name) and value:
            raise InputError(f"With {name}= the model would write unmarked rows. Save the returned rows instead.")


@cache
def registered() -> tuple[type[Adapter], ...]:
    """The installed adapters. Other packages' come first, so that they can specialise the ones shipped here."""
    from .libraries import BUILT_IN

    found = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda e: (e.module.startswith(ENTRY_POINTS), e.name)):
        try:
            adapter = entry.load()
            if not issubclass(adapter, Adapter):
                raise TypeError("it is not a subclass of Adapter")
        except Exception as error:  # one broken package must not stop every other model
            warnings.warn(f"The adapter {entry.value} is left out: {error}", stacklevel=2)
        else:
            found.append(adapter)
    return (*found, *BUILT_IN)


def adapter_for(model: object) -> Adapter:
    """The adapter that serves a model."""
    if isinstance(model, Adapter):
        return model
    if inspect.ismethod(model) and model == getattr(model.__self__, "sample", None):
        model = model.__self__
    for kind in registered():
        if kind.accepts(model):
            return kind(model)
    function = getattr(model, "sample", model)
    if isinstance(model, type) or not callable(function):
        what = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise GeneratorError(f"Cannot sample from {what}. Pass an object with a sample(n) method, or a function of n.")
    try:
        inspect.signature(function).bind_partial(1)
    except TypeError:
        raise GeneratorError("The model takes no row count by position. Wrap it, as in `lambda n: ...`.") from None
    except ValueError:
        pass  # compiled functions have no signature
    return Adapter(model)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []
