"""Which rows of a table are ours, at a stated false discovery rate. This reads which candidates were kept.

The dropped candidates are decoys: a foreign row is as likely to land near one as near a kept row. So at any cut on the
quality of a match, the matches to decoys count the false matches to kept rows, as in target-decoy search.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ..matching.alignment import BestMatches
from ..matching.candidates import Candidates
from ..record.released import kept_flags

DEFAULT_FDR = 0.01


@dataclass(frozen=True, eq=False)
class Named:
    """For each of some suspect rows: whether it is ours, and if so its source's part, place there, and recipient."""

    ours: np.ndarray
    parts: np.ndarray
    places: np.ndarray
    recipients: np.ndarray


def name_rows(candidates: Candidates, matches: BestMatches, fdr: float, traced: Collection[str], found: bool) -> Named:
    """Names the rows. `traced` lists the recipients whose mark the table carries, best first."""
    distinct = candidates.distinct
    positions = distinct.first[matches.rows]
    # A candidate that was drawn twice was kept once or so whatever its score, so it has no decoy and proves nothing.
    usable = (matches.rows >= 0) & (distinct.copies[matches.rows] == 1)
    named, odds = _sources(candidates, np.where(usable, positions, -1), list(traced))
    kept = named.ours

    # Rows that match one candidate are right or wrong together, so only the best of them is counted.
    order = np.flatnonzero(usable)[np.argsort(-matches.leads[usable], kind="stable")]
    order = order[np.sort(np.unique(positions[order], return_index=True)[1])]
    leads, targets, decoys = matches.leads[order], kept[order].cumsum(), (odds * ~kept)[order].cumsum()
    is_cut = np.diff(leads, append=-np.inf) < 0
    passes = is_cut & (decoys + odds[order] <= fdr * targets)
    if found and not passes.any():
        # Under 1 / fdr rows, decoys alone cannot vouch for the rate. The mark then vouches for the table, and each
        # row must be sure by itself.
        passes = is_cut & (decoys == 0) & (leads >= -np.log(fdr))
    ours = kept & (matches.leads >= leads[passes].min(initial=np.inf)) & passes.any()
    return replace(named, ours=ours)


def _sources(candidates: Candidates, positions: np.ndarray, traced: list[str]) -> tuple[Named, np.ndarray]:
    """Which of these candidates were kept, and the odds of that for any candidate of its pool. -1 stands for none."""
    count, pools = len(positions), candidates.pool_of(positions)
    named = Named(
        np.zeros(count, bool), np.full(count, None), positions - candidates.starts[pools], np.full(count, None)
    )
    odds = np.ones(count)
    for index in np.unique(pools[positions >= 0]):
        rows, parts = np.flatnonzero(pools == index), candidates.parts_of[candidates.pools[index].facts.pool]
        # Where recipients were given rows of one pool, a row is put down to the first of those traced who had it.
        parts = [part for name in traced for part in parts if part.facts.recipient == name] or parts
        is_certain = len({part.facts.recipient for part in parts}) == 1 or parts[0].facts.recipient in traced
        anyones = np.zeros(parts[0].rows, bool)
        for part in reversed(parts):
            anyones |= (flags := kept_flags(part))
            its = rows[flags[named.places[rows]]]
            named.ours[its], named.parts[its] = True, part
            named.recipients[its] = part.facts.recipient if is_certain else None
        odds[rows] = anyones.sum() / max(1, (~anyones).sum())
    return named, odds
