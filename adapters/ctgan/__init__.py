"""The adapter for the ctgan package's CTGAN and TVAE."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from rintaw_sampler.adapter import GLOBAL_STATE, Adapter, GeneratorError, comes_from, missing_extra, swapped

from .fast import accelerated


class CTGANAdapter(Adapter):
    """Conditions go to the model unchanged."""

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
        with GLOBAL_STATE, self.on_copy(), accelerated(self.model) if self.fast else nullcontext():
            return self.model.sample(n, *args, **options)

    @contextmanager
    def seeded(self) -> Iterator[None]:
        with self.on_copy(), swapped(self.model, random_states=None):
            yield


def _holds_ctgan(path: Path) -> bool:
    """Whether a file is one that ctgan's `save` wrote, judged without unpickling it."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(b"ctgan." in archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl"))
