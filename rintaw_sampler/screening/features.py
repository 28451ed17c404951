"""Describes a block of rows, cell by cell, in terms that mean the same in every table."""

import numpy as np
import torch

from . import relations
from .grid import Grid, Ints
from .marginals import CELL, COUNTS, DIGIT_PATTERNS, EDGES, HEAPS, describe_column

# A model file names the version that it was trained on. Raise it with a change in what `describe` or `summarise` gives.
VERSION = 3

# Rows are always seen among at most this many others, so that a feature means the same in tables of any length.
BLOCK_ROWS = 1000

# The words that name each family of signs in a screening's reasons.
REPEATS = "How often each value occurs"
LIMITS = "The shape of the tails and the pile-up at the limits"
HEAPING = "The way numbers heap on some values and skip others"
DIGITS = "The pattern of last digits and round numbers"
NEAREST = "What rows share with their nearest rows"
RULES = "How exactly one column's value fixes another's"
COMBINATIONS = "Which combinations of values occur and which never do"
FORMULAS = "How closely columns obey formulas and orderings"

FAMILIES = {
    REPEATS: COUNTS,
    LIMITS: EDGES,
    HEAPING: HEAPS,
    DIGITS: DIGIT_PATTERNS,
    NEAREST: (
        *("nearest", "nearest_ratio", "isolation", "chosen", "twin", "twin_surprise"),
        *("same_as_nearest", "same_as_near", "local_error"),
    ),
    RULES: (
        *("lift_most", "lift_least", "lift_mean", "lone_pair"),
        *("rule", "rule_exact", "rule_kept", "rule_broken", "ruling", "ruling_kept"),
        *("rule_misses", "rules", "echo_most", "echo_mean", "blank_rule", "blank_rule_exact"),
    ),
    COMBINATIONS: ("pair_least", "pair_most", "pair_mean", "information", "empty", "nearly_empty"),
    FORMULAS: (
        *("residual", "unexplained", "formula_error", "formula", "ordering", "ordering_broken"),
        *("product", "correlation_most", "correlation_mean", "monotone"),
    ),
}
FEATURES = (*(name for names in FAMILIES.values() for name in names), "rows", "width")


def describe(grid: Grid) -> torch.Tensor:
    """[columns, rows, features], for a grid of at most BLOCK_ROWS rows."""
    kinds = grid.is_category.tolist()
    columns = [describe_column(values, kind) for values, kind in zip(grid.values, kinds, strict=True)]
    scores = np.array([column.scores for column in columns])
    bins = np.array([relations.to_bins(column, kind) for column, kind in zip(columns, kinds, strict=True)])
    indicators = (bins[:, None] == np.arange(relations.BINS)[:, None]).astype(np.float32)
    found = relations.neighbours(grid, columns, scores, indicators)
    found |= relations.shared_values(columns) | relations.rare_pairs(indicators) | relations.formulas(grid, scores)
    found |= relations.blanks(grid) | relations.correlations(scores)
    found |= {"rows": np.log([grid.rows / BLOCK_ROWS]), "width": np.log([len(columns) / 10])}
    cells = np.empty((len(columns), len(FEATURES), grid.rows), np.float32)
    cells[:, : len(CELL)] = [column.features for column in columns]
    for name, feature in found.items():
        cells[:, FEATURES.index(name)] = feature
    return torch.from_numpy(cells).transpose(1, 2).contiguous()


def deal(identities: Ints) -> Ints:
    """[blocks, rows]: the rows, in a shuffle that their contents decide. The first block tops up the last."""
    order = np.random.default_rng(0).permutation(np.argsort(identities))
    return np.resize(order, (-(-len(order) // BLOCK_ROWS), min(len(order), BLOCK_ROWS)))
