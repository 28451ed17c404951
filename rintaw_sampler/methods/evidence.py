"""From evidence to a p-value that holds for any table made without the key.

A test is a sum of evidence × sign, where the evidence never depends on the signs. Whatever the table, that is a
weighted sum of fair signs, whose tail is bounded. Each test gets a fraction of alpha, fixed without the signs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from scipy.special import bdtrc, ndtr
from torch import Tensor

from ..format.signs import CHANNELS, PERSONAL

# P(Z ≥ z) ≤ this × the normal tail, for any weights (Bentkus and Dzindzalieta, Bernoulli 21(2), 2015).
TAIL_FACTOR = 3.18
_COMMON_FRACTION = 0.25  # of a test's alpha, for the channels that a recipient's name leaves alone


@dataclass(frozen=True, eq=False)
class Evidence:
    """Evidence × sign, and squared evidence, summed by channel: each [CHANNELS] float64, on the CPU."""

    sums: Tensor
    squares: Tensor
    binomial: bool = False  # every term is ±1, so the tail is known exactly

    @classmethod
    def by_channel(cls, terms: Tensor, channels: Tensor, *, binomial: bool = False) -> "Evidence":
        return replace(cls.several(terms[None], channels)[0], binomial=binomial)

    @classmethod
    def several(cls, terms: Tensor, channels: Tensor) -> "list[Evidence]":
        """Several tests on the same signs: terms are [tests, ...] and channels [...]."""
        terms = terms.flatten(1)
        terms = terms / terms.abs().amax(1, keepdim=True).clamp(min=1e-30) if terms.numel() else terms
        at = channels.flatten().expand_as(terms)
        sums, squares = (
            terms.new_zeros((len(terms), CHANNELS)).scatter_add_(1, at, t) for t in (terms, terms.square())
        )
        return [cls(*pair) for pair in zip(sums.double().cpu(), squares.double().cpu(), strict=True)]

    def z(self, start: int = 0) -> float:
        """The statistic on the channels from `start` on."""
        return float(self.sums.numpy()[start:].sum()) / (math.sqrt(self.squares.numpy()[start:].sum()) or math.inf)

    def tail(self, z: float, start: int) -> float:
        """The chance that fair signs give the statistic of those channels a value of z or more."""
        if not self.binomial:
            return tail_bound(z)
        tosses = round(float(self.squares[start:].sum()))
        heads = (tosses + round(z * math.sqrt(tosses))) // 2
        return float(bdtrc(heads - 1, tosses, 0.5)) if heads else 1.0


def blend(first: Evidence, second: Evidence, degrees: float) -> Evidence:
    """The cosine of one test and the sine of another, which must use other signs."""
    angle = math.radians(degrees)
    a, b = (f(angle) / (math.sqrt(e.squares.sum()) or math.inf) for f, e in ((math.cos, first), (math.sin, second)))
    return Evidence(a * first.sums + b * second.sums, a * a * first.squares + b * b * second.squares)


def tail_bound(z: float) -> float:
    return min(1.0, TAIL_FACTOR * float(ndtr(-z)))


class Outcome(NamedTuple):
    merit: float  # orders outcomes as their p-values do, even where those reach 0 or 1
    z: float
    p_value: float  # corrected for all other tests

    @classmethod
    def of(cls, z: float, tail: float, fraction: float) -> "Outcome":
        return cls(z * abs(z) / 2 + math.log(fraction), z, min(1.0, tail / fraction))


@dataclass(frozen=True, eq=False)
class Test:
    """One way to look for the mark. The fractions of all the tests made on a table add up to at most 1."""

    fraction: float
    evidence: Evidence

    def outcomes(self) -> tuple[Outcome, Outcome]:
        """The test on all channels, and on those that a recipient's name leaves alone."""
        return self._outcome(0, 1 - _COMMON_FRACTION), self._outcome(PERSONAL, _COMMON_FRACTION)

    def _outcome(self, start: int, fraction: float) -> Outcome:
        z = self.evidence.z(start)
        return Outcome.of(z, self.evidence.tail(z, start), self.fraction * fraction)


class MarkedShare(NamedTuple):
    """An estimate of the share of a table's rows that are marked, and its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Reading:
    """What one method finds of one format version in one variant of a table."""

    method: str
    version: int
    tests: list[Test]
    attainable_z: float  # what a fully marked table like this one would score
    marked_share: Callable[[], MarkedShare | None] = lambda: None  # worked out only if the mark is found
