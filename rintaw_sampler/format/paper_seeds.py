"""The seeds of the paper's method, which has one format version: each row has one seed, and each seed its own sign."""

import torch
from torch import Tensor

from ..key import Key
from ..support.devices import blocks
from .hashing import keyed_blocks
from .keyed import KeyedCells
from .ranks import Ranks
from .signs import CHANNELS


def select_columns(ranks: Tensor, count: int) -> Tensor:
    """Algorithm 2: in each row, the columns at `count` evenly spaced positions from lowest rank to highest.

    [rows, columns] to [rows, count]. Ties go by the order of the columns.
    """
    last = ranks.shape[1] - 1
    steps = min(count - 1, last)
    positions = [(2 * i * last + steps) // (2 * steps) for i in range(steps + 1)] if steps else [(last + 1) // 2]
    return ranks.argsort(dim=1, stable=True)[:, positions]


def adaptive_seeds(cells: KeyedCells, ranks: Ranks, count: int) -> Tensor:
    """The sum of the words of each row's selected cells: [rows] int64."""
    words, by_tag = cells.words(), cells.tags.argsort()
    seeds = torch.empty_like(cells.row_numbers)
    for rows in blocks(len(cells), len(by_tag), cells.device):
        codes = cells.codes[by_tag, rows].T.contiguous()
        seeds[rows] = words.take(codes.gather(1, select_columns(ranks.middle.take(codes), count))).sum(1)
    return seeds


def fixed_seeds(cells: KeyedCells) -> Tensor:
    """Algorithm 1: the sum of the words of all these cells of each row: [rows] int64."""
    return cells.per_cell(cells.words()).sum(0)


def seed_signs(seeds: Tensor, key: Key) -> tuple[Tensor, Tensor]:
    """Each seed's sign, as ±1, and its channel."""
    words = keyed_blocks(key.subkey("paper coins"), seeds[:, None])[:, 0]
    return (words & 1).float() * 2 - 1, (words >> 1).long() & CHANNELS - 1
