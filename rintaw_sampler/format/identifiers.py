"""Finds the columns that name rows rather than describe them."""

import re

from .cells import Cells, Column, is_text

UNIQUE_TEXT = 0.7  # text with this many distinct values for each row names its rows
FEW_LABELS = 12
_NAMED_AS_ID = re.compile(r"(?i:(^|[^a-z])(id|index|key))$|[a-z](Id|ID)$")


def without_identifiers(rows: Cells) -> Cells:
    """The distinct rows less the columns that look like ids or names, which people drop and renumber."""
    kept = [column for column in rows.columns if not _is_identifier(column)]
    return rows.with_columns(kept) if 0 < len(kept) < len(rows.columns) else rows


def personal_data(rows: Cells, unrelated: frozenset[int]) -> frozenset[int]:
    """The tags of columns that a generator may have added after the mark was made, as SDV adds names and addresses.

    They are unrelated text of many values, or anything that hardly repeats.
    """

    def looks_added(column: Column) -> bool:
        tally = column.tally()
        levels = column.levels[tally > 0]
        many_labels = column.tag in unrelated and int(is_text(levels).sum()) > FEW_LABELS
        return many_labels or len(levels) > UNIQUE_TEXT * float(tally.sum())

    return frozenset(column.tag for column in rows.columns if looks_added(column))


def _is_identifier(column: Column) -> bool:
    tally = column.tally()
    levels, present = column.levels[tally > 0], float(tally.sum())
    if len(levels) < max(2, UNIQUE_TEXT * present):
        return False
    if is_text(levels).float().mean() > 0.5:
        return True
    dense = float(levels[-1] - levels[0]) < 2 * present
    whole = len(levels) == present and bool((levels == levels.round()).all())
    return whole and (dense or _NAMED_AS_ID.search(str(column.name)) is not None)
