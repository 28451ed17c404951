"""What each cell gives away within its own column: repeats, heaps, digits, and the edges of the range."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from .grid import Floats, Ints

# Float32 holds this many decimal digits for certain.
DIGITS = 6
# A value is compared with this many distinct values on either side.
REACH = 3
FRACTION_TERMS = 9
# A value lies in a sparse stretch if a smooth density would give it fewer rows than this.
SPARSE = 0.5

COUNTS = ("category", "missing", "count", "share", "single", "mode", "levels", "even", "poisson")
EDGES = ("rank", "outer", "far", "lowest", "highest", "zero", "edge_pile", "uniform", "normal")
HEAPS = ("heap", "excess", "gap", "bump", "crowding", "roughness", "sparse", "redrawn", "redrawn_surely")
DIGIT_PATTERNS = ("places", "round", "last_digit", "last_two", "fraction")
CELL = (*COUNTS, *EDGES, *HEAPS, *DIGIT_PATTERNS)


@dataclass(frozen=True)
class Column:
    codes: Ints  # [rows]; equal cells have equal codes, which rise with the value; missing is last
    counts: Ints  # [codes]
    scores: Floats  # [rows]; normal scores, 0 where missing
    features: Floats  # [len(CELL), rows]


def describe_column(values: Floats, is_category: bool) -> Column:
    levels, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    rows, missing = len(values), np.isnan(levels)
    known = len(levels) - int(missing.sum())
    features = np.zeros((len(CELL), len(levels)))
    once, twice, thrice = np.bincount(counts, minlength=4)[1:4]
    found = {
        "category": float(is_category),
        "missing": missing,
        "count": np.log(counts) / 3,
        "share": counts / rows,
        "single": counts == 1,
        "mode": counts == counts.max(),
        "levels": np.log(len(levels)) / 4,
        "even": np.log(0.1 + counts.var() / counts.mean()) / 4,
        # Near 0 where values were drawn with replacement from a list of different ones.
        "poisson": np.log((1.5 * once * thrice + 10) / (twice**2 + 10)) / 2,
    }
    for name, feature in found.items():
        features[CELL.index(name)] = feature
    scores = normal_scores(levels, counts)
    if known > 2 and not is_category:
        numbers, times = levels[:known], counts[:known]
        found = {**_edges(numbers, times, scores[:known]), **_heaps(numbers, times), **_digits(numbers, times)}
        for name, feature in found.items():
            features[CELL.index(name), :known] = feature
    return Column(codes, counts, scores[codes], features[:, codes])


def normal_scores(levels: Floats, counts: Ints) -> Floats:
    """For distinct values in order, the normal quantile of each one's middle rank, and 0 for NaN."""
    known = counts * ~np.isnan(levels)
    return np.asarray(np.where(known > 0, ndtri((np.cumsum(known) - known / 2) / max(float(known.sum()), 1)), 0))


def _edges(numbers: Floats, counts: Ints, scores: Floats) -> dict[str, Floats]:
    mean = np.average(numbers, weights=counts)
    spread = np.average(np.abs(numbers - mean), weights=counts)
    at = np.arange(len(numbers))
    pile = np.zeros(len(numbers))
    pile[[0, -1]] = np.log(counts[0] / counts[1:3].mean()), np.log(counts[-1] / counts[-3:-1].mean())
    below, margin = ndtr(scores), np.diff(numbers).min() / 2
    flat = (numbers - numbers[0] + margin) / (numbers[-1] - numbers[0] + 2 * margin)
    bell = ndtr((numbers - mean) / np.sqrt(np.average((numbers - mean) ** 2, weights=counts)))

    def distance(shape: Floats) -> Floats:
        """Kolmogorov's statistic: at most 0 or so where the column was drawn from this shape."""
        return np.asarray(np.log([0.1 + np.abs(below - shape).max() * np.sqrt(counts.sum())]) / 2)

    return {
        "rank": scores / 2,
        "outer": np.abs(scores) / 2,
        "far": np.arcsinh((numbers - mean) / spread) / 2,
        "lowest": 1.0 * (at == 0),
        "highest": 1.0 * (at == at[-1]),
        "zero": 1.0 * (numbers == 0),
        "edge_pile": pile / 2,
        "uniform": distance(flat),
        "normal": distance(bell),
    }


