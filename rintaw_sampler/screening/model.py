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
from .features import VERSION
from .networks import RowNetwork, TableNetwork, against_real
from .summary import INPUTS

SHIPPED = Path(__file__).with_name("model.npz")
# The corpus's sources are divided into folds. Each has a table network, which learns from the other folds.
FOLDS = 5
# Standardised inputs are cut off here, so that a table unlike any in the corpus cannot get an extreme score.
LIMIT = 5


class Screener(nn.Module):
    centre: Tensor
    scale: Tensor
    calibration: Tensor  # slope and intercept, from the networks' logit to log odds
    real_logits: Tensor  # [forms, real tables], by the network of each table's own fold; NaN where it has no such form
    real_folds: Tensor  # [real tables]
    features_version: Tensor

    def __init__(self, forms: int = 0, real_tables: int = 0) -> None:
        super().__init__()
        self.rows = RowNetwork()
        self.tables = nn.ModuleList(TableNetwork() for _ in range(FOLDS))
        self.register_buffer("centre", torch.zeros(len(INPUTS)))
        self.register_buffer("scale", torch.ones(len(INPUTS)))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.register_buffer("real_logits", torch.zeros(forms, real_tables))
        self.register_buffer("real_folds", torch.zeros(real_tables))
        self.register_buffer("features_version", torch.tensor(float(VERSION)))

    def standardise(self, summaries: Tensor) -> Tensor:
        return ((summaries - self.centre) / self.scale).clamp(-LIMIT, LIMIT)

    def logits(self, standardised: Tensor) -> Tensor:
        """Takes [tables, columns, inputs]. Gives [tables, folds]: how synthetic each fold's network finds a table."""
        present = torch.ones(standardised.shape[:2], dtype=torch.bool)
        return torch.stack([against_real(network(standardised, present)[0]) for network in self.tables], 1)

    def log_odds(self, logits: Tensor) -> Tensor:
        """From [..., folds] logits, the log odds that a table is synthetic, from even odds beforehand."""
        return self.calibration[0] * logits.mean(-1) + self.calibration[1]

    def p_value(self, logits: Tensor) -> float:
        """The cross-conformal p-value of a table's [folds] logits, in the form of real table that gives the highest.

        It is the share of real tables that score as high, counting this one among them. Each is held against this
        table by the network that never saw its source.
        """
        higher = (self.real_logits >= logits[self.real_folds.long()]).sum(1).tolist()
        tables = self.real_logits.isfinite().sum(1).tolist()
        return max((1 + int(count)) / (1 + int(total)) for count, total in zip(higher, tables, strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            np.savez_compressed(file, **{name: tensor.numpy() for name, tensor in self.state_dict().items()})

    @classmethod
    @torch.inference_mode(False)  # The reasons need gradients, whatever mode the caller is in.
    def load(cls, path: str | os.PathLike[str] = SHIPPED) -> Screener:
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                state = {name: torch.from_numpy(arrays[name]) for name in arrays}
            if "calibration" in state and (version := int(state.get("features_version", 1))) != VERSION:
                raise InputError(
                    f"The screening model {path} reads features of version {version}, and this release computes "
                    f"version {VERSION}. Train it again on its corpus with `rintaw screen-train`."
                )
            with torch.random.fork_rng([]):  # Making layers draws random numbers; the caller's stream must not move.
                screener = cls(*state["real_logits"].shape)
            screener.load_state_dict(state)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read the screening model {path}: {error.strerror or error}.") from None
        except zipfile.BadZipFile, KeyError, RuntimeError, TypeError, ValueError:
            raise InputError(f"{path} is not a screening model; make one with `rintaw screen-train`.") from None
        return screener.eval()


@cache
def shipped() -> Screener:
    return Screener.load()
