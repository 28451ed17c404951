"""Columns that may be foreign keys, and the two sides of a join. A mark on entities leaves the keys out."""

from dataclasses import replace

import torch

from ..format.cells import Cells
from ..format.identifiers import Summary
from ..format.keyed import KeyedCells

FEWEST_VALUES = 24  # a key with fewer leads to a look-up table, and is scored like any label
UNNAMED_VALUES, UNNAMED_SHARE = 100, 0.005  # a key that is not named as one has so many values, and so many per cell
REPEATED = 0.05  # the share of the rows that must repeat a key, for the columns that follow it to show
# The share of those rows in which a parent's column must follow the key; or its stand-in, which parents may share.
CONSTANT, NEARLY_CONSTANT = 0.98, 0.9
TRIED = 3  # columns, as the key of a join


def named_keys(columns: list[Summary]) -> list[list[str]]:
    """The column named as an id that has the most values; and then, if there are others, all of them."""
    keys = _by_values([column for column in columns if column.named_as_id and column.values >= FEWEST_VALUES])
    labels = [column.column.label for column in keys]
    return [labels[:count] for count in sorted({1, len(labels)}) if 0 < count <= min(len(labels), len(columns) - 1)]


def unnamed_key(columns: list[Summary]) -> list[list[str]]:
    """The column with the most values, among those that have no id's name but hold many texts or serial numbers."""
    keys = _by_values([column for column in columns if _looks_like_key(column) and not column.named_as_id])
    return [[column.column.label] for column in keys[: min(1, len(columns) - 1)]]


def without_keys(rows: KeyedCells, keys: list[str]) -> KeyedCells:
    """The rows without these columns. Those that share a value of the first count as one, as an entity does."""
    codes = rows.codes[rows.labels.index(keys[0])]
    siblings = rows.tally[codes].clamp(min=1)
    return replace(rows, counts=rows.counts / siblings).only({*rows.labels} - {*keys}).distinct()


def join_sides(rows: Cells, columns: list[Summary]) -> tuple[frozenset[str], frozenset[str]]:
    """The parent's columns, which are constant within a key, and the child's. Both are empty if this is no join."""
    repeating = [column for column in columns if FEWEST_VALUES <= column.values <= (1 - REPEATED) * column.present]
    # A key may have been dropped. Then the parent's most varied column stands in for it.
    for key in sorted(_by_values(repeating), key=lambda column: not column.named_as_id)[:TRIED]:
        place = rows.labels.index(key.column.label)
        codes, positions = rows.codes[place], torch.arange(len(rows), device=rows.device)
        first = codes.new_zeros(len(rows.levels)).scatter_reduce_(0, codes, positions, "amin", include_self=False)[
            codes
        ]
        later = positions[(first != positions) & (codes != rows.missing[place])]
        constant = (rows.codes[:, later] == rows.codes[:, first[later]]).float().mean(1) >= (
            CONSTANT if _is_key(key) else NEARLY_CONSTANT
        )
        parent = {label for label, flag in zip(rows.labels, constant.tolist(), strict=True) if flag}
        if any(column.column.label in parent and column.values > 1 for column in columns if column is not key):
            own_ids = {column.column.label for column in columns if _is_key(column) and column.values == key.values}
            return frozenset(parent - own_ids), frozenset(rows.labels) - parent
    return frozenset(), frozenset()


def _is_key(column: Summary) -> bool:
    return column.named_as_id or _looks_like_key(column)


def _looks_like_key(column: Summary) -> bool:
    is_serial = not column.fractions and column.span < 8 * column.values
    is_varied = column.values >= max(UNNAMED_VALUES, UNNAMED_SHARE * column.present)
    return is_varied and (is_serial or column.texts > column.values / 2)


def _by_values(columns: list[Summary]) -> list[Summary]:
    return sorted(columns, key=lambda column: -column.values)
