"""The tests that look for the default method's mark, and the fraction of alpha that each gets."""

import math
from collections.abc import Iterator
from functools import partial

import torch

from ..format.keyed import KeyedCells
from ..format.ranks import Distributions, ranks_of
from ..format.seeds import ColumnGroups
from ..format.seeds_v1 import GroupsV1
from ..format.seeds_v2 import GroupsV2
from ..format.signs import PERSONAL
from .damage import depends_on_others
from .distortion import tournament_shift
from .evidence import Evidence, MarkedShare, Reading, Test, blend
from .frequencies import repeats_rows, surprises
from .marked_share import marked_share
from .rank_layer import SURVEY_ROWS, RankLayer
from .seed_evidence import SeedEvidence

VERSIONS: dict[int, tuple[type[ColumnGroups], float]] = {2: (GroupsV2, 0.7), 1: (GroupsV1, 0.3)}

# Within a version, alpha is divided in proportion to these weights.
BLENDS = {0.0: 12, 22.5: 4, 45.0: 12, 67.5: 4, 90.0: 8}  # from all rank layer (0) to all seed layer (90 degrees)
TRUSTS = (16, 10, 8, 8)  # the rank layer under three kinds of noise, and without unrelated columns
CAPPED_TRUSTS = (6, 6, 8, 6)  # the rank layer as a large release has it: as it is, and under the same noise
CAPPED_WEIGHT = 0.3  # what the limit on distortion typically leaves of a triple that lacks an interaction
USUAL_CUTOFF = 5e-4  # the one that a marker of a small release tends to choose
LARGE_RELEASES = {1e-4: 2, 1e-5: 2, 2e-6: 3, 1e-7: 2, 1e-9: 2, 1e-13: 1}  # the seed layer, by the marker's cutoff
BEST_GROUPS = {1: 2, 4: 1}
FREQUENCIES = 20
FEW_ROWS, FEW_ROWS_WEIGHT = 300, 250  # so few are found only if both layers are whole, so the even blend gets most

EVIDENCE_ROWS = 65_536  # for the rank layer. Past this, the data's own structure outweighs chance.
GUIDE_ROWS = 2048  # in a smaller table, a reference shows better which column groups are varied
EFFICIENCY = 0.85  # the measured part of the ideal shift that is left after noise and balancing


def layered_readings(name: str, rows: KeyedCells, reference: KeyedCells | None, candidates: float) -> Iterator[Reading]:
    """A reading for each format version, the newest first. A reference has the same columns as the rows."""
    ranks = ranks_of(rows, None if reference is None else Distributions(reference))
    layer = RankLayer(rows, ranks, centred=reference is not None)
    sums = layer.sums(layer.waves(rows, ranks, EVIDENCE_ROWS))
    related = depends_on_others(layer.gram, min(len(rows), SURVEY_ROWS))
    noises = layer.shapes.trust_under_noise(len(layer.fade))
    weighted_sums = layer.weighted(sums, [*noises, related[:, None]])
    if 0 < layer.lacks_interaction.sum() < len(sums):  # otherwise the limit caps all triples alike
        capped = weighted_sums[:-1] * (1 - (1 - CAPPED_WEIGHT) * layer.lacks_interaction.float())[:, None]
        weighted_sums = torch.cat([weighted_sums, capped])
    guide = reference if reference is not None and len(rows) < min(GUIDE_ROWS, len(reference)) else rows
    attainable_z = EFFICIENCY * tournament_shift(1 / candidates) * math.sqrt(len(rows))

    for version, (kind, fraction) in VERSIONS.items():
        seeds = SeedEvidence(rows, guide, kind.of(guide))
        weighted = list(_tests(rows, seeds, *layer.evidence(weighted_sums, version)))
        total = sum(weight for weight, _, _ in weighted)
        tests = [Test(fraction * weight / total / choices, evidence) for weight, evidence, choices in weighted]
        yield Reading(name, version, tests, attainable_z, partial(_marked_share, rows, seeds, candidates))


def seed_score(rows: KeyedCells) -> float:
    """The best z of the newest version's tests of all seeds, which are the quickest to make."""
    tests = SeedEvidence(rows, rows, GroupsV2.of(rows)).of_groups([USUAL_CUTOFF, *LARGE_RELEASES])
    return max(test.z() for test in tests)


def _marked_share(rows: KeyedCells, seeds: SeedEvidence, candidates: float) -> MarkedShare | None:
    tests = seeds.of_groups([USUAL_CUTOFF, *LARGE_RELEASES])
    return marked_share(rows, seeds.chances, max(tests, key=lambda test: max(test.z(), test.z(PERSONAL))), candidates)


def _tests(
    rows: KeyedCells, seeds: SeedEvidence, ranks: Evidence, *trusted: Evidence
) -> Iterator[tuple[float, Evidence, int]]:
    """Each test's weight and evidence, and from how many choices it was picked by its score."""
    all_groups, *of_large_releases = seeds.of_groups([USUAL_CUTOFF, *LARGE_RELEASES])
    for degrees, weight in BLENDS.items():
        is_favoured = degrees == 45 and len(rows) < FEW_ROWS
        yield FEW_ROWS_WEIGHT if is_favoured else weight, blend(ranks, all_groups, degrees), 1
    for weight, evidence in zip(TRUSTS + CAPPED_TRUSTS, trusted, strict=False):
        yield weight, evidence, 1
    for weight, evidence in zip(LARGE_RELEASES.values(), of_large_releases, strict=True):
        yield weight, evidence, 1
    for count, weight in BEST_GROUPS.items():
        yield weight, *seeds.of_best_groups(count)
    if repeats_rows(rows):
        frequencies = seeds.of_frequencies(surprises(rows))
        yield FREQUENCIES, frequencies, 1
