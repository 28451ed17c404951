"""The features of the rank layer: products of three columns' waves, each with a secret sign."""

import math

import torch
from torch import Tensor

from .cells import Cells
from .hashing import mix
from .keyed import KeyedCells
from .ranks import Ranks
from .signs import CHANNELS, sign_bits, sign_streams

MOST_FREQUENCIES = 6
FIRST_POSITION = {1: 0, 2: 256}  # where each format version's signs begin in a triple's stream


def level_waves(cells: Cells, ranks: Ranks, frequencies: int) -> Tensor:
    """√2·cos(π·f·u), averaged over each level's ranks, for f = 1, 2, ...; 0 if missing: [frequencies, levels]."""
    f = torch.arange(1, frequencies + 1, dtype=torch.float32, device=cells.device)[:, None] * math.pi
    waves = f.new_empty((frequencies, len(cells.levels)))
    for some in cells.level_blocks():
        half = f * ranks.width[some].float().mul_(0.5).clamp_(min=1e-9)
        at_middle = (f * ranks.middle[some].float()).cos_()
        torch.mul(at_middle.mul_(half.sin().div_(half)), math.sqrt(2), out=waves[:, some])
    return waves.index_fill_(1, cells.missing, 0)


class FeatureSigns:
    """The signs and channels of the features of some triples of columns: [3, triples], each ascending by tag."""

    def __init__(self, cells: KeyedCells, triples: Tensor, frequencies: int) -> None:
        f = torch.arange(frequencies, device=cells.device)
        self._positions = ((f[:, None, None] * MOST_FREQUENCIES + f[:, None]) * MOST_FREQUENCIES + f).flatten()
        self._span = (frequencies - 1) * (MOST_FREQUENCIES**2 + MOST_FREQUENCIES + 1) + 1
        self._numbers = cells.tags[triples].sum(0)
        self._streams = sign_streams(cells.key.subkey("carrier coins"), self._numbers, 512)

    def signs(self, version: int) -> Tensor:
        """[triples, frequencies³] of ±1."""
        return sign_bits(self._streams, FIRST_POSITION[version], self._span)[:, self._positions]

    def channels(self, version: int) -> Tensor:
        """[triples, frequencies³] int64."""
        return mix(self._numbers[:, None] + self._positions + FIRST_POSITION[version]).bitwise_and_(CHANNELS - 1)
