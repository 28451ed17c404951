"""Hashes of whole batches, in torch: keyed BLAKE3 for secrets, and a cheap mixer for spreading values."""

import struct

import torch
from blake3 import blake3
from torch import Tensor

from ..support.devices import blocks

_IV = (0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A)
_PERMUTATION = (2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8)
_FLAGS = 1 | 2 | 8 | 16  # chunk start, chunk end, root, keyed
_ROUNDS = 7


def hash_text(text: str, subkey: bytes = bytes(32)) -> int:
    """A signed 64-bit hash of a text, which is public unless a subkey is given."""
    return int.from_bytes(blake3(encoded(text), key=subkey).digest(8), "little", signed=True)


def encoded(text: str) -> bytes:
    """UTF-8, in which distinct texts stay distinct even if they hold half a surrogate pair."""
    return text.encode(errors="surrogatepass")


def mix(words: Tensor) -> Tensor:
    """SplitMix64's finaliser on int64. It spreads values over buckets, and no secret rests on it."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = _shifted(words, shift, 64).bitwise_xor_(words).mul_(factor - 2**64)
    return _shifted(words, 31, 64).bitwise_xor_(words)


def keyed_blocks(subkey: bytes, messages: Tensor) -> Tensor:
    """64 bytes of keyed BLAKE3 for each message: [messages, at most 8] int64 to [messages, 16] int32."""
    words = messages.contiguous().view(torch.int32)
    length = 4 * words.shape[1]
    start = struct.unpack("<16i", subkey + struct.pack("<8I", *_IV, 0, 0, length, _FLAGS))
    state = torch.tensor(start, dtype=torch.int32, device=messages.device).view(4, 4, 1)
    output = words.new_empty((len(words), 16))
    for rows in blocks(len(words), 32, messages.device):
        output[rows] = _compress(state, words[rows].T).T
    return output


def _compress(start: Tensor, words: Tensor) -> Tensor:
    """The compression function, four lanes at a time: [4, 4, 1] and [words, rows] to [16, rows]."""
    a, b, c, d = start.repeat(1, 1, words.shape[1])
    order = list(range(16))
    for _ in range(_ROUNDS):
        for first, turn in ((0, -1), (8, 1)):
            for step, (left, right) in enumerate(((16, 12), (8, 7))):
                a += b
                for lane, index in enumerate(order[first + step : first + 8 : 2]):
                    if index < len(words):  # the rest of the block is zero
                        a[lane].add_(words[index])
                d = _rotated(d.bitwise_xor_(a), left)
                b = _rotated(b.bitwise_xor_(c.add_(d)), right)
            b, c, d = b.roll(turn, 0), c.roll(2, 0), d.roll(-turn, 0)
        order = [order[index] for index in _PERMUTATION]
    return torch.cat([a ^ c, b ^ d, c ^ start[0], d ^ start[1]])


def _shifted(words: Tensor, bits: int, width: int) -> Tensor:
    """A logical right shift, which torch lacks for signed types."""
    return (words >> bits).bitwise_and_((1 << width - bits) - 1)


def _rotated(words: Tensor, bits: int) -> Tensor:
    return _shifted(words, bits, 32).add_(words, alpha=1 << 32 - bits)
