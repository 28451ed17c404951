"""The default method: one tournament on the sum of the seed layer and the rank layer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.polarity import can_be_steady, polarity_signs, table_polarity
from ..format.ranks import Ranks, ranks_of
from ..format.seeds_v2 import GroupsV2
from ..support.arguments import require_number
from ..support.devices import take_rows
from .balance import FEWEST_ROWS, Balancer
from .distortion import Limit
from .evidence import Reading
from .layered_tests import layered_readings
from .method import Method, Scorer, Strength, Survey
from .rank_layer import RankLayer
from .seed_layer import ChannelSigns, SeedScores, SeedWeights, steady_groups
from .standard_scores import StandardScores
from .tournament import Pool
from .variety import MatchChances, RowVariety

VERSION = 3
SIGNS_VERSION = 2  # Version 3 multiplies the signs of version 2 by a polarity.
# Steady seeds get at least this share of the score's variance, and at most half of the seed layer's for that. More
# finds smaller excerpts of pooled runs, and less survives more edits. `benchmarks.runs` set it.
STEADY_VARIANCE = 0.18
# The rank layer's weight in a score of variance 1. More survives edits better, and reaches the limit sooner.
RANK_WEIGHT = 0.8
# The seed layer keeps a part however high `robustness` is.
MAX_RANK_WEIGHT = 0.95
CLOSE_CALL, CLOSE_CALL_RANK = 0.35, 1.4  # how near the cut, for balancing and for each unit of the rank weight
SEED_SURVEY = 12  # times the root of the size of the release: so many rows show which seeds it would repeat
CALIBRATION_ROWS = 4096  # of the survey, for the scale of the rank scores

# A survey of this many times the root of a release's size shows the dependence between columns that matters in it.
SURVEY_FACTOR = 130
MIN_SURVEY_ROWS = 4096
MAX_SURVEY_ROWS = 1 << 16
# A wide table has so many triples that it can spare those of faint dependence, so its survey has at most so many cells.
MAX_SURVEY_CELLS = 1_500_000


def survey_rows(release_rows: float, columns: int) -> int:
    """How many candidates the method is fitted to, by the marker and again by a detector that has the record."""
    root = math.sqrt(release_rows)
    wanted = max(min(SURVEY_FACTOR * root, MAX_SURVEY_CELLS / columns), SEED_SURVEY * root, MIN_SURVEY_ROWS)
    return min(round(wanted), MAX_SURVEY_ROWS)


@dataclass(frozen=True)
class Layered(Method):
    """The default method.

    Args:
        candidates: rows drawn for each row kept. 1.3 is cheaper and 4 is stronger.
        robustness: scales the rank layer, which is what survives changed values. 0 leaves the seed layer alone.
        distortion: the most that the mark may multiply the error of a statistic by, against as many plain rows. The
            strength of each layer is solved from it. `math.inf` marks at full strength, whatever that does to the data.
    """

    candidates: float = 2.0
    robustness: float = 1.0
    distortion: float = 1.1
    name = "layered"
    version = VERSION

    def __post_init__(self) -> None:
        require_number("candidates", self.candidates, 1.05, 64)
        require_number("robustness", self.robustness, 0, 2)
        require_number("distortion", self.distortion, 1.001, math.inf)

    def fit(self, survey: Survey, previous: Scorer | None = None) -> Scorer:
        return _LayeredScorer(self, survey, previous if isinstance(previous, _LayeredScorer) else None)

    def read(self, rows: KeyedCells, reference: KeyedCells | None, share: float) -> Iterator[list[Reading]]:
        return layered_readings(self.name, rows, reference, self.candidates, share)


class LayerWeights:
    """How much each layer, triple, seed and row counts in a release of some size. No sign is looked at."""

    def __init__(self, method: Layered, survey: KeyedCells, ranks: Ranks, release_rows: float) -> None:
        self.variety = RowVariety(survey)
        self.limit = Limit(method.distortion, release_rows, 1 / method.candidates)
        self.ranks = RankLayer(survey, ranks, kept_rows=CALIBRATION_ROWS)
        self.triples, self._rank_weights = self._solve_rank_layer(method.robustness)

    def _solve_rank_layer(self, robustness: float) -> tuple[Tensor, dict[bool, float]]:
        """The weights of the triples, and that of the whole layer for pools that can be balanced and that cannot."""
        ranks, limit = self.ranks, self.limit
        directions = ranks.directions(ranks.weights)
        wanted = min(robustness * RANK_WEIGHT, MAX_RANK_WEIGHT, limit.rank_weight(directions, balanced=True))
        triple_weights, reached = ranks.capped(wanted, limit.feature_weights(ranks.lacks_interaction))
        directions = ranks.directions(triple_weights)
        return triple_weights, {each: min(reached, limit.rank_weight(directions, each)) for each in (False, True)}

    def of_layers(self, pool_rows: int) -> tuple[float, float]:
        """The weights of the seed layer and the rank layer in a pool of this size."""
        rank_weight = self._rank_weights[pool_rows >= FEWEST_ROWS]
        return math.sqrt(1 - rank_weight**2), rank_weight

    def of_seeds(self, survey: KeyedCells, steady: Sequence[int] | None = None) -> SeedWeights:
        """`steady` lists the groups with steady seeds, as a record does. By default the survey decides."""
        rows = max(CALIBRATION_ROWS, round(SEED_SURVEY * math.sqrt(self.limit.rows)))
        chances = MatchChances(survey.take(slice(rows)), GroupsV2.of(survey))
        if steady is None:
            is_steady = steady_groups(chances)
        else:
            is_steady = can_be_steady(chances.groups)
            is_steady &= torch.isin(is_steady.cumsum(0) - 1, survey.codes.new_tensor(steady))
        seed_weight, _ = self.of_layers(FEWEST_ROWS)
        steady_share = min(0.5, STEADY_VARIANCE / seed_weight**2)
        return SeedWeights(chances, self.limit.match_chance(seed_weight), is_steady, steady_share)

    def felt(self, match_chances: Tensor, share: float) -> Tensor:
        """The part of each row's match chance that one statistic can feel. Identical rows share all of theirs."""
        return (share * match_chances).maximum(match_chances.clamp(max=self.variety.rare_chance))


