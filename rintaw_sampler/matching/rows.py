"""Matches a suspect table's rows to candidates, and learns as it goes what was done to each column."""

from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from .candidates import Candidates
from .columns import by_distribution, by_matches, by_name, in_same_units
from .foreign import Density
from .links import NOISES, Link, Pairing
from .nearest import nearest, spread
from .suspect import Suspect

SHORTLIST = 16  # candidates kept for each row
LEARNING_PAIRS, FEWEST_LEARNT, MOST_LEARNT = 2e8, 192, 16_384  # rows × candidates in a search that only teaches
MOST_ROUNDS, STEPS = 5, 4  # searches, and steps of expectation-maximisation after each
MOST_SEARCHED = 32  # columns, the most telling first
SEARCH_ROWS = 8192  # at a time, which bounds memory
SPREAD_PAIRS = 3e8  # rows × candidates, up to which a row with many likely sources is shared among all the candidates
FIRST_ROWS, LEAST_SHARE = 700, 0.005  # that are taken to be ours at first, and the least share
# Among crowded candidates the share cannot be told, and the estimate runs low. So under the first of these, the rows
# are also weighed as if the second were ours.
LOW_SHARE, HIGH_SHARE = 0.7, 0.9
# Among so many candidates, shortlists may hold too few true sources to teach the noise, so each kind is also tried in
# turn, on so many pairs. Among more, that would take too long.
CROWDED, TRIAL_PAIRS = range(50_000, 1_000_000), 3e7
# Where few rows are ours, the foreign ones' chance matches would teach the links that cells are only roughly alike.
# So low odds are raised to this power first, and the matches that are left count for at least so many rows.
CAUTION, FEWEST_TAUGHT = 4, 100.0
# The mean log likelihood ratio past which other pairings are not worth a try, and within which two are both tested.
GOOD_FIT, CLOSE_FIT = 3.0, 0.2
# The share of unrelated cells past which a column is not said to match: if it has the same name, and if not.
USELESS, DOUBTFUL = 0.85, 0.45


@dataclass(frozen=True, eq=False)
class Matches:
    """For each suspect row, its likeliest candidates with the best first.

    A score is the log of how much likelier something makes the row than if its cells were independent.
    """

    values: np.ndarray  # [columns, suspect rows]: the rows' own cells
    codes: np.ndarray  # [links, suspect rows]: the same, as the links read them
    is_changed: np.ndarray  # [suspect rows]: whether a cell has more decimals than its recorded column
    rows: np.ndarray  # [suspect rows, shortlist]: distinct candidates
    scores: np.ndarray  # [suspect rows, shortlist]
    tails: np.ndarray  # [suspect rows]: the likelihood of all the other candidates, over that of the shortlist's last
    usual: np.ndarray  # [suspect rows]: the score that all the candidates together would give a foreign row there

    @cached_property
    def relative(self) -> np.ndarray:
        """Each candidate's likelihood over that of the best."""
        relative: np.ndarray = np.exp((self.scores - self.scores[:, :1]).clip(min=-200))
        return relative

    @cached_property
    def runners_up(self) -> np.ndarray:
        """The score of all the candidates but the best."""
        others = self.relative[:, 1:].sum(1) + self.tails * self.relative[:, -1]
        scores: np.ndarray = self.scores[:, 0] + np.log(others + 1e-300)
        return scores

    @cached_property
    def total(self) -> np.ndarray:
        """The score of all the candidates."""
        scores: np.ndarray = np.logaddexp(self.scores[:, 0], self.runners_up)
        return scores

    @cached_property
    def foreign(self) -> np.ndarray:
        """The score of the row's being foreign. Its runners-up show crowding that the density has missed."""
        scores: np.ndarray = np.maximum(self.usual, np.logaddexp(self.runners_up, self.scores[:, :2].min(1)))
        return scores

    @cached_property
    def leads(self) -> np.ndarray:
        """The log likelihood ratio of each row's coming from some candidate, against its being foreign."""
        leads: np.ndarray = self.total - self.foreign
        return leads

    def ours(self, shares: np.ndarray) -> np.ndarray:
        """The chance that each row comes from a candidate, if these shares of the unchanged and the changed rows do."""
        chances: np.ndarray = expit(self.leads + logit(shares)[self.is_changed * 1])
        return chances

    def chances(self, shares: np.ndarray) -> np.ndarray:
        """The same, divided among each row's shortlist."""
        chances: np.ndarray = self.relative * (self.ours(shares) / self.relative.sum(1))[:, None]
        return chances


