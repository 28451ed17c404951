"""A sampler's settings, checked once. They hold nothing secret, and are saved with it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError


@dataclass(frozen=True)
class Settings:
    """The arguments of `WatermarkedSampler`, which describes them."""

    method: Any
    device: Any
    batch_size: int | None
    ignore: tuple[Hashable, ...]
    recipient: str | None
    seed: int | None
    progress: bool | None


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """The value as an int, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise InputError(f"{name} must be a whole number, not a {type(value).__name__}.")
    if value < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    return int(value)
