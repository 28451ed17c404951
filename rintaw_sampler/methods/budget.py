"""The only place where alpha is divided.

A search tries many tests: several tables, ways to read each, methods, format versions and statistics. It begins with a
share of 1 and splits its share at each of those choices, so the Bonferroni weights of all its tests add up to at most
1. The least of p-value ÷ weight is then a valid p-value, whichever tests are left out.

No split may depend on a sign that its tests use.
"""

import math
from collections.abc import Iterable

_SMALLEST_SHARE = 1e-300  # A share of 0 would have no logarithm.


def split(share: float, weights: Iterable[float]) -> list[float]:
    """Divides a share of alpha in proportion to the weights. A weight of 0, or False, gets none."""
    listed = list(weights)
    total = sum(listed) or math.inf
    return [share * weight / total for weight in listed]


def split_evenly(share: float, count: int) -> float:
    """The share of each of so many alternatives."""
    return max(share / min(max(1, count), 1 / _SMALLEST_SHARE), _SMALLEST_SHARE)


def split_by_chances(share: float, chances: Iterable[float]) -> float:
    """The share of one combination of independent choices, each of which has this part of its own alternatives."""
    return max(share * math.prod(chances), _SMALLEST_SHARE)
