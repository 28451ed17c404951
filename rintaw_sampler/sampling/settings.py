"""A sampler's settings. They hold nothing secret, and are saved with it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Settings:
    """The arguments of `WatermarkedSampler`, which describes them."""

    method: Any = None
    device: Any = None
    batch_size: int | None = None
    ignore: tuple[Hashable, ...] = ()
    stratify: tuple[Hashable, ...] = ()
    recipient: str | None = None
    seed: int | None = None
    progress: bool | None = None
    record: str | None = None
    entity: Any = None
    relationships: Any = None  # as plain values
