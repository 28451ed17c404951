"""Where in a record the matches of a suspect's rows stand, and whether the tournament kept them there."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from ..matching.candidates import Candidates
from ..record.folder import Part
from ..record.released import kept_flags

Identities = Callable[[int], np.ndarray]
"""Given a pool's number, gives a number for each of its candidates. Candidates that are alike have the same."""

_COLUMNS = ["identity", "pool", "part", "place", "recipient", "unit", "is_kept", "drop_chance", "is_repeated"]


def row_identities(candidates: Candidates) -> Identities:
    """Equal rows are alike."""
    return lambda pool: candidates.distinct.rows[candidates.starts[pool] : candidates.starts[pool + 1]]


def sequence_identities(candidates: Candidates) -> Identities:
    """Rows are alike if they stand at the same place in equal sequences."""
    rows_of = row_identities(candidates)
    return lambda pool: places_in_sequences(rows_of(pool), candidates.pools[pool].units())


def places_in_sequences(rows: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    """For each row, a hash of its place in its sequence and of all that sequence's rows in their order."""
    codes = pd.factorize(sequences)[0]
    places = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    of_sequences = np.zeros(codes.max(initial=-1) + 1, np.uint64)
    np.add.at(of_sequences, codes, _hashes(rows.astype(np.int64), places))
    return _hashes(of_sequences[codes], places)


def sources_of(
    candidates: Candidates, identities: Identities, wanted: np.ndarray, traced: Sequence[str]
) -> pd.DataFrame:
    """A row for each wanted identity that has a fair chance of having been dropped, indexed by that identity.

    The columns are:
        part, place: where it stands, and if possible where it was kept.
        recipient: the best traced of those in whose copy it was kept, or None.
        unit: names the row or entity that was kept or dropped as one.
        is_kept: whether any of its draws was kept.
        keep_chance: the chance, before the signs are known, that any of its tournaments would keep it.
    """
    found = list(_draws(candidates, identities, pd.Index(pd.unique(wanted))))
    draws = pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=_COLUMNS)

    # Where a traced recipient could have had a row, the draws for all the others are beside the point.
    draws["rank"] = draws["recipient"].map({name: rank for rank, name in enumerate(traced)}).astype(float)
    draws = draws[draws["rank"].notna() | (draws.groupby("identity")["rank"].transform("count") == 0)]
    # Of the copies of a candidate in one pool, some are kept whatever its score. So it can never be a decoy.
    draws = draws[~draws["identity"].isin(draws["identity"][draws["is_repeated"].astype(bool)])]

    tournaments = draws.drop_duplicates(["identity", "pool", "recipient"]).groupby("identity")
    best = draws.sort_values(["is_kept", "rank"], ascending=[False, True], kind="stable").drop_duplicates("identity")
    best = best.set_index("identity")
    return best[["part", "place", "is_kept"]].assign(
        recipient=best["recipient"].where(best["rank"].notna(), None),
        unit=tournaments["unit"].first(),
        keep_chance=1 - tournaments["drop_chance"].prod(),
    )


def _draws(candidates: Candidates, identities: Identities, wanted: pd.Index) -> Iterator[pd.DataFrame]:
    """Every place in a part where one of the wanted identities stands."""
    numbers = {part.path: number for number, part in enumerate(candidates.parts)}
    for number, pool in enumerate(candidates.pools):
        its = identities(number)
        if not len(places := np.flatnonzero(wanted.get_indexer(its) >= 0)):
            continue
        alike = {"identity": its[places], "pool": number, "place": places, "unit": _units(pool, places)}
        alike["is_repeated"] = pd.Index(its[places]).duplicated(keep=False)
        parts = candidates.parts_of[pool.facts.pool]
        flags = [kept_flags(part) for part in parts]
        for part, kept in zip(parts, flags, strict=True):
            recipient = part.facts.recipient
            # A pool may have been marked more than once for one recipient, who then has the rows of every time.
            is_theirs = [other.facts.recipient == recipient for other in parts]
            ever_kept = np.any(list(compress(flags, is_theirs)), 0)
            own = {"part": numbers[part.path], "recipient": recipient, "drop_chance": 1 - ever_kept.mean()}
            yield pd.DataFrame(alike | own | {"is_kept": kept[places]})


def _units(pool: Part, places: np.ndarray) -> np.ndarray:
    """Entities are numbered within their call, and single rows within their pool."""
    units = pool.units()
    scope = pool.facts.pool if np.array_equal(units, np.arange(pool.rows)) else pool.facts.call
    return _hashes(units[places], pd.util.hash_array(np.array([scope], object))).view(np.int64)


def _hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    hashes: np.ndarray = pd.util.hash_array(pd.util.hash_array(first) + second.astype(np.uint64))
    return hashes
