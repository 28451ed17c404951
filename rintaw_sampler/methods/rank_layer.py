"""The rank layer: secret signs on products of three columns' rank waves.

Ranks outlive changes of unit; slow waves outlive noise and rounding; the many triples outlive lost columns and cells.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..format.cells import Cells
from ..format.hashing import mix
from ..format.ranks import ranked
from ..format.signs import CHANNELS, coins
from ..key import Key
from ..support.devices import blocks
from .damage import Shapes, related
from .evidence import Evidence

MAX_COLUMNS = 48
MAX_FREQUENCIES = 6
# How many waves a column has, by the number of columns. More hide the mark better; fewer survive noise and cost less.
REACH = {12: MAX_FREQUENCIES, 18: 4, 24: 4, MAX_COLUMNS: 2}
FAINT = 0.35  # the last wave fades out, so that one column more or less matters little, and is dropped below this
FLAT = 0.2  # a column whose first two waves have less energy than this comes last in a wide table
INDEPENDENCE_POWER = 2  # how sharply triples of independent columns are preferred
CAUTION = 0.5  # how far a column is turned down if a little noise would ruin it
CLIP = 3.0  # standard errors past which a carrier's sum is the data's own structure, and no mark
SURVEY_ROWS = 16_384  # enough to measure how columns depend on each other
EVIDENCE_ROWS = 65_536  # past this, the data's own structure outweighs chance and more rows add little


class RankLayer:
    """The waves of a table's distinct rows, and the carriers that they form."""

    def __init__(self, rows: Cells, key: Key, reference: Cells | None = None, most_rows: int | None = None) -> None:
        ranks = [ranked(column, rows, reference) for column in rows.columns]
        chosen = list(range(len(ranks)))
        if len(chosen) > MAX_COLUMNS:
            energy = torch.stack([(r.waves(2).square() * r.width).sum() for r in ranks]).clamp(max=FLAT)
            chosen = sorted(energy.argsort(descending=True, stable=True)[:MAX_COLUMNS].tolist())
        self.columns = [rows.columns[i] for i in chosen]
        self.ranks = ranks  # of every column, chosen or not
        reach = float(np.interp(len(chosen), list(REACH), list(REACH.values())))
        f = torch.arange(math.ceil(reach - FAINT), dtype=torch.float32, device=rows.device)
        self.fade = (reach - f).clamp(max=1)  # [frequencies]

        # [columns, frequencies, rows]
        self.waves = self.fade.new_empty((len(chosen), len(self.fade), min(len(rows), most_rows or len(rows))))
        for waves, column, i in zip(self.waves, self.columns, chosen, strict=True):
            table = ranks[i].waves(len(self.fade))
            if reference:  # filtered rows are off centre in the reference's ranks
                tally = column.tally(rows.counts).float()
                table[:, :-1] -= (table[:, :-1] @ tally / tally.sum().clamp(min=1))[:, None]
            torch.gather(table, 1, column.codes[: waves.shape[1]].expand_as(waves), out=waves)
        survey = self.waves[:, :, :SURVEY_ROWS].flatten(0, 1)
        self.gram = (survey @ survey.T / survey.shape[1]).view(self.waves.shape[:2] * 2)  # [c, f, c, f]
        self.surveyed = survey.shape[1]
        self.shapes = Shapes(self.columns)
        self._key = key

        # Triples a < b < c, ordered by b, then a, then c: [3, triples]
        b, a, c = torch.cartesian_prod(*[torch.arange(len(chosen), device=rows.device)] * 3).T
        self._triples = torch.stack([a, b, c])[:, (a < b) & (b < c)]

    @cached_property
    def _weights(self) -> Tensor:
        """Each triple's weight. Dependent columns would leak the mark into pairs, and drown it: [triples]."""
        overlap = self.gram.square().sum((1, 3))
        scale = overlap.diagonal().clamp(min=1e-9).sqrt()
        dependence = (overlap / scale / scale[:, None]).clamp(0, 1)
        share = dependence.sum(1).clamp(min=1) ** -0.25 * (1 - CAUTION * self.shapes.fragility()).sqrt()
        pair = (1 - dependence) ** INDEPENDENCE_POWER * share * share[:, None]
        a, b, c = self._triples
        return pair[a, b] * pair[a, c] * pair[b, c]

    @cached_property
    def _secrets(self) -> tuple[Tensor, Tensor]:
        """Each carrier's coin and channel: [triples, frequencies³]."""
        f = torch.arange(len(self.fade), device=self.waves.device)
        positions = ((f[:, None, None] * MAX_FREQUENCIES + f[:, None]) * MAX_FREQUENCIES + f).flatten()
        groups = f.new_tensor([column.tag for column in self.columns])[self._triples].sum(0)
        channels = mix(groups[:, None] + positions).bitwise_and_(CHANNELS - 1)
        return coins(self._key.subkey("carrier coins"), groups, positions), channels

    def _products(self, factors: Tensor) -> Tensor:
        """For each carrier, the product of its three waves' factors: [columns, f] to [triples, f³]."""
        a, b, c = factors[self._triples].unbind()
        return (a[:, :, None, None] * b[:, None, :, None] * c[:, None, None]).flatten(1)

    def _plan(self) -> Iterator[tuple[slice, int, slice, Tensor]]:
        """One matrix product for each middle column.

        Gives the columns on its wider side, itself, those on its narrower side, and where the carriers stand in
        the list of all: [middle waves × narrow waves, wide waves].
        """
        columns, f, _ = self.waves.shape
        start = 0
        for b in range(1, columns - 1):
            after = columns - 1 - b
            places = torch.arange(start, start := start + b * after * f**3, device=self.waves.device)
            places = places.view(b, after, f, f, f)
            if b >= after:
                yield slice(b), b, slice(b + 1, None), places.permute(3, 1, 4, 0, 2).reshape(-1, b * f)
            else:
                yield slice(b + 1, None), b, slice(b), places.permute(3, 0, 2, 1, 4).reshape(-1, after * f)

    def _blocks(self) -> Iterator[slice]:
        columns, f, rows = self.waves.shape
        return blocks(rows, columns * f * f // 2, self.waves.device)

    def scores(self, channel_signs: Tensor) -> Tensor:
        """Each row's weighted, signed sum of all carriers: [rows]."""
        signs, channels = self._secrets
        weights = self._products(self.fade.expand(len(self.columns), -1)) * self._weights[:, None]
        weights = (weights * signs * channel_signs[channels]).flatten()
        plan = [(wide, b, narrow, weights[places]) for wide, b, narrow, places in self._plan()]
        total = self.waves.new_zeros(self.waves.shape[2])
        for rows in self._blocks():
            waves = self.waves[:, :, rows].contiguous()
            partial = torch.zeros_like(waves)
            for wide, b, narrow, matrix in plan:
                product = (matrix @ waves[wide].flatten(0, 1)).view(waves.shape[1], -1, waves.shape[2])
                torch.sum(product.mul_(waves[narrow].flatten(0, 1)), 1, out=partial[b])
            total[rows] = partial.mul_(waves).sum((0, 1))
        return total

    @cached_property
    def _terms(self) -> Tensor:
        """Each carrier's weighted sum over the rows, shrunk where it is too large, times its coin: [triples, f³]."""
        plan = list(self._plan())
        parts = [self.waves.new_zeros(places.shape) for *_, places in plan]
        for rows in self._blocks():
            waves = self.waves[:, :, rows].contiguous()
            for (wide, b, narrow, _), part in zip(plan, parts, strict=True):
                pairs = waves[b, :, None] * waves[narrow].flatten(0, 1)
                part.addmm_(pairs.flatten(0, 1), waves[wide].flatten(0, 1).T)
        signs = self._secrets[0]
        sums = torch.empty_like(signs)
        for (*_, places), part in zip(plan, parts, strict=True):
            sums.view(-1)[places] = part
        variance = self._products(self.energy).clamp_(min=1e-12) * self.waves.shape[2]
        return sums / (1 + sums.square() / (CLIP**2 * variance)) * signs * self._weights[:, None]

    @property
    def energy(self) -> Tensor:
        """Each wave's mean square: [columns, frequencies]."""
        return self.gram.flatten(0, 1).flatten(1).diagonal().view(self.gram.shape[:2])

    def evidence(self, trust: Tensor | float = 1.0) -> Evidence:
        """The evidence of all carriers, with each wave weighted by `trust`: [columns, frequencies]."""
        factors = (self.fade * trust).expand(len(self.columns), -1)
        return Evidence.folded(self._terms * self._products(factors), self._secrets[1])

    def unrelated(self) -> frozenset[int]:
        """The tags of the columns that depend on no other."""
        flags = related(self.gram, self.surveyed).tolist()
        return frozenset(column.tag for column, flag in zip(self.columns, flags, strict=True) if not flag)

    def directions(self) -> float:
        """About how many independent directions the score spreads over. With few, it would bend the data."""
        gram = self.gram * self.fade[:, None, None] * self.fade
        energy = (self.energy * self.fade.square()).sum(1)
        overlap = gram.square().sum((1, 3))
        overlap = (overlap - energy * energy[:, None] / self.surveyed).clamp(min=0)
        power = self._weights.square()
        total = (power * energy[self._triples].prod(0)).sum()
        cube = overlap.new_zeros(overlap.shape[:1] * 3)
        a, b, c = self._triples
        for order in ((a, b, c), (a, c, b), (b, a, c), (b, c, a), (c, a, b), (c, b, a)):
            cube[order] = power
        spread = cube
        for _ in range(3):
            spread = torch.tensordot(spread, overlap, ([0], [0]))
        return float(total.square() / ((spread * cube).sum() / 6).clamp(min=1e-12))
