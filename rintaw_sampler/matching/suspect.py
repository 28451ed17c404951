"""A suspect table, as matching reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..format.cells import Cells
from .bins import Bins, is_number, values_of

# Only this many distinct rows are matched for a test. More take longer, and these already give a very large z.
MAX_ROWS = 16_384
# A suspect column gets up to this many bins. More follow its distribution better, and make each link's tables larger.
MAX_SUSPECT_BINS = 128
# A repeated value within this many mean absolute deviations of the mean was imputed. This allows for float32.
IMPUTED_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Suspect:
    cells: Cells  # distinct rows, in the order of their hashes, so that the first few are a random sample
    stated: Mapping[str, str] = field(default_factory=dict)  # the recorded label that the user gives each of some

    @cached_property
    def values(self) -> np.ndarray:
        """The first rows, with imputed cells as missing: [columns, rows]."""
        return self.without_imputed(values_of(self.cells.take(slice(MAX_ROWS))))

    @cached_property
    def bins(self) -> list[Bins]:
        return [Bins.of(self.column(place), MAX_SUSPECT_BINS) for place in range(len(self.values))]

    def column(self, place: int) -> np.ndarray:
        """A column's values, to learn its distribution from.

        A column that the user has paired is matched by its ranks, so a row that repeats must count each time.
        """
        values: np.ndarray = self.values[place]
        if self.cells.labels[place] not in self.stated:
            return values
        counts = self.cells.counts[:MAX_ROWS].numpy()
        thinned = (counts.cumsum() * min(1.0, MAX_ROWS / counts.sum())).round()
        return np.repeat(values, np.diff(thinned, prepend=0).astype(int))

    def without_imputed(self, values: np.ndarray) -> np.ndarray:
        """Rows that have this table's columns, with NaN where a gap was filled with the column's mean."""
        return np.where(values == self._imputed_means[:, None], np.nan, values)

    @cached_property
    def _imputed_means(self) -> np.ndarray:
        cuts = np.cumsum(self.cells.sizes)[:-1]
        levels = np.split(self.cells.levels.cpu().numpy(), cuts)
        counts = np.split(self.cells.tally.cpu().numpy(), cuts)
        # Each column's last level stands for its missing cells.
        return np.array([_imputed_mean(values[:-1], tally[:-1]) for values, tally in zip(levels, counts, strict=True)])


def _imputed_mean(levels: np.ndarray, counts: np.ndarray) -> float:
    """The column's mean if several cells hold exactly that, and otherwise NaN."""
    if not counts.sum() or not is_number(levels).all():
        return np.nan
    distances = abs(levels - np.average(levels, weights=counts))
    nearest = distances.argmin()
    is_mean = distances[nearest] < IMPUTED_TOLERANCE * np.average(distances, weights=counts)
    return float(levels[nearest]) if is_mean and counts[nearest] > 2 else np.nan
