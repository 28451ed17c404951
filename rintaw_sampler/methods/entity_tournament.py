"""The tournament among entities. Each has one priority, made of its rows' scores, and meets others of its size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

LEVELS = np.linspace(0.2, 1.0, 9)  # the weights that an entity may give each of its tables
LEAST_NOISE = 0.05  # of a priority's variance; it keeps every entity's chance above 0
SIZE_CLASS = 48  # entities of about one size that compete together. More hold the sizes less exactly, and mark better.
CLOSE_CALLS, MOST_SWAPS = 128, 256  # bound the search for entities to swap, so that the tables have their exact sizes


@dataclass(frozen=True, eq=False)
class RowScores:
    """The rows of one table: each [rows]."""

    owners: np.ndarray
    scores: np.ndarray  # of variance 1
    most_weights: np.ndarray  # what the limit on distortion lets each row's score count for


def priorities(tables: Sequence[RowScores], count: int, random: np.random.Generator) -> np.ndarray:
    """A priority of variance 1 for each entity: the sum over its tables of Σ weight × score ÷ √rows, plus noise.

    An entity's tables get equal weights, as far as the limit allows. What one cannot bear goes to the others, and noise
    makes up the rest.
    """
    sizes = [np.bincount(table.owners, minlength=count).clip(min=1) for table in tables]

    def variances(level: float | np.ndarray) -> list[np.ndarray]:
        levels = np.broadcast_to(level, count)
        weights = (np.minimum(levels[table.owners], table.most_weights) for table in tables)
        return [np.bincount(t.owners, w**2, count) / n for t, w, n in zip(tables, weights, sizes, strict=True)]

    levels = np.full(count, LEVELS[-1])
    for level in LEVELS[-2::-1]:
        levels[sum(variances(level)) >= np.full(count, 1 - LEAST_NOISE)] = level

    total, variance = np.zeros(count), np.zeros(count)
    for table, size, expected in zip(tables, sizes, variances(levels), strict=True):
        weights = np.minimum(levels[table.owners], table.most_weights)
        centred = table.scores - weights @ table.scores / (weights.sum() or 1)
        sums = np.bincount(table.owners, weights * centred, count) / np.sqrt(size)
        total += sums / _excess_spread(sums, expected, size)
        variance += expected
    noise = (1 - variance).clip(min=LEAST_NOISE)
    result: np.ndarray = (total + np.sqrt(noise) * random.standard_normal(count)) / np.sqrt(variance + noise)
    return result


def _excess_spread(sums: np.ndarray, expected: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The rows of one entity share seeds, so their scores are correlated, and the sum of many spreads more widely."""
    correlation = max(0.0, float((sums**2 - expected).sum() / (expected @ (size - 1) or np.inf)))
    spread: np.ndarray = np.sqrt(1 + min(1.0, correlation) * (size - 1))
    return spread


def winners(
    priorities: np.ndarray, sizes: np.ndarray, strata: np.ndarray, places: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Which entities are kept, given their rows in each table: [entities] bool.

    Each stratum is cut into classes by size, which share its places in proportion.
    """
    shares = sizes / sizes.mean(0).clip(min=1e-9)
    order = np.lexsort((random.random(len(strata)), shares.sum(1), strata))
    members = np.bincount(strata, minlength=len(places))
    stratum = strata[order]
    position = np.arange(len(order)) - (members.cumsum() - members)[stratum]
    classes = pd.factorize(
        stratum * len(order) + position * np.maximum(members // SIZE_CLASS, 1)[stratum] // members[stratum]
    )[0]
    offset = random.integers(members.clip(min=1))[stratum]
    owed = np.diff([(at * places[stratum] + offset) // members[stratum] for at in (position, position + 1)], axis=0)[0]
    ranks = pd.Series(priorities[order]).groupby(classes).rank(method="first", ascending=False).to_numpy()
    kept = np.zeros(len(order), bool)
    kept[order] = ranks <= np.bincount(classes, owed)[classes]
    return kept


def with_totals(kept: np.ndarray, priorities: np.ndarray, sizes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The winners after a few swaps near the cut, which bring the rows of each table to its total, or close to it."""
    kept = kept.copy()
    for _ in range(MOST_SWAPS):
        if not (gap := totals - sizes[kept].sum(0)).any():
            break
        inside, outside = np.flatnonzero(kept), np.flatnonzero(~kept)
        inside = inside[np.argsort(priorities[inside])[:CLOSE_CALLS]]
        outside = outside[np.argsort(-priorities[outside])[:CLOSE_CALLS]]
        gains = np.abs(gap).sum() - np.abs(gap + sizes[inside, None] - sizes[outside]).sum(2)
        if gains.max(initial=0) <= 0:
            break
        costs = (priorities[inside, None] - priorities[outside]).clip(min=0) + 0.1
        leaves, enters = np.unravel_index((gains / costs).argmax(), gains.shape)
        kept[inside[leaves]], kept[outside[enters]] = False, True
    return kept
