"""The model's rows: drawn once, and dealt afresh for every trial."""

import math

import numpy as np
import pandas as pd

from ..errors import InputError, TooLittleVariety
from ..key import Key
from ..marking.call import Call
from ..marking.config import MarkConfig
from ..marking.marker import Marker
from ..marking.select import select
from ..methods.method import Method, Strength
from ..sampling.candidates import draw_plain
from ..support.arguments import ColumnNames, column_list
from ..support.devices import Device
from ..tables.batch import Batch
from ..tables.columns import column_names, matching
from .edits import editable

FEWEST_ROWS = 500  # with fewer, the tests of fidelity see too little


class Deck:
    """Enough unmarked rows for the release, and for `rows` marked ones with twice as many plain ones beside them.

    The model draws under a private seed, so its own random state stays as it was, and makes no keys or personal data.
    """

    def __init__(
        self,
        model: object,
        key: Key,
        rows: int,
        release: int,
        random: np.random.Generator,
        *,
        method: Method | None = None,
        device: Device = None,
        ignore: ColumnNames = (),
        recipient: str | int | None = None,
    ) -> None:
        self.key, self.random, self._device, self._recipient = key, random, device, recipient
        self.method = Marker(key, MarkConfig.of(method=method, device=device, recipient=recipient)).config.method
        self.refusals: list[TooLittleVariety] = []

        ignore, candidates = column_list(ignore), self.method.candidates
        wanted = math.ceil(max(rows * (candidates + 2), release * candidates))
        least = math.ceil(FEWEST_ROWS * (candidates + 2))
        plain = draw_plain(model, wanted, seed=self._seed(), ignore=ignore, at_least=least)
        self.name, drawn = plain.name, plain.table
        self.rows = min(rows, int(len(drawn) / (candidates + 2)))
        self.release = min(release, int(len(drawn) / candidates))

        names = column_names(drawn)
        ignored = matching(names, [name for name in ignore if str(name) not in plain.added])
        if len(ignored) == len(names):
            raise InputError("Every column is ignored, so nothing is left to carry the mark.")
        self.table = editable(drawn.loc[:, [name not in ignored for name in names]])
        self.left_out = (*plain.added, *(str(name) for name in names if name in ignored))

    def candidates(self, rows: int) -> pd.DataFrame:
        """The first rows, as many as compete for so many places."""
        return self.table.head(math.ceil(rows * self.method.candidates))

    def deal(self, rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """So many marked rows, and up to twice as many plain rows that were not among their candidates."""
        count, order = len(self.candidates(rows)), self.random.permutation(len(self.table))
        marked, refusal = self.mark(self.table.iloc[order[:count]])
        self.refusals += [refusal] if refusal else []
        return marked, self.table.iloc[order[count:][: 2 * rows]]

    def mark(self, candidates: pd.DataFrame) -> tuple[pd.DataFrame, TooLittleVariety | None]:
        """The rows that `select` keeps. If it refuses them: those that it would have kept, and its error."""
        try:
            return select(
                candidates,
                self.key,
                method=self.method,
                recipient=self._recipient,
                seed=self._seed(),
                device=self._device,
            ), None
        except TooLittleVariety as refusal:
            return self.mark_unchecked(candidates)[0], refusal

    def mark_unchecked(self, candidates: pd.DataFrame) -> tuple[pd.DataFrame, Strength | None]:
        """The rows that are kept, whether or not they would be found, and the strength that was chosen for them."""
        config = MarkConfig.of(method=self.method, device=self._device, recipient=self._recipient, seed=self._seed())
        marker = Marker(self.key, config)
        keep = int(len(candidates) / self.method.candidates)
        kept = Call(marker, keep).choose(Batch(candidates), keep)
        return candidates.iloc[kept], marker.strength

    def _seed(self) -> int:
        return int(self.random.integers(2**63))
