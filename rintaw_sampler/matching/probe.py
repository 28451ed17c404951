"""A first look at how close some of a suspect's rows come to a family of candidates, with no model fitted."""

from collections import defaultdict

import numpy as np

from .candidates import Candidates
from .columns import by_name, by_position
from .links import Link, Pairing
from .nearest import nearest
from .rows import MAX_SEARCHED_COLUMNS, initial_pairings
from .suspect import Suspect

# This many rows are compared with every candidate. More show a fainter likeness, and take time in proportion.
PROBE_ROWS = 192


def closest(suspect: Suspect, candidates: Candidates) -> np.ndarray:
    """The likeliest distinct candidate of each of the first rows. There are none if no column can be paired."""
    count = min(PROBE_ROWS, suspect.values.shape[1])
    rows, scores = np.zeros(count, int), np.full(count, -np.inf)
    for pairings in _starts(suspect, candidates):
        its_rows, its_scores = _search(suspect, candidates, pairings)
        rows, scores = np.where(its_scores > scores, its_rows, rows), np.maximum(its_scores, scores)
    return rows[np.isfinite(scores)]


def _starts(suspect: Suspect, candidates: Candidates) -> list[list[Pairing]]:
    """The pairings that the full search would start from, less any that adds nothing to an earlier one."""
    tried = list(initial_pairings(suspect, candidates))
    if not by_name(suspect, candidates):
        tried.append(by_position(suspect, candidates))
    starts: list[list[Pairing]] = []
    for pairings in tried:
        if pairings and not any({*pairings} <= {*earlier} for earlier in starts):
            starts.append(pairings)
    return starts


def _search(suspect: Suspect, candidates: Candidates, pairings: list[Pairing]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best candidate under the links' priors, and the log likelihood ratio of that match."""
    places = {label: place for place, label in enumerate(candidates.bins)}
    tables: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(1, np.float32))
    for pairing in pairings:
        values = suspect.values[pairing.place]
        link, place = Link(pairing, values, candidates.bins[pairing.label]), places[pairing.label]
        tables[place] = tables[place] + link.log_ratios[link.codes(values[:PROBE_ROWS], np.zeros(1, bool))]
    columns = sorted(tables, key=lambda place: -tables[place].max(1).mean())[:MAX_SEARCHED_COLUMNS]
    codes = candidates.distinct.codes
    rows = nearest([tables[place] for place in columns], codes, columns, 1)[:, 0]
    return rows, np.sum([table[np.arange(len(rows)), codes[rows, place]] for place, table in tables.items()], axis=0)
