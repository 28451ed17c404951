"""Screening with no key: an estimate of whether a table is synthetic."""

from __future__ import annotations  # `inspect.signature` would otherwise look up Screener, which loads late.

import os
from typing import TYPE_CHECKING

from ..errors import refusing_key_text
from .result import Screening

if TYPE_CHECKING:
    import pandas as pd

    from .model import Screener

__all__ = ["Screening", "screen"]

# What imitates real tables for a corpus, and the training steps of the two neural ones.
GENERATORS = ("copula", "tvae", "ctgan", "mixture", "blend")
STEPS = 1200


@refusing_key_text
def screen(
    table: object, *, reference: object = None, model: str | os.PathLike[str] | Screener | None = None
) -> Screening:
    """Looks for signs that a table, or the file at a path, is synthetic. The result is no proof.

    reference holds real rows of the same kind, as a table or a path. With it, the result says whether the table
    differs from them, as synthetic rows do, and as real rows of another population do too.
    model is a file from `rintaw screen-train`, to use in place of the shipped one.
    """
    # Here, so that importing the package does not import torch or pandas.
    from ..files import read_table
    from ..tables.containers import as_frame
    from .model import Screener, shipped
    from .scoring import score

    def frame(rows: object) -> pd.DataFrame:
        return read_table(rows) if isinstance(rows, str | os.PathLike) else as_frame(rows)

    screener = shipped() if model is None else model if isinstance(model, Screener) else Screener.load(model)
    if reference is None:
        return score(frame(table), screener)
    from .comparing import compare

    return compare(frame(table), frame(reference), screener)
