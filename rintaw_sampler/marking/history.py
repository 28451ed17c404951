"""What a marker remembers from one pool to the next: a sample of recent candidates, and the method fitted to it.

None of these rows is ever handed out. They only show what the generator's rows are like.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from torch import Tensor

from ..errors import TooLittleVariety
from ..format.identifiers import Summary, summaries
from ..format.keyed import KeyedCells
from ..format.ranks import Distributions, Ranks, ranks_of
from ..methods.layered import SEED_SURVEY
from ..methods.method import Method, Scorer, Survey
from ..methods.tournament import Pool
from ..methods.variety import RowVariety
from ..support.devices import CPU, moved
from ..support.torch_settings import own_settings
from ..tables.cells import joined

OWN_RANKS = 1024  # a smaller pool has rough ranks, so it is ranked among recent candidates
# A survey of 130·√rows candidates shows the dependence between columns that matters in a release of so many rows.
SURVEY_FACTOR, FEWEST_SURVEYED, MOST_SURVEYED = 130, 4096, 1 << 16
SURVEYED_CELLS = 3 << 19  # a wide table has so many triples that it can spare those of faint dependence
MOST_PARTS = 64  # of the recent candidates, before they are joined
GROWTH = 1.25  # a fit for later calls suits a release this much larger, so that it is not redone at each
FEW_REPEATS = 0.25  # copies of a row in the release, up to which columns that may be identifiers are not needed
TELLING_ROWS = 100  # in fewer, any column may happen never to repeat
ONLY_IDENTIFIERS = "Every column that is not ignored is an identifier, so nothing can carry a mark. Add columns."

Describes = Callable[[Summary], bool]


class History:
    """Scores pools that have the same columns, and refits the method as the release grows and its rows change."""

    def __init__(self, method: Method, channel_signs: Tensor) -> None:
        self._method, self._channel_signs = method, channel_signs
        self._recent: list[KeyedCells] = []
        self._unsurveyed = 0  # rows that have come since the last fit
        self._release_rows = 0.0
        self.survey: Survey | None = None
        self.scorer: Scorer
        self._distributions: Distributions

    def priorities(self, pool: Pool, release_rows: float, describes: Describes) -> Tensor:
        pool, ranks = self.ranked(pool, release_rows, describes)
        return self.scorer.priorities(pool, ranks)

    def ranked(self, pool: Pool, release_rows: float, describes: Describes) -> tuple[Pool, Ranks]:
        """Takes note of a pool, and gives its scored columns with their ranks, for `scorer`.

        `describes` tells which columns that look like identifiers may be scored if the others fall short.
        """
        wanted = _survey_rows(release_rows, len(pool.cells.columns))
        # The survey's first rows stand for it all, so a pool that could fill them is shuffled.
        sample = pool.cells if len(pool) < OWN_RANKS else pool.cells.take(pool.shuffled(len(pool))[:wanted])
        self._recent.insert(0, sample.to(CPU))
        del self._recent[self._parts_with(2 * wanted) :]
        self._unsurveyed += len(pool)
        if self.survey is None or self._is_stale(self.survey, release_rows, wanted):
            self.survey = self._refit(
                pool.cells, release_rows * (1 if self.survey is None else GROWTH), wanted, describes
            )
        elif len(self._recent) > MOST_PARTS:
            self._recent = [self._latest(wanted)]
        self._release_rows = release_rows
        pool = pool.only(self.survey.cells.labels)
        is_small = len(pool) < min(OWN_RANKS, len(self.survey.cells))
        return pool, ranks_of(pool.cells, self._distributions if is_small else None)

    def _is_stale(self, survey: Survey, release_rows: float, wanted: int) -> bool:
        """Whether the release has outgrown the fit, the survey could be twice as large, or a new call can renew it."""
        is_new_call = release_rows != self._release_rows  # the model may have changed since the last
        can_improve = is_new_call or len(survey.cells) <= wanted / 2
        return release_rows > survey.release_rows or (can_improve and self._unsurveyed >= len(survey.cells))

    def _parts_with(self, rows: int) -> int:
        """How many of the latest parts hold so many rows."""
        return bisect_left([*accumulate(map(len, self._recent))], rows) + 1

    def _latest(self, wanted: int) -> KeyedCells:
        return joined(self._recent[: self._parts_with(wanted)]).take(slice(wanted))

    def _refit(self, pool: KeyedCells, release_rows: float, wanted: int, describes: Describes) -> Survey:
        cells = self._latest(wanted)
        self._recent, self._unsurveyed = [cells], 0
        cells = cells.only(self._scored_labels(max(pool, cells, key=len), cells, release_rows, describes))
        survey = Survey(cells, Distributions(cells), self._channel_signs, release_rows)
        # Fitting is thousands of small operations, which suit the CPU whatever device the pools are on.
        with own_settings(0):
            scorer = self._method.fit(survey, None if self.survey is None else self.scorer)
        fitted = scorer, survey.distributions
        self.scorer, self._distributions = fitted if pool.device == CPU else moved(fitted, pool.device)
        return survey

    def _scored_labels(
        self, largest: KeyedCells, survey: KeyedCells, release_rows: float, describes: Describes
    ) -> set[str]:
        """All the columns but identifiers. Those that may be something else count if the others have little variety."""
        columns = summaries(largest)
        labels = {each.column.label for each in columns if not each.is_identifier}
        if self._method.required_columns:
            return set(survey.labels)
        doubtful = {each.column.label for each in columns if each.is_identifier and describes(each)}
        if doubtful and not (labels and RowVariety(survey.only(labels)).rare_chance * release_rows <= FEW_REPEATS):
            labels |= doubtful
        if not labels and len(largest) >= TELLING_ROWS:
            raise TooLittleVariety(ONLY_IDENTIFIERS)
        return labels or set(survey.labels)


def _survey_rows(release_rows: float, columns: int) -> int:
    root = math.sqrt(release_rows)
    wanted = max(min(SURVEY_FACTOR * root, SURVEYED_CELLS / columns), SEED_SURVEY * root, FEWEST_SURVEYED)
    return min(round(wanted), MOST_SURVEYED)
