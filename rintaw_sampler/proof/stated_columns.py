"""The price in alpha of the columns that an owner pairs by hand.

The owner has the key, and could try pairs until some made an innocent table look marked. So a bundle's test is
corrected for every set of pairs that could have been given.
"""

import math
from contextlib import suppress
from pathlib import Path

from ..detection.config import DetectConfig
from ..errors import InputError
from ..format.values import normal_name
from ..methods.budget import split, split_evenly
from ..support.devices import CPU
from ..tables.sample import read_sample
from ..tables.sets import suspect_tables

# A bundle with no pairs has this many times the alpha of all the sets of pairs together.
NO_PAIRS_WEIGHT = 99
# More sets of pairs than this would leave each a share of alpha that floats cannot divide further.
MAX_SETS = 10**200


def share_for_pairs(share: float, config: DetectConfig, suspect: Path) -> float:
    """The Bonferroni weight of `config.columns`. Each number of pairs has an equal part, which its sets share."""
    without_pairs, with_pairs = split(share, [NO_PAIRS_WEIGHT, 1])
    if not (pairs := len(config.columns)):
        return without_pairs
    theirs = len(_labels(suspect))
    ours = len({normal_name(name) for part in config.parts for name in part.names})
    if (sets := math.comb(theirs, pairs) * math.perm(ours, pairs)) > MAX_SETS:
        raise InputError(f"A bundle cannot allow for the choice of {pairs:,} pairs of columns. Give only a few.")
    return split_evenly(with_pairs, min(theirs, ours) * sets)


def _labels(suspect: Path) -> set[str]:
    """Those of all the columns that a pair could name, in any table and in any way to read it."""
    labels: set[str] = set()
    for table in suspect_tables(suspect).tables.values():
        with suppress(InputError):  # The test cannot read it either.
            sample = read_sample(table, CPU, skipped={})
            labels.update(*(cells.labels for cells in (sample.cells, *sample.others.values())))
    return labels
