"""Which candidates were kept. That depends on the signs, so nothing that a p-value rests on may import this module."""

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files.sources import PathLike
from ..tables.containers import concat
from .folder import KEPT, Part, Record


def kept_flags(part: Part) -> np.ndarray:
    """Whether each of a part's candidates was kept."""
    return np.asarray(part._read([KEPT])[KEPT])


def released_rows(record: PathLike, table: str = "") -> pd.DataFrame:
    """The rows that a record shows to have been kept, indexed by recipient. `table` names one of several."""
    if not (parts := [part for part in Record(record).parts if part.facts.table == table]):
        raise InputError(f"The record holds no rows{f' of a table {table!r}' if table else ''}.")
    frames = [part.candidates(np.flatnonzero(kept_flags(part))) for part in parts]
    recipients = np.repeat(np.array([part.facts.recipient for part in parts], object), list(map(len, frames)))
    return concat(frames).set_axis(pd.Index(recipients, name="recipient"))
