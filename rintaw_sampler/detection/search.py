"""Looks for each method's mark in each variant of a table, and counts every look against the p-value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log

import torch

from ..format.keyed import KeyedCells
from ..key import Key
from ..methods.evidence import Outcome, Reading, Test
from ..methods.known import SOUGHT
from ..methods.layered_tests import seed_score
from ..methods.method import Method
from ..support.torch_settings import own_settings
from .recipients import NAMELESS_FRACTION, score_names
from .variants import variants

CONCLUSIVE = 1e-15  # a p-value at which long shots are not worth their time
PLAIN_Z = 9.5  # is conclusive even with a fraction of 1e-5, which is less than any of those tests has


@dataclass(frozen=True, eq=False)
class Finding:
    """The outcome of a search."""

    p_value: float
    z: float
    reading: Reading  # the one that scored best
    attainable_z: float
    recipients: list[tuple[str, Outcome]]
    merit: float  # orders findings as their p-values do
    tests: list[Test]  # the best on all channels, and on the common ones

    def within(self, fraction: float) -> "Finding":
        """The finding of a search that had only this fraction of alpha."""
        named = [(name, Outcome(o.merit, o.z, min(1.0, o.p_value / fraction))) for name, o in self.recipients]
        return replace(
            self, p_value=min(1.0, self.p_value / fraction), merit=self.merit + log(fraction), recipients=named
        )

    def without_rows(self) -> "Finding":
        """The finding, less its hold on the table's memory."""
        return replace(self, reading=Reading(self.reading.method, self.reading.version, [], self.reading.attainable_z))


def search(
    rows: KeyedCells,
    method: Method | None,
    reference: KeyedCells | None,
    names: Sequence[str],
    alpha: float,
    others: Sequence[KeyedCells] = (),
) -> Finding:
    """Tests a table's distinct rows, and `others`, the same rows read in other ways.

    With no method, all the usual ones are looked for.
    """
    made: list[Reading] = []
    conclusive = set()
    with own_settings(rows.codes.numel()):
        for reading, may_stop in readings(rows, method, reference, others):
            made.append(reading)
            if any(outcome.p_value < min(CONCLUSIVE, alpha) for outcome, _ in _nameless_outcomes(reading, names)):
                conclusive.add((reading.method, reading.version))
            if may_stop and (reading.method, reading.version) in conclusive:  # This variant may show it better still.
                break
        return conclude(made, rows.key, names, alpha)


def is_plainly_marked(rows: KeyedCells) -> bool:
    """Whether a few of the tests that `search` makes with no method and no names are already conclusive."""
    with own_settings(rows.codes.numel()), torch.inference_mode():
        return seed_score(next(variants(rows, None)).rows) >= PLAIN_Z


def conclude(made: Sequence[Reading], key: Key, names: Sequence[str], alpha: float) -> Finding:
    """The finding from these readings, whose tests' fractions add up to at most 1."""
    outcomes = [pair for reading in made for pair in _nameless_outcomes(reading, names)]
    source = {test: reading for reading in made for test in reading.tests}
    # A test's two outcomes stand side by side.
    leads = [
        max(zip(outcomes[i::2], source, strict=True), key=lambda pair: pair[0][0].merit)[1] for i in (0, 1) if source
    ]
    recipients: list[tuple[str, Outcome]] = []
    if names and outcomes:
        recipients, best = score_names(list(source), key, names, alpha)
        outcomes += [(outcome, source[test]) for outcome, test in best]
    outcomes = outcomes or [(Outcome(0.0, 0.0, 1.0), made[0])]
    best_outcome, reading = max(outcomes, key=lambda pair: pair[0].merit)
    p_value = min(outcome.p_value for outcome, _ in outcomes)
    attainable_z = max(each.attainable_z for each in made)
    return Finding(p_value, best_outcome.z, reading, attainable_z, recipients, best_outcome.merit, leads)


def _nameless_outcomes(reading: Reading, names: Sequence[str]) -> list[tuple[Outcome, Reading]]:
    fraction = NAMELESS_FRACTION if names else 1.0
    tests = (replace(test, fraction=test.fraction * fraction) for test in reading.tests)
    return [(outcome, reading) for test in tests for outcome in test.outcomes()]


def readings(
    rows: KeyedCells, method: Method | None, reference: KeyedCells | None, others: Sequence[KeyedCells] = ()
) -> Iterator[tuple[Reading, bool]]:
    """Yields each reading, with its tests' fractions of the whole of alpha, and whether the search may stop there."""
    methods = SOUGHT if method is None else {method: 1.0}
    for variant in variants(rows, reference, others):
        for each, fraction in methods.items():
            for reading in each.read(variant.rows, variant.reference):
                tests = [replace(test, fraction=test.fraction * fraction * variant.fraction) for test in reading.tests]
                share = (lambda: None) if variant.of_entities else reading.marked_share
                yield replace(reading, tests=tests, marked_share=share), variant.may_stop