def _heaps(numbers: Floats, counts: Ints) -> dict[str, Floats]:
    """Compares each value's count with what a smooth density over the column's finest step would give it."""
    at, gaps, total = np.arange(len(numbers)), np.diff(numbers), np.append(0, np.cumsum(counts))
    step = gaps.min()

    def around(reach: int) -> tuple[Floats, Floats, Floats]:
        low, high = np.maximum(at - reach, 0), np.minimum(at + reach, at[-1])
        return 1.0 * (total[high + 1] - total[low] - counts), numbers[high] - numbers[low], 1.0 * (high - low)

    near_rows, near_width, near_values = around(REACH)
    wide_rows, wide_width, _ = around(8 * REACH)
    expected = near_rows * step / near_width
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    # Square roots of Poisson counts have variance 1/4, so their second differences have variance 3/8.
    root = np.sqrt(counts)
    bump = np.pad(root[1:-1] - (root[:-2] + root[2:]) / 2, 1) / np.sqrt(3 / 8)
    # A generator that draws from the real values repeats them even where values lie far apart.
    is_sparse = expected < SPARSE
    repeated, by_chance = (counts[is_sparse] > 1).sum(), expected[is_sparse].sum() / 2
    return {
        "heap": np.log(counts * near_values / near_rows) / 2,
        "excess": np.log(counts / (1 + expected)) / 2,
        "gap": np.log(nearest * near_values / near_width).clip(-6) / 2,
        "bump": np.arcsinh(bump) / 2,
        "crowding": np.log(near_rows / near_width * wide_width / wide_rows).clip(-6, 6) / 2,
        "roughness": np.full(len(numbers), np.log1p(np.mean(bump**2)) / 2),
        "sparse": 1.0 * is_sparse,
        "redrawn": np.array([3 * (repeated - by_chance) / (is_sparse.sum() + 10)]),
        "redrawn_surely": np.arcsinh([(repeated - by_chance) / np.sqrt(by_chance + 1)]) / 2,
    }


def _digits(numbers: Floats, counts: Ints) -> dict[str, Floats]:
    """How round each value is for its column, and how common its last digits are."""
    size = np.abs(numbers)
    unit = np.floor(np.log10(np.where(size > 0, size, size.max())) + 1e-7) - (DIGITS - 1)
    mantissa = np.rint(size / 10.0**unit).astype(np.int64)
    zeros = (mantissa[:, None] % 10 ** np.arange(1, DIGITS) == 0).sum(1)
    # A column is cut at so many decimals, or at so many significant digits. Neither cut makes a value round.
    finest = np.maximum((unit + zeros)[size > 0].min(), unit + zeros[size > 0].min())
    whole = np.rint(size / 10.0**finest).astype(np.int64)
    # Only values of several digits can favour an ending.
    weights = np.sqrt(counts) * (whole >= 10)

    def ending(base: int) -> Floats:
        others = np.bincount(whole % base, weights, base)[whole % base] - weights
        return np.asarray(np.log((others + 2) / (weights.sum() / base + 2)) * (whole >= 10))

    return {
        "places": np.log10(whole + 1) / 4,
        "round": ((unit + zeros - finest).clip(0, 3) + 0.7 * (mantissa // 10**zeros % 5 == 0)) * (size > 0) / 2,
        "last_digit": ending(10),
        "last_two": ending(100),
        "fraction": _simplicity(size, np.maximum(10.0 ** (finest - (finest == unit)) / 2, size * 1e-7)),
    }


def _simplicity(size: Floats, tolerance: Floats) -> Floats:
    """Near 0 for arbitrary digits, and larger for a ratio of small whole numbers: continued fractions find it."""
    rest, before, denominator = size % 1, np.zeros(len(size)), np.ones(len(size))
    if not rest.any():
        return rest
    for _ in range(FRACTION_TERMS):
        is_open = np.abs(size * denominator - np.rint(size * denominator)) > tolerance * denominator
        if not is_open.any():
            break
        inverse = 1 / np.maximum(rest, 1e-12)
        term = np.floor(inverse)
        rest = inverse - term
        before, denominator = denominator, np.where(is_open, term * denominator + before, denominator)
    return np.asarray(-np.log10(denominator**2 * tolerance * 2).clip(-6, 0) / 3)
