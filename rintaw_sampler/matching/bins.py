"""A column cut into quantile bins, which is how rows are compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..format.cells import TEXT_RANGE, Cells

# A column with at most this many bins is discrete: it may hold labels, whatever their type.
MAX_DISCRETE_BINS = 48
# Numbers with at most this many values are modelled as categories, and other columns are coarsened to as many.
MAX_CATEGORIES = 12
# A column is text once this share of its cells is. A few stray words leave a column of numbers numeric.
MIN_TEXT_SHARE = 0.1
# A column that is written with more decimals than this counts as not rounded at all.
MAX_DECIMALS = 6
# A value may be off by this share of its last decimal place, as after storage in float32, and still count as rounded.
ROUNDING_TOLERANCE = 1e-3


def values_of(cells: Cells) -> np.ndarray:
    """Each cell's canonical value, NaN if it is missing: [columns, rows] float64."""
    largest = TEXT_RANGE[1]  # This stands for infinity, so that differences stay numbers.
    values: np.ndarray = cells.levels.cpu().numpy().clip(-largest, largest)[cells.codes.cpu().numpy()]
    return values


def is_number(values: np.ndarray) -> np.ndarray:
    """Whether each canonical value is a finite number, and so not missing, infinite or text."""
    return abs(values) < TEXT_RANGE[0]


@dataclass(frozen=True, eq=False)
class Bins:
    """Runs of a column's values, in order. Missing cells have a code of their own, which follows the last bin's."""

    low: np.ndarray  # each bin's least value
    high: np.ndarray
    shares: np.ndarray  # of the cells that are present
    mean: float = 0.0  # of the column's numbers
    std: float = 1.0  # their standard deviation, or 1 if they are all the same
    decimals: int | None = None  # that the values are written with, if they are few

    @classmethod
    def of(cls, values: np.ndarray, max_bins: int, cuts: np.ndarray | None = None) -> Bins:
        """At most `max_bins` bins of about equal shares, cut again at `cuts`. A common value gets one to itself."""
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if not len(levels):
            levels, counts = np.zeros(1), np.ones(1, int)
        shares = counts / counts.sum()
        runs = np.arange(len(levels))
        if len(levels) > max_bins:
            runs = (_midranks(shares) * max_bins).astype(int)
        if cuts is not None:
            runs = runs + np.searchsorted(cuts, levels)
        starts = np.flatnonzero(np.diff(runs, prepend=-1))

        numbers = values[is_number(values)]
        mean, std = (float(numbers.mean()), float(numbers.std())) if len(numbers) else (0.0, 0.0)
        decimals = next((each for each in range(MAX_DECIMALS + 1) if not _has_more(levels, each).any()), None)
        high = np.maximum.reduceat(levels, starts)
        return cls(levels[starts], high, np.add.reduceat(shares, starts), mean, std or 1.0, decimals)

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def edges(self) -> np.ndarray:
        edges: np.ndarray = (self.high[:-1] + self.low[1:]) / 2
        return edges

    @cached_property
    def middle(self) -> np.ndarray:
        middle: np.ndarray = (self.low + self.high) / 2
        return middle

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each bin's midrank, between 0 and 1."""
        return _midranks(self.shares)

    @cached_property
    def is_text(self) -> bool:
        return bool(self.shares[self.low >= TEXT_RANGE[0]].sum() > MIN_TEXT_SHARE)

    @property
    def is_discrete(self) -> bool:
        return len(self) <= MAX_DISCRETE_BINS

    @property
    def is_categorical(self) -> bool:
        return self.is_discrete if self.is_text else len(self) <= MAX_CATEGORIES

    def codes(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), len(self), np.searchsorted(self.edges, values))

    def coarsened(self, codes: np.ndarray) -> np.ndarray:
        """The codes of a discrete column as they are, and those of any other gathered into a few quantile groups."""
        if self.is_discrete:
            return codes
        groups: np.ndarray = (np.append(self.ranks, 1) * MAX_CATEGORIES).astype(int)[codes]
        return groups

    def is_finer(self, values: np.ndarray) -> np.ndarray:
        """Whether each value has more decimals than the column's own values."""
        return np.zeros(len(values), bool) if self.decimals is None else _has_more(values, self.decimals)

    def at(self, quantiles: np.ndarray) -> np.ndarray:
        """The bin at each quantile."""
        return np.searchsorted(self.shares.cumsum(), quantiles).clip(max=len(self) - 1)


def rank_gap(own: Bins, theirs: Bins) -> float:
    """How far, on average, a value's rank in one column is from its rank in the other."""
    return float(abs(theirs.ranks[theirs.codes(own.middle)] - own.ranks) @ own.shares)


def _midranks(shares: np.ndarray) -> np.ndarray:
    ranks: np.ndarray = shares.cumsum() - shares / 2
    return ranks


def _has_more(values: np.ndarray, decimals: int) -> np.ndarray:
    scaled = values * 10.0**decimals
    has_more: np.ndarray = abs(scaled - scaled.round()) > ROUNDING_TOLERANCE
    return has_more
