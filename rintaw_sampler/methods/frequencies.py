"""In a table that repeats its rows, the mark lies in how often each occurs. This finds how often it would anyway."""

from itertools import combinations, islice

import torch
from torch import Tensor

from ..format.cells import Cells

MANY_REPEATS = 1.15  # rows for each distinct one, from which their frequencies are worth a test
ROWS_PER_TERM = 3  # distinct rows for each fitted term; with fewer, the fit would absorb the mark
MOST_FACTORS, SWEEPS, RATE_STEPS = 24, 4, 12


def repeats_rows(rows: Cells) -> bool:
    return float(rows.counts.mean()) >= MANY_REPEATS


def surprises(rows: Cells) -> Tensor:
    """How much more often each distinct row occurs than its labels, alone and in pairs, would suggest: [rows].

    These are the residuals of a log-linear model, fitted by iterative proportional fitting.
    """
    counts = rows.counts
    expected = counts.mean().expand_as(counts).clone()
    factors = _factors(rows)
    for _ in range(SWEEPS):
        for codes, size in factors:
            seen, fitted = (counts.new_zeros(size).scatter_add_(0, codes, t) for t in (counts, expected))
            expected *= (seen / fitted)[codes]
    # Rows that never occur are not listed, so the mean count of those that do is more than their rate.
    rates = expected.clamp_(min=1.01)
    for _ in range(RATE_STEPS):
        rates = expected * -(-rates).expm1()
    residuals = (counts - rates) / expected.sqrt()
    typical = residuals.abs().mean().clamp(min=1e-9)
    return (residuals / (3 * typical)).tanh_().float()


def _factors(rows: Cells) -> list[tuple[Tensor, int]]:
    """The codes of the coarsest columns and pairs of columns, as many as the rows can bear, with their sizes."""
    codes = rows.missing[:, None] - rows.codes
    sizes = rows.sizes
    coarse = sorted((i for i, size in enumerate(sizes) if size > 2), key=sizes.__getitem__)[:MOST_FACTORS]
    factors, room = [], len(rows) / ROWS_PER_TERM
    for i in coarse:
        if sizes[i] - 2 <= room:
            factors.append((codes[i], sizes[i]))
            room -= sizes[i] - 2
    for i, j in islice(combinations(coarse, 2), MOST_FACTORS):
        if (terms := (sizes[i] - 2) * (sizes[j] - 2)) <= room:
            factors.append((torch.add(codes[j], codes[i], alpha=sizes[j]), sizes[i] * sizes[j]))
            room -= terms
    return factors
