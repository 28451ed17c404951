"""Marks a table that was already generated."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ..errors import InputError, refusing_key_text
from ..files.reading import read_table, saved_index
from ..key import Key
from ..methods.method import Method
from ..support.arguments import ColumnNames
from ..support.devices import Device, permutation, resolve, sort_rows
from ..tables.batch import Batch
from ..tables.containers import unchunked
from ..tables.entities import Relationships
from ..tables.sets import read_whole
from .call import Call
from .config import MarkConfig
from .loop import Request, marked_batches
from .marker import Marker


@refusing_key_text
def select(
    candidates: Any,
    key: Key,
    *,
    method: Method | None = None,
    recipient: str | int | None = None,
    ignore: ColumnNames = (),
    stratify: ColumnNames = (),
    entity: ColumnNames = None,
    relationships: Relationships = None,
    release: str | None = None,
    record: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    device: Device = None,
) -> Any:
    """Keeps the marked share of rows that were already generated: half of them by default.

    Args:
        candidates: a table, the path of a file, or an array of sequences × steps × columns. With `relationships`, a
            dict of tables, a folder or a database.
        key: the secret that detection will need.
        method: `Layered()` unless given. Its `candidates` is the number of rows for each one that is kept.
        recipient: a name that `trace` can later find in the rows.
        ignore: columns to leave out of the score, because they will be dropped or replaced.
        stratify: columns whose values keep their shares: of 88 candidates with one value, exactly 44 are kept.
        entity: the column that names each row's sequence, which is then kept or dropped whole. With `relationships`,
            the root table.
        relationships: the foreign keys of related tables: SDV's metadata, or a list of (parent table, primary key,
            child table, foreign key).
        release: the name of this release, such as "2027-03". The rows are marked with `key.derive(release)`, and
            filed under that name in the record.
        record: a private folder in which to keep the candidates. With it, `detect` finds heavily edited copies.
        seed: makes the choice repeatable.
        device: where rows are scored.

    Returns:
        The kept rows, unedited, in their own container and order and with their index labels.

    Raises:
        TooLittleVariety: if the mark on the kept rows would not be found.

    Examples:
        >>> from rintaw_sampler import Key, select
        >>> from rintaw_sampler.demo import customers
        >>> len(select(customers(2_000), Key.generate()))
        1000
    """
    config = MarkConfig.of(
        method=method,
        device=device,
        ignore=ignore,
        stratify=stratify,
        entity=entity,
        relationships=relationships,
        recipient=recipient,
        release=release,
        record=record,
        seed=seed,
    )
    config.begin_record(key)
    marker = Marker(key, config)
    batch = _read(candidates, config)
    call, kept = choose_among(marker, batch)
    marked = batch.take(kept)
    call.deliver(marked, last=True)
    return marked.unwrap()


def choose_among(marker: Marker, candidates: Batch) -> tuple[Call, np.ndarray]:
    """The call that `select` makes, and the ascending numbers of the entities that it keeps, not yet checked."""
    ratio = marker.config.method.candidates
    request = Request(int(len(candidates) / ratio), ratio)
    if not request.count:
        what = "is empty" if not len(candidates) else f"has too few {'entities' if candidates.entities else 'rows'}"
        raise InputError(f"The table {what}: there is nothing to choose from.")
    call, table = Call(marker, request.count), candidates.tables[candidates.root]
    order = permutation(len(candidates), marker.random, resolve(marker.config.device, table))
    dealer = _Dealer(candidates, request.candidates_for(request.count), order)
    pools = marked_batches(dealer, request, call, marker.pool_rows(table.shape[1], table))
    kept = torch.cat([dealer.members[order.new_tensor(winners.kept)] for winners in pools])
    return call, sort_rows(kept).cpu().numpy()


def _read(candidates: Any, config: MarkConfig) -> Batch:
    if config.schema is not None:
        return Batch.read(read_whole(candidates), config.schema)
    if isinstance(candidates, str | os.PathLike):
        table = unchunked(read_table(candidates, exact=True))
        return Batch.read(table, added=saved_index(table))
    return Batch.read(unchunked(candidates))


class _Dealer:
    """Deals a batch out to the pools at random, so that a sorted table gives each pool the ranks of the whole."""

    def __init__(self, candidates: Batch, needed: int, order: torch.Tensor) -> None:
        self._candidates, self._needed = candidates, needed
        self._order, self._dealt = order, 0
        self.members = self._order[:0]  # of the latest pool

    @contextmanager
    def draw_pool(self, quota: np.ndarray) -> Iterator[tuple[Batch, np.ndarray]]:
        start, self._dealt = self._dealt, self._dealt + int(quota[0])
        stop = self._dealt if self._dealt < self._needed else None  # The last pool also takes the odd ones.
        self.members = sort_rows(self._order[start:stop].clone())
        is_whole = len(self.members) == len(self._candidates)
        pool = self._candidates if is_whole else self._candidates.take(self.members.cpu().numpy())
        yield pool, np.zeros(len(pool), np.int64)
