"""The model's rows: drawn once, and dealt afresh for every trial."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..errors import InputError, TooLittleVariety
from ..key import Key
from ..marking.marker import Marker
from ..marking.select import select
from ..methods.method import Method
from ..sampling.candidates import draw_plain
from ..sampling.sampler import WatermarkedSampler
from ..support.arguments import ColumnNames, column_list
from ..support.devices import Device
from ..tables.columns import column_names, matching
from .edits import editable

FEWEST_ROWS = 500  # their candidates just fill the sampler's smallest pool
ATTEMPTS = 3  # pools in a row that are too alike to mark, before the model is refused


class Pool:
    """Enough unmarked rows for `rows` marked ones, and twice as many plain ones to hold them against.

    The model draws under a private seed, so its own random state stays as it was, and makes no keys or personal data.
    """

    def __init__(
        self,
        model: object,
        key: Key,
        rows: int,
        random: np.random.Generator,
        *,
        method: Method | None = None,
        device: Device = None,
        ignore: ColumnNames = (),
    ) -> None:
        if isinstance(getattr(model, "__self__", model), WatermarkedSampler):
            raise InputError("An audit needs unmarked rows. Give it the model itself, as in audit(model, key).")
        self.key, self.random, self._device = key, random, device
        self.method = Marker(key, method=method, device=device).method
        self.refusals = 0

        ignore = column_list(ignore)
        wanted, least = (math.ceil(n * (self.method.candidates + 2)) for n in (rows, FEWEST_ROWS))
        plain = draw_plain(model, wanted, seed=int(random.integers(2**63)), ignore=ignore, at_least=least)
        self.name, drawn = plain.name, plain.table
        self.rows = min(rows, int(len(drawn) / (self.method.candidates + 2)))
        kept = self._scored(drawn, [name for name in ignore if str(name) not in plain.added])
        self.table = editable(drawn.iloc[:, kept])
        self.left_out = (*plain.added, *map(str, drawn.columns.delete(kept)))

    def _scored(self, drawn: pd.DataFrame, ignore: list[Hashable]) -> list[int]:
        """The places of the columns that a sampler would score."""
        ignored = matching(column_names(drawn), ignore)
        return [place for place, name in enumerate(drawn.columns) if name not in ignored]

    def deal(self, rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """So many marked rows, and up to twice as many plain rows that were not among their candidates."""
        candidates = math.ceil(rows * self.method.candidates)
        allowed = self.refusals + ATTEMPTS
        while True:
            order, seed = self.random.permutation(len(self.table)), int(self.random.integers(2**63))
            pool, plain = self.table.iloc[order[:candidates]], self.table.iloc[order[candidates:][: 2 * rows]]
            try:
                return select(pool, self.key, method=self.method, seed=seed, device=self._device), plain
            except TooLittleVariety:
                self.refusals += 1
                if self.refusals == allowed:
                    raise
