"""The candidates that a model can be asked about, and which of them tell most."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError
from ..format.values import normal_name
from ..matching.candidates import Candidates
from ..record.frames import original_names
from ..support.arguments import whole_number
from ..tables.columns import matching
from ..tables.containers import concat
from .reference import cross_fitted, features_of
from .target import Target

# A model is asked about this many rows unless the user says otherwise.
DEFAULT_QUERIES = 100_000
# The queries are chosen among at most this many cells of candidates. More choose better, and take time and memory.
MAX_CELLS = 20_000_000
# The column that names each query, in files of queries and of answers.
QUERY_ID = "rintaw_query"


class Queries:
    """The distinct candidates of one table, in the order of their hashes, which says nothing of where they came from.

    Attributes:
        families: those that the candidates come from.
        target_name: the column to predict, or None if the model scores whole rows.
        hashes: of each candidate's scored cells, ascending.
        rows: the candidates as they were drawn, less the target. Ids that were given at delivery are not used, since
            they show which candidates were kept.
        target: their true values.
    """

    def __init__(self, families: Sequence[Candidates], target: Hashable, table: str | None, budget: int) -> None:
        self.budget = whole_number(budget, "queries", 1)
        self.families = _of_one_table(families, target, table)
        hashes = np.unique(np.concatenate([each.distinct.hashes for each in self.families]))
        first = self.families[0].pools[0]
        self.hashes = hashes[: max(self.budget, MAX_CELLS // len(first.names))]
        self.rows = self._read().rename(columns={} if first.is_format_1 else original_names(first.path))
        self.target_name: Hashable = None
        self.target: Target | None = None
        if target is not None:
            self.target_name = min(matching(list(self.rows), [target], "predict"), key=str)
            values = Target.of(self.rows.pop(self.target_name))
            known = np.flatnonzero(~np.isnan(values.values))
            self.hashes, self.rows, self.target = self.hashes[known], self.rows.take(known), values.take(known)

    @property
    def table(self) -> str:
        return self.families[0].facts.table

    @property
    def folds(self) -> np.ndarray:
        return np.asarray(self.hashes % 2 == 1)

    @cached_property
    def reference(self) -> np.ndarray:
        """What the reference model gives for each candidate, in the terms of `Target.scores`."""
        assert self.target is not None
        return cross_fitted(features_of(self.rows), self.target, self.folds)

    @cached_property
    def chosen(self) -> np.ndarray:
        """The positions of those that the reference gets most wrong, since only memory can get them right."""
        if self.target is None or len(self.hashes) <= self.budget:
            return np.arange(min(self.budget, len(self.hashes)))
        errors = abs(self.target.values - self.reference) if self.target.classes is None else 1 - self.reference
        return np.sort(np.argsort(-errors, kind="stable")[: self.budget])

    def shown(self) -> pd.DataFrame:
        """The rows that a model is asked about."""
        return self.rows.take(self.chosen).reset_index(drop=True)

    def listed(self, positions: np.ndarray) -> pd.DataFrame:
        """Some of the rows, after a column of their ids."""
        rows = self.rows.take(positions).reset_index(drop=True)
        rows.insert(0, QUERY_ID, self.ids(positions))
        return rows

    def ids(self, positions: np.ndarray) -> list[str]:
        """Names for some candidates. The letter keeps a spreadsheet from taking them for numbers."""
        return [f"q{number:016x}" for number in self.hashes[positions].view(np.uint64).tolist()]

    def positions(self, ids: pd.Series) -> np.ndarray:
        """The inverse of `ids`, with -1 for any that names no candidate."""
        return np.asarray(pd.Index(self.ids(np.arange(len(self.hashes)))).get_indexer(ids.astype(str)))

    def _read(self) -> pd.DataFrame:
        """The first copy of each candidate."""
        frames, hashes = [], []
        for family in self.families:
            positions = np.sort(family.distinct.first[family.distinct.hashes <= self.hashes[-1]])
            frames += [pool.candidates(rows) for pool, rows in family.by_pool(positions)]
            hashes.append(family.distinct.hashes[family.distinct.rows[positions]])
        rows = concat(frames).take(np.unique(np.concatenate(hashes), return_index=True)[1]).reset_index(drop=True)
        return pd.DataFrame({name: _as_pandas_reads(column) for name, column in rows.items()}, copy=False)


def _of_one_table(families: Sequence[Candidates], target: Hashable, table: str | None) -> list[Candidates]:
    """The families of the named table, or else of the only one that has the target."""
    if not families:
        raise InputError("The record holds no candidates.")
    tables = ", ".join(map(repr, sorted({each.facts.table for each in families})))
    named = [each for each in families if table in (None, each.facts.table)]
    if not named:
        raise InputError(f"The record has no table {table!r}. It has {tables}.")
    if target is not None:
        named = [each for each in named if normal_name(target) in map(normal_name, each.pools[0].names)]
        if not named:
            raise InputError(f"Cannot predict {target!r}: the record has no such column.")
    if len({each.facts.table for each in named}) > 1:
        raise InputError(f"Say which table the model was trained on, with table= or --table. The record has {tables}.")
    if len({frozenset(pool.names) for each in named for pool in each.pools}) > 1:
        raise InputError("The record's tables differ in their columns. Name the releases or recipients to test.")
    return named


def _as_pandas_reads(column: pd.Series) -> pd.Series:
    """A release that was made from a file is recorded as it was spelled, in Arrow's types, which few models take."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    plain = pa.array(column).to_pandas()
    try:
        return pd.to_numeric(plain) if pd.api.types.is_string_dtype(column.dtype) else plain
    except ValueError:
        return plain
