"""From evidence to a p-value that holds for any table made without the key.

A test is a sum of evidence × sign, where the evidence never depends on the signs. Whatever the table, that is a
weighted sum of fair signs, whose tail is bounded. Each test has a Bonferroni weight, which `budget` hands out.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import bdtrc, erfcx, ndtr
from torch import Tensor

from ..format.signs import CHANNELS

# P(Z ≥ z) is at most this many times the normal tail, for any weights (Bentkus and Dzindzalieta, Bernoulli 21, 2015).
TAIL_FACTOR = 3.18
# The constant of the Berry-Esseen theorem for independent terms that differ in size (Shevtsova, 2010).
BERRY_ESSEEN = 0.56
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Evidence:
    """Evidence × sign, and squared evidence, summed by channel: each [CHANNELS] float64, on the CPU."""

    sums: Tensor
    squares: Tensor
    binomial: bool = False  # Every term is ±1, so the tail is known exactly.

    @classmethod
    def by_channel(cls, terms: Tensor, channels: Tensor, *, binomial: bool = False) -> Evidence:
        return replace(cls.several(terms[None], channels)[0], binomial=binomial)

    @classmethod
    def several(cls, terms: Tensor, channels: Tensor) -> list[Evidence]:
        """Several tests on the same signs: terms are [tests, ...] and channels [...]."""
        terms = terms.flatten(1)
        terms = terms / terms.abs().amax(1, keepdim=True).clamp(min=_TINY) if terms.numel() else terms
        at = channels.flatten().expand_as(terms)
        sums, squares = (
            terms.new_zeros((len(terms), CHANNELS)).scatter_add_(1, at, t) for t in (terms, terms.square())
        )
        return [cls(*pair) for pair in zip(sums.double().cpu(), squares.double().cpu(), strict=True)]

    def deviation(self, start: int = 0) -> float:
        """The standard deviation of the sum of the channels from `start` on. With no evidence it is infinite."""
        return math.sqrt(self.squares.numpy()[start:].sum()) or math.inf

    def z(self, start: int = 0) -> float:
        """The statistic on the channels from `start` on."""
        return float(self.sums.numpy()[start:].sum()) / self.deviation(start)

    def tail(self, z: float, start: int) -> float:
        """The chance that fair signs give the statistic of those channels a value of z or more."""
        if not self.binomial:
            return tail_bound(z)
        tosses = round(float(self.squares[start:].sum()))
        heads = (tosses + round(z * math.sqrt(tosses))) // 2
        return float(bdtrc(heads - 1, tosses, 0.5)) if heads else 1.0


def blend(*parts: tuple[float, Evidence]) -> Evidence:
    """The weighted sum of standardised tests, no two of which may use the same sign."""
    scales = np.array([weight / evidence.deviation() for weight, evidence in parts])
    sums = scales @ np.stack([evidence.sums.numpy() for _, evidence in parts])
    squares = scales**2 @ np.stack([evidence.squares.numpy() for _, evidence in parts])
    return Evidence(torch.from_numpy(sums), torch.from_numpy(squares))


def tail_bound(z: float) -> float:
    """A bound on the chance that fair signs, times any weights whose squares add up to 1, add up to z or more."""
    return min(1.0, TAIL_FACTOR * float(ndtr(-z)))


def signed_sum_tail(weights: np.ndarray, z: float) -> float:
    """As `tail_bound`, for these particular weights. With many small ones it is about half as large.

    Tilting the signs by exp(z × sum) centres the sum near z, where the Berry-Esseen theorem bounds its distance from a
    normal.
    """
    general = tail_bound(z)
    if z < 1 or not general:
        return general
    means = np.tanh(z * weights)
    mean = weights @ means
    deviation = math.sqrt(weights**2 @ (1 - means**2)) + _TINY
    distance = BERRY_ESSEEN * abs(weights) ** 3 @ (1 - means**4) / deviation**3
    gap = (z - mean) / deviation
    normal = math.exp(-gap * gap / 2) * erfcx((gap + z * deviation) / math.sqrt(2)) / 2
    log_scale = (np.logaddexp(z * weights, -z * weights) - math.log(2)).sum() - z * z
    return min(general, math.exp(log_scale) * float(normal + 2 * distance))


class Outcome(NamedTuple):
    """The result of one test. Outcomes compare by their significance."""

    significance: float  # This is about -log p, and goes on where the p-value has reached 0 or 1.
    z: float
    p_value: float  # It is corrected for all the other tests.
    weight: float  # This is the test's share of alpha.

    @classmethod
    def of(cls, z: float, tail: float, weight: float) -> Outcome:
        return cls(z * abs(z) / 2 + math.log(weight), z, min(1.0, tail / weight), weight)


@dataclass(frozen=True, eq=False)
class Test:
    """One way to look for the mark."""

    weight: float  # Its Bonferroni weight, which is its share of alpha.
    evidence: Evidence

    def outcome(self, start: int, weight: float) -> Outcome:
        """The outcome on the channels from `start` on, if that has this share of alpha."""
        z = self.evidence.z(start)
        return Outcome.of(z, self.evidence.tail(z, start), weight)


class MarkedShare(NamedTuple):
    """An estimate of the share of a table's rows that are marked, and its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Reading:
    """The tests for one format version of one method, on one variant of a table.

    Attributes:
        share: the part of alpha that the tests may divide. Those that could not matter may be left out.
        attainable_z: what a fully marked table like this one would score.
        marked_share: estimates that share. It is called only if the mark is found.
        names: the only recipients whose rows these tests could show, if a record tells that.
        naming_tests: sharper tests in the place of `tests`, which are valid only on a recipient's own signs.
    """

    method: str
    version: int
    tests: list[Test]
    share: float
    attainable_z: float = 0.0
    marked_share: Callable[[], MarkedShare | None] | None = None
    names: Sequence[str] | None = None
    naming_tests: list[Test] | None = None
