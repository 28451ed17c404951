"""One call for marked entities: a tournament in each of its pools, and the check before they are handed out."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from ..errors import InputError, TooLittleVariety
from ..format.cells import Column
from ..support.torch_settings import own_settings
from ..tables.batch import Batch
from ..tables.columns import columns_of, matching
from .check import check, ignored_columns_hide_mark
from .entity_tournament import EntityTournament
from .marker import Marker
from .pools import SMALLEST_POOL_LIMIT, halves
from .recording import Recording
from .row_tournament import RowTournament
from .run import MIN_DETECTABLE

NO_MODELLED_COLUMNS = "The model has no columns but keys and personal data, so nothing can carry a mark."
ALL_IGNORED = "Every column is ignored, so nothing is left to carry the mark."


class Call:
    """A request for `count` marked entities, which may take several pools."""

    def __init__(self, marker: Marker, count: int) -> None:
        self.marker, self.count = marker, count
        self.run = marker.run_for(count)
        self.recording: Recording | None = None
        if marker.record is not None:
            self.recording = Recording(marker.record, self.run, marker.config.recipient)
        self.run.asked += count

    def choose(
        self, pool: Batch, keep: int | np.ndarray, strata: np.ndarray | None = None, totals: np.ndarray | None = None
    ) -> np.ndarray:
        """The numbers of the entities to keep from one pool.

        Args:
            pool: the candidates.
            keep: how many to keep; with `strata`, a count for each stratum.
            strata: a code from 0 for each candidate. Candidates compete only within their stratum.
            totals: the rows that should be left in each table, if the generator sets their number.
        """
        places = np.atleast_1d(keep)
        if not places.any():
            return np.arange(0)
        strata = np.zeros(len(pool), np.int64) if strata is None else strata
        rows, columns = max((pool.tables[name].shape for name in pool.owners), key=math.prod)
        with own_settings(rows * columns):
            if self.marker.config.stratify:
                values = self._stratum_values(pool)
                strata, places = self.marker.apportioner.split(values, strata, places, self.marker.random)
            if totals is not None:  # They hold for the whole pool, which therefore cannot be halved.
                return self._tournament(pool, strata, places, totals)
            return self._choose_within_memory(pool, strata, places)

    def deliver(self, batch: Batch, *, last: bool) -> None:
        """The last step before the user gets finished entities. Raises TooLittleVariety if they would not be found."""
        check(self.marker, self.run, batch, last=last)
        if self.recording is not None:
            self.recording.deliver(batch)

    def _stratum_values(self, pool: Batch) -> np.ndarray:
        """A hash of the `stratify` columns in each entity's first row."""
        table, present = pool.first_rows()
        columns = columns_of(table)
        chosen = matching([column.name for column in columns], self.marker.config.stratify, "stratify by")
        cells = self.marker.cells(table, [column for column in columns if column.name in chosen])
        values = np.zeros(len(pool), np.int64)
        values[present] = cells.row_hashes.cpu().numpy()
        return values

    def _choose_within_memory(self, pool: Batch, strata: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Halves a pool that is far too large for its device, or for which memory runs out."""
        marker, table = self.marker, pool.tables[pool.root]
        if places.sum() < 2 or len(pool) <= SMALLEST_POOL_LIMIT:
            return self._tournament(pool, strata, places)
        if len(pool) <= 2 * marker.pool_rows(table.shape[1], table):
            try:
                return self._tournament(pool, strata, places)
            except torch.OutOfMemoryError:
                marker.max_pool_rows = max(SMALLEST_POOL_LIMIT, len(pool) // 4)
        kept = [
            members[self._choose_within_memory(pool.take(members), strata[members], its_places)]
            for members, its_places in halves(strata, places, marker.random)
            if its_places.any()
        ]
        return marker.random.permutation(np.concatenate(kept))

    def _tournament(
        self, pool: Batch, strata: np.ndarray, places: np.ndarray, totals: np.ndarray | None = None
    ) -> np.ndarray:
        marker, recording, is_large = self.marker, self.recording, places.sum() >= MIN_DETECTABLE
        modelled, scored = self._columns(pool)
        # A few related entities that are nothing but keys are chosen by lot, as their other tables may carry the mark.
        if not any(scored.values()) and (is_large or pool.entities is None):
            raise InputError(ALL_IGNORED) if any(modelled.values()) else TooLittleVariety(NO_MODELLED_COLUMNS)

        tournament: Any
        if pool.is_flat and any(scored.values()):
            offsets = None if recording is None else recording.offsets
            tournament = RowTournament(marker, self.run, pool, strata, places, offsets)
        else:
            tournament = EntityTournament(marker, self.run, pool, strata, places, totals)
        priorities, tables = tournament.priorities(scored)
        kept: np.ndarray = tournament.winners(priorities)

        if marker.marks_ignored is None and is_large and scored != modelled:
            marker.marks_ignored = ignored_columns_hide_mark(marker, self.run, pool.take(kept))
        if marker.marks_ignored:  # The entities then carry two marks: one for each way that they may be released.
            without_ignored = marker.latest
            kept = tournament.winners((priorities + tournament.priorities(modelled)[0]) / math.sqrt(2))
            marker.latest = without_ignored
        if recording is not None:
            recording.add(pool, tables, kept)
        return kept

    def _columns(self, pool: Batch) -> tuple[dict[Hashable, list[Column]], dict[Hashable, list[Column]]]:
        """The columns of each table that the model makes, and those of them that are not ignored."""
        modelled = {}
        for name in pool.owners:
            table = pool.tables[name]
            columns = [] if pool.added and not table.shape[1] else columns_of(table)
            modelled[name] = [column for column in columns if pool.is_modelled(name, column.name)]
        # An added column may be ignored too, though the candidates do not have it yet.
        wanted = [name for name in self.marker.config.ignore if str(name) not in pool.added]
        if not wanted:
            return modelled, modelled
        names = [column.name for table in pool.tables.values() if table.shape[1] for column in columns_of(table)]
        ignored = matching(names, wanted)
        return modelled, {name: [c for c in columns if c.name not in ignored] for name, columns in modelled.items()}