class _Fit:
    """All of a scorer that does not depend on the run's polarity, and so can serve many runs."""

    stays_on_cpu = True  # Only the next fit reads it.

    def __init__(self, method: Layered, survey: Survey) -> None:
        self.cells, self.release_rows = survey.cells, survey.release_rows
        self.weights = LayerWeights(method, survey.cells, ranks_of(survey.cells), survey.release_rows)
        self.seeds = self.weights.of_seeds(survey.cells)
        self.seed_signs = self.seeds.signs(survey.cells)

    def suits(self, survey: Survey) -> bool:
        return self.cells is survey.cells and self.release_rows == survey.release_rows


class _LayeredScorer(Scorer):
    def __init__(self, method: Layered, survey: Survey, previous: _LayeredScorer | None) -> None:
        cells = survey.cells
        self._fit: _Fit = (
            previous._fit if previous is not None and previous._fit.suits(survey) else _Fit(method, survey)
        )
        self._weights, self.steady_groups = self._fit.weights, self._fit.seeds.steady_places

        polarity = table_polarity(survey.polarity, has_steady_seeds=bool(self.steady_groups))
        flipping = survey.channel_signs * polarity_signs(polarity, cells.device)
        slowest_cap = self._weights.limit.slowest_feature_weight
        raw_scores = self._weights.ranks.scorer(self._weights.triples, flipping, SIGNS_VERSION, slowest_cap)
        self._rank_scores = StandardScores(raw_scores, self._weights.ranks.survey_waves)
        self._seeds = SeedScores(self._fit.seeds, self._fit.seed_signs, ChannelSigns(flipping, survey.channel_signs))

        self._layout: tuple[object, ...] = cells.labels, self._weights.ranks.places.tolist()
        earlier = previous._balancer if previous is not None and previous._layout == self._layout else None
        self._balancer: Balancer = Balancer(self._weights.ranks.gram, len(cells.columns), earlier)

    def scores(self, cells: KeyedCells, ranks: Ranks) -> tuple[Tensor, Tensor]:
        seed_weight, rank_weight = self._weights.of_layers(pool_rows=0)
        seed_scores, match_chances = self._seeds.of(cells)
        scores = seed_weight * seed_scores + rank_weight * self._rank_scores(self._weights.ranks.waves(cells, ranks))
        return scores, self._weights.felt(match_chances, seed_weight**2 * self._seeds.felt_share)

    def priorities(self, pool: Pool, ranks: Ranks) -> Tensor:
        """The method: weaken the seed score to the limit and add noise; then add the rank score, and balance."""
        seed_weight, rank_weight = self._weights.of_layers(len(pool))
        seed_scores, match_chances = self._seeds.of(pool.cells)
        felt = self._weights.felt(match_chances, seed_weight**2 * self._seeds.felt_share)
        strengths = self._weights.limit.row_strengths(felt, pool.copies, pool.call_rows)
        priorities = seed_weight * strengths * seed_scores + (1 - strengths.square()).sqrt() * pool.noise()

        # Only the rows near the cut can still win or lose their place, so the costly steps are for them alone.
        close = pool.close_calls(priorities, CLOSE_CALL + CLOSE_CALL_RANK * rank_weight)
        waves = self._weights.ranks.waves(pool.cells, ranks)
        priorities[close] += rank_weight * strengths[close] * self._rank_scores(take_rows(waves, close))

        mean = float(strengths.mean())
        self.strength = Strength(self._weights.variety.effective_rows, mean * seed_weight, mean * rank_weight)
        close = pool.close_calls(priorities, CLOSE_CALL * (1 + rank_weight))
        return self._balancer.balanced(priorities, close, pool, ranks, waves)
