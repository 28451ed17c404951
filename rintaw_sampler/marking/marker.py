"""Chooses the marked rows of each pool, for a sampler or for `select`."""

import math
import secrets
import sys
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..detection.detector import DEFAULT_ALPHA, Detector
from ..detection.recipients import Recipients
from ..detection.result import Detection
from ..errors import InputError
from ..files.sources import PathLike
from ..format.cells import Column
from ..format.identifiers import Summary
from ..format.keyed import KeyedCells, keyed
from ..format.signs import channel_signs, recipient_name
from ..key import Key, require_key
from ..methods.distortion import equivalent_rows
from ..methods.known import DEFAULT_METHOD
from ..methods.method import Method, Strength, require_method
from ..methods.tournament import LARGE_POOL, Pool
from ..record.folder import Record
from ..support.arguments import ColumnNames, column_list
from ..support.devices import CPU, Device, resolve
from ..support.torch_settings import own_settings
from ..tables.cells import read_cells
from ..tables.columns import columns_of, matching
from ..tables.containers import take
from .check import FEWEST_ROWS, SMALL_CALL_ROWS, Check, SmallCalls, is_found
from .history import History
from .pools import SMALLEST_POOL_LIMIT, halves, pool_limit
from .recording import Recording
from .strata import Apportioner

PROSE_WORDS = 3  # text of so many words describes its row, even if it never repeats

Table: TypeAlias = pd.DataFrame | Tensor


