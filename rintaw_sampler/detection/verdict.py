"""Puts a search into the result that a user reads."""

import math
import sys
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from scipy.special import ndtri

from ..format.signs import CHANNELS, PERSONAL
from ..support.torch_settings import own_settings
from ..tables.entities.entities import ONLY_TABLE
from ..tables.samples import TableSamples
from .conclusion import Finding, merged
from .config import DetectConfig
from .identical import identical_rows
from .misread import misreading
from .naming import count_released_rows
from .result import Detection, Match
from .search import Search, TableFinding
from .unmatched import why_unmatched

# A smaller p-value is given as this, and never as 0.
MIN_P = sys.float_info.min
# "Not found" needs a table in which a mark would stand this far above the normal quantile of alpha. One part allows for
# the corrections to the p-value, and the rest for being found 99 times in 100.
POWER_MARGIN = 3.4
# Without its recipient's name, a copy shows this much of its z.
COMMON_PART = math.sqrt(1 - PERSONAL / CHANNELS)

NO_HEADER = "The table has no header. If its columns had names when it was marked, restore them or give a reference."
GIVE_NAMES = "If it may be a recipient's copy, give the recipients: their names make the test stronger."
GIVE_REFERENCE = "If its columns were renamed, or its rows filtered and changed, give a reference."
GIVE_METHOD = "A mark by Paper with other columns than its default needs the same method."


def verdict(search: Search) -> Detection:
    """Runs the search. Only one table's rows are held at a time."""
    searched: dict[DetectConfig, list[_Searched]] = {config: [] for config in search.config.each_release}
    for samples, tables in groupby(search.tables(), lambda table: table.samples):
        of_table = {
            table.config: _Searched(
                table.name, _table_result(table.config, table), table.finding.without_rows(), table.members
            )
            for table in tables
        }
        results = _with_copying(search.config, samples, [each.result for each in of_table.values()])
        for (config, each), result in zip(of_table.items(), results, strict=True):
            searched[config].append(each._replace(result=result))
    results = [_release_result(search, config, tables) for config, tables in searched.items()]
    return results[0] if len(results) == 1 else combined(results, search.config.key.fingerprint)


class _Searched(NamedTuple):
    """What is kept of a `TableFinding` once its rows are let go."""

    name: Hashable
    result: Detection
    finding: Finding
    members: Collection[Hashable]


def _with_copying(config: DetectConfig, samples: TableSamples, results: list[Detection]) -> list[Detection]:
    """One table's result for each release, with its identical rows and its advice, which hold for the whole record."""
    if not any(each.record is not None and each.parts for each in config.each_release):
        return results
    lead = min(results, key=lambda each: (each.p_value, -each.z))
    with own_settings(samples.rows.cells.codes.numel()):
        counts = identical_rows(config, samples, lead.matched_columns)
    advice = None if lead.detected else why_unmatched(config, samples.rows.cells, replace(lead, **counts))
    return [replace(each, **counts, advice=each.advice or advice) for each in results]


def combined(results: Sequence[Detection], fingerprint: str) -> Detection:
    """The results of several releases as one. Each has already paid for the others in alpha."""
    ranked = sorted(results, key=lambda each: (each.p_value, -each.z))
    lead, found = ranked[0], [each for each in ranked if each.detected]
    names = dict.fromkeys(name for each in results for name in each.tables)
    tables = {
        name: combined([each.tables[name] for each in results if name in each.tables], fingerprint) for name in names
    }
    if not found:
        advised = next((each for each in ranked if each.advice is None), lead)  # Advice must hold for every release.
        return replace(lead, key_fingerprint=fingerprint, advice=advised.advice, tables=tables)

    matches: dict[str | int, Match] = {}
    for match in sorted((match for each in found for match in each.recipients), key=lambda m: (m.p_value, -m.z)):
        matches.setdefault(match.recipient, match)
    whole = replace(
        lead,
        recipients=list(matches.values()),
        releases=[name for each in found for name in each.releases],
        tables=tables,
    )
    if len(found) == 1:
        return whole
    whole = replace(whole, marked_share=None, marked_share_interval=None)  # Each estimate is of one release's rows.
    if not (counted := [each for each in found if each.searched_rows is not None]):
        return whole
    searched_rows = max(each.searched_rows or 0 for each in counted)
    matched_rows = min(searched_rows, sum(each.matched_rows or 0 for each in counted))
    return replace(whole, matched_rows=matched_rows, searched_rows=searched_rows)


