"""Format version 3: each run has a polarity, which multiplies its signs, so that a fixed key shifts nothing on average.

There are two families of eight. In each, every channel is flipped by exactly four.

- The words of a simplex code, of which none is the opposite of another. The rows that a run drops carry the opposite of
  its mark, so they look like no run.
- Four words and their opposites, for generators that repeat their rows. The chance of being kept is odd in a row's
  score but not linear, so only exact opposites cancel it for each row. That matters where the same rows recur.

Steady seeds are too rare to bend any statistic. They have signs of their own, which no polarity flips, so that an
excerpt of many pooled runs still shows the mark.
"""

from functools import cache

import numpy as np
import torch
from blake3 import blake3
from torch import Tensor

from ..key import Key
from .keyed import KeyedCells
from .seeds import ColumnGroups
from .seeds_v2 import PRESENT
from .signs import CHANNELS, sign_bits, sign_streams

NO_POLARITY = 0  # This flips nothing, as in versions 1 and 2.
FAMILY_SIZE = 8
POLARITIES = range(1, 2 * FAMILY_SIZE + 1)  # The simplex code comes first.
WORD_LENGTH = 7
# The simplex code also flips every odd channel, which sets it apart from the rest. The signs so repeat after this many.
PERIOD = 2 * WORD_LENGTH
# A group can have steady seeds if it holds so many columns, or all that there are.
STEADY_COLUMNS = 7


def run_polarity(key: Key, run_name: bytes) -> int:
    """A run's place in a family, from 1. Nothing else depends on its subkey, so it is independent of every sign."""
    lot = int.from_bytes(blake3(run_name, key=key.subkey("polarity")).digest(8), "little")
    return 1 + lot % FAMILY_SIZE


def table_polarity(of_run: int, *, has_steady_seeds: bool) -> int:
    """The polarity of one table in a run. One without steady seeds repeats its rows, and gets the second family."""
    return of_run if has_steady_seeds or of_run == NO_POLARITY else FAMILY_SIZE + of_run


@cache
def polarity_table(device: torch.device) -> Tensor:
    """What each polarity multiplies each channel's signs by, with NO_POLARITY first: [17, CHANNELS] float32."""
    channels = np.arange(PERIOD)
    words = (-1.0) ** np.bitwise_count(np.arange(FAMILY_SIZE)[:, None] & (1 + channels % WORD_LENGTH))
    paired = words[1 : 1 + FAMILY_SIZE // 2]
    rows = np.vstack([np.ones(PERIOD), words * (-1.0) ** channels, paired, -paired])
    with torch.inference_mode(False):  # The cache outlives any caller's mode.
        period = torch.tensor(rows, dtype=torch.float32, device=device)
        return period[:, torch.arange(CHANNELS, device=device) % PERIOD]


def polarity_signs(polarity: int, device: torch.device) -> Tensor:
    """One polarity's row of that table: [CHANNELS]."""
    return polarity_table(device)[polarity]


def can_be_steady(groups: ColumnGroups) -> Tensor:
    """Which of the column groups of version 2 also have steady signs: [groups] bool."""
    columns = groups.members.shape[2]
    sizes = groups.members[:, PRESENT + 1 :].sum((1, 2))
    return sizes >= min(STEADY_COLUMNS, columns)


def steady_signs(groups: ColumnGroups, cells: KeyedCells) -> Tensor:
    """[groups, BUCKETS] of ±1."""
    streams = sign_streams(cells.key.subkey("steady seed signs"), groups.numbers, groups.BUCKETS)
    return sign_bits(streams, 0, groups.BUCKETS)
