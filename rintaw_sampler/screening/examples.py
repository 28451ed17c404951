"""Training examples: blocks of real, synthetic and mixed rows from a corpus, handled as people handle tables."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from .corpus import REAL, load
from .features import BLOCK_ROWS, describe
from .formatting import level
from .grid import MIN_COLUMNS, MIN_ROWS, to_grid

# Blocks drawn for each real table, for each of its imitations, and for each mixture of the two.
REAL_DRAWS = 10
SYNTHETIC_DRAWS = 3
MIXED_DRAWS = 3
# How often a block is a slice of its table, is rescaled, or is winsorised. None of these makes a table synthetic.
HANDLING = 0.12


@dataclass(frozen=True)
class Example:
    table: str
    origin: str
    cells: torch.Tensor  # [columns, rows, features], at half precision to save memory
    labels: NDArray[np.bool_]  # [rows]; true where the row is synthetic

    @property
    def is_mixed(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())


def examples(corpus: Path, name: str, generators: list[str]) -> Iterator[Example]:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    real = load(corpus, name, REAL)
    rows = min(BLOCK_ROWS, len(real))  # For synthetic blocks too, or their length would give them away.
    for origin in (REAL, *generators):
        both = level(real, real[:0] if origin == REAL else load(corpus, name, origin))
        labels = np.arange(len(both)) >= len(real)
        shares = [0.0] * REAL_DRAWS if origin == REAL else [1.0] * SYNTHETIC_DRAWS + [0.5] * MIXED_DRAWS
        for position, share in enumerate(shares):
            is_plain = share not in shares[:position]
            drawn = (_draw if is_plain else _vary)(both, labels, share, random, rows)
            grid = to_grid(drawn)
            if len(grid.names) >= MIN_COLUMNS and grid.rows >= MIN_ROWS:
                yield Example(name, origin, describe(grid).half(), labels[drawn.index])


def _draw(
    both: pd.DataFrame, labels: NDArray[np.bool_], share: float, random: np.random.Generator, rows: int
) -> pd.DataFrame:
    synthetic = round(rows * share)
    kinds = (both.index[labels[both.index]], synthetic), (both.index[~labels[both.index]], rows - synthetic)
    return both.loc[random.permutation(np.concatenate([random.permutation(index)[:count] for index, count in kinds]))]


def _vary(
    both: pd.DataFrame, labels: NDArray[np.bool_], share: float, random: np.random.Generator, rows: int
) -> pd.DataFrame:
    """Fewer columns or rows, an uneven mixture, and ordinary preprocessing."""
    width = both.shape[1]
    both = both.iloc[:, random.permutation(width)[: random.integers(max(MIN_COLUMNS, width // 3), width + 1)]]
    if random.random() < HANDLING:
        codes = pd.factorize(both.iloc[:, 0], sort=True)[0]
        both = both[codes >= np.median(codes)]
    rows = min(rows, int(MIN_ROWS * 10 ** random.random()))
    drawn = _draw(both, labels, random.uniform(0.15, 0.85) if 0 < share < 1 else share, random, rows)
    numbers = drawn.select_dtypes("number")
    if random.random() < HANDLING:
        low, high = (numbers.quantile(q, interpolation="nearest") for q in (0.01, 0.99))
        numbers = numbers.clip(low, high, axis=1)
    if random.random() < HANDLING:
        numbers = (numbers - numbers.mean()) / numbers.std()
    return pd.concat([numbers, drawn.drop(columns=numbers.columns)], axis=1)
