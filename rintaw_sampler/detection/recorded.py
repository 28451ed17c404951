"""The tests that use a record. Matching gives weights without a key, and only then are the signs looked at."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ..format.keyed import keyed
from ..format.polarity import POLARITIES
from ..key import Key
from ..matching.alignment import Alignment
from ..matching.candidates import Candidates
from ..matching.weights import REPEATING, Weights
from ..methods import layered, paper
from ..methods.budget import split, split_evenly
from ..methods.evidence import Evidence, Reading
from ..methods.weighted_evidence import MarkingSizes, Weighted, WeightedEvidence, noise_evidence

METHODS: dict[str, Any] = {"layered": layered.Layered, "paper": paper.Paper}
# Each name costs alpha, so a recipient is scored only if their pools have this part of the matches of the best pool.
MIN_MATCHED_SHARE = 1e-3
# Where recipients' rows are mixed, so many are also tested apart. That leaves out the noise of the others' rows.
MAX_APART = 12
# Every pool counts at least this much in the survey, beside a total of 1 for those that the suspect is drawn from.
SURVEY_FLOOR = 0.1


def record_readings(
    alignments: Sequence[Alignment], key: Key, share: float
) -> Iterator[tuple[Alignment, list[Reading]]]:
    """The readings of each alignment that gives weights."""
    count = sum(len(alignment.weightings) for alignment in alignments)
    each_share = split_evenly(share, max(1, count))
    for alignment in alignments:
        readings = [
            reading
            for weights in alignment.weightings
            for reading in weighted_readings(weights.of_call or alignment.candidates, weights, key, each_share)
        ]
        if readings:
            yield alignment, readings


def weighted_readings(candidates: Candidates, weights: Weights, key: Key, share: float) -> Iterator[Reading]:
    """A reading of all the matched candidates, and one of each recipient's if several are mixed."""
    evidence = _evidence_for(candidates, weights, key)
    positions = candidates.distinct.first[weights.rows]
    values, stands_for, chances = (
        torch.from_numpy(each).float() for each in (weights.values, weights.stands_for, weights.chances)
    )
    rows = keyed(candidates.cells(positions), key)
    weighted = Weighted(rows, values, stands_for, chances, _polarities(candidates, weights))

    def reading(some: Weighted, names: list[str], noise: Evidence | None, its_share: float) -> Reading:
        sharper = evidence.for_naming(some) if names else some
        return Reading(
            method=candidates.facts.method,
            version=candidates.facts.version,
            tests=evidence.tests(some, noise, its_share),
            share=its_share,
            names=names,
            naming_tests=None if sharper is some else evidence.tests(sharper, noise, its_share),
        )

    pools_of = _matched_pools(candidates, weights)
    members_of = {name: np.isin(candidates.pool_of(positions), pools_of[name]) for name in list(pools_of)[:MAX_APART]}
    is_matched = weights.values > 0
    apart = {name: its for name, its in members_of.items() if 0 < is_matched[its].sum() < is_matched.sum()}
    together_share, apart_share = split(share, [1, bool(apart)])
    yield reading(weighted, sorted(pools_of), _noise(candidates, weights, weighted), together_share)
    for name, members in apart.items():
        some = weighted.centred_on(torch.from_numpy(np.flatnonzero(members)))
        yield reading(some, [name], None, split_evenly(apart_share, len(apart)))


def _polarities(candidates: Candidates, weights: Weights) -> torch.Tensor:
    """The share of each candidate's draws that had each polarity. A draw counts as much as its pool is held."""
    places = np.full(len(candidates.distinct.first), -1, np.int32)
    places[weights.rows] = np.arange(len(weights.rows))
    positions = np.flatnonzero((places >= 0)[candidates.distinct.rows])
    rows, pools = places[candidates.distinct.rows[positions]], candidates.pool_of(positions)
    polarities = np.array([pool.facts.polarity for pool in candidates.pools])[pools]
    shares = (weights.shares + np.finfo(float).eps)[pools]
    totals = np.zeros((len(weights.rows), 1 + len(POLARITIES)))
    np.add.at(totals, (rows, polarities), shares)
    return torch.from_numpy(totals / totals.sum(1, keepdims=True)).float()


def _matched_pools(candidates: Candidates, weights: Weights) -> dict[str, list[int]]:
    """For each recipient, the pools that the suspect seems to hold some of. Those with most matches come first."""
    pools_of = defaultdict(list)
    for pool in np.flatnonzero(weights.matches >= MIN_MATCHED_SHARE * weights.matches.max()).tolist():
        for name in {part.facts.recipient for part in candidates.parts_of[candidates.pools[pool].facts.pool]}:
            if name is not None:
                pools_of[name].append(pool)
    return dict(sorted(pools_of.items(), key=lambda pair: (-weights.matches[pair[1]].sum(), pair[0])))


def _evidence_for(candidates: Candidates, weights: Weights, key: Key) -> WeightedEvidence:
    """Weighs the layers as the marker did in the pools that the suspect seems to come from."""
    facts = candidates.facts
    pool_sizes = np.diff(candidates.starts)
    masses = (weights.shares + np.finfo(float).eps) * pool_sizes
    masses /= masses.sum()
    sizes = [(pool.facts.release_rows, pool.facts.call_rows, pool.rows) for pool in candidates.pools]
    release_rows, call_rows, pool_rows = np.exp(masses @ np.log(np.maximum(sizes, 1)))
    chances = masses / pool_sizes + SURVEY_FLOOR / len(candidates)
    survey = candidates.cells(candidates.sample(layered.survey_rows(release_rows, len(facts.labels)), chances))
    marked_for = MarkingSizes(float(release_rows), round(call_rows), round(pool_rows))
    steady: Counter[int] = Counter()
    for pool, mass in zip(candidates.pools, masses, strict=True):
        steady.update(dict.fromkeys(pool.facts.steady, mass))
    mostly_steady = [group for group, mass in steady.items() if mass > 0.5]
    return WeightedEvidence(METHODS[facts.method](**facts.settings), keyed(survey, key), marked_for, mostly_steady)


def _noise(candidates: Candidates, weights: Weights, weighted: Weighted) -> Evidence | None:
    """Noise signs decide much only among rows that repeat."""
    distinct = candidates.distinct
    if not (weights.whole and weights.shares.any() and len(candidates) > REPEATING * len(distinct.first)):
        return None
    kept_share = 1 / candidates.facts.settings.get("candidates", 2)
    members = np.split(weights.rows.argsort()[distinct.rows], candidates.starts[1:-1])
    pools = (
        (pool.facts.pool, torch.from_numpy(its), float(share))
        for pool, its, share in zip(candidates.pools, members, weights.shares, strict=True)
        if share
    )
    values = weighted.values / torch.from_numpy(distinct.copies[weights.rows]).sqrt()
    return noise_evidence(weighted.rows, values, pools, kept_share)
