"""A trained screener, and its file: an .npz of weights that holds no rows and runs no code."""

import os
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..support.atomic import atomic_write
from .features import FEATURES, VERSION
from .networks import STATISTICS, RowNetwork, TableNetwork

SHIPPED = Path(__file__).with_name("model.npz")
# Table networks, which differ only in their random seeds. Their mean is steadier than any one.
MEMBERS = 5
# Standardised inputs are cut off here, so that a table unlike any in the corpus cannot get an extreme score.
LIMIT = 5


class Screener(nn.Module):
    centre: Tensor
    scale: Tensor
    calibration: Tensor  # slope and intercept, from the networks' mean logit to log odds
    real_scores: Tensor  # the log odds of real tables that the networks were not trained on
    features_version: Tensor

    def __init__(self, real_tables: int = 0) -> None:
        super().__init__()
        self.rows = RowNetwork()
        self.tables = nn.ModuleList(TableNetwork() for _ in range(MEMBERS))
        self.register_buffer("centre", torch.zeros(STATISTICS * len(FEATURES)))
        self.register_buffer("scale", torch.ones(STATISTICS * len(FEATURES)))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.register_buffer("real_scores", torch.zeros(real_tables))
        self.register_buffer("features_version", torch.tensor(float(VERSION)))

    def standardise(self, summaries: Tensor) -> Tensor:
        return ((summaries - self.centre) / self.scale).clamp(-LIMIT, LIMIT)

    def log_odds(self, standardised: Tensor) -> Tensor:
        """For each of [blocks, columns, inputs], the log odds that it is synthetic, from even odds beforehand."""
        present = torch.ones(standardised.shape[:2], dtype=torch.bool)
        logits = torch.stack([network(standardised, present)[0] for network in self.tables])
        synthetic = (logits[..., 1:].logsumexp(-1) - logits[..., 0]).mean(0)
        return self.calibration[0] * synthetic + self.calibration[1]

    def p_value(self, log_odds: float) -> float:
        """The conformal p-value: the share of real tables that score as high, counting this one among them."""
        return (1 + int((self.real_scores >= log_odds).sum())) / (1 + len(self.real_scores))

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            np.savez_compressed(file, **{name: tensor.numpy() for name, tensor in self.state_dict().items()})

    @classmethod
    @torch.inference_mode(False)  # The reasons need gradients, whatever mode the caller is in.
    def load(cls, path: str | os.PathLike[str] = SHIPPED) -> "Screener":
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                state = {name: torch.from_numpy(arrays[name]) for name in arrays}
            if "calibration" in state and (version := int(state.get("features_version", 1))) != VERSION:
                raise InputError(
                    f"The screening model {path} reads features of version {version}, and this release computes "
                    f"version {VERSION}. Train it again on its corpus with `rintaw screen-train`."
                )
            with torch.random.fork_rng([]):  # Making layers draws random numbers; the caller's stream must not move.
                screener = cls(len(state["real_scores"]))
            screener.load_state_dict(state)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read the screening model {path}: {error.strerror or error}.") from None
        except (zipfile.BadZipFile, KeyError, RuntimeError, TypeError, ValueError):
            raise InputError(f"{path} is not a screening model; make one with `rintaw screen-train`.") from None
        return screener.eval()


@cache
def shipped() -> Screener:
    return Screener.load()
