"""The two small networks. Neither depends on the order or the number of rows and columns."""

import torch
from torch import Tensor, nn

from .features import FEATURES

# Width of the row network. Its time grows with this, for every cell screened.
ROW_WIDTH = 40
TABLE_WIDTH = 96
STATISTICS = 4
# Noise on a table network's standardised inputs in training. With less, it learns the corpus's tables by heart.
NOISE = 0.4
# A table network names a block's origin, with 0 for real. That teaches it more than "real or not" does.
ORIGINS = 16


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


def summarise(cells: Tensor) -> Tensor:
    """[columns, STATISTICS × features]: each feature's mean, deviation, maximum and minimum down each column."""
    mean = cells.mean(1)
    return torch.cat([mean, (cells - mean[:, None]).square().mean(1).sqrt(), cells.amax(1), cells.amin(1)], 1)


class TableNetwork(nn.Module):
    """Judges a block from its columns' summaries."""

    def __init__(self) -> None:
        super().__init__()
        self.column = nn.Sequential(_layer(STATISTICS * len(FEATURES), TABLE_WIDTH), _layer(TABLE_WIDTH, TABLE_WIDTH))
        self.table = nn.Sequential(
            nn.Dropout(0.1), _layer(2 * TABLE_WIDTH, TABLE_WIDTH), nn.Linear(TABLE_WIDTH, ORIGINS)
        )
        self.column_origin = nn.Linear(TABLE_WIDTH, ORIGINS)

    def forward(self, summaries: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Takes standardised [blocks, columns, inputs] and a [blocks, columns] mask.

        Gives the logits of each block's origin; and, as a further lesson in training, of each present column's.
        """
        inputs = summaries[present]
        columns = self.column(inputs + NOISE * torch.randn_like(inputs) if self.training else inputs)
        hidden = summaries.new_zeros(*present.shape, TABLE_WIDTH)
        hidden[present] = columns
        pooled = torch.cat([hidden.sum(1) / present.sum(1, keepdim=True), hidden.amax(1)], 1)
        return self.table(pooled), self.column_origin(columns)
