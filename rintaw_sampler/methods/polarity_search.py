"""The search for a run's polarity, which a detector without the record does not know.

Each polarity is a test of its own, with an equal part of alpha. Only those that could matter are made.
"""

import numpy as np
import torch
from torch import Tensor

from ..format.polarity import POLARITIES, polarity_signs, walsh_rows
from ..format.signs import PERSONAL
from ..support.devices import CPU
from .budget import split_evenly
from .evidence import Evidence, Test, blend

# A recipient's copy shows its polarity only on the common channels, where it is faint. So this many are tried.
COMMON_GUESSES = 2


def polarity_tests(flipping: Evidence, share: float, steady: tuple[float, Evidence] | None = None) -> list[Test]:
    """Tests of the evidence under the likeliest polarities. `steady` is added to each, with its relative weight."""
    tests = []
    for polarity in dict.fromkeys([*likeliest_polarities(flipping, 0)[:1], *_common_guesses(flipping)]):
        evidence = under_polarity(flipping, polarity)
        evidence = evidence if steady is None else blend((1, evidence), steady)
        tests.append(Test(split_evenly(share, len(POLARITIES)), evidence))
    return tests


def under_polarity(evidence: Evidence, polarity: int) -> Evidence:
    return Evidence(evidence.sums * polarity_signs(polarity, CPU), evidence.squares)


def walsh_scores(evidence: Evidence, start: int) -> np.ndarray:
    """The z of the channels from `start` on, under the polarities 0, 1, 2 and so on: [BLOCKS]."""
    scores: np.ndarray = walsh_rows(CPU).numpy()[:, start:] @ evidence.sums.numpy()[start:] / evidence.deviation(start)
    return scores


def likeliest_polarities(evidence: Evidence, start: int) -> list[int]:
    """One polarity for each Walsh row, with the best score first."""
    scores = walsh_scores(evidence, start)
    rows = sorted(range(1, len(scores)), key=lambda row: -abs(scores[row]))
    return [row if scores[row] > 0 else -row for row in rows]


def best_polarity_scores(sums: Tensor) -> Tensor:
    """The greatest total of each row of sums under any polarity: [rows, CHANNELS] to [rows]."""
    return torch.matmul(sums, walsh_rows(sums.device)[1:].T).abs().amax(1)


def _common_guesses(evidence: Evidence) -> list[int]:
    return likeliest_polarities(evidence, PERSONAL)[:COMMON_GUESSES]
