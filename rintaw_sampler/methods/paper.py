"""RINTAW as Fang, Liu, Zou, Zhang and Yu give it, with a test that counts each seed once."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ..errors import InputError
from ..format.keyed import KeyedCells
from ..format.paper_seeds import adaptive_seeds, fixed_seeds, seed_signs
from ..format.ranks import Distributions, Ranks, ranks_of
from ..format.values import normal_name
from ..support.arguments import require_number, whole_number
from .evidence import Evidence, Reading, Test
from .method import Method, Scorer, Survey
from .tournament import Pool, by_group

VERSION = 1
MOST_MASKING = 0.5  # the top of the paper's range
EVIDENCE_ROWS = 1 << 16  # z is far past any threshold long before this


@dataclass(frozen=True)
class Paper(Method):
    """The paper's method: pairs of rows compete on one secret sign, hashed from a few of their cells.

    Args:
        columns: how many cells of each row seed its sign, chosen by their ranks (Algorithm 2); or a list of the
            columns that seed every row (Algorithm 1). Detection needs the same.
        masking: the chance that a pair whose seeds were both used before is left to a toss. "auto" takes half the
            share of the pool's seeds that are repeats.
    """

    columns: int | Sequence[Hashable] = 3
    masking: float | Literal["auto"] = "auto"
    name = "paper"
    version = VERSION
    candidates = 2.0
    needs_reference = True

    def __post_init__(self) -> None:
        if isinstance(self.columns, list | tuple) and self.columns:
            object.__setattr__(self, "columns", tuple(self.columns))
        else:
            whole_number(self.columns, "columns, unless it is a list of names,", least=1)
        if self.masking != "auto":
            require_number('masking, unless it is "auto",', self.masking, 0, 1)

    @property
    def required_columns(self) -> tuple[Hashable, ...]:
        return self.columns if isinstance(self.columns, tuple) else ()

    def fit(self, survey: Survey, previous: Scorer | None = None) -> Scorer:
        if len(self._fixed_labels(survey.cells)) < len(self.required_columns):
            raise InputError(f"Paper(columns={list(self.required_columns)}) names a column that is absent or ignored.")
        return _PaperScorer(self, survey.channel_signs)

    def read(self, rows: KeyedCells, reference: KeyedCells | None, share: float) -> Iterator[list[Reading]]:
        if len(self._fixed_labels(rows)) < len(self.required_columns):
            return
        ranks = ranks_of(rows, None if reference is None else Distributions(reference))
        seeds = torch.unique(self.seeds(rows, ranks)[:EVIDENCE_ROWS])
        evidence = Evidence.by_channel(*seed_signs(seeds, rows.key), binomial=True)
        shift = 0.5 if reference is not None or self.required_columns else 0.3
        yield [Reading(self.name, VERSION, [Test(share, evidence)], share, shift * math.sqrt(len(seeds)))]

    def seeds(self, cells: KeyedCells, ranks: Ranks) -> Tensor:
        """Each row's seed: [rows] int64."""
        if isinstance(self.columns, Sequence):
            return fixed_seeds(cells.only(self._fixed_labels(cells)))
        return adaptive_seeds(cells, ranks, self.columns)

    def _fixed_labels(self, cells: KeyedCells) -> set[str]:
        return {label for name in self.required_columns for label in (normal_name(name), f"={name}")} & {*cells.labels}


@dataclass
class _PaperScorer(Scorer):
    method: Paper
    channel_signs: Tensor

    def scores(self, cells: KeyedCells, ranks: Ranks) -> tuple[Tensor, Tensor]:
        signs, channels = seed_signs(self.method.seeds(cells, ranks), cells.key)
        return signs * self.channel_signs[channels], torch.zeros_like(signs)

    def priorities(self, pool: Pool, ranks: Ranks) -> Tensor:
        distinct, seeds = torch.unique(self.method.seeds(pool.cells, ranks), return_inverse=True)
        signs, channels = seed_signs(distinct, pool.cells.key)
        masking = self.method.masking
        masking = MOST_MASKING * (1 - len(distinct) / len(pool)) if masking == "auto" else masking

        order, position = by_group(pool.shuffled(len(pool)), pool.strata, len(pool.places))
        second = (position % 2).nonzero()[:, 0]
        pairs = torch.stack([order[second - 1], order[second]], 1)
        scores = (signs * self.channel_signs[channels])[seeds]
        won = tournament(pairs, seeds, scores, pool.uniform(len(pairs)) < masking)
        return pool.uniform(len(pool)).index_add_(0, won, scores.new_ones(len(won)))


def tournament(pairs: Tensor, seeds: Tensor, scores: Tensor, skip: Tensor) -> Tensor:
    """Algorithm 3: the winning row of each pair.

    `pairs` is [pairs, 2], each in random order, so its first row serves as the toss. `seeds` numbers each row's
    seed from 0. A pair is left to the toss if `skip` says so and earlier pairs used both its seeds.
    """
    turn = torch.arange(len(pairs), device=pairs.device)[:, None].expand(-1, 2)
    first_use = torch.full_like(seeds, len(pairs)).scatter_reduce_(0, seeds[pairs].flatten(), turn.flatten(), "amin")
    masked = skip & (first_use[seeds[pairs]] < turn).all(1)
    one, other = pairs.T
    return torch.where((scores[other] > scores[one]) & ~masked, other, one)
