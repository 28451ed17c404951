"""A quick look for every usual mark, by which a scan decides whether a table is worth the whole search under a key."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.polarity import can_be_steady, steady_signs
from ..format.ranks import ranks_of
from ..format.seeds import ColumnGroups
from ..format.seeds_v1 import GroupsV1
from ..format.seeds_v2 import GroupsV2
from ..format.signs import CHANNELS
from ..support.devices import sort_rows
from .budget import split, split_evenly
from .evidence import Evidence, Reading, Test, blend
from .known import DEFAULT_METHOD, SOUGHT
from .layered_tests import VERSION_WEIGHTS, attainable_z
from .paper import Paper
from .polarity_search import polarity_tests
from .rank_layer import RankLayer

# A large release has its mark only in groups of at least so many columns.
LARGE_GROUP = 4


def glance(rows: KeyedCells) -> Reading:
    """One weighting of each layer in each format version, and their blend. It only decides whether to look further."""
    layered_share, paper_share = split(1.0, SOUGHT.values())
    [[paper]] = Paper().read(rows, None, paper_share)
    shares = dict(zip(VERSION_WEIGHTS, split(layered_share, VERSION_WEIGHTS.values()), strict=True))

    layer = RankLayer(rows, ranks_of(rows))
    sums = layer.weighted(layer.sums(), [])
    tests = list(paper.tests)
    for version, groups in ((1, GroupsV1.of(rows)), (2, GroupsV2.of(rows))):
        [of_ranks], counts = layer.evidence(sums, version), _Counts.of(rows, groups)
        of_seeds, of_large_groups = counts.of_flipping_seeds(rows)
        evidence = [of_ranks, of_seeds, of_large_groups, blend((1, of_ranks), (1, of_seeds))]
        tests += [Test(split_evenly(shares[version], len(evidence)), each) for each in evidence]

    # Version 3 has the signs of version 2, which came last.
    each_share = split_evenly(shares[DEFAULT_METHOD.version], len(evidence) + 1)
    tests += [test for each in evidence for test in polarity_tests(each, each_share)]
    tests.append(Test(each_share, counts.of_steady_seeds(rows)))
    z = attainable_z(len(rows), DEFAULT_METHOD.candidates)
    return Reading(DEFAULT_METHOD.name, DEFAULT_METHOD.version, tests, 1.0, z)


@dataclass(frozen=True, eq=False)
class _Counts:
    """The seeds that occur once in a table's first rows."""

    groups: ColumnGroups
    excess: Tensor  # This is how many more than usual fall in each bucket: [groups, buckets].
    weights: Tensor  # [groups]

    @classmethod
    def of(cls, rows: KeyedCells, groups: ColumnGroups) -> _Counts:
        some = rows.take(slice(groups.BUCKETS * 16))
        seeds = sort_rows(torch.cat([seeds for _, seeds in groups.seeds(some)], 1))
        is_new = torch.nn.functional.pad(seeds[:, 1:] != seeds[:, :-1], (1, 1), value=True)
        is_single = is_new[:, 1:] & is_new[:, :-1] & (seeds >= 0)
        # A group in which few seeds are single is too coarse for a marker to have used.
        weights = groups.weights * (is_single.sum(1) / len(some))
        buckets = seeds.bitwise_and_(groups.BUCKETS - 1)
        counts = weights.new_zeros((len(seeds), groups.BUCKETS)).scatter_add_(1, buckets, is_single.float())
        return cls(groups, counts.sub_(counts.mean(1, keepdim=True)), weights)

    def of_flipping_seeds(self, rows: KeyedCells) -> list[Evidence]:
        """The evidence of all groups, and of the large ones."""
        is_large = self.groups.members.sum((1, 2)) >= LARGE_GROUP
        terms = self.excess * self.groups.signs(rows)
        return [_totals(weights @ terms) for weights in (self.weights, self.weights * is_large)]

    def of_steady_seeds(self, rows: KeyedCells) -> Evidence:
        steady = can_be_steady(self.groups).nonzero()[:, 0]
        return _totals(self.weights[steady] @ (self.excess[steady] * steady_signs(self.groups.take(steady), rows)))


def _totals(by_bucket: Tensor) -> Evidence:
    """A channel's total is as likely to be negative as positive, so the totals serve as evidence."""
    totals = by_bucket.view(-1, CHANNELS).sum(0).double().cpu()
    return Evidence(totals, totals.square())
