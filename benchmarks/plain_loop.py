"""The speed baseline: the paper's method as one would first write it."""

import numpy as np
import pandas as pd
from blake3 import blake3


def plain_loop(candidates: pd.DataFrame, secret: bytes, random: np.random.Generator) -> pd.DataFrame:
    """`DataFrame.rank`, an argsort for each row, and one keyed BLAKE3 call on each row's three values as text."""
    ranks, values = candidates.rank().to_numpy(), candidates.to_numpy()
    middle = ranks.shape[1] // 2
    bits = np.empty(len(values), dtype=int)
    for i, (row, rank) in enumerate(zip(values, ranks, strict=True)):
        order = np.argsort(rank)
        text = f"{row[order[0]]}|{row[order[middle]]}|{row[order[-1]]}"
        bits[i] = blake3(text.encode(), key=secret).digest()[0] & 1
    one, other = random.permutation(len(bits))[: len(bits) // 2 * 2].reshape(2, -1)
    return candidates.iloc[np.where(bits[other] > bits[one], other, one)]
