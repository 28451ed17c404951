"""Reads a table in memory into cells, and joins the cells of several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from ..errors import InputError
from ..format.cells import NO_TEXTS, TEXT_RANGE, Cells, Column, Entries, from_entries, from_matrix, is_text
from ..format.values import as_floats, distinct_values
from .columns import columns_of

_Column = tuple[np.ndarray, np.ndarray | None, np.ndarray, Any]  # Entries; the levels that stand for text; their texts
FEW_ROWS, FEW_LABELS, SHORT_TEXT = 4096, 256, 64
_NO_LEVELS, _NO_TEXT = np.empty(0), pa.array([], pa.large_binary())
_FIRST_TEXT = np.float64(TEXT_RANGE[0]).view(np.uint64)


def read_cells(table: pd.DataFrame | Tensor, device: torch.device, columns: Sequence[Column] | None = None) -> Cells:
    """The cells of a table, or of some of its columns, in the order of their labels."""
    columns = sorted(columns_of(table) if columns is None else columns, key=lambda column: column.label)
    if isinstance(table, Tensor):
        matrix = table.detach().T[[column.place for column in columns]].to(device).double().contiguous()
        if not matrix.is_cpu:
            return from_matrix(columns, matrix)
        return from_entries(columns, ((numbers, None) for numbers in matrix.numpy()), len(table), device)
    contents = [content for _, content in table.items()]
    levels: list[np.ndarray] = []
    texts: list[pa.Array] = []

    def entries() -> Iterator[Entries]:
        for column in columns:
            numbers, index, its_levels, its_texts = _read_column(contents[column.place])
            if len(its_levels):
                levels.append(its_levels)
                texts.append(its_texts)
            yield numbers, index

    cells = from_entries(columns, entries(), len(table), device)
    if not texts:
        return cells
    return replace(cells, texts=pa.table([np.concatenate(levels), pa.concat_arrays(texts)], schema=NO_TEXTS.schema))


def joined[AnyCells: Cells](parts: Sequence[AnyCells]) -> AnyCells:
    """The rows of several tables that have the same columns."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if any(part.labels != first.labels for part in parts):
        raise InputError("The parts of the table do not have the same columns.")
    sizes, lengths = np.array([part.sizes for part in parts]), [len(part) for part in parts]
    starts = sizes.cumsum(1) - sizes
    shifts = sizes.cumsum(0) - sizes - starts  # from a part's codes to places among all the parts' levels of a column
    arrays = [(part.levels.cpu().numpy(), part.codes.cpu().numpy()) for part in parts]

    def entries() -> Iterator[Entries]:
        for place in range(len(first.columns)):
            spans = zip(arrays, starts[:, place].tolist(), sizes[:, place].tolist(), strict=True)
            numbers = np.concatenate([levels[start : start + size] for (levels, _), start, size in spans])
            index = np.concatenate([codes[place] for _, codes in arrays])
            index += shifts[:, place].repeat(lengths)
            numbers[np.bincount(index, minlength=len(numbers)) == 0] = np.nan  # no row holds these
            yield numbers, index

    cells = from_entries(first.columns, entries(), sum(lengths), first.device)
    texts = pa.concat_tables([part.texts for part in parts])
    if len(texts):
        texts = texts.take(pc.index_in(cells.levels[is_text(cells.levels)].cpu().numpy(), texts["level"]).drop_null())
    return replace(
        first,
        sizes=cells.sizes,
        levels=cells.levels,
        codes=cells.codes,
        row_numbers=torch.cat([part.row_numbers for part in parts]),
        counts=torch.cat([part.counts for part in parts]),
        texts=texts,
    )


def _read_column(column: pd.Series) -> _Column:
    """As `_read_any`, with short cuts for numbers and for a short column of labels."""
    if column.dtype.kind in "biuf":
        return as_floats(column), None, _NO_LEVELS, _NO_TEXT
    if len(column) <= FEW_ROWS and isinstance(column.dtype, pd.StringDtype | np.dtypes.ObjectDType):
        cells = _as_texts(np.asarray(column.array, object))
        if cells and len(labels := frozenset(cells)) <= FEW_LABELS and max(map(len, labels)) <= SHORT_TEXT:
            numbers, places, levels, texts = _read_labels(labels)
            return numbers, np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)), levels, texts
    return _read_any(column)


def _as_texts(cells: np.ndarray) -> list[str] | None:
    """The cells, with the missing ones empty, if the others are all text."""
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        cells = np.where(pd.isna(cells), "", cells)
        if pd.api.types.infer_dtype(cells, skipna=False) != "string":
            return None
    texts: list[str] = cells.tolist()
    return texts


@lru_cache(1 << 11)
def _read_labels(labels: frozenset[str]) -> tuple[np.ndarray, dict[str, int], np.ndarray, Any]:
    """Small calls read the same few labels again and again. Each label's place in the numbers comes second."""
    ordered = sorted(labels)
    numbers, index, levels, texts = _read_any(pd.Series(ordered, dtype=object))
    return numbers, dict(zip(ordered, index.tolist(), strict=True)), levels, texts


def _read_any(column: pd.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
    index, numbers, are_text, texts = distinct_values(column)
    if not len(texts):
        return numbers, index, _NO_LEVELS, _NO_TEXT
    texts = texts.cast(pa.large_binary())
    numbers[are_text] = _as_levels(texts)
    return numbers, index, numbers[are_text], texts


def _as_levels(texts: pa.Array) -> np.ndarray:
    """A number within TEXT_RANGE for each text: a public hash of 56 bits."""
    hashes = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
    levels: np.ndarray = (_FIRST_TEXT + (hashes >> np.uint64(8))).view(np.float64)
    return levels
