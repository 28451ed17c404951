"""The evidence of recorded candidates that have been given weights.

A candidate's score is close to a linear function of the signs, whose coefficients are worked out here just as the
marker did. The evidence for a sign is the sum of weight × coefficient over the candidates.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.noise_signs import noise_signs
from ..format.paper_seeds import seed_signs
from ..format.ranks import Distributions, Ranks, ranks_of
from ..format.signs import CHANNELS
from .evidence import Evidence, Test, blend
from .layered import VERSION, Layered, LayerWeights
from .paper import Paper

# Alpha is divided in proportion to these: the marker's own blend of the layers, then each layer alone. Seeds are all
# that exact matches need, and features are all that is left when a match is only a neighbour.
BLENDED, SEEDS_ALONE, RANKS_ALONE = 6, 1, 1
NOISE_BLENDS = {30.0: 3, 55.0: 3, 80.0: 3}  # from the layers (0 degrees) to the noise signs (90)
FEW_ROWS = 150  # so few are found only if both layers are whole, so the blend gets all of alpha
LEAST_VARIANCE = 0.05  # of a row's rank score, against the mean
RANK_SCALE = 0.5  # centring leaves little of the data's own structure, so sums are clipped half as readily as usual


@dataclass(frozen=True)
class Release:
    """The circumstances in which the matched candidates were marked."""

    rows: float
    call_rows: int
    pool_rows: int


class WeightedEvidence:
    """Tests weights on candidates that are like those of a survey."""

    def __init__(self, method: Layered | Paper, survey: KeyedCells, release: Release) -> None:
        self._method, self._release, self._distributions = method, release, Distributions(survey)
        if isinstance(method, Layered):
            self._layers = LayerWeights(method, survey, ranks_of(survey), release.rows)
            self._seeds = self._layers.of_seeds(survey)
            self._signs = self._seeds.groups.signs(survey)

    def tests(self, rows: KeyedCells, weights: Tensor, matched: float, noise: Evidence | None = None) -> list[Test]:
        """Tests whose fractions add up to 1, given how many rows were matched and any evidence of noise signs."""
        ranks = ranks_of(rows, self._distributions)
        if isinstance(self._method, Paper):
            seeds, of_row = torch.unique(self._method.seeds(rows, ranks), return_inverse=True)
            signs, channels = seed_signs(seeds, rows.key)
            return [
                Test(1.0, Evidence.by_channel(torch.zeros_like(signs).index_add_(0, of_row, weights) * signs, channels))
            ]

        seed_weight, rank_weight = self._layers.of_layers(self._release.pool_rows)
        of_seeds, weights = self._of_seeds(rows, weights, seed_weight)
        of_ranks = self._of_ranks(rows, ranks, weights)
        both = blend(of_ranks, of_seeds, math.degrees(math.atan2(seed_weight, rank_weight)))
        weighted = [(BLENDED, both), (SEEDS_ALONE, of_seeds), (RANKS_ALONE, of_ranks)][: 1 if matched < FEW_ROWS else 3]
        if noise is not None:
            weighted += [(weight, blend(both, noise, degrees)) for degrees, weight in NOISE_BLENDS.items()]
        return [Test(weight / sum(each for each, _ in weighted), evidence) for weight, evidence in weighted]

    def _of_seeds(self, rows: KeyedCells, weights: Tensor, seed_weight: float) -> tuple[Evidence, Tensor]:
        """The seed layer's evidence, and the weights times the rows' strengths."""
        seeds, tally, scaled = self._seeds, torch.zeros_like(self._signs), torch.empty_like(weights)
        for some, of_rows in seeds.groups.seeds(rows):
            buckets = of_rows & seeds.groups.BUCKETS - 1
            terms = seeds.by_bucket.gather(1, buckets) * (of_rows >= 0)
            terms /= terms.square().sum(0).sqrt().clamp(min=1e-18)
            chances = (terms.square() * seeds.chances.gather(1, buckets)).sum(0)
            felt = self._layers.felt(chances, seed_weight**2 * seeds.felt_share)
            strengths = self._layers.limit.row_strengths(felt, torch.ones_like(chances), self._release.call_rows)
            scaled[some] = weights[some] * strengths
            tally.scatter_add_(1, buckets, terms * scaled[some])
        channels = torch.arange(seeds.groups.BUCKETS, device=rows.device).remainder(CHANNELS).expand_as(tally)
        return Evidence.by_channel((tally - tally.mean(1, keepdim=True)) * self._signs, channels), scaled

    def _of_ranks(self, rows: KeyedCells, ranks: Ranks, weights: Tensor) -> Evidence:
        layer = self._layers.ranks
        waves = layer.waves(rows, ranks)
        # A row is kept or not by the sign of its score, so one whose score is apt to be large should count no more.
        variances = layer.row_variances(waves, self._layers.triples)
        weights = weights / (variances / variances.mean().clamp(min=1e-30) + LEAST_VARIANCE).sqrt()
        weights = weights * (RANK_SCALE / weights.square().mean().sqrt().clamp(min=1e-18))
        # A feature is a product of three waves, so it takes a row's weight if each wave takes the cube root.
        sums = layer.sums(waves * weights.sign() * weights.abs() ** (1 / 3), whitened=False)
        sums *= (self._layers.triples / layer.weights.clamp(min=1e-18))[:, None]
        return layer.evidence(layer.weighted(sums, []), VERSION)[0]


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
