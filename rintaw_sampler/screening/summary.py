"""Sums up a table, column by column, for the networks that judge it as a whole."""

import numpy as np
import torch

from . import features
from .agreement import KEYS, LOOKUPS, SHAPES, TWINS, pair_statistics, standardised
from .features import BLOCK_ROWS, FEATURES, deal, describe
from .grid import Grid
from .marginals import normal_scores
from .spacing import ENDS, REPEATS, SPACING, column_statistics

# A longer table is judged by a sample of this many rows. Repeats show better in more rows, and training takes longer.
SAMPLE_ROWS = 5 * BLOCK_ROWS

_STATISTICS = {
    features.REPEATS: REPEATS,
    features.LIMITS: ENDS,
    features.HEAPING: SPACING,
    features.NEAREST: TWINS,
    features.RULES: LOOKUPS,
    features.COMBINATIONS: KEYS,
    features.FORMULAS: SHAPES,
}
STATISTICS = (*(name for names in _STATISTICS.values() for name in names), "length")
# A summary holds each feature's mean down the column, then its deviation, and then the statistics.
INPUTS = (*FEATURES, *FEATURES, *STATISTICS)
# The places in a summary of each family of signs.
FAMILIES = {
    words: [at for at, name in enumerate(INPUTS) if name in (*names, *_STATISTICS.get(words, ()))]
    for words, names in features.FAMILIES.items()
}


def summarise(grid: Grid) -> torch.Tensor:
    """[columns, inputs], for a grid of at least MIN_ROWS rows. It does not depend on their order."""
    blocks = deal(grid.identities())[: SAMPLE_ROWS // BLOCK_ROWS]
    moments = torch.stack([_moments(describe(grid.take(rows))) for rows in blocks]).mean(0)
    return torch.cat([moments, statistics(grid.take(blocks.ravel()[: grid.rows]))], 1)


def _moments(cells: torch.Tensor) -> torch.Tensor:
    mean = cells.mean(1)
    return torch.cat([mean, (cells - mean[:, None]).square().mean(1).sqrt()], 1)  # `std` takes ten times as long.


def statistics(grid: Grid) -> torch.Tensor:
    """[columns, statistics], for rows in random order. A statistic that a column has no use for is 0."""
    found = np.zeros((len(STATISTICS), len(grid.names)), np.float32)
    codes, scores = np.empty(grid.values.shape, np.intp), np.empty(grid.values.shape)
    for column, values in enumerate(grid.values):
        levels, codes[column], counts = np.unique(values, return_inverse=True, return_counts=True)
        scores[column] = normal_scores(levels, counts)[codes[column]]
        for name, value in column_statistics(levels, counts, grid.is_category[column]).items():
            found[STATISTICS.index(name), column] = value
    for name, value in pair_statistics(codes, standardised(scores)).items():
        found[STATISTICS.index(name)] = value
    found[STATISTICS.index("length")] = np.log(grid.rows / BLOCK_ROWS)
    return torch.from_numpy(found.T)
