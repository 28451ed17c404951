import numpy as np
import pandas as pd
import pytest
import torch

from rintaw_sampler.format.seeds_v2 import GroupsV2
from rintaw_sampler.methods.variety import COMMON, RARE_RANGE, MatchChances

from .cells import cells_of


@pytest.mark.parametrize("rows", [1, 2, 7, 900])
def test_match_chances_are_those_of_counting_each_seed(key, rows):
    random = np.random.default_rng(rows)
    table = pd.DataFrame({"a": random.zipf(1.5, rows), "b": random.integers(3, size=rows), "c": random.random(rows)})
    cells = cells_of(table.assign(d=random.integers(400, size=rows)).mask(random.random((rows, 4)) < 0.1), key)
    groups = GroupsV2.of(cells)
    chances = MatchChances(cells, groups)
    shares, by_bucket = chances.rare_shares(), chances.by_bucket(torch.arange(len(groups.numbers)))

    for group, seeds in enumerate(torch.cat([part for _, part in groups.seeds(cells)], 1).numpy()):
        rare = float(chances.of_rare_seeds[group])
        distinct, counts = np.unique(seeds[seeds >= 0], return_counts=True)
        is_rare = (counts < COMMON) | (counts - 1 <= np.float32(RARE_RANGE * rows) * np.float32(rare))
        assert float(shares[group]) == pytest.approx(counts[is_rare].sum() / rows)
        held, matches = (np.bincount(distinct % 4096, each, 4096) for each in (counts, counts * (counts - 1)))
        own = np.where(matches >= COMMON * (COMMON - 1), matches / (rows * held.clip(min=1)), 0)
        np.testing.assert_allclose(by_bucket[group], own.clip(min=rare), rtol=1e-5)
