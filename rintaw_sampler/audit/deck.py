"""The model's rows or entities: drawn once, and dealt afresh for every trial."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..errors import TooLittleVariety
from ..key import Key
from ..marking.config import MarkConfig
from ..marking.marker import Marker
from ..marking.run import MIN_DETECTABLE
from ..marking.select import choose_among
from ..methods.method import Strength
from ..tables.batch import Batch

# A pool has this many runs if the deck allows. A shift that they all share grows with their number.
MAX_RUNS = 50
MIN_RUNS = 2


@dataclass(frozen=True, eq=False)
class Deal:
    """One tournament, or those of several runs taken together.

    Attributes:
        candidates: all that took part.
        kept: the numbers of those that it kept.
        plain: up to twice as many others, which took no part.
        refusal: the error with which a sampler would have refused the kept ones, if any.
        strength: how strongly they were marked, if the method has such a notion.
        runs: how many separate runs kept them.
    """

    candidates: Batch
    kept: np.ndarray
    plain: Batch
    refusal: TooLittleVariety | None
    strength: Strength | None
    runs: int = 1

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

    def pool_of_runs(self) -> Deal:
        """The whole deck, dealt into runs that share nothing but the key, as those of a nightly script do.

        No candidate is dealt twice, since a row that came again would look like a generator with less variety.
        """
        runs = len(self.drawn) // self.candidates_for(MIN_DETECTABLE)
        runs = min(MAX_RUNS, max(MIN_RUNS, runs))
        kept = []
        for members in map(np.sort, np.array_split(self.random.permutation(len(self.drawn)), runs)):
            run = self.mark(self.drawn.take(members), is_checked=False)
            kept.append(members[run.kept])
        return Deal(self.drawn, np.concatenate(kept), head(self.drawn, 0), None, None, runs)


def head(batch: Batch, count: int) -> Batch:
    return batch.take(np.arange(min(count, len(batch))))
