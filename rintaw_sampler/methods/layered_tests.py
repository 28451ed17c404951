"""The tests that look for the default method's mark with the key alone. They all have the same share of alpha.

Each is here because `benchmarks.robustness` or `benchmarks.distortion` finds three points fewer tables of some kind
without it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.ranks import Distributions, ranks_of
from ..format.seeds_v1 import GroupsV1
from ..format.seeds_v2 import GroupsV2
from .budget import split, split_evenly
from .damage import reliability_under_noise
from .distortion import tournament_shift
from .evidence import Evidence, MarkedShare, Reading, Test, blend
from .frequencies import repeats_rows, surprises
from .marked_share import marked_share
from .polarity_search import polarity_tests
from .rank_layer import RankLayer
from .seed_evidence import SeedEvidence

# The weight of each format version in the division of alpha.
VERSION_WEIGHTS = {3: 2, 2: 1, 1: 1}

# A marker leaves out the seeds whose collision probability is above a cutoff. These are typical of its choices.
SMALL_RELEASE_CUTOFF = 5e-4
LARGE_RELEASE_CUTOFF = 2e-6
# Steady seeds carry about a fifth of the variance, so they count this much beside the flipping signs.
STEADY_WEIGHT = 0.5

# In a table with fewer rows, a reference shows better which column groups are varied.
MIN_OWN_SURVEY_ROWS = 2048
# This much of the tournament's ideal shift is left after noise and balancing, as `benchmarks.detection` measures it.
EFFICIENCY = 0.85


def layered_readings(
    name: str, rows: KeyedCells, reference: KeyedCells | None, candidates: float, share: float
) -> Iterator[list[Reading]]:
    """The readings of versions 3 and 2, which have the same signs, and then that of version 1.

    A reference has the same columns as the rows.
    """
    ranks = ranks_of(rows, None if reference is None else Distributions(reference))
    layer = RankLayer(rows, ranks, centred=reference is not None)
    sums = layer.sums()
    rank_sums = layer.weighted(sums, [reliability_under_noise(rows, layer.places, len(layer.fade))])
    survey = reference if reference is not None and len(rows) < min(MIN_OWN_SURVEY_ROWS, len(reference)) else rows
    shares = dict(zip(VERSION_WEIGHTS, split(share, VERSION_WEIGHTS.values()), strict=True))

    def reading(version: int, plan: _Plan) -> Reading:
        tests = plan.with_polarity(shares[version]) if version > 2 else plan.without_polarity(shares[version])
        estimate = partial(plan.marked_share, candidates, has_polarity=version > 2)
        return Reading(name, version, tests, shares[version], attainable_z(len(rows), candidates), estimate)

    plan = _Plan(rows, SeedEvidence(rows, survey, GroupsV2.of(survey)), layer.evidence(rank_sums, 2))
    yield [reading(3, plan), reading(2, plan)]
    yield [reading(1, _Plan(rows, SeedEvidence(rows, survey, GroupsV1.of(survey)), layer.evidence(rank_sums, 1)))]


def rank_z(rows: KeyedCells, channel_signs: Tensor) -> float:
    """The z of the test named "ranks", for one who knows the run's polarity and recipient: [CHANNELS] signs."""
    layer = RankLayer(rows, ranks_of(rows))
    [evidence] = layer.evidence(layer.weighted(layer.sums(), []), 2)
    return Evidence(evidence.sums * channel_signs, evidence.squares).z()


def attainable_z(rows: int, candidates: float) -> float:
    """What so many distinct rows score if all of them are marked."""
    return EFFICIENCY * tournament_shift(1 / candidates) * math.sqrt(rows)


@dataclass(eq=False)
class _Plan:
    """The tests on one set of signs."""

    rows: KeyedCells
    seeds: SeedEvidence
    ranks: list[Evidence]  # The first is of the rank layer as it is, and the second allows for added noise.

    @cached_property
    def named(self) -> dict[str, Evidence]:
        usual_seeds, rare_seeds = self.seeds.of_groups([SMALL_RELEASE_CUTOFF, LARGE_RELEASE_CUTOFF])
        evidence = {
            "both layers": blend((1, self.ranks[0]), (1, usual_seeds)),
            "ranks": self.ranks[0],
            "ranks, allowing for added noise": self.ranks[1],
            "seeds": usual_seeds,
            "seeds of a large release": rare_seeds,
        }
        if repeats_rows(self.rows):
            evidence["how often rows occur"] = self.seeds.of_frequencies(surprises(self.rows))
        return evidence

    @cached_property
    def steady(self) -> Evidence:
        return self.seeds.of_steady_seeds(LARGE_RELEASE_CUTOFF)

    def without_polarity(self, share: float) -> list[Test]:
        """The named tests, and that of the best column group. Every group that could have been best is paid for."""
        each = split_evenly(share, len(self.named) + 1)
        best_group, groups = self.seeds.of_best_group(has_polarity=False)
        return [
            *(Test(each, evidence) for evidence in self.named.values()),
            Test(split_evenly(each, groups), best_group),
        ]

    def with_polarity(self, share: float) -> list[Test]:
        """The same under the likeliest polarities, and the test of steady seeds alone, which needs none."""
        each = split_evenly(share, len(self.named) + 2)
        best_group, groups = self.seeds.of_best_group(has_polarity=True)
        tests = [Test(each, self.steady), *polarity_tests(best_group, split_evenly(each, groups))]
        for name, evidence in self.named.items():
            # These two are for rows that are nearly whole, and so still have their steady seeds.
            is_whole = name in ("both layers", "seeds of a large release")
            tests += polarity_tests(evidence, each, (STEADY_WEIGHT, self.steady) if is_whole else None)
        return tests

    def marked_share(self, candidates: float, *, has_polarity: bool) -> MarkedShare | None:
        flipping = [self.named["seeds"], self.named["seeds of a large release"]]
        return marked_share(self.rows, self.seeds.chances, flipping, self.steady if has_polarity else None, candidates)
