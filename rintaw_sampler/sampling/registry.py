"""Finding the adapter that serves a model."""

import copy
import inspect
import warnings
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple

from ..adapter import Adapter
from ..errors import GeneratorError
from ..support.signatures import signature
from .libraries import BUILT_IN

ENTRY_POINTS = "rintaw_sampler.adapters"


class Registry(NamedTuple):
    adapters: tuple[type[Adapter], ...]
    faults: tuple[str, ...]  # a sentence for each adapter that could not be imported


@cache
def registered() -> Registry:
    """The installed adapters. Other packages' come first, so that they can specialise the ones shipped here."""
    found, faults = [], []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda e: (e.module.startswith(ENTRY_POINTS), e.name)):
        try:
            adapter = entry.load()
            if not issubclass(adapter, Adapter):
                raise TypeError("it is not a subclass of Adapter")
            found.append(adapter)
        except Exception as error:  # one broken package must not stop the models that other adapters serve
            faults.append(f"The adapter {entry.value} is left out: {error}.")
            warnings.warn(faults[-1], stacklevel=2)
    return Registry((*found, *BUILT_IN), tuple(faults))


def adapter_for(model: object, *, fast: bool = True) -> Adapter:
    """A new adapter for a model, or a copy of one that is given."""
    adapter = copy.copy(model) if isinstance(model, Adapter) else _new_adapter(model)
    adapter.fast = fast
    return adapter


def _new_adapter(model: object) -> Adapter:
    if inspect.ismethod(model) and model == getattr(model.__self__, "sample", None):
        model = model.__self__
    for kind in registered().adapters:
        if kind.accepts(model):
            return kind(model)
    # Only an adapter knows which models are its own, and without it they could get wrong keys or broken sequences.
    if registered().faults and not inspect.isfunction(model):
        raise GeneratorError(
            f"{' '.join(registered().faults)} This {type(model).__name__} may need it, so repair or remove its package."
            " If the model needs no adapter, pass Adapter(model) in its place."
        )
    function = getattr(model, "sample", model)
    if isinstance(model, type) or not callable(function):
        what = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise GeneratorError(f"Cannot sample from {what}. Pass an object with a sample(n) method, or a function of n.")
    try:
        with suppress(ValueError):  # compiled functions have no signature
            signature(function).bind_partial(1)
    except TypeError:
        raise GeneratorError("The model takes no row count by position. Wrap it, as in `lambda n: ...`.") from None
    return Adapter(model)
