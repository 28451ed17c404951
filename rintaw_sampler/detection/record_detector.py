"""A verdict from the key and the record together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..files.sources import PathLike
from ..format.signs import recipient_name
from ..key import Key, require_key
from ..matching.alignment import Alignment
from ..matching.candidates import Candidates, families
from ..record.folder import Part, Record
from ..tables.sample import Sample
from .detector import SMALLEST_P, Detector
from .naming import DEFAULT_FDR, name_rows
from .recorded import search_record
from .result import Detection, Match

KEY_FRACTION = 0.5  # of alpha, for the test that uses no record. The record can then cost a factor of 2 in p at most.
NO_COLUMNS = "None of its columns could be matched to the record's."


def open_record(path: PathLike, key: Key) -> list[Part]:
    """The parts of a record, which must be this key's."""
    return Record(path).of_key(require_key(key).fingerprint).parts


@dataclass(frozen=True, eq=False)
class RecordDetector:
    """A detector with a record, whose candidates are read once for any number of tables."""

    detector: Detector
    parts: Sequence[Part]

    @cached_property
    def families(self) -> list[Candidates]:
        return families(self.parts)

    def judge(self, sample: Sample) -> Detection:
        return self.judge_aligned(sample, self.align(sample))

    def align(self, sample: Sample) -> list[Alignment]:
        return [Alignment(sample.cells, candidates) for candidates in self.families]

    def judge_aligned(self, sample: Sample, alignments: Sequence[Alignment]) -> Detection:
        key, alpha = self.detector.key, self.detector.alpha
        names = {name: name for part in self.parts if (name := part.facts.recipient) is not None} | self.detector.names
        alone = replace(self.detector, names=names, alpha=alpha * KEY_FRACTION).judge(sample)
        finding = search_record(alignments, key, alpha, 1 - KEY_FRACTION)

        matches = [replace(match, p_value=match.p_value / KEY_FRACTION) for match in alone.recipients]
        matches += [Match(names[name], max(SMALLEST_P, o.p_value), o.z) for name, o in finding.recipients.items()]
        best: dict[str | int, Match] = {}
        for match in sorted(matches, key=lambda match: (match.p_value, -match.z)):
            best.setdefault(match.recipient, match)

        p_alone = min(1.0, alone.p_value / KEY_FRACTION)
        is_better = finding.p_value < p_alone or (finding.p_value <= 2 * SMALLEST_P and finding.z > alone.z)
        p_value = max(SMALLEST_P, min(p_alone, finding.p_value))
        result = replace(alone, p_value=p_value, z=finding.z if is_better else alone.z, alpha=float(alpha))
        result = replace(result, recipients=list(best.values()), matched_rows=0, advice=None)
        if finding.best is None:
            result = replace(result, advice=None if alone.detected else NO_COLUMNS)
        if p_value > alpha or finding.best is None:
            return result
        candidates = finding.best.candidates
        traced = [recipient_name(name) for name in best]
        named = name_rows(candidates, finding.best.best_matches, DEFAULT_FDR, traced, found=True)
        return replace(
            result,
            detected=True,
            verdict="found",
            method=alone.method or candidates.facts.method,
            version=alone.version or (1 if candidates.facts.method == "paper" else 2),
            matched_columns=finding.best.columns(),
            matched_rows=int(sample.cells.counts.cpu().numpy()[: len(named.ours)] @ named.ours),
        )
