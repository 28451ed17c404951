"""The evidence of recorded candidates that have been given weights.

A candidate's score is close to a linear function of the signs, whose coefficients are worked out here just as the
marker did. The evidence for a sign is the sum of weight × coefficient over the candidates.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from scipy.special import ndtri
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.noise_signs import noise_signs
from ..format.paper_seeds import seed_signs
from ..format.polarity import PERIOD, polarity_table
from ..format.ranks import Distributions, Ranks, ranks_of
from ..format.signs import CHANNELS, PERSONAL
from ..support.devices import take_rows
from .budget import split_evenly
from .evidence import Evidence, Test, blend
from .layered import SIGNS_VERSION, Layered, LayerWeights
from .paper import Paper
from .seed_layer import ChannelSigns, SeedScores

# So many sure matches name their recipient anyway, so the time for a sharper test is saved.
AMPLE_ROWS = 400
# The marker squeezes rank scores, so their common part is held within so many standard deviations.
MAX_COMMON_SCORE = 1.5
# This is the least variance that a row's rank score is taken to have, as a share of the mean.
MIN_VARIANCE = 0.05
_TINY = 1e-18


@dataclass(frozen=True)
class MarkingSizes:
    """The circumstances in which the matched candidates were marked."""

    release_rows: float
    call_rows: int
    pool_rows: int


@dataclass(frozen=True, eq=False)
class Weighted:
    """Candidates and their weights, as `matching.weights.Weights` describes them.

    `polarities` has a column for each row of the polarity table, with the share of each candidate's draws that had that
    polarity. A candidate can have been drawn in several runs.
    """

    rows: KeyedCells
    values: Tensor
    stands_for: Tensor
    chances: Tensor
    polarities: Tensor

    def centred_on(self, members: Tensor) -> Weighted:
        """Some of them, with weights that add up to 0 again."""
        values, stands_for = self.values[members], self.stands_for[members]
        values = values - stands_for * values.sum() / stands_for.sum()
        return Weighted(self.rows.take(members), values, stands_for, self.chances[members], self.polarities[members])


class WeightedEvidence:
    """Tests weights on candidates that are like those of a survey."""

    def __init__(self, method: Layered | Paper, survey: KeyedCells, sizes: MarkingSizes, steady: Sequence[int]) -> None:
        self._method, self._sizes, self._distributions = method, sizes, Distributions(survey)
        if isinstance(method, Layered):
            self._layers = LayerWeights(method, survey, ranks_of(survey), sizes.release_rows)
            self._seeds = self._layers.of_seeds(survey, steady)
            self._signs = self._seeds.signs(survey)

    def tests(self, weighted: Weighted, noise: Evidence | None, share: float) -> list[Test]:
        """The marker's own blend of the layers, and that with the evidence of any noise signs."""
        layers = self._of_layers(weighted)
        evidence = [layers] if noise is None else [layers, blend((1, layers), (1, noise))]
        return [Test(split_evenly(share, len(evidence)), each) for each in evidence]

    def _of_layers(self, weighted: Weighted) -> Evidence:
        rows = weighted.rows
        ranks = ranks_of(rows, self._distributions)
        if isinstance(self._method, Paper):
            seeds, of_row = torch.unique(self._method.seeds(rows, ranks), return_inverse=True)
            signs, channels = seed_signs(seeds, rows.key)
            totals = torch.zeros_like(signs).index_add_(0, of_row, weighted.values)
            return Evidence.by_channel(totals * signs, channels)

        seed_weight, rank_weight = self._layers.of_layers(self._sizes.pool_rows)
        # Seeds are rare, so they need no sample to stand for the other candidates, which would only add noise.
        of_seeds, strengths = self._of_seeds(rows, weighted.values / weighted.stands_for, weighted.polarities)
        of_ranks = self._of_ranks(rows, ranks, weighted.values * strengths, weighted.polarities)
        return blend((seed_weight, of_seeds), (rank_weight, of_ranks))

    def for_naming(self, weighted: Weighted) -> Weighted:
        """Weights that tell more about the recipient, and are valid for a test of a name's own signs alone.

        A row that was kept in spite of the signs common to all copies owes its place to the recipient's, so it counts
        for more. That looks at the common signs, but a name's signs are independent of those. It traces a fifth more of
        the excerpts of 60 rows in `benchmarks.record_edits`.
        """
        if isinstance(self._method, Paper) or weighted.chances.square().sum() > AMPLE_ROWS:
            return weighted
        rows, layer, triples = weighted.rows, self._layers.ranks, self._layers.triples
        # Only the rows of the commonest polarity are weighed anew.
        usual = (weighted.chances @ weighted.polarities).argmax()
        has_it = weighted.polarities[:, usual]
        is_common = (torch.arange(CHANNELS, device=rows.device) >= PERSONAL).float()
        signs = ChannelSigns(is_common * polarity_table(rows.device)[usual], is_common)

        waves, part = layer.waves(rows, ranks_of(rows, self._distributions)), 1 - PERSONAL / CHANNELS
        spread = layer.row_variances(waves, triples).mean().sqrt().clamp(min=_TINY)
        of_ranks = layer.scorer(triples, signs.flipping, SIGNS_VERSION)(waves) / spread
        of_ranks = of_ranks.clamp(-MAX_COMMON_SCORE, MAX_COMMON_SCORE)
        of_seeds = SeedScores(self._seeds, self._signs, signs).of(rows)[0] * math.sqrt(part)
        seed_weight, rank_weight = self._layers.of_layers(self._sizes.pool_rows)
        _, strengths = self._of_seeds(rows, weighted.values, weighted.polarities)
        common = has_it * strengths * (seed_weight * of_seeds + rank_weight * of_ranks)
        # How far the common signs put each row above the cut, in standard deviations of the rest of its priority.
        margins = (common + float(ndtri(self._kept_share))) / (1 - part * strengths.square()).sqrt()
        kept = torch.special.ndtr(margins) * weighted.chances + self._kept_share * (1 - weighted.chances)
        factors = (margins.square() / -2).exp() / kept.clamp(min=1e-6)
        return replace(weighted, values=weighted.values * factors)

    @property
    def _kept_share(self) -> float:
        return 1 / self._method.candidates

    def _of_seeds(self, rows: KeyedCells, weights: Tensor, polarities: Tensor) -> tuple[Evidence, Tensor]:
        """The seed layer's evidence, and the rows' strengths."""
        seeds, tally, strengths = self._seeds, torch.zeros_like(self._signs), torch.empty_like(weights)
        seed_weight, _ = self._layers.of_layers(self._sizes.pool_rows)
        first_channels = polarities @ polarity_table(rows.device)[:, :PERIOD]
        for some, of_rows in seeds.groups.seeds(rows):
            buckets = of_rows & seeds.groups.BUCKETS - 1
            terms = seeds.by_bucket.gather(1, buckets) * (of_rows >= 0)
            terms /= terms.square().sum(0).sqrt().clamp(min=_TINY)
            chances = (terms.square() * seeds.chances.gather(1, buckets)).sum(0)
            felt = self._layers.felt(chances, seed_weight**2 * seeds.felt_share)
            strengths[some] = self._layers.limit.row_strengths(felt, torch.ones_like(chances), self._sizes.call_rows)
            flips = first_channels[some].T.gather(0, buckets % PERIOD).masked_fill_(seeds.is_steady[:, None], 1)
            tally.scatter_add_(1, buckets, terms * flips * (weights[some] * strengths[some]))
        channels = torch.arange(seeds.groups.BUCKETS, device=rows.device).remainder(CHANNELS).expand_as(tally)
        return Evidence.by_channel((tally - tally.mean(1, keepdim=True)) * self._signs, channels), strengths

    def _of_ranks(self, rows: KeyedCells, ranks: Ranks, weights: Tensor, polarities: Tensor) -> Evidence:
        layer = self._layers.ranks
        waves = layer.waves(rows, ranks)
        # A row is kept or not by the sign of its score, so one whose score is apt to be large should count no more.
        variances = layer.row_variances(waves, self._layers.triples)
        weights = weights / (variances / variances.mean().clamp(min=_TINY) + MIN_VARIANCE).sqrt()
        sums = layer.raw_sums(waves[:, :, :0])
        for flips, coefficients in zip(polarity_table(rows.device), polarities.T, strict=True):
            if len(members := coefficients.nonzero()[:, 0]):
                # A feature is a product of three waves, so it takes a row's weight if each wave takes the cube root.
                its = (weights * coefficients)[members]
                weighted_waves = take_rows(waves, members) * its.sign() * its.abs() ** (1 / 3)
                sums += layer.raw_sums(weighted_waves) * flips[layer.channels(SIGNS_VERSION)]
        sums *= self._layers.triples[:, None]
        return layer.evidence(layer.weighted(sums, []), SIGNS_VERSION)[0]


def noise_evidence(
    rows: KeyedCells, weights: Tensor, pools: Iterable[tuple[str, Tensor, float]], kept_share: float
) -> Evidence:
    """The evidence of the noise signs.

    Args:
        pools: each one's digest, its candidates as places in `rows`, and their share in the suspect.
    """
    terms, channels = [], []
    for digest, members, held_share in pools:
        members, copies = torch.unique(members, return_counts=True)
        order = rows.row_hashes[members].argsort()
        members, spare = members[order], (copies[order] * kept_share).frac()
        signs, its_channels = noise_signs(rows.key, digest, len(members), rows.device)
        # The sign settles the last place, unless the copies have a claim to a whole number of places.
        terms.append(held_share * spare.minimum(1 - spare) * weights[members] * signs)
        channels.append(its_channels)
    return Evidence.by_channel(torch.cat(terms), torch.cat(channels))
