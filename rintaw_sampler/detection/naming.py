"""Which rows of a table are ours, at a stated false discovery rate. This reads which candidates were kept.

The dropped candidates are decoys: a foreign row is as likely to land near one as near a kept row. So at any cut on the
quality of a match, the matches to decoys count the false matches to kept rows, as in target-decoy search.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..matching.alignment import EXACT, BestMatches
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


def name_rows(candidates: Candidates, matches: BestMatches, fdr: float, traced: Sequence[str], found: bool) -> Named:
    """Names the rows. `traced` lists the recipients whose mark the table carries, best first."""
    sources = _sources(candidates, matches.rows[matches.rows >= 0], traced).reindex(matches.rows)
    odds, kept = sources["odds"].to_numpy(float), sources["kept"].eq(True).to_numpy(bool)

    # Foreign rows crowd around a few candidates. So of the rows that match one, only the best and its equals compete.
    ranks = pd.Series(np.where(matches.kinds == EXACT, np.inf, matches.leads))
    competes = (ranks == ranks.groupby(matches.rows).transform("max")).to_numpy() & ~np.isnan(odds)
    kinds = [np.flatnonzero(competes & (matches.kinds == kind)) for kind in np.unique(matches.kinds[competes])]
    ours = np.zeros(len(kept), bool)
    for rows in kinds:
        ours[rows] = _passing(matches.rows[rows], matches.leads[rows], kept[rows], odds[rows], fdr, found)
    if ours.sum() >= 1 / fdr:  # A kind of a few rows, all of them sure and none a decoy, is then borne out by the rest.
        for rows in kinds:
            ours[rows] |= kept[rows].all() and (matches.leads[rows] >= -np.log(fdr)).all()
    parts = np.array([*candidates.parts, None])[sources["part"].fillna(-1).to_numpy(int)]
    recipients = np.array([part.facts.recipient if part else None for part in [*candidates.parts, None]], object)
    named = recipients[sources["part"].where(sources["is_certain"].eq(True)).fillna(-1).to_numpy(int)]
    return Named(ours, parts, sources["place"].fillna(0).to_numpy(int), named)


def _passing(
    sources: np.ndarray, leads: np.ndarray, kept: np.ndarray, odds: np.ndarray, fdr: float, found: bool
) -> np.ndarray:
    """Which of some matches are named. `odds` are those of each one's candidate being kept."""
    order = np.argsort(-leads, kind="stable")
    ranked, odds = leads[order], odds[order]
    # Equal rows are right or wrong together, so they count as one target, and as many decoys.
    is_target = kept[order] & ~pd.Index(sources[order]).duplicated()
    targets, decoys = is_target.cumsum(), (odds * ~kept[order]).cumsum()
    is_cut = np.diff(ranked, append=-np.inf) < 0
    passes = is_cut & (decoys + odds <= fdr * targets)  # one decoy more than were seen, as in the knockoff+ filter
    if found and not passes.any():
        # Under 1 / fdr rows, decoys alone cannot vouch for the rate. The mark then vouches for the table, each row
        # must be sure by itself, and the run of them without a decoy must be too long for luck.
        luck = np.where(is_target, odds / (1 + odds), 1).cumprod()
        passes = is_cut & (decoys == 0) & (ranked >= -np.log(fdr)) & (luck <= fdr)
    is_named: np.ndarray = kept & (leads >= ranked[passes].min(initial=np.inf))
    return is_named


def _sources(candidates: Candidates, rows: np.ndarray, traced: Sequence[str]) -> pd.DataFrame:
    """For each of these distinct candidates that can be named: whether it was kept, where, and the odds of that."""
    entries = _entries(candidates, rows)
    # Where several recipients could have had a row, it is put down to the first of those traced who did.
    ranks = {name: rank for rank, name in enumerate(traced)}
    entries["rank"] = entries["recipient"].map(ranks).astype(float)
    entries = entries[entries["rank"].notna() | (entries.groupby("row")["rank"].transform("count") == 0)]
    chances = entries.drop_duplicates(["row", "recipient"]).groupby("row")["dropped"]
    sources = entries.sort_values(["kept", "rank"], ascending=[False, True], kind="stable").drop_duplicates("row")
    sources = sources.set_index("row")
    return sources.assign(odds=1 / chances.prod() - 1, is_certain=sources["rank"].notna() | (chances.size() == 1))


def _entries(candidates: Candidates, rows: np.ndarray) -> pd.DataFrame:
    """Every place in a part where one of these distinct candidates stands."""
    distinct, numbers = candidates.distinct, {part.path: number for number, part in enumerate(candidates.parts)}
    is_wanted = np.zeros(len(distinct.first), bool)
    is_wanted[rows] = True
    found: list[pd.DataFrame] = []
    repeated = [np.arange(0)]
    for pool, members in zip(candidates.pools, np.split(distinct.rows, candidates.starts[1:-1]), strict=True):
        places = np.flatnonzero(is_wanted[members])
        # Of the copies of a candidate in one pool, some are kept whatever its score. So it has no decoy.
        is_repeated = pd.Index(members[places]).duplicated(keep=False)
        repeated.append(np.unique(members[places[is_repeated]]))
        places = places[~is_repeated]
        for part in candidates.parts_of[pool.facts.pool] if len(places) or not found else ():
            flags = kept_flags(part)
            facts = {
                "part": numbers[part.path],
                "recipient": part.facts.recipient or "",
                "dropped": max(1e-3, 1 - flags.mean()),
            }
            found.append(pd.DataFrame({"row": members[places], "place": places, "kept": flags[places]} | facts))
    entries = pd.concat(found, ignore_index=True)
    return entries[~entries["row"].isin(np.concatenate(repeated))].copy()
