"""Tests that add up the evidence of several tables, or of a table's rows and its steps.

Tables with the same column names share signs, so their evidence is not independent. But a sign lies in the same channel
in every table. So the tables' sums are added channel by channel. Each channel's total is then as likely to be negative
as positive, independently of the others, and the totals serve as the evidence of one test whatever signs are shared.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from ..format.signs import PERSONAL
from ..methods.budget import split_by_chances, split_evenly
from ..methods.evidence import Evidence, Reading, Test
from .conclusion import Finding, best_test

# One joint test takes in at most so many tables. More would have to be paid for, and would add little.
MAX_TABLES = 12

Leaders = list[Reading]
"""The best tests of one table, each in a reading of its own. Their weights are parts of that table's share."""


def leaders_of(findings: Sequence[Finding], share: float) -> Leaders:
    """The best tests of a table that had this share of alpha."""
    return [
        replace(reading, tests=[Test(test.weight / share, test.evidence) for test in reading.tests])
        for finding in findings
        for reading in finding.leaders
    ]


def joint_tests(tables: Sequence[Leaders], share: float) -> Iterator[Reading]:
    """Tests of the best two tables, the best three, and so on.

    Tables and tests are picked by their scores. That is paid for: each choice of tables, with each choice of one test
    for each, has its own share of alpha.
    """
    counts = range(2, min(len(tables), MAX_TABLES) + 1)
    for start in (0, PERSONAL):  # A recipient's copy shows only on the common channels until its name is known.
        ranked = _ranked([best_test(leaders, start) for leaders in tables if leaders], start)
        for count in counts[: max(0, len(ranked) - 1)]:
            tests = [reading.tests[0] for reading in ranked[:count]]
            totals = torch.stack([test.evidence.sums / test.evidence.deviation() for test in tests]).sum(0)
            tables_share = split_evenly(share, len(counts) * math.comb(len(tables), count))
            weight = split_by_chances(tables_share, [test.weight for test in tests])
            yield replace(ranked[0], tests=[Test(weight, Evidence(totals, totals.square()))], share=weight)


def _ranked(readings: list[Reading], start: int) -> list[Reading]:
    return sorted(readings, key=lambda each: each.tests[0].outcome(start, each.tests[0].weight), reverse=True)
