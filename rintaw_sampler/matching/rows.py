"""Probabilistic record linkage (Fellegi and Sunter, 1969) of a suspect table's rows to candidates, fitted by EM.

A row is either foreign, or an edited copy of one candidate. The E-step gives each candidate on a row's shortlist its
responsibility: the posterior probability that it is the row's source. The M-step learns from those what was done to
each column, and what share of the rows are copies.
"""

from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.special import expit, logit, softmax

from .bins import rank_gap
from .candidates import Candidates
from .columns import by_distribution, by_matches, by_name, by_position
from .foreign import Density
from .links import NOISE_COMPONENTS, Link, Pairing
from .nearest import nearest
from .suspect import Suspect
from .tree import Tree

# Each row keeps this many candidates. In `record_edits`, 64 take up to three times as long and find no more.
SHORTLIST = 16
# The search compares only this many columns, the most informative. The shortlist is then scored on all of them.
MAX_SEARCHED_COLUMNS = 32
# This many rows are searched at a time, which bounds memory.
BATCH_ROWS = 8192
# Each search during the fit compares about this many pairs of a row and a candidate. More learn better, but slower.
TRAINING_PAIRS = 2e8
# The fit takes at least this many rows however large the record is, or the links would learn too little.
MIN_TRAINING_ROWS = 192
# The fit searches at most this many times. Searches take most of the time.
MAX_SEARCHES = 5
# EM takes this many steps on each search's shortlists. More would fit the links to shortlists that are out of date.
EM_STEPS = 4
# The fit stops once a search raises the log likelihood ratio by less than this share of it.
TOLERANCE = 0.05
# Where copies are rare, foreign rows' chance matches would teach the links that cells are only roughly alike. So the
# links learn under prior odds that are raised to this power. Without it `record_checks locate` fails on some tables.
PRIOR_ODDS_EXPONENT = 4.0
# The matches that are then left are scaled up to count for this many rows, so that they outweigh the links' priors.
MIN_EFFECTIVE_MATCHES = 100.0
# The M-step skips pairs with less than this share of the largest responsibility, which are most of them.
MIN_RELATIVE_RESPONSIBILITY = 0.02
# Only matches with this share of the largest responsibility revise the pairings. Lower lets in more false ones.
MIN_REVISING_RESPONSIBILITY = 0.3
# The pairings are revised only if this many of those matches are expected to be true.
MIN_REVISING_MATCHES = 20.0
# From this mean log likelihood ratio the rows are clearly matched, and other models are not worth their time.
GOOD_FIT = 3.0
# The grid search takes this share of the rows to be copies, since among crowded candidates EM cannot tell.
ASSUMED_COPIED_SHARE = 0.9
# A column whose ranks are further than this from the record's, on average, may have been drowned by noise.
MAX_INTACT_RANK_GAP = 0.06
# It is worth a second fit to leave such columns out if less than this share of the columns is intact.
MIN_INTACT_SHARE = 0.7
# A column with the record's name is reported as matched unless this share of its cells is unrelated.
MAX_UNRELATED_IF_NAMED = 0.85
# Any other column must do better, since it was picked from many for its fit.
MAX_UNRELATED_IF_UNNAMED = 0.45
# A tree is used only if it finds this share of the matches that the full search is sure of.
MIN_TREE_RECALL = 0.99


@dataclass(frozen=True, eq=False)
class Matches:
    """For each suspect row, its likeliest candidates with the best first.

    A score is the log of how much likelier something makes the row than if its cells were independent.
    """

    codes: np.ndarray  # [links, suspect rows]: the rows' cells, as the links read them
    is_changed: np.ndarray  # [suspect rows]: whether a cell has more decimals than its recorded column
    rows: np.ndarray  # [suspect rows, shortlist]: distinct candidates
    scores: np.ndarray  # [suspect rows, shortlist]
    background: np.ndarray  # [suspect rows]: the score that all the candidates together would give a foreign row there

    @cached_property
    def runners_up(self) -> np.ndarray:
        """The score of all the candidates but the best."""
        scores: np.ndarray = np.logaddexp.reduce(self.scores[:, 1:], axis=1)
        return scores

    @cached_property
    def total(self) -> np.ndarray:
        """The score of all the candidates."""
        scores: np.ndarray = np.logaddexp(self.scores[:, 0], self.runners_up)
        return scores

    @cached_property
    def foreign(self) -> np.ndarray:
        """The score of the row's being foreign.

        Where the density has missed a crowd, the runners-up show it. A foreign row's best candidate would then score
        about as its second does.
        """
        second = self.scores[:, :2].min(1)
        scores: np.ndarray = np.maximum(self.background, np.logaddexp(self.runners_up, second))
        return scores


