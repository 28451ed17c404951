"""Where the work runs, and in pieces of what size."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ..errors import InputError

Device = torch.device | str | None
CPU = torch.device("cpu")
_PACKAGE = __name__.split(".")[0]

# Elements in one piece of work: a CPU wants them in its cache, a GPU wants few launches.
_CPU_BLOCK = 1 << 19
_GPU_BLOCK = 1 << 27
PLANNED_ROWS = 512  # products in bfloat16 take their rows in multiples of this


def resolve(device: Device, table: object = None) -> torch.device:
    """The device asked for; else that of a tensor; else a GPU if there is one that this process can use."""
    if device is None and isinstance(table, torch.Tensor) and table.device.type in ("cpu", "cuda"):
        return table.device
    if device is None:
        return torch.device("cuda" if not _is_forked_from_cuda() and torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError, TypeError:
        raise InputError(f"{device!r} is not a device. Use 'cpu' or 'cuda'.") from None
    if chosen.type != "cpu" and (chosen.type != "cuda" or (chosen.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"The device {chosen} is not available. Use 'cpu', or 'cuda' where there is a GPU.")
    if chosen.type == "cuda" and _is_forked_from_cuda():
        raise InputError("CUDA cannot be used in a forked process. Use 'cpu', or start the process with 'spawn'.")
    return chosen


def _is_forked_from_cuda() -> bool:
    """In a child of a process that has used CUDA, torch still reports the GPU, and then fails on first use."""
    return bool(torch.cuda._is_in_bad_fork())


def on_cpu_if_full[Result](work: Callable[[Device], Result], device: Device) -> Result:
    """Does the work on the device, and again on the CPU if the GPU runs out of memory. It must be safe to repeat."""
    with suppress(torch.OutOfMemoryError):  # Leaving this block frees the tensors that the traceback holds.
        return work(device)
    return work(CPU)


def blocks(count: int, width: int, device: torch.device) -> Iterator[slice]:
    """Slices that cover `count` items of `width` elements each."""
    step = _items_in_block(width, device)
    return (slice(start, start + step) for start in range(0, count, step))


def _items_in_block(width: int, device: torch.device) -> int:
    return max(1, (_CPU_BLOCK if device.type == "cpu" else _GPU_BLOCK) // max(1, width))


def sort_rows(matrix: torch.Tensor) -> torch.Tensor:
    """Puts each row in ascending order, in place. On a CPU, NumPy sorts ten times as fast as torch."""
    if not matrix.is_cpu:
        return matrix.copy_(matrix.sort().values)
    matrix.numpy().sort()
    return matrix


def permutation(count: int, random: np.random.Generator, device: torch.device) -> torch.Tensor:
    """The numbers below `count` in random order. A GPU would spend most of its time waiting for NumPy's shuffle."""
    if device.type == "cpu":
        return torch.from_numpy(random.permutation(count))
    return torch.randperm(count, generator=seeded_generator(random, device), device=device)


def seeded_generator(random: np.random.Generator, device: torch.device) -> torch.Generator:
    """A new generator for torch, seeded from NumPy's."""
    return torch.Generator(device).manual_seed(int(random.integers(2**63)))


def product_type(rows: int, device: torch.device) -> torch.dtype:
    """The type for matrix products over so many rows, where three digits are enough.

    A CPU that has instructions for bfloat16 multiplies it four times as fast, once it has planned for the shapes.
    It suits no sum over rows, whose rounding would differ with the number of threads.
    """
    is_quicker = device.type == "cpu" and rows >= PLANNED_ROWS and _has_bfloat16()
    return torch.bfloat16 if is_quicker else torch.float32


def _has_bfloat16() -> bool:
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return bool(has_instructions() and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)  # type: ignore[no-untyped-call]


def padded_blocks(table: torch.Tensor, width: int, dtype: torch.dtype) -> Iterator[torch.Tensor]:
    """Copies of parts of the last axis, as `blocks` cuts it. Zeros fill out the last, so that few shapes occur."""
    rows, step = table.shape[-1], _items_in_block(width, table.device)
    grain = 1 if dtype == torch.float32 else min(step, PLANNED_ROWS)
    step -= step % grain
    for start in range(0, rows, step):
        part = table[..., start : start + step]
        block = table.new_empty((*part.shape[:-1], -(-part.shape[-1] // grain) * grain), dtype=dtype)
        block[..., : part.shape[-1]], block[..., part.shape[-1] :] = part, 0
        yield block


def take_rows(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """The entries at these positions of the last axis, which ascend. Indexing would be several times slower."""
    return table if len(rows) == table.shape[-1] else table.gather(-1, rows.expand(*table.shape[:-1], -1))


def moved(value: Any, device: torch.device) -> Any:
    """A copy of one of our objects with every tensor in it on the device, but for parts that say `stays_on_cpu`."""
    if getattr(value, "stays_on_cpu", False):
        return value
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if type(value) in (list, tuple):
        return type(value)(moved(member, device) for member in value)
    if type(value).__module__.startswith(_PACKAGE) and hasattr(value, "__dict__"):
        members = {name: moved(member, device) for name, member in vars(value).items()}
        vars(value := copy.copy(value)).update(members)
    return value
