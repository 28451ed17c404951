"""Reading a checkpoint's files without running anything that they hold."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from rintaw_sampler.adapter import InputError


class Unusable(Exception):
    """What is wrong with a file, as the rest of a sentence that starts with its path."""


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns any failure into a one-line error that names this file."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} is missing, and TabSyn cannot sample without it.") from None
    except Unusable as error:
        raise InputError(f"{path} {error}.") from None
    except KeyError as error:
        raise InputError(f"{path} has no entry {error}, so it is not the TabSyn file that belongs there.") from error
    except Exception as error:  # torch, NumPy and pickle raise a dozen kinds for a damaged file
        reason = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".") or type(error).__name__
        raise InputError(f"{path} is damaged or is not a TabSyn file: {reason}.") from error


def read_tensors(source: Path | IO[bytes]) -> Any:
    """What `torch.save` wrote, on the CPU, if it is made of tensors and plain values alone."""
    try:
        return torch.load(source, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise Unusable("is not a file of plain tensors; nothing in it was run") from None


def read_array(path: Path) -> np.ndarray:
    """A .npy file. An object array, which is a pickle, may hold text, numbers and booleans."""
    with path.open("rb") as stream:
        version = np.lib.format.read_magic(stream)
        header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(stream)
        if not dtype.hasobject:
            return np.asarray(np.load(path, mmap_mode="r" if np.prod(shape) else None))
        cells = _CellUnpickler(stream).load().state[-1]
    if not all(isinstance(cell, str | int | float | None) for cell in cells):
        raise Unusable("holds cells that are neither text, numbers nor booleans")
    return np.array(cells, dtype=object).reshape(shape)


class _Inert:
    """Stands in for an array or a dtype. NumPy's own constructors can be made to read arbitrary memory."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _scalar(dtype: _Inert, data: bytes) -> object:
    return np.frombuffer(data, np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1])).item() if data else ""


class _CellUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy", "ndarray" | "dtype") | ("numpy.core.multiarray", "_reconstruct"):
                return lambda *arguments: _Inert(*arguments)
            case "numpy.core.multiarray", "scalar":
                return lambda dtype, data: _scalar(dtype, data)
        raise Unusable(f"refers to {f'{module}.{name}'!r}, which an array of labels does not need; it was not run")
