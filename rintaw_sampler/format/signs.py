"""The secret signs. Every p-value rests on their being fair, and on nothing else depending on them."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from blake3 import blake3
from torch import Tensor

from ..errors import InputError, RintawError
from ..key import Key
from ..support.devices import blocks
from .hashing import encoded, keyed_blocks

# Each sign belongs to one channel. A recipient's name flips the signs of the personal channels, which come first.
CHANNELS = 4096
PERSONAL = 2560
_BLOCK_BITS = 512


def sign_streams(subkey: bytes, numbers: Tensor, length: int) -> Tensor:
    """A stream of secret bits for each number: [numbers] int64 to [numbers, length / 32] int32.

    A test adds up the evidence of different numbers as independent, so no number may come twice.
    """
    if len(torch.unique(numbers)) < len(numbers):
        raise RintawError("Two sets of columns share their secret signs, so no test would be valid. Rename a column.")
    counters = torch.arange(length // _BLOCK_BITS, device=numbers.device)
    return keyed_blocks(subkey, torch.cartesian_prod(numbers, counters)).view(len(numbers), length // 32)


def sign_bits(streams: Tensor, start: int, count: int) -> Tensor:
    """The signs, as ±1, of so many bits of each stream, from a whole byte on: [streams, count] float32."""
    octets = streams.view(torch.uint8)[:, start // 8 : (start + count + 7) // 8].int()
    signs = _byte_signs(streams.device).index_select(0, octets.flatten())
    return signs.view(len(streams), 8 * octets.shape[1])[:, :count]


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
    """What each channel's signs are multiplied by when rows are marked: [CHANNELS]."""
    signs = torch.ones(CHANNELS, dtype=torch.float32, device=device)
    if recipient is not None:
        signs[:PERSONAL] = _byte_signs(device)[_codes(key, [recipient], device)].flatten()
    return signs


def _codes(key: Key, names: Sequence[str], device: torch.device) -> Tensor:
    """Each name's signs on the personal channels, eight to a byte: [names, PERSONAL / 8] int32."""
    subkey = key.subkey("recipients")
    stream = bytearray().join([blake3(encoded(name), key=subkey).digest(PERSONAL // 8) for name in names])
    return torch.frombuffer(stream, dtype=torch.uint8).to(device).view(len(names), -1).int()


@cache
def _byte_signs(device: torch.device) -> Tensor:
    """[256, 8]."""
    return (torch.arange(256, device=device)[:, None] >> torch.arange(8, device=device) & 1).float() * 2 - 1
