"""The adapter for the ctgan package's CTGAN and TVAE."""

import zipfile
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from rintaw_sampler.errors import GeneratorError
from rintaw_sampler.sampling.adapter import Adapter, comes_from
from rintaw_sampler.sampling.loading import missing_extra
from rintaw_sampler.sampling.randomness import GLOBAL_STATE, swapped

from .fast import accelerated


class CTGANAdapter(Adapter):
    """Conditions go to the model unchanged, and each has its own reserve."""

    forwarded = ("fit", "set_device", "set_random_state", "loss_values")

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "ctgan.synthesizers")

    @classmethod
    def load(cls, path: Path, device: str | None) -> object | None:
        if not _holds_ctgan(path):
            return None
        if find_spec("ctgan") is None:
            raise missing_extra(path, "ctgan")
        model: object = torch.load(path, map_location="cpu", weights_only=False)
        if device is not None:
            model.set_device(torch.device(device))  # type: ignore[attr-defined]
        return model

    def draw(self, n: int, /, *args: Any, **options: Any) -> Any:
        if getattr(self.model, "_transformer", getattr(self.model, "transformer", None)) is None:
            raise GeneratorError(f"This {type(self.model).__name__} has not been fitted. Call fit first.")
        with GLOBAL_STATE, accelerated(self.model) if self.fast else nullcontext():
            return self.model.sample(n, *args, **options)

    def seeded(self) -> AbstractContextManager[object]:
        return swapped(self.model, random_states=None)


def _holds_ctgan(path: Path) -> bool:
    """Whether a file is one that ctgan's `save` wrote, judged without unpickling it."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(b"ctgan." in archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl"))
