"""Guesses at what edits do to each column.

None looks at a sign, so a wrong guess costs power and never validity.
"""

import math

import torch
from torch import Tensor

from ..format.cells import Cells, is_text

# The spread of a column is measured at so many quantiles of its first so many rows.
PROBES = 48
SPREAD_ROWS = 1024
# The narrowest of many columns of pure noise measures about this much too narrow.
FLOOR = 1.15
# A correlation between waves may be chance within so many standard errors.
CHANCE = 4.3
# A smaller correlation does not count, however many rows there are.
SLIGHT = 0.04


def reliability_under_noise(cells: Cells, places: Tensor, frequencies: int) -> Tensor:
    """How much of each wave of the columns at these places would be left by added noise: [columns, frequencies].

    The noise has one size in all columns, and is as large as the narrowest of them allows. A column with ties or text
    has had none.
    """
    values = cells.levels[cells.codes[places, :SPREAD_ROWS]]
    values = values.where(values.isfinite(), torch.nan)
    probes = (torch.arange(PROBES, dtype=values.dtype, device=values.device) + 0.5) / PROBES
    quantiles = values.nanquantile(probes, 1, interpolation="lower").T
    may_be_noisy = (quantiles.diff() > 0).all(1) & ~is_text(quantiles).any(1)

    sixth = PROBES // 6  # A sixth of a normal sample lies beyond one standard deviation, on each side.
    spread = ((quantiles[:, -sixth] - quantiles[:, sixth - 1]) / 2).where(may_be_noisy, math.inf)
    noise_share = (FLOOR * spread.min() / spread).nan_to_num(0.0).square().clamp(max=1)
    f = torch.arange(1, frequencies + 1, device=spread.device)
    return ((1 - noise_share[:, None]) ** (f * (f + 1) / 4)).float()


def correlations(gram: Tensor) -> Tensor:
    """The strongest correlation between the two slowest waves of each pair of columns: [c, f, c, f] to [c, c]."""
    slow = gram[:, :2, :, :2]
    scale = slow.diagonal(0, 0, 2).diagonal(0, 0, 1).clamp(min=1e-9).sqrt()
    return (slow / scale[:, :, None, None] / scale).abs().amax((1, 3)).fill_diagonal_(0)


def depends_on_others(gram: Tensor, rows: int) -> Tensor:
    """Which columns depend on some other, as added, refilled and regenerated ones do not: [c, f, c, f] to [c]."""
    constant = gram[:, 0, :, 0].diagonal() < 1e-6  # nothing shows that it was added
    return constant | (correlations(gram).amax(1) >= max(SLIGHT, CHANCE / math.sqrt(rows)))
