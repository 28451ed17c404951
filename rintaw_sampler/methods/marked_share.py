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
from ..format.polarity import NO_POLARITY, polarity_signs, polarity_table
from ..format.signs import CHANNELS, PERSONAL
from ..support.devices import CPU
from .distortion import tournament_shift
from .evidence import Evidence, MarkedShare
from .frequencies import repeats_rows
from .polarity_search import polarity_scores
from .seed_layer import ChannelSigns, SeedScores, SeedWeights, steady_groups
from .variety import MatchChances

MOST_ROWS, PROBED_ROWS = 1 << 17, 2048
SHARED_ROWS = 0.1  # the most other rows that may share a row's seed, on average: the errors take rows as independent
LOWER_CHANCES = (1e-6, 1e-7)  # are tried in turn, as a marker of a large release would have used them, ...
ENOUGH_OF_BEST = 0.75  # ... until the scores have this much of the best test's z
FEWEST_GROUPS = 4.0  # a score made of fewer is too far from normal
# A marker's score has a correlation of about 0.6 with ours, and less after lost or added columns and cells.
LEAST_CORRELATION, USUAL_CORRELATION, CORRELATION_SPREAD = 0.2, 0.62, 0.15
MODEL_ERRORS = np.array([0.03, 0.12, 0.15])  # relative; they cover rows marked unevenly, and tournaments of pairs
LEAST_Z = 4.0  # of the mean score
CROSS_TALK = 0.05  # The other polarities' scores may be off by this much of the best one's.
MISFIT = 11.0  # a chi-squared past which no share explains the scores
WITHIN_95 = 5.0  # of chi-squared above its least; over 3.84, since the errors are only roughly normal


def marked_share(
    rows: KeyedCells, chances: MatchChances, flipping: list[Evidence], steady: Evidence | None, candidates: float
) -> MarkedShare | None:
    """The estimate from a table's distinct rows and its tests of seeds, or None if it cannot be told.

    `steady` is the evidence of the steady seeds, in the format version that has them and polarities.
    """
    # A recipient's copy has other signs before the common channels.
    z, start, polarity = max(_best_seed_test(flipping, steady, start) for start in (0, PERSONAL))
    if repeats_rows(rows) or z < LEAST_Z:
        return None
    wanted_z = ENOUGH_OF_BEST * z * math.sqrt(min(1, MOST_ROWS / len(rows)))
    rows = rows.take(slice(MOST_ROWS))
    channels = (torch.arange(CHANNELS, device=rows.device) >= start).float()
    flips = torch.zeros_like(channels) if polarity is None else channels * polarity_signs(polarity, rows.device)
    # Steady seeds span many columns, so an edit can take them away and leave the others.
    is_steady = steady_groups(chances) & (steady is not None and steady.z(start) >= LEAST_Z)
    for most_chance in (SHARED_ROWS / len(rows), *LOWER_CHANCES):
        weights = SeedWeights(chances, most_chance, is_steady, steady_share=0.5)
        scorer = SeedScores(weights, weights.signs(rows), ChannelSigns(flips, channels))
        scores = scorer.of(rows)[0].double()
        if scores.mean() * math.sqrt(len(rows)) >= wanted_z:
            groups_used = scorer.effective_groups(rows.take(slice(PROBED_ROWS)))
            if groups_used >= FEWEST_GROUPS:
                return _solve(scores, groups_used, math.sqrt(1 - start / CHANNELS), candidates)
    return None


def _best_seed_test(flipping: list[Evidence], steady: Evidence | None, start: int) -> tuple[float, int, int | None]:
    """The best z on the channels from `start` on, `start`, and the polarity.

    A table that pools several runs has no polarity. Only its steady seeds then score every marked row alike.
    """
    scores = max((polarity_scores(each, start) for each in flipping), key=np.max)
    if steady is None:
        return float(scores[NO_POLARITY]), start, NO_POLARITY
    best = 1 + scores[1:].argmax()
    z = float(scores[best])
    # Under any other polarity, one run scores its z times the correlation of the two.
    table = polarity_table(CPU).numpy()
    is_one_run = abs(scores - z * (table @ table[best]) / CHANNELS).max() <= LEAST_Z + CROSS_TALK * z
    if z < LEAST_Z or not is_one_run:
        return steady.z(start), start, None
    return z, start, int(best)


def _solve(scores: Tensor, groups_used: float, most_correlation: float, candidates: float) -> MarkedShare | None:
    """Fits the first three moments on a grid of shares and correlations."""
    # A sum of few signs has lighter tails than a normal score, which the third polynomial allows for.
    seen = torch.stack([scores, scores**2 - 1, scores**3 - (3 - 2 / groups_used) * scores]).mean(1).cpu().numpy()
    inflation = 1 + 2 * SHARED_ROWS  # rows that share a seed are not independent
    cut = -float(ndtri(1 / candidates))
    constants = tournament_shift(1 / candidates) * np.array([1, cut, cut**2 - 1])
    shares, correlations = np.geomspace(1e-3, 1, 400), np.linspace(LEAST_CORRELATION, 1, 81)
    powers = (most_correlation * correlations[:, None]) ** np.arange(3)
    expected = shares[:, None, None] * most_correlation * correlations[:, None] * powers * constants
    variances = np.array([inflation, 2, 6]) / len(scores) + (MODEL_ERRORS * seen[0] * powers) ** 2
    misfit = ((expected - seen) ** 2 / variances).sum(2)
    if misfit.min() > MISFIT or seen[0] < tournament_shift(1 / candidates) * shares[0]:
        return None
    low, high = shares[misfit.min(1) <= misfit.min() + WITHIN_95][[0, -1]]
    likeliest = (misfit + ((correlations - USUAL_CORRELATION) / CORRELATION_SPREAD) ** 2).min(1).argmin()
    return MarkedShare(float(shares[likeliest].clip(low, high)), float(low), float(high))
