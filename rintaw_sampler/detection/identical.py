"""Counts the rows of a table that equal recorded ones. That is a fact and not a test, so no p-value rests on it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..format.cells import TEXT_RANGE, Cells
from ..format.identifiers import summaries
from ..matching.candidates import Candidates
from ..matching.joins import MAX_FLOAT32_INTEGER, Join, Pairs, SharedColumns, named_pairs
from ..record.released import Released
from ..support.devices import CPU
from ..tables.sample import SampleBuilder, ways_of
from ..tables.samples import TableSamples
from .config import DetectConfig

_NOBODY, _SEVERAL = -1, -2


@dataclass
class _Counts:
    """Numbers of a table's rows."""

    given: Counter[str | None] = field(default_factory=Counter)  # that equal a row which only this recipient got
    withheld: int = 0  # that equal a candidate which was never handed out
    equal: int = 0  # that equal any candidate
    unambiguous: int = 0  # that equal exactly one
    compared: int = 0


class _Choices(NamedTuple):
    """The sets of columns in which rows may be compared."""

    usual: Sequence[Pairs]  # The first has every column that the table shares with the record.
    fallback: Sequence[Pairs]  # These are tried only if no row is equal in those.


def identical_rows(config: DetectConfig, samples: TableSamples, matched: Mapping[Hashable, str]) -> dict[str, Any]:
    """The fields of a `Detection` that count identical rows, over all the releases. There are none without a column.

    Args:
        config: that of the whole search.
        samples: the table.
        matched: the columns that the search has matched, as in `Detection.matched_columns`.
    """
    families = [family for release in config.each_release for family in release.families]
    ways = {"": samples.rows.cells} | samples.rows.others
    way = max(ways, key=lambda name: max(len(named_pairs(ways[name], each, config.stated)) for each in families))
    cells = ways[way]
    of_families = (_column_choices(cells, each, config.stated, matched) for each in families)
    choices = max(of_families, key=lambda each: len(each.usual[0]))
    if not choices.usual[0]:
        return {}

    pairs, counts = _best_choice(config, cells, choices)
    if samples.source is not None and not _stands_for_table(cells, samples.rows.rows):
        counts = _Counts()
        for part in _parts(samples.source, way, config):
            _count(config, part, pairs, counts)
    columns = sorted(cells.columns, key=lambda column: column.place)
    given = sorted(counts.given.items(), key=lambda pair: (-pair[1], pair[0] or ""))
    return {
        "identical_rows": {None if name is None else config.names.get(name, name): count for name, count in given},
        "withheld_rows": counts.withheld,
        "compared_rows": counts.compared,
        "compared_columns": [column.name for column in columns if column.label in pairs],
    }


def _column_choices(cells: Cells, family: Candidates, stated: Pairs, matched: Mapping[Hashable, str]) -> _Choices:
    labels = {name: label for label, name in family.names.items()}
    holders = {labels[matched[each.name]]: each.label for each in cells.columns if matched.get(each.name) in labels}
    holders |= {recorded: own for own, recorded in stated.items() if own in cells.labels}
    shared = SharedColumns(cells, family, {own: recorded for recorded, own in holders.items()})
    everything = {**shared.scored, **shared.unscored}
    if shared.scored:
        # Ids that are numbers may have been given anew, and then still agree in a few rows by chance.
        numbers = {each.column.label for each in summaries(cells) if not each.texts} & shared.unscored.keys()
        first = [everything, {own: its for own, its in everything.items() if own not in numbers}]
        second = [{own: its for own, its in shared.scored.items() if own == its}]
    else:
        first, second = [everything], [{own: its} for own, its in everything.items()]
    return _Choices(
        first if first[0] != first[-1] else first[:1], [each for each in second if each and each not in first]
    )


def _best_choice(config: DetectConfig, cells: Cells, choices: _Choices) -> tuple[Pairs, _Counts]:
    """The columns that tell most rows' sources. The choice does not look at which candidates were handed out."""
    tried: list[tuple[Pairs, _Counts]] = []
    for tier in choices:
        for pairs in tier:
            tried.append((pairs, counts := _count(config, cells, pairs, _Counts())))
            if counts.unambiguous == counts.compared:
                break
        if any(counts.equal for _, counts in tried):
            break
    return max(tried, key=lambda each: (each[1].unambiguous, bool(each[1].equal)))


def _stands_for_table(cells: Cells, rows: int) -> bool:
    """Whether a sample has all of a table's rows. It merges those that are equal in float32, as long ids can be."""
    levels = cells.levels.abs()
    has_long_numbers = bool(((levels > MAX_FLOAT32_INTEGER) & (levels < TEXT_RANGE[0])).any())
    return len(cells) == rows or (int(cells.counts.sum()) == rows and not has_long_numbers)


def _parts(source: object, way: str, config: DetectConfig) -> Iterator[Cells]:
    """A table that is larger than its sample, read again part by part. Whatever is broken has been noted before."""
    reader = SampleBuilder(CPU, config.sequence_columns)
    for part, others in ways_of(source, {}):
        if len(part):
            sample = reader.every_row(part, others)
            yield sample.others.get(way, sample.cells)


def _count(config: DetectConfig, cells: Cells, pairs: Pairs, counts: _Counts) -> _Counts:
    """Adds these rows to the counts."""
    join = Join(cells, pairs)
    recipients: dict[str | None, int] = {}
    holders = np.full(join.group_count, _NOBODY)
    is_withheld = np.zeros(join.group_count, bool)
    candidates = np.zeros(join.group_count, int)
    for groups, given in _hits(config, join):
        np.add.at(candidates, groups, 1)
        is_withheld[groups[~np.any([flags for _, flags in given], axis=0)]] = True
        for recipient, flags in given:
            number, theirs = recipients.setdefault(recipient, len(recipients)), groups[flags]
            holders[theirs] = np.where(np.isin(holders[theirs], [_NOBODY, number]), number, _SEVERAL)

    sizes = np.bincount(join.groups, cells.counts.cpu().numpy()).astype(int)
    by_holder = np.bincount(holders[holders >= 0], sizes[holders >= 0], len(recipients))
    counts.given += Counter(dict(zip(recipients, map(int, by_holder), strict=True)))
    counts.withheld += int(sizes[is_withheld].sum())
    counts.equal += int(sizes[candidates > 0].sum())
    counts.unambiguous += int(sizes[candidates == 1].sum())
    counts.compared += int(sizes.sum())
    return counts


def _hits(config: DetectConfig, join: Join) -> Iterator[tuple[np.ndarray, list[tuple[str | None, np.ndarray]]]]:
    """For each pool, the groups that its candidates equal, and which of those candidates each recipient was given."""
    for release in config.each_release:
        assert release.record is not None
        released = Released(release.record)
        for family in release.families:
            for pool, places, groups in join.hits(family):
                parts = family.parts_of[family.pools[pool].facts.pool]
                yield groups, [(part.facts.recipient, released.numbers(part)[places] >= 0) for part in parts]
