"""Finds the candidates that equal a suspect's rows in some columns, as a database's join would.

Any recorded column can serve, scored or not. A part holds its candidates as they were drawn, before the tournament.
Ids that were numbered afterwards are in the notes of deliveries, which matching cannot read.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..format.cells import TEXT_RANGE, Cells, Column
from ..format.identifiers import summaries
from ..record.frames import read_values
from ..record.parts import Part
from ..support.devices import CPU
from ..tables.cells import read_cells
from .candidates import Candidates

# Float32 holds every whole number up to this. Smaller numbers are compared in float32, and larger ones once rounded.
MAX_FLOAT32_INTEGER = 2**24

type Pairs = Mapping[str, str]  # from the label of a suspect column to that of a recorded one


class Hits(NamedTuple):
    """The candidates of one pool that equal a suspect row."""

    pool: int  # its place in `Candidates.pools`
    places: np.ndarray  # within the pool
    groups: np.ndarray  # the group of suspect rows that each equals


class Join:
    """Some columns of a suspect's rows. Rows that are equal in them form a group."""

    def __init__(self, cells: Cells, pairs: Pairs) -> None:
        cells = cells.only(pairs).to(CPU)
        # Most candidates are ruled out by the first column that is read, and numbers are quicker to read than text.
        ordered = sorted(summaries(cells), key=lambda each: (each.texts > 0, -each.values))
        labels = [each.column.label for each in ordered]
        # Each stage reads as many columns as all those before it, and keeps the candidates that are equal so far.
        self._stages: list[tuple[list[str], pd.Index]] = []
        hashes, start = np.zeros(len(cells), np.uint64), 0
        while stage := labels[start : max(1, 2 * start)]:
            hashes = _extended(hashes, cells, stage)
            self.groups, known = pd.factorize(hashes)
            self._stages.append(([pairs[label] for label in stage], pd.Index(known)))
            start += len(stage)
        self.group_count = len(known)

    def hits(self, candidates: Candidates) -> Iterator[Hits]:
        """The hits of each pool that has any. A pool that lacks one of the columns has none."""
        for number, pool in enumerate(candidates.pools):
            places, hashes = np.arange(pool.rows), np.zeros(pool.rows, np.uint64)
            for labels, known in self._stages:
                if (cells := _recorded_cells(pool, candidates, labels, places)) is None:
                    break
                hashes = _extended(hashes, cells, labels)
                groups = known.get_indexer(hashes)
                places, hashes = places[groups >= 0], hashes[groups >= 0]
            else:
                if len(places):
                    yield Hits(number, places, groups[groups >= 0])

    def sole_candidates(self, candidates: Candidates) -> np.ndarray:
        """For each row, the one distinct candidate that equals it, or -1 if there is none or there are several."""
        least, greatest = np.full(self.group_count, len(candidates)), np.full(self.group_count, -1)
        for pool, places, groups in self.hits(candidates):
            rows = candidates.distinct.rows[candidates.starts[pool] + places].astype(int)
            np.minimum.at(least, groups, rows)
            np.maximum.at(greatest, groups, rows)
        sole: np.ndarray = np.where(least == greatest, least, -1)[self.groups]
        return sole


class SharedColumns:
    """The columns that a suspect has in common with some candidates, whatever was done to their cells."""

    def __init__(self, cells: Cells, candidates: Candidates, stated: Pairs) -> None:
        self._cells, self._candidates = cells, candidates
        self._named = named_pairs(cells, candidates, stated)
        self.scored = {own: theirs for own, theirs in self._named.items() if theirs in candidates.facts.labels}

    @cached_property
    def unscored(self) -> Pairs:
        """Names, ids, notes and ignored columns. Text comes first, since numbers may have been given anew."""
        if not (recorded := sorted(self._candidates.names.keys() - {*self._candidates.facts.labels})):
            return {}
        left_out = self.scored.keys() | counts_rows(self._cells)
        others = [each for each in summaries(self._cells) if each.column.label not in left_out]
        others.sort(key=lambda each: (not each.texts, -each.values))
        renamed = [each.column.label for each in others if each.texts and each.hardly_repeats]
        renamed = [label for label in renamed if label not in self._named]
        pairs = dict(self._named)
        for label in recorded:
            if renamed and label not in pairs.values() and (own := self._holder(renamed, label)):
                pairs[own] = label
        return {each.column.label: pairs[each.column.label] for each in others if each.column.label in pairs}

    def _holder(self, labels: list[str], recorded: str) -> str | None:
        """Which of these suspect columns has most of a recorded column's texts, if any has one."""
        spans = self._cells.spans([self._cells.labels.index(label) for label in labels])
        levels = {label: self._cells.levels[span].cpu().numpy() for label, span in zip(labels, spans, strict=True)}
        shared: Counter[str] = Counter()
        for pool in self._candidates.pools:
            if (cells := _recorded_cells(pool, self._candidates, [recorded], np.arange(pool.rows))) is not None:
                texts = cells.levels.numpy()[cells.levels.numpy() >= TEXT_RANGE[0]]
                shared += Counter({label: int(pd.Index(texts).isin(own).sum()) for label, own in levels.items()})
        return max(shared, key=shared.__getitem__, default=None)


def named_pairs(cells: Cells, candidates: Candidates, stated: Pairs) -> dict[str, str]:
    """The pairs that the user has stated, and the other columns that have a recorded column's name."""
    stated = {own: theirs for own, theirs in stated.items() if own in cells.labels and theirs in candidates.names}
    same = [label for label in cells.labels if label in candidates.names and label not in stated.values()]
    return {label: label for label in same} | stated


def counts_rows(cells: Cells) -> set[str]:
    """The labels of the columns that hold consecutive whole numbers, which were given after the rows were chosen."""
    return {each.column.label for each in summaries(cells) if each.is_serial and each.span < each.values}


def _recorded_cells(pool: Part, candidates: Candidates, labels: list[str], places: np.ndarray) -> Cells | None:
    """Some cells of a pool, or None if it lacks one of the columns or no row is asked for."""
    names = [candidates.names.get(label) for label in labels]
    if not len(places) or not {*names} <= {*pool.names}:
        return None
    frame = read_values([(pool.path, [*map(str, names)], None if len(places) == pool.rows else places)])
    columns = [Column(label, label, place) for place, label in enumerate(labels)]
    return read_cells(frame, CPU, columns)


def _extended(hashes: np.ndarray, cells: Cells, labels: list[str]) -> np.ndarray:
    """Each row's hash, with its cells in these columns added in their order.

    `Cells.row_hashes` would not do: in float32, long ids and texts collide among millions of candidates.
    """
    levels = cells.levels.numpy()
    small = levels.clip(-MAX_FLOAT32_INTEGER, MAX_FLOAT32_INTEGER).astype(np.float32)
    of_levels = pd.util.hash_array(np.where(abs(levels) < MAX_FLOAT32_INTEGER, small + 0.0, levels.round()))
    for label in labels:
        hashes = pd.util.hash_array(hashes + of_levels[cells.codes[cells.labels.index(label)].numpy()])
    return hashes
