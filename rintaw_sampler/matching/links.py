"""A link between a suspect column and a recorded one, and a model of what was done to its cells on the way.

The model is a mixture: a cell is unchanged, has noise of some kind and size, was relabelled, or is unrelated to its
source. Each component gives the probability of each recorded bin, given the suspect's. Divided by the recorded bin's
share, that is the likelihood ratio m / u of Fellegi and Sunter (1969). The mixture weights are learnt from matches.
"""

import math
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr

from .bins import Bins
from .suspect import MAX_SUSPECT_BINS

# Each kind of noise is modelled at these standard deviations, as shares of the column's own, of the value, or of the
# range of ranks. A finer grid fits a little better, and takes time and memory in proportion.
NOISE_SIZES = np.geomspace(0.015, 0.4, 4)
# The components for additive and for multiplicative noise, which follow the one for an unchanged cell.
NOISE_COMPONENTS = range(1, 1 + 2 * len(NOISE_SIZES))
# An assumed component gets this mixture weight. The rest keeps one odd cell from ruling out a candidate.
ASSUMED_WEIGHT = 0.995
# EM starts with this mixture weight on "unrelated", and on "relabelled". More forgives a wrongly paired column.
INITIAL_UNRELATED_WEIGHT = 0.1
# The Dirichlet priors count for this many matches. More learns slower from small tables, and fewer overfits them.
PRIOR_MATCHES = 3.0
# An M-step updates the mixture weights this many times, which is cheap beside the E-step that follows it.
WEIGHT_UPDATES = 4
# Multiplicative noise is taken to move even a zero by this many standard deviations, so that its density is finite.
MIN_NOISE = 1e-6
# Standardised values are held within this, so that text and infinities among numbers do not overflow float32.
MAX_STANDARDISED = 1e15
# Log probabilities are held above this. Smaller ones change no result, and subnormal floats are very slow.
MIN_LOG_PROBABILITY = -30.0

Line = tuple[float, float]  # the slope and intercept that take the suspect's units to the record's
SAME_UNITS: Line = (1.0, 0.0)
_RELABELLED = -2
_UNRELATED = -1


@dataclass(frozen=True)
class Pairing:
    """That a suspect column holds a recorded one, or flags one of its labels."""

    place: int  # among the suspect's columns
    label: str  # of the recorded column
    flagged: int | None = None  # the bin that a one-hot column stands for
    line: Line = SAME_UNITS
    is_stated: bool = False  # The user vouches for the pair, so it may have had any monotone transform.
    alphabetical: tuple[int, ...] = ()  # If the suspect has numbers for labels, these are the labels' bins in order.


