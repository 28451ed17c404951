"""Tells whether a table carries a key's mark."""

import math
import sys
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from scipy.special import ndtri

from ..format.cells import Cells
from ..key import Key, require_key
from ..methods.method import Method, require_method
from ..support.arguments import require_number
from ..support.devices import Device
from .search import search
from .suspect import Suspect, examine, reference_sample

DEFAULT_ALPHA = 1e-4
SMALLEST_P = sys.float_info.min  # a smaller p-value is given as this, and never as 0
# "Not found" needs a table in which a mark would stand this far above the normal quantile of alpha: one part for the
# corrections to the p-value, and the rest to be found 19 times in 20.
POWER_MARGIN = 2.6
NAMELESS = "The table has no header. If its columns had names when it was marked, restore them or give a reference."
SHARE_Z = 3.0  # the marked share is given when it stands this many standard errors above 0
SHARE_ERROR = 0.15  # the relative error of what a fully marked table is taken to score


@dataclass(frozen=True)
class Detection:
    """The result of `detect`. It is true if the mark was found.

    Attributes:
        detected: whether `p_value` is at most `alpha`.
        verdict: "found", "not found", or "too few rows" if even a fully marked table like this could be missed.
        p_value: at most this share of keys would give such evidence in a table made without them.
        z: the strength of the evidence, in standard deviations.
        rows: how many rows were read.
        columns: how many columns were read.
        alpha: the threshold.
        marked_share: about what share of the rows carry the mark with their values unchanged, if that can be told.
        marked_share_interval: a 95% interval for it.
        key_fingerprint: the public name of the key.
        advice: what could have hidden a mark in this table, if anything stands out.
    """

    detected: bool
    verdict: Literal["found", "not found", "too few rows"]
    p_value: float
    z: float
    rows: int
    columns: int
    alpha: float
    marked_share: float | None
    marked_share_interval: tuple[float, float] | None
    key_fingerprint: str
    advice: str | None

    def __bool__(self) -> bool:
        return self.detected

    def __str__(self) -> str:
        lead = {"found": "Mark found", "not found": "Mark not found", "too few rows": "Too few distinct rows to tell"}
        text = f"{lead[self.verdict]}: p = {self.p_value:.2g}, z = {self.z:.1f}. "
        text += f"Read {self.rows:,} rows and {self.columns:,} columns."
        if self.marked_share is not None and self.marked_share_interval is not None:
            low, high = self.marked_share_interval
            text += f" About {self.marked_share:.0%} of the rows carry it unchanged ({low:.0%} to {high:.0%})."
        return f"{text} {self.advice}" if self.advice else text


def detect(
    table: object,
    key: Key,
    *,
    reference: object = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
) -> Detection:
    """Tests a table for the key's mark. The p-value holds for any table that was made without the key.

    Args:
        table: anything that a sampler returns, or the path of a file.
        reference: unmarked rows from the same generator, or its training data. They help with filtered and tiny
            tables, and let renamed columns be matched.
        alpha: the chance of a false accusation that is accepted.
        method: the method that marked the table. By default both `Layered` and `Paper()` are looked for.
    """
    return detect_with(table, key, reference, alpha, method, device)


def detect_with(
    table: object,
    key: Key,
    reference: object,
    alpha: float,
    method: Method | None,
    device: Device,
    ignore: Iterable[Hashable] = (),
) -> Detection:
    """As `detect`, for a sampler, which has a reference ready and knows which columns it left out."""
    check_arguments(key, alpha, method)
    suspect = examine(table, key, device, ignore)
    ranks = reference if isinstance(reference, Cells) else reference_sample(reference, key, suspect.sample.device)
    return judge(suspect, key, ranks, alpha, method)


def check_arguments(key: Key, alpha: float, method: Method | None) -> None:
    require_key(key)
    require_number("alpha", alpha, 1e-300, 0.5)
    if method is not None:
        require_method(method)


def judge(suspect: Suspect, key: Key, reference: Cells | None, alpha: float, method: Method | None) -> Detection:
    """The verdict on a table that has been read."""
    finding = search(suspect.sample, key, method, reference)
    detected = bool(finding.p_value <= alpha)
    telling = finding.attainable_z >= POWER_MARGIN - ndtri(alpha)
    nameless = all(column.name == column.place for column in suspect.sample.columns)
    share = interval = None
    if detected and finding.marked_share is not None:
        estimate, error = finding.marked_share
        if estimate >= SHARE_Z * error:
            share = min(1.0, estimate)
            margin = 1.96 * math.hypot(error, SHARE_ERROR * estimate)
            interval = (max(0.0, share - margin), min(1.0, estimate + margin))
    return Detection(
        detected=detected,
        verdict="found" if detected else "not found" if telling else "too few rows",
        p_value=max(SMALLEST_P, finding.p_value),
        z=finding.z,
        rows=suspect.rows,
        columns=suspect.columns,
        alpha=float(alpha),
        marked_share=share,
        marked_share_interval=interval,
        key_fingerprint=key.fingerprint,
        advice=NAMELESS if nameless and not detected and reference is None else None,
    )
