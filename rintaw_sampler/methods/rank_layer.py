"""The rank layer: secret signs on products of three columns' rank waves.

Ranks outlive changes of unit; slow waves outlive noise and rounding; the many triples outlive lost columns and cells.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..format.cells import Cells
from ..format.features import MOST_FREQUENCIES, FeatureSigns, level_waves
from ..format.keyed import KeyedCells
from ..format.ranks import Ranks
from ..support.devices import blocks, padded_blocks, product_type
from .damage import correlations
from .evidence import Evidence

MOST_COLUMNS = 48
# How many waves a column has, by the number of columns. More hide the mark better; fewer survive noise and cost less.
FREQUENCIES = {12: MOST_FREQUENCIES, 18: 4, 24: 4, MOST_COLUMNS: 2}
FAINT = 0.35  # the last wave fades out, so that one column more or less matters little, and is dropped below this
FLAT = 0.2  # a column whose first two waves have less energy than this comes last in a wide table
INDEPENDENCE_POWER = 2  # how sharply triples of independent columns are preferred
MOST_GROWTH = 2.0  # of the other triples' weights, where some are capped
DEPENDENCE = 3.5  # standard errors from which two columns are taken to depend on each other
# The ridge of the whitening is 1, plus this much for each wave per row of the survey. More whitens less.
WHITENING_CAUTION = 40.0
# So many rows show how columns depend on each other. In a test on more, the data's own structure outweighs chance.
SURVEY_ROWS = 65_536

Plan = list[tuple[slice, int, slice, Tensor]]


class RankLayer:
    """The features of a table, and how much each counts."""

    def __init__(
        self, survey: KeyedCells, ranks: Ranks, *, centred: bool = False, kept_rows: int = SURVEY_ROWS
    ) -> None:
        """`centred` takes out each wave's mean, which is not 0 for filtered rows in a reference's ranks.

        `survey_waves` holds the waves of the survey's first `kept_rows`.
        """
        self._centred = centred
        self.places = survey.tags.argsort()  # of the columns that are used, in the order of their tags
        if len(self.places) > MOST_COLUMNS:
            squares = level_waves(survey, ranks, 2).square_()
            energy = survey.per_column((squares[0] + squares[1]) * ranks.width).clamp(max=FLAT)
            chosen = energy[self.places].argsort(descending=True, stable=True)[:MOST_COLUMNS]
            self.places = self.places[chosen.sort().values]
        self._listed: list[int] = self.places.tolist()
        reach = float(np.interp(len(self.places), list(FREQUENCIES), list(FREQUENCIES.values())))
        f = torch.arange(math.ceil(reach - FAINT), dtype=torch.float32, device=survey.device)
        self.fade = (reach - f).clamp(max=1)  # [frequencies]

        waves = self.waves(survey, ranks, SURVEY_ROWS)
        self.survey_waves = waves[:, :, :kept_rows].contiguous()
        self._surveyed, flat = waves.shape[2], waves.flatten(0, 1)
        self.gram = (flat @ flat.T / self._surveyed).view(waves.shape[:2] * 2)  # [c, f, c, f]

        # Triples a < b < c, ordered by b, then a, then c: [3, triples]
        b, a, c = torch.cartesian_prod(*[torch.arange(len(self.places), device=survey.device)] * 3).T
        self._triples = torch.stack([a, b, c])[:, (a < b) & (b < c)]
        self._signs = FeatureSigns(survey, self.places[self._triples], len(self.fade))

    def waves(self, cells: Cells, ranks: Ranks, most_rows: int | None = None) -> Tensor:
        """The waves of a table that has the survey's columns: [columns, frequencies, rows]."""
        places = self.places
        if len(places) < len(cells.columns):
            cells, ranks = cells.columns_at(self._listed), ranks.within(cells.spans(self._listed))
            places = torch.arange(len(places), device=cells.device)
        table = level_waves(cells, ranks, len(self.fade))
        if self._centred:
            shares = (cells.tally / cells.per_column(cells.tally).clamp(min=1)[cells.owners]).float()
            means = table.new_zeros((len(table), len(cells.columns))).index_add_(1, cells.owners, table * shares)
            table = (table - means[:, cells.owners]).index_fill_(1, cells.missing, 0)
        codes = cells.codes[:, :most_rows].index_select(0, places)[:, None].expand(-1, len(table), -1)
        return table.expand(len(self.places), -1, -1).gather(2, codes)

    @cached_property
    def weights(self) -> Tensor:
        """Each triple's weight. Dependent columns would leak the mark into pairs, and drown it: [triples]."""
        overlap = self.gram.square().sum((1, 3))
        scale = overlap.diagonal().clamp(min=1e-9).sqrt()
        dependence = (overlap / scale / scale[:, None]).clamp(0, 1)
        single = dependence.sum(1).clamp(min=1) ** -0.25
        pair = (1 - dependence) ** INDEPENDENCE_POWER * single * single[:, None]
        a, b, c = self._triples
        return pair[a, b] * pair[a, c] * pair[b, c]

    @property
    def _energy(self) -> Tensor:
        """Each wave's mean square: [columns, frequencies]."""
        return self.gram.flatten(0, 1).flatten(1).diagonal().view(self.gram.shape[:2])

    def _products(self, factors: Tensor) -> Tensor:
        """For each feature, the product of its three waves' factors: [columns, f] to [triples, f³]."""
        by_wave = factors.expand(len(self.places), -1).T
        a, b, c = (by_wave.gather(1, columns.expand(len(by_wave), -1)) for columns in self._triples)
        return (a[:, None, None] * b[:, None] * c).flatten(0, 2).T.contiguous()  # triples last, to vectorise

    @cached_property
    def _plan(self) -> Plan:
        """One matrix product for each middle column.

        Gives the waves on its wider side, itself, the waves on its narrower side, and where the features stand in
        the list of all: [middle waves × narrow waves, wide waves].
        """
        columns, f = self.gram.shape[:2]
        plan, start = [], 0
        for b in range(1, columns - 1):
            after, left, right = columns - 1 - b, slice(0, b * f), slice((b + 1) * f, columns * f)
            places = torch.arange(start, start := start + b * after * f**3, device=self.gram.device)
            places = places.view(b, after, f, f, f)
            if b >= after:
                plan.append((left, b, right, places.permute(3, 1, 4, 0, 2).reshape(-1, b * f)))
            else:
                plan.append((right, b, left, places.permute(3, 0, 2, 1, 4).reshape(-1, after * f)))
        return plan

    @cached_property
    def lacks_interaction(self) -> Tensor:
        """Which triples have a column that seems independent of the other two: [triples].

        An analyst who tests those for an interaction should find none, so they can bear far less of a mark.
        """
        dependent = (correlations(self.gram) >= DEPENDENCE / math.sqrt(self._surveyed)).long()
        a, b, c = self._triples
        return dependent[a, b] + dependent[a, c] + dependent[b, c] < 2

    def capped(self, weight: float, caps: Tensor) -> tuple[Tensor, float]:
        """The triples' weights for a score of this weight, where none may give a feature more than its cap: [triples].

        The others make up for those that are capped, as far as they can. Also gives the weight that is reached.
        """
        energy = (self._energy * self.fade.square()).sum(1)[self._triples].prod(0)
        weights = self.weights
        for most_growth in (math.inf, MOST_GROWTH):
            growth = weight / (weights.square() @ energy).sqrt().clamp(min=1e-9)
            weights = (weights * growth.clamp(max=most_growth)).minimum(caps)
        return weights, math.sqrt(weights.square() @ energy)

    def scorer(
        self, triple_weights: Tensor, channel_signs: Tensor, version: int, slowest_cap: float = math.inf
    ) -> FeatureScores:
        """`slowest_cap` is the most weight for the product of a triple's three slowest waves."""
        weights = self._products(self.fade) * triple_weights[:, None]
        weights[:, 0].clamp_(max=slowest_cap)
        signs = self._signs.signs(version) * channel_signs[self._signs.channels(version)]
        return FeatureScores(self._plan, weights * signs)

    def sums(self) -> Tensor:
        """Each feature's sum over `survey_waves`, times its triple's weight: [triples, f³].

        Taking out of each wave what the others predict of it removes much of the data's own structure.
        """
        gram = self.gram.flatten(0, 1).flatten(1)
        ridge = 1 + WHITENING_CAUTION * len(gram) / self._surveyed
        whitening = torch.linalg.inv(gram / ridge + torch.eye(len(gram), dtype=gram.dtype, device=gram.device))
        whitened = (whitening @ self.survey_waves.flatten(0, 1)).view_as(self.survey_waves)
        return self.raw_sums(whitened) * self.weights[:, None]

    def raw_sums(self, all_waves: Tensor) -> Tensor:
        """Each feature's sum over the rows: [columns, f, rows] to [triples, f³]."""
        columns, f, _ = all_waves.shape
        parts = [all_waves.new_zeros(places.shape) for *_, places in self._plan]
        for block in padded_blocks(all_waves, columns * f * f // 2, torch.float32):
            waves = block.flatten(0, 1)
            for (wide, b, narrow, _), part in zip(self._plan, parts, strict=True):
                part.addmm_((block[b, :, None] * waves[narrow]).flatten(0, 1), waves[wide].T)
        sums = all_waves.new_empty((self._triples.shape[1], f**3))
        for (*_, places), part in zip(self._plan, parts, strict=True):
            sums.view(-1)[places] = part
        return sums

    def channels(self, version: int) -> Tensor:
        """Each feature's channel: [triples, f³] int64."""
        return self._signs.channels(version)

    def weighted(self, sums: Tensor, reliabilities: list[Tensor]) -> Tensor:
        """The sums as they are, and then with the waves weighted by each reliability: [weightings, triples, f³]."""
        wave_weights = [self.fade, *(self.fade * reliability for reliability in reliabilities)]
        return torch.stack([sums * self._products(weights) for weights in wave_weights])

    def evidence(self, weighted: Tensor, version: int) -> list[Evidence]:
        """The evidence of each of several weightings of the sums: [weightings, triples, f³]."""
        return Evidence.several(weighted * self._signs.signs(version), self._signs.channels(version))

    def row_variances(self, all_waves: Tensor, triple_weights: Tensor) -> Tensor:
        """The variance of each row's score, over the signs: [rows]."""
        energy = (all_waves * self.fade[:, None]).square_().sum(1)
        cube = energy.new_zeros((len(energy),) * 3).index_put_(tuple(self._triples), triple_weights.square())
        parts = (energy[:, rows] for rows in blocks(energy.shape[1], len(energy) ** 2, energy.device))
        return torch.cat([((cube @ part).mul_(part).sum(1) * part).sum(0) for part in parts])

    def directions(self, triple_weights: Tensor) -> float:
        """About how many independent directions a score spreads over. With few, it would bend the data."""
        gram = self.gram * self.fade[:, None, None] * self.fade
        energy = (self._energy * self.fade.square()).sum(1)
        overlap = gram.square().sum((1, 3))
        overlap = (overlap - energy * energy[:, None] / self._surveyed).clamp(min=0)
        power = (triple_weights.double() / triple_weights.norm().clamp(min=1e-12)).square().float()
        total = (power * energy[self._triples].prod(0)).sum()
        cube = overlap.new_zeros(overlap.shape[:1] * 3)
        a, b, c = self._triples
        for order in ((a, b, c), (a, c, b), (b, a, c), (b, c, a), (c, a, b), (c, b, a)):
            cube[order] = power
        spread = cube
        for _ in range(3):
            spread = torch.tensordot(spread, overlap, ([0], [0]))
        return float(total.square() / ((spread * cube).sum() / 6).clamp(min=1e-30))


class FeatureScores:
    """A function from waves to each row's weighted, signed sum of all features: [rows]."""

    def __init__(self, plan: Plan, weights: Tensor) -> None:
        self._plan = [(wide, b, narrow, weights.take(places)) for wide, b, narrow, places in plan]

    def __call__(self, all_waves: Tensor) -> Tensor:
        columns, f, rows = all_waves.shape
        dtype, totals = product_type(rows, all_waves.device), [all_waves.new_zeros(0)]
        matrices = [matrix.to(dtype) for *_, matrix in self._plan]
        for block in padded_blocks(all_waves, columns * f * f * dtype.itemsize // 8, dtype):
            waves, partial = block.flatten(0, 1), torch.zeros_like(block)
            of_middles, shape = partial.unbind(), (f, -1, block.shape[2])
            for (wide, b, narrow, _), matrix in zip(self._plan, matrices, strict=True):
                torch.sum(matrix.mm(waves[wide]).view(shape).mul_(waves[narrow]), 1, out=of_middles[b])
            totals.append(partial.mul_(block).sum((0, 1), dtype=torch.float32))
        return torch.cat(totals)[:rows]
