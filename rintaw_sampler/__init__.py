"""Watermark the output of any tabular generator, and detect it later with the key alone."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import GeneratorError, InputError, RintawError, TooLittleVariety
from .key import Key

if TYPE_CHECKING:
    from .adapter import Adapter
    from .detection.detect import detect, trace
    from .detection.result import Detection, Match
    from .marking.select import select
    from .methods.layered import Layered
    from .methods.paper import Paper
    from .sampling.sampler import WatermarkedSampler
    from .screening import Screening, screen

# These names load on first use, so that importing the package does not import torch or pandas.
_HOMES = {
    "Adapter": "adapter",
    "Detection": "detection.result",
    "Layered": "methods.layered",
    "Match": "detection.result",
    "Paper": "methods.paper",
    "Screening": "screening",
    "WatermarkedSampler": "sampling.sampler",
    "detect": "detection.detect",
    "screen": "screening",
    "select": "marking.select",
    "trace": "detection.detect",
}

__all__ = [
    "Adapter",
    "Detection",
    "GeneratorError",
    "InputError",
    "Key",
    "Layered",
    "Match",
    "Paper",
    "RintawError",
    "Screening",
    "TooLittleVariety",
    "WatermarkedSampler",
    "detect",
    "screen",
    "select",
    "trace",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
