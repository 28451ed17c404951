"""The seed layer: secret signs on a row's rare combinations of exact values.

It needs no ranks, so it is whole after any filter or mixture, and in a handful of rows.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..format.cells import Cells
from ..format.seeds_v1 import Groups, seed_groups
from ..format.signs import CHANNELS, coins
from ..key import Key
from ..support.devices import blocks
from .evidence import Evidence

BUCKETS = 8192  # coins for each group of columns; more of them cost time, fewer cap z
GUIDE_ROWS = 2048
COMMON = 1e-3  # a combination in this share of rows is masked: a sign on it would bend the data
RARITY_POWER = 2.0  # how sharply groups of mostly rare combinations are preferred


class SeedLayer:
    """The seeds of a table's distinct rows, counted by group of columns and bucket."""

    def __init__(self, rows: Cells, key: Key, reference: Cells | None = None) -> None:
        """A reference, with the same columns, shows which groups are rare where the rows are too few to."""
        guide = None
        if reference is not None and len(rows) < min(GUIDE_ROWS, len(reference)):
            guide = SeedLayer(reference.take(torch.arange(min(GUIDE_ROWS, len(reference)), device=rows.device)), key)
        self._groups: Groups = guide._groups if guide else seed_groups(rows)
        self._words = torch.stack([column.words for column in rows.columns])
        self._words = torch.cat([self._words.bitwise_and_(BUCKETS - 1), self._groups.sums(self._words) & BUCKETS - 1])
        # A missing cell sends every small group's seed that holds it past the last bucket.
        for words, column in zip(self._words, rows.columns, strict=False):
            words.masked_fill_(column.codes == len(column.levels), -4 * BUCKETS)
        positions = torch.arange(BUCKETS, device=rows.device)
        self._coins = coins(key.subkey("seed coins"), self._groups.numbers, positions)

        # A repeated row counts for more, but not in proportion: repeats are mostly the data's own.
        mass = rows.counts.sqrt().float()
        mass /= mass.mean()
        tally = mass.new_zeros((len(self._coins), BUCKETS + 1))
        for part, buckets in self._buckets():
            tally[part].scatter_add_(1, buckets, mass.expand_as(buckets))
        tally = tally[:, :-1]
        level = tally.mean(1, keepdim=True)
        self._rare = (tally <= level + 4 * level.sqrt() + 1.2 + COMMON * len(rows)).float()
        rare_rows = (tally * self._rare).sum(1, keepdim=True)
        level = (rare_rows / self._rare.sum(1, keepdim=True)).clamp_(min=1e-9)
        self._excess = (tally - level).mul_(self._rare)
        chance = level * mass.square().mean()
        self._lumpiness = (self._excess.square().mean(1, keepdim=True) / chance).clamp_(min=1)[:, 0]
        self._coverage = rare_rows[:, 0] / len(rows)
        weights = self._groups.weights * self._coverage**RARITY_POWER / self._lumpiness.sqrt()
        self._weights: Tensor = guide._weights if guide else weights

    def _buckets(self) -> Iterator[tuple[slice, Tensor]]:
        """The bucket of each row in each group, a few groups at a time: [groups, rows]."""
        start = 0
        for members in self._groups.members:
            for part in blocks(len(members), 2 * self._words.shape[1], self._words.device):
                first, *others = members[part].T
                total = self._words.index_select(0, first)
                for other in others:
                    total += self._words.index_select(0, other)
                # Keeps the sign bit with the bucket, then turns every negative sum into BUCKETS.
                total.bitwise_and_(-(2**63) + BUCKETS - 1).clamp_(min=-1).bitwise_and_(2 * BUCKETS - 1)
                yield slice(start, start + len(total)), total.clamp_(max=BUCKETS)
                start += len(total)

    def scores(self, channel_signs: Tensor) -> Tensor:
        """Each row's weighted sum of signs, with a variance of about 1: [rows]."""
        table = self._coins * self._rare * self._weights[:, None] * channel_signs.repeat(BUCKETS // CHANNELS)
        table = torch.nn.functional.pad(table, (0, 1))
        total, energy = table.new_zeros((2, self._words.shape[1])).unbind()
        for part, buckets in self._buckets():
            terms = table[part].gather(1, buckets)
            total += terms.sum(0)
            energy += terms.square_().sum(0)
        return total / energy.clamp_(min=1).sqrt_()

    def evidence(self) -> tuple[Evidence, Evidence, int]:
        """The evidence of all groups, that of the one group that scores best, and how many groups there are."""
        terms = self._excess * self._coins
        squares = terms.square()
        best = (terms.sum(1) / squares.sum(1).sqrt().clamp(min=1e-9)).argmax()
        weights = self._weights / self._lumpiness

        def folded(sums: Tensor, squares: Tensor) -> Evidence:
            sums, squares = (t.view(-1, CHANNELS).sum(0).double().cpu() for t in (sums, squares))
            return Evidence(sums, squares)

        return folded(weights @ terms, weights.square() @ squares), folded(terms[best], squares[best]), len(terms)

    def unit_sum(self) -> float:
        """What the evidence of all groups would add up to if the mean score of the rows were 1."""
        energy = self._weights.square() * self._coverage
        return float((energy / self._lumpiness).sum() / energy.sum().clamp(min=1).sqrt()) * self._words.shape[1]
