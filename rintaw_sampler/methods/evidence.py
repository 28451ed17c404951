"""From evidence to a p-value that holds for any table made without the key.

A test is a sum of evidence × coin, where the evidence never depends on the coins. Whatever the table, that is a
weighted sum of fair signs, whose tail is bounded. Each test gets a share of the error, fixed without the coins.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import bdtrc, ndtr
from torch import Tensor

from ..format.signs import CHANNELS, PERSONAL

# P(Z ≥ z) ≤ this × the normal tail, for any weights (Bentkus and Dzindzalieta, Bernoulli 21(2), 2015).
TAIL_FACTOR = 3.18
_SHARED_SHARE = 0.25  # of a test's error, for the channels that a recipient's name leaves alone


@dataclass(frozen=True, eq=False)
class Evidence:
    """Evidence × coin, and squared evidence, summed by channel: each [CHANNELS] float64, on the CPU."""

    sums: Tensor
    squares: Tensor
    binomial: bool = False  # every term is ±1, so the tail is known exactly

    @classmethod
    def folded(cls, terms: Tensor, channels: Tensor, *, binomial: bool = False) -> "Evidence":
        terms, channels = terms.flatten().double(), channels.flatten()
        sums, squares = (channels.bincount(t, minlength=CHANNELS).double().cpu() for t in (terms, terms.square()))
        return cls(sums, squares, binomial)

    def z(self, start: int = 0) -> float:
        """The statistic on the channels from `start` on."""
        return float(self.sums[start:].sum()) / (math.sqrt(self.squares[start:].sum()) or math.inf)

    def tail(self, start: int = 0) -> float:
        if self.binomial:
            tosses = round(float(self.squares[start:].sum()))
            heads = (tosses + round(float(self.sums[start:].sum()))) // 2
            return float(bdtrc(heads - 1, tosses, 0.5)) if heads else 1.0
        return tail_bound(self.z(start))


def blend(first: Evidence, second: Evidence, angle: float) -> Evidence:
    """cos(angle) of one test and sin(angle) of another, which must use other coins."""
    a, b = (f(angle) / (math.sqrt(e.squares.sum()) or math.inf) for f, e in ((math.cos, first), (math.sin, second)))
    return Evidence(a * first.sums + b * second.sums, a * a * first.squares + b * b * second.squares)


def tail_bound(z: float) -> float:
    return min(1.0, TAIL_FACTOR * float(ndtr(-z)))


@dataclass(frozen=True, eq=False)
class Test:
    """One way to look for the mark. The shares of all the tests made on a table add up to at most 1."""

    share: float
    evidence: Evidence

    def outcomes(self) -> list["Outcome"]:
        """The test on all channels, and on those that a recipient's name leaves alone."""
        results = []
        for start, part in ((0, 1 - _SHARED_SHARE), (PERSONAL, _SHARED_SHARE)):
            z, share = self.evidence.z(start), self.share * part
            results.append(Outcome(z * abs(z) / 2 + math.log(share), z, min(1.0, self.evidence.tail(start) / share)))
        return results


class Outcome(NamedTuple):
    merit: float  # orders outcomes as their p-values do, even where those reach 0 or 1
    z: float
    p_value: float  # corrected for all other tests


@dataclass(frozen=True, eq=False)
class Reading:
    """What a method finds in one view of a table."""

    tests: list[Test]
    attainable_z: float  # what a fully marked table like this one would score
    marked_share: tuple[float, float] | None = None  # an estimate, and its standard error
    unrelated: frozenset[int] = frozenset()  # the tags of columns that depend on no other
