"""A column cut into a few hundred bins, which is how rows are compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..format.cells import TEXT_RANGE, Cells

FEW_BINS = 48  # a column with no more values than this may hold labels, whatever their type
CLASSES = 12  # into which the bins of any other column can be gathered
BY_VALUE = 0.25  # the share of the cuts that are evenly spaced, so that a long tail is not one bin
MOST_DECIMALS = 6
_LARGEST = TEXT_RANGE[1]  # stands for infinity, so that differences stay numbers


def values_of(cells: Cells) -> np.ndarray:
    """Each cell's canonical value, NaN if it is missing: [columns, rows] float64."""
    values: np.ndarray = cells.levels.cpu().numpy().clip(-_LARGEST, _LARGEST)[cells.codes.cpu().numpy()]
    return values


@dataclass(frozen=True, eq=False)
class Bins:
    """Runs of a column's values, in order. Missing cells have a code of their own, which follows the last bin's."""

    low: np.ndarray  # each bin's least value
    high: np.ndarray
    shares: np.ndarray  # of the cells that are present
    decimals: int | None = None  # that the values are written with, if they are few

    @classmethod
    def of(cls, values: np.ndarray, most: int, cuts: np.ndarray | None = None) -> "Bins":
        """At most so many bins of mostly equal shares, cut again at `cuts`. A common value gets one to itself."""
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if not len(levels):
            levels, counts = np.zeros(1), np.ones(1, int)
        shares = counts / counts.sum()
        runs = np.arange(len(levels))
        if len(levels) > most:
            by_rank, by_value = shares.cumsum() - shares / 2, (levels - levels[0]) / np.ptp(levels)
            runs = (by_rank * (1 - BY_VALUE) * (most - 1)).astype(int) + (by_value * BY_VALUE * most).astype(int)
        if cuts is not None:
            runs = runs + np.searchsorted(cuts, levels)
        decimals = next((each for each in range(MOST_DECIMALS + 1) if not _has_more(levels, each).any()), None)
        starts = np.flatnonzero(np.diff(runs, prepend=-1))
        return cls(levels[starts], np.maximum.reduceat(levels, starts), np.add.reduceat(shares, starts), decimals)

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
    def is_text(self) -> bool:
        return bool(self.shares[self.low >= TEXT_RANGE[0]].sum() > 0.1)

    @property
    def is_few(self) -> bool:
        return len(self) <= FEW_BINS

    @cached_property
    def ranks(self) -> np.ndarray:
        """The middle of each bin's share of the column."""
        ranks: np.ndarray = self.shares.cumsum() - self.shares / 2
        return ranks

    @cached_property
    def frequency_ranks(self) -> np.ndarray:
        """The same with the commonest value first, which no change of labels alters."""
        order = np.argsort(-self.shares, kind="stable")
        ranks: np.ndarray = (self.shares[order].cumsum() - self.shares[order] / 2)[order.argsort()]
        return ranks

    @cached_property
    def classes(self) -> np.ndarray:
        """For each code, missing cells' included, a coarser one."""
        return np.arange(len(self) + 1) if self.is_few else np.append((self.ranks * CLASSES).astype(int), CLASSES)

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation of the column's finite numbers."""
        weights = self.shares * (np.maximum(-self.low, self.high) < TEXT_RANGE[0]) + 1e-300
        # The end bins of a skewed column are long, and their values lie at the inner end.
        values = np.concatenate([self.high[:1], self.middle[1:-1], self.low[-1:]])[: len(self)]
        mean = float(np.average(values, weights=weights))
        return mean, float(np.average((values - mean) ** 2, weights=weights)) ** 0.5 or 1.0

    def codes(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), len(self), np.searchsorted(self.edges, values))

    def is_finer(self, values: np.ndarray) -> np.ndarray:
        """Whether each has more decimals than the column's own values."""
        return np.zeros(len(values), bool) if self.decimals is None else _has_more(values, self.decimals)

    def at(self, quantiles: np.ndarray) -> np.ndarray:
        """The bin at each quantile."""
        return np.searchsorted(self.shares.cumsum(), quantiles).clip(max=len(self) - 1)


def rank_gap(own: Bins, theirs: Bins) -> float:
    """How far, on average, a value's rank in one column is from its rank in the other."""
    return float(abs(theirs.ranks[theirs.codes(own.middle)] - own.ranks) @ own.shares)


def _has_more(values: np.ndarray, decimals: int) -> np.ndarray:
    scaled = values * 10.0**decimals
    has_more: np.ndarray = abs(scaled - scaled.round()) > 1e-3
    return has_more
