"""The model's rows or entities: drawn once, and dealt afresh for every trial."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..errors import TooLittleVariety
from ..key import Key
from ..marking.config import MarkConfig
from ..marking.marker import Marker
from ..marking.select import choose_among
from ..methods.method import Strength
from ..tables.batch import Batch


@dataclass(frozen=True, eq=False)
class Deal:
    """One tournament.

    Attributes:
        candidates: all that took part.
        kept: the numbers of those that it kept.
        plain: up to twice as many others, which took no part.
        refusal: the error with which a sampler would have refused the kept ones, if any.
        strength: how strongly they were marked, if the method has such a notion.
    """

    candidates: Batch
    kept: np.ndarray
    plain: Batch
    refusal: TooLittleVariety | None
    strength: Strength | None

    @cached_property
    def marked(self) -> Batch:
        return self.candidates.take(self.kept)

    @cached_property
    def unmarked(self) -> Batch:
        """As many plain ones as there are marked ones."""
        return head(self.plain, len(self.kept))


@dataclass(frozen=True, eq=False)
class Deck:
    """Unmarked rows or entities, and what is needed to mark some of them. `refusals` gathers those of its deals."""

    drawn: Batch
    key: Key
    config: MarkConfig
    random: np.random.Generator
    refusals: list[TooLittleVariety] = field(default_factory=list)

    def candidates_for(self, count: int) -> int:
        return math.ceil(count * self.config.method.candidates)

    def deal(self, count: int) -> Deal:
        """A tournament for so many places, among candidates that are picked at random."""
        picked, others = np.split(self.random.permutation(len(self.drawn)), [self.candidates_for(count)])
        deal = replace(self.mark(self.drawn.take(picked)), plain=self.drawn.take(others[: 2 * count]))
        if deal.refusal is not None:
            self.refusals.append(deal.refusal)
        return deal

    def mark(self, candidates: Batch, *, is_checked: bool = True) -> Deal:
        """The tournament that `select` holds among these candidates, even if it would then refuse its winners."""
        marker = Marker(self.key, replace(self.config, seed=int(self.random.integers(2**63))))
        call, kept = choose_among(marker, candidates)
        deal = Deal(candidates, kept, head(candidates, 0), None, marker.strength)
        try:
            if is_checked:
                call.deliver(deal.marked, last=True)
        except TooLittleVariety as refusal:
            return replace(deal, refusal=refusal)
        return deal


def head(batch: Batch, count: int) -> Batch:
    return batch.take(np.arange(min(count, len(batch))))
