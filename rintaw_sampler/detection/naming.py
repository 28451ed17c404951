"""Which rows of a table are ours, at a stated false discovery rate. This reads which candidates were kept.

The dropped candidates are decoys. A foreign row is matched without the key, so its match was kept only by chance, and
the matches to decoys count the false matches to kept candidates. This is target-decoy competition.

The count is in the units that were really chosen. An entity is one toss of the coin, however many of its rows match,
and so are all the rows that equal one candidate. A candidate that was drawn in several tournaments is likelier to have
been kept somewhere, so each decoy counts for its own odds of having been kept.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..matching.alignment import EXACT, Alignment, BestMatches
from ..matching.candidates import Candidates
from ..record.released import Released
from ..tables.samples import TableSamples
from .config import DetectConfig
from .sources import places_in_sequences, row_identities, sequence_identities, sources_of

DEFAULT_FDR = 0.01


def count_released_rows(
    config: DetectConfig, alignment: Alignment, samples: TableSamples, traced: Sequence[str]
) -> tuple[int, int]:
    """How many rows `locate` would name among those that were searched, and how many those are."""
    matches, counts, sequences = alignment.best_matches, alignment.cells.counts.cpu().numpy(), None
    if samples.ordered is not None and alignment.cells is samples.rows.cells:
        rows = pd.Index(alignment.cells.row_hashes.cpu().numpy()).get_indexer(samples.ordered.hashes)
        matches = BestMatches(*(each[rows[rows >= 0]] for each in matches))
        counts, sequences = np.ones(len(matches.rows)), samples.ordered.sequences[rows >= 0]
    named = name_rows(alignment.candidates, matches, sequences, traced, DEFAULT_FDR)
    if config.record is not None:
        named = with_released_rows(named, alignment.candidates, Released(config.record))
    searched = counts if alignment.matcher is None else counts[matches.rows >= 0]
    return int(counts[named.index].sum()), int(searched.sum())


def name_rows(
    candidates: Candidates, matches: BestMatches, sequences: np.ndarray | None, traced: Sequence[str], fdr: float
) -> pd.DataFrame:
    """The source of each row that is named, indexed by the row's position. Call it only if the mark was found.

    Args:
        sequences: which sequence each row belongs to, if the rows are in their order.
        traced: the recipients whose mark the table carries, best first.
    """
    rows = _contenders(candidates, matches, sequences, traced)
    # Foreign rows may be common in one kind of match and not in another, so the rate is held in each.
    strata = [_countable(stratum, fdr) for _, stratum in rows[rows["keep_chance"] < 1].groupby("kind")]
    passed = [_passing_by_decoys(stratum, fdr) for stratum in strata]
    leftover = [_sure_matches(stratum, fdr) for stratum, some in zip(strata, passed, strict=True) if some.empty]

    # Too few to pass the count of decoys can still be named if none is a decoy, and few are likely to be wrong.
    all_named = pd.concat([rows.head(0), *passed, *leftover])
    if sum(map(_most_false_units, leftover)) <= fdr * all_named["unit"].nunique():
        passed += leftover
    return pd.concat([rows.head(0), *passed]).sort_index()[["part", "place", "recipient"]]


def with_released_rows(named: pd.DataFrame, candidates: Candidates, released: Released) -> pd.DataFrame:
    """The named rows with the number of each one's source. One that was kept but never handed out is left out."""
    numbers = np.full(len(named), -1)
    for part, rows in named.groupby("part").indices.items():
        numbers[rows] = released.numbers(candidates.parts[part])[named["place"].to_numpy()[rows]]
    return named.assign(released_row=numbers)[numbers >= 0]


def _contenders(
    candidates: Candidates, matches: BestMatches, sequences: np.ndarray | None, traced: Sequence[str]
) -> pd.DataFrame:
    """The rows that could be named, each with its source, the log odds of the match, and the kind of match."""
    is_exact = matches.kinds == EXACT
    # Foreign rows crowd around a few candidates. So of the rows that match one, only the best and its equals compete.
    quality = pd.Series(np.where(is_exact, np.inf, matches.leads))
    competes = (quality == quality.groupby(matches.rows).transform("max")).to_numpy() & (matches.rows >= 0)
    rows = pd.DataFrame({"log_odds": quality, "kind": matches.kinds})

    sources = sources_of(candidates, row_identities(candidates), matches.rows[competes], traced)
    found = rows.assign(identity=matches.rows)[competes].join(sources, "identity", "inner")
    if sequences is not None:  # Coarse rows say nothing alone, but a whole sequence of them may have been drawn once.
        identities = places_in_sequences(np.where(is_exact, matches.rows, -1), sequences)
        sources = sources_of(candidates, sequence_identities(candidates), identities[is_exact], traced)
        whole = rows.assign(identity=identities, kind=-1)[is_exact].join(sources, "identity", "inner")
        found = pd.concat([whole, found.drop(whole.index, errors="ignore")]) if len(whole) else found
    return found.astype({"part": int, "place": int, "is_kept": bool, "keep_chance": float})


def _countable(rows: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """The rows with their odds of having been kept, less those whose odds would use up half of the allowance."""
    odds = rows["keep_chance"] / (1 - rows["keep_chance"])
    allowance = fdr * rows["unit"].nunique()
    return rows.assign(keep_odds=odds)[odds <= max(2 * odds.min(), allowance / 2)]


def _passing_by_decoys(rows: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """The matches to kept candidates, down to the lowest cut at which the decoys vouch for the rate.

    This is Selective SeqStep+ (Barber and Candès, Annals of Statistics 43, 2015), on each unit's best match. A decoy
    stands for as many false matches as its odds of having been kept, and the greatest odds are added once.
    """
    units = rows.groupby(["unit", "is_kept"], as_index=False)[["log_odds", "keep_odds"]].max()
    units["false_matches"] = units["keep_odds"] * ~units["is_kept"]
    by_cut = units.groupby("log_odds")[["is_kept", "false_matches"]].sum().iloc[::-1].cumsum()
    passes = (by_cut["false_matches"] + units["keep_odds"].max() <= fdr * by_cut["is_kept"]).to_numpy()
    if not passes.any():
        return rows.head(0)
    return rows[rows["is_kept"] & (rows["log_odds"] >= by_cut.index[passes].min())]


def _sure_matches(rows: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """All the matches whose odds are at least 1 / fdr, or none if any of them is a decoy."""
    sure = rows[rows["log_odds"] >= -np.log(fdr)]
    return sure if sure["is_kept"].all() else rows.head(0)


def _most_false_units(sure: pd.DataFrame) -> float:
    """A bound on the expected number of foreign units among matches that are named all together or not at all.

    With k foreign units, all are kept with a chance of pᵏ, and k·pᵏ is at most 1 / (e·ln(1/p)).
    """
    return 0.0 if sure.empty else float(-1 / (np.e * np.log(sure["keep_chance"].max())))
