"""A quick look for every usual mark, by which a scan decides whether a table is worth the whole search under a key."""

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.ranks import ranks_of
from ..format.seeds import ColumnGroups
from ..format.signs import CHANNELS
from ..support.devices import sort_rows
from .budget import split, split_evenly
from .evidence import Evidence, Reading, Test, blend
from .known import DEFAULT_METHOD, SOUGHT
from .layered_tests import MAX_RANK_ROWS, VERSIONS, attainable_z
from .paper import Paper
from .rank_layer import RankLayer

# A large release has its mark only in groups of at least so many columns.
LARGE_GROUP = 4


def glance(rows: KeyedCells) -> Reading:
    """One weighting of each layer in each format version, and their blend. It only decides whether to look further."""
    layered_share, paper_share = split(1.0, SOUGHT.values())
    [paper] = Paper().read(rows, None, paper_share)
    tests = list(paper.tests)

    ranks = ranks_of(rows)
    layer = RankLayer(rows, ranks)
    sums = layer.weighted(layer.sums(layer.waves(rows, ranks, MAX_RANK_ROWS)), [])
    shares = split(layered_share, [weight for _, weight in VERSIONS.values()])
    for (version, (groups, _)), share in zip(VERSIONS.items(), shares, strict=True):
        [of_ranks] = layer.evidence(sums, version)
        of_seeds, of_large_groups = _of_seeds(rows, groups.of(rows))
        evidence = [of_ranks, of_seeds, of_large_groups, blend((1, of_ranks), (1, of_seeds))]
        tests += [Test(split_evenly(share, len(evidence)), each) for each in evidence]
    return Reading(DEFAULT_METHOD.name, max(VERSIONS), tests, attainable_z(len(rows), DEFAULT_METHOD.candidates))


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
