"""The audit's one loop, for rows and entities alike: it puts each deal through some edits and some statistics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from tqdm import tqdm

from ..detection.detector import Detector
from ..detection.result import Detection
from ..support.devices import CPU
from ..tables.batch import Batch
from ..tables.sample import read_sample
from .deck import Deal
from .results import RELIABLE, Survival, Tally

MIN_TRIALS = 5
# From then on, an edit's trials end early if too many miss, or if every p-value is below alpha by this factor.
CLEAR_FACTOR = 1e-8

Statistic = Callable[[Deal], Mapping[str, float]]


@dataclass(frozen=True)
class Edit:
    """Something that may be done to a release.

    Attributes:
        description: the edit, in plain words.
        apply: gives what a detector would then be shown, or None if the edit has nothing to act on.
        is_uneven: whether it hits columns by chance, so that its first few trials do not speak for the rest.
    """

    description: str
    apply: Callable[[Deal], object]
    is_uneven: bool = False


@dataclass(frozen=True)
class Tester:
    """Tests tables as the audit counts them: if a recipient is given, the mark is found only where it names them."""

    detector: Detector

    def __call__(self, table: object, reference: pd.DataFrame | None = None) -> Detection:
        detector = (
            self.detector if reference is None else replace(self.detector, reference=read_sample(reference, CPU).cells)
        )
        result = detector.detect(table)
        return replace(result, detected=bool(result.recipients)) if detector.names else result

    def false_alarms(self, deals: Sequence[Deal]) -> Tally:
        """The tests of what took no part in the tournaments. Any find counts, with a name or without."""
        return _tally(deals[0], [self.detector.detect(_shown(deal.unmarked)) for deal in deals])


@dataclass(frozen=True, eq=False)
class Trials:
    """The tests after each edit, by its name, and each statistic's figures, with a row for each deal."""

    survival: dict[str, Survival]
    figures: pd.DataFrame


def run_trials(
    deals: Sequence[Deal], edits: Mapping[str, Edit], statistics: Sequence[Statistic], test: Tester
) -> Trials:
    """Where the key alone is not reliable after an edit of single rows, they are also tested with a reference."""
    survival = {}
    for name in tqdm(edits, "Auditing", unit=" edits", leave=False, disable=None if edits else True):
        edit = edits[name]
        key_only = _edited_tally(deals, edit, test, has_reference=False)
        needs_reference = key_only is not None and not key_only.reliable and deals[0].candidates.entities is None
        with_reference = _edited_tally(deals, edit, test, has_reference=True) if needs_reference else None
        survival[name] = Survival(edit.description, key_only, with_reference)
    figures = [{name: value for statistic in statistics for name, value in statistic(deal).items()} for deal in deals]
    return Trials(survival, pd.DataFrame(figures, dtype=float))


def is_lost(results: Sequence[Detection], trials: int) -> bool:
    """Whether so many have missed that the trials still to come cannot make the mark reliable."""
    return (trials - sum(not result for result in results)) / trials < RELIABLE


def _edited_tally(deals: Sequence[Deal], edit: Edit, test: Tester, *, has_reference: bool) -> Tally | None:
    results: list[Detection] = []
    for deal in deals:
        if (edited := edit.apply(deal)) is None:
            continue
        results.append(test(edited, deal.plain.unwrap() if has_reference else None))
        is_clear = not edit.is_uneven and all(each and each.p_value <= CLEAR_FACTOR * each.alpha for each in results)
        if len(results) >= MIN_TRIALS and (is_clear or is_lost(results, len(deals))):
            break
    return _tally(deals[0], results) if results else None


def _shown(batch: Batch) -> object:
    return batch.unwrap() if batch.entities is None else batch.frames


def _tally(deal: Deal, results: Sequence[Detection]) -> Tally:
    """Single rows are counted before the edit, and the rows of entities as they were tested."""
    return Tally.of(len(deal.kept) if deal.candidates.entities is None else results[0].rows, results)
