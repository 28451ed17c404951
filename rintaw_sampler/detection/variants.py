"""The variants of a suspect table: the ways in which it may have stood when it was marked. None depends on a sign."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..format.cells import Cells
from ..format.features import level_waves
from ..format.identifiers import Summary, summaries
from ..format.keyed import KeyedCells
from ..format.ranks import ranks_of
from ..methods.budget import split, split_evenly
from ..methods.damage import depends_on_others
from .dates import redatings
from .keys import join_sides, named_keys, unnamed_key, without_keys

# Alpha is divided among the variants in proportion to these weights.
MAIN_WEIGHT = 4.0
KEYLESS_WEIGHT = 2.0
LESSER_WEIGHT = 1.0
# In a table with fewer rows, labels of many values can pass for identifiers.
FEW_ROWS = 5000
# In a table with more columns, a few added ones do not hide the mark.
NARROW = 12
# A column with no more labels than this does not look like personal data.
FEW_LABELS = 12
# These bound the time that the search for unrelated columns takes.
DEPENDENCE_COLUMNS = 256
DEPENDENCE_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Variant:
    """One way in which a table may have stood when it was marked."""

    rows: KeyedCells  # They are distinct.
    reference: KeyedCells | None  # It has the same columns.
    share: float  # This is its share of alpha.
    may_stop: bool  # All the variants that follow are long shots.
    of_entities: bool = False  # It takes the rows to have been chosen in groups.


def variants(
    rows: KeyedCells, reference: KeyedCells | None, others: Sequence[KeyedCells], share: float
) -> Iterator[Variant]:
    """The variants of a table's distinct rows, the likeliest first. `others` are the same table, read in other ways."""
    own_share, others_share = split(share, [1, bool(others)])
    ways = [_variants(rows, reference, own_share)]
    ways += [_variants(cells, reference, split_evenly(others_share, len(others))) for cells in others]
    for way in ways:  # The likely variants of every way come before any long shot.
        for variant in way:
            yield replace(variant, may_stop=variant.may_stop and way is ways[-1])
            if variant.may_stop:
                break
    for way in ways:
        yield from way


def _variants(rows: KeyedCells, reference: KeyedCells | None, share: float) -> Iterator[Variant]:
    columns = summaries(rows)
    plain = _only(rows, {column.column.label for column in columns if not column.is_identifier} or {*rows.labels})
    weighted: list[tuple[KeyedCells, KeyedCells | None, float]] = [(plain, None, MAIN_WEIGHT)]
    scored = [column for column in columns if column.column.label in plain.labels]
    keyless = [without_keys(plain, keys) for keys in named_keys(scored)]
    weighted += [(cells, None, KEYLESS_WEIGHT) for cells in keyless]
    redated = _redated(plain)
    weighted += [(cells.distinct(), None, LESSER_WEIGHT / len(redated)) for cells in redated]
    if reference is not None:
        from .renamed import renamed  # SciPy's optimiser is slow to import.

        matched = renamed(plain, reference)
        weighted += [] if matched is plain else [(matched := matched.distinct(), None, LESSER_WEIGHT)]
        if common := {*matched.labels} & {*reference.labels}:
            weighted.append((_only(matched, common), _only(reference, common), MAIN_WEIGHT))
    likely = len(weighted) + (plain is not rows and len(rows) < FEW_ROWS)
    weighted += [] if plain is rows else [(rows, None, LESSER_WEIGHT)]

    # The variants that leave out doubtful columns are slow to find, so their share is set aside beforehand.
    *shares, doubtful_share = split(share, [*(weight for *_, weight in weighted), LESSER_WEIGHT])
    for count, ((cells, ranks, _), its_share) in enumerate(zip(weighted, shares, strict=True), 1):
        yield Variant(cells, ranks, its_share, may_stop=count >= likely, of_entities=cells in keyless)

    parent, child = (side & {*plain.labels} for side in join_sides(rows, columns))
    doubts = [frozenset(plain.labels) - labels for labels in _doubtful_columns(plain, scored, reference)]
    doubts = [labels for labels in dict.fromkeys([parent, child, *doubts]) if 0 < len(labels) < len(plain.labels)]
    unnamed = unnamed_key(scored)
    each = split_evenly(doubtful_share, len(doubts) + len(unnamed))
    yield from (Variant(without_keys(plain, keys), None, each, may_stop=True, of_entities=True) for keys in unnamed)
    for labels in doubts:
        cells = _only(plain, {*labels})
        if labels == parent:  # Its rows stood once each before the join.
            cells = replace(cells, counts=torch.ones_like(cells.counts))
        yield Variant(cells, None, each, may_stop=True, of_entities=labels in (parent, child))


def _doubtful_columns(rows: KeyedCells, columns: list[Summary], reference: Cells | None) -> list[frozenset[str]]:
    """Sets of columns that may have been added or refilled after the mark was made."""
    unrelated = _unrelated(rows, DEPENDENCE_ROWS)

    def looks_generated(column: Summary) -> bool:
        """As SDV adds names, addresses and numbers to rows that have been chosen."""
        many_labels = column.column.label in unrelated and column.texts > FEW_LABELS
        return many_labels or (column.hardly_repeats and not column.fractions)

    doubts = [frozenset(column.column.label for column in columns if looks_generated(column)), unrelated]
    if len(columns) <= NARROW:
        doubts.append(doubts[0] | {column.column.label for column in columns if column.hardly_repeats})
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


def _redated(rows: KeyedCells) -> list[KeyedCells]:
    """The rows with each other reading of any dates that a file has left in doubt."""
    columns = [numbers[:-1] for numbers in np.split(rows.levels.cpu().numpy(), np.cumsum(rows.sizes)[:-1])]
    ways = (
        np.concatenate([np.append(way.get(place, numbers), np.nan) for place, numbers in enumerate(columns)])
        for way in redatings(rows.labels, columns)
    )
    return [rows.with_levels(torch.from_numpy(levels).to(rows.device)) for levels in ways]


def _only(cells: KeyedCells, labels: set[str]) -> KeyedCells:
    """With fewer columns, more rows are alike."""
    fewer = cells.only(labels)
    return cells if fewer is cells else fewer.distinct()
