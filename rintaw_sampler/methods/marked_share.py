"""Estimates what share of a table's rows are marked, without knowing how strongly they were.

The mean seed score is the same for a few strongly marked rows as for many weakly marked ones. Its skew is not: a
tournament cuts off the lower tail. If a share s of the rows were chosen by a score that has a correlation r with ours,
the mean of the k-th Hermite polynomial of our score is s·rᵏ times a known constant, which gives both s and r.
"""

import math

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.seeds import ColumnGroups
from ..format.signs import CHANNELS, PERSONAL
from .evidence import Evidence, MarkedShare
from .frequencies import repeats_rows
from .seed_layer import SeedScores

MOST_ROWS, SURVEY_ROWS = 1 << 17, 1 << 13
SHARED_ROWS = 0.05  # the most other rows that may share a row's seed, on average: the errors take rows as independent
FEWEST_GROUPS = 6.0  # a score made of fewer is too far from normal
MODEL_ERROR = 0.12  # relative; it covers rows that are marked unevenly, and tournaments of pairs
LEAST_Z = 5.0  # of the mean score
MISFIT = 11.0  # a chi-squared past which no share explains the scores
WITHIN_95 = 4.6  # of chi-squared above its least; a little over 3.84, since the errors are only roughly normal
WIDEST = 6.0  # an interval whose ends are further apart than this ratio tells nothing


def marked_share(rows: KeyedCells, groups: ColumnGroups, seeds: Evidence, candidates: float) -> MarkedShare | None:
    """The estimate from a table's distinct rows, or None if it cannot be told."""
    if repeats_rows(rows):
        return None
    rows = rows.take(slice(MOST_ROWS))
    channels = torch.ones(CHANNELS, dtype=torch.float32, device=rows.device)
    channels[:PERSONAL] = float(seeds.z() >= seeds.z(PERSONAL))  # a recipient's copy has other signs there
    scorer = SeedScores(rows.take(slice(SURVEY_ROWS)), groups, channels, SHARED_ROWS / len(rows))
    scores, chances = scorer.of(rows)
    terms = next(scorer.terms(rows))[1].square()
    if (terms.sum(0).square() / terms.square().sum(0)).nan_to_num(0).median() < FEWEST_GROUPS:
        return None
    return _solve(
        scores.double(), 1 + len(rows) * float(chances.mean()) + len(rows) / groups.BUCKETS / len(terms), candidates
    )


def _solve(scores: Tensor, inflation: float, candidates: float) -> MarkedShare | None:
    """Fits the first three Hermite moments on a grid of shares and correlations."""
    seen = torch.stack([scores, scores**2 - 1, scores**3 - 3 * scores]).mean(1).cpu().numpy()
    variances = np.array([inflation, 2, 6]) / len(scores)
    if seen[0] < LEAST_Z * math.sqrt(variances[0]):
        return None
    cut = -float(ndtri(1 / candidates))
    constants = candidates * math.exp(-(cut**2) / 2) / math.sqrt(2 * math.pi) * np.array([1, cut, cut**2 - 1])
    shares, correlations = np.geomspace(1e-3, 1, 700), np.linspace(0.05, 1, 96)
    expected = shares[:, None, None] * correlations[:, None] ** np.arange(1, 4) * constants
    errors = variances + (MODEL_ERROR * seen[0] * np.array([0.25, 1, 1]) * correlations[:, None] ** [0, 1, 2]) ** 2
    misfit = ((expected - seen) ** 2 / errors).sum(2).min(1)
    low, high = shares[misfit <= misfit.min() + WITHIN_95][[0, -1]]
    if misfit.min() > MISFIT or high > WIDEST * low:
        return None
    return MarkedShare(float(shares[misfit.argmin()]), float(low), float(high))
