"""What is asked of a table: the options of every way to detect, checked once."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from ..errors import InputError
from ..files.sources import PathLike
from ..format.cells import Cells
from ..format.values import normal_name
from ..key import Key, require_key
from ..matching.candidates import Candidates, families
from ..methods.budget import split_evenly
from ..methods.method import Method, require_method
from ..record.folder import Part, Record
from ..support.arguments import ColumnNames, column_list, require_number
from ..support.devices import CPU, Device, resolve
from ..tables.entities.entities import ONLY_TABLE
from ..tables.sample import read_sample
from ..tables.sets import named_tables
from .column_pairs import ColumnPairs, checked_pairs
from .recipients import Names, Recipients, hashed_names
from .releases import Release, ReleaseNames, releases_of

DEFAULT_ALPHA = 1e-4
MIN_ALPHA = 1e-300


@dataclass(frozen=True, eq=False)
class DetectConfig:
    """The arguments of `detect`, which describes them, once they are read.

    Attributes:
        names: the recipients that were given. Those of the record count too.
        reference: the cells of one reference, or of one for each table, by name.
        parts: the parts of the record to use, which need not be all of them.
        release: the name of the release that `key` and `record` belong to.
        releases: if there are several to search, all of them. `each_release` then has their keys and records.
        columns: the recorded column that the user gives for each of some of the table's.
        share: the part of alpha that this detector has, if it is one of several in a scan.
        is_quick: whether to give up on a table that shows nothing at a glance.
        max_variants: how many variants of a table to try at most, the likeliest first.
        requires_entity: whether it is an error that no table has the columns of `entity`, or one of `columns`.
    """

    key: Key
    names: Names = field(default_factory=dict)
    reference: Cells | Mapping[Hashable, Cells] | None = None
    alpha: float = DEFAULT_ALPHA
    method: Method | None = None
    record: Record | None = None
    parts: Sequence[Part] = field(default=(), repr=False)
    release: str | None = None
    releases: Sequence[Release] = field(default=(), repr=False)
    entity: tuple[Hashable, ...] = ()
    columns: Mapping[Any, Hashable] = field(default_factory=dict)
    device: Device = None
    share: float = 1.0
    is_quick: bool = False
    max_variants: int | None = None
    requires_entity: bool = False

    def __post_init__(self) -> None:
        require_key(self.key)
        require_number("alpha", self.alpha, MIN_ALPHA, 0.5)
        if self.method is not None:
            require_method(self.method)
        if self.device is not None:
            resolve(self.device)

    @classmethod
    def of(
        cls,
        key: Key,
        *,
        record: PathLike | None = None,
        release: ReleaseNames = None,
        recipients: Recipients | None = None,
        reference: object = None,
        entity: ColumnNames = None,
        columns: ColumnPairs = None,
        alpha: float = DEFAULT_ALPHA,
        method: Method | None = None,
        device: Device = None,
    ) -> Self:
        """Checks the keywords of `detect`, opens the record and reads the reference."""
        cls(key, alpha=alpha, method=method, device=device)  # A slip shows before anything is read.
        releases = releases_of(key, record, release)
        config = cls(
            key,
            names={} if recipients is None else hashed_names(recipients),
            reference=None if reference is None else _read_reference(reference),
            alpha=alpha,
            method=method,
            releases=releases,
            entity=() if entity is False else column_list(entity),
            columns=checked_pairs(columns, [each.record for each in releases]),
            device=device,
            requires_entity=True,
        )
        each_release = config.each_release  # This checks every record's files.
        return each_release[0] if len(each_release) == 1 else config

    @cached_property
    def each_release(self) -> list[Self]:
        """The same question of each release, with its own key and record and an equal share of alpha."""
        share = split_evenly(self.share, len(self.releases))
        return [
            replace(
                self,
                key=each.key,
                record=each.record,
                parts=() if each.record is None else each.record.parts,
                release=each.name,
                releases=(),
                share=share,
            )
            for each in self.releases
        ] or [self]

    @cached_property
    def families(self) -> list[Candidates]:
        """The record's candidates. They are read once for any number of tables."""
        return families(self.parts)

    @cached_property
    def pooled_families(self) -> list[Candidates]:
        """The candidates of all the releases together. They serve only to tell which releases are worth matching."""
        return families([part for each in self.each_release for part in each.parts])

    @cached_property
    def stated(self) -> dict[str, str]:
        """`columns`, by their labels."""
        return dict(sorted((normal_name(theirs), normal_name(ours)) for theirs, ours in self.columns.items()))

    @cached_property
    def all_names(self) -> Names:
        recorded = [part.facts.recipient for part in self.parts]
        return {name: name for name in recorded if name is not None} | self.names

    @cached_property
    def sequence_columns(self) -> tuple[Hashable, ...]:
        """The columns that name each row's sequence: those that were given, or else the record's."""
        parts = (part for each in self.each_release for part in each.parts)
        recorded = (tuple(part.facts.entity) for part in parts if part.facts.entity)
        return self.entity or next(recorded, ())

    def reference_for(self, table: Hashable) -> Cells | None:
        return self.reference.get(table) if isinstance(self.reference, Mapping) else self.reference


def _read_reference(reference: object) -> Cells | dict[Hashable, Cells]:
    try:
        cells = {name: read_sample(table, CPU).cells for name, table in named_tables(reference).items()}
    except InputError as error:
        raise InputError(f"In the reference: {error}") from None
    return cells.get(ONLY_TABLE, cells)
