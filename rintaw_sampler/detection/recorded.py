"""The test with a record. Matching gives weights without a key, and only then are the signs looked at."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ..errors import InputError
from ..format.keyed import KeyedCells, keyed
from ..key import Key
from ..matching.alignment import Alignment
from ..matching.candidates import Candidates
from ..matching.weights import REPEATING, Weights
from ..methods.evidence import Evidence, Outcome, Test
from ..methods.layered import Layered
from ..methods.paper import Paper
from ..methods.weighted_evidence import Release, WeightedEvidence, noise_evidence
from .recipients import NAMELESS_FRACTION, score_names

METHODS: dict[str, Any] = {Layered.name: Layered, Paper.name: Paper}
SURVEY_FACTOR, FEWEST_SURVEYED, MOST_SURVEYED = 32, 4096, 32_768  # as the marker's survey grows with the release
# Where several recipients' rows are mixed, the most present are also tested apart, which leaves out the others' noise.
MOST_APART, LEAST_APART, APART_FRACTION = 12, 0.02, 0.4


class RecordFinding(NamedTuple):
    p_value: float
    z: float
    recipients: dict[str, Outcome]  # those that pass alpha
    best: Alignment | None  # of the family that scored best


def search_record(alignments: Sequence[Alignment], key: Key, alpha: float, fraction: float = 1.0) -> RecordFinding:
    """Tests each family of candidates, with this fraction of alpha in all."""
    weighted = [(alignment, weights) for alignment in alignments for weights in alignment.weightings()]
    matched = sum(weights.matched for _, weights in weighted)
    outcomes: list[tuple[Outcome, Alignment | None]] = [(Outcome(-np.inf, 0.0, 1.0), None)]
    recipients: dict[str, Outcome] = {}
    for alignment, weights in weighted:
        share = fraction * (0.5 / len(weighted) + 0.5 * weights.matched / matched)
        for part, tests, names in _looks(alignment.candidates, weights, key):
            found, named = _outcomes(tests, key, names, alpha, share * part)
            outcomes += [(outcome, alignment) for outcome in found]
            recipients |= {name: max(outcome, recipients.get(name, outcome)) for name, outcome in named}
    best, its_alignment = max(outcomes, key=lambda pair: pair[0].merit)
    return RecordFinding(min(outcome.p_value for outcome, _ in outcomes), best.z, recipients, its_alignment)


def _looks(candidates: Candidates, weights: Weights, key: Key) -> Iterator[tuple[float, list[Test], list[str]]]:
    """Yields a fraction of alpha, tests that divide it, and the recipients to score on them."""
    positions = candidates.distinct.first[weights.rows]
    rows, values = keyed(candidates.cells(positions), key), torch.from_numpy(weights.values).float()
    masses = (weights.shares + 1e-12) * np.diff(candidates.starts)
    evidence = _evidence_for(candidates, masses / masses.sum(), key)

    names = sorted({part.facts.recipient for part in candidates.parts if part.facts.recipient is not None})
    apart = _apart(candidates, weights, positions)
    yield (
        1 - APART_FRACTION * bool(apart),
        evidence.tests(rows, values, _noise(candidates, weights, rows, values)),
        names,
    )
    for name, (members, own) in apart.items():
        tests = evidence.tests(rows.take(torch.from_numpy(members)), torch.from_numpy(own).float())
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
    members = np.split(weights.rows.argsort()[distinct.rows], candidates.starts[1:-1])
    pools = (
        (pool.facts.pool, torch.from_numpy(its), pool.facts.places / pool.rows, float(share))
        for pool, its, share in zip(candidates.pools, members, weights.shares, strict=True)
        if share
    )
    return noise_evidence(rows, values / torch.from_numpy(distinct.copies[weights.rows]).sqrt(), pools)


def _apart(candidates: Candidates, weights: Weights, positions: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each recipient who has some but not nearly all of the matches, their candidates and centred weights."""
    owners = np.array([pool.facts.recipient or "" for pool in candidates.pools])[candidates.pool_of(positions)]
    masses: Counter[str] = Counter()
    for name in np.unique(owners[weights.values > 0]):
        masses[str(name)] = weights.values[owners == name].clip(min=0).sum() / weights.values.clip(min=0).sum()
    names = [name for name, mass in masses.most_common(MOST_APART) if name and LEAST_APART <= mass <= 0.8]
    members = {name: np.flatnonzero(owners == name) for name in names}
    return {name: (its, weights.values[its] - weights.values[its].mean()) for name, its in members.items()}


def _outcomes(
    tests: list[Test], key: Key, names: list[str], alpha: float, fraction: float
) -> tuple[list[Outcome], list[tuple[str, Outcome]]]:
    """The outcome of every test, and of each name that passes, where all together have this fraction of alpha."""
    nameless = NAMELESS_FRACTION if names else 1.0
    outcomes = [each for test in tests for each in replace(test, fraction=test.fraction * nameless).outcomes()]
    named, best = score_names(tests, key, names, alpha * fraction) if names else ([], [])
    outcomes += [outcome for outcome, _ in best]
    return [each.within(fraction) for each in outcomes], [(name, each.within(fraction)) for name, each in named]
