"""Chooses the marked entities of each pool. Every table's rows are scored as usual, and each entity adds up its own."""

import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..detection.keyed_readings import CONCLUSIVE
from ..errors import TooLittleVariety
from ..format.cells import Column
from ..format.keyed import KeyedCells, keyed
from ..format.signs import channel_signs
from ..format.steps import MOST_COLUMNS, STEP_ROWS, previous_rows, steps
from ..key import Key
from ..methods import entity_tournament
from ..methods.distortion import Limit
from ..methods.entity_tournament import RowScores
from ..methods.layered import Layered
from ..methods.tournament import Pool
from ..support.devices import CPU, resolve
from ..tables.cells import read_cells
from ..tables.columns import columns_of, matching
from ..tables.entities import Entities, Schema
from .check import FEWEST_ROWS, QUICK_ROWS, SMALL_CALL_ROWS
from .entity_check import EntityCheck, p_value
from .history import History
from .marker import Call, Marker, _describes

# Sequences so long get steps, if a row's seeds would recur so often in the release. Their rows then count less.
STEPS_LENGTH, STEPS_REPEATS, ROWS_BESIDE_STEPS = 4.0, 2.0, 0.4

RARER = 3.0  # than one in the table's rows. More finds a child table better, and less outlives more lost columns.

BORNE_ROWS = 3.0  # the seed layer uses under a third of the limit, so the rest covers so many rows of an entity

Scored = list[tuple[Hashable, np.ndarray, KeyedCells, float]]  # for the record: a table, rows, cells, and release size


def marker_for(schema: Schema | None, key: Key, **options: Any) -> Marker:
    """A marker of entities if there is a schema, and else one of rows."""
    return Marker(key, **options) if schema is None else EntityMarker(key, schema=schema, **options)


