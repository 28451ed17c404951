"""A corpus is a folder of TABLE.ORIGIN.parquet files, where the origin is "real" or a generator's name.

Their rows are in random order. The folder heads/ holds the first rows of each real table, as they stood.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files import read_table
from ..support.atomic import atomic_write
from .grid import MAX_COLUMNS, MAX_LEVELS, MIN_COLUMNS, MIN_ROWS, to_grid

REAL = "real"
# Tables named SOURCE--ONE and SOURCE--OTHER come from one source, and are never split between training and calibration.
SOURCE_MARK = "--"
KEPT_ROWS = 10_000
# As many rows as screening judges a table by.
SYNTHETIC_ROWS = 5000
HEAD_ROWS = 2000


def read(file: Path) -> pd.DataFrame:
    """A table whose columns are each numbers, dates, truth values or text, which is what generators take."""
    table = read_table(file).rename(columns=str)
    for name, column in table.items():
        if column.dtype.kind == "O":
            text = column.astype(str).where(column.notna())
            dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
            table[name] = dates if dates.count() == text.count() else text
    return table


def add_table(corpus: Path, name: str, table: pd.DataFrame, generators: Sequence[str], steps: int) -> None:
    """Stores a sample of a real table and each generator's imitation of it. Files that are there already are kept."""
    from .generators import generate

    real = add_real(corpus, name, table)
    for generator in generators:
        add_generated(corpus, name, generator, partial(generate, generator, real, SYNTHETIC_ROWS, steps))


def add_real(corpus: Path, name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Stores a sample of a real table, and returns it."""
    real = _prepare(table, name)
    if not _path(corpus, name, REAL).exists():
        _store(real, _path(corpus, name, REAL))
    elif not np.array_equal(to_grid(real).values, to_grid(load(corpus, name, REAL)).values, equal_nan=True):
        raise InputError(f"{corpus} holds another table named {name}; delete its files there, or rename this one.")
    _store(table[real.columns].head(HEAD_ROWS), _path(corpus / "heads", name, REAL))
    return real


def add_generated(corpus: Path, name: str, generator: str, make: Callable[[], pd.DataFrame]) -> None:
    """Makes and stores a synthetic table, unless it is there already."""
    if not _path(corpus, name, generator).exists():
        _store(make(), _path(corpus, name, generator))


def add_ready_made(corpus: Path, file: Path) -> None:
    """Stores a synthetic table that was made elsewhere. Its file is named TABLE.GENERATOR.csv, or the like."""
    name, _, generator = file.stem.rpartition(".")
    if generator == REAL or not _path(corpus, name, REAL).exists():
        raise InputError(f"{file.name} must be named TABLE.GENERATOR{file.suffix}, after one of the real tables.")
    table, real = read(file), load(corpus, name, REAL)
    for column in real:
        if column not in table or _kind(table[column]) != _kind(real[column]):
            raise InputError(f"{file.name} needs a column {column!r} of {_kind(real[column])}, as the real table has.")
    if len(table) < MIN_ROWS:
        raise InputError(f"{file.name} has {len(table)} rows, and at least {MIN_ROWS} are needed.")
    _store(_shuffled(table[real.columns], SYNTHETIC_ROWS), _path(corpus, name, generator))


def contents(corpus: Path) -> dict[str, list[str]]:
    """Each table's name, with its origins. A table that was made up from nothing has no real one."""
    tables: dict[str, list[str]] = {}
    for file in sorted(corpus.glob("*.*.parquet")):
        name, _, origin = file.stem.rpartition(".")
        tables.setdefault(name, []).append(origin)
    if not tables:
        raise InputError(f"There is no corpus in {corpus}; build one with `rintaw screen-corpus`.")
    return tables


def source(name: str) -> str:
    return name.partition(SOURCE_MARK)[0]


def load(corpus: Path, name: str, origin: str) -> pd.DataFrame:
    return pd.read_parquet(_path(corpus, name, origin))


def load_head(corpus: Path, name: str) -> pd.DataFrame:
    """The first rows of a real table, or random rows where the corpus does not hold those."""
    head = _path(corpus / "heads", name, REAL)
    return pd.read_parquet(head) if head.exists() else load(corpus, name, REAL).head(HEAD_ROWS)


def is_usable(table: pd.DataFrame) -> bool:
    return len(table) >= MIN_ROWS and len(_modelled_columns(_shuffled(table, KEPT_ROWS))) >= MIN_COLUMNS


def _prepare(table: pd.DataFrame, name: str) -> pd.DataFrame:
    # Screening reads an infinity as missing, and generators take none.
    table = _shuffled(table, KEPT_ROWS).replace([np.inf, -np.inf], np.nan)
    if not is_usable(table):
        raise InputError(f"{name} needs {MIN_ROWS} rows and {MIN_COLUMNS} columns of numbers, dates or categories.")
    return table[_modelled_columns(table)]


def _kind(column: pd.Series) -> str:
    return "numbers" if column.dtype.kind in "iuf" else "dates" if column.dtype.kind == "M" else "categories"


def _modelled_columns(table: pd.DataFrame) -> list[object]:
    distinct = table.nunique()
    is_modelled = (distinct > 1) & ((distinct <= MAX_LEVELS) | table.dtypes.map(lambda dtype: dtype.kind in "iufM"))
    return list(table.columns[is_modelled][:MAX_COLUMNS])


def _shuffled(table: pd.DataFrame, rows: int) -> pd.DataFrame:
    return table.sample(min(len(table), rows), random_state=0, ignore_index=True)


def _path(corpus: Path, name: str, origin: str) -> Path:
    return corpus / f"{name}.{origin}.parquet"


def _store(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(table.to_parquet())
