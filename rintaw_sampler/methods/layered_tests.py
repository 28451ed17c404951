"""The tests that look for the default method's mark with the key alone. They all have the same share of alpha.

Each is here because `benchmarks.robustness` or `benchmarks.distortion` finds three points fewer tables of some kind
without it.
"""

import math
from collections.abc import Iterator
from functools import partial

from ..format.keyed import KeyedCells
from ..format.ranks import Distributions, ranks_of
from ..format.seeds import ColumnGroups
from ..format.seeds_v1 import GroupsV1
from ..format.seeds_v2 import GroupsV2
from ..format.signs import PERSONAL
from .budget import split, split_evenly
from .damage import reliability_under_noise
from .distortion import tournament_shift
from .evidence import Evidence, MarkedShare, Reading, Test, blend
from .frequencies import repeats_rows, surprises
from .marked_share import marked_share
from .rank_layer import RankLayer
from .seed_evidence import SeedEvidence

# The column groups of each format version, the newest first, and its weight in the division of alpha.
VERSIONS: dict[int, tuple[type[ColumnGroups], float]] = {2: (GroupsV2, 2), 1: (GroupsV1, 1)}

# A marker leaves out the seeds whose collision probability is above a cutoff. These are typical of its choices.
SMALL_RELEASE_CUTOFF = 5e-4
LARGE_RELEASE_CUTOFF = 2e-6

# The rank layer is tested on so many rows at most. In more, the data's own structure outweighs chance.
MAX_RANK_ROWS = 65_536
# In a table with fewer rows, a reference shows better which column groups are varied.
MIN_OWN_SURVEY_ROWS = 2048
# This much of the tournament's ideal shift is left after noise and balancing, as `benchmarks.detection` measures it.
EFFICIENCY = 0.85


def layered_readings(
    name: str, rows: KeyedCells, reference: KeyedCells | None, candidates: float, share: float
) -> Iterator[Reading]:
    """A reading for each format version, the newest first. A reference has the same columns as the rows."""
    ranks = ranks_of(rows, None if reference is None else Distributions(reference))
    layer = RankLayer(rows, ranks, centred=reference is not None)
    sums = layer.sums(layer.waves(rows, ranks, MAX_RANK_ROWS))
    rank_sums = layer.weighted(sums, [reliability_under_noise(rows, layer.places, len(layer.fade))])
    survey = reference if reference is not None and len(rows) < min(MIN_OWN_SURVEY_ROWS, len(reference)) else rows

    shares = split(share, [weight for _, weight in VERSIONS.values()])
    for (version, (groups, _)), its_share in zip(VERSIONS.items(), shares, strict=True):
        seeds = SeedEvidence(rows, survey, groups.of(survey))
        of_ranks, of_noisy_ranks = layer.evidence(rank_sums, version)
        tests = _tests(rows, seeds, of_ranks, of_noisy_ranks, its_share)
        estimate = partial(_marked_share, rows, seeds, candidates)
        yield Reading(name, version, list(tests.values()), attainable_z(len(rows), candidates), estimate)


def attainable_z(rows: int, candidates: float) -> float:
    """What so many distinct rows score if all of them are marked."""
    return EFFICIENCY * tournament_shift(1 / candidates) * math.sqrt(rows)


def _tests(
    rows: KeyedCells, seeds: SeedEvidence, ranks: Evidence, noisy_ranks: Evidence, share: float
) -> dict[str, Test]:
    usual_seeds, rare_seeds = seeds.of_groups([SMALL_RELEASE_CUTOFF, LARGE_RELEASE_CUTOFF])
    evidence = {
        "both layers": blend((1, ranks), (1, usual_seeds)),
        "ranks": ranks,
        "ranks, allowing for added noise": noisy_ranks,
        "seeds": usual_seeds,
        "seeds of a large release": rare_seeds,
    }
    if repeats_rows(rows):
        evidence["how often rows occur"] = seeds.of_frequencies(surprises(rows))
    each = split_evenly(share, len(evidence) + 1)
    tests = {name: Test(each, its) for name, its in evidence.items()}
    # The group is picked by its score, so every group that could have been picked is paid for.
    best_group, groups = seeds.of_best_group()
    return tests | {"the best column group": Test(split_evenly(each, groups), best_group)}


def _marked_share(rows: KeyedCells, seeds: SeedEvidence, candidates: float) -> MarkedShare | None:
    tests = seeds.of_groups([SMALL_RELEASE_CUTOFF, LARGE_RELEASE_CUTOFF])
    best = max(tests, key=lambda test: max(test.z(), test.z(PERSONAL)))
    return marked_share(rows, seeds.chances, best, candidates)
