"""Steps: each row of a sequence, read together with the rows before it.

A long sequence of coarse rows has no rare combination within a row, but it has many across rows. The steps form a
table of their own, which is marked and tested like any other. Its columns have other labels, and so other signs.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .cells import Column

STEP_ROWS = 8  # a row and the seven before it
MOST_COLUMNS = 8  # a wider table has no steps


def previous_rows(sequences: np.ndarray) -> np.ndarray:
    """Given each row's sequence, the position of the row before it there, or -1. A further -1 ends the array."""
    order = np.argsort(sequences, kind="stable")
    follows = sequences[order[1:]] == sequences[order[:-1]]
    previous = np.full(len(sequences) + 1, -1)
    previous[order[1:][follows]] = order[:-1][follows]
    return previous


def steps(
    table: pd.DataFrame, columns: Sequence[Column], previous: np.ndarray, rows: np.ndarray
) -> tuple[pd.DataFrame, list[Column]]:
    """The steps that end at these rows, and their columns. Before the start of a sequence, cells are missing."""
    contents: list[pd.Series] = []
    lagged: list[Column] = []
    for lag in range(STEP_ROWS):
        for column in columns:
            lagged.append(Column(column.name, f"{column.label}@{lag}", len(lagged)))
            contents.append(table.iloc[rows, column.place].reset_index(drop=True))
            if (rows < 0).any():
                contents[-1] = contents[-1][rows >= 0].reindex(range(len(rows)))
        rows = previous[rows]
    return pd.concat(contents, axis=1), lagged
