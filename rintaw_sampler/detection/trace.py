"""Names the recipients whose copies a table came from."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from ..errors import InputError
from ..format.signs import PERSONAL, recipient_name, recipient_sums
from ..key import Key
from ..methods.evidence import tail_bound
from ..methods.method import Method
from ..support.devices import Device
from .detect import DEFAULT_ALPHA, SMALLEST_P, check_arguments
from .search import search
from .suspect import Suspect, examine, reference_sample

Recipients = Iterable[str | int] | os.PathLike[str]
TESTS = 2  # how many of the search's tests each name is scored on


@dataclass(frozen=True)
class Match:
    """A recipient whose mark the table carries. The p-value is corrected for the number of names tried."""

    recipient: str | int
    p_value: float
    z: float


def trace(
    table: object,
    key: Key,
    recipients: Recipients,
    *,
    reference: object = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
) -> list[Match]:
    """The recipients whose marks a table carries, best first; empty if there are none.

    The chance of naming anyone whose rows are not in the table is at most `alpha`. `recipients` is a list of names,
    or the `Path` of a file with one a line. The other arguments are those of `detect`.
    """
    return trace_table(table, key, recipients, reference, alpha, method, device)[0]


def trace_table(
    table: object,
    key: Key,
    recipients: Recipients,
    reference: object,
    alpha: float,
    method: Method | None,
    device: Device,
) -> tuple[list[Match], Suspect]:
    """As `trace`, with what was read."""
    check_arguments(key, alpha, method)
    given = recipient_names(recipients)
    suspect = examine(table, key, device)
    device = suspect.sample.device
    finding = search(suspect.sample, key, method, reference_sample(reference, key, device))

    # An innocent name's code is independent of everything here, so the best tests may be picked at no cost.
    evidence = sorted((test.evidence for test in finding.tests), key=lambda e: -e.z(PERSONAL))[:TESTS]
    directions = torch.stack([e.sums[:PERSONAL] / (float(e.sums[:PERSONAL].norm()) or math.inf) for e in evidence], 1)
    names = list(given)
    scores = recipient_sums(key, names, directions.to(device, torch.float32)).amax(1)

    matches = []
    for z, index in zip(*(t.tolist() for t in scores.sort(descending=True)), strict=True):
        p_value = tail_bound(z) * len(names) * len(evidence)
        if p_value > alpha:
            break
        matches.append(Match(given[names[index]], max(SMALLEST_P, p_value), z))
    return matches, suspect


def recipient_names(recipients: Recipients) -> dict[str, str | int]:
    """Each name as it is hashed, and as it was given."""
    if isinstance(recipients, os.PathLike):
        from ..files import read_names

        recipients = read_names(recipients)
    if isinstance(recipients, str | bytes) or not isinstance(recipients, Iterable):
        raise InputError("recipients must be a list of names, or the pathlib.Path of a file with one a line.")
    names = {recipient_name(name): name for name in recipients}
    if not names:
        raise InputError("The list of recipients is empty.")
    return names
