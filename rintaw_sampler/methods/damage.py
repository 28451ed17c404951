"""Guesses at what edits do to each column.

None looks at a sign, so a wrong guess costs power and never validity.
"""

import math

import torch
from torch import Tensor

from ..format.cells import Cells, is_text

SHAPE_ROWS, PROBES = 1024, 48  # a column's shape is this many quantiles of this many rows
FEW_VALUES = 12  # distinct quantiles; a column with no more holds codes, which people leave alone
JITTER = 0.1  # the relative noise that is allowed for, in standard deviations of each column
ABSOLUTE = 1.0  # the absolute noise or rounding that is allowed for
FLOOR = 1.15  # the narrowest of many columns of pure noise measures about this much too narrow
CHANCE = 4.3  # standard errors within which a correlation between waves may be chance
SLIGHT = 0.04  # a correlation too slight to count, however many rows there are


class Shapes:
    """The spread of the numbers in the columns at some places, from the table's first rows."""

    def __init__(self, cells: Cells, places: Tensor) -> None:
        values = cells.levels[cells.codes[places, :SHAPE_ROWS]]
        values = values.where(values.isfinite(), torch.nan)
        probes = (torch.arange(PROBES, dtype=values.dtype, device=values.device) + 0.5) / PROBES
        self._quantiles = values.nanquantile(probes, 1, interpolation="lower").T
        self._deviation = (values - values.nanmean(1, keepdim=True)).square().nanmean(1).sqrt()
        self._steps = (self._quantiles.diff() > 0).sum(1) * ~is_text(self._quantiles).any(1)

    def fragility(self) -> Tensor:
        """The share of pairs of cells whose order a little noise or rounding could change: [columns]."""
        gaps = (self._quantiles[:, :, None] - self._quantiles[:, None]).abs()
        near = (gaps > 0) & (gaps < (JITTER * self._deviation).clamp(min=ABSOLUTE)[:, None, None])
        return near.float().mean((1, 2)) * (self._steps >= FEW_VALUES)

    def reliability_under_noise(self, frequencies: int) -> Tensor:
        """How much of each wave would be left by added noise: [columns, frequencies].

        The noise has one size in all columns, and is as large as the narrowest of them allows. A column with ties or
        text has had none.
        """
        sixth = PROBES // 6  # A sixth of a normal sample lies beyond one standard deviation, on each side.
        spread = (self._quantiles[:, -sixth] - self._quantiles[:, sixth - 1]) / 2
        spread = spread.where(self._steps == PROBES - 1, math.inf)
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