class Marker:
    """Holds the key, the method, the random state and the statistics of a release. The arguments are a sampler's."""

    _sequences: tuple[Hashable, ...] = ()  # the columns that name them

    def __init__(
        self,
        key: Key,
        *,
        method: Method | None = None,
        device: Device = None,
        ignore: ColumnNames = (),
        stratify: ColumnNames = (),
        recipient: str | int | None = None,
        seed: int | None = None,
        record: PathLike | None = None,
    ) -> None:
        if seed is not None and (isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed < 2**63):
            raise InputError("seed must be a whole number from 0 to 2**63 - 1, or None.")
        self.key = require_key(key)
        self.method = DEFAULT_METHOD if method is None else require_method(method)
        self.device = None if device is None else resolve(device)
        self.ignore, self.stratify = column_list(ignore), column_list(stratify)
        self.recipient = None if recipient is None else recipient_name(recipient)
        self.record = None if record is None else Record.begin(record, self.key.fingerprint)
        self._seed, self._most_rows = seed, sys.maxsize
        self.reset()

    def reset(self) -> None:
        """Begins a new release, from the start of the random seed."""
        self._random = np.random.default_rng(secrets.randbits(128) if self._seed is None else self._seed)
        self.given = 0  # rows so far
        self.forget_model()

    def forget_model(self) -> None:
        """Drops the statistics of the candidates, as after a refit. The count of rows given stays."""
        self._histories: dict[tuple[str, ...], History] = {}
        self._latest: History | None = None
        self._apportioner, self._small_calls = Apportioner(), SmallCalls()
        self._scores_ignored: bool | None = None

    @property
    def strength(self) -> Strength | None:
        """How strongly the last pool was marked, if the method has such a notion."""
        return None if self._latest is None else self._latest.scorer.strength

    @property
    def reference(self) -> KeyedCells | None:
        """Recent candidates. They were made without the key."""
        return None if self._latest is None or self._latest.survey is None else self._latest.survey.cells.distinct()

    def pool_rows(self, columns: int, table: object = None) -> int:
        """The most candidates that one pool should hold, on the device where such a table would be scored."""
        return min(self._most_rows, pool_limit(columns, resolve(self.device, table)))

    def shuffled(self, count: int, device: torch.device) -> Tensor:
        """A random order of `count` rows."""
        return torch.randperm(count, generator=self._generator(device), device=device)

    def call(self, rows: int, job: range | None = None) -> "Call":
        """Begins a call that will return so many rows. `job` numbers all the rows of a job that it is part of."""
        given, asked = (self.given, rows) if job is None else (job.start, len(job))
        release_rows = equivalent_rows(given, max(1, asked))
        facts = self.method, self.recipient, given, rows, release_rows
        recording = None if self.record is None else Recording(self.record, *facts)
        return Call(
            self, rows, release_rows, Check(self, rows, () if recording is None else recording.parts), recording
        )

    def detect(
        self,
        table: object,
        *,
        alpha: float = DEFAULT_ALPHA,
        recipients: Recipients | None = None,
        without: ColumnNames = (),
    ) -> Detection:
        """As `detect`, with recent candidates as the reference, and without the ignored columns or those named."""
        if recipients is None and self.recipient is not None:
            recipients = [self.recipient]
        record = None if self.record is None else self.record.path
        detector = Detector.of(self.key, record=record, recipients=recipients, alpha=alpha, method=self.method)
        detector = replace(
            detector, reference=self.reference, entity=self._sequences, device=self.device, requires_entity=False
        )
        return detector.detect(table, (*self.ignore, *column_list(without)))

    def _generator(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(int(self._random.integers(2**63)))

    def _choose(self, table: Table, places: np.ndarray, strata: np.ndarray | None, call: "Call") -> Tensor:
        device = resolve(self.device, table)
        if not places.any():
            return torch.zeros(0, dtype=torch.int64, device=device)
        strata = np.zeros(len(table), np.int64) if strata is None else strata
        if self.stratify:
            columns = columns_of(table)
            chosen = matching([column.name for column in columns], self.stratify, "stratify by")
            values = read_cells(table, device, [column for column in columns if column.name in chosen]).row_hashes
            strata, places = self._apportioner.split(values.cpu().numpy(), strata, places, self._random)
        return self._choose_within_memory(table, places, strata, call)

    def _choose_within_memory(self, table: Table, places: np.ndarray, strata: np.ndarray, call: "Call") -> Tensor:
        """Halves a pool that is far too large for its device, or for which memory runs out."""
        if places.sum() < 2 or len(table) <= SMALLEST_POOL_LIMIT:
            return self._tournament(table, places, strata, call)
        if len(table) <= 2 * self.pool_rows(table.shape[1], table):
            try:
                return self._tournament(table, places, strata, call)
            except torch.OutOfMemoryError:
                self._most_rows = max(SMALLEST_POOL_LIMIT, len(table) // 4)
        parts = [half for half in halves(strata, places, self._random) if half[1].any()]
        kept = [
            rows[self._choose_within_memory(take(table, rows), own, strata[rows], call).cpu().numpy()]
            for rows, own in parts
        ]
        return torch.from_numpy(self._random.permutation(np.hstack(kept))).to(resolve(self.device, table))

    def _tournament(self, table: Table, places: np.ndarray, strata: np.ndarray, call: "Call") -> Tensor:
        device, columns, keep = resolve(self.device, table), columns_of(table), int(places.sum())
        ignored = matching([column.name for column in columns], self.ignore)
        scored = [column for column in columns if column.name not in ignored]
        if not scored:
            raise InputError("Every column is ignored, so nothing is left to carry the mark.")

        def pool_of(some: list[Column]) -> Pool:
            cells = keyed(read_cells(table, device, some), self.key)
            codes = cells.codes.new_zeros(len(cells)) if len(places) == 1 else cells.codes.new_tensor(strata)
            counts = cells.codes.new_tensor(places)
            return Pool(
                cells,
                codes,
                counts,
                keep / len(table),
                call.rows if call.rows >= FEWEST_ROWS else SMALL_CALL_ROWS,
                self._generator(device),
                None if call.recording is None else call.recording.offsets,
            )

        pool = pool_of(scored)
        priorities = self._priorities(pool, table, call)
        kept, self._latest = pool.winners(priorities), self._histories[pool.cells.labels]
        if ignored and self._scores_ignored is None and keep >= FEWEST_ROWS:
            self._scores_ignored = self._ignored_columns_hide_mark(table, kept)
        if self._scores_ignored:  # the rows then carry two marks: one for each way that they may be released
            kept = pool.winners((priorities + self._priorities(pool_of(columns), table, call)) / math.sqrt(2))
        if call.recording is not None and (survey := self._latest.survey) is not None:
            call.recording.add(table, pool.cells.only(survey.cells.labels), kept)
        if call.rows < FEWEST_ROWS:
            self._small_calls.add(
                pool.cells.take(kept).to(CPU), self, call.recording.parts[-1:] if call.recording else ()
            )
        self.given += keep
        return kept

    def _priorities(self, pool: Pool, table: Table, call: "Call") -> Tensor:
        if pool.cells.labels not in self._histories:
            signs = channel_signs(self.key, self.recipient, CPU)
            self._histories = dict(list(self._histories.items())[-1:])  # bounds memory if the columns keep changing
            self._histories[pool.cells.labels] = History(self.method, signs)
        return self._histories[pool.cells.labels].priorities(pool, call.release_rows, partial(_describes, table))

    def _ignored_columns_hide_mark(self, table: Table, kept: Tensor) -> bool:
        """Whether the kept rows are found without the ignored columns, and missed if those stay in the file."""
        rows = table[kept[:2000]] if isinstance(table, Tensor) else table.take(kept[:2000].cpu().numpy())
        return is_found(rows, self, without=self.ignore, clearly=True) and not is_found(rows, self, clearly=True)


@dataclass(frozen=True, eq=False)
class Call:
    """One request for marked rows, which may take several pools."""

    marker: Marker
    rows: int
    release_rows: float  # the size of the release that its mark must suit
    check: Check
    recording: Recording | None

    def choose(self, table: Table, keep: int | np.ndarray, strata: np.ndarray | None = None) -> Tensor:
        """The positions of the rows to keep from one pool, in random order.

        With `strata`, a code from 0 for each row, `keep` has a count for each stratum, and rows compete within theirs.
        """
        # Much of a small pool's time goes on torch's own bookkeeping, of which inference mode skips a part.
        with own_settings(math.prod(table.shape)), torch.inference_mode() if len(table) < LARGE_POOL else nullcontext():
            return self.marker._choose(table, np.atleast_1d(keep), strata, self)

    def deliver(self, table: Table, *, last: bool) -> None:
        """Takes note of rows as the user will get them. Raises TooLittleVariety if the call's would not be found."""
        self.check.add(table, last=last)
        if self.recording is not None:
            self.recording.deliver()


def _describes(table: Table, column: Summary) -> bool:
    """Whether text that hardly repeats is a label of many values or prose, rather than an id."""
    if isinstance(table, Tensor) or not column.texts or column.named_as_id:
        return False
    words = table[column.column.name].head(64).dropna().map(lambda cell: len(str(cell).split()))
    return column.values < column.present or bool(words.median() >= PROSE_WORDS)
