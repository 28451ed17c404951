"""The search for a mark, which divides alpha at each level of this tree.

a source, for each release
├── each table
│   ├── its rows
│   │   ├── with the key alone: variants, then methods, format versions and tests
│   │   └── with the record: ways to match, then recipients and tests
│   └── its steps, if it holds sequences, with the key alone
└── the best tests of several tables, or of rows and steps, together
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError
from ..format.cells import Cells
from ..format.values import normal_name
from ..matching.alignment import Alignment, JoinAlignment, aligned
from ..methods.budget import split, split_evenly
from ..methods.evidence import Reading
from ..support.torch_settings import own_settings
from ..tables.entities.entities import ONLY_TABLE
from ..tables.sample import Sample
from ..tables.samples import SamplesBuilder, TableSamples
from ..tables.sets import suspect_tables
from .conclusion import Finding, conclude, merged
from .config import DetectConfig
from .joint import Leaders, joint_tests, leaders_of
from .keyed_readings import key_readings, unpromising_glance
from .recorded import record_readings
from .result import listed
from .shortlist import Shortlist

# The tables have this many times the alpha of the tests on several together.
TABLES_WEIGHT = 2
# The record has this many times the alpha of the key alone. So a record can at most triple the key's p-value.
RECORD_WEIGHT = 2

Reader = Callable[[Any, dict[str, str]], TableSamples | None]
"""Reads a table, and notes the parts of it that are skipped. It gives None for a table with no rows."""


@dataclass(frozen=True, eq=False)
class TableFinding:
    """The search of one table for one release."""

    config: DetectConfig  # that of the release
    name: Hashable
    samples: TableSamples
    finding: Finding
    alignments: list[Alignment]  # These are its matches to the record, with the one that scored best first.
    members: Collection[Hashable]  # If it is the union of other tables, and so adds no rows, these are their names.


class Search:
    """One source's search. Its tables are read one at a time, and once for all releases."""

    def __init__(
        self, config: DetectConfig, source: object, without: Sequence[Hashable] = (), read: Reader | None = None
    ) -> None:
        self.config = config
        self._without = without
        self._read = read or self._read_here
        self._suspect = suspect_tables(source)
        self.skipped = dict(self._suspect.skipped)

        self._tables = self._suspect.tables | self._suspect.together
        self.has_several_parts = len(self._tables) > 1 or bool(config.sequence_columns)
        self._releases = {
            each: _ReleaseSearch(each, len(self._tables), self.has_several_parts) for each in config.each_release
        }

    def tables(self) -> Iterator[TableFinding]:
        """The whole search of each table that has rows, for each release. Afterwards, `joint` completes the search."""
        for name, samples in self._samples():
            union = self._suspect.together.get(name) if isinstance(name, str) else None
            members = () if union is None else union.tables.keys()
            with own_settings(samples.rows.cells.codes.numel()):
                shortlist = Shortlist(self.config, _likest_way(self.config, samples.rows))
            for config in shortlist:
                found = list(self._releases[config].findings(name, samples, union is not None, config in shortlist))
                if any(each.p_value <= config.alpha for each in found):
                    shortlist.note_found(config)
                # A join may rest on ids that agree only by chance, so it counts only if it shows the mark.
                matched = [e for e in found if e.p_value <= config.alpha or not isinstance(e.alignment, JoinAlignment)]
                matched.sort(key=lambda each: each.best, reverse=True)
                alignments = [each.alignment for each in matched if each.alignment]
                yield TableFinding(config, name, samples, merged(found), alignments, members)

    def joint(self, release: DetectConfig) -> Finding:
        """The finding of the tests that add up what has been searched for one of `config.each_release`."""
        return self._releases[release].joint()

    def p_value(self, stop_below: float) -> float:
        """The p-value of the whole search, or the first that is below `stop_below`."""
        least = 1.0
        for name, samples in self._samples():
            for release in self._releases.values():
                for finding in release.findings(name, samples, name in self._suspect.together, stop_below=stop_below):
                    if (least := min(least, finding.p_value)) < stop_below:
                        return least
        return min(least, *(release.joint().p_value for release in self._releases.values()))

    def _samples(self) -> Iterator[tuple[Hashable, TableSamples]]:
        """Each table that has rows. One that cannot be read is noted, and hides no other."""
        faults, has_rows, has_sequences = [], False, False
        absent = {normal_name(name): name for name in self.config.columns}
        for name, table in self._tables.items():
            try:
                samples = self._read(table, self.skipped)
            except InputError as error:
                if name == ONLY_TABLE:
                    raise
                self.skipped[str(name)] = str(error)
                faults.append(f"In table {name!r}: {error}")
                continue
            if samples is not None:
                has_rows = True
                has_sequences |= samples.ordered is not None
                labels = {
                    label for cells in (samples.rows.cells, *samples.rows.others.values()) for label in cells.labels
                }
                absent = {label: its for label, its in absent.items() if label not in labels}
                yield name, samples
        if not has_rows:
            which = "The table is empty: it has" if len(self._tables) == 1 else "Every table is empty: there are"
            raise InputError(faults[0] if faults else f"{which} no rows.")
        if self.config.entity and not has_sequences and self.config.requires_entity:
            names = ", ".join(map(repr, self.config.entity))
            raise InputError(f"entity= names the column of the sequences' ids, but no table has {names}.")
        if absent and self.config.requires_entity:
            raise InputError(f"columns= pairs {listed(list(absent.values()))}, but no table has such a column.")

    def _read_here(self, table: Any, skipped: dict[str, str]) -> TableSamples | None:
        if isinstance(table, Sample | TableSamples):
            return TableSamples(table) if isinstance(table, Sample) else table
        builder = SamplesBuilder(self.config.device, self.config.sequence_columns, self._without)
        return builder.read(table, skipped).samples()


