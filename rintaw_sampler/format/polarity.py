"""Format version 3: each run has a polarity, which multiplies its signs, so that a fixed key shifts nothing on average.

The eight polarities are the words of a simplex code, repeated along the channels. Each channel is flipped by exactly
four of them. Any two have a correlation of -1/7, so none is the opposite of another. That matters because the rows that
a run drops carry the opposite of its mark.

Steady seeds are too rare to bend any statistic. They have signs of their own, which no polarity flips, so that an
excerpt of many pooled runs still shows the mark.
"""

from functools import cache

import torch
from blake3 import blake3
from torch import Tensor

from ..key import Key
from .keyed import KeyedCells
from .seeds import ColumnGroups
from .seeds_v2 import PRESENT
from .signs import CHANNELS, sign_bits, sign_streams

NO_POLARITY = 0  # This flips nothing, as in versions 1 and 2.
POLARITIES = range(1, 9)
WORD_LENGTH = 7
# Every odd channel is flipped as well, so that no polarity looks like version 2. The signs so repeat after this many.
PERIOD = 2 * WORD_LENGTH
# A group can have steady seeds if it holds so many columns, or all that there are.
STEADY_COLUMNS = 7


def run_polarity(key: Key, run_name: bytes) -> int:
    """The polarity of a run. Nothing else depends on its subkey, so it is independent of every sign."""
    lot = int.from_bytes(blake3(run_name, key=key.subkey("polarity")).digest(8), "little")
    return POLARITIES[lot % len(POLARITIES)]


@cache
def polarity_table(device: torch.device) -> Tensor:
    """What each polarity multiplies each channel's signs by, with NO_POLARITY first: [9, CHANNELS] float32."""
    rows = [[1.0] * PERIOD]
    for polarity in POLARITIES:
        flips = [channel + ((polarity - 1) & (1 + channel % WORD_LENGTH)).bit_count() for channel in range(PERIOD)]
        rows.append([(-1.0) ** count for count in flips])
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
