"""Scores the names of recipients against a table's evidence."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from ..errors import InputError
from ..format.signs import PERSONAL, recipient_name, recipient_sums
from ..key import Key
from ..methods.evidence import Outcome, Test, tail_bound

Recipients = Iterable[str | int] | os.PathLike[str]
Names = dict[str, str | int]  # each name as it is hashed, and as it was given

TESTS = 4  # how many of the search's tests each name is scored on
# With names, alpha is divided among the tests that use none, those on the whole of each name's mark, and those on the
# part that is the recipient's alone. Only the last can name someone.
NAMELESS_FRACTION, WHOLE_FRACTION, PERSONAL_FRACTION = 0.3, 0.2, 0.5


class Tracing(NamedTuple):
    matches: list[tuple[str, Outcome]]  # the names that pass alpha, best first
    best: list[tuple[Outcome, Test]]  # for each test, the best name's outcome on its whole mark and on its own part


def require_recipients(recipients: Recipients) -> list[str | int]:
    """The names as they were given."""
    if isinstance(recipients, os.PathLike):
        from ..files import read_names

        recipients = read_names(recipients)
    if isinstance(recipients, str | bytes) or not isinstance(recipients, Iterable):
        raise InputError("recipients must be a list of names, or the pathlib.Path of a file with one a line.")
    if not (names := list(recipients)):
        raise InputError("The list of recipients is empty.")
    return names


def hashed_names(recipients: Recipients) -> Names:
    return {recipient_name(name): name for name in require_recipients(recipients)}


def score_names(tests: Sequence[Test], key: Key, names: Sequence[str], alpha: float) -> Tracing:
    """The signs of a name whose rows are not in the table are independent of it, even if it is another's marked copy.

    So the tests can be picked by how they score on the channels common to all copies, at no cost.
    """
    picked = sorted(tests, key=lambda test: test.outcomes()[1].merit, reverse=True)[:TESTS]
    sums = torch.stack([test.evidence.sums for test in picked], 1)
    norms = sums[:PERSONAL].norm(dim=0).clamp(min=1e-30)
    scores = recipient_sums(key, names, (sums[:PERSONAL] / norms).float()).double()  # [names, tests]

    def personal(z: float) -> Outcome:
        return Outcome.of(z, tail_bound(z), PERSONAL_FRACTION / len(names) / len(picked))

    best = []
    for test, own, norm in zip(picked, scores.amax(0).tolist(), norms.tolist(), strict=True):
        total = own * norm + float(test.evidence.sums[PERSONAL:].sum())
        z = total / (math.sqrt(test.evidence.squares.sum()) or math.inf)
        # This sum holds the common channels that the test was picked by, so it keeps its own fraction.
        best += [
            (Outcome.of(z, tail_bound(z), WHOLE_FRACTION * test.fraction / len(names)), test),
            (personal(own), test),
        ]

    matches = []
    for z, index in zip(*(t.tolist() for t in scores.amax(1).sort(descending=True)), strict=True):
        if (outcome := personal(z)).p_value > alpha:
            break
        matches.append((names[index], outcome))
    return Tracing(matches, best)
