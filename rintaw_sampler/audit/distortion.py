"""Holds a release or a pool of runs to the limit on distortion, and tests for interactions that are not there."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, chdtri

from ..methods.method import Method
from .error_ratio import MOST_COLUMNS, WORST_TRIPLE, against_candidates, ratios
from .fidelity import as_numbers, spread
from .results import Distortion, Estimate

USUAL_LIMIT = 1.1  # for a method that sets itself none
TRIPLE_ROOM = 3  # the worst triple may exceed 1 by so many times as much as a family may
TAIL = 0.005  # at each end of a 99% interval
CONTROLS, CONTROL_ROWS = 24, 10_000  # random choices among so many of the candidates show each family's noise

LEVEL = 0.05  # of each test for an interaction
LEVELS = 4  # rank bins of each column that is tested
MOST_TESTS = 200
FEWEST_EXPECTED = 5  # rows in every cell, for the χ² distribution to hold


def judge(candidates: pd.DataFrame, kept: NDArray[np.int64], method: Method, random: np.random.Generator) -> Distortion:
    """Error ÷ plain of the kept rows. They fail only if a family's whole interval lies above its limit."""
    share, some = len(kept) / len(candidates), candidates.head(CONTROL_ROWS)
    choices = [random.permutation(len(some))[: int(share * len(some))] for _ in range(CONTROLS)]
    noise = pd.DataFrame([control.families for control in against_candidates(some, choices)]).var()
    errors = {
        family: _interval(ratio, noise.get(family, math.inf), share)
        for family, ratio in ratios(against_candidates(candidates, [kept])).items()
    }
    own_limit = getattr(method, "distortion", math.inf)
    limit = float(own_limit) if math.isfinite(own_limit) else USUAL_LIMIT
    limits = {family: round(1 + (limit - 1) * (TRIPLE_ROOM if family == WORST_TRIPLE else 1), 9) for family in errors}
    return Distortion(all(errors[family].low <= limits[family] for family in errors), errors, limits)


def _interval(ratio: float, noise: float, share: float) -> Estimate:
    """The candidates' own error makes up `share` of the squared ratio. The rest varies as χ², as much as `noise`."""
    freedom = max(1.0, 2 * (1 - share) ** 2 / max(noise, 1e-12))
    known = min(share, ratio**2)
    low, high = (math.sqrt(known + (ratio**2 - known) * freedom / chdtri(freedom, p)) for p in (TAIL, 1 - TAIL))
    return Estimate(ratio, low, high)


def made_independent(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Each column shuffled on its own, so that any interaction among marked rows is the mark's."""
    return pd.DataFrame({name: column.array.take(random.permutation(len(table))) for name, column in table.items()})


def interactions(table: pd.DataFrame, random: np.random.Generator) -> list[bool]:
    """For some column triples, whether a χ² test finds that the first column depends on the pair of the others."""
    ranks = as_numbers(table.iloc[:, spread(table.shape[1], MOST_COLUMNS)])[0]
    bins = np.nan_to_num(np.minimum(ranks * LEVELS, LEVELS - 1)).astype(int).T
    rejected = []
    for a, b, c in random.permutation(list(combinations(range(len(bins)), 3)))[:MOST_TESTS]:
        counts = np.bincount((bins[a] * LEVELS + bins[b]) * LEVELS + bins[c], minlength=LEVELS**3).reshape(LEVELS, -1)
        counts = counts[counts.any(1)][:, counts.any(0)]
        expected = np.outer(counts.sum(1), counts.sum(0)) / len(table)
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        if freedom and expected.min() >= FEWEST_EXPECTED:
            rejected.append(bool(chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()) < LEVEL))
    return rejected
