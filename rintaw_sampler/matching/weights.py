"""From how often each candidate was matched to centred weights, which are all that the test takes from matching."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy  # which imports its slow optimiser only when that is used
from scipy import sparse

from .candidates import Candidates

# A test reads at most this many matched candidates, and as many others. By then z is far beyond any threshold.
MAX_TESTED = 32_768
# A sample of this many unmatched candidates for each matched row stands for them all. Fewer add noise to the test.
UNMATCHED_PER_MATCH = 8
# The sample has at least this many, which take little time to read.
MIN_UNMATCHED = 4096
# A candidate counts as matched from this many expected rows. Lower reads many more candidates for little weight.
MIN_EXPECTED_ROWS = 0.02
# Calls are gathered into at most this many groups, each with its own share in the suspect. More take longer to fit.
MAX_GROUPS = 64
# Each group needs this many candidates. With fewer, its fitted share would absorb the evidence.
MIN_GROUP_SIZE = 16
# From this many copies of each distinct candidate, the mark lies in how often each occurs.
REPEATING = 1.2
# Groups that hold the same candidates make the regression singular. A ridge of this relative size mends that.
RIDGE = 1e-9
# The solver may take this many steps for each group. SciPy's default is too few for nearly singular problems.
SOLVER_STEPS_PER_GROUP = 100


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
    of_call: Candidates | None = None  # If this is set, the weights are on one call's candidates and not the family's.


def weightings(candidates: Candidates, all_totals: np.ndarray) -> Iterator[Weights]:
    """Weights for candidates that were matched so many times: against all the calls, and against the likeliest one."""
    distinct, matched = candidates.distinct, float(all_totals.sum())
    chosen, stands_for = _chosen(all_totals)
    copies, totals = distinct.copies[chosen].astype(float), all_totals[chosen].astype(float)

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
    # The square root stabilises the variance of a count.
    rates = np.sqrt(totals / copies + 0.25) - 0.5
    whole = len(chosen) == len(distinct.first)

    # The weights are the residuals of a non-negative least-squares fit of the counts to each group of calls.
    count = int(np.clip(len(chosen) // MIN_GROUP_SIZE, 1, min(MAX_GROUPS, len(numbers))))
    groups = np.arange(len(numbers)) * count // len(numbers)
    by_group, observed = held @ sparse.csr_array(np.eye(count)[groups]), rates * copies
    scaled = by_group.multiply((stands_for / copies)[:, None]).tocsr()
    gram, sums = (by_group.T @ scaled).toarray(), scaled.T @ observed
    root = np.linalg.cholesky(gram + np.eye(len(gram)) * RIDGE * (1 + gram.trace()))
    shares = scipy.optimize.nnls(root.T, np.linalg.solve(root, sums), maxiter=SOLVER_STEPS_PER_GROUP * len(gram))[0]
    values = (observed - by_group @ shares) * stands_for
    chances = (totals / copies).clip(max=1)
    yield Weights(chosen, values, stands_for, chances, shares[groups[calls]], matches, matched, whole)

    if len(numbers) > 1 and len(candidates) > REPEATING * len(distinct.first):
        # Calls then share their rows, and only the counts tell which call a table came from. That call is tested as if
        # it were alone in the record, which is how the marker checked it.
        scaled = held.multiply((stands_for / copies)[:, None]).tocsr()
        best = np.argmax(scaled.T @ totals / np.sqrt((scaled * held).sum(0) + np.finfo(float).eps))
        call = Candidates([part for part in candidates.parts if numbers.get(part.facts.call) == best])
        its_totals = all_totals[np.searchsorted(distinct.hashes, call.distinct.hashes)]
        yield from (replace(weights, of_call=call) for weights in weightings(call, its_totals))


def _chosen(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The candidates that a test reads, and how many each stands for. Any first few are a fair sample."""
    is_matched = totals > MIN_EXPECTED_ROWS * min(1.0, totals.max())
    if is_matched.sum() > MAX_TESTED:
        end = np.flatnonzero(is_matched)[MAX_TESTED]
        is_matched = is_matched[:end]
    matched, others = np.flatnonzero(is_matched), len(is_matched) - int(is_matched.sum())
    wanted = int(np.clip(UNMATCHED_PER_MATCH * totals.sum(), MIN_UNMATCHED, MAX_TESTED))
    unmatched = np.flatnonzero(~is_matched[: wanted + len(matched)])[:wanted]
    stands_for = np.append(np.ones(len(matched)), np.full(len(unmatched), others / max(1, len(unmatched))))
    return np.append(matched, unmatched), stands_for
