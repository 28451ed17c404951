"""The limit on distortion: how strong a mark a release of some size can bear.

Distortion is the error of a statistic on marked rows ÷ its error on as many plain rows. One run shifts a statistic by
the same amount however many rows it has, while sampling error falls, so the shift must fall as 1/√rows. Separate runs
have polarities of their own, so their shifts add up as sampling error does.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

# The limit allows the variance of a statistic to grow by distortion² - 1. These are the parts of that which each layer
# may use. They are small where a chi-squared test of many cells would notice first, and over 1 where balancing wins
# some of it back.
SEED_PART, MOST_SEED_PART = 0.3, 0.75
# On average over the directions of the rank score, by the size of the release: balancing pairs takes many rows.
RANK_PARTS, UNBALANCED_RANK_PART = {2000: 1.0, 50_000: 4.5}, 0.25
TRIPLE_PART, INDEPENDENT_TRIPLE_PART = 11.0, 0.3  # in any one triple of columns
EARNED_PART = 0.8  # of the variance that evenly spaced noise saves on identical rows
WEAK_Z, AMPLE_Z = 10.0, 14.0  # ideal scores; a real detector gets less
MOST_STRENGTH = 0.975  # the rest is noise, which keeps every row's chance above 0 at a small cost in z


def tournament_shift(kept_share: float) -> float:
    """The mean of the best share of standard normal scores."""
    return math.exp(-(float(ndtri(kept_share)) ** 2) / 2) / math.sqrt(2 * math.pi) / kept_share


@dataclass(frozen=True)
class Limit:
    """A limit on distortion, for a release of so many rows."""

    distortion: float
    rows: float
    kept_share: float

    @property
    def _allowance(self) -> float:
        return self.distortion**2 - 1

    @property
    def _squared_shift(self) -> float:
        return tournament_shift(self.kept_share) ** 2

    def rank_weight(self, directions: float, balanced: bool) -> float:
        """The most weight for a rank score that spreads over so many directions."""
        part = np.interp(self.rows, list(RANK_PARTS), list(RANK_PARTS.values())) if balanced else UNBALANCED_RANK_PART
        return self._weight(float(part) * directions) if directions else 0.0

    def feature_weights(self, lacks_interaction: Tensor) -> Tensor:
        """The most weight for one feature of each triple of columns: [triples]."""
        caps = torch.full_like(lacks_interaction, self._weight(TRIPLE_PART), dtype=torch.float32)
        return caps.masked_fill_(lacks_interaction, self._weight(INDEPENDENT_TRIPLE_PART))

    @property
    def slowest_feature_weight(self) -> float:
        """The most weight for the product of three slowest waves, which is nearly a regression's interaction term."""
        return self._weight(INDEPENDENT_TRIPLE_PART)

    def _weight(self, part: float) -> float:
        """The weight of one direction of the score that uses this part of the allowance."""
        return math.sqrt(part * self._allowance / (self.rows * self._squared_shift))

    def match_chance(self, seed_weight: float) -> float:
        """The mean match chance to aim for, so that most rows' seeds can have this weight."""
        return SEED_PART * self._allowance / (self.rows * self._squared_shift * seed_weight**2)

    def row_strengths(self, match_chances: Tensor, copies: Tensor, call_rows: int) -> Tensor:
        """The weight of each row's score, from the match chance of its seeds and its copies in the pool: [rows].

        If m rows of the release share a row's seeds, a shift of δ adds at most m·δ² to any relative variance.
        """
        copies = copies.float()
        sharing = torch.maximum(self.rows * match_chances, self.kept_share * copies * (copies > 1)).clamp_(min=1e-12)
        earned = EARNED_PART * (1 - self.kept_share) * (1 - 1 / copies)
        room = earned.clamp_(min=SEED_PART * self._allowance)

        def strengths(room: Tensor) -> Tensor:
            return (room / (self._squared_shift * sharing)).sqrt_().clamp_(max=MOST_STRENGTH)

        # The rest of the allowance is spent only where the call's rows would otherwise be hard to find.
        usual = strengths(room)
        z = math.sqrt(call_rows * self._squared_shift * float(usual.square().mean()))
        need = float(np.interp(z, (WEAK_Z, AMPLE_Z), (1, 0)))
        return strengths(room + need * (MOST_SEED_PART - SEED_PART) * self._allowance) if need else usual