def _release_result(search: Search, config: DetectConfig, tables: Sequence[_Searched]) -> Detection:
    """The result of all the tables for one release."""
    results: dict[Hashable, Detection] = {}
    unions: dict[Hashable, Detection] = {}
    for table in tables:
        if not table.members:
            results[table.name] = table.result
        elif table.result.detected and not any(results.get(name) for name in table.members):
            # Beside a member that is found, a union would say nothing new, and would cast doubt on the others.
            unions[table.name] = table.result

    parts = results | unions
    lead = min(parts.values(), key=lambda each: (each.p_value, -each.rows))
    fields = judged(config, merged([*(table.finding for table in tables), search.joint(config)]))
    whole = replace(lead, **fields, advice=None if fields["detected"] else lead.advice, skipped=search.skipped)
    if search.has_several_parts:  # The estimate takes each row to have been chosen on its own.
        whole = replace(whole, marked_share=None, marked_share_interval=None)
    if ONLY_TABLE in results:
        return whole

    rows = sum(each.rows for each in results.values())
    compared = [each for each in results.values() if each.withheld_rows is not None]
    # Where most rows equal withheld ones, the columns tell no rows apart, as a look-up table's key does not.
    compared = [each for each in compared if 2 * (each.withheld_rows or 0) <= each.compared_rows] or compared
    unsearched = sum(each.rows - each.searched_rows for each in parts.values() if each.searched_rows is not None)
    return replace(
        whole,
        rows=rows,
        columns=sum(each.columns for each in results.values()),
        matched_columns={name: its for each in parts.values() for name, its in each.matched_columns.items()},
        matched_rows=None if lead.matched_rows is None else sum(each.matched_rows or 0 for each in parts.values()),
        searched_rows=None if lead.searched_rows is None else rows - unsearched,
        tables={str(name): each for name, each in parts.items()},
        identical_rows=dict(sum((Counter(each.identical_rows) for each in compared), Counter()).most_common()),
        withheld_rows=sum(each.withheld_rows or 0 for each in compared) if compared else None,
        compared_columns=[name for each in compared for name in each.compared_columns],
        compared_rows=sum(each.compared_rows for each in compared),
    )


def _table_result(config: DetectConfig, table: TableFinding) -> Detection:
    finding, sample = table.finding, table.samples.rows
    fields = judged(config, finding)
    share = finding.marked_share() if finding.marked_share else None
    result = Detection(
        rows=sample.rows,
        columns=sample.columns,
        alpha=float(config.alpha),
        marked_share=share and share.estimate,
        marked_share_interval=share and (share.low, share.high),
        key_fingerprint=config.key.fingerprint,
        advice=None if fields["detected"] else _advice(config, table, fields["verdict"]),
        matched_rows=0 if config.record or config.parts else None,
        **fields,
    )
    if not (result.detected and table.alignments):
        return result
    matched_rows, searched_rows = count_released_rows(config, table.alignments[0], table.samples, list(finding.named))
    alike = [each for each in table.alignments if each.candidates is table.alignments[0].candidates]
    columns = {name: recorded for each in reversed(alike) for name, recorded in each.columns().items()}
    places = {column.name: column.place for column in alike[0].cells.columns}
    columns = {name: columns[name] for name in sorted(columns, key=places.__getitem__)}
    return replace(result, matched_columns=columns, matched_rows=matched_rows, searched_rows=searched_rows)


def needed_z(alpha: float) -> float:
    """The z that a mark must be expected to score, if it is to be found 99 times in 100."""
    return POWER_MARGIN - float(ndtri(alpha))


def judged(config: DetectConfig, finding: Finding) -> dict[str, Any]:
    """The fields of a result that follow from a finding."""
    detected = bool(finding.p_value <= config.alpha)
    p_value = max(MIN_P, finding.p_value)
    has_enough_rows = finding.attainable_z * (1 if config.all_names else COMMON_PART) >= needed_z(config.alpha)
    # A name needs both its own signs and the mark, so its p-value is the greater of the two.
    matches = [
        Match(config.all_names[name], max(p_value, its.p_value), its.z, config.release)
        for name, its in finding.named.items()
    ]
    release = config.release if detected else None
    return {
        "detected": detected,
        "verdict": "found" if detected else "not found" if has_enough_rows else "too few rows",
        "p_value": p_value,
        "z": finding.best.z,
        "method": finding.method if detected else None,
        "version": finding.version if detected else None,
        "recipients": matches if detected else [],
        "release": release,
        "releases": [] if release is None else [release],
    }


def _advice(config: DetectConfig, table: TableFinding, verdict: str) -> str | None:
    """What could have hidden a mark, and what to try."""
    sample, reference = table.samples.rows, config.reference_for(table.name)
    if doubt := misreading(sample):
        return doubt
    if config.parts:
        return None  # `why_unmatched` gives it for all the releases together.
    if reference is None and all(column.name == column.place for column in sample.cells.columns):
        return NO_HEADER
    if verdict == "too few rows":
        return None if config.names else GIVE_NAMES
    hints = [(GIVE_REFERENCE, reference), (GIVE_METHOD, config.method)]
    return " ".join(hint for hint, given in hints if given is None) or None
