"""The priorities and winners of a pool whose entities are single rows. The method ranks them against each other."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from ..format.cells import Column
from ..methods.tournament import Pool
from ..tables.batch import Batch
from .marker import Marker
from .recording import ScoredTable
from .run import Run


@dataclass(eq=False)
class RowTournament:
    """`strata` has a code from 0 for each entity, and `places` a count for each stratum."""

    marker: Marker
    run: Run
    batch: Batch
    strata: np.ndarray
    places: np.ndarray
    noise_offsets: Callable[[Pool, Tensor], Tensor] | None
    _pool: Pool = field(init=False)

    def priorities(self, columns: Mapping[Hashable, list[Column]]) -> tuple[Tensor, list[ScoredTable]]:
        """Each row's priority by these columns, and the table as it was scored."""
        marker, method, name = self.marker, self.marker.config.method, self.batch.root
        table = self.batch.tables[name]
        history = marker.history(name, columns[name], method)
        # A record tells its rows apart by all their columns.
        cells = marker.cells(table, history.needed(columns[name], self.run) if marker.record is None else columns[name])
        if len(self.places) == 1:
            strata = cells.codes.new_zeros(len(cells))
        else:
            strata = cells.codes.new_tensor(self.strata[self.batch.owners[name]])
        self._pool = Pool(
            cells,
            strata,
            places=cells.codes.new_tensor(self.places),
            kept_share=int(self.places.sum()) / len(cells),
            call_rows=self.run.size,
            random=marker.generator(cells.device),
            offsets=self.noise_offsets,
        )
        pool, ranks = history.ranked(self._pool, self.run, self.run.release_rows, table)
        marker.latest = history
        scored = ScoredTable(
            name, cells, pool.cells.labels, method, self.run.release_rows, history.scorer.steady_groups
        )
        return history.scorer.priorities(pool, ranks), [scored]

    def winners(self, priorities: Tensor) -> np.ndarray:
        """The numbers of the entities that are kept, in random order."""
        kept: np.ndarray = self.batch.owners[self.batch.root][self._pool.winners(priorities).cpu().numpy()]
        return kept
