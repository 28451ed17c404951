"""Reads a table in memory into cells, and joins the cells of several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from ..errors import InputError
from ..format.cells import NO_TEXTS, TEXT_RANGE, Cells, Column, from_entries, from_matrix
from ..format.values import distinct_values
from .columns import columns_of

AnyCells = TypeVar("AnyCells", bound=Cells)
_Column = tuple[np.ndarray, np.ndarray, np.ndarray, Any]
FEW_CELLS, SHORT_TEXT = 4, 64
_NO_TEXT = pa.array([], pa.large_binary())
_FIRST_TEXT = np.float64(TEXT_RANGE[0]).view(np.uint64)


def read_cells(table: pd.DataFrame | Tensor, device: torch.device, columns: Sequence[Column] | None = None) -> Cells:
    """The cells of a table, or of some of its columns, in the order of their labels."""
    columns = sorted(columns_of(table) if columns is None else columns, key=lambda column: column.label)
    if isinstance(table, Tensor):
        numbers = table.detach()[:, [column.place for column in columns]].to(device).double()
        return from_matrix(columns, numbers.T.contiguous())
    contents = [content for _, content in table.items()]
    levels: list[np.ndarray] = []
    texts: list[pa.Array] = []

    def entries() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for column in columns:
            numbers, index, its_levels, its_texts = _read_column(contents[column.place])
            levels.append(its_levels)
            texts.append(its_texts)
            yield numbers, index

    cells = from_entries(columns, entries(), len(table), device)
    return replace(cells, texts=pa.table([np.concatenate(levels), pa.concat_arrays(texts)], schema=NO_TEXTS.schema))


def joined(parts: Sequence[AnyCells]) -> AnyCells:
    """The rows of several tables that have the same columns."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if any(part.labels != first.labels for part in parts):
        raise InputError("The parts of the table do not have the same columns.")
    arrays = [(part.levels.cpu().numpy(), part.codes.cpu().numpy()) for part in parts]

    def entries() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for place in range(len(first.columns)):
            index, numbers = pd.factorize(np.concatenate([levels[codes[place]] for levels, codes in arrays]))
            yield np.append(numbers, np.nan), index % (len(numbers) + 1)

    cells = from_entries(first.columns, entries(), sum(map(len, parts)), first.device)
    texts = pa.concat_tables([part.texts for part in parts])
    return replace(
        first,
        sizes=cells.sizes,
        levels=cells.levels,
        codes=cells.codes,
        row_numbers=torch.cat([part.row_numbers for part in parts]),
        counts=torch.cat([part.counts for part in parts]),
        texts=texts.take(pc.index_in(cells.levels.cpu().numpy(), texts["level"]).drop_null()),
    )


def _read_column(column: pd.Series) -> _Column:
    """The column as (numbers, index), and the levels that stand for text with their texts."""
    if len(column) <= FEW_CELLS and column.dtype.kind == "O":
        cells = tuple(column.array)
        if all(type(cell) is str and len(cell) <= SHORT_TEXT for cell in cells):
            return _read_few_labels(cells)
    return _read_any(column)


@lru_cache(1 << 14)
def _read_few_labels(cells: tuple[str, ...]) -> _Column:
    """Calls for one row read the same few labels again and again."""
    return _read_any(pd.Series(cells, dtype=object))


def _read_any(column: pd.Series) -> _Column:
    index, numbers, is_text, texts = distinct_values(column)
    if not len(texts):
        return numbers, index, np.empty(0), _NO_TEXT
    texts = texts.cast(pa.large_binary())
    numbers[is_text] = _as_levels(texts)
    return numbers, index, numbers[is_text], texts


def _as_levels(texts: pa.Array) -> np.ndarray:
    """A number within TEXT_RANGE for each text: a public hash of 56 bits."""
    hashes = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
    levels: np.ndarray = (_FIRST_TEXT + (hashes >> np.uint64(8))).view(np.float64)
    return levels
