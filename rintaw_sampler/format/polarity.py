"""Format version 3: each run has a polarity, which multiplies its signs, so that a fixed key shifts nothing on average.

The channels fall into eight blocks. A polarity is a row of the Walsh-Hadamard matrix over those blocks, other than the
constant one, or its negative. So every sign is as often flipped as not, and any two runs are orthogonal, the same or
opposite. The constant row, which flips nothing, is version 2.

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

BLOCKS = 8
NO_POLARITY = 0
POLARITIES: tuple[int, ...] = (*range(1 - BLOCKS, 0), *range(1, BLOCKS))
# A group can have steady seeds if it holds so many columns, or all that there are.
STEADY_COLUMNS = 7


def run_polarity(key: Key, run_name: bytes) -> int:
    """The polarity of a run. Nothing else depends on its subkey, so it is independent of every sign."""
    lot = int.from_bytes(blake3(run_name, key=key.subkey("polarity")).digest(8), "little")
    return POLARITIES[lot % len(POLARITIES)]


@cache
def walsh_rows(device: torch.device) -> Tensor:
    """Row j has the sign of each channel c: -1 if j & c has an odd number of set bits. [BLOCKS, CHANNELS] float32."""
    signs = [[(-1.0) ** (row & block).bit_count() for block in range(BLOCKS)] for row in range(BLOCKS)]
    with torch.inference_mode(False):  # The cache outlives any caller's mode.
        return torch.tensor(signs, dtype=torch.float32, device=device).repeat(1, CHANNELS // BLOCKS)


def polarity_signs(polarity: int, device: torch.device) -> Tensor:
    """What a polarity multiplies each channel's signs by: [CHANNELS]."""
    row = walsh_rows(device)[abs(polarity)]
    return -row if polarity < 0 else row


def can_be_steady(groups: ColumnGroups) -> Tensor:
    """Which of the column groups of version 2 also have steady signs: [groups] bool."""
    columns = groups.members.shape[2]
    sizes = groups.members[:, PRESENT + 1 :].sum((1, 2))
    return sizes >= min(STEADY_COLUMNS, columns)


def steady_signs(groups: ColumnGroups, cells: KeyedCells) -> Tensor:
    """[groups, BUCKETS] of ±1."""
    streams = sign_streams(cells.key.subkey("steady seed signs"), groups.numbers, groups.BUCKETS)
    return sign_bits(streams, 0, groups.BUCKETS)
