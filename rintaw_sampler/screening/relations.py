"""What each cell gives away beside other columns and other rows: rules, rare pairs, residuals and neighbours."""

import numpy as np
from numpy.typing import NDArray

from .grid import Floats, Grid, Ints
from .marginals import Column

# A row's position takes this many bits of a sort key, beside two codes of the same size.
ROW_BITS = 10
BINS = 8
NEIGHBOURS = 12
CLOSEST = 4
# Rounds of reweighting that let a formula emerge when only some of the rows obey it.
ROUNDS = 5
# A value that at most this many other rows share is rare.
RARE = 3

Features = dict[str, Floats | NDArray[np.float32]]  # each broadcasts to [columns, rows]


def shared_values(columns: list[Column]) -> Features:
    """How often rows that agree in one column agree in another, as they always do under a lookup rule."""
    codes = np.array([column.codes for column in columns], np.uint32)
    width, rows = codes.shape
    peers = np.array([column.counts[column.codes] - 1 for column in columns], np.float32)
    first, second = np.triu_indices(width, 1)
    both = np.zeros((width, width, rows), np.float32)  # [j, k, i]: other rows that equal row i in columns j and k
    both[first, second] = both[second, first] = _repeats(codes[first] << ROW_BITS | codes[second])
    chance = peers / (rows - 1)
    expected = chance[:, None] * peers[None]
    apart = ~np.eye(width, dtype=bool)
    lift = np.log((both + 0.3) / (expected + 0.3)) * apart[:, :, None]
    # The share of column j's disagreements that knowing column k removes. 1 is an exact rule.
    weight = 1 / np.maximum(peers, 1)
    misses = np.einsum("jki,ki->jk", peers[None] - both, weight)
    usual = (1 - chance) @ (peers > 0).T.astype(np.float32)
    rule = (usual - misses) / (usual + 10) * apart
    at, source, target = np.arange(width), rule.argmax(1), rule.argmax(0)
    is_rare = (peers > 0) & (peers <= RARE)
    # Whether the few rows that share a rare value in column k share their other values too.
    echo = (np.einsum("jki,ki->jk", both - expected, weight * is_rare) * apart) / (is_rare.sum(1) + 5)
    return {
        "lift_most": lift.max(1) / 2,
        "lift_least": lift.min(1) / 2,
        "lift_mean": lift.mean(1),
        "lone_pair": np.log1p((expected * (both == 0) * apart[:, :, None]).max(1)) / 2,
        "rule": rule[at, source, None],
        "rule_exact": -np.log((misses + 0.5) / (usual + 0.5))[at, source, None] / 4,
        "rule_kept": (both[at, source] + chance) / (peers[source] + 1) - chance,
        "rule_broken": (peers[source] - both[at, source]) / (peers[source] + 1) * rule[at, source, None],
        "ruling": rule[target, at, None],
        "ruling_kept": (both[target, at] + chance[target]) / (peers + 1) - chance[target],
        "rule_misses": (np.log1p(misses) * rule)[at, source, None] / 3,
        "rules": np.log1p(((misses < 0.5) * rule.clip(0)).sum(1, keepdims=True)),
        "echo_most": echo.max(0)[:, None],
        "echo_mean": 3 * echo.mean(0)[:, None],
    }


def _repeats(keys: NDArray[np.integer]) -> NDArray[np.float32]:
    """For keys of shape [lists, rows], how many others in the same list are equal to each."""
    lists, rows = keys.shape
    packed = np.sort(keys << ROW_BITS | np.arange(rows, dtype=np.uint32), axis=1)
    is_start = np.ones((lists, rows), bool)
    is_start[:, 1:] = packed[:, 1:] >> ROW_BITS != packed[:, :-1] >> ROW_BITS
    lengths = np.diff(np.flatnonzero(is_start), append=is_start.size)
    repeats = np.empty(lists * rows, np.float32)
    places = (packed & (2**ROW_BITS - 1)) + np.arange(lists)[:, None] * rows
    repeats[places.ravel()] = np.repeat(lengths - 1, lengths)
    return repeats.reshape(lists, rows)


