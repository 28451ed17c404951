"""Turns the tests on a table that has been read into a verdict."""

import math
import sys
from dataclasses import dataclass, field, replace
from typing import Any

from scipy.special import ndtri

from ..errors import InputError
from ..format.cells import Cells
from ..format.keyed import keyed
from ..format.signs import CHANNELS, PERSONAL
from ..key import Key, require_key
from ..methods.method import Method, require_method
from ..support.arguments import require_number
from ..support.devices import Device
from ..support.torch_settings import own_settings
from ..tables.sample import Sample, read_sample
from .misread import misreading
from .recipients import Names, Recipients, hashed_names
from .result import Detection, Match, Verdict
from .search import Finding, search

DEFAULT_ALPHA = 1e-4
SMALLEST_P = sys.float_info.min  # a smaller p-value is given as this, and never as 0
# "Not found" needs a table in which a mark would stand this far above the normal quantile of alpha: one part for the
# corrections to the p-value, and the rest to be found 99 times in 100.
POWER_MARGIN = 3.4
COMMON_PART = math.sqrt(1 - PERSONAL / CHANNELS)  # of the z of a recipient's copy, without the name

NO_HEADER = "The table has no header. If its columns had names when it was marked, restore them or give a reference."
GIVE_NAMES = "If it may be a recipient's copy, give the recipients: their names make the test stronger."
GIVE_REFERENCE = "If its columns were renamed, or its rows filtered and changed, give a reference."
GIVE_METHOD = "A mark by Paper with other columns than its default needs the same method."


@dataclass(frozen=True, eq=False)
class Detector:
    """What is asked of a table. It holds no table but the reference, so one sample can go before many detectors."""

    key: Key
    names: Names = field(default_factory=dict)
    reference: Cells | None = None
    alpha: float = DEFAULT_ALPHA
    method: Method | None = None

    def __post_init__(self) -> None:
        require_key(self.key)
        require_number("alpha", self.alpha, 1e-300, 0.5)
        if self.method is not None:
            require_method(self.method)

    @classmethod
    def of(
        cls,
        key: Key,
        *,
        recipients: Recipients | None = None,
        reference: object = None,
        alpha: float = DEFAULT_ALPHA,
        method: Method | None = None,
        device: Device = None,
    ) -> "Detector":
        """Checks the arguments of `detect`, and reads the reference."""
        detector = cls(key, {} if recipients is None else hashed_names(recipients), None, alpha, method)
        return detector if reference is None else detector.with_reference(reference, device)

    def with_reference(self, reference: object, device: Device = None) -> "Detector":
        try:
            return replace(self, reference=read_sample(reference, device).cells)
        except InputError as error:
            raise InputError(f"In the reference: {error}") from None

    def judge(self, sample: Sample) -> Detection:
        with own_settings(sample.cells.codes.numel()):
            return self.verdict(self.search(sample), sample)

    def search(self, sample: Sample, fraction: float = 1.0) -> Finding:
        """Looks for the mark with this fraction of alpha."""
        rows = keyed(sample.cells, self.key)
        reference = None if self.reference is None else keyed(self.reference.to(rows.device), self.key)
        others = [keyed(cells, self.key) for cells in sample.others.values()]
        return search(rows, self.method, reference, list(self.names), self.alpha * fraction, others).within(fraction)

    def verdict(self, finding: Finding, sample: Sample) -> Detection:
        share = finding.reading.marked_share() if finding.p_value <= self.alpha else None
        judged = self._judged(finding)
        return Detection(
            rows=sample.rows,
            columns=sample.columns,
            alpha=float(self.alpha),
            marked_share=share and share.estimate,
            marked_share_interval=share and (share.low, share.high),
            key_fingerprint=self.key.fingerprint,
            advice=self._advice(judged["verdict"], sample),
            **judged,
        )

    def revised(self, detection: Detection, finding: Finding) -> Detection:
        """A table's result, in the light of a finding that takes in further evidence."""
        judged = self._judged(finding)
        return replace(detection, advice=None if judged["detected"] else detection.advice, **judged)

    def _judged(self, finding: Finding) -> dict[str, Any]:
        detected = bool(finding.p_value <= self.alpha)
        needed_z = POWER_MARGIN - float(ndtri(self.alpha))
        is_telling = finding.attainable_z * (1 if self.names else COMMON_PART) >= needed_z
        return {
            "detected": detected,
            "verdict": "found" if detected else "not found" if is_telling else "too few rows",
            "p_value": max(SMALLEST_P, finding.p_value),
            "z": finding.z,
            "method": finding.reading.method if detected else None,
            "version": finding.reading.version if detected else None,
            "recipients": [Match(self.names[name], max(SMALLEST_P, o.p_value), o.z) for name, o in finding.recipients],
        }

    def _advice(self, verdict: Verdict, sample: Sample) -> str | None:
        if verdict == "found":
            return None
        if doubt := misreading(sample):
            return doubt
        if self.reference is None and all(column.name == column.place for column in sample.cells.columns):
            return NO_HEADER
        if verdict == "too few rows":
            return None if self.names else GIVE_NAMES
        hints = [(GIVE_REFERENCE, self.reference), (GIVE_METHOD, self.method)]
        return " ".join(hint for hint, given in hints if given is None) or None