class _ReleaseSearch:
    """The search for one key's mark in the tables of one source."""

    def __init__(self, config: DetectConfig, tables: int, has_several_parts: bool) -> None:
        self.config = config
        self._stop_below = 0.0
        self._leaders: list[Leaders] = []
        tables_share, self._joint_share = split(config.share, [TABLES_WEIGHT, has_several_parts])
        self._table_share = split_evenly(tables_share, tables)

    def joint(self) -> Finding:
        return self._conclude(list(joint_tests(self._leaders, self._joint_share)))

    def findings(
        self, name: Hashable, samples: TableSamples, is_union: bool, is_listed: bool = True, stop_below: float = 0.0
    ) -> Iterator[Finding]:
        """The findings of one table. A union of other tables takes no part in the joint tests.

        A release that is not on the shortlist gets a glance, and its rows are matched only if the key alone finds it.
        """
        self._stop_below = stop_below
        rows_share, steps_share = split(self._table_share, [1, samples.steps is not None])
        reference = self.config.reference_for(name)
        parts = [(self._rows_findings(samples.rows, reference, is_listed, rows_share), rows_share)]
        if samples.steps is not None:
            parts.append((self._steps_findings(samples.steps, steps_share), steps_share))
        for findings, share in parts:
            made = []
            for finding in findings:
                made.append(finding)
                yield finding
            if not is_union:
                self._leaders.append(leaders_of(made, share))

    def _rows_findings(
        self, sample: Sample, reference: Cells | None, is_listed: bool, share: float
    ) -> Iterator[Finding]:
        config = self.config
        key_share, record_share = split(share, [1, RECORD_WEIGHT * bool(config.parts)])
        glance = unpromising_glance(config, sample) if config.is_quick or not is_listed else None
        by_key = glance or self._conclude(key_readings(config, sample, reference, key_share, self._stop_below))
        yield by_key
        if not is_listed and by_key.p_value > config.alpha:
            return

        alignments = aligned(_likest_way(config, sample), config.families, config.stated)
        if glance and not any(alignment.is_promising for alignment in alignments):
            return
        with own_settings(sample.cells.codes.numel()):
            matched = list(record_readings(alignments, config.key, record_share))
        for alignment, readings in matched:
            yield replace(self._conclude(readings), alignment=alignment)

    def _steps_findings(self, steps: Sample, share: float) -> Iterator[Finding]:
        yield self._conclude(key_readings(self.config, steps, None, share, self._stop_below))

    def _conclude(self, readings: Sequence[Reading]) -> Finding:
        return conclude(readings, self.config.key, list(self.config.all_names), self.config.alpha)


def _likest_way(config: DetectConfig, sample: Sample) -> Cells:
    """Of the ways to read a table, the first that has most of the record's column names."""
    recorded = {label for each in config.each_release for family in each.families for label in family.facts.labels}
    recorded |= config.stated.keys()
    return max([sample.cells, *sample.others.values()], key=lambda cells: len(recorded & {*cells.labels}))
