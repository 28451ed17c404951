"""Unmarked entities from a model: the sampler's candidates, and those that an audit or a cluster job tries it with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapter import Adapter
from ..errors import GeneratorError, InputError
from ..marking.config import MarkConfig
from ..tables.batch import Batch
from ..tables.entities import Schema
from .randomness import PrivateRandom
from .replies import Replies
from .supply import Buffer, RanDry, Supply


class Reader:
    """Reads the replies of one call. The tables play the same parts in all of them as in the first."""

    def __init__(self, adapter: Adapter, schema: Schema | None) -> None:
        self._adapter, self._schema = adapter, schema
        self._first: Batch | None = None
        self.keeps_index = False
        """Whether the replies' index holds the caller's ids, so that it must not be numbered afresh."""

    def read(self, reply: Any, asked: int | None = None) -> Batch:
        try:
            added = self._adapter.added_columns()
            batch = Batch.read(reply, self._schema, added=added, like=self._first, expected=asked)
        except InputError as error:
            raise GeneratorError(f"The model's reply cannot be marked. {error}") from None
        if self._first is None and batch.entities is not None and len(batch):
            self._first = batch
        return batch


def config_for(adapter: Adapter, config: MarkConfig) -> MarkConfig:
    """The configuration, in which what the adapter knows of its model's entities replaces what the user has said."""
    if not (known := adapter.entities()):
        return config
    said = {"entity": None} if config.schema is None else config.schema.as_plain_values()
    return replace(config, schema=Schema.of(**said | known))


def draw_batch(
    adapter: Adapter, count: int, random: PrivateRandom, config: MarkConfig, *, at_least: int | None = None
) -> Batch:
    """So many unmarked entities under these random states, or `at_least` so many from a model that runs dry."""
    reader = Reader(adapter, config_for(adapter, config).schema)

    def draw(strata: np.ndarray) -> tuple[Batch, np.ndarray]:
        with under_seed(adapter, random):
            return in_one_stratum(reader.read(adapter.draw(len(strata)), len(strata)))

    buffer, quota = Buffer(1, np.random.default_rng(0)), np.array([count])
    try:
        Supply(draw, buffer, Replies(config.ignore), config.batch_size).fill(quota)
    except RanDry:
        if (given := buffer.counts[0]) < (least := at_least or count):
            raise GeneratorError(f"The model ran dry after {given:,} rows, and {least:,} are needed.") from None
    return buffer.remove(quota)[0]


def in_one_stratum(batch: Batch) -> tuple[Batch, np.ndarray]:
    """Candidates that all compete with each other, and their strata."""
    return batch, np.zeros(len(batch), np.int64)


@contextmanager
def under_seed(adapter: Adapter, random: PrivateRandom | None) -> Iterator[None]:
    """Inside, the adapter's model draws from these random states, if there are any."""
    if random is None:
        yield
        return
    with random.installed(), adapter.seeded():
        yield
