"""Scores that depend on the format alone, with nothing tuned in them."""

from itertools import combinations

import torch

from rintaw_sampler.format.features import FeatureSigns, level_waves
from rintaw_sampler.format.identifiers import summaries
from rintaw_sampler.format.keyed import keyed
from rintaw_sampler.format.ranks import ranks_of
from rintaw_sampler.format.seeds_v1 import GroupsV1
from rintaw_sampler.format.seeds_v2 import GroupsV2
from rintaw_sampler.tables.sample import read_sample


def format_scores(path, key, version):
    """The number of column groups, the sum of the signs of all seeds, and the signed sum of the slowest features."""
    cells = keyed(read_sample(path, "cpu").cells, key)
    cells = cells.only(each.column.label for each in summaries(cells) if not each.is_identifier).distinct()
    groups = {1: GroupsV1, 2: GroupsV2}[version].of(cells)
    seeds = torch.cat([part for _, part in groups.seeds(cells)], 1)
    seed_sum = (groups.signs(cells).gather(1, seeds % groups.BUCKETS) * (seeds >= 0)).sum()

    triples = torch.tensor(list(combinations(cells.tags.argsort().tolist(), 3)), dtype=torch.int64).view(-1, 3).T
    waves = level_waves(cells, ranks_of(cells), 2)[:, cells.codes].double()
    sums = torch.einsum("ftr,gtr,htr->tfgh", *(waves[:, columns] for columns in triples)).flatten(1)
    return len(seeds), int(seed_sum), float((sums * FeatureSigns(cells, triples, 2).signs(version)).sum())
