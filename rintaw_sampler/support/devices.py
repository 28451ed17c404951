"""Where the work runs, and in pieces of what size."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..errors import InputError

Device = torch.device | str | None
CPU = torch.device("cpu")
_PACKAGE = __name__.split(".")[0]

# Elements in one piece of work: a CPU wants them in its cache, a GPU wants few launches.
_CPU_BLOCK = 1 << 19
_GPU_BLOCK = 1 << 25


def resolve(device: Device, table: object = None) -> torch.device:
    """The device asked for; else that of a tensor; else a GPU if there is one."""
    if device is None and isinstance(table, torch.Tensor) and table.device.type in ("cpu", "cuda"):
        return table.device
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        raise InputError(f"{device!r} is not a device. Use 'cpu' or 'cuda'.") from None
    if chosen.type != "cpu" and (chosen.type != "cuda" or (chosen.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"The device {chosen} is not available. Use 'cpu', or 'cuda' where there is a GPU.")
    return chosen


def blocks(count: int, width: int, device: torch.device) -> Iterator[slice]:
    """Slices that cover `count` items of `width` elements each."""
    step = max(1, (_CPU_BLOCK if device.type == "cpu" else _GPU_BLOCK) // max(1, width))
    return (slice(start, start + step) for start in range(0, count, step))


def sorted_rows(matrix: torch.Tensor) -> torch.Tensor:
    """Each row in ascending order. On a CPU, NumPy sorts ten times as fast as torch."""
    return torch.from_numpy(np.sort(matrix.numpy())) if matrix.is_cpu else matrix.sort().values


def take_rows(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """The entries at these positions of the last axis, which ascend. Indexing would be several times slower."""
    return table if len(rows) == table.shape[-1] else table.gather(-1, rows.expand(*table.shape[:-1], -1))


def moved(value: Any, device: torch.device) -> Any:
    """A copy of one of our objects with every tensor in it on the device."""
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if type(value) in (list, tuple):
        return type(value)(moved(member, device) for member in value)
    if type(value).__module__.startswith(_PACKAGE) and hasattr(value, "__dict__"):
        members = {name: moved(member, device) for name, member in vars(value).items()}
        vars(value := copy.copy(value)).update(members)
    return value
