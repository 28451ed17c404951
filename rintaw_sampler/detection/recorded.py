"""The test with a record. Matching gives weights without a key, and only then are the signs looked at."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..format.keyed import keyed
from ..format.signs import PERSONAL, recipient_sums
from ..key import Key
from ..matching.alignment import Alignment
from ..matching.candidates import Candidates
from ..matching.weights import REPEATING, Weights
from ..methods import layered, paper
from ..methods.evidence import Evidence, Outcome, Reading, Test, tail_bound
from ..methods.weighted_evidence import Release, Weighted, WeightedEvidence, noise_evidence, signed_sum_tail
from .search import Finding, conclude

METHODS: dict[str, Any] = {"layered": layered.Layered, "paper": paper.Paper}
VERSIONS = {"layered": layered.VERSION, "paper": paper.VERSION}
SURVEY_FACTOR, FEWEST_SURVEYED, MOST_SURVEYED = 32, 4096, 32_768  # as the marker's survey grows with the release
# Where several recipients' rows are mixed, the most present are also tested apart, which leaves out the others' noise.
MOST_APART, LEAST_APART, APART_FRACTION = 12, 0.02, 0.4
NAMELESS_FRACTIONS = {True: 0.1, False: 0.5}  # of alpha, by whether all the rows had a recipient
LEAST_NAMED = 1e-3  # of the matches to the pool that has most


def record_findings(
    alignments: Sequence[Alignment], key: Key, alpha: float
) -> Iterator[tuple[Alignment, float, Finding]]:
    """Yields each finding, with the fraction of alpha that it has yet to pay for. The fractions add up to 1."""
    weighted = [(alignment, weights) for alignment in alignments for weights in alignment.weightings]
    matched = sum(weights.matched for _, weights in weighted)
    evidences: dict[tuple[Alignment, bytes], WeightedEvidence] = {}  # weights that lie on the same pools share one
    for alignment, weights in weighted:
        share, method = 0.5 / len(weighted) + 0.5 * weights.matched / matched, alignment.candidates.facts.method
        masses = (weights.shares + 1e-12) * np.diff(alignment.candidates.starts)
        masses /= masses.sum()
        if (kind := (alignment, masses.round(3).tobytes())) not in evidences:
            evidences[kind] = _evidence_for(alignment.candidates, masses, key)
        for part, look in _looks(alignment.candidates, weights, evidences[kind], key):
            reading = Reading(method, VERSIONS[method], look.tests, attainable_z=0.0)
            yield alignment, share * part, _concluded(reading, look, key, alpha * share * part)


class Look(NamedTuple):
    """Tests on one set of weights. The fractions of each list add up to 1."""

    tests: list[Test]
    naming_tests: list[Test]  # valid only on a name's own signs
    names: list[str]
    is_all_named: bool  # whether every pool that the weights lie on had a recipient


def _looks(
    candidates: Candidates, weights: Weights, evidence: WeightedEvidence, key: Key
) -> Iterator[tuple[float, Look]]:
    """Yields each look, with its fraction of alpha."""
    positions = candidates.distinct.first[weights.rows]
    values, stands_for, chances = (
        torch.from_numpy(each).float() for each in (weights.values, weights.stands_for, weights.chances)
    )
    weighted = Weighted(keyed(candidates.cells(positions), key), values, stands_for, chances, weights.matched)

    def look(some: Weighted, recipients: set[str | None], noise: Evidence | None = None) -> Look:
        names, tests = sorted(filter(None, recipients)), evidence.tests(some, noise)
        sharper = evidence.for_naming(some) if names else some
        return Look(tests, tests if sharper is some else evidence.tests(sharper, noise), names, None not in recipients)

    # Each name costs alpha, so only those are scored whose pools the suspect seems to hold some of.
    held = compress(candidates.pools, weights.matches >= LEAST_NAMED * weights.matches.max())
    recipients = {part.facts.recipient for pool in held for part in candidates.parts_of[pool.facts.pool]}
    apart = _apart(candidates, weights, positions)
    yield 1 - APART_FRACTION * bool(apart), look(weighted, recipients, _noise(candidates, weights, weighted))
    for name, members in apart.items():
        yield APART_FRACTION / len(apart), look(weighted.centred_on(torch.from_numpy(members)), {name})


def _concluded(reading: Reading, look: Look, key: Key, alpha: float) -> Finding:
    """Whether the mark is there, with no name or with the whole of a recipient's, and whose own signs the rows bear.

    These are two promises: not to find a mark in a table made without the key, and not to name someone whose rows are
    not in it. So each has all of alpha.
    """
    finding = conclude([reading], key, [], alpha)
    if not look.names:
        return finding
    nameless = NAMELESS_FRACTIONS[look.is_all_named]
    finding = finding.within(nameless)
    for test, scores in zip(look.tests, _personal_sums(look.tests, key, look.names).T, strict=True):
        total = float(scores.max() + test.evidence.sums[PERSONAL:].sum())
        z = total / (math.sqrt(test.evidence.squares.sum()) or math.inf)
        whole = Outcome.of(z, tail_bound(z), (1 - nameless) * test.fraction / len(look.names))
        finding = replace(finding, merit=whole.merit, z=z) if whole.merit > finding.merit else finding
        finding = replace(finding, p_value=min(finding.p_value, whole.p_value))

    named: dict[str, Outcome] = {}
    for test, scores in zip(look.naming_tests, _personal_sums(look.naming_tests, key, look.names).T, strict=True):
        weights = test.evidence.sums[:PERSONAL].numpy()
        norm = float(np.linalg.norm(weights)) or math.inf
        for score, index in zip(*(each.tolist() for each in scores.sort(descending=True)), strict=True):
            name, z = look.names[index], score / norm
            own = Outcome.of(z, signed_sum_tail(weights / norm, z), test.fraction / len(look.names))
            if own.p_value > alpha:
                break
            named[name] = max(own, named.get(name, own))
    return replace(finding, recipients=sorted(named.items(), key=lambda pair: -pair[1].merit))


def _personal_sums(tests: list[Test], key: Key, names: list[str]) -> Tensor:
    """The evidence on the personal channels, under each name's signs: [names, tests]."""
    return recipient_sums(key, names, torch.stack([test.evidence.sums[:PERSONAL] for test in tests], 1).float())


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


def _apart(candidates: Candidates, weights: Weights, positions: np.ndarray) -> dict[str, np.ndarray]:
    """For each recipient who has some but not nearly all of the matches, the places of their candidates."""
    owners = np.array([pool.facts.recipient or "" for pool in candidates.pools])[candidates.pool_of(positions)]
    masses: Counter[str] = Counter()
    for name in np.unique(owners[weights.values > 0]):
        masses[str(name)] = weights.values[owners == name].clip(min=0).sum() / weights.values.clip(min=0).sum()
    names = [name for name, mass in masses.most_common(MOST_APART) if name and LEAST_APART <= mass <= 0.8]
    return {name: np.flatnonzero(owners == name) for name in names}
