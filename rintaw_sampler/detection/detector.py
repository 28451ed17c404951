"""The one detector. `detect`, `trace`, `locate`, `scan`, bundles, the cluster and the marker's check all use it."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Self

from ..files.sources import is_stream
from ..support.devices import CPU, Device, on_cpu_if_full
from .config import DetectConfig
from .result import Detection
from .search import Reader, Search
from .verdict import verdict


class Detector(DetectConfig):
    """Tests tables. A source is whatever `detect` takes, or the samples of a table that has been read."""

    def detect(self, source: object, without: Sequence[Hashable] = (), read: Reader | None = None) -> Detection:
        """The verdict on a source, less the columns named in `without`. `read` may read its tables elsewhere."""
        # A pipe cannot be read a second time, so it is not tried on a GPU that may be full.
        is_pipe = isinstance(source, str | os.PathLike) and is_stream(os.fspath(source))
        first_device = CPU if is_pipe else self.device
        return on_cpu_if_full(lambda device: verdict(Search(self.on(device), source, without, read)), first_device)

    def p_value(self, source: object, without: Sequence[Hashable] = (), stop_below: float = 0.0) -> float:
        """The p-value that `detect` would give, or the first that is below `stop_below`."""
        return Search(self, source, without).p_value(stop_below)

    def on(self, device: Device) -> Self:
        """The same detector on another device."""
        return self if device == self.device else replace(self, device=device)
