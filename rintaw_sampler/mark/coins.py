"""The secret signs. Every p-value rests on these being fair coins that nothing else depends on."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from blake3 import blake3
from torch import Tensor

from ..errors import InputError
from ..key import Key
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


def recipient_codes(key: Key, names: Sequence[str], device: torch.device) -> Tensor:
    """Each name's ±1 on the personal channels: [names, PERSONAL]."""
    subkey = key.subkey("recipients")
    stream = b"".join(blake3(name.encode(errors="replace"), key=subkey).digest(PERSONAL // 8) for name in names)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), bitorder="little")
    return torch.from_numpy(bits).to(device).view(len(names), PERSONAL).float().mul_(2).sub_(1)


def channel_signs(key: Key, recipient: str | None, device: torch.device) -> Tensor:
    """What each channel's coins are multiplied by when rows are marked: [CHANNELS]."""
    signs = torch.ones(CHANNELS, dtype=torch.float32, device=device)
    if recipient is not None:
        signs[:PERSONAL] = recipient_codes(key, [recipient], device)[0]
    return signs
