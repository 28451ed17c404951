"""The variants of a suspect table: the ways in which it may have stood when it was marked. None depends on a sign."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..format.cells import Cells
from ..format.dates import other_reading
from ..format.features import level_waves
from ..format.identifiers import Summary, summaries
from ..format.keyed import KeyedCells
from ..format.ranks import ranks_of
from ..methods.damage import depends_on_others
from .keys import join_sides, named_keys, unnamed_key

MAIN, KEYLESS, OTHER = 4.0, 2.0, 1.0  # alpha is divided among the variants in proportion to these weights
# The variants that leave out doubtful columns are slow to find, so this much weight is set aside for them beforehand.
DOUBTFUL = 1.5
FEW_ROWS = 5000  # in fewer, labels of many values can pass for identifiers
NARROW = 12  # in a table with more columns, a few added ones do not hide the mark
FEW_LABELS = 12
DEPENDENCE_COLUMNS, DEPENDENCE_ROWS = 256, 16_384  # bound the search for unrelated columns


@dataclass(frozen=True, eq=False)
class Variant:
    rows: KeyedCells  # distinct
    reference: KeyedCells | None  # with the same columns
    fraction: float  # of alpha
    may_stop: bool  # whether those that follow are long shots


def variants(rows: KeyedCells, reference: KeyedCells | None) -> Iterator[Variant]:
    """The variants of a table's distinct rows, the likeliest first. Their fractions add up to at most 1."""
    columns = summaries(rows)
    plain = _only(rows, {column.column.label for column in columns if not column.is_identifier} or {*rows.labels})
    weighted: list[tuple[KeyedCells, KeyedCells | None, float]] = [(plain, None, MAIN)]
    scored = [column for column in columns if column.column.label in plain.labels]
    weighted += [(_only(plain, {*plain.labels} - keys), None, KEYLESS) for keys in named_keys(scored)]
    if (redated := _redated(plain)) is not plain:
        weighted.append((redated.distinct(), None, OTHER))
    if reference is not None:
        from .renamed import renamed  # SciPy's optimiser is slow to import

        matched = renamed(plain, reference)
        weighted += [] if matched is plain else [(matched := matched.distinct(), None, OTHER)]
        if common := {*matched.labels} & {*reference.labels}:
            weighted.append((_only(matched, common), _only(reference, common), MAIN))
    likely = len(weighted) + (plain is not rows and len(rows) < FEW_ROWS)
    weighted += [] if plain is rows else [(rows, None, OTHER)]

    total = sum(weight for *_, weight in weighted) + DOUBTFUL
    for count, (cells, ranks, weight) in enumerate(weighted, 1):
        yield Variant(cells, ranks, weight / total, may_stop=count >= likely)
    parent, child = (side & {*plain.labels} for side in join_sides(rows, columns))
    doubts = [frozenset(plain.labels) - labels for labels in _doubtful_columns(plain, scored, reference)]
    doubts = [labels for labels in dict.fromkeys([parent, child, *doubts]) if 0 < len(labels) < len(plain.labels)]
    for labels in doubts:
        cells = _only(plain, {*labels})
        if labels == parent:  # its rows stood once each before the join
            cells = replace(cells, counts=torch.ones_like(cells.counts))
        yield Variant(cells, None, DOUBTFUL / total / len(doubts), may_stop=True)


def _doubtful_columns(rows: KeyedCells, columns: list[Summary], reference: Cells | None) -> list[frozenset[str]]:
    """Sets of columns that may have been added or refilled after the mark was made."""
    unrelated = _unrelated(rows, DEPENDENCE_ROWS)

    def looks_generated(column: Summary) -> bool:
        """As SDV adds names, addresses and numbers to rows that have been chosen."""
        many_labels = column.column.label in unrelated and column.texts > FEW_LABELS
        return many_labels or (column.hardly_repeats if len(columns) <= NARROW else column.is_serial)

    doubts = [unrelated, frozenset(column.column.label for column in columns if looks_generated(column))]
    doubts.append(unnamed_key(columns))
    if reference is not None and unrelated:  # those that the reference shows to have lost their dependence
        doubts.append(unrelated - _unrelated(reference, min(len(rows), DEPENDENCE_ROWS)))
    return [labels for labels in dict.fromkeys(doubts) if 0 < len(labels) < len(columns)]


def _unrelated(cells: Cells, most_rows: int) -> frozenset[str]:
    """The labels of the columns that depend on no other."""
    codes = cells.codes[:DEPENDENCE_COLUMNS, :most_rows]
    waves = level_waves(cells, ranks_of(cells), 2)[:, codes].transpose(0, 1).flatten(0, 1)
    gram = (waves @ waves.T / codes.shape[1]).view(len(codes), 2, len(codes), 2)
    flags = depends_on_others(gram, codes.shape[1]).tolist()
    return frozenset(label for label, depends in zip(cells.labels, flags, strict=False) if not depends)


def _redated(rows: KeyedCells) -> KeyedCells:
    """The rows with the other reading of any dates that a file has left in doubt, or the rows themselves."""
    levels = rows.levels.cpu().numpy().copy()
    changed = False
    for label, numbers in zip(rows.labels, np.split(levels, np.cumsum(rows.sizes)[:-1]), strict=True):
        if (other := other_reading(label, numbers[:-1])) is not None:
            numbers[:-1], changed = other, True
    return rows.with_levels(torch.from_numpy(levels).to(rows.device)) if changed else rows


def _only(cells: KeyedCells, labels: set[str]) -> KeyedCells:
    """With fewer columns, more rows are alike."""
    fewer = cells.only(labels)
    return cells if fewer is cells else fewer.distinct()
