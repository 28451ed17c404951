"""The default method: one tournament on the sum of the seed layer and the rank layer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from scipy.special import ndtri
from torch import Tensor

from ..format.cells import Cells
from ..format.signs import PERSONAL
from ..key import Key
from ..support.arguments import require_number
from . import damage
from .balance import balanced
from .evidence import Evidence, Reading, Test, blend
from .method import Contest, Method
from .rank_layer import EVIDENCE_ROWS, RankLayer
from .seed_layer import SeedLayer

# The rank layer's part of a score of variance 1. More survives edits better, and is easier for a classifier to see.
RANK_WEIGHT = 0.8
FULL_DIRECTIONS = 3300.0  # a rank score that spreads over fewer directions is turned down
DIRECTIONS_POWER = 0.25
MOST_RANK_WEIGHT = 0.95  # the seed layer always keeps a part
TEMPERATURE = 0.12  # of the logistic noise; it keeps every row's chance above 0, at a small cost in z
UNIT_TEMPERATURE = math.sqrt(3) / math.pi  # logistic noise of variance 1
# A row that a pool holds k times has its score scaled by k to the minus this. The later ones are for weak pools.
DAMPING = (0.5, 0.3, 0.1)
TAIL = 2.5  # scores are squeezed inside this many standard deviations
# The measured parts of the ideal shift that are left after noise and balancing: in all, and in the seed layer.
EFFICIENCY, SEED_EFFICIENCY = 0.85, 0.98

# How the error is shared among the tests: blends from all rank layer (0) to all seed layer (90 degrees), ...
BLEND_SHARES = {0.0: 0.12, 22.5: 0.04, 45.0: 0.12, 67.5: 0.04, 90.0: 0.1}
BEST_GROUP_SHARE = 0.03  # ... the best single group of seeds, ...
# ... and the rank layer under three kinds of noise, and without unrelated columns.
TRUST_SHARES = (0.22, 0.13, 0.12, 0.08)
FEW_ROWS, FEW_ROWS_SHARE = 200, 0.7  # so few are found only if both layers are whole, so the even blend gets most


@dataclass(frozen=True)
class Layered(Method):
    """The default method.

    Args:
        candidates: rows drawn for each row kept. 1.3 is cheaper and 4 is stronger.
        robustness: scales the rank layer, which is what survives changed values. 0 leaves the seed layer alone.
    """

    candidates: float = 2.0
    robustness: float = 1.0

    def __post_init__(self) -> None:
        require_number("candidates", self.candidates, 1.05, 64)
        require_number("robustness", self.robustness, 0, 2)

    def priorities(self, contest: Contest, key: Key) -> Iterator[Tensor]:
        rows, origin = contest.pool.distinct()
        ranks = RankLayer(rows, key)
        rank_weight, seed_weight = self._weights(ranks)
        scores = seed_weight * SeedLayer(rows, key).scores(contest.channel_signs)
        if rank_weight:
            scores += rank_weight * _standardised(ranks.scores(contest.channel_signs))
        share = min(max(int(contest.places.sum()) / len(origin), 0.01), 0.99)
        for power in DAMPING:
            strength = rows.counts.float() ** -power
            softness = (UNIT_TEMPERATURE * (1 - strength.square()).sqrt()).clamp(min=TEMPERATURE)
            fair = balanced(strength * scores, softness, rows, ranks, share)
            yield fair[origin] + softness[origin] * contest.uniform(len(origin)).logit(1e-7)

    def read(self, rows: Cells, key: Key, reference: Cells | None) -> Reading:
        ranks, seeds = RankLayer(rows, key, reference, EVIDENCE_ROWS), SeedLayer(rows, key, reference)
        rank_evidence = ranks.evidence()
        seed_evidence, best_group, groups = seeds.evidence()
        tests = [Test(s, blend(rank_evidence, seed_evidence, math.radians(a))) for a, s in BLEND_SHARES.items()]
        tests.append(Test(BEST_GROUP_SHARE / groups, best_group))
        related = damage.related(ranks.gram, ranks.surveyed)
        trusts = [*ranks.shapes.trust_under_noise(len(ranks.fade)), related[:, None]]
        tests += [Test(share, ranks.evidence(trust)) for share, trust in zip(TRUST_SHARES, trusts, strict=True)]
        if len(rows) < FEW_ROWS:
            tests = [replace(test, share=test.share * (1 - FEW_ROWS_SHARE)) for test in tests]
            tests.append(Test(FEW_ROWS_SHARE, blend(rank_evidence, seed_evidence, math.pi / 4)))

        shift = self.candidates * math.exp(-(ndtri(1 / self.candidates) ** 2) / 2) / math.sqrt(2 * math.pi)
        full = SEED_EFFICIENCY * shift * self._weights(ranks)[1] * seeds.unit_sum()
        return Reading(
            tests, EFFICIENCY * shift * math.sqrt(len(rows)), _marked_share(seed_evidence, full), ranks.unrelated()
        )

    def _weights(self, ranks: RankLayer) -> tuple[float, float]:
        """The parts of the rank layer and the seed layer in a score of variance 1."""
        spread = min(1.0, ranks.directions() / FULL_DIRECTIONS) ** DIRECTIONS_POWER
        weight = min(MOST_RANK_WEIGHT, self.robustness * RANK_WEIGHT * spread)
        return weight, math.sqrt(1 - weight**2)


def _standardised(scores: Tensor) -> Tensor:
    """Scores of variance 1 and light tails. The raw sum has heavy ones where columns depend on each other."""
    typical = scores[: 1 << 14].abs().quantile(0.68).clamp(min=1e-12)
    squeezed = (scores / (TAIL * typical)).tanh_()
    return squeezed / squeezed.square().mean().sqrt().clamp(min=1e-6)


def _marked_share(seeds: Evidence, full: float) -> tuple[float, float] | None:
    """The seeds' evidence as a share of a fully marked table's, with its standard error.

    It is read on the channels that a recipient's name leaves alone, unless the others agree with those.
    """
    noise = math.sqrt(seeds.squares.sum())
    if not full or not noise:
        return None
    start = 0 if seeds.z() >= seeds.z(PERSONAL) else PERSONAL
    part = 1 - start / len(seeds.sums)
    return float(seeds.sums[start:].sum()) / (part * full), noise / math.sqrt(part) / full