class EntityMarker(Marker):
    """A marker whose pools are `Entities`. It counts entities wherever a marker counts rows."""

    totals: np.ndarray | None = None
    """The rows that the next pool should leave in each table, if the generator sets their number."""

    def __init__(self, key: Key, *, schema: Schema, **options: Any) -> None:
        super().__init__(key, **options)
        self._sequences = schema.entity if schema.relationships is None else ()
        # A looser limit would also move the seeds to small column groups, whose repeats hide the mark of a long table.
        self._scoring = self.method
        if isinstance(self.method, Layered):
            self._scoring = replace(self.method, distortion=min(self.method.distortion, Layered.distortion))

    def forget_model(self) -> None:
        super().forget_model()
        self._by_table: dict[tuple[Hashable, tuple[str, ...]], History] = {}
        self._unchecked: list[Entities] = []

    def call(self, rows: int, job: range | None = None) -> Call:
        return replace(super().call(rows, job), check=EntityCheck(self, rows, self._unchecked))

    def _choose(self, table: Any, places: np.ndarray, strata: np.ndarray | None, call: Call) -> Tensor:
        entities: Entities = table
        if not (keep := int(places.sum())):
            return torch.zeros(0, dtype=torch.int64, device=CPU)
        strata = np.zeros(len(entities), np.int64) if strata is None else strata
        if self.stratify:
            strata, places = self._apportioner.split(self._stratum_values(entities), strata, places, self._random)

        scored: Scored = []
        ignored = matching([name for frame in entities.frames.values() for name in frame.columns], self.ignore)
        scores = list(self._scores(entities, ignored, keep / len(entities), call, scored))
        if not scores and keep >= FEWEST_ROWS:
            raise TooLittleVariety("Every column is a key, an identifier or ignored, so nothing can carry a mark.")
        priorities = entity_tournament.priorities(scores, len(entities), self._random)
        kept = entity_tournament.winners(priorities, entities.sizes, strata, places, self._random)
        if ignored and self._scores_ignored is None and keep >= FEWEST_ROWS:
            some = entities.take(np.flatnonzero(kept)[: 2 * QUICK_ROWS])
            self._scores_ignored = p_value(some, self, ()) > CONCLUSIVE >= p_value(some, self, self.ignore)
        if self._scores_ignored:  # the entities then carry two marks: one for each way that they may be released
            scores += self._scores(entities, set(), keep / len(entities), call, [])
            priorities = entity_tournament.priorities(scores, len(entities), self._random)
            kept = entity_tournament.winners(priorities, entities.sizes, strata, places, self._random)
        if self.totals is not None and len(places) == 1:
            kept = entity_tournament.with_totals(kept, priorities, entities.sizes, self.totals)

        for name, rows, cells, release_rows in scored:
            assert call.recording is not None
            owners = entities.owners[name][rows]
            winners = torch.from_numpy(np.flatnonzero(kept[owners]))
            recording = replace(call.recording, method=self._scoring, release_rows=release_rows)
            recording.add(entities.frames[name].take(rows), cells, winners, table=str(name), units=owners)
        self.given += keep
        return torch.from_numpy(np.flatnonzero(kept))

    def _stratum_values(self, entities: Entities) -> np.ndarray:
        """A hash of the `stratify` columns in each entity's root row, or in the first row of its sequence."""
        frame, present = entities.first_rows()
        chosen = matching(list(frame.columns), self.stratify, "stratify by")
        columns = [column for column in columns_of(frame) if column.name in chosen]
        values = np.zeros(len(entities), np.int64)
        values[present] = read_cells(frame, resolve(self.device), columns).row_hashes.cpu().numpy()
        return values

    def _scores(
        self, entities: Entities, ignored: set[Hashable], kept_share: float, call: Call, scored: Scored
    ) -> Iterator[RowScores]:
        """The scores of each table that can carry a mark, and of the steps of coarse sequences."""

        def limited(owners: np.ndarray, scores: Tensor, chances: Tensor, most: float = 1.0) -> RowScores:
            # Each of n rows has 1/√n of its weight. But an entity's rows are alike and are kept together, so all n may
            # move a statistic the same way. That is as if each had been chosen at its full weight.
            release_rows = call.release_rows * max(1.0, len(owners) / len(entities) / BORNE_ROWS)
            limit = Limit(getattr(self.method, "distortion", math.inf), release_rows, kept_share)
            count = call.rows if call.rows >= FEWEST_ROWS else SMALL_CALL_ROWS
            weights = limit.row_strengths(chances, torch.ones_like(chances), count).clamp_(max=most)
            return RowScores(owners, scores.cpu().numpy(), weights.cpu().numpy())

        for name, owners in entities.owners.items():
            frame, left_out = entities.frames[name], ignored | entities.layout.ids(name)
            if not frame.size or not (columns := [c for c in columns_of(frame) if c.name not in left_out]):
                continue
            length = len(frame) / len(entities)
            # A detector tells a seed from the data's own repeats only if it is rare among the rows, not the entities.
            rows = call.release_rows * max(1.0, length) * min(max(1.0, length), RARER)
            with suppress(TooLittleVariety):  # the table has only identifiers
                score = partial(self._score_rows, name, frame, columns, kept_share)
                scores, chances = score(rows, None, None if call.recording is None else scored)
                repeats = float(chances.median()) * call.release_rows * length
                can_step = entities.layout.sequences and len(columns) <= MOST_COLUMNS and length >= STEPS_LENGTH
                if has_steps := can_step and repeats >= STEPS_REPEATS:
                    yield limited(owners, *score(rows, previous_rows(owners), None))
                yield limited(owners, scores, chances, ROWS_BESIDE_STEPS if has_steps else 1.0)

    def _score_rows(
        self,
        name: Hashable,
        frame: pd.DataFrame,
        columns: list[Column],
        kept_share: float,
        release_rows: float,
        previous: np.ndarray | None,
        scored: Scored | None,
    ) -> tuple[Tensor, Tensor]:
        """Each row's score and match chance; with `previous`, those of its step. Rows are scored a pool at a time."""
        device, width = resolve(self.device), len(columns) * (1 if previous is None else STEP_ROWS)
        scores, chances = torch.empty((2, len(frame)), dtype=torch.float32, device=device)
        pools = math.ceil(len(frame) / self.pool_rows(width))
        for rows in map(np.sort, np.array_split(self._random.permutation(len(frame)), pools)):
            part, its = (frame.take(rows), columns) if previous is None else steps(frame, columns, previous, rows)
            cells = keyed(read_cells(part, device, its), self.key)
            if (name, cells.labels) not in self._by_table:
                self._by_table[name, cells.labels] = History(
                    self._scoring, channel_signs(self.key, self.recipient, CPU)
                )
            history, strata = self._by_table[name, cells.labels], torch.zeros_like(cells.row_numbers)
            pool = Pool(cells, strata, strata[:1], kept_share, len(rows), self._generator(device))
            pool, ranks = history.ranked(pool, release_rows, partial(_describes, frame))
            at = torch.from_numpy(rows).to(device)
            scores[at], chances[at] = history.scorer.scores(pool.cells, ranks)
            # The survey may have missed a row that is common, and its copies in the pool show it.
            chances[at] = chances[at].maximum((pool.copies - 1) * (pool.copies > 2) / len(pool))
            if scored is not None:
                scored.append((name, rows, pool.cells, release_rows))
        return scores, chances
