"""The noise signs of a recorded pool: one for each distinct candidate, never used again.

They take the place of a toss that the tournament makes anyway, so they bend nothing. Only the record can name them.
"""

import numpy as np
import torch
from blake3 import blake3
from torch import Tensor

from ..key import Key
from .hashing import mix
from .keyed import KeyedCells
from .signs import CHANNELS


def pool_digest(cells: KeyedCells, run_name: bytes = b"", first_row: int = 0) -> str:
    """A name for these candidates in this order, in a call that follows so many rows of its run."""
    hashes = cells.row_hashes.cpu().numpy().astype("<i8")
    return blake3(run_name + first_row.to_bytes(16, "little") + hashes.tobytes()).hexdigest(16)


def noise_signs(key: Key, digest: str, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The signs and channels of a pool's distinct candidates, in the order of their row hashes: each [count]."""
    stream = blake3(bytes.fromhex(digest), key=key.subkey("noise signs")).digest(-(-count // 8))
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=count, bitorder="little")
    channels = mix(torch.arange(count, device=device) + int(digest[:12], 16)).bitwise_and_(CHANNELS - 1)
    return torch.from_numpy(bits).to(device).float() * 2 - 1, channels
