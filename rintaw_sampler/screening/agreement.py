"""Statistics of whole columns beside each other, mostly from the cells in which pairs of rows agree.

Real rows keep keys and lookup rules exactly, and when they repeat a rare value they repeat much else. Generated rows
collide in keys, keep rules nearly, and repeat each column's values on their own.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .grid import Floats, Ints, Statistics
from .spacing import contrast

KEYS = ("key", "key_exact", "key_surely", "key_of_three", "key_of_three_exact", "variety")
LOOKUPS = tuple(f"{name}_{how}" for name in ("fixes", "fixed", "fixed_by_two") for how in ("exactly", "nearly"))
TWINS = (
    *("copies", "copies_curve", "copies_to_near", "lone_difference", "near_copies"),
    *("tied_equal", "tied_equal_most", "tied_close_most", "tied_twins", "tied_spread", "tied_noise"),
    *("next_equal", "next_close", "next_close_most"),
)
SHAPES = ("partial_usual", "partial_second", "curvature", "residual_tails", "shared_outliers")
# At most this many pairs of rows are compared, which is all of those in 1,000 rows.
PAIRS = 500_000
# A value that at most this many rows hold is rare.
RARE = 5
# Rows this far apart in a column's order are still alike in it, but share no donor or cluster.
APART = 12


def pair_statistics(codes: Ints, scores: Floats) -> Statistics:
    """Takes [columns, rows] of codes that rise with the value, and of standardised normal scores, in random order."""
    patterns, pairs = _patterns(codes)
    chance = (pairs @ patterns + 1) / (pairs.sum() + 2)
    found = _keys_and_lookups(_triples(patterns, pairs), chance) | _copies(patterns, pairs, chance) | _shapes(scores)
    small = codes.astype(np.int16), scores.astype(np.float32)  # for speed
    by_column = [_tied_and_next(column, *small, chance) for column in range(len(codes))]
    return found | {name: np.array([column[name] for column in by_column]) for name in by_column[0]}


def _patterns(codes: Ints) -> tuple[Floats, Floats]:
    """[patterns, columns] of 1 where two rows agree, and how many pairs of rows show each pattern."""
    width, rows = codes.shape
    bits = np.zeros((min(PAIRS // rows, (rows - 1) // 2), rows), np.uint32)
    for column in codes[::-1].astype(np.int16):
        bits += bits
        bits += sliding_window_view(np.tile(column, 2), rows)[1 : len(bits) + 1] == column
    packed, pairs = np.unique(bits, return_counts=True)
    return (packed[:, None] >> np.arange(width, dtype=np.uint32) & 1).astype(np.float32), pairs.astype(np.float32)


def _triples(patterns: Floats, pairs: Floats) -> Floats:
    """[j, k, l]: how many pairs of rows agree in all three columns."""
    triples = np.empty((patterns.shape[1],) * 3)
    for j in range(len(triples)):
        agreeing = np.flatnonzero(patterns[:, j])
        later = patterns[agreeing, j:]
        triples[j, j:, j:] = triples[j:, j, j:] = triples[j:, j:, j] = (later * pairs[agreeing, None]).T @ later
    return triples


def _keys_and_lookups(triples: Floats, chance: Floats) -> Statistics:
    at, apart = np.arange(len(chance)), 1 - np.eye(len(chance))
    distinct = apart[:, :, None] * apart[:, None] * apart
    doubles = triples[at, at]
    singles = doubles[at, at, None]
    expected = singles * chance
    # The fewest collisions in three columns that any one of them, or independence, would explain.
    explained = doubles[:, :, None] * np.minimum(doubles[:, None] / (singles[:, None] + 1e-9), chance)
    explained = np.minimum(explained, np.minimum(explained.transpose(1, 0, 2), explained.transpose(2, 1, 0)))
    # Pairs that agree in column j and not in k break the rule that j fixes k.
    broken, broken_by_two = singles - doubles, doubles[:, :, None] - triples
    rule, rate = contrast(singles - expected, broken, 2) * apart, broken / (singles + 1e-9)
    rule_of_two = contrast(doubles[:, :, None] * np.minimum(rate[:, None], rate), broken_by_two, 2) * distinct
    deviation = (doubles - expected) / np.sqrt(expected * np.outer(1 - chance, 1 - chance) + 1)
    found: Statistics = {
        "key": (contrast(doubles, expected, 3) * apart).min(1),
        "key_exact": (np.log1p(expected) * (doubles == 0) * apart).max(1),
        "key_surely": np.arcsinh((deviation * apart).min(1)),
        "key_of_three": (contrast(triples, explained, 3) * distinct).min((1, 2)),
        "key_of_three_exact": (np.log1p(explained) * (triples == 0) * distinct).max((1, 2)),
    }
    for how, is_kept in (("exactly", True), ("nearly", False)):
        chosen = rule * ((broken == 0) == is_kept)
        found |= {f"fixes_{how}": chosen.max(1), f"fixed_{how}": chosen.max(0)}
        found[f"fixed_by_two_{how}"] = (rule_of_two * ((broken_by_two == 0) == is_kept)).max((0, 1))
    return found


def _copies(patterns: Floats, pairs: Floats, chance: Floats) -> Statistics:
    """Pairs of rows that are equal, against those that differ in one cell or two."""
    differences = (1 - patterns).sum(1)
    none, one, two = (pairs[differences == count].sum() for count in range(3))
    odds, surprise = (1 - chance) / chance, -np.log(chance)
    # For independent columns, none × two / one² is this.
    curve = (1 - (odds**2).sum() / odds.sum() ** 2) / 2
    return {
        "variety": np.log(surprise.sum()),
        "copies": np.log1p(none),
        "copies_curve": contrast(none, one**2 / (two + 1) * curve, 2),
        "copies_to_near": contrast(none, one + two),
        "lone_difference": contrast((pairs * (differences == 1)) @ (1 - patterns), none * odds.clip(max=1000), 2),
        "near_copies": np.log1p(pairs[patterns @ surprise > 0.8 * surprise.sum()].sum() / 10),
    }


def _tied_and_next(column: int, codes: NDArray[np.int16], scores: NDArray[np.float32], chance: Floats) -> Statistics:
    """Compares rows that share a rare value of one column with rows whose values there are next to each other."""
    order, others = np.argsort(codes[column], kind="stable"), np.arange(len(codes)) != column
    own, codes, scores = codes[column, order], codes[others].take(order, 1), scores[others].take(order, 1)
    chance, is_next = chance[others], own[1:] != own[:-1]
    is_tied = ~is_next & (np.bincount(own)[own[1:]] <= RARE)
    equal = (codes[:, 1:] == codes[:, :-1]).astype(np.float32)
    distance = np.abs(np.diff(scores)).clip(max=1)
    far = np.abs(scores[:, APART:] - scores[:, :-APART]).clip(max=1).mean(1)

    def mean(values: NDArray[np.floating], chosen: NDArray[np.bool_], prior: Floats | float) -> Floats:
        return np.asarray((values @ chosen.astype(np.float32) + 8 * prior) / (chosen.sum() + 8))

    next_equal, next_distance = mean(equal, is_next, chance), mean(distance, is_next, far)
    excess = (mean(equal, is_tied, next_equal) - next_equal) / (1.05 - next_equal)
    closeness = contrast(next_distance, far, 0.02)
    likeness = np.log(chance) @ equal / np.log(chance).sum()
    spread = mean((likeness - mean(likeness, is_next, 0.0)) ** 2, is_next, 0.0)
    return {
        "tied_equal": excess.mean(),
        "tied_equal_most": excess.max(),
        "tied_close_most": contrast(mean(distance, is_tied, next_distance), next_distance, 0.03).min(),
        "tied_twins": mean(1.0 * (likeness > 0.7), is_tied, 0.0),
        "tied_spread": contrast(mean((likeness - mean(likeness, is_tied, 0.0)) ** 2, is_tied, spread), spread, 1e-3),
        "tied_noise": _noise(scores, np.flatnonzero(np.append(True, is_next))),
        "next_equal": (next_equal - chance).mean(),
        "next_close": closeness.mean(),
        "next_close_most": closeness.min(),
    }


def _noise(scores: NDArray[np.float32], starts: Ints) -> float:
    """How far other columns' means jump from one value to the next, against what their spread within values allows."""
    sizes, freedom = np.diff(starts, append=scores.shape[1]), scores.shape[1] - len(starts)
    if len(starts) < 9 or freedom < 20:
        return 0.0
    means = np.add.reduceat(scores, starts, axis=1) / sizes
    within = ((scores**2).sum(1) - means**2 @ sizes).clip(0) / freedom
    jumps = np.diff(means, 2) ** 2 / np.convolve(1 / sizes, [1, 4, 1], "valid")
    return float(contrast(jumps.mean(1), within, 0.02).max())


