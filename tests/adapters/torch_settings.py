"""Settings of torch that a user may have made, each as a function from the model's device to a context."""

from contextlib import contextmanager

import torch


@contextmanager
def float64(_):
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


TORCH_SETTINGS = {
    "autocast": torch.autocast,
    "float64": float64,
    # A tensor made on "meta" has no values, so it cannot go unnoticed.
    "default device": lambda device: torch.device("meta" if device == "cpu" else device),
}
