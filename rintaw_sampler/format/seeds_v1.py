"""Which sets of columns seed a row."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..support.devices import blocks
from .cells import Cells
from .hashing import mix

SINGLES, PAIRS, TRIPLE_COLUMNS = 48, 120, 7  # more cost time
VARIED = 64.0  # values from which a column is as good as any other for a small group
# A table of coarse columns has no rare pairs. It gets large groups too, so that it can lose a column.
PORTIONS, EIGHTHS = 32, 5  # how many; and how many of every eight columns each one holds
PORTION_WEIGHT = 0.5
RARE, ENOUGH_RARE = 2000.0, 6.0  # portions fade out as this many small groups reach this many combinations


@dataclass(frozen=True, eq=False)
class Groups:
    """Small groups list their columns. The index `columns + i` stands for the large group i."""

    members: list[Tensor]  # each [groups, size]
    numbers: Tensor  # [all groups] int64, which name their coins
    weights: Tensor  # [all groups]
    large: Tensor  # [large groups, columns], 1 where it holds the column

    def sums(self, words: Tensor) -> Tensor:
        """The sums of small words over each large group: [columns, rows] to [large groups, rows]."""
        parts = blocks(words.shape[1], len(words), words.device)
        return torch.cat([(self.large @ words[:, rows].double()).long() for rows in parts], 1)


def seed_groups(rows: Cells) -> Groups:
    """Single columns, pairs, triples in a narrow table, the whole row, and portions of it in a coarse table."""
    count = len(rows.columns)
    tags = rows.words.new_tensor([column.tag for column in rows.columns])
    tallies = [column.tally() for column in rows.columns]
    present, squares = torch.stack([torch.stack([tally.sum(), tally @ tally]) for tally in tallies]).T
    variety = present.square() / (squares - present + 1) * present / len(rows)  # 1 / the chance that two cells match

    def drawn(columns: Tensor, size: int, most: int) -> Tensor:
        # The lots depend on names alone, so a part of the table, or one with other columns, draws mostly the same.
        members = torch.cartesian_prod(*[columns] * size).view(-1, size)
        members = members[(members.diff() > 0).all(1)]
        odds = (variety[members] / VARIED).clamp(max=1).prod(1).square()
        lots = (mix(tags[members].sum(1)) & 0xFFFFFFFF) + 1
        return members[(odds / lots).topk(min(most, len(members))).indices.sort().values]

    singles = drawn(torch.arange(count, device=rows.device), 1, SINGLES)
    small = [singles, drawn(singles[:, 0], 2, PAIRS)]
    if count <= TRIPLE_COLUMNS:
        small.append(drawn(singles[:, 0], 3, PAIRS))
    rare = float(torch.cat([variety[members].prod(1) / RARE for members in small]).clamp(max=1).square().sum())

    # Large group 0 is the whole row. In a table of three columns or fewer, a small group is that already.
    large = torch.arange(0 if count <= 3 else 1 + PORTIONS * (rare < ENOUGH_RARE), device=rows.device)
    holds = (mix(tags + large[:, None]) & 7 < EIGHTHS) | (large[:, None] == 0)
    numbers = torch.cat([*(tags[members].sum(1) for members in small), large])
    weights = torch.ones_like(numbers, dtype=torch.float32)
    weights[len(numbers) - len(large[1:]) :] = PORTION_WEIGHT * (1 - rare / ENOUGH_RARE)
    return Groups([*small, count + large[:, None]], numbers, weights, holds.double())
