"""All that matching finds out about one suspect table and one family of candidates."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..format.cells import Cells
from ..support.devices import CPU
from .assignment import MAX_COST
from .bins import values_of
from .candidates import Candidates
from .columns import by_distribution, by_name, label_text
from .joins import Join, Pairs, SharedColumns, named_pairs
from .rows import Matcher, Matches, matchers
from .suspect import Suspect
from .weights import Weights, weightings

# The search for a test compares about this many pairs of a row and a candidate, which takes a few seconds.
SEARCH_PAIRS = 1e9
# It takes at least this many rows however large the record is, since fewer would often miss an edited table's mark.
MIN_SEARCHED_ROWS = 1000
# Once this share of the rows equal a candidate, the rest add too little to be worth a search.
UNCHANGED_SHARE = 0.97
# Beside a search, this many rows that equal a candidate get a test of their own. Fewer could not reach significance.
MIN_EXACT_ROWS = 30
# In a scan, a table is worth a search if it has this share of the recorded columns. Lower misses less, but is slower.
MIN_PROMISING_SHARE = 0.4
# This many columns are enough for that, however wide the record is.
ENOUGH_PROMISING_COLUMNS = 8
# A column without its name counts for that if its pairing costs less than this, which unrelated columns seldom do.
MAX_PROMISING_COST = 0.12
# Any search is skipped unless this share of the narrower table's columns can be paired at all, or half as many surely.
# Higher rules out more unrelated tables, and more copies whose columns were both renamed and drowned in noise.
MIN_RELATED_SHARE = 0.5
# This many sure pairs are enough for a search, however wide the tables are.
ENOUGH_RELATED_COLUMNS = 4
# This stands in for the log odds of a row that equals a candidate. It is beyond any usual false discovery rate.
EXACT_LOG_ODDS = 10.0
# The kind of a row that equals a candidate. The others are 1 if they were visibly changed, and otherwise 0.
EXACT = 2


class BestMatches(NamedTuple):
    rows: np.ndarray  # each suspect row's likeliest candidate, or -1
    leads: np.ndarray  # the log odds of that against the row's being foreign
    kinds: np.ndarray  # see EXACT. Foreign rows may be common in one kind and not in another.


@dataclass(frozen=True, eq=False)
class Alignment:
    cells: Cells  # the suspect's distinct rows
    candidates: Candidates
    stated: Pairs = field(default_factory=dict)  # the columns that the user has paired
    unchanged: float = UNCHANGED_SHARE

    @cached_property
    def exact(self) -> np.ndarray:
        return self.identical(self.cells)

    def identical(self, cells: Cells) -> np.ndarray:
        """For each row, the distinct candidate that is the same in every scored column, or -1."""
        labels = self.candidates.facts.labels
        if not {*labels} <= {*cells.labels}:
            return np.full(len(cells), -1)
        known = self.candidates.distinct.hashes
        hashes = cells.only(labels).row_hashes.cpu().numpy()
        places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        return np.where(known[places] == hashes, places, -1)

    @property
    def is_promising(self) -> bool:
        """Whether enough columns have the record's names or surely its distributions. That is quick to tell."""
        needed = min(ENOUGH_PROMISING_COLUMNS, MIN_PROMISING_SHARE * len(self.candidates.bins))
        return self._paired_columns(MAX_PROMISING_COST) >= needed

    @property
    def is_unrelated(self) -> bool:
        """Whether so few columns resemble the record's that the candidates need not even be read."""
        if self.stated or len(by_name(self.suspect, self.candidates)) > 1:
            return False
        width = min(len(self.suspect.bins), len(self.candidates.bins))
        if self._paired_columns(MAX_COST) >= MIN_RELATED_SHARE * width:
            return False
        return self._paired_columns(MAX_PROMISING_COST) < min(ENOUGH_RELATED_COLUMNS, MIN_RELATED_SHARE * width / 2)

    def _paired_columns(self, max_cost: float) -> float:
        """How many recorded columns are there by name, or by a distribution that is this close."""
        paired = by_distribution(self.suspect, self.candidates, by_name(self.suspect, self.candidates), max_cost)
        varied = {each.label for each in paired if len(self.suspect.bins[each.place]) > 2}
        flagged = {each.label for each in paired} - varied  # any two flags of like shares look the same
        return len(varied) + len(flagged) / 2

    @cached_property
    def _matchers(self) -> list[Matcher]:
        return [] if (self.exact >= 0).mean() >= self.unchanged else matchers(self.suspect, self.candidates)

    @property
    def matcher(self) -> Matcher | None:
        return next(iter(self._matchers), None)

    @cached_property
    def suspect(self) -> Suspect:
        return Suspect(self.cells.to(CPU), self.stated)

    @cached_property
    def _matches(self) -> list[Matches]:
        """For each matcher, those of as many of the first rows as can be searched in a few seconds."""
        if not self._matchers:
            return []
        searched = max(int(SEARCH_PAIRS / len(self.candidates.distinct.first)), MIN_SEARCHED_ROWS)
        return [matcher.match(self.suspect.values[:, :searched]) for matcher in self._matchers]

    @property
    def best_matches(self) -> BestMatches:
        """For the rows that are unchanged, and the first of the others."""
        return self._best(self.exact, next(iter(self._matches), None), np.arange(len(self.cells)))

    def best_matches_of(self, cells: Cells) -> BestMatches:
        """For every one of some rows that have the suspect's columns."""
        changed = np.flatnonzero((exact := self.identical(cells)) < 0)
        if self.matcher is None or not len(changed):
            return self._best(exact, None, changed)
        is_large = len(changed) * len(self.candidates.distinct.first) > SEARCH_PAIRS
        matcher = self._matcher_for_many if is_large else self.matcher
        return self._best(exact, matcher.match(values_of(cells)[:, changed]), changed)

    @cached_property
    def _matcher_for_many(self) -> Matcher:
        return self._matchers[0].with_tree(self._matches[0])

    def _best(self, exact: np.ndarray, near: Matches | None, searched: np.ndarray) -> BestMatches:
        rows, leads, kinds = np.full(len(exact), -1), np.full(len(exact), -np.inf), np.zeros(len(exact), int)
        if near is not None and self.matcher is not None:
            at = searched[: len(near.rows)]
            rows[at], leads[at], kinds[at] = near.rows[:, 0], self.matcher.certainty(near), near.is_changed
        rows[exact >= 0], leads[exact >= 0], kinds[exact >= 0] = exact[exact >= 0], EXACT_LOG_ODDS, EXACT
        return BestMatches(rows, leads, kinds)

    @property
    def _uses_exact_rows(self) -> bool:
        return bool((self.exact >= 0).sum() >= (1 if self.matcher is None else MIN_EXACT_ROWS))

    @cached_property
    def weightings(self) -> list[Weights]:
        """Weights from the rows that are unchanged, and from the nearest candidates of all."""
        counts, is_exact = self.cells.counts.cpu().numpy(), self.exact >= 0
        estimates = [
            matcher.totals(matches, counts[: len(matches.rows)])
            for matcher, matches in zip(self._matchers, self._matches, strict=True)
        ]
        if self._uses_exact_rows:
            estimates.insert(
                0, np.bincount(self.exact[is_exact], counts[is_exact], len(self.candidates.distinct.first))
            )
        # An estimate that expects less than one row in all has matched nothing.
        return [weights for totals in estimates if totals.sum() >= 1 for weights in weightings(self.candidates, totals)]

    def columns(self) -> dict[Hashable, str]:
        """For each suspect column that was matched, the recorded column, as `plan` or for a flag `plan = basic`."""
        names = {column.label: str(column.name) for column in self.candidates.survey.columns}
        pairs = []
        if self._uses_exact_rows:
            pairs = [(column, names[column.label]) for column in self.cells.columns if column.label in names]
        elif self.matcher is not None:
            for each in self.matcher.pairings:
                flag = "" if each.flagged is None else f" = {label_text(self.candidates, each.label, each.flagged)}"
                pairs.append((self.cells.columns[each.place], names[each.label] + flag))
        return {column.name: recorded for column, recorded in sorted(pairs, key=lambda pair: pair[0].place)}


