"""A two-sample statistic for generators that draw from the real values, whose rows look real one at a time.

Two such rows may share a donor, and so a rare value or most of their cells. So the table has more twins than the
reference. If the generator was fitted on the reference, twins also lie on opposite sides. That must not count, since
it is as true of the odd and the even rows of a real time series.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .agreement import standardised
from .grid import Floats, Grid, Ints

# A value that at most this many other rows hold may owe its repeats to a shared donor.
FEW = 3
# The pairs of rows that agree most count as twins: so many pairs for each row.
TWINS = 0.6
# Rows that are compared with all others at once. Memory grows with this.
CHUNK = 500


def twin_statistic(grid: Grid, rows: Ints, divisions: NDArray[np.float32]) -> Floats:
    """For each of [divisions, len(rows)] of 1 on the table's side, the table's excess of repeats, twins and copies.

    The grid holds distinct rows, and `rows` says which of them each tested row is. Equal rows are no twins, and count
    as copies only within a side, so that a reference may overlap the table.
    """
    distinct, rows, totals = np.unique(rows, return_inverse=True, return_counts=True)
    codes = np.array([np.unique(values, return_inverse=True)[1] for values in grid.values[:, distinct]])
    peers = np.array([np.bincount(column)[column] - 1 for column in codes])
    repeats = ((peers > 0) & (peers <= FEW)).sum(0) - (peers == 0).sum(0)
    by_row = np.array([repeats, _twins(codes, peers) @ totals], np.float32)[:, rows]

    copied, share = np.flatnonzero(totals > 1), float(divisions[0].mean())
    ours = sparse.csr_array((np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))))[copied] @ divisions.T
    theirs = totals[copied, None] - ours
    copies = ours * (ours - 1) / share**2 - theirs * (theirs - 1) / (1 - share) ** 2
    signs = np.vstack([by_row @ divisions.T, (totals[copied] - 1.0) ** -2 @ copies])
    return np.asarray(np.linalg.norm(standardised(signs).clip(0), axis=0))


def _twins(codes: Ints, peers: Ints) -> sparse.csr_array:
    """[rows, rows]: the pairs whose equal cells are the largest share of what is surprising in their rows."""
    rows = codes.shape[1]
    surprise = np.log(rows / (peers + 1)).astype(np.float32)
    scale, chunks = (surprise.sum(0) + 1e-6) ** -0.5, []
    for chunk in np.array_split(np.arange(rows), -(-rows // CHUNK)):
        likeness = np.zeros((len(chunk), rows), np.float32)
        for column, weights in zip(codes.astype(np.int16), surprise, strict=True):
            likeness += (column[chunk, None] == column) * weights
        likeness *= scale[chunk, None] * scale
        likeness[np.arange(len(chunk)), chunk] = 0
        cut_off = np.sort(likeness, axis=None)[-1 - int(TWINS * len(chunk))]
        chunks.append(sparse.csr_array(likeness > cut_off, dtype=np.float32))
    pairs = sparse.vstack(chunks, format="csr")
    pairs = pairs + pairs.T
    # A row with many twins lies in a crowd, where each says less.
    damping = (pairs @ np.ones(rows, np.float32)).clip(1) ** -0.25
    return sparse.csr_array(pairs * damping * damping[:, None])
