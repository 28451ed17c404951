"""Statistics of one whole column: how often its values repeat, how they are spaced, and how its range ends.

Every generator draws its rows independently. One that draws from the real values adds a second round of sampling
noise, so that values repeat and bunch more than a smooth density allows. One that draws from a smooth model fills
the gaps between real values and clips at their bounds. Real columns are often more even than any draw.
"""

import numpy as np

from .grid import Floats, Ints, Statistics

REPEATS = (
    *("dispersion", "dispersion_past_mode", "same_count", "count_cap", "balance", "singles"),
    *("ties", "ties_past_heaps", "ties_surely", "ties_error", "ties_follow"),
)
# Gaps are compared over runs of so many values, and counts over runs of so many steps.
RUNS = (1, 2, 4, 9)
SPACING = (
    *(f"{name}_{run}" for name in ("bunching", "jaggedness") for run in RUNS),
    *("sharpest", "regular", "even_heaps", "strays", "stray_step", "steps"),
)
ENDS = (*(f"{end}_{name}" for end in ("low", "high") for name in ("gap", "tail", "clipped")), "negatives", "room")
# Values that lie more steps apart than this have no bearing on each other's counts.
FAR = 100


def contrast(first: Floats | float, second: Floats | float, prior: float = 1.0) -> Floats:
    """The log of a ratio, drawn towards 0 where both are small beside the prior."""
    return np.asarray(np.log((first + prior) / (second + prior)))


def column_statistics(levels: Floats, counts: Ints, is_category: bool) -> Statistics:
    """Takes a column's distinct values in order, with any NaN last, and how often each occurs."""
    found = _spectrum(counts)
    numbers, counts = levels[~np.isnan(levels)], counts[~np.isnan(levels)]
    if is_category or len(numbers) < 4:
        return found
    gaps = np.diff(numbers)
    # The counts along a line with one place for each of the column's finest steps, and long empty stretches cut short.
    places = np.cumsum(np.append(FAR, np.rint(gaps / gaps.min()).clip(max=FAR + 1))).astype(np.intp)
    line = np.bincount(places, counts, places[-1] + FAR + 1).astype(float)
    found |= _ties(line, places) | _jaggedness(line[FAR:-FAR]) | _gaps(numbers, counts)
    for end, order in (("low", 1), ("high", -1)):
        found |= {f"{end}_{name}": value for name, value in _end(numbers[::order], counts[::order]).items()}
    values = np.repeat(numbers, counts)
    negatives = (values < 0).sum()
    # A few negative numbers are what a smooth model makes of a column that ends at 0.
    found["negatives"] = np.log1p(negatives) * (negatives < 0.08 * len(values))
    return found | {"room": np.arcsinh(numbers[0] / values.std())}


def _spectrum(counts: Ints) -> Statistics:
    """How many values occur once, twice and so on, against draws with replacement from equally likely values."""
    spectrum = np.bincount(counts, minlength=counts.max() + 3)
    usual, freedom = spectrum[2:].argmax() + 2, max(len(counts) - 1, 1)
    chi_square = counts.var() * len(counts) / counts.mean()
    return {
        "dispersion": _dispersion(counts),
        "dispersion_past_mode": _dispersion(np.sort(counts)[:freedom]),
        "same_count": contrast(float(spectrum[usual]), (spectrum[usual - 1] + spectrum[usual + 1]) / 2, 2),
        "count_cap": np.log(spectrum[counts.max()]) * (counts.max() > 1),
        "balance": min(2, np.arcsinh(np.log((chi_square + 0.02) / freedom) * np.sqrt(freedom / 2))),
        "singles": spectrum[1] / len(counts),
    }


def _dispersion(counts: Ints) -> Floats:
    """The counts' variance against that of a Poisson distribution with its zeros left out."""
    mean = rate = float(counts.mean())
    for _ in range(20):
        rate = min(mean * (1 - np.exp(-rate)), 2 * (mean - 1))
    return contrast(counts.var() * len(counts), max(mean * (1 + rate - mean), 0) * len(counts), 3)


