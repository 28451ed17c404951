"""From tests to a p-value and to names. There is one rule for the key and the record, for rows and entities.

Two promises are made, and each has the whole of alpha:

1. The mark is not found in a table that was made without the key. Each test is made on all channels, on the channels
   that are common to all copies, and on the whole mark of each recipient.
2. Nobody is named whose rows had no part in the table. Each test is made on the channels that are a recipient's own.
   Those signs are independent of the table even if it is another recipient's copy.

A recipient is reported only if the mark is found, so a table made without the key is accused with a chance of at most
alpha in all.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import torch

from ..format.signs import PERSONAL, recipient_sums
from ..key import Key
from ..matching.alignment import Alignment
from ..methods.budget import split, split_evenly
from ..methods.evidence import MarkedShare, Outcome, Reading, Test, signed_sum_tail, tail_bound
from ..support.torch_settings import own_settings

# A test on all channels has this many times the alpha of the same test on the common channels.
ALL_CHANNELS_WEIGHT = 3
# Where names are known, their whole marks have this many times the alpha of the tests that use no name.
NAMED_WEIGHT = 3

_NOTHING = Outcome(-math.inf, 0.0, 1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Finding:
    """The outcome of some tests. Its p-values are corrected for the whole search.

    Attributes:
        best: the most significant outcome.
        method: that of the best outcome, as is `version`.
        attainable_z: what a fully marked table like this one would score.
        named: the recipients whose own signs pass alpha. They count only if the mark is found.
        leaders: the best test on all channels and that on the common ones, each in a reading of its own.
        marked_share: estimates the share of marked rows, if the key alone can.
        alignment: the match to the record that the tests rest on.
    """

    best: Outcome = _NOTHING
    p_value: float = 1.0
    method: str | None = None
    version: int | None = None
    attainable_z: float = 0.0
    named: dict[str, Outcome] = field(default_factory=dict)
    leaders: list[Reading] = field(default_factory=list)
    marked_share: Callable[[], MarkedShare | None] | None = None
    alignment: Alignment | None = None

    def without_rows(self) -> Finding:
        """The finding, less its hold on the table's memory."""
        return replace(self, marked_share=None, alignment=None)


def conclude(readings: Sequence[Reading], key: Key, names: Sequence[str], alpha: float) -> Finding:
    """The finding of these readings, for a table that may be a copy of any of the named recipients."""
    attainable_z = max((reading.attainable_z for reading in readings), default=0.0)
    if not (outcomes := list(mark_outcomes(readings, key, names))):
        return Finding(attainable_z=attainable_z)
    best, reading = max(outcomes, key=lambda pair: pair[0])
    p_value = min(outcome.p_value for outcome, _ in outcomes)
    of_names = name_outcomes(readings, key, names, alpha)
    return Finding(
        best=best,
        p_value=p_value,
        method=reading.method,
        version=reading.version,
        attainable_z=attainable_z,
        named=_best_first([(name, outcome) for name, outcome in of_names if outcome.p_value <= alpha]),
        leaders=[best_test(readings, start) for start in (0, PERSONAL)],
        marked_share=reading.marked_share if p_value <= alpha else None,
    )


def merged(findings: Sequence[Finding]) -> Finding:
    """Findings of separate parts of one search, as one."""
    return replace(
        max(findings, key=lambda each: each.best),
        p_value=min(each.p_value for each in findings),
        attainable_z=max(each.attainable_z for each in findings),
        named=_best_first([pair for each in findings for pair in each.named.items()]),
        marked_share=next((each.marked_share for each in findings if each.marked_share), None),
    )


def best_test(readings: Sequence[Reading], start: int) -> Reading:
    """The test that is most significant on the channels from `start` on, as a reading of its own."""
    pairs = [(reading, test) for reading in readings for test in reading.tests]
    reading, test = max(pairs, key=lambda pair: pair[1].outcome(start, pair[1].weight))
    return Reading(reading.method, reading.version, [test], test.weight)


