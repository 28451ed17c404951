"""Finds what must stay unique in each table, and the column that gets a new value where two batches clash."""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .key_values import column_values, is_unique, is_whole, plain_values
from .schema import Columns

# A column is no key by chance if independent values would have repeated this often. They never do in under 0.1% of
# such batches.
MIN_EXPECTED_REPEATS = 7
# A column of a composite key with fewer distinct values than this may well hold labels, such as shops.
MIN_ID_VALUES = 24
# Most columns repeat a value within this many rows, and need not be read further.
SCREENED_ROWS = 1000

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBERED_TEXT = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")


class Certainty(Enum):
    """How well the data shows which column of a composite key is its id."""

    CLEAR = auto()
    LIKELY = auto()
    UNCLEAR = auto()


class UniqueKey(NamedTuple):
    """Columns whose values no two rows of a table share; or, for the name of a sequence, no two sequences.

    Attributes:
        table: the table that has them.
        columns: the key.
        id_column: the one that gets a new value where batches clash, or None if none may.
        certainty: of that choice.
    """

    table: Hashable
    columns: Columns
    id_column: Hashable | None
    certainty: Certainty = Certainty.CLEAR


def can_renumber(column: pd.Series) -> bool:
    """Whether a column holds whole numbers or text. A new date or measurement would be invented data."""
    values = plain_values(column.dropna().head(SCREENED_ROWS))
    if pd.api.types.infer_dtype(values) == "string":
        return not any(map(_DATE.match, values.head(1)))
    return is_whole(values)


def with_id_column(table: Hashable, columns: Columns, keys: pd.DataFrame, foreign: Collection[Hashable]) -> UniqueKey:
    """A key with its id: the column with most distinct values, of those that can be renumbered and are not `foreign`.

    `keys` holds the key's distinct values.
    """
    own = {name: keys[position] for position, name in enumerate(columns) if name not in foreign}
    if len(columns) > 1:
        own = {name: column for name, column in own.items() if can_renumber(column)}
    if len(own) <= 1:
        return UniqueKey(table, columns, next(iter(own), None))

    distinct = {name: column.nunique() for name, column in own.items()}
    id_column = max(reversed(distinct), key=distinct.__getitem__)
    is_last = id_column == list(own)[-1]  # by convention a key ends with its counter, as (shop, number) does
    is_varied = distinct[id_column] >= MIN_ID_VALUES
    if is_varied and (is_last or distinct[id_column] == len(keys)):
        return UniqueKey(table, columns, id_column, Certainty.CLEAR)
    return UniqueKey(table, columns, id_column, Certainty.LIKELY if is_varied or is_last else Certainty.UNCLEAR)


def observed_keys(
    table: Hashable, frame: pd.DataFrame, entities: int, skipped: Collection[Hashable], declared: Sequence[Hashable]
) -> Iterator[UniqueKey]:
    """The columns and named index levels that are ids of the table's own rows, though no relationship says so.

    Such a column never repeats a value. It is also `declared` unique, or named as the table's id, or numbered too
    densely to be unique by chance. The rows belong to this many `entities`.
    """
    names = [*frame.columns, *(name for name in frame.index.names if name is not None and name not in frame)]
    for name in pd.Index(names, dtype=object, tupleize_cols=False).drop_duplicates(keep=False):
        if name in skipped:
            continue
        column = column_values(frame, name)
        if not can_renumber(column.head(SCREENED_ROWS)) or not column.head(SCREENED_ROWS).dropna().is_unique:
            continue
        is_id = name in declared or _is_named_after(table, name) or is_serial(column, entities)
        if is_id and is_unique(column.to_frame()):
            yield UniqueKey(table, (name,), name)


def is_serial(column: pd.Series, entities: int) -> bool:
    """Whether values drawn independently from the column's range would surely repeat, as in the birthday problem.

    The rows of one entity depend on each other, so each entity counts as one draw.
    """
    numbers = _serial_numbers(plain_values(column))
    if len(numbers) < 2:
        return False
    offsets = (numbers - numbers.min()).view(np.uint64)
    step = max(1, int(np.gcd.reduce(offsets)))
    density = len(numbers) / (int(offsets.max()) // step + 1)
    return (min(entities, len(numbers)) - 1) / 2 * density >= MIN_EXPECTED_REPEATS


def _serial_numbers(values: pd.Series) -> np.ndarray:
    """Whole numbers as they are, or the numbers in texts of one pattern such as "INV-0042". Otherwise none."""
    none = np.empty(0, np.int64)
    if is_whole(values):
        return np.asarray(values.to_numpy(), np.int64)
    if pd.api.types.infer_dtype(values) != "string" or not len(values):
        return none
    if not (first := _NUMBERED_TEXT.fullmatch(values.iloc[0])):
        return none
    prefix, _, suffix = first.groups()
    texts = pa.array(values.to_numpy(object), pa.large_string())
    if not pc.all(pc.and_(pc.starts_with(texts, prefix), pc.ends_with(texts, suffix))).as_py():
        return none
    try:
        return np.asarray(pc.utf8_slice_codeunits(texts, len(prefix), -len(suffix) or None).cast(pa.int64()))
    except pa.ArrowInvalid:
        return none


def _is_named_after(table: Hashable, column: Hashable) -> bool:
    """Whether a column is called "id", or is "order_id" in the table "orders". A "shop_id" there names other things."""
    table_name, column_name = (re.sub(r"[\W_]", "", str(name).lower()) for name in (table, column))
    if not column_name.endswith("id"):
        return False
    noun = column_name.removesuffix("id")
    return not noun or table_name in (noun, f"{noun}s", f"{noun}es", f"{noun[:-1]}ies")