class Matcher:
    """Links between columns, fitted to a suspect table."""

    def __init__(self, suspect: Suspect, candidates: Candidates, pairings: list[Pairing]) -> None:
        self._suspect, self._candidates, self._codes = suspect, candidates, candidates.distinct.codes
        self._places = {label: place for place, label in enumerate(candidates.bins)}
        self._links: list[Link] = []
        self._shares = np.zeros(2)  # of the unchanged and the changed rows that come from candidates
        self.fit = -np.inf  # the mean log likelihood ratio
        values = suspect.values[:, : int(np.clip(LEARNING_PAIRS / len(self._codes), FEWEST_LEARNT, MOST_LEARNT))]
        for _ in range(MOST_ROUNDS):
            self._pair(pairings, values)
            before, matches = self.fit, self._learn(self._search(values))
            chances = self._teaching(matches)[:, 0]
            likely = np.flatnonzero(chances > 0.3 * chances.max())
            revised = by_matches(suspect, candidates, pairings, (likely, matches.rows[likely, 0], chances[likely]))
            revised = [_settled(pairing, self._links) for pairing in revised]
            is_settled = set(revised) == set(pairings) and self.fit > GOOD_FIT
            if not revised or is_settled or self.fit < before + 0.05 * abs(self.fit) + 1 / values.shape[1]:
                break
            pairings = revised

    @property
    def pairings(self) -> list[Pairing]:
        """The pairings that the matched rows bear out."""
        named = {(each.place, each.label) for each in by_name(self._suspect, self._candidates)}
        pairs = ((link, (link.pairing.place, link.pairing.label) in named) for link in self._links)
        return [link.pairing for link, is_named in pairs if link.unrelated < (USELESS if is_named else DOUBTFUL)]

    def match(self, values: np.ndarray) -> Matches:
        """Matches rows that have the suspect's columns: [columns, rows]."""
        return self._search(np.where(values == self._suspect.fillers[:, None], np.nan, values))

    def totals(self, matches: Matches, counts: np.ndarray) -> Iterator[np.ndarray]:
        """Estimates of how many of the rows, each of which stands for so many, come from each distinct candidate."""
        yield self._totals(matches, counts)
        if self.fit >= GOOD_FIT:
            return
        if len(self._codes) in CROWDED and (assuming := self._with_likeliest_noise(matches)):
            yield assuming._totals(assuming._search(matches.values), counts)
        if matches.ours(self._shares).mean() < LOW_SHARE:
            bolder = self._bolder()
            yield bolder._totals(bolder._learn(bolder._learn(matches, HIGH_SHARE), HIGH_SHARE), counts)

    def _bolder(self) -> "Matcher":
        """A copy that takes nearly all the rows to be ours."""
        bolder = copy(self)
        bolder._links, bolder._shares = deepcopy(self._links), np.full(2, HIGH_SHARE)
        return bolder

    def _with_likeliest_noise(self, matches: Matches) -> "Matcher | None":
        """A copy that gives all the numbers the same noise, if that makes the rows likelier than what was learnt."""
        trial, values = self._bolder(), matches.values[:, : int(TRIAL_PAIRS / len(self._codes))]

        def assuming(noise: int) -> Matcher:
            for link in trial._links:
                link.assume(noise)
            return trial

        likelihoods = [assuming(noise)._search(values).total.mean() for noise in range(NOISES)]
        is_likelier = max(likelihoods) > matches.total[: values.shape[1]].mean()
        return assuming(int(np.argmax(likelihoods))) if is_likelier else None

    def _totals(self, matches: Matches, counts: np.ndarray) -> np.ndarray:
        chances, totals = matches.chances(self._shares) * counts[:, None], np.zeros(len(self._codes))
        vague = np.flatnonzero((matches.tails * matches.relative[:, -1] > 1) & (chances.sum(1) > 0.01))
        if 0 < len(vague) * len(self._codes) <= SPREAD_PAIRS:
            tables, columns = self._by_column(matches.codes[:, vague])
            totals += spread(tables, self._codes, columns, chances[vague].sum(1), self._candidates.distinct.copies)
            chances[vague] = 0
        return totals + np.bincount(matches.rows.ravel(), chances.ravel(), len(totals))

    def certainty(self, matches: Matches) -> np.ndarray:
        """The log odds of each row's best match, against the row's being foreign or another candidate's."""
        foreign = matches.foreign - logit(self._shares)[matches.is_changed * 1]
        certainty: np.ndarray = matches.scores[:, 0] - np.logaddexp(foreign, matches.runners_up)
        return certainty

    def _pair(self, pairings: list[Pairing], values: np.ndarray) -> None:
        """Links these columns. Links that were there keep what they have learnt."""
        suspect, known = self._suspect, {link.pairing: link for link in self._links}
        self._links = [
            known.get(each)
            or Link(each, suspect.values[each.place], suspect.bins[each.place], self._candidates.bins[each.label])
            for each in pairings
        ]
        if (places := {each.place for each in pairings}) != {each.place for each in known}:
            self._density = Density({place: suspect.bins[place] for place in sorted(places)}, values)

    def _by_column(self, codes: np.ndarray) -> tuple[list[np.ndarray], list[int]]:
        """Each row's score for each bin of the most telling recorded columns, and those columns' places."""
        by_column: dict[int, np.ndarray] = {}
        for link, own in zip(self._links, codes, strict=True):
            place = self._places[link.pairing.label]
            by_column[place] = by_column.get(place, 0) + np.log(link.ratios())[own]
        columns = sorted(by_column, key=lambda place: -by_column[place][:256].max(1).mean())[:MOST_SEARCHED]
        return [by_column[place] for place in columns], columns

    def _search(self, values: np.ndarray) -> Matches:
        is_changed = np.any([link.theirs.is_finer(values[link.pairing.place]) for link in self._links], 0)
        codes, found = np.stack([link.codes(values[link.pairing.place], is_changed) for link in self._links]), []
        for start in range(0, codes.shape[1], SEARCH_ROWS):
            tables, columns = self._by_column(codes[:, start : start + SEARCH_ROWS])
            found.append(nearest(tables, self._codes, columns, SHORTLIST))
        shortlist, tails = map(np.concatenate, zip(*found, strict=True))
        usual = self._density.scores(values) + np.log(len(self._codes))
        return Matches(values, codes, is_changed, *self._ranked(codes, shortlist), tails, usual)

    def _ranked(self, codes: np.ndarray, shortlist: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shortlists with the best first, and their scores."""
        theirs, scores = self._codes[shortlist], np.zeros(shortlist.shape)
        for link, own in zip(self._links, codes, strict=True):
            scores += np.log(link.ratios()[own[:, None], theirs[:, :, self._places[link.pairing.label]]])
        order = np.argsort(-scores, 1, kind="stable")
        return np.take_along_axis(shortlist, order, 1), np.take_along_axis(scores, order, 1)

    def _learn(self, matches: Matches, share: float | None = None) -> Matches:
        """Fits the links to these shortlists, and the shares too unless one is given."""
        kinds = np.equal.outer([False, True], matches.is_changed)
        counts = kinds.sum(1).clip(min=1)
        if share is not None:
            self._shares = np.full(2, share)
        elif self.fit == -np.inf:
            self._shares = (FIRST_ROWS / counts).clip(max=LOW_SHARE)
        for _ in range(STEPS):
            if share is None:
                self._shares = (kinds @ matches.ours(self._shares) / counts).clip(LEAST_SHARE, 1 - LEAST_SHARE)
            chances = self._teaching(matches)
            rows, places = np.nonzero(chances > 0.02 * chances.max())
            theirs = self._codes[matches.rows[rows, places]]
            for link, codes in zip(self._links, matches.codes, strict=True):
                link.learn(codes[rows], theirs[:, self._places[link.pairing.label]], chances[rows, places])
            shortlist, scores = self._ranked(matches.codes, matches.rows)
            matches = replace(matches, rows=shortlist, scores=scores)
        shares = self._shares[matches.is_changed * 1]
        self.fit = float(np.logaddexp(matches.leads + np.log(shares), np.log1p(-shares)).mean())
        return matches

    def _teaching(self, matches: Matches) -> np.ndarray:
        """How much each match counts when links learn: [suspect rows, shortlist]."""
        chances = matches.chances(np.minimum(self._shares, expit(CAUTION * logit(self._shares))))
        scale = min(FEWEST_TAUGHT / (chances.sum() + 1e-99), 0.9 / (chances.max() + 1e-99))
        scaled: np.ndarray = chances * max(1.0, scale)
        return scaled


def matchers(suspect: Suspect, candidates: Candidates) -> list[Matcher]:
    """A fit for each of a few ways to pair the columns, the best first. Those that are clearly worse are left out."""
    tried: dict[frozenset[Pairing], Matcher] = {}
    for pairings in _starts(suspect, candidates):
        if pairings and frozenset(pairings) not in tried:
            tried[frozenset(pairings)] = matcher = Matcher(suspect, candidates, pairings)
            if matcher.fit > GOOD_FIT:
                break
    fitted = sorted(tried.values(), key=lambda matcher: -matcher.fit)
    return [matcher for matcher in fitted if matcher.fit > fitted[0].fit - CLOSE_FIT]


def _starts(suspect: Suspect, candidates: Candidates) -> Iterator[list[Pairing]]:
    """Ways to pair the columns, the likeliest first."""
    named = by_name(suspect, candidates)
    yield from (found := by_distribution(suspect, candidates, named))
    # Nameless flags of equally common labels may have been mixed up. Matched rows can pair them afresh.
    yield [each for each in found[0] if each.flagged is None or each in named]
    if named and all(suspect.cells.labels[each.place][-1:].isdigit() for each in named):
        yield from by_distribution(suspect, candidates, [])  # names such as `0` mislead once columns have moved
    # Columns that noise has drowned would drown the others too. Matched rows bring back any that are of use.
    if len(alike := in_same_units(suspect, candidates, named)) < 0.7 * len(named):
        yield alike


def _settled(pairing: Pairing, links: list[Link]) -> Pairing:
    """The pairing of a link that is all but the same, so that what it has learnt is kept."""
    for link in links:
        old = link.pairing
        if (old.place, old.label, old.flagged) == (pairing.place, pairing.label, pairing.flagged):
            ends = link.own.middle[link.own.at(np.array([0.1, 0.9]))]
            moved = abs(np.polyval(link.line, ends) - np.polyval(pairing.line or link.line, ends)).max()
            return old if moved <= 0.01 * link.theirs.moments[1] else pairing
    return pairing
