"""Chooses the marked rows of a pool, and checks that they are found."""

import math
import secrets
import warnings
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..detection.detect import DEFAULT_ALPHA, Detection, detect_with
from ..errors import InputError, TooLittleVariety
from ..format.cells import Cells, canonical, column_names
from ..format.identifiers import without_identifiers
from ..format.signs import channel_signs, recipient_name
from ..key import Key, require_key
from ..methods.layered import Layered
from ..methods.method import Contest, Method, require_method
from ..support.arguments import ColumnNames, column_list
from ..support.devices import Device, resolve

MIN_POOL = 1024  # fewer candidates give rough ranks
POOL_ROWS = {"cpu": 1 << 17, "cuda": 1 << 21}
POOL_CELLS = {"cpu": 1 << 22, "cuda": 1 << 27}

FEW_ROWS = 100  # fewer marked rows than this may not be found on their own
CHECK_ROWS = 3000  # of those kept, this many are put to the detector
# Merit is about -ln(p), and grows in step with the rows. From FOUND_ROWS on, the default alpha must be met.
FOUND_MERIT, FOUND_ROWS = 9.0, 1000
COMFORTABLE_MERIT = 20.0  # below this, a harder mark is tried
JUDGED_ROWS = 256  # the evidence of fewer rows is mostly luck
FEWEST_DISTINCT = 64  # among a few thousand candidates


def warn_if_few(rows: int) -> None:
    if rows < FEW_ROWS:
        warnings.warn(f"Fewer than {FEW_ROWS} marked rows may be too few to detect on their own.", stacklevel=3)


class Marker:
    """Holds the key, the method and the random state from one pool to the next."""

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
    ) -> None:
        if seed is not None and (isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed < 2**63):
            raise InputError("seed must be a whole number from 0 to 2**63 - 1, or None.")
        self.key = require_key(key)
        self.method = Layered() if method is None else require_method(method)
        self._device = None if device is None else resolve(device)
        self._ignore = column_list(ignore)
        self._stratify = column_list(stratify)
        self._recipient = None if recipient is None else recipient_name(recipient)
        self._seed = seed
        self.reset()

    def reset(self) -> None:
        """Forgets the ranks that it has seen, and rewinds to the seed."""
        self._random = np.random.default_rng(secrets.randbits(128) if self._seed is None else self._seed)
        self._seen: Cells | None = None
        self.given = 0

    def forget_model(self) -> None:
        """Drops the statistics of the candidates, as after a refit. The count of rows given stays."""
        self._seen = None

    def call(self, rows: int, job: range | None = None) -> "Call":
        """Begins a call that will return so many rows. `job` numbers all the rows of a job that it is part of."""
        return Call(self)

    def pool_rows(self, columns: int) -> int:
        """The most candidates that one call of `choose` should be given."""
        kind = resolve(self._device).type
        return max(4 * MIN_POOL, min(POOL_ROWS[kind], POOL_CELLS[kind] // max(1, columns)))

    def shuffled(self, count: int, device: torch.device) -> Tensor:
        """A random order of `count` rows."""
        return torch.randperm(count, generator=self._generator(device), device=device)

    def _generator(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(int(self._random.integers(2**63)))

    def choose(self, table: pd.DataFrame | Tensor, keep: int | np.ndarray, groups: np.ndarray | None = None) -> Tensor:
        """The positions of the rows to keep, in random order.

        With `groups`, a code from 0 for each row, `keep` has a count for each group, and rows compete within theirs.
        """
        device = resolve(self._device, table)
        cells = canonical(table, self.key, device, self._ignore)
        places = torch.tensor(np.atleast_1d(keep), dtype=torch.int64, device=device)
        if not places.sum():
            return places[:0]
        codes = places.new_zeros(len(cells)) if groups is None else places.new_tensor(groups)
        random = self._generator(device)
        signs = channel_signs(self.key, self._recipient, device)
        if self._seen is None or len(cells) >= len(self._seen):
            self._seen = cells

        # Identifiers join the score only if the other columns cannot carry the mark.
        plain = without_identifiers(cells)
        for pool in [plain] if plain is cells else [plain, cells]:
            contest = Contest(pool, codes, places, signs, random)
            for priorities in self.method.priorities(contest, self.key):
                kept = contest.winners(priorities)
                merit = self._merit(contest, priorities, kept)
                if merit >= COMFORTABLE_MERIT:
                    return kept
            if merit >= FOUND_MERIT:
                return kept
        raise TooLittleVariety(
            f"The generator has too little variety to carry a mark: {len(cells.distinct()[0]):,} of {len(cells):,} "
            "rows are distinct, and those kept would not be detected. Add columns or finer values, ignore fewer "
            "columns, or draw more candidates, as with Layered(candidates=4)."
        )

    def _merit(self, contest: Contest, priorities: Tensor, kept: Tensor) -> float:
        """How surely the detector finds the kept rows or, if they are few, FOUND_ROWS like them."""
        pool = contest.pool
        spread = pool.words[:: 1 + len(pool) // (4 * MIN_POOL)]
        if len(torch.unique(spread)) < min(FEWEST_DISTINCT, len(pool) // 4):
            return -math.inf
        if len(kept) < JUDGED_ROWS:  # judge by the rows that could have been kept
            sizes = contest.groups.bincount(minlength=len(contest.places))
            kept = replace(contest, places=(sizes / self.method.candidates).long()).winners(priorities)
        if len(kept) < JUDGED_ROWS:  # variety alone must do
            return COMFORTABLE_MERIT
        reference = pool if self.method.needs_reference else None
        for rows in dict.fromkeys([min(len(kept), CHECK_ROWS), len(kept)]):
            reading = self.method.read(pool.take(kept[:rows]).distinct()[0], self.key, reference)
            merit = max(outcome.merit for test in reading.tests for outcome in test.outcomes())
            if (merit := merit * max(1, FOUND_ROWS / rows)) >= COMFORTABLE_MERIT:
                break
        return merit

    def detect(self, table: object, *, alpha: float = DEFAULT_ALPHA) -> Detection:
        """As `detect`, with the largest pool so far as the reference."""
        device = self._device if self._seen is None else self._seen.device
        return detect_with(table, self.key, self._seen, alpha, self.method, device, self._ignore)


class Call:
    """One request for marked rows, which may take several pools."""

    def __init__(self, marker: Marker) -> None:
        self._marker = marker

    def choose(self, table: pd.DataFrame | Tensor, keep: int | np.ndarray, strata: np.ndarray | None = None) -> Tensor:
        """The positions of the rows to keep from one pool, in random order."""
        kept = self._marker.choose(table, keep, strata)
        self._marker.given += len(kept)
        return kept

    def deliver(self, table: pd.DataFrame | Tensor, *, last: bool) -> None:
        """Takes note of rows as the user will get them, before they are handed out."""
        column_names(table)
