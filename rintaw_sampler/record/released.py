"""Which candidates were kept and handed out. That depends on the signs, so no p-value may rest on this module."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files.sources import PathLike, naming
from ..tables.containers import concat
from .deliveries import Entry, append_delivery
from .folder import Record
from .frames import original_names, read_arrow, read_frame
from .parts import KEPT, Part


class HandedOut(NamedTuple):
    """Rows of one part that a user is given.

    Attributes:
        part: the pool that they were kept in.
        positions: where they stand in the part, in any order.
        cells: a row for each position, with the columns that may have changed since the pool was recorded, such as ids.
    """

    part: Part
    positions: np.ndarray
    cells: pd.DataFrame | None = None


def deliver(record: Record, rows: Sequence[HandedOut]) -> None:
    """Notes that these rows, which make up one result or batch, are handed out. Only then are they released rows."""
    taken = []
    for part, positions, cells in rows:
        if len(positions):
            ascending, order = np.unique(positions, return_index=True)
            changed = None if cells is None or cells.empty else cells.take(order)
            taken.append((part.path.name, ascending, changed))
    if taken:
        record.require_in_place()
        with naming(record.path, "write"):
            append_delivery(record.path, taken)


def kept_flags(part: Part) -> np.ndarray:
    """Whether the tournament kept each of a part's candidates, which may yet never have been handed out."""
    return np.asarray(read_arrow(part.path, [KEPT])[KEPT])


@dataclass(frozen=True, eq=False)
class _Run:
    """Rows of one part that have consecutive numbers, from `first` on."""

    part: Part
    first: int
    entry: Entry | None = None  # A part in format 1 has none, and all its kept rows count as handed out.
    changed_cells: Path | None = None

    @property
    def positions(self) -> np.ndarray:
        return np.flatnonzero(kept_flags(self.part)) if self.entry is None else self.entry.positions()


class Released:
    """The rows that a record shows to have been handed out. Each table's are numbered from 0, once and for all."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def numbers(self, part: Part) -> np.ndarray:
        """Each candidate's position in `released_rows`, or -1 if it was never handed out."""
        numbers = np.full(part.rows, -1, np.int64)
        for run in self._runs_by_part[part.path.name]:
            positions = run.positions
            numbers[positions] = run.first + np.arange(len(positions))
        return numbers

    def cells(self, part: Part, positions: np.ndarray) -> pd.DataFrame:
        """The rows at these positions of a part, as they were handed out. Any that were not are as they were drawn."""
        drawn = part.candidates(positions)
        pieces = []
        is_unchanged = np.ones(len(positions), bool)
        for run in self._runs_by_part[part.path.name]:
            if run.changed_cells is None:
                continue
            places = pd.Index(run.positions).get_indexer(positions)
            if (is_in_run := is_unchanged & (places >= 0)).any():
                piece = drawn.take(np.flatnonzero(is_in_run))
                for name, column in read_frame(run.changed_cells, rows=places[is_in_run]).items():
                    piece[name] = column.set_axis(piece.index)
                pieces.append(piece)
                is_unchanged &= ~is_in_run
        if not pieces:
            return drawn
        if is_unchanged.any():
            pieces.append(drawn[is_unchanged])
        return concat(pieces).sort_index().reset_index(drop=True)

    def rows(self, table: str) -> pd.DataFrame:
        """All of one table's, in the order of their numbers, and indexed by recipient."""
        parts = [part for part in self.record.parts if part.facts.table == table]
        if not parts:
            tables = sorted({part.facts.table for part in self.record.parts} - {""})
            choice = f" Its tables are {', '.join(map(repr, tables))}." if tables else ""
            raise InputError(f"The record holds no rows{f' of a table {table!r}' if table else ''}.{choice}")
        frames, numbers, recipients = [], [], []
        for part in parts:
            if runs := self._runs_by_part[part.path.name]:
                positions = [run.positions for run in runs]
                frames.append(self.cells(part, np.concatenate(positions)))
                numbers += [run.first + np.arange(len(its)) for run, its in zip(runs, positions, strict=True)]
                recipients += [part.facts.recipient] * len(frames[-1])
        if not frames:
            frames, numbers = [parts[0].candidates(np.arange(0))], [np.arange(0)]
        rows = concat(frames).set_axis(pd.Index(recipients, dtype=object, name="recipient"))
        names: dict[str, Hashable] = {}
        for part in {part.names: part for part in parts if not part.is_format_1}.values():
            names |= original_names(part.path)
        return rows.rename(columns=names).take(np.concatenate(numbers).argsort())

    @cached_property
    def _runs(self) -> list[_Run]:
        """The rows of format 1 come first, in the order that they always had. The rest follow as they went out."""
        runs = []
        counts: Counter[str] = Counter()
        for part in self.record.parts:
            if part.is_format_1:
                runs.append(_Run(part, counts[part.facts.table]))
                counts[part.facts.table] += int(kept_flags(part).sum())
        parts = {part.path.name: part for part in self.record.parts}
        for delivery in self.record.deliveries:
            for entry in delivery.entries:
                part = parts[entry.part]
                changed_cells = None if entry.cells is None else delivery.note.with_name(entry.cells)
                runs.append(_Run(part, counts[part.facts.table], entry, changed_cells))
                counts[part.facts.table] += entry.rows
        return runs

    @cached_property
    def _runs_by_part(self) -> defaultdict[str, list[_Run]]:
        by_part = defaultdict(list)
        for run in self._runs:
            by_part[run.part.path.name].append(run)
        return by_part


def released_rows(record: PathLike, table: str = "", *, release: str | None = None) -> pd.DataFrame:
    """The rows that a record shows to have been handed out. A row keeps its position when the record grows.

    Args:
        record: the folder that was passed as `record=`.
        table: the name of one table, in a release of several.
        release: the name of one release, to get its rows alone.

    Returns:
        The rows with their own dtypes, indexed by recipient. Entities have the ids under which they were handed out.
        Unless `release` is given, the rows of a record with named releases are indexed by release and recipient. Their
        positions then hold within each release.

    Raises:
        InputError: if the record is damaged, or has no such table or release.

    Examples:
        >>> released_rows("deliveries.record", release="2027-03").loc["Acme"]  # doctest: +SKIP
    """
    root = Record(record) if release is None else Record(record).of_release(release)
    if not root.releases:
        return Released(root).rows(table)
    records = [each for each in (root, *root.releases) if each.parts]
    holding = [each for each in records if any(part.facts.table == table for part in each.parts)]
    frames = [Released(each).rows(table) for each in holding or records or [root]]  # With no such table, this raises.
    releases = np.repeat(np.array([each.release for each in holding], object), list(map(len, frames)))
    recipients = np.concatenate([frame.index for frame in frames])
    return concat(frames).set_axis(pd.MultiIndex.from_arrays([releases, recipients], names=["release", "recipient"]))
