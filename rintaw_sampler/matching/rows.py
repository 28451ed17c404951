"""Matches a suspect table's rows to candidates, and learns as it goes what was done to each column."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from .candidates import Candidates
from .columns import by_distribution, by_matches, by_name
from .links import Link, Pairing
from .nearest import nearest
from .suspect import Suspect

SHORTLIST = 12  # candidates kept for each row
LEARNING_PAIRS, FEWEST_LEARNT, MOST_LEARNT = 1e8, 192, 16_384  # rows × candidates in a search that only teaches
MOST_ROUNDS, STEPS = 5, 4  # searches, and steps of expectation-maximisation after each
MOST_SEARCHED = 32  # columns, the most telling first
SEARCH_ROWS = 8192  # at a time, which bounds memory
# A foreign row too has a nearest candidate, so a true match must lead the runners-up: by this much, in logs, where the
# clearest 1.5% of rows lead by that much. Where no row stands out, to ask for a lead would discard them all.
LEADS = {5.0: 0.0, 14.0: 3.0}
FEWEST_TAUGHT = 100.0  # matches count for at least so many rows when links learn, however doubtful they are
SPARSE_ROWS, SPARSE_SHARE = 2000, 0.015  # from so many rows, a second fit learns from this share of them
GOOD_FIT = 3.0  # mean log likelihood ratio, past which other pairings are not worth a try
# The share of unrelated cells past which a column is not said to match: if it has the same name, and if not.
USELESS, DOUBTFUL = 0.85, 0.45


@dataclass(frozen=True, eq=False)
class Matches:
    """For each suspect row, its likeliest candidates with the best first."""

    rows: np.ndarray  # [suspect rows, shortlist]: distinct candidates
    scores: np.ndarray  # the log likelihood ratio of each
    foreign: np.ndarray  # [suspect rows]: the same for the row's being none of the candidates
    misfits: np.ndarray  # [suspect rows]: how much further the best falls short of a perfect match than is usual

    @property
    def leads(self) -> np.ndarray:
        """How sure each best match is. An outlier can lead its runners-up by far and still fit badly."""
        leads: np.ndarray = self.scores[:, 0] - self.foreign - self.misfits
        return leads

    def chances(self, share: float) -> np.ndarray:
        """The chance that each is the row's source, if this share of the rows have one."""
        total = np.logaddexp(logsumexp(self.scores, 1), self.foreign + np.log((1 - share) / share))
        chances: np.ndarray = np.exp(self.scores - total[:, None])
        return chances


