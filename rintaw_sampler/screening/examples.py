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
from .generators import MAX_CODES
from .grid import MIN_COLUMNS, MIN_ROWS, to_grid
from .networks import summarise

# Blocks drawn for each real table, and for each of its imitations. One more mixes the two.
REAL_DRAWS = 10
SYNTHETIC_DRAWS = 4
# How often a block keeps only its columns of many numbers. Such real tables look most like imitations.
MEASUREMENTS = 0.25
# How often a block is a slice of its table, is rescaled, or is winsorised. None of these makes a table synthetic.
HANDLING = 0.12


@dataclass(frozen=True)
class Example:
    """A block that is wholly real or wholly synthetic."""

    table: str
    origin: str
    summary: torch.Tensor  # [columns, inputs]
    is_plain: bool  # with every column, and not handled


@dataclass(frozen=True)
class Mixture:
    origin: str
    cells: torch.Tensor  # [columns, rows, features], at half precision to save memory
    labels: NDArray[np.bool_]  # [rows]; true where the row is synthetic


def examples(corpus: Path, name: str, origins: list[str], *, mixtures: bool = True) -> Iterator[Example | Mixture]:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    real = load(corpus, name, REAL) if REAL in origins else pd.DataFrame()
    for origin in origins:
        if REAL in origins:
            both = level(real, real[:0] if origin == REAL else load(corpus, name, origin).head(2 * BLOCK_ROWS))
        else:
            both = load(corpus, name, origin)
        labels = np.arange(len(both)) >= len(real)
        # Synthetic blocks are as long as real ones, or their length would give them away.
        rows = min(BLOCK_ROWS, len(real) or len(both))
        mixed = [0.5] if mixtures and REAL in origins else []
        shares = [0.0] * REAL_DRAWS if origin == REAL else [1.0] * SYNTHETIC_DRAWS + mixed
        for position, share in enumerate(shares):
            is_plain = position == 0 or (share == 0.5 and random.random() < 0.5)
            drawn = (_draw if is_plain else _vary)(both, labels, share, random, rows)
            grid = to_grid(drawn)
            if len(grid.names) < MIN_COLUMNS or grid.rows < MIN_ROWS:
                continue
            if share == 0.5:
                yield Mixture(origin, describe(grid).half(), labels[drawn.index])
            else:
                yield Example(name, origin, summarise(describe(grid)), is_plain)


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
    measured = both.select_dtypes("number").loc[:, lambda table: table.nunique() > MAX_CODES]
    if random.random() < MEASUREMENTS and measured.shape[1] >= MIN_COLUMNS:
        both = measured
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
