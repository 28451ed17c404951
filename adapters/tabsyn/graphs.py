"""Replaying a function of one tensor as a CUDA graph, which launches all its kernels at once."""

from collections.abc import Callable

import torch
from torch import Tensor


class Graphed:
    """A function from [draws, rows, D] to [rows, D] whose rows do not interact, captured once for each power of two."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function = function
        self._captured: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def __call__(self, noise: Tensor) -> Tensor:
        draws, rows, width = noise.shape
        size = 1 << (rows - 1).bit_length()
        with torch.cuda.device(noise.device):
            if size not in self._captured:
                self._captured[size] = self._capture(noise.new_zeros(draws, size, width))
            graph, given, result = self._captured[size]
            given[:, :rows] = noise
            graph.replay()
            return result[:rows].clone()

    def _capture(self, given: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # Libraries set themselves up on first use, which a capture does not allow.
            self._function(given)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            result = self._function(given)
        return graph, given, result
