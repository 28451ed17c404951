"""A sampler's settings, checked once. They hold nothing secret, and are saved with it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any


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
