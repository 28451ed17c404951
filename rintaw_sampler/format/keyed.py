"""Applies a key to cells: it gives each column a secret tag, and each text a secret value."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
import torch
from blake3 import blake3
from torch import Tensor

from ..key import Key
from .cells import NO_TEXTS, Cells, hash_levels, is_text
from .hashing import hash_text

_TEXT_BITS, _TEXT_MASK = 0x70000000, 0x07FFFFFF  # a float32 within TEXT_RANGE


@dataclass(frozen=True, eq=False)
class KeyedCells(Cells):
    """Cells under a key. Nothing here depends on a sign."""

    key: Key

    @cached_property
    def tags(self) -> Tensor:
        """A keyed hash of each column's label: [columns] int64."""
        subkey = self.key.subkey("column names")
        return self.codes.new_tensor([hash_text(label, subkey) for label in self.labels])

    def words(self) -> Tensor:
        """A keyed hash of each level: [levels] int64."""
        return hash_levels(self.levels, self.per_level(self.tags))


def keyed(cells: Cells, key: Key) -> KeyedCells:
    """The cells under a key. Only the levels of text change, and with them the order of a column's labels."""
    if isinstance(cells, KeyedCells):
        return cells
    result = KeyedCells(key=key, **{field.name: getattr(cells, field.name) for field in fields(Cells)})
    if not len(cells.texts):
        return result
    slots = is_text(cells.levels).nonzero()[:, 0]
    values = cells.levels[slots].cpu().numpy()
    found = pc.index_in(values, cells.texts["level"])  # a real number as large as these has no text
    texts = cells.texts["text"].take(found.drop_null()).to_pylist()
    subkey = key.subkey("text")
    hashes = np.frombuffer(b"".join([blake3(text, key=subkey).digest(4) for text in texts]), "<u4")
    values[np.asarray(found.is_valid())] = (hashes & _TEXT_MASK | _TEXT_BITS).view(np.float32)

    order = np.lexsort((values, cells.owners[slots].cpu().numpy()))
    levels = cells.levels.index_copy(0, slots, cells.levels.new_tensor(values[order]))
    moved = torch.arange(len(levels), device=cells.device).index_copy_(0, slots[slots.new_tensor(order)], slots)
    return replace(result, levels=levels, codes=cells.per_cell(moved), texts=NO_TEXTS)
