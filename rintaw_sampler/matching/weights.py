"""From how often each candidate was matched to centred weights, which are all that the test takes from matching."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy  # which imports its slow optimiser only when that is used
from scipy import sparse

from .candidates import Candidates

MOST_MATCHED = 32_768  # candidates that a test reads. Past this, z is far beyond any threshold.
UNMATCHED_FOR_EACH, FEWEST_UNMATCHED, MOST_UNMATCHED = 8, 4096, 32_768  # a sample of the others stands for them all
MOST_GROUPS, ROWS_FOR_EACH_GROUP = 64, 16  # of calls, each with a share of its own in the suspect table
MOST_RAKED, RAKING_CAUTION = 4, 3.0  # columns, and the χ² for each degree of freedom from which one is raked
REPEATING = 1.2  # copies for each distinct candidate, from which the mark lies in how often each occurs


@dataclass(frozen=True, eq=False)
class Weights:
    """Weights on distinct candidates. They are above 0 for those that the suspect holds more of than it should."""

    rows: np.ndarray
    values: np.ndarray
    stands_for: np.ndarray  # how many candidates each value has been scaled up for, where a sample stands for them
    chances: np.ndarray  # that the suspect holds each
    shares: np.ndarray  # [pools]: about what share of each pool's candidates the suspect holds
    matches: np.ndarray  # [pools]: how often each pool's candidates were matched
    matched: float  # how many of the suspect's rows they rest on
    whole: bool  # whether `rows` lists every distinct candidate, and not a sample


def weightings(candidates: Candidates, totals: np.ndarray) -> Iterator[Weights]:
    """Weights for candidates that were matched so many times: against all the calls, and against the likeliest one."""
    distinct, matched = candidates.distinct, float(totals.sum())
    chosen, stands_for = _chosen(totals)
    copies, totals = distinct.copies[chosen].astype(float), totals[chosen].astype(float)

    # Copies of each chosen candidate in each call.
    places = np.full(len(distinct.first), -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    positions = np.flatnonzero((places >= 0)[distinct.rows])
    numbers: dict[str, int] = {}
    calls = np.array([numbers.setdefault(pool.facts.call, len(numbers)) for pool in candidates.pools])
    pools = candidates.pool_of(positions)
    entries = places[distinct.rows[positions]], calls[pools]
    matches = np.bincount(pools, totals[entries[0]], len(calls))
    held = sparse.csr_array((np.ones(len(positions)), entries), (len(chosen), len(numbers)))

    # A candidate that many rows lie near counts for more, but not in proportion: that is mostly the data's own doing.
    rates = np.sqrt(totals / copies + 0.25) - 0.5
    whole = len(chosen) == len(distinct.first)
    classes = [
        bins.classes[codes] for bins, codes in zip(candidates.bins.values(), distinct.codes[chosen].T, strict=True)
    ]

    def centred(groups: np.ndarray, by_group: sparse.csr_array, observed: np.ndarray) -> Weights:
        scaled = by_group.multiply((stands_for / copies)[:, None]).tocsr()
        gram, sums = (by_group.T @ scaled).toarray(), scaled.T @ observed
        root = np.linalg.cholesky(gram + np.eye(len(gram)) * 1e-9 * (1 + gram.trace()))
        shares = scipy.optimize.nnls(root.T, np.linalg.solve(root, sums), maxiter=100 * len(gram))[0]
        values = observed * stands_for - _raked(by_group @ shares * stands_for, observed * stands_for, classes)
        by_pool = np.append(shares, 0)[groups[calls]]
        return Weights(chosen, values, stands_for, (totals / copies).clip(max=1), by_pool, matches, matched, whole)

    count = int(np.clip(len(chosen) // ROWS_FOR_EACH_GROUP, 1, min(MOST_GROUPS, len(numbers))))
    groups = np.arange(len(numbers)) * count // len(numbers)
    yield centred(groups, held @ sparse.csr_array(np.eye(count)[groups]), rates * copies)
    if len(numbers) > 1 and len(candidates) > REPEATING * len(distinct.first):
        # Calls then share their rows, and only the counts tell which call a table came from.
        scaled = held.multiply((stands_for / copies)[:, None]).tocsr()
        best = np.argmax(scaled.T @ totals / np.sqrt((scaled * held).sum(0) + 1e-9))
        yield centred(np.where(np.arange(len(numbers)) == best, 0, -1), held[:, [best]], totals)


def _raked(expected: np.ndarray, observed: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    """The expected counts, scaled to the suspect's in the columns that it has clearly been filtered or resampled by."""
    size = np.sum((observed - expected) ** 2) / max(expected.sum(), 1e-9)  # of one count's noise
    for _ in range(MOST_RAKED):
        sums = [(np.bincount(its, observed), np.bincount(its, expected) + 1e-9) for its in classes]
        excess = [
            np.sum((seen - due) ** 2 / (due + size)) - RAKING_CAUTION * size * (len(due) + 4) for seen, due in sums
        ]
        if max(excess) <= 0:
            break
        seen, due = sums[worst := int(np.argmax(excess))]
        expected = expected * (seen / due)[classes[worst]]
    return expected


def _chosen(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The candidates that a test reads, and how many each stands for. Any first few are a fair sample."""
    is_matched = totals > 0.02 * min(1.0, totals.max())
    if is_matched.sum() > MOST_MATCHED:
        end = np.flatnonzero(is_matched)[MOST_MATCHED]
        is_matched = is_matched[:end]
    matched, others = np.flatnonzero(is_matched), len(is_matched) - int(is_matched.sum())
    wanted = int(np.clip(UNMATCHED_FOR_EACH * totals.sum(), FEWEST_UNMATCHED, MOST_UNMATCHED))
    unmatched = np.flatnonzero(~is_matched[: wanted + len(matched)])[:wanted]
    stands_for = np.append(np.ones(len(matched)), np.full(len(unmatched), others / max(1, len(unmatched))))
    return np.append(matched, unmatched), stands_for
