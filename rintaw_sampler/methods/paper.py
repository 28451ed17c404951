"""RINTAW as Fang, Liu, Zou, Zhang and Yu give it, with a test that counts each seed once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ..errors import InputError
from ..format.cells import Cells
from ..format.hashing import keyed_blocks
from ..format.ranks import ranked
from ..format.signs import CHANNELS
from ..key import Key
from ..support.arguments import require_number
from ..support.devices import blocks
from .evidence import Evidence, Reading, Test
from .method import Contest, Method

MOST_MASKING = 0.5  # the top of the paper's range
EVIDENCE_ROWS = 1 << 16  # z is far past any threshold long before this


@dataclass(frozen=True)
class Paper(Method):
    """The paper's method: pairs of rows compete on one secret bit, hashed from a few of their cells.

    Args:
        columns: how many cells seed the bit. Detection needs the same number.
        masking: the chance that a pair whose seeds were both used before is left to a coin. "auto" takes half the
            share of the pool's seeds that are repeats.
    """

    columns: int = 3
    masking: float | Literal["auto"] = "auto"
    candidates = 2.0
    needs_reference = True

    def __post_init__(self) -> None:
        if isinstance(self.columns, bool) or not isinstance(self.columns, int) or self.columns < 1:
            raise InputError("columns must be a whole number, 1 or more.")
        if self.masking != "auto":
            require_number('masking, unless it is "auto",', self.masking, 0, 1)

    def priorities(self, contest: Contest, key: Key) -> Iterator[Tensor]:
        rows = len(contest.pool)
        distinct, seeds = torch.unique(row_seeds(contest.pool, self.columns), return_inverse=True)
        signs, channels = seed_signs(distinct, key)
        masking = MOST_MASKING * (1 - len(distinct) / rows) if self.masking == "auto" else self.masking

        order, position = contest.by_group(contest.shuffled(rows))
        second = (position % 2).nonzero()[:, 0]
        pairs = torch.stack([order[second - 1], order[second]], 1)
        scores = (signs * contest.channel_signs[channels])[seeds]
        won = tournament(pairs, seeds, scores, contest.uniform(len(pairs)) < masking)
        yield contest.uniform(rows).index_add_(0, won, scores.new_ones(len(won)))

    def read(self, rows: Cells, key: Key, reference: Cells | None) -> Reading:
        seeds = torch.unique(row_seeds(rows, self.columns, reference, EVIDENCE_ROWS))
        evidence = Evidence.folded(*seed_signs(seeds, key), binomial=True)
        return Reading([Test(1.0, evidence)], attainable_z=(0.5 if reference else 0.3) * math.sqrt(len(seeds)))


def select_columns(ranks: Tensor, count: int) -> Tensor:
    """Algorithm 2: in each row, the columns at `count` evenly spaced positions from lowest rank to highest.

    [rows, columns] to [rows, count]. Ties go by the order of the columns.
    """
    last = ranks.shape[1] - 1
    steps = min(count - 1, last)
    positions = [(2 * i * last + steps) // (2 * steps) for i in range(steps + 1)] if steps else [(last + 1) // 2]
    return ranks.argsort(dim=1, stable=True)[:, positions]


def tournament(pairs: Tensor, seeds: Tensor, scores: Tensor, skip: Tensor) -> Tensor:
    """Algorithm 3: the winning row of each pair.

    `pairs` is [pairs, 2], each in random order, so its first row serves as the coin toss. `seeds` numbers each row's
    seed from 0. A pair is left to the coin if `skip` says so and earlier pairs used both its seeds.
    """
    turn = torch.arange(len(pairs), device=pairs.device)[:, None].expand(-1, 2)
    first_use = torch.full_like(seeds, len(pairs)).scatter_reduce_(0, seeds[pairs].flatten(), turn.flatten(), "amin")
    masked = skip & (first_use[seeds[pairs]] < turn).all(1)
    one, other = pairs.T
    return torch.where((scores[other] > scores[one]) & ~masked, other, one)


def row_seeds(cells: Cells, count: int, reference: Cells | None = None, most: int | None = None) -> Tensor:
    """The sum of the hashes of each row's selected cells: [rows] int64."""
    middles = [ranked(column, cells, reference).middle for column in cells.columns]
    seeds = cells.columns[0].codes.new_empty(min(len(cells), most or len(cells)))
    for rows in blocks(len(seeds), len(middles), cells.device):
        ranks = [m.index_select(0, c.codes[:most][rows]) for m, c in zip(middles, cells.columns, strict=True)]
        words = torch.stack([column.words[:most][rows] for column in cells.columns])
        seeds[rows] = words.gather(0, select_columns(torch.stack(ranks).T.contiguous(), count).T).sum(0)
    return seeds


def seed_signs(seeds: Tensor, key: Key) -> tuple[Tensor, Tensor]:
    """Each seed's coin, as ±1, and its channel."""
    words = keyed_blocks(key.subkey("paper coins"), seeds[:, None])[:, 0]
    return (words & 1).float() * 2 - 1, (words >> 1).long() & CHANNELS - 1