class Matcher:
    """Links between columns, fitted to a suspect table."""

    def __init__(self, suspect: Suspect, candidates: Candidates, pairings: list[Pairing]) -> None:
        self._suspect = suspect
        self._candidates = candidates
        self._codes = candidates.distinct.codes
        self._places = {label: place for place, label in enumerate(candidates.bins)}
        self._training = suspect.values[:, : max(int(TRAINING_PAIRS / len(self._codes)), MIN_TRAINING_ROWS)]
        self._links: list[Link] = []
        self._tree: Tree | None = None
        self._copied_shares = np.full(2, 0.5)  # the mixture weights of copies, among unchanged and changed rows
        self.fit = -np.inf  # the mean log likelihood ratio, against all the rows' being foreign
        self._fit(pairings)

    @property
    def pairings(self) -> list[Pairing]:
        """The pairings that the matched rows bear out."""
        named = {(each.place, each.label) for each in by_name(self._suspect, self._candidates)}

        def limit(pairing: Pairing) -> float:
            return MAX_UNRELATED_IF_NAMED if (pairing.place, pairing.label) in named else MAX_UNRELATED_IF_UNNAMED

        return [link.pairing for link in self._links if link.unrelated_share < limit(link.pairing)]

    def match(self, values: np.ndarray) -> Matches:
        """Matches rows that have the suspect's columns: [columns, rows]."""
        values = self._suspect.without_imputed(values)
        is_changed = np.any([link.theirs.is_finer(values[link.pairing.place]) for link in self._links], 0)
        codes = np.stack([link.codes(values[link.pairing.place], is_changed) for link in self._links])
        batches = [slice(start, start + BATCH_ROWS) for start in range(0, len(is_changed), BATCH_ROWS)]
        shortlists = np.concatenate([self._shortlists(codes[:, batch]) for batch in batches])
        densities = np.concatenate([self._density.scores(values[:, batch]) for batch in batches])
        return Matches(codes, is_changed, *self._ranked(codes, shortlists), densities + np.log(len(self._codes)))

    def totals(self, matches: Matches, counts: np.ndarray) -> np.ndarray:
        """The expected number of rows that come from each distinct candidate, if each row occurs `counts` times."""
        expected = _e_step(matches, self._prior_log_odds(matches)) * counts[:, None]
        return np.bincount(matches.rows.ravel(), expected.ravel(), len(self._codes))

    def certainty(self, matches: Matches) -> np.ndarray:
        """The log odds of each row's best match, against the row's being foreign or another candidate's."""
        foreign = matches.foreign - self._prior_log_odds(matches)
        certainty: np.ndarray = matches.scores[:, 0] - np.logaddexp(foreign, matches.runners_up)
        return certainty

    def with_tree(self, known: Matches) -> Matcher:
        """A copy that searches a k-d tree, if that finds the sure ones of these matches again, and otherwise itself."""
        tables = self._tables(known.codes)
        matcher = copy(self)
        matcher._tree = tree = Tree(tables, self._codes)
        is_found = (tree.nearest(tables, SHORTLIST) == known.rows[:, :1]).any(1)[self.certainty(known) > 0]
        return matcher if len(is_found) and is_found.mean() >= MIN_TREE_RECALL else self

    def grid_search(self) -> Matcher:
        """A copy that takes most rows to be copies, with the likeliest of a few sets of links.

        Among crowded candidates, shortlists hold too few true sources for EM to learn the noise, and it ends by calling
        most rows foreign. So one trial learns again with the share of copies fixed, and each of the others gives all
        the numbers the same noise. Together they take about as long as one search.
        """
        relearnt = self._with(deepcopy(self._links))
        relearnt._em(self._shortlisted, learns_shares=False)
        assumed = (self._with([link.assuming(each) for link in self._links]) for each in NOISE_COMPONENTS)
        trials = chain([relearnt], assumed)
        values = self._training[:, :: len(NOISE_COMPONENTS)]
        return max(trials, key=lambda trial: trial.match(values).total.mean())

    def _with(self, links: list[Link]) -> Matcher:
        matcher = copy(self)
        matcher._links = links
        matcher._copied_shares = np.full(2, ASSUMED_COPIED_SHARE)
        return matcher

    def _fit(self, pairings: list[Pairing]) -> None:
        """Searches, runs EM on the shortlists and revises the pairings, until that stops helping."""
        for _ in range(MAX_SEARCHES):
            self._link(pairings)
            self._shortlisted = matches = self._em(self.match(self._training), learns_shares=True)
            previous_fit, self.fit = self.fit, self._mean_log_likelihood_ratio(matches)
            if self.fit - previous_fit < TOLERANCE * abs(self.fit) + 1 / len(matches.rows):
                return
            revised = self._revised(pairings, matches)
            if not revised or (set(revised) == set(pairings) and self.fit > GOOD_FIT):
                return
            pairings = revised

    def _em(self, matches: Matches, *, learns_shares: bool) -> Matches:
        """Fits the model to these shortlists, and returns them as it then ranks them."""
        for _ in range(EM_STEPS):
            if learns_shares:
                self._update_shares(matches)
            self._update_links(matches)
            shortlists, scores = self._ranked(matches.codes, matches.rows)
            matches = replace(matches, rows=shortlists, scores=scores)
        return matches

    def _update_shares(self, matches: Matches) -> None:
        """The M-step for the share of copies, smoothed by Laplace's rule."""
        is_copy = _e_step(matches, self._prior_log_odds(matches)).sum(1)
        copies = np.bincount(matches.is_changed, is_copy, 2)
        self._copied_shares = (copies + 1) / (np.bincount(matches.is_changed, minlength=2) + 2)

    def _update_links(self, matches: Matches) -> None:
        """The M-step for each link's mixture."""
        log_odds = self._prior_log_odds(matches)
        responsibilities = _e_step(matches, np.minimum(log_odds, PRIOR_ODDS_EXPONENT * log_odds))
        shortfall = responsibilities.sum() / MIN_EFFECTIVE_MATCHES
        if 0 < shortfall < 1:
            responsibilities /= max(shortfall, responsibilities.max())  # No pair may count for more than one row.
        rows, places = np.nonzero(responsibilities > MIN_RELATIVE_RESPONSIBILITY * responsibilities.max())
        theirs = self._codes[matches.rows[rows, places]]
        for link, codes in zip(self._links, matches.codes, strict=True):
            link.m_step(codes[rows], theirs[:, self._places[link.pairing.label]], responsibilities[rows, places])

    def _prior_log_odds(self, matches: Matches) -> np.ndarray:
        """The log odds that each row is a copy, before its cells are compared."""
        log_odds: np.ndarray = logit(self._copied_shares)[matches.is_changed.astype(int)]
        return log_odds

    def _mean_log_likelihood_ratio(self, matches: Matches) -> float:
        shares = self._copied_shares[matches.is_changed.astype(int)]
        return float(np.logaddexp(matches.total - matches.foreign + np.log(shares), np.log1p(-shares)).mean())

    def _revised(self, pairings: list[Pairing], matches: Matches) -> list[Pairing]:
        best = _e_step(matches, self._prior_log_odds(matches))[:, 0]
        rows = np.argsort(-best, kind="stable")
        rows = rows[best[rows] > MIN_REVISING_RESPONSIBILITY * best.max()]
        if best[rows].sum() < MIN_REVISING_MATCHES:
            return pairings
        return by_matches(self._suspect, self._candidates, pairings, rows, matches.rows[rows, 0])

    def _link(self, pairings: list[Pairing]) -> None:
        """Links these columns. Links that were there keep what they have learnt."""
        known = {link.pairing: link for link in self._links}
        self._links = [
            known.get(each) or Link(each, self._suspect.column(each.place), self._candidates.bins[each.label])
            for each in pairings
        ]
        places = {each.place for each in pairings}
        if places != {each.place for each in known}:
            self._density = Density({place: self._suspect.bins[place] for place in sorted(places)}, self._training)

    def _shortlists(self, codes: np.ndarray) -> np.ndarray:
        """Each row's best candidates by the most informative recorded columns, in no order."""
        tables = self._tables(codes)
        if self._tree is not None:
            return self._tree.nearest(tables, SHORTLIST)
        columns = list(tables)[:MAX_SEARCHED_COLUMNS]
        return nearest([tables[place] for place in columns], self._codes, columns, SHORTLIST)

    def _tables(self, codes: np.ndarray) -> dict[int, np.ndarray]:
        """Each row's score for each bin, by the recorded column's place. The most informative columns come first."""
        tables: dict[int, np.ndarray] = {}  # Several one-hot columns may add to one recorded column's scores.
        for link, own in zip(self._links, codes, strict=True):
            place = self._places[link.pairing.label]
            tables[place] = tables.get(place, 0) + link.log_ratios[own]
        return dict(sorted(tables.items(), key=lambda pair: -pair[1].max(1).mean()))

    def _ranked(self, codes: np.ndarray, shortlists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shortlists with the best first, and their scores."""
        theirs = np.moveaxis(self._codes[shortlists], -1, 0).copy()  # [compared columns, suspect rows, shortlist]
        scores = np.zeros(shortlists.shape)
        for link, own in zip(self._links, codes, strict=True):
            scores += link.scores(own[:, None], theirs[self._places[link.pairing.label]])
        order = np.argsort(-scores, 1, kind="stable")
        return np.take_along_axis(shortlists, order, 1), np.take_along_axis(scores, order, 1)


def _e_step(matches: Matches, prior_log_odds: np.ndarray) -> np.ndarray:
    """The responsibilities: [suspect rows, shortlist]. The rest of a row's probability is that it is foreign."""
    is_copy = expit(matches.total - matches.foreign + prior_log_odds)
    responsibilities: np.ndarray = softmax(matches.scores, axis=1) * is_copy[:, None]
    return responsibilities


def matchers(suspect: Suspect, candidates: Candidates) -> list[Matcher]:
    """The first model that clearly fits, or else the best that EM found and a grid search from each start."""
    tried: dict[frozenset[Pairing], Matcher] = {}
    for pairings in initial_pairings(suspect, candidates):
        if pairings and frozenset(pairings) not in tried:
            tried[frozenset(pairings)] = matcher = Matcher(suspect, candidates, pairings)
            if matcher.fit > GOOD_FIT:
                return [matcher]
    # Columns that all look alike, as those of an embedding do, can be told apart only by their places.
    if not by_name(suspect, candidates) and (pairings := by_position(suspect, candidates)):
        matcher = Matcher(suspect, candidates, pairings)
        if matcher.fit > GOOD_FIT:
            return [matcher]
        if matcher.fit > max([0, *(each.fit for each in tried.values())]):
            tried[frozenset(pairings)] = matcher
    fitted = sorted(tried.values(), key=lambda matcher: -matcher.fit)
    return fitted[:1] + [matcher.grid_search() for matcher in fitted]


def initial_pairings(suspect: Suspect, candidates: Candidates) -> Iterator[list[Pairing]]:
    """Ways to pair the columns from which EM can start, the likeliest first."""
    named = by_name(suspect, candidates)
    yield by_distribution(suspect, candidates, named)

    # Names such as `0` mislead once columns have moved.
    if named and not suspect.stated and all(suspect.cells.labels[each.place][-1:].isdigit() for each in named):
        yield by_distribution(suspect, candidates, [])

    # Columns that noise has drowned would drown the others too. Matched rows bring back any that are of use.
    intact = [
        each
        for each in named
        if each.flagged is not None
        or each.is_stated
        or each.alphabetical
        or rank_gap(suspect.bins[each.place], candidates.bins[each.label]) < MAX_INTACT_RANK_GAP
    ]
    if len(intact) < MIN_INTACT_SHARE * len(named):
        yield intact
