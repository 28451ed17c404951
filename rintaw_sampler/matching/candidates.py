"""The candidates of a record, held as one byte for each cell, so that tens of millions fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ..format.cells import Cells, Column
from ..record.folder import Facts, Part
from ..record.frames import read_frame, read_values
from ..support.devices import CPU
from ..tables.cells import joined, read_cells
from ..tables.columns import columns_of
from .bins import Bins, values_of

# The columns share about this many bins. Narrow tables need fine bins, and wide ones would run out of memory with them.
TOTAL_BINS = 3072
# A column may have this many bins however wide the table is, so that labels keep a bin each.
MIN_BINS = 63
# With the code for a missing cell, this many bins fill a byte.
MAX_BINS = 255
# Only this many columns are compared, the most varied. Each takes time and memory, and so many tell any rows apart.
MAX_COLUMNS = 256
# Fewer columns are compared if their codes would take more than this many bytes.
MAX_CODE_BYTES = 400_000_000
# This many columns are compared even so, since fewer could not tell the rows of so large a record apart.
MIN_COLUMNS = 8
# The bins are set from a sample of this many candidates. More place the edges better, and take longer to read.
SURVEY_ROWS = 32_768
# The sample comes from at least this many pools, in case they differ. Each is a file to read.
MIN_SURVEY_POOLS = 4
# Small pools are read together, up to this many cells. More is quicker, and takes more memory.
BATCH_CELLS = 2_097_152


def families(parts: Sequence[Part]) -> list[Candidates]:
    """The parts, gathered by table, scored columns and method. Most records have one family."""

    def kind(part: Part) -> str:
        return repr((part.facts.table, part.facts.labels, part.facts.method, part.facts.version, part.facts.settings))

    return [Candidates(list(alike)) for _, alike in groupby(sorted(parts, key=kind), kind)]


@dataclass(frozen=True, eq=False)
class Distinct:
    """The distinct candidates. A position counts through all the pools, and a row is a distinct candidate."""

    hashes: np.ndarray  # [rows], ascending
    first: np.ndarray  # [rows]: the position of each one's first copy
    rows: np.ndarray  # [positions]
    codes: np.ndarray  # [rows, compared columns]

    @cached_property
    def copies(self) -> np.ndarray:
        return np.bincount(self.rows).astype(np.int32)


class Candidates:
    """The pools of one family. One that was marked for several recipients, or was marked again, counts once."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.parts_of: dict[str, list[Part]] = {}  # each pool, by its digest
        for part in parts:
            self.parts_of.setdefault(part.facts.pool, []).append(part)
        self.pools = [alike[0] for alike in self.parts_of.values()]
        self.starts = np.cumsum([0, *(pool.rows for pool in self.pools)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def facts(self) -> Facts:
        """Those of one pool, for what all have in common."""
        return self.pools[0].facts

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of every recorded column, scored or not, by its label and in the table's order."""
        headers = dict.fromkeys(pool.names for pool in self.pools)
        return {
            column.label: str(column.name) for names in headers for column in columns_of(pd.DataFrame(columns=names))
        }

    @cached_property
    def survey(self) -> Cells:
        """Some candidates, from pools that are picked by their digests, and so at random."""
        order = np.argsort([pool.facts.pool for pool in self.pools])
        enough = np.searchsorted(np.diff(self.starts)[order].cumsum(), SURVEY_ROWS) + 1
        shares = np.zeros(len(order))
        shares[order[: max(MIN_SURVEY_POOLS, enough)]] = 1
        return self.cells(self.sample(SURVEY_ROWS, shares))

    @cached_property
    def bins(self) -> dict[str, Bins]:
        """The bins of each column that is compared, by label."""
        survey = self.survey
        max_bins = int(np.clip(TOTAL_BINS // len(survey.columns), MIN_BINS, MAX_BINS))
        columns = zip(survey.labels, values_of(survey), strict=True)
        bins = {label: Bins.of(values, max_bins) for label, values in columns}
        by_collision_probability = sorted(bins, key=lambda label: float(bins[label].shares @ bins[label].shares))
        count = np.clip(MAX_CODE_BYTES // len(self), MIN_COLUMNS, MAX_COLUMNS)
        return {label: bins[label] for label in sorted(by_collision_probability[:count])}

    @cached_property
    def distinct(self) -> Distinct:
        hashes = np.empty(len(self), np.int64)
        codes = np.empty((len(self), len(self.bins)), np.uint8)
        start = 0
        for cells in self._read([(pool, None) for pool in self.pools]):
            span = slice(start, start := start + len(cells))
            hashes[span], codes[span] = cells.row_hashes.numpy(), self.codes(cells)
        order = hashes.argsort().astype(np.int32)
        hashes = hashes[order]
        is_new = np.concatenate([[True], hashes[1:] != hashes[:-1]])
        rows, first = np.empty_like(order), np.minimum.reduceat(order, np.flatnonzero(is_new))
        rows[order] = is_new.cumsum(dtype=np.int32) - 1
        return Distinct(hashes[is_new], first, rows, codes[first])

    def codes(self, cells: Cells) -> np.ndarray:
        """The bin of each cell that is compared: [rows, compared columns]."""
        levels = np.split(cells.levels.numpy(), np.cumsum(cells.sizes)[:-1])
        of_levels = [
            self.bins[label].codes(values) if label in self.bins else np.zeros(len(values), int)
            for label, values in zip(cells.labels, levels, strict=True)
        ]
        compared = [place for place, label in enumerate(cells.labels) if label in self.bins]
        return np.concatenate(of_levels).astype(np.uint8)[cells.codes.numpy()[compared]].T  # type: ignore[no-any-return]

    def alphabetical(self, label: str) -> tuple[int, ...]:
        """A column's bins in the order of their spellings, which is how scikit-learn and pandas number labels."""
        pool = max(self.pools, key=lambda pool: pool.rows)
        [name] = (column.name for column in columns_of(pd.DataFrame(columns=pool.names)) if column.label == label)
        spellings = read_frame(pool.path, [str(name)]).dropna().astype(str).drop_duplicates().sort_values(str(name))
        codes = self.bins[label].codes(values_of(read_cells(spellings, CPU))[0]).tolist() if len(spellings) else []
        bins = range(len(self.bins[label]))
        return tuple(dict.fromkeys([*(code for code in codes if code in bins), *bins]))

    def sample(self, count: int, shares: np.ndarray) -> np.ndarray:
        """About so many positions, in random order, each with a chance in proportion to its pool's entry."""
        random, sizes = np.random.default_rng(0), np.diff(self.starts)
        expected = sizes * (count * shares / (shares @ sizes)).clip(max=1)
        counts = np.diff(expected.cumsum().round(), prepend=0).astype(int).clip(max=sizes)
        drawn = [self.starts[i] + random.choice(sizes[i], counts[i], replace=False) for i in np.flatnonzero(counts)]
        return random.permutation(np.concatenate(drawn))

    def pool_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, positions, side="right") - 1

    def cells(self, positions: np.ndarray) -> Cells:
        """The exact cells of the candidates at these positions, in the scored columns."""
        order = positions.argsort()
        cells = joined(list(self._read(self.by_pool(positions[order]))))
        return replace(cells.take(torch.from_numpy(order.argsort())), row_numbers=torch.from_numpy(positions).long())

    def by_pool(self, positions: np.ndarray) -> list[tuple[Part, np.ndarray]]:
        """Ascending positions, as each pool and the rows of its own."""
        ends = np.searchsorted(positions, self.starts)
        return [
            (self.pools[i], positions[ends[i] : ends[i + 1]] - self.starts[i]) for i in np.flatnonzero(np.diff(ends))
        ]

    def _read(self, wanted: Sequence[tuple[Part, np.ndarray | None]]) -> Iterator[Cells]:
        held: list[tuple[Path, list[str], np.ndarray | None]] = []
        size = 0
        for count, (pool, rows) in enumerate(wanted, 1):
            scored = _scored_columns(pool.names, tuple(self.facts.labels))
            held.append((pool.path, [str(column.name) for column in scored], rows))
            size += len(scored) * (pool.rows if rows is None else len(rows))
            if size >= BATCH_CELLS or count == len(wanted):
                columns = [replace(column, place=place) for place, column in enumerate(scored)]
                yield read_cells(read_values(held), CPU, columns)
                held, size = [], 0


@lru_cache
def _scored_columns(names: tuple[str, ...], labels: tuple[str, ...]) -> list[Column]:
    """Those of a part's columns that have these labels, in the order of their labels."""
    scored = (column for column in columns_of(pd.DataFrame(columns=names)) if column.label in labels)
    return sorted(scored, key=lambda column: column.label)
