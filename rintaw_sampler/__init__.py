"""Watermark the output of any tabular generator, and detect it later with the key alone."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import GeneratorError, InputError, RintawError, TooLittleVariety
from .key import Key

if TYPE_CHECKING:
    from .adapter import Adapter
    from .detection.detect import detect, trace
    from .detection.locating import locate
    from .detection.models import ModelDetection, detect_model, model_queries
    from .detection.result import Detection, Match
    from .detection.scanning import scan
    from .marking.select import select
    from .methods.layered import Layered
    from .methods.paper import Paper
    from .proof.bundle import write_bundle
    from .proof.commitment import commit
    from .proof.model_bundle import write_model_bundle
    from .proof.verification import Verification, verify
    from .record.ledger import deliveries
    from .record.released import released_rows
    from .sampling.sampler import WatermarkedSampler
    from .screening import Screening, screen

# These names load on first use, so that importing the package does not import torch or pandas.
_HOMES = {
    "Adapter": "adapter",
    "Detection": "detection.result",
    "Layered": "methods.layered",
    "Match": "detection.result",
    "ModelDetection": "detection.models",
    "Paper": "methods.paper",
    "Screening": "screening",
    "Verification": "proof.verification",
    "WatermarkedSampler": "sampling.sampler",
    "commit": "proof.commitment",
    "deliveries": "record.ledger",
    "detect": "detection.detect",
    "detect_model": "detection.models",
    "locate": "detection.locating",
    "model_queries": "detection.models",
    "released_rows": "record.released",
    "scan": "detection.scanning",
    "screen": "screening",
    "select": "marking.select",
    "trace": "detection.detect",
    "verify": "proof.verification",
    "write_bundle": "proof.bundle",
    "write_model_bundle": "proof.model_bundle",
}

__all__ = [
    "Adapter",
    "Detection",
    "GeneratorError",
    "InputError",
    "Key",
    "Layered",
    "Match",
    "ModelDetection",
    "Paper",
    "RintawError",
    "Screening",
    "TooLittleVariety",
    "Verification",
    "WatermarkedSampler",
    "commit",
    "deliveries",
    "detect",
    "detect_model",
    "locate",
    "model_queries",
    "released_rows",
    "scan",
    "screen",
    "select",
    "trace",
    "verify",
    "write_bundle",
    "write_model_bundle",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
