"""What the benchmarks of the record share: a recorded release, and a customer's pipeline."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rintaw_sampler import Key, select
from rintaw_sampler.audit.edits import ALL_EDITS, EDITS, Edit, Editor, editable

from .common import fresh_key, fresh_seed, target
from .smooth import generator

RECIPIENT = "acme"
LEAKED = 1000
MIXED_ROWS = {RECIPIENT: 550, "birch": 300, "cedar": 150, "dover": 0}  # that each recipient gives to a mixed leak
OURS, FOREIGN = 300, 10_000  # the rows that `locate` is given


@dataclass(frozen=True)
class Release:
    key: Key
    record: Path
    candidates: pd.DataFrame
    marked: pd.DataFrame
    editor: Editor


@contextmanager
def release(
    name: str,
    table: pd.DataFrame,
    rows: int,
    data: Path,
    random: np.random.Generator,
    candidates: pd.DataFrame | None = None,
) -> Iterator[Release]:
    """A release of real rows if the table has enough and few are wanted, and otherwise of its smooth generator's."""
    drawn, key = _drawn(name, table, rows, data, random), fresh_key(random)
    candidates = drawn[: 2 * rows] if candidates is None else candidates
    editor = Editor(drawn[2 * rows :], target(name, table), random)
    with tempfile.TemporaryDirectory() as folder:
        marked = select(candidates, key, recipient=RECIPIENT, record=folder, seed=fresh_seed(random))
        yield Release(key, Path(folder), candidates, marked, editor)


@contextmanager
def mixed_release(
    name: str, table: pd.DataFrame, rows: int, data: Path, random: np.random.Generator
) -> Iterator[Release]:
    """A release of `rows` other rows to each of several recipients. Its `marked` rows are a leak that mixes theirs."""
    size = 2 * rows * len(MIXED_ROWS)
    drawn, key = _drawn(name, table, size // 2, data, random), fresh_key(random)
    editor = Editor(drawn[size:], target(name, table), random)
    with tempfile.TemporaryDirectory() as folder:
        leaks = []
        for start, (recipient, leaked) in zip(range(0, size, 2 * rows), MIXED_ROWS.items(), strict=True):
            candidates = drawn[start : start + 2 * rows]
            marked = select(candidates, key, recipient=recipient, record=folder, seed=fresh_seed(random))
            leaks.append(marked.sample(leaked, random_state=random))
        yield Release(key, Path(folder), drawn[:size], pd.concat(leaks), editor)


def _drawn(name: str, table: pd.DataFrame, rows: int, data: Path, random: np.random.Generator) -> pd.DataFrame:
    """Two candidates for each row of a release, followed by up to FOREIGN rows that take no part in it."""
    if rows <= 5000 and len(table) >= 3 * rows:
        return editable(table.sample(min(len(table), 2 * rows + FOREIGN), random_state=random))
    return editable(generator(name, data)(2 * rows + FOREIGN, random))


def pipeline(table: pd.DataFrame, editor: Editor) -> pd.DataFrame:
    """Joined with foreign columns, a tenth of the numbers imputed, one-hot encoded, standardised, renamed."""
    table = EDITS["columns added"][1](table, editor)
    numbers = table.select_dtypes("number")
    numbers = numbers.mask(editor.random.random(numbers.shape) < 0.1)
    table = ALL_EDITS["one-hot"][1](table.assign(**numbers.fillna(numbers.mean())), editor)
    table = table.select_dtypes(["number", "bool"]).astype(float)
    return ALL_EDITS["renamed"][1](((table - table.mean()) / table.std()).fillna(0), editor)


TRIALS: dict[str, Edit] = {name: edit for name, (_, edit) in ALL_EDITS.items()} | {
    "pipeline": pipeline,
    "60 rows": lambda table, _: table.head(60),
}
