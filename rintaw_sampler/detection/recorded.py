"""The test with a record. Matching gives weights without a key, and only then are the signs looked at."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..format.keyed import KeyedCells, keyed
from ..key import Key
from ..matching.alignment import Alignment
from ..matching.candidates import Candidates
from ..matching.weights import REPEATING, Weights
from ..methods import layered, paper
from ..methods.evidence import Evidence, Reading, Test
from ..methods.weighted_evidence import Release, WeightedEvidence, noise_evidence
from .search import Finding, conclude

METHODS: dict[str, Any] = {"layered": layered.Layered, "paper": paper.Paper}
VERSIONS = {"layered": layered.VERSION, "paper": paper.VERSION}
SURVEY_FACTOR, FEWEST_SURVEYED, MOST_SURVEYED = 32, 4096, 32_768  # as the marker's survey grows with the release
# Where several recipients' rows are mixed, the most present are also tested apart, which leaves out the others' noise.
MOST_APART, LEAST_APART, APART_FRACTION = 12, 0.02, 0.4
LEAST_NAMED = 1e-3  # of the matches to the pool that has most


def record_findings(
    alignments: Sequence[Alignment], key: Key, alpha: float
) -> Iterator[tuple[Alignment, float, Finding]]:
    """Yields each finding, with the fraction of alpha that it has yet to pay for. The fractions add up to 1."""
    weighted = [(alignment, weights) for alignment in alignments for weights in alignment.weightings()]
    matched = sum(weights.matched for _, weights in weighted)
    for alignment, weights in weighted:
        share, method = 0.5 / len(weighted) + 0.5 * weights.matched / matched, alignment.candidates.facts.method
        for part, tests, names in _looks(alignment.candidates, weights, key):
            reading = Reading(method, VERSIONS[method], tests, attainable_z=0.0)
            yield alignment, share * part, conclude([reading], key, names, alpha * share * part)


def _looks(candidates: Candidates, weights: Weights, key: Key) -> Iterator[tuple[float, list[Test], list[str]]]:
    """Yields a fraction of alpha, tests that divide it, and the recipients to score on them."""
    positions = candidates.distinct.first[weights.rows]
    rows, values = keyed(candidates.cells(positions), key), torch.from_numpy(weights.values).float()
    masses = (weights.shares + 1e-12) * np.diff(candidates.starts)
    evidence = _evidence_for(candidates, masses / masses.sum(), key)

    # Each name costs alpha, so only those are scored whose pools the suspect seems to hold some of.
    held = compress(candidates.pools, weights.matches >= LEAST_NAMED * weights.matches.max())
    names = sorted(
        {name for pool in held for part in candidates.parts_of[pool.facts.pool] if (name := part.facts.recipient)}
    )
    apart = _apart(candidates, weights, positions)
    yield (
        1 - APART_FRACTION * bool(apart),
        evidence.tests(rows, values, weights.matched, _noise(candidates, weights, rows, values)),
        names,
    )
    for name, (members, own) in apart.items():
        tests = evidence.tests(rows.take(torch.from_numpy(members)), torch.from_numpy(own).float(), weights.matched)
        yield APART_FRACTION / len(apart), tests, [name]


def _evidence_for(candidates: Candidates, masses: np.ndarray, key: Key) -> WeightedEvidence:
    """Weighs the layers as the marker did in the pools that the suspect seems to come from."""
    facts = candidates.facts
    if facts.method not in METHODS:
        raise InputError(f"The record was made by a method {facts.method!r} that this release does not know. Upgrade.")
    sizes = [(pool.facts.release_rows, pool.facts.call_rows, pool.rows) for pool in candidates.pools]
    release_rows, call_rows, pool_rows = np.exp(masses @ np.log(np.maximum(sizes, 1)))
    surveyed = int(np.clip(SURVEY_FACTOR * np.sqrt(release_rows), FEWEST_SURVEYED, MOST_SURVEYED))
    survey = candidates.cells(candidates.sample(surveyed, masses / np.diff(candidates.starts) + 0.1 / len(candidates)))
    release = Release(float(release_rows), round(call_rows), round(pool_rows))
    return WeightedEvidence(METHODS[facts.method](**facts.settings), keyed(survey, key), release)


def _noise(candidates: Candidates, weights: Weights, rows: KeyedCells, values: torch.Tensor) -> Evidence | None:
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
    return noise_evidence(rows, values / torch.from_numpy(distinct.copies[weights.rows]).sqrt(), pools, kept_share)


def _apart(candidates: Candidates, weights: Weights, positions: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each recipient who has some but not nearly all of the matches, their candidates and centred weights."""
    owners = np.array([pool.facts.recipient or "" for pool in candidates.pools])[candidates.pool_of(positions)]
    masses: Counter[str] = Counter()
    for name in np.unique(owners[weights.values > 0]):
        masses[str(name)] = weights.values[owners == name].clip(min=0).sum() / weights.values.clip(min=0).sum()
    names = [name for name, mass in masses.most_common(MOST_APART) if name and LEAST_APART <= mass <= 0.8]
    members = {name: np.flatnonzero(owners == name) for name in names}
    return {name: (its, weights.values[its] - weights.values[its].mean()) for name, its in members.items()}
