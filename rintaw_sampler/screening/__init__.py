"""Screening with no key: an estimate of whether a table is synthetic."""

import os
from typing import TYPE_CHECKING

from .result import Screening

if TYPE_CHECKING:
    from .model import Screener

__all__ = ["Screening", "screen"]

# What imitates real tables for a corpus, and the training steps of the two neural ones.
GENERATORS = ("copula", "tvae", "ctgan", "mixture", "blend")
STEPS = 1200


def screen(table: object, *, model: "str | os.PathLike[str] | Screener | None" = None) -> Screening:
    """Estimates whether a table, or the file at a path, is synthetic. The result is no proof.

    model is a file from `rintaw screen-train`, to use in place of the shipped one.
    """
    from .scoring import score  # Here, so that importing the package does not import torch or pandas.

    return score(table, model)
