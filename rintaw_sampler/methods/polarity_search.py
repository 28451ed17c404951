"""The search for a run's polarity, which a detector without the record does not know.

Each polarity is a test of its own, with an equal part of alpha. Only those that could matter are made.
"""

import numpy as np
import torch
from torch import Tensor

from ..format.polarity import FAMILY_SIZE, POLARITIES, polarity_signs, polarity_table
from ..format.signs import PERSONAL
from ..support.devices import CPU
from .budget import split_evenly
from .evidence import Evidence, Test, blend

# A recipient's copy shows its polarity only on the common channels, where it is faint. So this many are tried.
COMMON_GUESSES = 2
# Dropped rows score -z under their run's word of the simplex code, and so z/7 under each of the others. They are told
# by a worst score that is this many times as far from 0 as the best, and as any that chance gives.
DROPPED_RATIO = 3.0
CHANCE_Z = 3.0


def polarity_tests(flipping: Evidence, share: float, steady: tuple[float, Evidence] | None = None) -> list[Test]:
    """Tests of the evidence under the likeliest polarities. `steady` is added to each, with its relative weight."""
    tests = []
    for polarity in likeliest_polarities(flipping):
        evidence = Evidence(flipping.sums * polarity_signs(polarity, CPU), flipping.squares)
        evidence = evidence if steady is None else blend((1, evidence), steady)
        tests.append(Test(split_evenly(share, len(POLARITIES)), evidence))
    return tests


def likeliest_polarities(evidence: Evidence) -> list[int]:
    """The best on all channels and the best few on the common ones; or none, for the rows that a run dropped."""
    overall, common = (polarity_scores(evidence, start)[1:] for start in (0, PERSONAL))
    for scores in (overall[:FAMILY_SIZE], common[:FAMILY_SIZE]):
        if -scores.min() > DROPPED_RATIO * max(scores.max(), CHANCE_Z):
            return []
    places = [overall.argmax(), *np.argsort(-common)[:COMMON_GUESSES]]
    return [POLARITIES[place] for place in dict.fromkeys(places)]


def polarity_scores(evidence: Evidence, start: int) -> np.ndarray:
    """The z of the channels from `start` on, under no polarity and then under each one."""
    totals = polarity_table(CPU).numpy()[:, start:] @ evidence.sums.numpy()[start:]
    return np.asarray(totals / evidence.deviation(start))


def best_polarity_scores(sums: Tensor) -> Tensor:
    """The greatest total of each row of sums under any polarity: [rows, CHANNELS] to [rows]."""
    return torch.matmul(sums, polarity_table(sums.device)[1:].T).amax(1)
