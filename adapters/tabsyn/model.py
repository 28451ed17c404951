"""A TabSyn checkpoint as a generator with `sample(n)`."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rintaw_sampler.adapter import Device, GeneratorError, InputError, resolve, whole_number

from ..layers import inference
from .checkpoint import Checkpoint, is_export, read_export
from .folder import locate, read_folder
from .networks import LATENT_SCALE, Denoiser, decode
from .solvers import Multistep, Original, Solver

# Rows solved at once: on a CPU few enough to stay in the cache, on a GPU enough to hide its launches.
CPU_CHUNK_ROWS = 1024
GPU_CHUNK_ROWS = 16_384
PRECISIONS = (torch.float32, torch.bfloat16, torch.float16)


class TabSyn:
    """Samples a trained TabSyn model. Make one with `TabSyn.load`.

    Like the original, it takes its noise from torch's global generator, so `torch.manual_seed` makes it repeatable.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: Device,
        solver: Solver,
        precision: torch.dtype,
        _unused: object = None,  # Stored pickles pass a fifth argument.
    ) -> None:
        self._requested_device = device  # A pickle keeps this, so that the default is chosen anew where it is loaded.
        self._checkpoint, self._precision = checkpoint, precision
        self.device = torch.device("mps") if _is_available_mps(device) else resolve(device)
        self._mean = checkpoint.latent_mean.to(self.device)
        if precision not in PRECISIONS:
            raise InputError(f"precision must be one of {', '.join(map(str, PRECISIONS))}, not {precision!r}.")
        self._decoder = {name: tensor.to(self.device) for name, tensor in checkpoint.decoder.items()}
        self._prepared: dict[Solver, Callable[[Tensor], Tensor]] = {}
        self.solver = _checked(solver)

    @classmethod
    def load(
        cls,
        root: str | os.PathLike[str],
        name: str | None = None,
        *,
        device: Device = None,
        solver: Solver | None = None,
        precision: torch.dtype = torch.float32,
        verify: bool = True,
    ) -> TabSyn:
        """Reads a checkpoint, and runs nothing that it holds.

        Args:
            root: TabSyn's project folder, which holds `tabsyn/` and `data/`; one data set's folder in it; or an export.
            name: the data set. It is needed only if the folder holds several.
            device: a CUDA GPU if there is one, unless given. "mps" is Apple's.
            solver: `Multistep()` unless given. `Original()` is TabSyn's own sampler.
            precision: of the denoiser's layers. The solver and the decoder stay in float32.
            verify: whether to check that the networks were trained on the latents and arrays beside them.
        """
        path = Path(root).expanduser()
        if is_export(path):
            checkpoint = read_export(path)
        elif path.is_dir():
            checkpoint = read_folder(*_choose(path, name), verify)
        else:
            problem = "is neither a TabSyn folder nor an export" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Give the folder that holds tabsyn/ and data/.")
        return cls(checkpoint, device, Multistep() if solver is None else solver, precision)

    def sample(self, n: int, *, solver: Solver | None = None) -> pd.DataFrame:
        """n rows: float32 numerical columns, and categorical ones that hold the training labels as objects."""
        n = whole_number(n, "The number of rows")
        solver = _checked(self.solver if solver is None else solver)
        chunk = CPU_CHUNK_ROWS if self.device.type == "cpu" else GPU_CHUNK_ROWS
        shapes = ((solver.draws, min(chunk, n - start), self._mean.numel()) for start in range(0, n, chunk))
        return self._table(n, (self._solve(solver, self._mean.new_empty(shape).normal_()) for shape in shapes))

    def latents(self, noise: Tensor | np.ndarray) -> Tensor:
        """The solver's result [rows, D] for given standard normal draws [solver.draws, rows, D]."""
        noise = torch.as_tensor(noise, dtype=torch.float32, device=self.device)
        if noise.ndim != 3 or noise.shape[::2] != (self.solver.draws, self._mean.numel()):
            wanted = f"[{self.solver.draws}, rows, {self._mean.numel()}]"
            raise InputError(f"{self.solver} needs noise of shape {wanted}, not {list(noise.shape)}.")
        return self._solve(self.solver, noise)

    def decode(self, latents: Tensor | np.ndarray) -> pd.DataFrame:
        """The rows that latents [rows, D] stand for."""
        latents = torch.as_tensor(latents, dtype=torch.float32, device=self.device)
        if latents.shape[1:] != (self._mean.numel(),):
            raise InputError(f"Latents must have shape [rows, {self._mean.numel()}], not {list(latents.shape)}.")
        return self._table(len(latents), torch.split(latents, CPU_CHUNK_ROWS))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes one file that `TabSyn.load` reads. It holds no training rows, but does hold labels and quantiles."""
        self._checkpoint.write(Path(path).expanduser())

    def __repr__(self) -> str:
        return f"TabSyn(columns={len(self._checkpoint.names)}, solver={self.solver}, device='{self.device}')"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._checkpoint, self._requested_device, self.solver, self._precision)

    @inference()
    def _solve(self, solver: Solver, noise: Tensor) -> Tensor:
        if solver not in self._prepared:
            network = Denoiser(self._checkpoint.denoiser, solver.levels(), self.device, self._precision)
            self._prepared[solver] = partial(solver.solve, network)
        return self._prepared[solver](noise)

    @inference()
    def _table(self, rows: int, chunks: Iterable[Tensor]) -> pd.DataFrame:
        scores = torch.empty(len(self._checkpoint.quantiles), rows, dtype=torch.float32, device="cpu")
        codes = torch.empty(len(self._checkpoint.labels), rows, dtype=torch.int32, device="cpu")
        done = 0
        for latents in chunks:
            if not latents.isfinite().all():
                raise GeneratorError(f"TabSyn's denoiser gave values that are not finite in {self._precision}.")
            score, logits = decode(self._decoder, LATENT_SCALE * latents.reshape(-1, *self._mean.shape) + self._mean)
            scores[:, done : done + len(latents)] = score.T
            for code, logit in zip(codes, logits, strict=True):
                code[done : done + len(latents)] = logit.argmax(1)
            done += len(latents)
        return self._checkpoint.table(scores.numpy(), codes.numpy())


def _is_available_mps(device: Device) -> bool:
    """Rows cannot be scored on Apple's GPU, which has no float64, but the networks can run there."""
    return str(device) in ("mps", "mps:0") and torch.backends.mps.is_available()


def _checked(solver: object) -> Solver:
    if not isinstance(solver, Original | Multistep):
        raise InputError(f"solver must be Multistep() or Original(), not {solver!r}.")
    return solver


def _choose(path: Path, name: str | None) -> tuple[Path, str]:
    root, names = locate(path)
    if name is not None:
        if names and name not in names and not (root / "data" / name).exists():
            raise InputError(f"{path} has no checkpoint named {name!r}. It has {', '.join(names)}.")
        return root, name
    if not names:
        raise InputError(f"{path} holds no TabSyn checkpoint: there is no tabsyn/ckpt/NAME/model.pt in it.")
    if len(names) > 1:
        example = root / "tabsyn/ckpt" / names[0]
        raise InputError(f"{path} holds several checkpoints ({', '.join(names)}). Give one's folder, as in {example}.")
    return root, names[0]