def mark_outcomes(readings: Sequence[Reading], key: Key, names: Sequence[str]) -> Iterator[tuple[Outcome, Reading]]:
    """The outcomes that can show the mark. Of the outcomes for a test's names, only the best is given."""
    for its_names, pairs in _by_names(readings, names, lambda reading: reading.tests):
        personal_sums = _personal_sums([test for _, test in pairs], key, its_names)
        for (reading, test), sums in zip(pairs, personal_sums, strict=True):
            nameless_share, named_share = split(test.weight, [1, NAMED_WEIGHT * bool(its_names)])
            all_share, common_share = split(nameless_share, [ALL_CHANNELS_WEIGHT, 1])
            yield test.outcome(0, all_share), reading
            yield test.outcome(PERSONAL, common_share), reading
            if its_names:
                z = float(sums.max() + test.evidence.sums[PERSONAL:].sum()) / test.evidence.deviation()
                yield Outcome.of(z, tail_bound(z), split_evenly(named_share, len(its_names))), reading


def name_outcomes(
    readings: Sequence[Reading], key: Key, names: Sequence[str], alpha: float
) -> Iterator[tuple[str, Outcome]]:
    """For each test, the outcomes on the names' own signs, from the best down to the first that fails alpha.

    Half of the readings' alpha goes to the test that does best on the common channels. That choice costs nothing,
    since a name's own signs are independent of the common ones.
    """
    groups = [group for group in _by_names(readings, names, lambda each: each.naming_tests or each.tests) if group[0]]
    every_test = (test for _, pairs in groups for _, test in pairs)
    favourite = max(every_test, key=lambda test: test.outcome(PERSONAL, test.weight), default=None)
    handed_over = split_evenly(sum(reading.share for reading in readings), 2)
    for its_names, pairs in groups:
        tests = [test for _, test in pairs]
        for test, sums in zip(tests, _personal_sums(tests, key, its_names), strict=True):
            weight = split_evenly(split_evenly(test.weight, 2) + handed_over * (test is favourite), len(its_names))
            totals = test.evidence.sums[:PERSONAL].numpy()
            norm = float(np.linalg.norm(totals)) or math.inf
            for index in _descending(sums):
                z = float(sums[index]) / norm
                outcome = Outcome.of(z, signed_sum_tail(totals / norm, z), weight)
                yield its_names[index], outcome
                if outcome.p_value > alpha:
                    break


def _by_names(
    readings: Sequence[Reading], names: Sequence[str], tests_of: Callable[[Reading], list[Test]]
) -> Iterator[tuple[Sequence[str], list[tuple[Reading, Test]]]]:
    """The tests in runs that have the same names, so that a long list of names is hashed once for them all."""
    for own_names, alike in groupby(readings, lambda reading: reading.names):
        if pairs := [(reading, test) for reading in alike for test in tests_of(reading)]:
            yield names if own_names is None else own_names, pairs


def _personal_sums(tests: Sequence[Test], key: Key, names: Sequence[str]) -> np.ndarray:
    """The evidence on the personal channels, under each name's signs: [tests, names]."""
    if not names:
        return np.empty((len(tests), 0))
    deviations = np.array([test.evidence.deviation() for test in tests]).clip(max=np.finfo(float).max)
    # Evidence may be of any size, so it is standardised for the sums in float32.
    standard = torch.stack([test.evidence.sums[:PERSONAL] / each for test, each in zip(tests, deviations, strict=True)])
    with own_settings(len(names) * PERSONAL):
        standard_sums = recipient_sums(key, names, standard.T.float().contiguous())
    sums: np.ndarray = standard_sums.numpy().T * deviations[:, None]
    return sums


def _descending(scores: np.ndarray) -> Iterator[int]:
    """The places of the scores, from the greatest down. Nearly always the first is enough, so the sort comes later."""
    yield int(scores.argmax())
    yield from np.argsort(-scores, kind="stable")[1:].tolist()


def _best_first(outcomes: list[tuple[str, Outcome]]) -> dict[str, Outcome]:
    """Each name's best outcome."""
    best: dict[str, Outcome] = {}
    for name, outcome in sorted(outcomes, key=lambda pair: pair[1], reverse=True):
        best.setdefault(name, outcome)
    return best
