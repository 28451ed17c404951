"""The secret signs. Every p-value rests on these being fair coins that nothing else depends on."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from blake3 import blake3
from torch import Tensor

from ..errors import InputError
from ..key import Key
from ..support.devices import blocks
from .hashing import keyed_blocks

# Each coin belongs to one channel. A recipient's name flips the coins of the personal channels, which come first.
CHANNELS = 4096
PERSONAL = 2560  # more make tracing surer, and leave `detect` less of a copy that has a recipient
_BLOCK_BITS = 512


def coins(subkey: bytes, groups: Tensor, positions: Tensor) -> Tensor:
    """The signs, as ±1, at these bit positions of each group's stream: [groups] and [k] int64 to [groups, k]."""
    counters = torch.arange(int(positions.max()) // _BLOCK_BITS + 1, device=groups.device)
    words = keyed_blocks(subkey, torch.cartesian_prod(groups, counters)).view(len(groups), 16 * len(counters))
    chosen = words.gather(1, (positions >> 5).expand(len(groups), -1))
    return chosen.bitwise_right_shift_((positions & 31).int()).bitwise_and_(1).float().mul_(2).sub_(1)


def recipient_name(name: object) -> str:
    """A recipient's name as it is hashed."""
    text = unicodedata.normalize("NFC", str(name)).strip() if isinstance(name, str | int | np.integer) else ""
    if not text:
        raise InputError("A recipient is named by a text that is not empty, or by a whole number.")
    return text


def recipient_sums(key: Key, names: Sequence[str], weights: Tensor) -> Tensor:
    """For each name, the sums of the weights times its signs: [PERSONAL, k] to [names, k].

    A table of the sums for each value of each byte saves unpacking the bits.
    """
    table = (_byte_signs(weights.device) @ weights.view(PERSONAL // 8, 8, -1)).flatten(0, 1)
    offsets = torch.arange(0, len(table), 256, dtype=torch.int32, device=weights.device)
    parts = blocks(len(names), len(offsets), weights.device)
    codes = (_codes(key, names[part], weights.device) + offsets for part in parts)
    return torch.cat([torch.nn.functional.embedding_bag(part, table, mode="sum") for part in codes])


def channel_signs(key: Key, recipient: str | None, device: torch.device) -> Tensor:
    """What each channel's coins are multiplied by when rows are marked: [CHANNELS]."""
    signs = torch.ones(CHANNELS, dtype=torch.float32, device=device)
    if recipient is not None:
        signs[:PERSONAL] = _byte_signs(device)[_codes(key, [recipient], device)].flatten()
    return signs


def _codes(key: Key, names: Sequence[str], device: torch.device) -> Tensor:
    """Each name's signs on the personal channels, eight to a byte: [names, PERSONAL / 8] int32."""
    subkey = key.subkey("recipients")
    stream = bytearray().join(
        [blake3(name.encode(errors="replace"), key=subkey).digest(PERSONAL // 8) for name in names]
    )
    return torch.frombuffer(stream, dtype=torch.uint8).to(device).view(len(names), -1).int()


def _byte_signs(device: torch.device) -> Tensor:
    """[256, 8]."""
    return (torch.arange(256, device=device)[:, None] >> torch.arange(8, device=device) & 1).float() * 2 - 1
