"""A verdict from the key and the record together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..files.sources import PathLike
from ..matching.alignment import Alignment, aligned
from ..matching.candidates import Candidates, families
from ..record.folder import Part, Record
from ..support.torch_settings import own_settings
from ..tables.sample import Sample
from .detector import Detector
from .misread import misreading
from .naming import DEFAULT_FDR, name_rows
from .recorded import record_findings
from .result import Detection, Verdict
from .search import Finding
from .several import best_of

KEY_FRACTION = 1 / 3  # of alpha, for the tests that use no record. So a record can at most triple their p-value.
NO_COLUMNS = "None of its columns could be matched to the record's."


@dataclass(frozen=True, eq=False)
class RecordFinding(Finding):
    alignments: Sequence[Alignment] = ()  # those that gave weights, the one that scored best first

    def without_rows(self) -> Finding:
        return Finding.without_rows(replace(self, alignments=()))


@dataclass(frozen=True, eq=False)
class RecordDetector(Detector):
    """A detector with a record, whose candidates are read once for any number of tables."""

    parts: Sequence[Part] = field(default=(), repr=False)
    families: Sequence[Candidates] = field(default=(), repr=False)

    @classmethod
    def around(cls, detector: Detector, record: PathLike) -> "RecordDetector":
        """The detector, with a record of its key, and the recipients named there."""
        parts = Record(record).of_key(detector.key.fingerprint).parts
        names = {name: name for part in parts if (name := part.facts.recipient) is not None} | detector.names
        return cls(detector.key, names, detector.reference, detector.alpha, detector.method, parts, families(parts))

    def loaded(self) -> "RecordDetector":
        """The detector, once it has read every part, so that a damaged one shows now and is not put down to a table."""
        for candidates in self.families:
            _ = candidates.distinct
        return self

    def search(self, sample: Sample, fraction: float = 1.0) -> RecordFinding:
        alone = Detector.search(self, sample, fraction * KEY_FRACTION)
        return self._beside(alone, aligned(sample.cells, self.families), sample, fraction)

    def after_glance(self, glance: Finding, sample: Sample, fraction: float) -> RecordFinding:
        """The search once the key alone has seen nothing at a glance: by the record, if that is promising."""
        alignments = aligned(sample.cells, self.families)
        alignments = alignments if any(each.is_promising for each in alignments) else []
        return self._beside(glance.within(fraction * KEY_FRACTION), alignments, sample, fraction)

    def _beside(self, alone: Finding, alignments: list[Alignment], sample: Sample, fraction: float) -> RecordFinding:
        findings, tests = [alone], [replace(test, fraction=test.fraction * KEY_FRACTION) for test in alone.tests]
        merits: dict[Alignment, float] = {}
        with own_settings(sample.cells.codes.numel()):
            left = 1 - KEY_FRACTION
            for alignment, part, finding in record_findings(alignments, self.key, self.alpha * fraction * left):
                findings.append(finding.within(fraction * left * part))
                tests += [replace(test, fraction=test.fraction * left * part) for test in finding.tests]
                merits[alignment] = max(findings[-1].merit, merits.get(alignment, -1e300))
        best = best_of(findings)
        best = best if best.p_value <= self.alpha else replace(best, recipients=[])
        reading = replace(
            best.reading, marked_share=alone.reading.marked_share if alone.p_value <= self.alpha else _unknown
        )
        ranked = sorted(merits, key=merits.__getitem__, reverse=True)
        return RecordFinding(**vars(replace(best, reading=reading, tests=tests)), alignments=ranked)

    def verdict(self, finding: Finding, sample: Sample) -> Detection:
        result = replace(Detector.verdict(self, finding, sample), matched_rows=0)
        alignments = finding.alignments if isinstance(finding, RecordFinding) else ()
        if not result.detected:
            return replace(result, advice=result.advice or (None if alignments else NO_COLUMNS))
        if alignments:
            best, traced = alignments[0], [name for name, _ in finding.recipients]
            ours = name_rows(best.candidates, best.best_matches, DEFAULT_FDR, traced, found=True).ours
            matched_rows = int(best.cells.counts.cpu().numpy() @ ours)
            result = replace(result, matched_columns=best.columns(), matched_rows=matched_rows)
        return result

    def _advice(self, verdict: Verdict, sample: Sample) -> str | None:
        return None if verdict == "found" else misreading(sample) or None


def _unknown() -> None:
    return None
