"""Reads a table in memory into cells, and joins the cells of several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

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
_FIRST_TEXT = np.float64(TEXT_RANGE[0]).view(np.uint64)


def read_cells(table: pd.DataFrame | Tensor, device: torch.device, columns: Sequence[Column] | None = None) -> Cells:
    """The cells of a table, or of some of its columns, in the order of their labels."""
    columns = sorted(columns_of(table) if columns is None else columns, key=lambda column: column.label)
    if isinstance(table, Tensor):
        numbers = table.detach()[:, [column.place for column in columns]].to(device).double()
        return from_matrix(columns, numbers.T.contiguous())
    contents = [content for _, content in table.items()]
    levels, texts = [np.empty(0)], [pa.array([], pa.large_binary())]

    def entries() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for column in columns:
            index, numbers, is_text, its_texts = distinct_values(contents[column.place])
            if len(its_texts):
                texts.append(its_texts.cast(pa.large_binary()))
                levels.append(_as_levels(texts[-1]))
                numbers[is_text] = levels[-1]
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


def _as_levels(texts: pa.Array) -> np.ndarray:
    """A number within TEXT_RANGE for each text: a public hash of 56 bits."""
    hashes = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
    levels: np.ndarray = (_FIRST_TEXT + (hashes >> np.uint64(8))).view(np.float64)
    return levels
