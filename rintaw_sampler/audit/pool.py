"""The model's rows: drawn once, and dealt afresh for every trial."""

import copy
import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..errors import GeneratorError, InputError, TooLittleVariety
from ..format.cells import canonical
from ..key import Key
from ..marking.select import select
from ..sampling.adapter import adapter_for
from ..sampling.replies import Replies
from ..sampling.sampler import WatermarkedSampler
from ..sampling.settings import Settings
from ..sampling.stock import Stock
from ..sampling.stream import Stream
from ..sampling.supply import CALL_ROWS, RanDry, Supply
from ..support.devices import resolve
from ..tables.containers import as_frame
from .edits import editable

FEWEST_ROWS = 500  # their candidates just fill the sampler's smallest pool
ATTEMPTS = 3  # pools in a row that are too alike to mark, before the model is refused


class Pool:
    """Enough unmarked rows for `rows` marked ones, and twice as many plain ones to hold them against.

    The model draws under a private seed, so its own random state stays as it was, and makes no keys or personal data.
    """

    def __init__(self, model: object, key: Key, rows: int, settings: Settings, random: np.random.Generator) -> None:
        if isinstance(getattr(model, "__self__", model), WatermarkedSampler):
            raise InputError("An audit needs unmarked rows. Give it the model itself, as in audit(model, key).")
        adapter = copy.copy(adapter_for(model))
        stream = Stream(adapter, settings, key)
        self.key, self.method, self.random, self._device = key, stream.marker.method, random, settings.device
        self.name = str(getattr(adapter.model, "__name__", type(adapter.model).__name__))
        self.refusals = 0

        drawn = self._draw(stream, rows)
        self.rows = min(rows, int(len(drawn) / (self.method.candidates + 2)))
        added = [str(name) for name in adapter.added_columns()]
        kept = self._scored(drawn, [name for name in settings.ignore if str(name) not in added])
        self.table = editable(drawn.iloc[:, kept])
        self.left_out = (*added, *map(str, drawn.columns.delete(kept)))

    def _draw(self, stream: Stream, rows: int) -> pd.DataFrame:
        wanted, least = (math.ceil(n * (self.method.candidates + 2)) for n in (rows, FEWEST_ROWS))
        stock = Stock(self.random)
        supply = Supply(
            lambda n: stream.call(stream.adapter.draw, n), Replies(stream.settings.ignore), stock, CALL_ROWS
        )
        try:
            supply.fill(wanted, lambda _: None)
        except RanDry:
            if len(stock) < least:
                raise GeneratorError(
                    f"The model ran dry after {len(stock):,} rows. An audit needs {least:,}."
                ) from None
        return as_frame(stream.scored(stock.remove(len(stock) if len(stock) < wanted else wanted)))

    def _scored(self, drawn: pd.DataFrame, ignore: list[Hashable]) -> list[int]:
        """The places of the columns that a sampler would score."""
        return sorted(column.place for column in canonical(drawn.head(1), self.key, resolve("cpu"), ignore).columns)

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