def to_bins(column: Column, is_category: bool) -> Ints:
    """The commonest categories, or ranges that hold equal numbers of rows."""
    if is_category or len(column.counts) <= BINS:
        bins = np.argsort(np.argsort(-column.counts, kind="stable")).clip(max=BINS - 1)
    else:
        bins = (np.cumsum(column.counts) - column.counts // 2 - 1) * BINS // len(column.codes)
    return np.asarray(bins[column.codes], np.intp)


def rare_pairs(indicators: NDArray[np.float32]) -> Features:
    """How likely each pair of bins is, and how much of the joint table stays empty. Takes [columns, BINS, rows]."""
    width, _, rows = indicators.shape
    flat = indicators.reshape(-1, rows)
    joint, totals = flat @ flat.T, flat.sum(1)
    expected = np.outer(totals, totals) / rows
    apart = np.kron(1 - np.eye(width, dtype=np.float32), np.ones((BINS, BINS), np.float32))
    lift = np.log((np.maximum(joint - 1, 0) + 0.5) / (expected + 0.5)) * apart
    cells = (indicators.argmax(1) + BINS * np.arange(width)[:, None]).astype(np.int32)
    lifts = lift.ravel().take(cells[:, None] * len(flat) + cells[None])

    def strongest(mass: NDArray[np.float32]) -> Floats:
        return np.asarray((mass * apart).reshape(width, BINS, width, BINS).sum((1, 3)).max(1)[:, None] / rows)

    return {
        "pair_least": lifts.min(1) / 2,
        "pair_most": lifts.max(1),
        "pair_mean": lifts.mean(1) * 3,
        "information": np.sqrt(strongest(joint * lift).clip(0)),
        "empty": np.sqrt(strongest(expected * (joint == 0) * (expected > 3))),
        "nearly_empty": np.sqrt(strongest(expected * (joint > 0) * (joint < expected / 5))),
    }


def blanks(grid: Grid) -> Features:
    """How exactly a column is missing or zero in the same rows as another, as after a question that was skipped."""
    blank = (np.nan_to_num(grid.values) == 0).astype(np.float32)
    shared, totals = blank @ blank.T, blank.sum(1)
    # The rows that are blank in column j and not in k, against as many as chance would give.
    exceptions, by_chance = totals[:, None] - shared, np.outer(totals, 1 - totals / grid.rows)
    tightness = np.log((by_chance + 1) / (exceptions + 1))
    np.fill_diagonal(tightness, 0)
    return {
        "blank_rule": np.maximum(tightness.max(0), tightness.max(1))[:, None] / 3,
        "blank_rule_exact": np.maximum(*((tightness * (exceptions == 0)).max(axis) for axis in (0, 1)))[:, None] / 3,
    }


def correlations(scores: Floats) -> Features:
    """How strongly each column's ranks follow the others', from as little as chance gives to exactly."""
    centred = scores - scores.mean(1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30
    squares = (centred @ centred.T) ** 2
    np.fill_diagonal(squares, 0)
    evidence = np.log1p(squares * scores.shape[1])
    return {
        "correlation_most": evidence.max(1, keepdims=True) / 3,
        "correlation_mean": evidence.sum(1, keepdims=True) / (len(scores) - 1) / 2,
        "monotone": np.log(1 + 1e-6 - squares.max(1, keepdims=True)) / 5,
    }


def formulas(grid: Grid, scores: Floats) -> Features:
    """Residuals of each column on the others, in ranks and as they stand, and orderings such as start <= end."""
    filled = np.nan_to_num(grid.values)
    residual = _residuals(scores, np.ones(grid.rows))
    weights = np.ones(grid.rows)
    for _ in range(ROUNDS):
        error = np.abs(_residuals(filled, weights))
        typical = np.quantile(error, 0.3, axis=1, keepdims=True) + 1e-5
        # Only columns of many values can lead: a mostly constant column is fitted by its constant.
        best = (typical[:, 0] / (np.abs(scores).clip(max=0.3).mean(1) + 1e-9) ** 8).argmin()
        weights = 1 / (1 + (error[best] / typical[best] / 2) ** 2)
    is_positive = filled > 0
    logarithms = np.log(np.where(is_positive, filled, 1))
    # Rows with a zero in a mostly positive column obey no product, and are left out of the fit.
    is_fitted = is_positive[is_positive.mean(1) > 0.8].all(0)
    product = np.median(np.abs(_residuals(logarithms, is_fitted + 1e-6)), axis=1, keepdims=True)
    is_number = ~grid.is_category
    above = (grid.values[:, None] > grid.values[None]) & (is_number[:, None] & is_number[None])[:, :, None]
    ordered = np.sort(grid.values, axis=1)[:, ::4]
    # How often column j would exceed column k if the two were unrelated.
    unrelated = (ordered[:, None] > ordered[None][:, :, np.random.default_rng(0).permutation(ordered.shape[1])]).mean(2)
    tightness = np.log((unrelated + 0.004) / (above.mean(2) + 0.004)) * (is_number[:, None] & is_number[None])
    np.fill_diagonal(tightness, 0)
    return {
        "residual": np.log(np.abs(residual) + 0.03) / 2,
        "unexplained": np.log(residual.std(1, keepdims=True) + 0.01) / 2,
        "formula_error": np.log(error + 1e-4) / 4,
        "formula": np.log(typical + 1e-4) / 4,
        "product": np.log(product + 1e-4) / 4 * is_number[:, None],
        "ordering": np.maximum(tightness.max(1), tightness.max(0))[:, None] / 3,
        "ordering_broken": (above * tightness[:, :, None].astype(np.float32)).max(1) / 2,
    }


def _residuals(values: Floats, weights: Floats) -> Floats:
    """Each column less its weighted linear fit on all others, in standard deviations."""
    centred = values - np.average(values, axis=1, weights=weights)[:, None]
    centred /= centred.std(1, keepdims=True) + 1e-30
    precision = np.linalg.inv((centred * weights) @ centred.T / weights.sum() + 1e-9 * np.eye(len(values)))
    return np.asarray(precision @ centred / np.diag(precision)[:, None])


def neighbours(grid: Grid, columns: list[Column], scores: Floats, indicators: NDArray[np.float32]) -> Features:
    """How close each row's nearest rows are and what they share with it."""
    points = np.vstack([scores[~grid.is_category], indicators[grid.is_category].reshape(-1, grid.rows)])
    points = points.astype(np.float32)
    norms = (points**2).sum(0)
    squares = points.T @ (-2 * points)
    squares += norms
    squares += norms[:, None] + 0.01
    np.fill_diagonal(squares, np.inf)
    # Positive floats sort as their bits do, so one partition of integers gives distances and rows, with ties settled.
    packed = squares.view(np.int32)
    packed &= -(2**ROW_BITS)
    packed |= np.arange(grid.rows, dtype=np.int32)
    packed.partition(NEIGHBOURS, axis=1)
    nearest = np.sort(packed[:, :NEIGHBOURS], axis=1)
    near, distance = (nearest & (2**ROW_BITS - 1)).astype(np.intp), np.log(nearest.view(np.float32)) / 2
    codes = np.array([column.codes for column in columns], np.int16)
    chance = np.array([column.counts[column.codes] for column in columns], np.float32) / grid.rows
    same = codes[:, near.T] == codes[:, None]
    matched = np.einsum("jki,ji->ki", same.astype(np.float32), -np.log(chance))
    local = scores[:, near.T[:CLOSEST]].mean(1)
    return {
        "nearest": distance[:, 0] / 2,
        "nearest_ratio": (distance[:, 0] - distance[:, -1]) / 2,
        "isolation": distance.mean(1) - np.median(distance.mean(1)),
        "chosen": np.log1p(np.bincount(near.ravel(), minlength=grid.rows)) / 2 - 1,
        "twin": matched.max(0) / (1e-6 - np.log(chance).sum(0)),
        "twin_surprise": np.log1p(matched.max(0)) / 2,
        "same_as_nearest": same[:, 0] - chance,
        "same_as_near": same.mean(1) - chance,
        "local_error": np.log(np.abs(scores - local) + 0.05) / 2,
    }
