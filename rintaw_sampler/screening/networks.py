"""The two kinds of small network. Neither depends on the order or the number of rows and columns."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from .features import FEATURES
from .summary import INPUTS

# Width of the row network. Its time grows with this, for every cell screened.
ROW_WIDTH = 40
TABLE_WIDTH = 96
# Noise on a table network's standardised inputs in training. With less, it learns the corpus's tables by heart.
NOISE = 0.4
# A table network names a table's origin, with 0 for real. That teaches it more than "real or not" alone does.
ORIGINS = 20
# Below any output of SiLU. It stands in for absent columns, so that padding changes no maximum.
FLOOR = -0.3


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


class RowNetwork(nn.Module):
    """Reads each cell beside its column's average cell, and pools a row's cells into a logit."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.Linear(len(FEATURES), ROW_WIDTH)
        self.column = nn.Sequential(_layer(len(FEATURES), ROW_WIDTH), nn.Linear(ROW_WIDTH, ROW_WIDTH))
        self.both = nn.Sequential(nn.ReLU(), _layer(ROW_WIDTH, ROW_WIDTH))
        self.row = nn.Sequential(_layer(2 * ROW_WIDTH, ROW_WIDTH), nn.Linear(ROW_WIDTH, 1))

    def forward(self, cells: Tensor) -> Tensor:
        """Takes [columns, rows, features]; gives [rows] logits."""
        hidden = self.both(self.cell(cells) + self.column(cells.mean(1, keepdim=True)))
        logits: Tensor = self.row(torch.cat([hidden.mean(0), hidden.max(0).values], 1))[:, 0]
        return logits


class TableNetwork(nn.Module):
    """Judges a table from its columns' summaries, reading each column first alone and then beside the others."""

    def __init__(self) -> None:
        super().__init__()
        self.column = nn.Sequential(nn.Linear(len(INPUTS), TABLE_WIDTH), nn.SiLU())
        self.alone = nn.Linear(TABLE_WIDTH, TABLE_WIDTH)
        self.others = nn.Linear(2 * TABLE_WIDTH, TABLE_WIDTH)
        self.table = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(2 * TABLE_WIDTH, TABLE_WIDTH), nn.SiLU(), nn.Linear(TABLE_WIDTH, ORIGINS)
        )
        self.column_origin = nn.Linear(TABLE_WIDTH, ORIGINS)

    def forward(self, summaries: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Takes standardised [tables, columns, inputs] and a [tables, columns] mask.

        Gives the logits of each table's origin; and, as a further lesson in training, of each present column's.
        """
        inputs = summaries[present]
        columns = self.column(inputs + NOISE * torch.randn_like(inputs) if self.training else inputs)
        alone = self.alone(columns)
        beside = alone + self.others(_pool(columns, present)).repeat_interleave(present.sum(1), 0)
        return self.table(_pool(silu(beside), present)), self.column_origin(silu(alone))


def _pool(columns: Tensor, present: Tensor) -> Tensor:
    """The mean and the maximum over each table's present columns."""
    padded = columns.new_full((*present.shape, TABLE_WIDTH), FLOOR)
    padded[present] = columns
    return torch.cat([(padded - FLOOR).sum(1) / present.sum(1, keepdim=True) + FLOOR, padded.amax(1)], 1)


def against_real(origins: Tensor) -> Tensor:
    """From [tables, origins] logits, the logit of a table's origin being any generator."""
    return origins[:, 1:].logsumexp(1) - origins[:, 0]
