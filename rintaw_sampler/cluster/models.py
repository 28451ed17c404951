"""A model on its way to the workers: how it travels, what tells it from another, and whether its copies differ."""

import io
import os
import pickle
from dataclasses import dataclass
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from blake3 import blake3

from ..adapter import Adapter
from ..errors import InputError
from ..files import file_digest
from ..format.values import normal_name
from ..key import Key
from ..marking.config import MarkConfig
from ..sampling.candidates import draw_batch
from ..sampling.loading import load_model
from ..sampling.randomness import PrivateRandom
from ..sampling.registry import adapter_for
from ..sampling.sampler import WatermarkedSampler
from ..tables.containers import as_frame, numbered, take

PROBE_ROWS = 128
TELLING = 16  # so many distinct values do not come twice, in the same order, by chance
WATCHED_COLUMNS = 32  # each costs a small file for each worker
SINGLE_ROWS_ONLY = (
    "A cluster job takes a model of single rows, since its shards could give two entities the same id. For sequences or"
    " related tables, use WatermarkedSampler.iter_batches. Pass entity=False if each row stands alone."
)


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs for a sampler, but the key."""

    source: str | bytes  # a path or module:object, or else a pickle
    config: MarkConfig
    fast: bool

    @classmethod
    def of(cls, model: object, config: MarkConfig, *, fast: bool = True) -> Recipe:
        if isinstance(model, WatermarkedSampler | Key):
            raise InputError("Pass the model itself and then the key, as in cluster.sample(model, key, rows, folder).")
        if isinstance(model, str | os.PathLike):
            path = os.path.abspath(os.path.expanduser(model))
            return cls(path if os.fspath(model) and os.path.exists(path) else os.fspath(model), config, fast)
        try:
            return cls(cloudpickle.dumps(model), config, fast)
        except Exception as error:
            raise InputError(f"The model cannot be sent to workers: {error}. Give it as 'module:object'.") from error

    def load(self, device: str | None) -> Adapter:
        """A new copy of the model. The device is for one that comes from a file."""
        source = self.source
        model = load_model(source, device=device) if isinstance(source, str) else pickle.loads(source)
        return adapter_for(model, fast=self.fast)

    def sampler(self, adapter: Adapter, key: Key, **changes: Any) -> WatermarkedSampler:
        """A sampler around a copy of the model, with some keywords changed."""
        return WatermarkedSampler(adapter, key, fast=self.fast, **self.config.keywords() | changes)

    def opening(self, adapter: Adapter, seed: int, first_row: int) -> list[str]:
        """Hashes of the varied columns of a new copy's first rows. Copies that can be seeded have none in common."""
        rows = self._probe(adapter, seed, first_row)
        adapter.finish(numbered(take(rows, np.arange(1))))  # raises if the model has no key for this row
        table = self._modelled(adapter, rows)
        series = [table.apply(tuple, axis=1), *(column for _, column in table.items())]
        hashes = [_digest(column.name, column.tolist()) for column in series if column.nunique() >= TELLING]
        return hashes[:WATCHED_COLUMNS]

    def identities(self, adapter: Adapter) -> list[str]:
        """Hashes by any of which the model is known again in another process."""
        first, second = (self._modelled(adapter, self._probe(adapter, 0, 0)).to_dict("split") for _ in range(2))
        # What a model draws from a seed is the better witness: its pickle changes whenever it is sampled.
        found = [_digest(first)] if first == second else []
        if isinstance(self.source, str) and os.path.isfile(self.source):
            return [*found, file_digest(self.source)]
        return found or [_digest(self.source if isinstance(self.source, str) else _described(self.source))]

    def _probe(self, adapter: Adapter, seed: int, first_row: int) -> Any:
        random = PrivateRandom.from_seed(seed, first_row)
        with random.installed():
            adapter.start_at(first_row)
        batch = draw_batch(adapter, PROBE_ROWS, random, self.config)
        if not batch.is_flat:
            raise InputError(SINGLE_ROWS_ONLY)
        return batch.unwrap()

    def _modelled(self, adapter: Adapter, rows: Any) -> pd.DataFrame:
        """The scored columns, as text."""
        unwanted = {normal_name(name) for name in (*adapter.added_columns(), *self.config.ignore)}
        table = as_frame(rows).reset_index(drop=True)
        return table.loc[:, [normal_name(name) not in unwanted for name in table.columns]].astype(object).map(str)


class _Describer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles without what differs between two runs of one program."""

    def persistent_id(self, value: object) -> object:
        if isinstance(value, type):
            return value.__qualname__
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        return None


def _described(pickled: bytes) -> bytes:
    _Describer(buffer := io.BytesIO()).dump(pickle.loads(pickled))
    return blake3(buffer.getvalue()).digest()


def _digest(*values: object) -> str:
    return blake3(repr(values).encode()).hexdigest(16)