def _ties(line: Floats, places: Ints) -> Statistics:
    """How many more rows share a row's value than hold each value beside it.

    That is near 0 for a smooth density, and n / N more in every column of n rows that were drawn from N real ones.
    """
    counts, total = line[places], np.cumsum(line)

    def around(reach: int) -> Floats:
        low, high = np.maximum(places - reach, places[0]), np.minimum(places + reach, places[-1])
        return np.asarray((total[high] - total[low - 1] - counts) / (high - low))

    near = around(2)
    # Sparse stretches say the most. A pile, such as a code for "unknown", is no matter of chance.
    weights = counts * (counts <= 3 * near + 8) / (0.3 + around(6)) ** 2 + 1e-9
    weights /= weights.sum()
    heaped = max(weights @ near, *(weights @ (line[places + lag] + line[places - lag]) / 2 for lag in (2, 5, 10, FAR)))
    excess = weights @ (counts - 1) - heaped
    error = np.sqrt(2 * (weights**2 / counts) @ (near + 0.05 + 0.05 * near**2))
    logs = np.log(counts) - np.log(counts).mean()
    return {
        "ties": np.arcsinh(10 * weights @ (counts - 1 - near)),
        "ties_past_heaps": np.arcsinh(10 * excess),
        "ties_surely": np.arcsinh(excess / error),
        "ties_error": np.log(error),
        "ties_follow": np.arcsinh(logs[1:] @ logs[:-1] / (logs @ logs + 1e-6) * np.sqrt(len(logs))),
        "even_heaps": contrast(counts @ line[places + 2], counts @ (line[places + 1] + line[places + 3]) / 2, 10),
    }


def _jaggedness(line: Floats) -> Statistics:
    """Second differences of counts, against Poisson noise, where there are enough rows to tell."""
    found: Statistics = {}
    total = np.append(0, np.cumsum(line))
    for run in RUNS:
        sums = total[run:] - total[:-run]
        parts = np.array([sums[: -2 * run], sums[run:-run], sums[2 * run :]])
        before, middle, after = np.sqrt(parts[:, parts.sum(0) >= 9] + 3 / 8)
        squares = (middle - (before + after) / 2) ** 2 / (3 / 8)
        found[f"jaggedness_{run}"] = contrast(squares.clip(max=6).sum(), len(squares), 4 * run)
        found.setdefault("sharpest", np.log1p(squares.max(initial=0)))
    return found


def _gaps(numbers: Floats, counts: Ints) -> Statistics:
    gaps, heavy = np.diff(numbers), numbers[counts >= 4]
    step, usual = gaps.min(), np.median(gaps)
    found: Statistics = {
        "regular": np.mean(np.abs(gaps / usual - 1) < 0.05) * np.mean(counts == 1),
        "steps": np.log(usual / step),
        "strays": np.log1p(((counts[1:-1] == 1) & (np.maximum(counts[:-2], counts[2:]) >= 8)).sum()),
        "stray_step": np.log(np.diff(heavy).min() / step) if len(heavy) > 2 else 0.0,
    }
    for run in RUNS:
        spans = numbers[run:] - numbers[:-run]
        first, second = spans[:-run], spans[run:]
        # Under a smooth density, the first span's share of the two follows Beta(run, run).
        squares = ((first - second) / (first + second))[first + second > 8 * run * step] ** 2
        found[f"bunching_{run}"] = contrast(squares.sum() * (2 * run + 1), len(squares), 10 * run)
    return found


def _end(numbers: Floats, counts: Ints) -> Statistics:
    """Takes the values from one end inwards. Real values pile up at round limits, and clipped ones at any."""
    gaps = np.abs(np.diff(numbers[:31]))
    is_round = np.isclose(float(f"{numbers[0]:.0e}"), numbers[0], atol=0)
    return {
        "gap": np.log(gaps[0] / gaps[:8].mean()),
        "tail": np.log(gaps[:8].mean() / gaps.mean()),
        "clipped": 0.0 if is_round else contrast(counts[0], float(counts[1:4].max()), 0.5).clip(0),
    }