@dataclass(frozen=True, eq=False, kw_only=True)
class JoinAlignment(Alignment):
    """Matches only the rows that equal one candidate in some columns. That needs no model, and few columns."""

    base: Alignment  # the search of the same table and candidates, which makes a join needless if no row was changed
    uses_unscored: bool

    @cached_property
    def _joined(self) -> tuple[Pairs, np.ndarray]:
        """The columns that match most rows, and each row's candidate by those."""
        best: tuple[Pairs, np.ndarray] = {}, np.full(len(self.cells), -1)
        for pairs in self._choices():
            rows = Join(self.cells, pairs).sole_candidates(self.candidates)
            if (rows >= 0).sum() > (best[1] >= 0).sum():
                best = pairs, rows
            if (rows >= 0).mean() >= UNCHANGED_SHARE:
                break
        return best

    def _choices(self) -> list[Pairs]:
        shared = SharedColumns(self.cells, self.candidates, self.stated)
        if not self.uses_unscored:
            is_whole = shared.scored == {label: label for label in self.candidates.facts.labels}
            return [] if is_whole or not shared.scored else [shared.scored]
        if (self.base.exact >= 0).mean() >= UNCHANGED_SHARE or not shared.unscored:
            return []
        alone: list[Pairs] = [{own: theirs} for own, theirs in shared.unscored.items()]
        together = {**shared.scored, **shared.unscored}
        return alone if len(together) == 1 else [together, *alone]

    @cached_property
    def exact(self) -> np.ndarray:
        return self._joined[1]

    def identical(self, cells: Cells) -> np.ndarray:
        return Join(cells, self._joined[0]).sole_candidates(self.candidates)

    @property
    def is_promising(self) -> bool:
        return self._uses_exact_rows

    @cached_property
    def _matchers(self) -> list[Matcher]:
        return []

    @property
    def _uses_exact_rows(self) -> bool:
        return bool((self.exact >= 0).sum() >= MIN_EXACT_ROWS)

    def columns(self) -> dict[Hashable, str]:
        pairs, names = self._joined[0], self.candidates.names
        columns = sorted(self.cells.columns, key=lambda column: column.place)
        return {column.name: names[pairs[column.label]] for column in columns if column.label in pairs}


def aligned(cells: Cells, families: Sequence[Candidates], stated: Pairs | None = None) -> list[Alignment]:
    """The table beside each family that has most of its columns there by name, or else beside all.

    Each family gets a search, a join on the scored columns that the table has, and a join on the unscored ones.
    """
    stated = stated or {}

    def has_most_columns(family: Candidates) -> bool:
        labels = family.facts.labels
        return 2 * len({*labels} & {*named_pairs(cells, family, stated).values()}) > len(labels)

    searches = [Alignment(cells, family, stated) for family in [*filter(has_most_columns, families)] or families]
    return [search for search in searches if not search.is_unrelated] + [
        JoinAlignment(cells, search.candidates, stated, base=search, uses_unscored=uses_unscored)
        for search in searches
        for uses_unscored in (False, True)
    ]
