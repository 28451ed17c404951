"""A link between a suspect column and a recorded one, and a model of what was done to its cells on the way.

The model is a mixture, as in record linkage: a cell is the same, or close in one of several senses, or unrelated.
Each sense gives the chance of each recorded bin given the suspect's. The mixture's weights are learnt from matches.
"""

from dataclasses import dataclass

import numpy as np
import torch

from .bins import Bins, rank_gap
from .suspect import BINS

ADDED_NOISE = (0.015, 0.05, 0.12, 0.35, 1.0)  # in standard deviations of the column
SCALED_NOISE = (0.015, 0.06)  # as a share of the value
NOISES, ASSUMED = len(ADDED_NOISE + SCALED_NOISE), 0.995  # and the weight that one gets if it is assumed
RANK_NOISE = (0.015, 0.05, 0.15)
UNRELATED, LEAST_UNRELATED = 0.1, 0.003  # the share of cells taken to be unrelated at first, and at least
NEAR_RANKS = 0.15  # the mean gap in rank up to which two columns are taken to have the same units
PRIOR_ROWS = 3.0  # that hold a learnt share near its start


@dataclass(frozen=True)
class Pairing:
    """That a suspect column holds a recorded one, or flags one of its labels."""

    place: int  # among the suspect's columns
    label: str  # of the recorded column
    flagged: int | None = None  # the bin that a one-hot column stands for
    line: tuple[float, float] | None = None  # slope and intercept, from the suspect's units to the record's


class Link:
    """Rows that were plainly changed have one mixture and the other rows another, so each bin has two codes."""

    def __init__(self, pairing: Pairing, values: np.ndarray, own: Bins, theirs: Bins) -> None:
        self.pairing, self.theirs = pairing, theirs
        self.line = slope, intercept = pairing.line or _first_line(own, theirs)
        self.own = Bins.of(values, BINS, np.sort((theirs.edges - intercept) / slope))
        self._prior = theirs.shares.astype(np.float32)
        fixed = _senses(self.own, theirs, pairing.flagged, self.line)
        self._can_learn = self.own.is_few and theirs.is_few and pairing.flagged is None
        self._takes_noise = not (self.own.is_few or self.own.is_text or theirs.is_text) and pairing.flagged is None
        # The last sense but one is learnt from the matches, as a table, and the last is "unrelated".
        senses = torch.cat([fixed, torch.from_numpy(self._prior).expand(2, len(self.own), -1)]).numpy()
        senses += 1e-20 * self._prior
        self._ratios = np.ones((len(senses), len(self.own) + 1, len(theirs) + 1), np.float32)
        self._ratios[:, :-1, :-1] = senses / senses.sum(2, keepdims=True) / self._prior
        self._ratios[:-1, :-1, -1] = 0
        start = np.append(np.full(len(senses) - 2, (1 - UNRELATED) / (len(senses) - 2)), [0, UNRELATED])
        start[-2] = UNRELATED * self._can_learn
        self._start = (start / start.sum()).astype(np.float32)
        self._weights = np.stack([self._start] * 2)
        self._seen = np.ones(2)  # cells of each kind in the matches

    @property
    def unrelated(self) -> float:
        return float(np.average(self._weights[:, -1], weights=self._seen))

    def assume(self, noise: int) -> None:
        """Takes a column of many numbers to have had one of the NOISES, and any other to be the same."""
        self._weights = np.stack([self._start] * 2) * (1 - ASSUMED)
        self._weights[:, 1 + noise if self._takes_noise else 0] += ASSUMED

    def codes(self, values: np.ndarray, is_changed: np.ndarray) -> np.ndarray:
        codes: np.ndarray = self.own.codes(values) + is_changed * (len(self.own) + 1)
        return codes

    def ratios(self) -> np.ndarray:
        """How much likelier each pair of codes is in a true match than by chance: [own, theirs]."""
        return np.concatenate(np.tensordot(self._weights, self._ratios, 1))

    def learn(self, codes: np.ndarray, theirs: np.ndarray, chances: np.ndarray) -> None:
        """Fits the mixtures to pairs of codes, each a true match with some chance."""
        kinds, own = np.divmod(codes, len(self.own) + 1)
        present = own < len(self.own)
        kinds, own, theirs, chances = kinds[present], own[present], theirs[present], chances[present].astype(np.float32)
        ratios = self._ratios[:, own, theirs]
        if self._can_learn:
            counts = np.zeros(self._ratios.shape[1:])
            np.add.at(counts, (own, theirs), chances)
            prior = np.append(self._prior, max(counts[:, -1].sum() / (counts.sum() + 1), 1e-3))
            totals = counts.sum(1, keepdims=True) + PRIOR_ROWS
            self._ratios[-2, :-1] = ((counts / prior + PRIOR_ROWS) / totals)[:-1]
            # Each pair is judged by a table that leaves it out, or the table would always fit best.
            ratios[-2] = ((counts[own, theirs] - chances) / prior[theirs] + PRIOR_ROWS) / (totals[own, 0] - chances)
        by_kind = np.equal.outer(np.arange(2), kinds) * chances
        self._seen = by_kind.sum(1) + 1e-9
        for _ in range(4):
            weights = self._weights * ((by_kind / (self._weights @ ratios)) @ ratios.T) + PRIOR_ROWS * self._start
            weights[:, -1] = np.maximum(weights[:, -1], LEAST_UNRELATED * weights.sum(1))
            self._weights = weights / weights.sum(1, keepdims=True)


