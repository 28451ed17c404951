"""Training examples: real, synthetic and mixed tables from a corpus, cut and handled as people handle tables."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from .corpus import REAL, load, load_head
from .features import BLOCK_ROWS, describe
from .formatting import conformed
from .generators import MAX_CODES
from .grid import MIN_COLUMNS, MIN_ROWS, lack, to_grid
from .summary import SAMPLE_ROWS, summarise

# The forms in which people hold a table. None makes it synthetic, so a p-value must hold for each of them.
FORMS = ("whole", "sample", "short", "head", "sorted", "filtered", "measurements")
# One more form, only for training: some of the columns of another form, at times rescaled or winsorised.
VARIED = "varied"
VARIED_FROM = ("whole", "whole", "whole", "sorted", "filtered", "measurements")
# So many varied examples come from each real table, and from each imitation.
VARIED_REAL, VARIED_SYNTHETIC = 10, 4
HANDLING = 0.12
# How often an imitation is also mixed with its real rows, for the row network. Mixtures take much memory.
MIXING = 0.4


@dataclass(frozen=True)
class Example:
    """A table that is wholly real or wholly synthetic."""

    table: str
    origin: str
    form: str
    summary: torch.Tensor  # [columns, inputs]


@dataclass(frozen=True)
class Mixture:
    origin: str
    cells: torch.Tensor  # [columns, rows, features], at half precision to save memory
    labels: NDArray[np.bool_]  # [rows]; true where the row is synthetic


def examples(corpus: Path, name: str, origins: list[str]) -> Iterator[Example | Mixture]:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    tables = {origin: load(corpus, name, origin) for origin in origins}
    real = tables.pop(REAL, None)
    # Real and synthetic tables are cut to the same length, or their length would give them away.
    rows = min(SAMPLE_ROWS, max(map(len, tables.values()), default=SAMPLE_ROWS))
    if real is not None:
        rows = min(rows, len(real))
        for form in (*FORMS, *[VARIED] * VARIED_REAL):
            table = load_head(corpus, name) if form == "head" else real.sample(frac=1, random_state=random)
            yield from _example(name, REAL, form, cut(table, form, random)[:rows])
    for origin, made in tables.items():
        table = made if real is None else conformed(real, made)
        forms = random.choice(FORMS[:2]), random.choice([*FORMS[2:], "measurements"])
        for form in (*forms, *[VARIED] * VARIED_SYNTHETIC):
            # People do draw more rows than the real table has, so a varied table may be longer.
            drawn = cut(table.sample(frac=1, random_state=random), form, random)[: None if form == VARIED else rows]
            yield from _example(name, origin, str(form), drawn)
        if real is not None and random.random() < MIXING:
            yield from _mixture(origin, real, table, random)


def cut(table: pd.DataFrame, form: str, random: np.random.Generator) -> pd.DataFrame:
    """The table in one of the forms, which may leave too little to screen. Its first rows stand for random ones."""
    rows = int(MIN_ROWS * 15 ** random.random())
    part = min(rows, max(MIN_ROWS, len(table) // 2))
    columns = table.columns[random.permutation(table.shape[1])]
    if form == "sorted":
        return table.sort_values(columns[0], ascending=random.random() < 0.5, kind="stable")[:part]
    if form == "filtered":
        for column in columns:
            counts = table[column].value_counts()
            if len(common := counts.index[counts.between(MIN_ROWS, 0.9 * len(table))]):
                return table[table[column].isin([common[random.integers(len(common))]])][:rows]
        return table[:0]
    if form == "measurements":
        return table.select_dtypes("number").loc[:, lambda numbers: numbers.nunique() > MAX_CODES][:rows]
    if form == VARIED:
        other = cut(table, str(random.choice(VARIED_FROM)), random)
        return _varied((other if len(other) >= MIN_ROWS and other.shape[1] >= MIN_COLUMNS else table)[:rows], random)
    return table[: {"whole": None, "sample": BLOCK_ROWS, "short": MIN_ROWS, "head": part}[form]]


def _varied(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    width = random.integers(max(MIN_COLUMNS, table.shape[1] // 3), table.shape[1] + 1)
    table = table.sample(width, axis=1, random_state=random)
    numbers = table.select_dtypes("number").astype(float)
    if random.random() < HANDLING:
        low, high = (numbers.quantile(q, interpolation="nearest") for q in (0.01, 0.99))
        numbers = numbers.clip(low, high, axis=1)
    if random.random() < HANDLING:
        numbers = (numbers - numbers.mean()) / numbers.std()
    return pd.concat([numbers, table.drop(columns=numbers.columns)], axis=1)


def _example(name: str, origin: str, form: str, table: pd.DataFrame) -> Iterator[Example]:
    if not lack(grid := to_grid(table)):
        yield Example(name, origin, form, summarise(grid))


def _mixture(origin: str, real: pd.DataFrame, made: pd.DataFrame, random: np.random.Generator) -> Iterator[Mixture]:
    rows = min(BLOCK_ROWS, len(real), len(made))
    synthetic = round(rows * random.uniform(0.15, 0.85))
    both = pd.concat([made[:synthetic], real.sample(rows - synthetic, random_state=random)], ignore_index=True)
    both = (_varied(both, random) if random.random() < 0.5 else both).sample(frac=1, random_state=random)
    if not lack(grid := to_grid(both)):
        yield Mixture(origin, describe(grid).half(), both.index.to_numpy() < synthetic)
