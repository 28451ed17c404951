"""A trained screener, and its file: an .npz of weights that holds no rows and runs no code."""

import os
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..support.atomic import atomic_write
from .features import FEATURES
from .networks import STATISTICS, RowNetwork, TableNetwork

SHIPPED = Path(__file__).with_name("model.npz")
# One table network for each fold of the corpus's tables.
FOLDS = 5
# Standardised inputs are cut off here, so that a table unlike any in the corpus cannot get an extreme score.
LIMIT = 5


class Screener(nn.Module):
    centre: Tensor
    scale: Tensor
    calibration: Tensor  # slope and intercept, from the networks' mean logit to log odds
    threshold: Tensor  # the probability from which a table is called synthetic

    def __init__(self) -> None:
        super().__init__()
        self.rows = RowNetwork()
        self.tables = nn.ModuleList(TableNetwork() for _ in range(FOLDS))
        self.register_buffer("centre", torch.zeros(STATISTICS * len(FEATURES)))
        self.register_buffer("scale", torch.ones(STATISTICS * len(FEATURES)))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.register_buffer("threshold", torch.tensor(1.0))

    def standardise(self, summaries: Tensor) -> Tensor:
        return ((summaries - self.centre) / self.scale).clamp(-LIMIT, LIMIT)

    def log_odds(self, standardised: Tensor) -> Tensor:
        """For each of [blocks, columns, inputs], the log odds that it is synthetic, from even odds beforehand."""
        present = torch.ones(standardised.shape[:2], dtype=torch.bool)
        logits = torch.stack([network(standardised, present) for network in self.tables]).mean(0)
        return self.calibration[0] * logits + self.calibration[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            np.savez_compressed(file, **{name: tensor.numpy() for name, tensor in self.state_dict().items()})

    @classmethod
    def load(cls, path: str | os.PathLike[str] = SHIPPED) -> "Screener":
        with torch.random.fork_rng([]):  # Making layers draws random numbers, and the caller's stream must not move.
            screener = cls()
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                screener.load_state_dict({name: torch.from_numpy(arrays[name]) for name in arrays})
        except OSError as error:
            raise InputError(f"Cannot read the screening model {path}: {error.strerror or error}.") from None
        except (zipfile.BadZipFile, RuntimeError, TypeError, ValueError):
            raise InputError(f"{path} is not a screening model; make one with `rintaw screen-train`.") from None
        return screener.eval()