class Link:
    """The mixture for one pairing.

    Rows that were visibly changed have their own mixture weights, so each suspect bin has two codes: one for each
    kind of row.
    """

    def __init__(self, pairing: Pairing, values: np.ndarray, theirs: Bins) -> None:
        self.pairing = pairing
        self.theirs = theirs
        slope, intercept = pairing.line
        # With the record's edges among its own, each suspect bin lies within one recorded bin.
        self._own = own = Bins.of(values, MAX_SUSPECT_BINS, np.sort((theirs.edges - intercept) / slope))
        self._may_be_relabelled = own.is_discrete and theirs.is_discrete and pairing.flagged is None
        self._is_continuous = not (own.is_discrete or own.is_text or theirs.is_text) and pairing.flagged is None
        self._is_continuous &= not pairing.is_stated

        # Likelihood ratios, [components, own codes, their codes]. A missing suspect cell says nothing, and a missing
        # recorded cell is the source of no value. The last two components start with ratios of 1.
        likelihoods = _likelihoods(own, theirs, pairing).numpy()
        self._ratios = np.ones((len(likelihoods) + 2, len(own) + 1, len(theirs) + 1), np.float32)
        marginals = likelihoods @ theirs.shares.astype(np.float32)
        self._ratios[:_RELABELLED, :-1, :-1] = likelihoods / marginals[:, :, None]
        self._ratios[:_UNRELATED, :-1, -1] = 0

        prior = np.full(len(self._ratios), (1 - INITIAL_UNRELATED_WEIGHT) / len(likelihoods), np.float32)
        prior[_RELABELLED] = INITIAL_UNRELATED_WEIGHT * self._may_be_relabelled
        prior[_UNRELATED] = INITIAL_UNRELATED_WEIGHT
        self._prior = prior / prior.sum()
        self._matches = np.ones(2)  # of each kind of row
        self._set_weights(np.stack([self._prior] * 2))

    @property
    def unrelated_share(self) -> float:
        """The share of the matched rows' cells that have nothing to do with their source's."""
        return float(np.average(self._weights[:, _UNRELATED], weights=self._matches))

    def codes(self, values: np.ndarray, is_changed: np.ndarray) -> np.ndarray:
        """For each suspect cell, its row in `log_ratios`."""
        codes: np.ndarray = self._own.codes(values) + is_changed * (len(self._own) + 1)
        return codes

    def scores(self, codes: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """The log likelihood ratio of each pair of a suspect's and a recorded code."""
        scores: np.ndarray = self.log_ratios.take(codes * (len(self.theirs) + 1) + theirs)
        return scores

    def assuming(self, component: int) -> Link:
        """A copy that takes a continuous column to have had this one of NOISE_COMPONENTS, and any other no change."""
        weights = self._prior * (1 - ASSUMED_WEIGHT)
        weights[component if self._is_continuous else 0] += ASSUMED_WEIGHT
        link = copy(self)
        link._set_weights(np.stack([weights] * 2))
        return link

    def m_step(self, codes: np.ndarray, theirs: np.ndarray, responsibilities: np.ndarray) -> None:
        """Fits the mixtures to pairs of a suspect's and a recorded code, each a true match with some probability."""
        kinds, own = np.divmod(codes, len(self._own) + 1)
        is_present = own < len(self._own)
        kinds, own, theirs = kinds[is_present], own[is_present], theirs[is_present]
        responsibilities = responsibilities[is_present].astype(np.float32)
        ratios = self._ratios.reshape(len(self._ratios), -1).take(own * (len(self.theirs) + 1) + theirs, axis=1)
        if self._may_be_relabelled:
            ratios[_RELABELLED] = self._fit_relabelling(own, theirs, responsibilities)

        by_kind = np.equal.outer(np.arange(2), kinds) * responsibilities
        weights = self._weights
        for _ in range(WEIGHT_UPDATES):
            counts = weights * ((by_kind / (weights @ ratios)) @ ratios.T) + PRIOR_MATCHES * self._prior
            weights = counts / counts.sum(1, keepdims=True)
        self._matches = counts.sum(1)
        self._set_weights(weights)

    def _set_weights(self, weights: np.ndarray) -> None:
        self._weights = weights  # [kinds of row, components]
        # The log of how much likelier each pair of codes is in a true match than by chance: [own codes, their codes].
        self.log_ratios: np.ndarray = np.log(np.concatenate(np.tensordot(weights, self._ratios, 1)))

    def _fit_relabelling(self, own: np.ndarray, theirs: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
        """Learns a contingency table of the two columns.

        Returns each pair's leave-one-out likelihood ratio. Judged on the pairs that made it, a table would always
        beat the other components.
        """
        counts = np.zeros(self._ratios.shape[1:])
        np.add.at(counts, (own, theirs), responsibilities)
        missing_share = (counts[:, -1].sum() + 1) / (counts.sum() + 2)
        shares = np.append(self.theirs.shares, missing_share)
        totals = counts.sum(1) + PRIOR_MATCHES
        self._ratios[_RELABELLED, :-1] = ((counts / shares + PRIOR_MATCHES) / totals[:, None])[:-1]
        others = counts[own, theirs] - responsibilities
        ratios: np.ndarray = (others / shares[theirs] + PRIOR_MATCHES) / (totals[own] - responsibilities)
        return ratios


def _likelihoods(own: Bins, theirs: Bins, pairing: Pairing) -> torch.Tensor:
    """For each fixed component, the likelihood of each suspect bin given each recorded one, up to a factor."""
    their_codes = np.arange(len(theirs))
    if pairing.flagged is not None:
        is_set = np.arange(len(own)) == len(own) - 1
        return torch.from_numpy(np.equal.outer(is_set, their_codes == pairing.flagged)).float()[None]

    if pairing.alphabetical:
        return _label_codes(own, theirs, list(pairing.alphabetical))

    slope, intercept = pairing.line
    mapped = own.middle * slope + intercept
    unchanged = torch.from_numpy(np.equal.outer(theirs.codes(mapped), their_codes)).float()[None]
    if own.is_text or theirs.is_text:
        return unchanged

    points, middles, widths = (
        (each / theirs.std).clip(-MAX_STANDARDISED, MAX_STANDARDISED)
        for each in (mapped, theirs.middle, theirs.high - theirs.low)
    )
    sizes = NOISE_SIZES[:, None]
    additive = _noise_density(points, middles, widths, sizes)
    multiplicative = _noise_density(points, middles, widths, sizes * abs(middles) + MIN_NOISE)
    # Ranks outlast any monotone transform, such as a logarithm.
    of_ranks = _noise_density(own.ranks if slope > 0 else 1 - own.ranks, theirs.ranks, theirs.shares, sizes)
    if not pairing.is_stated:
        return torch.cat([unchanged, additive, multiplicative, of_ranks])
    # Such a column is first taken to have kept its ranks, in the line's direction. The line itself may be far off.
    ranks = theirs.ranks if slope > 0 else 1 - theirs.ranks
    in_order, in_reverse = (_rank_overlaps(own, each, theirs.shares) for each in (ranks, 1 - ranks))
    return torch.cat([in_order, in_reverse[:1], unchanged, additive[:1]])


def _label_codes(own: Bins, theirs: Bins, alphabetical: list[int]) -> torch.Tensor:
    """First guesses at how labels were numbered: in alphabetical order, or in any, so that only their shares tell."""
    ranks = np.empty(len(theirs))
    ranks[alphabetical] = theirs.shares[alphabetical].cumsum() - theirs.shares[alphabetical] / 2
    in_order = _rank_overlaps(own, ranks, theirs.shares)[:1]
    # The square root stabilises the variance of a share.
    by_shares = _noise_density(
        np.sqrt(own.shares), np.sqrt(theirs.shares), np.zeros(len(theirs)), NOISE_SIZES[:1, None]
    )
    return torch.cat([in_order, by_shares / by_shares.sum(1, keepdim=True)])


def _rank_overlaps(own: Bins, ranks: np.ndarray, shares: np.ndarray) -> torch.Tensor:
    """The chance that a cell of each recorded bin has, after noise, a rank in each suspect bin: [sizes, own, theirs].

    A recorded bin has a midrank and a share. Bins on either side may be wide, as those of SQL's `ntile` are.
    """
    edges, sizes = np.append(0, own.shares.cumsum())[:, None], NOISE_SIZES[:, None, None]

    def integral(gaps: np.ndarray) -> np.ndarray:
        """That of the noise's distribution function."""
        z = gaps / sizes
        return np.asarray(gaps * ndtr(z) + sizes * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))

    below = integral(edges - ranks + shares / 2) - integral(edges - ranks - shares / 2)
    chances = np.diff(below, axis=1) / (below[:, -1:] - below[:, :1])
    return torch.from_numpy(chances.clip(min=math.exp(MIN_LOG_PROBABILITY))).float()


def _noise_density(points: np.ndarray, middles: np.ndarray, widths: np.ndarray, sizes: np.ndarray) -> torch.Tensor:
    """The density at each point of a value from each bin plus normal noise: [sizes, points, bins].

    It is approximated as flat across the bin, with a normal tail on either side.
    """
    gaps = torch.from_numpy((abs(points[:, None] - middles) - widths / 2).clip(min=0)).float()
    areas = torch.from_numpy(widths + math.sqrt(2 * math.pi) * sizes).float()[:, None]
    z = gaps / torch.from_numpy(sizes).float()[:, None]
    return z.square_().mul_(-0.5).clamp_(min=MIN_LOG_PROBABILITY).exp_().div_(areas)
