"""A quick look for every usual mark, by which a scan decides whether a table is worth the whole search under a key."""

import math

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.ranks import ranks_of
from ..format.seeds import ColumnGroups
from ..format.signs import CHANNELS
from ..support.devices import sort_rows
from .distortion import tournament_shift
from .evidence import Evidence, Reading, Test, blend
from .layered_tests import EFFICIENCY, EVIDENCE_ROWS, VERSIONS
from .paper import Paper
from .rank_layer import RankLayer

LARGE_GROUP = 4  # columns. A large release has its mark in such groups alone.
PAPER_FRACTION = 0.05


def glance(rows: KeyedCells) -> Reading:
    """One weighting of each layer in each format version, and their blend."""
    ranks, attainable_z = ranks_of(rows), EFFICIENCY * tournament_shift(0.5) * math.sqrt(len(rows))
    layer = RankLayer(rows, ranks)
    sums = layer.weighted(layer.sums(layer.waves(rows, ranks, EVIDENCE_ROWS)), [])
    [paper] = Paper().read(rows, None)
    tests = [Test(PAPER_FRACTION, test.evidence) for test in paper.tests]
    for version, (kind, fraction) in VERSIONS.items():
        [of_ranks], (of_seeds, of_large) = layer.evidence(sums, version), _of_seeds(rows, kind.of(rows))
        looks = [of_ranks, of_seeds, of_large, blend(of_ranks, of_seeds, 45)]
        tests += [Test((1 - PAPER_FRACTION) * fraction / len(looks), evidence) for evidence in looks]
    return Reading("layered", max(VERSIONS), tests, attainable_z)


def _of_seeds(rows: KeyedCells, groups: ColumnGroups) -> list[Evidence]:
    """The signs of the seeds that occur once, in all groups and in the large ones."""
    some = rows.take(slice(groups.BUCKETS * 16))
    seeds = sort_rows(torch.cat([seeds for _, seeds in groups.seeds(some)], 1))
    is_new = torch.nn.functional.pad(seeds[:, 1:] != seeds[:, :-1], (1, 1), value=True)
    is_single = is_new[:, 1:] & is_new[:, :-1] & (seeds >= 0)
    # A group in which few seeds are single is too coarse for a marker to have used.
    weights = groups.weights * (is_single.sum(1) / len(some))
    buckets = seeds.bitwise_and_(groups.BUCKETS - 1)
    counts = weights.new_zeros((len(seeds), groups.BUCKETS)).scatter_add_(1, buckets, is_single.float())
    terms: Tensor = counts.sub_(counts.mean(1, keepdim=True)).mul_(groups.signs(rows))
    by_bucket = torch.stack([weights, weights * (groups.members.sum((1, 2)) >= LARGE_GROUP)]) @ terms
    # A channel's total is as likely to be negative as positive, so the totals serve as evidence.
    totals = by_bucket.view(2, -1, CHANNELS).sum(1).double().cpu()
    return [Evidence(total, total.square()) for total in totals]
