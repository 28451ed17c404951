"""Made-up tables of any size, for the benchmarks of speed."""

import numpy as np
import pandas as pd

RANDOM = np.random.default_rng(0)
WORDS = np.array([f"word{i}" for i in range(5000)], dtype=object)


def floats(rows: int, columns: int = 15) -> pd.DataFrame:
    """Correlated numbers that never repeat."""
    values = RANDOM.standard_normal((rows, columns))
    values += RANDOM.standard_normal((rows, 1))
    return pd.DataFrame(values).add_prefix("x")


def amounts(rows: int, columns: int) -> pd.DataFrame:
    """Numbers of about four digits, which repeat in a long table."""
    return (100 * floats(rows, columns)).round(1)


def mixed(rows: int, columns: int = 15) -> pd.DataFrame:
    """Adult's shape: two fifths of the columns are numbers, and the rest are labels of 2 to 18 values."""
    numbers = 2 * columns // 5
    labels = {f"label {i}": RANDOM.choice(WORDS[: 2 + 2 * (i % 9)], rows) for i in range(columns - numbers)}
    return pd.concat([amounts(rows, numbers), pd.DataFrame(labels)], axis=1)


def text(rows: int, columns: int = 8) -> pd.DataFrame:
    """A quarter of the columns are numbers. Half of the rest are prose that hardly repeats, and half are labels."""
    numbers = max(2, columns // 4)
    notes = (columns - numbers) // 2
    beginnings = WORDS + " and some more text about "
    prose = {f"note {i}": RANDOM.choice(beginnings, rows) + RANDOM.choice(WORDS, rows) for i in range(notes)}
    labels = {f"label {i}": RANDOM.choice(WORDS[:200], rows) for i in range(columns - numbers - notes)}
    return pd.concat([amounts(rows, numbers), pd.DataFrame(prose | labels)], axis=1)
