"""Adds a call's pools to the record, before any of their rows is handed out."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ..format.keyed import KeyedCells
from ..format.noise_signs import noise_signs, pool_digest
from ..format.signs import channel_signs
from ..format.values import cell_text
from ..methods.method import Method
from ..methods.tournament import Pool
from ..record.folder import Facts, Part, Record
from ..record.released import HandedOut, deliver, kept_flags
from ..tables.containers import as_frame


@dataclass(frozen=True, eq=False)
class Recording:
    """One call's additions to a record."""

    record: Record
    method: Method
    recipient: str | None
    first_row: int
    call_rows: int
    release_rows: float
    parts: list[Part] = field(default_factory=list)  # so far
    delivered: list[Part] = field(default_factory=list)

    def deliver(self) -> None:
        """Notes that the kept rows of the pools so far are handed out."""
        new = self.parts[len(self.delivered) :]
        deliver(self.record, [HandedOut(part, np.flatnonzero(kept_flags(part))) for part in new])
        self.delivered.extend(new)

    def offsets(self, pool: Pool, copies: Tensor) -> Tensor:
        """Where the noise of each distinct row begins within its first quantile. Its noise sign picks the half."""
        cells = pool.cells
        signs, channels = noise_signs(cells.key, pool_digest(cells, self.first_row), len(copies), cells.device)
        signs *= channel_signs(cells.key, self.recipient, cells.device)[channels]
        return (pool.uniform(len(copies)) + (signs > 0)) / (2 * copies)

    def add(
        self,
        candidates: pd.DataFrame | Tensor,
        scored: KeyedCells,
        kept: Tensor,
        *,
        table: str = "",
        units: np.ndarray | None = None,
    ) -> None:
        """Records a pool whole. `scored` holds the columns that the method saw, and `kept` the winners' positions."""
        digest = pool_digest(scored, self.first_row)
        facts = Facts(
            table=table,
            recipient=self.recipient,
            method=self.method.name,
            settings=_settings(self.method),
            labels=list(scored.labels),
            pool=digest,
            call=self.parts[0].facts.call if self.parts else digest,
            first_row=self.first_row,
            call_rows=self.call_rows,
            release_rows=self.release_rows,
            version=self.method.version,
        )
        self.parts.append(self.record.add(as_frame(candidates), kept.cpu().numpy(), facts, units))


def _settings(method: Any) -> dict[str, Any]:
    """The method's arguments as JSON holds them."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(cell_text, value))
        return value if isinstance(value, str) else int(value) if isinstance(value, int | np.integer) else float(value)

    return {each.name: plain(getattr(method, each.name)) for each in fields(method)}
