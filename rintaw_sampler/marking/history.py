"""What a marker remembers from one pool to the next: a sample of recent candidates, and the method fitted to it.

None of these rows is ever handed out. They only show what the generator's rows are like.
"""

from bisect import bisect_left
from collections import deque
from dataclasses import replace
from itertools import accumulate, islice

from torch import Tensor

from ..errors import TooLittleVariety
from ..format.cells import Column
from ..format.identifiers import Summary, summaries
from ..format.keyed import KeyedCells
from ..format.ranks import Distributions, Ranks, ranks_of
from ..methods.layered import survey_rows
from ..methods.method import Method, Scorer, Survey
from ..methods.tournament import Pool
from ..methods.variety import RowVariety
from ..support.devices import CPU, moved
from ..support.torch_settings import own_settings
from ..tables.batch import Table
from ..tables.cells import joined
from .run import Run

OWN_RANKS = 1024  # a smaller pool has rough ranks, so it is ranked among recent candidates
FEW_REPEATS = 0.25  # copies of a row in the release, up to which columns that may be identifiers are not needed
TELLING_ROWS = 100  # in fewer, any column may happen never to repeat
PROSE_WORDS = 3  # text of so many words describes its row, even if it never repeats
ONLY_IDENTIFIERS = "Every column that is not ignored is an identifier, so nothing can carry a mark. Add columns."


class History:
    """Scores pools that have the same columns, and fits the method anew for each run and as its rows change."""

    def __init__(self, method: Method) -> None:
        self._method = method
        self._recent: deque[KeyedCells] = deque()  # the latest first
        self._recent_rows = 0
        self._unsurveyed = 0  # rows that have come since the last fit
        self._run: Run | None = None
        self._is_full = False  # The survey has too many rows to be worth doubling.
        self.survey: Survey | None = None
        self.scorer: Scorer
        self._distributions: Distributions

    def ranked(self, pool: Pool, run: Run, release_rows: float, table: Table) -> tuple[Pool, Ranks]:
        """Takes note of a pool, and gives its scored columns with their ranks, for `scorer`.

        `table` is the one that the pool's cells were read from.
        """
        run.begin(pool.cells)
        self._unsurveyed += len(pool)
        survey = self._settled_survey(run) or self._updated_survey(pool, run, release_rows, table)
        pool = pool.only(survey.cells.labels)
        is_small = len(pool) < min(OWN_RANKS, len(survey.cells))
        return pool, ranks_of(pool.cells, self._distributions if is_small else None)

    def needed(self, columns: list[Column], run: Run) -> list[Column]:
        """The columns of the run's next pool that have to be read. Prose that is not scored is slow to read."""
        survey = self._settled_survey(run)
        scored = set() if survey is None else set(survey.cells.labels)
        return [column for column in columns if column.label in scored] or columns

    def _settled_survey(self, run: Run) -> Survey | None:
        """The survey, if it will serve for the rest of the run."""
        return self.survey if run is self._run and self._is_full and not run.is_shared else None

    def _updated_survey(self, pool: Pool, run: Run, release_rows: float, table: Table) -> Survey:
        """Keeps a sample of the pool, and fits the method anew if that is due."""
        wanted = survey_rows(release_rows, len(pool.cells.columns))
        # The survey's first rows stand for it all, so a pool that could fill them is shuffled.
        sample = pool.cells if len(pool) < OWN_RANKS else pool.cells.take(pool.shuffled(len(pool))[:wanted])
        self._recent.appendleft(sample.to(CPU))
        self._recent_rows += len(sample)
        while self._recent_rows - len(self._recent[-1]) >= 2 * wanted:
            self._recent_rows -= len(self._recent.pop())
        if self.survey is None or self._is_stale(self.survey, run, release_rows, wanted):
            cells = self._new_survey(pool.cells, release_rows, wanted, table)
            self.survey = self._fit(Survey(cells, Distributions(cells), run.signs, run.polarity, release_rows), pool)
        elif run.polarity != self.survey.polarity:
            self.survey = self._fit(replace(self.survey, polarity=run.polarity), pool)
        self._run, self._is_full = run, len(self.survey.cells) > wanted / 2
        return self.survey

    def _is_stale(self, survey: Survey, run: Run, release_rows: float, wanted: int) -> bool:
        """Whether the fit was for a run of another size, or enough new rows have come to renew or double the survey."""
        if run is not self._run and release_rows != survey.release_rows:
            return True
        may_have_changed = run is not self._run or run.is_shared  # The user may change a model between two calls.
        return (may_have_changed or len(survey.cells) <= wanted / 2) and self._unsurveyed >= len(survey.cells)

    def _latest(self, wanted: int) -> KeyedCells:
        parts = bisect_left([*accumulate(map(len, self._recent))], wanted) + 1
        return joined([*islice(self._recent, parts)]).take(slice(wanted))

    def _new_survey(self, pool: KeyedCells, release_rows: float, wanted: int, table: Table) -> KeyedCells:
        cells = self._latest(wanted)
        self._recent, self._recent_rows, self._unsurveyed = deque([cells]), len(cells), 0
        return cells.only(self._scored_labels(max(pool, cells, key=len), cells, release_rows, table))

    def _fit(self, survey: Survey, pool: Pool) -> Survey:
        # Fitting is thousands of small operations, which suit the CPU whatever device the pools are on.
        with own_settings(0):
            scorer = self._method.fit(survey, None if self.survey is None else self.scorer)
        fitted, device = (scorer, survey.distributions), pool.cells.device
        self.scorer, self._distributions = fitted if device == CPU else moved(fitted, device)
        return survey

    def _scored_labels(self, largest: KeyedCells, survey: KeyedCells, release_rows: float, table: Table) -> set[str]:
        """All the columns but identifiers. Those that may be something else count if the others have little variety."""
        columns = summaries(largest)
        labels = {each.column.label for each in columns if not each.is_identifier}
        if self._method.required_columns:
            return set(survey.labels)
        doubtful = {each.column.label for each in columns if each.is_identifier and _describes_its_row(table, each)}
        if doubtful and not (labels and RowVariety(survey.only(labels)).rare_chance * release_rows <= FEW_REPEATS):
            labels |= doubtful
        if not labels and len(largest) >= TELLING_ROWS:
            raise TooLittleVariety(ONLY_IDENTIFIERS)
        return labels or set(survey.labels)


def _describes_its_row(table: Table, column: Summary) -> bool:
    """Whether text that hardly repeats is a label of many values or prose, rather than an id."""
    if isinstance(table, Tensor) or not column.texts or column.named_as_id:
        return False
    words = table[column.column.name].head(TELLING_ROWS).dropna().map(lambda cell: len(str(cell).split()))
    return column.values < column.present or bool(words.median() >= PROSE_WORDS)
