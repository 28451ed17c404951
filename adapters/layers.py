"""Running a trained network's layers: quickly, and in the precision of their weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

_ACTIVATIONS = {"none": nn.Identity(), "relu": nn.ReLU(inplace=True), "swish": nn.SiLU(inplace=True)}
_MIN_ONEDNN_ROWS = 128  # oneDNN prepares a kernel for each new shape, which fewer rows would not repay.


def dense(x: Tensor, weight: Tensor, bias: Tensor | None, then: Literal["none", "relu", "swish"] = "none") -> Tensor:
    """A linear layer on [rows, inputs], and its activation. Records no gradient on a CPU.

    There it calls oneDNN, which torch ships but does not use for float32 layers. It was twice as fast on an AMD EPYC.
    """
    if x.is_cpu and x.dtype == torch.float32 and len(x) >= _MIN_ONEDNN_ROWS and _has_onednn():
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], "")
    else:
        result = _ACTIVATIONS[then](functional.linear(x, weight, bias))
    return result


@contextmanager
def inference() -> Iterator[None]:
    """No gradients, and no autocast whatever the caller has set."""
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def _has_onednn() -> bool:
    return bool(torch.backends.mkldnn.enabled) and hasattr(torch.ops.mkldnn, "_linear_pointwise")
