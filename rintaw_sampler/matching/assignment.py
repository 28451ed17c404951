"""Pairs the columns of two tables by their distributions and correlations, without their names."""

import numpy as np
import scipy  # which imports its slow submodules only when they are used

from .bins import Bins

# Two columns are compared at these quantiles. Leaving out both ends keeps outliers from setting the scale.
QUANTILES = np.linspace(0.02, 0.98, 200)
# A column stays unpaired rather than cost more than this. Higher pairs more filtered columns, and more foreign ones.
MAX_COST = 0.3
# Supposing a change of units costs this much, so that of two columns of one shape, that in the same units wins.
RESCALING_COST = 0.02
# A difference in correlations costs this many times as much as one in distributions.
CORRELATION_WEIGHT = 1.5
# The annealing schedule. One step in its place loses one-hot tables in the "pipeline" edit of `record_edits`.
TEMPERATURES = np.geomspace(0.03, 0.002, 30)
# Sinkhorn's scaling takes this many steps at each temperature. Fewer are quicker, and leave partners overbooked.
SINKHORN_STEPS = 30


def distribution_costs(left: list[Bins], right: list[Bins]) -> np.ndarray:
    """How unlike each two columns are, in the same units or in others, whichever is less: [left, right]."""
    values = np.stack([bins.middle[bins.at(QUANTILES)] for bins in left])
    ranks = np.stack([bins.ranks[bins.at(QUANTILES)] for bins in left])
    in_same_units = np.stack([_same_units_costs(values, ranks, bins) for bins in right], 1)
    distances = scipy.spatial.distance.cdist([*map(_shape, left)], [*map(_shape, right)], "cityblock")
    rescaled = RESCALING_COST + distances / len(QUANTILES)

    is_text = np.array([bins.is_text for bins in left])[:, None]
    is_their_text = np.array([bins.is_text for bins in right])
    in_same_units[is_text != is_their_text] = np.inf
    rescaled[is_text | is_their_text] = np.inf
    costs: np.ndarray = np.minimum(in_same_units, rescaled)
    return costs


def graduated_assignment(
    costs: np.ndarray, own_ranks: np.ndarray, their_ranks: np.ndarray, is_ordered: np.ndarray
) -> list[tuple[int, int, float]]:
    """Pairs columns that are alike and that correlate alike with the other pairs (Gold and Rangarajan, 1996).

    Columns that look alike share their partners at first, and small differences decide between them only as the
    temperature falls.

    Args:
        costs: of pairing each two free columns, by their distributions alone: [left, right].
        own_ranks: the free left columns, and then those that are paired already: [columns, rows].
        their_ranks: the same on the right, with the paired ones in the same order.
        is_ordered: for each of `their_ranks`, whether it holds numbers. Correlations with text mean nothing.

    Returns:
        The left column, the right column and the cost of each pair that costs less than MAX_COST.
    """
    left, right = costs.shape
    own, theirs = _correlations(own_ranks)[:left], _correlations(their_ranks)[:right]
    sampling_error = min(CORRELATION_WEIGHT / np.sqrt(own_ranks.shape[1]), MAX_COST)
    # A pair vouches for others as far as it is assigned, and as its distributions agree.
    agreement = (1 - costs / MAX_COST).clip(min=0) ** 2
    anchors = np.zeros((len(own_ranks), len(their_ranks)))
    anchors[left:, right:] = np.eye(len(own_ranks) - left)

    total_costs = costs
    for temperature in TEMPERATURES:
        anchors[:left, :right] = _soft_assignment(total_costs, temperature) * agreement
        weights = anchors * is_ordered
        weights /= weights.sum() or 1.0
        # This is the weighted mean, over the anchors (k, l), of (own[i, k] - theirs[j, l]) ** 2.
        squares = (own**2 @ weights.sum(1))[:, None] + theirs**2 @ weights.sum(0) - 2 * own @ weights @ theirs.T
        total_costs = costs + CORRELATION_WEIGHT * np.sqrt(squares.clip(min=0)) * is_ordered[:right] - sampling_error
    pairs = zip(*scipy.optimize.linear_sum_assignment(total_costs.clip(max=MAX_COST)), strict=True)
    return [(i, j, total_costs[i, j]) for i, j in pairs if total_costs[i, j] < MAX_COST]


def _same_units_costs(values: np.ndarray, ranks: np.ndarray, theirs: Bins) -> np.ndarray:
    """How far each column's quantiles are from their ranks in another column, plus the share that it cannot hold."""
    codes = theirs.codes(values)
    costs: np.ndarray = 2 * abs(theirs.ranks[codes] - ranks).mean(1)
    if theirs.is_discrete:
        costs += ((values < theirs.low[codes]) | (values > theirs.high[codes])).mean(1)
    return costs


def _shape(bins: Bins) -> np.ndarray:
    """What no change of units alters: the standardised quantiles, and the share of the cells that tie with each."""
    places = bins.at(QUANTILES)
    quantiles = bins.middle[places] - bins.middle[places[0]]
    return np.append((quantiles - quantiles.mean()) / (quantiles.std() or 1.0), bins.shares[places])


def _correlations(ranks: np.ndarray) -> np.ndarray:
    """Spearman's correlations, with 0 on the diagonal and for a constant column."""
    centred = ranks - ranks.mean(1, keepdims=True)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=np.finfo(np.float32).eps)
    correlations: np.ndarray = unit @ unit.T
    np.fill_diagonal(correlations, 0)
    return correlations


def _soft_assignment(costs: np.ndarray, temperature: float) -> np.ndarray:
    """Sinkhorn's scaling, in which any column may stay unpaired at MAX_COST."""
    affinities = np.exp((MAX_COST - costs) / temperature)
    right = np.ones(costs.shape[1])
    for _ in range(SINKHORN_STEPS):
        left = 1 / (affinities @ right + 1)
        right = 1 / (left @ affinities + 1)
    shares: np.ndarray = left[:, None] * affinities * right
    return shares
