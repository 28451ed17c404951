"""One verdict on several tables, with each table's part in it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from ..errors import InputError
from ..methods.evidence import Outcome, Reading
from ..support.arguments import ColumnNames, column_list
from ..support.devices import Device
from ..tables.entities.entities import ONLY_TABLE
from ..tables.sets import named_tables, read_samples
from .detector import Detector
from .joint import joint_tests
from .result import Detection
from .search import Finding, conclude

JOINT_FRACTION = 0.3  # of alpha, for the tests on several tables together. The tables share the rest equally.


def judge_source(
    detector: Detector,
    source: object,
    *,
    reference: object = None,
    entity: ColumnNames = (),
    without: ColumnNames = (),
    device: Device = None,
    stop_below: float = 0.0,
    needs_entity: bool = True,
) -> Detection:
    """The verdict on a table or a set of them. A set of references is matched to the tables by name.

    Once a table has a p-value below `stop_below`, the others are left unread.
    """
    tables, entity = named_tables(source), column_list(entity)
    references = {} if reference is None else named_tables(reference)
    parts = len(tables) * (2 if entity else 1)  # a table of sequences may have steps too
    fraction = 1.0 if parts == 1 else (1 - JOINT_FRACTION) / parts
    if len(references) == 1:
        detector = detector.with_reference(reference, device)

    key_alone = Detector(detector.key, detector.names, None, detector.alpha, detector.method)
    verdicts: dict[Hashable, Detection] = {}
    findings: list[Finding] = []
    has_entity = False
    for name, table in tables.items():
        try:
            rows, steps, named = read_samples(table, device, entity, column_list(without), may_be_empty=len(tables) > 1)
            own = (
                detector.with_reference(references[name], device)
                if len(references) > 1 and name in references
                else detector
            )
        except InputError as error:
            raise (error if len(tables) == 1 else InputError(f"In table {name!r}: {error}")) from None
        if rows is not None:
            found = [own.search(rows, fraction)]
            found += [] if steps is None else [key_alone.search(steps, fraction)]
            verdicts[name], has_entity = own.verdict(best_of(found), rows), has_entity or named
            findings += [each.without_rows() for each in found]
            if verdicts[name].p_value < stop_below:
                break
    if not verdicts:
        raise InputError("Every table is empty: there are no rows.")
    if entity and needs_entity and not has_entity:
        raise InputError(
            f"entity= names the column of the sequences' ids, but no table has {', '.join(map(repr, entity))}."
        )
    return verdicts[name] if parts == 1 else _overall(detector, verdicts, findings)


def _overall(detector: Detector, verdicts: Mapping[Hashable, Detection], findings: Sequence[Finding]) -> Detection:
    best = best_of(findings)
    tests = list(joint_tests([each.tests for each in findings]))
    joint = Reading(best.reading.method, best.reading.version, tests, best.attainable_z)
    together = conclude([joint], detector.key, list(detector.names), detector.alpha * JOINT_FRACTION)
    lead = min(verdicts.values(), key=lambda each: (each.p_value, -each.rows))
    whole = detector.revised(lead, best_of([best, together.within(JOINT_FRACTION)]))
    # The estimate takes each row to have been chosen on its own.
    whole = replace(whole, marked_share=None, marked_share_interval=None)
    if ONLY_TABLE in verdicts:
        return whole
    return replace(
        whole,
        rows=sum(each.rows for each in verdicts.values()),
        columns=sum(each.columns for each in verdicts.values()),
        matched_rows=None if lead.matched_rows is None else sum(each.matched_rows or 0 for each in verdicts.values()),
        matched_columns={name: its for each in verdicts.values() for name, its in each.matched_columns.items()},
        tables={str(name): each for name, each in verdicts.items()},
    )


def best_of(findings: Sequence[Finding]) -> Finding:
    """The findings, which have each paid for their fraction of alpha, as one."""
    names: dict[str, Outcome] = {}
    for name, outcome in sorted(
        (pair for each in findings for pair in each.recipients), key=lambda pair: -pair[1].merit
    ):
        names.setdefault(name, outcome)
    return replace(
        max(findings, key=lambda each: each.merit),
        p_value=min(each.p_value for each in findings),
        attainable_z=max(each.attainable_z for each in findings),
        recipients=list(names.items()),
    )
