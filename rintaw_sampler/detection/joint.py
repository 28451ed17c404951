"""Tests that add up the evidence of several tables.

Tables with the same column names share signs, so their evidence is not independent. But a sign lies in the same channel
in every table. So the tables' sums are added channel by channel. Each channel's total is then as likely to be negative
as positive, independently of the others, and the totals serve as the evidence of one test whatever signs are shared.
"""

import math
from collections.abc import Iterator, Sequence

import torch

from ..methods.evidence import Evidence, Test

MOST_TABLES = 12  # in one joint test


def joint_tests(best: Sequence[Sequence[Test]]) -> Iterator[Test]:
    """Given a few tests of each table, tests of the best two tables, the best three, and so on.

    Tables and tests are picked by their scores. That is paid for: each choice of tables, with each choice of one test
    for each, has its own fraction of alpha, and those add up to at most 1.
    """
    counts = range(2, min(len(best), MOST_TABLES) + 1)
    for channels in (0, 1):  # all of them, and those that a recipient's name leaves alone

        def merit(test: Test, channels: int = channels) -> float:
            return test.outcomes()[channels].merit

        ranked = sorted((max(tests, key=merit) for tests in best if tests), key=merit, reverse=True)
        for count in counts[: len(ranked) - 1 if ranked else 0]:
            sums = torch.stack([_standardised(test.evidence) for test in ranked[:count]]).sum(0)
            fraction = math.prod(test.fraction for test in ranked[:count]) / math.comb(len(best), count) / len(counts)
            yield Test(max(fraction, 1e-300), Evidence(sums, sums.square()))


def _standardised(evidence: Evidence) -> torch.Tensor:
    return evidence.sums / (math.sqrt(evidence.squares.sum()) or math.inf)
