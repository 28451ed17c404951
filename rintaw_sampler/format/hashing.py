"""Hashes of whole batches, in torch: keyed BLAKE3 for secrets, and a cheap mixer for spreading values."""

import struct

import torch
from blake3 import blake3
from torch import Tensor

from ..support.devices import blocks

_IV = (0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A)
_PERMUTATION = (2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8)
_FLAGS = 1 | 2 | 8 | 16  # chunk start, chunk end, root, keyed
_ROUNDS, _ROTATIONS = 7, (16, 12, 8, 7)


def hash_text(text: str, subkey: bytes = bytes(32)) -> int:
    """A signed 64-bit hash of a text, which is public unless a subkey is given."""
    return int.from_bytes(blake3(encoded(text), key=subkey).digest(8), "little", signed=True)


def encoded(text: str) -> bytes:
    """UTF-8, in which distinct texts stay distinct even if they hold half a surrogate pair."""
    return text.encode(errors="surrogatepass")


def mix(words: Tensor) -> Tensor:
    """SplitMix64's finaliser on int64. It spreads values over buckets, and no secret rests on it."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = _shifted(words, shift).bitwise_xor_(words).mul_(factor - 2**64)
    return _shifted(words, 31).bitwise_xor_(words)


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
    lanes, message = a.unbind(), words.contiguous().unbind()
    # Small batches spend their time on the calls, which are quicker with tensors for constants.
    constants = start.new_tensor([[bits, (1 << 32 - bits) - 1] for bits in _ROTATIONS])
    rotation = {bits: (bits, shift, mask) for bits, (shift, mask) in zip(_ROTATIONS, constants, strict=True)}
    left, across, right = (torch.arange(4, device=start.device) + torch.arange(1, 4, device=start.device)[:, None]) % 4
    order = list(range(16))
    for _ in range(_ROUNDS):
        for first, turns in ((0, (left, right)), (8, (right, left))):
            for step in (0, 1):
                a += b
                for lane, index in zip(lanes, order[first + step : first + 8 : 2], strict=True):
                    if index < len(message):  # the rest of the block is zero
                        lane += message[index]
                d = _rotated(d.bitwise_xor_(a), *rotation[_ROTATIONS[2 * step]])
                b = _rotated(b.bitwise_xor_(c.add_(d)), *rotation[_ROTATIONS[2 * step + 1]])
            b, c, d = b.index_select(0, turns[0]), c.index_select(0, across), d.index_select(0, turns[1])
        order = [order[index] for index in _PERMUTATION]
    return torch.cat([a ^ c, b ^ d, c ^ start[0], d ^ start[1]])


def _rotated(words: Tensor, bits: int, shift: Tensor, mask: Tensor) -> Tensor:
    return (words >> shift).bitwise_and_(mask).add_(words, alpha=1 << 32 - bits)


def _shifted(words: Tensor, bits: int) -> Tensor:
    """A logical right shift, which torch lacks for signed types."""
    return (words >> bits).bitwise_and_((1 << 64 - bits) - 1)