class Matcher:
    """Links between columns, fitted to a suspect table."""

    def __init__(
        self, suspect: Suspect, candidates: Candidates, pairings: list[Pairing], *, sparse: bool = False
    ) -> None:
        """`sparse` supposes that few of the rows are ours, and learns from the clearest matches alone."""
        self._sparse, self.clearest = sparse, 0.0
        self._suspect, self._candidates, self._codes = suspect, candidates, candidates.distinct.codes
        self._places = {label: place for place, label in enumerate(candidates.bins)}
        self.links: list[Link] = []
        self._lead = self._usual_misfit = 0.0
        self.share, self.fit = 0.5, -np.inf  # of the rows that come from candidates; the mean log likelihood ratio
        values = suspect.values[:, : int(np.clip(LEARNING_PAIRS / len(self._codes), FEWEST_LEARNT, MOST_LEARNT))]
        for _ in range(MOST_ROUNDS):
            known = {link.pairing: link for link in self.links}
            self.links = [known.get(pairing) or self._link(pairing) for pairing in pairings]
            before, matches = self.fit, self._learn(values)
            chances = matches.chances(self.share)[:, 0]
            likely = np.flatnonzero(chances > 0.3 * chances.max())
            revised = by_matches(suspect, candidates, pairings, (likely, matches.rows[likely, 0], chances[likely]))
            revised = [_settled(pairing, self.links) for pairing in revised]
            if (
                not revised
                or self.fit < before * 1.05 + 0.02
                or (set(revised) == set(pairings) and self.fit > GOOD_FIT)
            ):
                break
            pairings = revised

    @classmethod
    def best(cls, suspect: Suspect, candidates: Candidates) -> "Matcher | None":
        """The best fit of a few ways to pair the columns, if any pairs them at all."""
        named = by_name(suspect, candidates)
        tried: list[list[Pairing]] = []
        best = None
        for known in (named, []):  # names can mislead, as when an array's columns have moved
            pairings = by_distribution(suspect, candidates, known)
            if pairings and all(set(pairings) != set(each) for each in tried):
                tried.append(pairings)
                matcher = cls(suspect, candidates, pairings)
                best = matcher if best is None or matcher.fit > best.fit + 0.5 else best
            if best is not None and (best.fit > GOOD_FIT or not _may_mislead(suspect, named)):
                break
        # Many foreign rows drown a few of ours, and teach the links that cells are only roughly alike.
        if best is not None and (best.clearest < max(LEADS) or best.share < 0.5) and len(suspect.cells) >= SPARSE_ROWS:
            matcher = cls(suspect, candidates, tried[0], sparse=True)
            best = matcher if matcher.clearest > max(best.clearest + 1, min(LEADS)) else best
        return best

    @property
    def pairings(self) -> list[Pairing]:
        """The pairings that the matched rows bear out."""
        named = {(each.place, each.label) for each in by_name(self._suspect, self._candidates)}
        pairs = ((link, (link.pairing.place, link.pairing.label) in named) for link in self.links)
        return [link.pairing for link, is_named in pairs if link.unrelated < (USELESS if is_named else DOUBTFUL)]

    def match(self, values: np.ndarray) -> Matches:
        """Matches rows that have the suspect's columns: [columns, rows]."""
        values = np.where(values == self._suspect.fillers[:, None], np.nan, values)
        own = self._own_codes(values)
        return self._scored(own, self._shortlist(own))

    def _link(self, pairing: Pairing) -> Link:
        place, suspect = pairing.place, self._suspect
        return Link(pairing, suspect.values[place], suspect.bins[place], self._candidates.bins[pairing.label])

    def _own_codes(self, values: np.ndarray) -> np.ndarray:
        return np.stack([link.own.codes(values[link.pairing.place]) for link in self.links])

    def _shortlist(self, own: np.ndarray) -> np.ndarray:
        tables, found = [link.table() for link in self.links], []
        for start in range(0, own.shape[1], SEARCH_ROWS):
            by_column: dict[int, np.ndarray] = {}
            for link, table, codes in zip(self.links, tables, own[:, start : start + SEARCH_ROWS], strict=True):
                place = self._places[link.pairing.label]
                by_column[place] = by_column.get(place, 0) + table[codes]
            columns = sorted(by_column, key=lambda place: -by_column[place].max(1).mean())[:MOST_SEARCHED]
            found.append(nearest([by_column[place] for place in columns], self._codes, columns, SHORTLIST))
        return np.concatenate(found)

    def _scored(self, own: np.ndarray, shortlist: np.ndarray, is_learning: bool = False) -> Matches:
        theirs, scores = self._codes[shortlist], np.zeros(shortlist.shape)
        perfect = np.zeros(len(shortlist))
        for link, codes in zip(self.links, own, strict=True):
            table = link.table()
            scores += table[codes[:, None], theirs[:, :, self._places[link.pairing.label]]]
            perfect += table.max(1)[codes]
        order = np.argsort(-scores, 1, kind="stable")
        scores, shortlist = (np.take_along_axis(each, order, 1) for each in (scores, shortlist))
        runners_up = logsumexp(np.pad(scores[:, 1:], ((0, 0), (0, 1)), constant_values=-np.inf), 1)
        if is_learning:
            leads = scores[:, 0] - np.maximum(np.log(len(self._codes)), runners_up)
            self.clearest = float(np.quantile(leads, 1 - SPARSE_SHARE))
            self._usual_misfit = float(np.quantile((perfect - scores[:, 0])[leads >= self.clearest], 0.25))
            self._lead = float(np.interp(np.inf if self._sparse else self.clearest, list(LEADS), list(LEADS.values())))
        misfits = (perfect - scores[:, 0] - self._usual_misfit).clip(min=0)
        return Matches(shortlist, scores, np.maximum(np.log(len(self._codes)), self._lead + runners_up), misfits)

    def _learn(self, values: np.ndarray) -> Matches:
        own = self._own_codes(values)
        matches = self._scored(own, self._shortlist(own), is_learning=True)
        for _ in range(STEPS):
            for _ in range(3):
                chances = matches.chances(self.share)
                self.share = float(np.clip(chances.sum(1).mean(), 0.01, 0.99))
            chances *= max(1, min(FEWEST_TAUGHT / (chances.sum() + 1e-9), 0.9 / (chances.max() + 1e-9)))
            if self._sparse:
                leads = matches.scores[:, 0] - matches.foreign
                chances = np.zeros_like(chances)
                chances[:, 0] = leads >= np.quantile(leads, 1 - SPARSE_SHARE)
            rows, places = np.nonzero(chances > 0.03 * chances.max())
            theirs = self._codes[matches.rows[rows, places]]
            for link, codes in zip(self.links, own, strict=True):
                link.learn(codes[rows], theirs[:, self._places[link.pairing.label]], chances[rows, places])
            matches = self._scored(own, matches.rows, is_learning=True)
        lead = logsumexp(matches.scores, 1) - np.maximum(np.log(len(self._codes)), matches.foreign - self._lead)
        self.fit = float(np.logaddexp(lead + np.log(self.share), np.log1p(-self.share)).mean())
        return matches


def _settled(pairing: Pairing, links: list[Link]) -> Pairing:
    """The pairing of a link that is all but the same, so that what it has learnt is kept."""
    for link in links:
        old = link.pairing
        if (old.place, old.label, old.flagged) == (pairing.place, pairing.label, pairing.flagged):
            ends = link.own.middle[link.own.at(np.array([0.1, 0.9]))]
            moved = abs(np.polyval(link.line, ends) - np.polyval(pairing.line or link.line, ends)).max()
            return old if moved <= 0.01 * link.theirs.moments[1] else pairing
    return pairing


def _may_mislead(suspect: Suspect, named: list[Pairing]) -> bool:
    """Whether the names that were matched are mere numbers, as `0` or `x12`."""
    return bool(named) and all(suspect.cells.labels[each.place][-1:].isdigit() for each in named)
