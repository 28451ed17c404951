"""A k-d tree of the candidates, for tables too large to compare each row with each candidate.

Distance only approximates a match's score. It does so well for noise and rounding, and badly for refilled cells. So
`Matcher.with_tree` first tries the tree on rows whose best candidates are known.
"""

import numpy as np
import scipy  # which imports its slow submodules only when they are used
from scipy.special import softmax

# The tree has this many of the most informative columns. With more, a query visits most of the tree.
MAX_DIMENSIONS = 12
# A query may miss a candidate that is up to 1 + this times nearer than the last one it finds. Exact ones are slower.
APPROXIMATION = 1.0


class Tree:
    """Each column's bins lie on an axis whose unit is about the distance that the column's cells have moved."""

    def __init__(self, tables: dict[int, np.ndarray], codes: np.ndarray) -> None:
        """Indexes the candidates.

        Args:
            tables: some rows' score for each bin, [rows, bins], by the column's place in `codes`. The best come first.
            codes: the bin of each candidate's cells: [candidates, all columns].
        """
        columns = list(tables)[:MAX_DIMENSIONS]
        self._axes = {place: _axis(tables[place], codes[:, place]) for place in columns}
        points = np.stack([axis[codes[:, place]] for place, axis in self._axes.items()], 1)
        self._tree = scipy.spatial.KDTree(points, balanced_tree=False)

    def nearest(self, tables: dict[int, np.ndarray], count: int) -> np.ndarray:
        """The `count` candidates nearest to each row's best bins: [rows, count]."""
        # A missing cell scores all bins alike. The search from the end gives it the last, which is for missing cells.
        points = [axis[::-1][tables[place][:, ::-1].argmax(1)] for place, axis in self._axes.items()]
        ranks = range(1, min(count, self._tree.n) + 1)
        found: np.ndarray = self._tree.query(np.stack(points, 1), ranks, eps=APPROXIMATION)[1]
        return found


def _axis(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each bin's coordinate. A bin is as wide as the mean posterior probability that its own rows give it."""
    counts = np.bincount(codes, minlength=table.shape[1])
    posteriors = softmax(table + np.log(counts + 1), axis=1)
    widths = (posteriors**2).sum(0) / posteriors.sum(0).clip(min=np.finfo(float).tiny)
    coordinates: np.ndarray = widths.cumsum() - widths / 2
    return coordinates
