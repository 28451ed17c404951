"""The priorities and winners of a pool of larger entities. Each entity adds up the scores of its own rows."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import TooLittleVariety
from ..format.cells import Column
from ..format.steps import MOST_COLUMNS, STEP_ROWS, previous_rows, steps
from ..methods import entity_tournament
from ..methods.distortion import Limit
from ..methods.entity_tournament import RowScores
from ..methods.layered import Layered
from ..methods.method import Method
from ..methods.tournament import Pool
from ..tables.batch import Batch
from ..tables.containers import take
from .marker import Marker
from .recording import ScoredTable
from .run import MIN_DETECTABLE, Run

# Sequences get steps if a row's seeds would recur at least this often in the release.
MIN_REPEATS_FOR_STEPS = 2.0
# Child rows are seeded on combinations up to this many times rarer than one per table. Higher detects child tables
# better; lower survives more dropped columns.
MAX_SEED_RARITY_FACTOR = 3.0
# The seed layer uses under a third of the limit on distortion, so the rest covers this many rows of an entity.
ROWS_WITHIN_LIMIT = 3.0


class _Scores(NamedTuple):
    values: Tensor  # of each row, with variance 1
    match_chances: Tensor
    labels: tuple[str, ...]  # of the columns that were scored
    steady_groups: tuple[int, ...]


@dataclass(eq=False)
class EntityTournament:
    """`strata` has a code from 0 for each entity, and `places` a count for each stratum.

    `totals` has the rows that should be left in each table, if the generator sets their number.
    """

    marker: Marker
    run: Run
    batch: Batch
    strata: np.ndarray
    places: np.ndarray
    totals: np.ndarray | None

    def priorities(self, columns: Mapping[Hashable, list[Column]]) -> tuple[np.ndarray, list[ScoredTable]]:
        """Each entity's priority by these columns of each table. With a record, also the tables as they were scored."""
        scores: list[RowScores] = []
        scored: list[ScoredTable] = []
        for name, owners in self.batch.owners.items():
            if not (len(owners) and columns[name]):
                continue
            with suppress(TooLittleVariety):  # the table has only identifiers
                of_rows = self._score(name, columns[name])
                if self._needs_steps(name, columns[name], of_rows):
                    scores.append(self._limited(owners, self._score(name, columns[name], previous_rows(owners))))
                scores.append(self._limited(owners, of_rows))
                if self.marker.record is not None:
                    cells = self.marker.cells(self.batch.tables[name], columns[name])
                    marked_by = self._method, self._release_rows(name), of_rows.steady_groups
                    scored.append(ScoredTable(name, cells, of_rows.labels, *marked_by))
        self.marker.latest = None
        if not scores and self.places.sum() >= MIN_DETECTABLE:
            raise TooLittleVariety("Every column is a key, an identifier or ignored, so nothing can carry a mark.")
        return entity_tournament.priorities(scores, len(self.batch), self.marker.random), scored

    def winners(self, priorities: np.ndarray) -> np.ndarray:
        """The numbers of the entities that are kept."""
        sizes = self.batch.sizes
        is_kept = entity_tournament.winners(priorities, sizes, self.strata, self.places, self.marker.random)
        if self.totals is not None and len(self.places) == 1:
            is_kept = entity_tournament.with_totals(is_kept, priorities, sizes, self.totals)
        return np.flatnonzero(is_kept)

    @property
    def _method(self) -> Method:
        """A looser limit would move the seeds to small column groups, whose repeats hide the mark of a long table."""
        method = self.marker.config.method
        if isinstance(method, Layered):
            return replace(method, distortion=min(method.distortion, Layered.distortion))
        return method

    @property
    def _kept_share(self) -> float:
        return int(self.places.sum()) / len(self.batch)

    def _mean_rows(self, name: Hashable) -> float:
        """How many rows an entity has in this table, on average."""
        return len(self.batch.owners[name]) / len(self.batch)

    def _release_rows(self, name: Hashable) -> float:
        """A detector tells a seed from the data's own repeats only if it is rare among the rows, not the entities."""
        rows = max(1.0, self._mean_rows(name))
        return self.run.release_rows * rows * min(rows, MAX_SEED_RARITY_FACTOR)

    def _needs_steps(self, name: Hashable, columns: list[Column], scores: _Scores) -> bool:
        """Whether these are sequences whose rows are so coarse that the steps between them must carry the mark."""
        if not self.batch.sequences or len(columns) > MOST_COLUMNS:
            return False
        repeats = float(scores.match_chances.median()) * self.run.release_rows * self._mean_rows(name)
        return repeats >= MIN_REPEATS_FOR_STEPS

    def _score(self, name: Hashable, columns: list[Column], previous: np.ndarray | None = None) -> _Scores:
        """The scores of a table's rows, or with `previous` of their steps. A long table is scored in random slices."""
        marker, table = self.marker, self.batch.tables[name]
        width = len(columns) * (1 if previous is None else STEP_ROWS)
        slices = math.ceil(len(table) / marker.pool_rows(width, table))
        scores, chances = torch.empty((2, len(table)), dtype=torch.float32, device="cpu")
        for rows in map(np.sort, np.array_split(marker.random.permutation(len(table)), slices)):
            if previous is None:
                cells = marker.cells(take(table, rows), columns)
            else:
                cells = marker.cells(*steps(self.batch.frames[name], columns, previous, rows))
            history = marker.history(name, cells.columns, self._method)
            strata = torch.zeros_like(cells.row_numbers)
            pool = Pool(cells, strata, strata[:1], self._kept_share, len(rows), marker.generator(cells.device))
            pool, ranks = history.ranked(pool, self.run, self._release_rows(name), table)
            its_scores, its_chances = history.scorer.scores(pool.cells, ranks)
            # The survey may have missed a row that is common, and its copies in the pool show it.
            its_chances = its_chances.maximum((pool.copies - 1) * (pool.copies > 2) / len(pool))
            at = torch.from_numpy(rows)
            scores[at], chances[at] = its_scores.cpu(), its_chances.cpu()
        return _Scores(scores, chances, pool.cells.labels, history.scorer.steady_groups)

    def _limited(self, owners: np.ndarray, scores: _Scores) -> RowScores:
        """The scores, with the weights that the limit on distortion allows them.

        Each of n rows has 1/√n of its weight. But an entity's rows are alike and are kept together, so all n may move a
        statistic the same way. That is as if each had been chosen at its full weight.
        """
        release_rows = self.run.release_rows * max(1.0, len(owners) / len(self.batch) / ROWS_WITHIN_LIMIT)
        limit = Limit(getattr(self.marker.config.method, "distortion", math.inf), release_rows, self._kept_share)
        weights = limit.row_strengths(scores.match_chances, torch.ones_like(scores.match_chances), self.run.size)
        return RowScores(owners, scores.values.numpy(), weights.numpy())
