"""Error ÷ plain: the root mean square error of a family of statistics, divided by that of as many plain rows.

A release is held against other rows of its generator. If the two were split at random, the squared difference in a
statistic would have a mean that is known exactly. So no plain rows need be drawn, plain rows give 1 on average, and the
other rows' own noise is taken out. Ratios stay squared until the end, since only squares can be averaged without bias.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .edits import numeric_columns
from .fidelity import spread

WAYS = {f"{way}-way tables": way for way in (1, 2, 3, 4)}
WORST_TRIPLE, GROUP_MEANS, LABELS, WHOLE_ROWS = "worst triple", "group means", "labels", "whole rows"
FAMILIES = (*WAYS, WORST_TRIPLE, GROUP_MEANS, LABELS, WHOLE_ROWS)

BINS = 5
MOST_COLUMNS = 32  # of a wider table, so many are crossed, evenly spread
MOST_TABLES = {1: MOST_COLUMNS, 2: 150, 3: 500, 4: 100}  # if there are more of one way, so many are drawn at random
MOST_GROUPINGS, MOST_MEANS = 60, 4  # pairs of columns to group by, and columns to average for each
FEWEST_IN_GROUP = 10  # rows that a group must expect in the release
FEWEST_WITH_LABEL = 5  # rows in all; a rarer label says nothing of its frequency
NOISE_REACH = 5.0  # no triple's estimate is shrunk by more than so many standard errors

Codes = NDArray[np.int64]
Floats = NDArray[np.float64]
Rows = slice | NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Squares:
    """The squares of one release's error ÷ plain.

    Attributes:
        families: by name, for each family that the table has. Noise can make a square negative.
        triples: for each column triple.
        triple_noise: the variance of each of those in plain rows.
    """

    families: dict[str, float]
    triples: Floats
    triple_noise: Floats


def against_truth(releases: Sequence[pd.DataFrame], truth: pd.DataFrame) -> list[Squares]:
    """Measures each release against independent plain rows, of which four times as many add little noise."""
    ends = np.cumsum([len(truth), *map(len, releases)])
    parts = [slice(start, stop) for start, stop in pairwise(ends)]
    return _Comparison(pd.concat([truth, *releases], ignore_index=True), parts, slice(len(truth))).squares()


def against_candidates(candidates: pd.DataFrame, choices: Sequence[NDArray[np.int64]]) -> list[Squares]:
    """Measures the rows kept by each choice, given as positions, against all the candidates.

    The candidates' own error is that of plain rows, so it is added at its known size and brings no noise.
    """
    return _Comparison(candidates, choices, None).squares()


def ratios(releases: Iterable[Squares]) -> dict[str, float]:
    """Error ÷ plain in each family, pooled over releases."""
    means = pd.DataFrame([release.families for release in releases]).mean()
    return {name: math.sqrt(max(0.0, means[name])) for name in FAMILIES if name in means}


def _worst(squares: Floats, noise: Floats) -> float:
    """The largest of many noisy squares, each first shrunk to their mean by as much as noise explains their spread.

    The plain maximum would be well above 1 for plain rows. The true spread is DerSimonian and Laird's estimate.
    """
    weights = 1 / noise
    mean = np.average(squares, weights=weights)
    excess = weights @ (squares - mean) ** 2 - (len(squares) - 1)
    variance = excess / (weights.sum() - weights @ weights / weights.sum()) if len(squares) > 1 else 0.0
    shrunk = mean + (squares - mean) * max(0.0, variance) / (max(0.0, variance) + noise)
    return float(np.maximum(shrunk, squares - NOISE_REACH * np.sqrt(noise * np.maximum(1, squares))).max())


class _Comparison:
    """Releases that are parts of one table. With no `truth` part, the whole table is their candidates."""

    def __init__(self, table: pd.DataFrame, releases: Sequence[Rows], truth: Rows | None) -> None:
        self.releases, self.truth, self.random = releases, truth, np.random.default_rng(0)
        self.whole_rows = pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]
        self.columns: list[Codes] = []  # each cell's bin or label
        self.labels: list[Codes] = []
        self.numbers: dict[int, Floats] = {}
        for place in spread(table.shape[1], MOST_COLUMNS):
            column = table.iloc[:, place]
            if column.dtype.kind in "mM":
                column = (column - column.min()).dt.total_seconds()
            if numeric_columns(column.to_frame()):
                numbers = column.to_numpy(float, na_value=np.nan)
                codes = _rank_bins(numbers)
                self.numbers[len(self.columns)] = _scaled(numbers)
            else:
                self.labels.append(codes := pd.factorize(column, use_na_sentinel=False)[0])
            self.columns.append(codes)
        self.sizes = [int(codes.max()) + 1 for codes in self.columns]

    def squares(self) -> list[Squares]:
        families: dict[str, Floats] = {}
        triples = noise = np.empty((0, len(self.releases)))
        for name, way in WAYS.items():
            tables = [self._frequencies(self._crossed(places)) for places in self._some(way, MOST_TABLES[way])]
            if varied := [table for table in tables if table[1].all()]:
                errors, plain, variances = np.stack(varied, 1)
                families[name] = errors.sum(0) / plain.sum(0)
                if way == 3:
                    triples, noise = errors / plain, variances
                    families[WORST_TRIPLE] = np.array([_worst(*pair) for pair in zip(triples.T, noise.T, strict=True)])
        for name, parts in (
            (GROUP_MEANS, self._group_means()),
            (LABELS, map(self._each_label, self.labels)),
            (WHOLE_ROWS, [self._frequencies(self.whole_rows)[:2]]),
        ):
            errors, plain = sum(parts, np.zeros((2, len(self.releases))))
            if plain.all():
                families[name] = errors / plain
        return [
            Squares({name: float(values[i]) for name, values in families.items()}, triples[:, i], noise[:, i])
            for i in range(len(self.releases))
        ]

    def _some(self, way: int, most: int) -> list[tuple[int, ...]]:
        every = list(combinations(range(len(self.columns)), way))
        return [every[i] for i in self.random.permutation(len(every))[:most]]

    def _crossed(self, places: Sequence[int]) -> Codes:
        """Each row's cell in the table that crosses these columns."""
        codes, size = self.columns[places[0]], self.sizes[places[0]]
        for place in places[1:]:
            codes, size = codes * self.sizes[place] + self.columns[place], size * self.sizes[place]
            if size > len(codes):
                codes, distinct = pd.factorize(codes)
                size = len(distinct)
        return codes

    def _sums(self, codes: Codes, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """For each release and code, the sum in the release, and in it and the other rows together."""
        size = int(codes.max()) + 1

        def total(rows: Rows) -> Floats:
            return np.bincount(codes[rows], None if weights is None else weights[rows], size).astype(float)

        own = np.stack([total(rows) for rows in self.releases])
        return own, np.broadcast_to(total(slice(None)), own.shape) if self.truth is None else own + total(self.truth)

    def _gain(self, share: Floats) -> Floats:
        """What a squared difference beyond chance adds to the squared ratio, for this share of the rows."""
        return 1 - share if self.truth is None else 1 / (1 - share)

    def _deviations(self, codes: Codes) -> tuple[Floats, Floats, Floats, Floats]:
        """Each cell's squared error and what plain rows would have, with its count and the release's share of all."""
        own, both = self._sums(codes)
        rows = both.sum(1, keepdims=True)
        share = own.sum(1, keepdims=True) / rows
        plain = share * (1 - share) * both * (rows - both) / (rows - 1)  # the hypergeometric variance
        return plain + self._gain(share) * ((own - share * both) ** 2 - plain), plain, both, share

    def _frequencies(self, codes: Codes) -> Floats:
        """For each release: a table's squared error, that of plain rows, and the variance of their ratio."""
        errors, plain, both, share = self._deviations(codes)
        shares = both / both.sum(1, keepdims=True)
        second, third = (shares**2).sum(1), (shares**3).sum(1)
        variance = 2 * (second - 2 * third + second**2) / np.maximum(1 - second, 1e-12) ** 2
        return np.stack([errors.sum(1), plain.sum(1), variance * self._gain(share[:, 0]) ** 2])

    def _each_label(self, codes: Codes) -> Floats:
        """The sum of the labels' own squared ratios, so that rare ones count as much as common ones; and how many."""
        errors, plain, both, _ = self._deviations(codes)
        counted = (both >= FEWEST_WITH_LABEL) & (plain > 0)
        return np.stack([np.divide(errors, plain, out=np.zeros_like(errors), where=counted).sum(1), counted.sum(1)])

    def _group_means(self) -> Iterable[Floats]:
        """The sum of the groups' own squared ratios, each weighted by its rows; and the sum of the weights."""
        for pair in self._some(2, MOST_GROUPINGS):
            groups = self._crossed(pair) + 1
            others = self.random.permutation([place for place in self.numbers if place not in pair])
            for place in others[:MOST_MEANS].tolist():
                known = np.isfinite(self.numbers[place])
                codes, numbers = groups * known, np.where(known, self.numbers[place], 0)
                (own, rows), (own_sum, total) = self._sums(codes), self._sums(codes, numbers)
                squares = self._sums(codes, numbers**2)[1]
                expected = rows * own.sum(1, keepdims=True) / rows.sum(1, keepdims=True)
                with np.errstate(divide="ignore", invalid="ignore"):
                    share, scatter = own / rows, squares - total**2 / rows
                    plain = share * (1 - share) * scatter * rows / (rows - 1)
                    ratio = 1 + self._gain(share) * ((own_sum - share * total) ** 2 / plain - 1)
                counted = (expected >= FEWEST_IN_GROUP) & (plain > 0) & (scatter > 1e-9 * squares)
                yield np.stack([(np.where(counted, ratio, 0) * rows).sum(1), (counted * rows).sum(1)])


def _rank_bins(numbers: Floats) -> Codes:
    """Bins of equal counts, as far as ties allow, and one more for missing cells."""
    missing = np.isnan(numbers)
    edges = np.quantile(numbers[~missing], np.arange(1, BINS) / BINS, method="lower")
    return np.where(missing, BINS, np.searchsorted(edges, numbers))


def _scaled(numbers: Floats) -> Floats:
    """The numbers about their median, and small enough to square."""
    finite = numbers[np.isfinite(numbers)]
    scaled: Floats = numbers / np.abs(finite).max()
    return scaled - np.median(scaled[np.isfinite(scaled)])
