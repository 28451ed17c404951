"""A call's entries in the record: each pool before any of its rows goes out, and then which rows went out."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from ..format.keyed import KeyedCells, keyed
from ..format.noise_signs import noise_signs, pool_digest
from ..format.polarity import table_polarity
from ..format.values import cell_text
from ..key import Key
from ..methods.method import Method
from ..methods.tournament import Pool
from ..record.folder import Facts, Part, Record
from ..record.released import HandedOut, deliver
from ..support.devices import CPU
from ..tables.batch import Batch
from ..tables.cells import read_cells
from ..tables.columns import columns_of
from .run import Run
from .strata import rank_in_stratum


class ScoredTable(NamedTuple):
    """One table of a pool, as a method saw it."""

    name: Hashable
    cells: KeyedCells  # of every row, in the columns that are modelled and not ignored
    labels: tuple[str, ...]  # of the columns that were scored, which leaves out identifiers
    method: Method
    release_rows: float
    steady_groups: tuple[int, ...]


@dataclass(eq=False)
class _Waiting:
    """The kept rows of a part that have not gone out yet."""

    part: Part
    key: Key  # The hashes depend on it.
    labels: tuple[str, ...]  # of the columns that the hashes cover
    positions: np.ndarray
    hashes: np.ndarray


class Recording:
    """One call's additions to a record."""

    def __init__(self, record: Record, run: Run, recipient: str | None) -> None:
        self._record, self._run, self._recipient = record, run, recipient
        self._first_row = run.asked
        self._first_digest = ""  # names the call
        self._units = 0  # The entities of a pool are numbered after those of the call's earlier pools.
        self._waiting: dict[Hashable, list[_Waiting]] = {}

    def resume(self, failed: Recording) -> None:
        """Takes over the kept rows of a failed call, which this one will hand out."""
        self._waiting = failed._waiting
        if failed._run is not self._run:
            self._run.parts += failed._run.parts

    def _digest(self, cells: KeyedCells) -> str:
        return pool_digest(cells, self._run.name, self._first_row)

    def offsets(self, pool: Pool, copies: Tensor) -> Tensor:
        """Where the noise of each distinct row begins within its first quantile. Its noise sign picks the half."""
        cells = pool.cells
        signs, channels = noise_signs(cells.key, self._digest(cells), len(copies), cells.device)
        signs *= self._run.signs.to(cells.device)[channels]
        return (pool.uniform(len(copies)) + (signs > 0)) / (2 * copies)

    def add(self, pool: Batch, tables: list[ScoredTable], kept: np.ndarray) -> None:
        """Records each scored table of a pool as one part. `kept` holds the numbers of the winners."""
        for table in tables:
            scored = table.cells.only(table.labels)
            digest = self._digest(scored)
            self._first_digest = self._first_digest or digest
            facts = Facts(
                table=str(table.name),
                recipient=self._recipient,
                method=table.method.name,
                settings=_settings(table.method),
                labels=list(scored.labels),
                pool=digest,
                call=self._first_digest,
                first_row=self._first_row,
                call_rows=self._run.size,
                release_rows=table.release_rows,
                version=table.method.version,
                entity=list(map(cell_text, pool.sequences)),
                polarity=table_polarity(self._run.polarity, has_steady_seeds=bool(table.steady_groups)),
                steady=table.steady_groups,
            )
            frame, owners = pool.frames[table.name], pool.owners[table.name]
            if pool.added:
                frame = frame.loc[:, [str(name) not in pool.added or name in pool.sequences for name in frame.columns]]
            rows = np.flatnonzero(np.isin(owners, kept))
            units = None if pool.entities is None and pool.is_flat else owners + self._units
            part = self._record.add(frame, rows, facts, units)
            self._run.parts.append(part)
            hashes = table.cells.row_hashes.cpu().numpy()[rows]
            waiting = _Waiting(part, table.cells.key, table.cells.labels, rows, hashes)
            self._waiting.setdefault(table.name, []).append(waiting)
        self._units += len(pool)

    def deliver(self, batch: Batch) -> None:
        """Notes that these finished entities go out, with their ids and added columns."""
        handed_out = []
        for name, waiting in self._waiting.items():
            if waiting and name in batch.frames:
                handed_out += _handed_out(batch.frames[name], waiting)
                waiting[:] = [each for each in waiting if len(each.positions)]
        if handed_out:
            deliver(self._record, handed_out)


def _handed_out(frame: pd.DataFrame, waiting: list[_Waiting]) -> list[HandedOut]:
    """Finds the rows of a finished table among the waiting ones, and takes them out of those.

    An adapter may have put the rows in another order and given them other ids, so they are known by their other cells.
    """
    hashed = [column for column in columns_of(frame) if column.label in waiting[0].labels]
    hashes = keyed(read_cells(frame, CPU, hashed or None), waiting[0].key).row_hashes.numpy()
    rows, is_exact = _paired(np.concatenate([each.hashes for each in waiting]), hashes)
    unhashed = frame.drop(columns=[column.name for column in hashed]) if is_exact else frame
    handed_out = []
    for each, its_rows in zip(waiting, np.split(rows, np.cumsum([len(w.hashes) for w in waiting])), strict=False):
        if (is_out := its_rows >= 0).any():
            cells = unhashed.take(its_rows[is_out]).reset_index(drop=True) if unhashed.shape[1] else None
            handed_out.append(HandedOut(each.part, each.positions[is_out], cells))
            each.positions, each.hashes = each.positions[~is_out], each.hashes[~is_out]
    return handed_out


def _paired(waiting: np.ndarray, finished: np.ndarray) -> tuple[np.ndarray, bool]:
    """For each waiting hash, the position of its finished row or -1; and whether every finished row had its hash there.

    Equal rows are paired in their order. So are any rows that the adapter has changed.
    """
    codes = pd.factorize(np.concatenate([waiting, finished]))[0]
    ours, theirs = (each + len(codes) * rank_in_stratum(each) for each in np.split(codes, [len(waiting)]))
    rows = pd.Index(theirs).get_indexer(ours)
    changed = np.flatnonzero(np.bincount(rows[rows >= 0], minlength=len(finished)) == 0)
    free = np.flatnonzero(rows < 0)[: len(changed)]
    rows[free] = changed[: len(free)]
    return rows, not len(changed)


def _settings(method: Any) -> dict[str, Any]:
    """A method's arguments as JSON holds them."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(cell_text, value))
        return value if isinstance(value, str) else int(value) if isinstance(value, int | np.integer) else float(value)

    return {each.name: plain(getattr(method, each.name)) for each in fields(method)}
