"""A suspect table, as matching reads it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..format.cells import Cells
from .bins import Bins, values_of

MOST_ROWS, MOST_COLUMNS = 65_536, 1024  # that are looked at to link columns and to learn what was done to them
BINS = 128
SPIKE = 3.0  # times as common as any other value, from which a median is taken to fill gaps


@dataclass(frozen=True, eq=False)
class Suspect:
    cells: Cells  # distinct rows, in the order of their hashes

    @cached_property
    def values(self) -> np.ndarray:
        """The first rows, without cells that seem to be imputed: [columns, rows]."""
        values = values_of(self.cells.take(slice(MOST_ROWS)))
        return np.where(values == self.fillers[:, None], np.nan, values)

    @cached_property
    def fillers(self) -> np.ndarray:
        """The value with which each column's gaps seem to have been filled, or NaN."""
        cuts = np.cumsum(self.cells.sizes)[:-1]
        levels, tallies = (np.split(each.cpu().numpy(), cuts) for each in (self.cells.levels, self.cells.tally))
        return np.array([_filler(values[:-1], tally[:-1]) for values, tally in zip(levels, tallies, strict=True)])

    @cached_property
    def bins(self) -> list[Bins]:
        return [Bins.of(values, BINS) for values in self.values]


def _filler(levels: np.ndarray, counts: np.ndarray) -> float:
    """A value that many cells hold, and that is exactly the mean or stands out at the median."""
    if len(levels) < 3 or not np.isfinite(levels).all() or not counts.sum():
        return np.nan
    mean = np.average(levels, weights=counts)
    spread, nearest, commonest = (
        np.average(abs(levels - mean), weights=counts),
        abs(levels - mean).argmin(),
        counts.argmax(),
    )
    if counts[nearest] > 2 and abs(levels[nearest] - mean) < 1e-5 * spread:
        return float(levels[nearest])
    below, above = counts[:commonest].sum(), counts[commonest + 1 :].sum()
    is_median = abs(below - above) < 0.1 * (below + above)
    stands_out = len(levels) > 12 and counts[commonest] > SPIKE * np.partition(counts, -2)[-2]
    return float(levels[commonest]) if is_median and stands_out else np.nan