def _shapes(scores: Floats) -> Statistics:
    """How far the columns' dependence is from that of a Gaussian copula, and how much of it is only noise."""
    width, rows = scores.shape

    def others(matrix: Floats) -> Floats:
        return matrix[~np.eye(width, dtype=bool)].reshape(width, -1)

    correlation = scores @ scores.T / rows
    precision = np.linalg.inv(correlation + 1e-3 * np.eye(width))
    partial = np.sort(others(rows * precision**2 / np.outer(precision.diagonal(), precision.diagonal())))
    values, vectors = np.linalg.eigh(correlation)
    white = standardised(vectors / np.sqrt(values + 0.02) @ vectors.T @ scores)
    squares, sizes = scores**2 - 1, standardised(np.abs(white))
    return {
        "partial_usual": np.log(np.median(partial, axis=1) + 0.1),
        "partial_second": np.log(partial[:, -2:][:, 0] + 0.1),
        "curvature": np.log1p(others((white @ squares.T) ** 2 / (white**2 @ squares.T**2 + 1e-3)).mean(1)),
        "residual_tails": contrast((standardised(precision @ scores) ** 4).mean(1), (scores**4).mean(1), 0.01),
        "shared_outliers": 5 * others(sizes @ sizes.T / rows).mean(1),
    }


def standardised(values: Floats) -> Floats:
    """Each row with mean 0 and variance 1. A constant becomes 0."""
    return np.asarray((values - values.mean(1, keepdims=True)) / (values.std(1, keepdims=True) + 1e-6))
