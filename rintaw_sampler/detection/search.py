"""Looks for each method's mark in each variant of a table, and counts every look against the p-value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..format.keyed import KeyedCells
from ..methods.evidence import Outcome, Reading
from ..methods.known import SOUGHT
from ..methods.method import Method
from .recipients import NAMELESS_FRACTION, score_names
from .variants import variants

CONCLUSIVE = 1e-15  # a p-value at which long shots are not worth their time


@dataclass(frozen=True, eq=False)
class Finding:
    """The outcome of a search."""

    p_value: float
    z: float
    reading: Reading  # the one that scored best
    attainable_z: float
    recipients: list[tuple[str, Outcome]]


def search(
    rows: KeyedCells, method: Method | None, reference: KeyedCells | None, names: Sequence[str], alpha: float
) -> Finding:
    """Tests a table's distinct rows. With no method, all the usual ones are looked for."""
    fraction = NAMELESS_FRACTION if names else 1.0
    made: list[Reading] = []
    outcomes: list[tuple[Outcome, Reading]] = []
    for reading, may_stop in readings(rows, method, reference):
        made.append(reading)
        for test in reading.tests:
            outcomes += [(outcome, reading) for outcome in replace(test, fraction=test.fraction * fraction).outcomes()]
        if may_stop and any(outcome.p_value < min(CONCLUSIVE, alpha) for outcome, _ in outcomes):
            break

    recipients: list[tuple[str, Outcome]] = []
    if names and outcomes:
        source = {test: reading for reading in made for test in reading.tests}
        recipients, best = score_names(list(source), rows.key, names, alpha)
        outcomes += [(outcome, source[test]) for outcome, test in best]
    outcomes = outcomes or [(Outcome(0.0, 0.0, 1.0), made[0])]
    best_outcome, reading = max(outcomes, key=lambda pair: pair[0].merit)
    p_value = min(outcome.p_value for outcome, _ in outcomes)
    return Finding(p_value, best_outcome.z, reading, max(each.attainable_z for each in made), recipients)


def readings(rows: KeyedCells, method: Method | None, reference: KeyedCells | None) -> Iterator[tuple[Reading, bool]]:
    """Yields each reading, with its tests' fractions of the whole of alpha, and whether the search may stop there."""
    methods = SOUGHT if method is None else {method: 1.0}
    for variant in variants(rows, reference):
        for each, fraction in methods.items():
            for reading in each.read(variant.rows, variant.reference):
                tests = [replace(test, fraction=test.fraction * fraction * variant.fraction) for test in reading.tests]
                yield replace(reading, tests=tests), variant.may_stop