def _first_line(own: Bins, theirs: Bins) -> tuple[float, float]:
    """The units are taken to be the same unless the column looks standardised, or lies far from the recorded one."""
    (mean, spread), (their_mean, their_spread) = own.moments, theirs.moments
    looks_standard = abs(mean) < 0.1 and abs(spread - 1) < 0.1
    is_near = abs(mean - their_mean) < 1.5 * their_spread and 0.3 < spread / their_spread < 3
    is_near |= rank_gap(own, theirs) < NEAR_RANKS  # a few outliers can make the spreads differ
    if own.is_text or theirs.is_text or _is_recorded(own, theirs) or (is_near and not looks_standard):
        return 1.0, 0.0
    return their_spread / spread, their_mean - mean * their_spread / spread


def _is_recorded(own: Bins, theirs: Bins) -> bool:
    """Whether the suspect's values are the very ones that the record has."""
    return bool(own.shares[np.isin(own.low, theirs.low)].sum() > 0.9)


def _senses(own: Bins, theirs: Bins, flagged: int | None, line: tuple[float, float]) -> torch.Tensor:
    """For each sense and each suspect bin, weights in proportion to the chances of the recorded bins."""
    shares = torch.from_numpy(theirs.shares).float()
    if flagged is not None:
        agrees = np.equal.outer(np.arange(len(own)) == len(own) - 1, np.arange(len(theirs)) == flagged)
        return (shares * torch.from_numpy(agrees))[None]

    def near(points: np.ndarray, middle: np.ndarray, width: np.ndarray, noises: np.ndarray) -> torch.Tensor:
        """Under normal noise of each size, where a bin's values are spread evenly across it."""
        gaps = torch.from_numpy((abs(points[:, None] - middle) - width / 2).clip(0, 1e15)).float()
        sizes, widths = torch.from_numpy(noises).float().clamp(1e-9, 1e15)[:, None], torch.from_numpy(width).float()
        # Past a few standard deviations only the order matters, and far smaller numbers are slow to work with.
        return (gaps / sizes).square_().mul_(-0.5).clamp_(min=-30).exp_().mul_(shares / (widths + 2.5 * sizes))

    def by_rank(points: np.ndarray, middle: np.ndarray) -> torch.Tensor:
        return near(points, middle, theirs.shares, np.array(RANK_NOISE)[:, None])

    mapped, spread = own.middle * line[0] + line[1], theirs.moments[1]
    senses = [torch.from_numpy(np.equal.outer(theirs.codes(mapped), np.arange(len(theirs)))).float()[None]]
    if own.is_few and theirs.is_few and theirs.is_text and not _is_recorded(own, theirs):
        senses.append(by_rank(own.frequency_ranks, theirs.frequency_ranks)[:2])
    if not (own.is_text or theirs.is_text):
        added = np.outer(ADDED_NOISE, np.ones(len(theirs)))
        noises = np.concatenate([added, np.outer(SCALED_NOISE, abs(theirs.middle) / spread + 1e-4)])
        senses.append(near(mapped / spread, theirs.middle / spread, (theirs.high - theirs.low) / spread, noises))
        senses.append(by_rank(own.ranks if line[0] > 0 else 1 - own.ranks, theirs.ranks))
    return torch.cat(senses)
