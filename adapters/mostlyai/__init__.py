"""The adapter for mostlyai-engine's TabularARGN: flat rows, rows that complete given ones, and sequences."""

import inspect
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rintaw_sampler.adapter import Adapter, Entities, InputError, Stream, comes_from, read_sequences, whole_number


class MostlyAIAdapter(Adapter):
    """With `tgt_context_key`, the model gives a sequence for each context: those given, or those of its training."""

    forwarded = ("fit", "get_params", "log_prob", "close", "feature_names_in_", "n_features_in_")
    sampling_methods = ("sample",)

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "mostlyai.engine._tabular")

    def entities(self) -> dict[str, Any]:
        return {"entity": self._key, "relationships": None} if self._key else {}

    def added_columns(self) -> Sequence[Hashable]:
        return [self.model.tgt_primary_key] if self.model.tgt_primary_key else []

    def draw(self, n: int, /, *args: Any, **options: Any) -> Any:
        if not self._key:
            return self.model.sample(n, *args, **options)
        contexts = self._own_contexts()
        return self._candidates(contexts.take(np.resize(np.random.permutation(len(contexts)), n)), None, options)

    def sample(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        options = dict(inspect.signature(self.model.sample).bind(*args, **options).arguments)
        n, seeds = options.pop("n_samples", None), options.pop("seed_data", None)
        count = 1 if n is None else whole_number(n, "n_samples")
        if not self._key:
            return stream.rows(count, **options) if seeds is None else self._complete(stream, seeds, options)
        if (given := options.pop("ctx_data", None)) is not None:
            contexts, count = pd.DataFrame(given), len(given) if n is None else count
        else:
            contexts = self._own_contexts()
            if self.model.ctx_data is not None and n is not None and count < len(contexts):
                contexts = contexts.sample(count, random_state=self.model.random_state)
        return self._sequences(stream, contexts.head(count) if seeds is None else contexts, seeds, options)

    def batches(self, stream: Stream, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        if not (self._key or args or "seed_data" in options):
            yield from stream.batches(n, **options)
        elif n:
            yield self.sample(stream, n, *args, **options)

    @property
    def _key(self) -> Any:
        return self.model.tgt_context_key

    @property
    def _context_key(self) -> Any:
        return self.model.ctx_primary_key or self._key

    def _own_contexts(self) -> pd.DataFrame:
        """A model that was trained without contexts has the ids of its sequences in their place."""
        if not hasattr(self.model, "workspace_path_"):
            raise InputError("The model must be fitted before it is sampled.")
        if self.model.ctx_data is not None:
            return pd.DataFrame(self.model.ctx_data)
        return pd.read_parquet(Path(self.model.workspace_path_, "OriginalData", "ctx-data"))

    def _complete(self, stream: Stream, seeds: pd.DataFrame, options: dict[str, Any]) -> Any:
        """A marked row for each seed row."""
        strata, examples = _strata(seeds)

        def draw_for(asked: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
            return self.model.sample(seed_data=seeds.take(examples[asked]).reset_index(drop=True), **options), asked

        return stream.rows_for(strata, draw_for, lambda rows, _: rows.reset_index(drop=True))

    def _sequences(
        self, stream: Stream, contexts: pd.DataFrame, seeds: pd.DataFrame | None, options: dict[str, Any]
    ) -> Any:
        """A marked sequence for each context, under its id. Contexts that are otherwise equal share candidates."""
        if self._context_key not in contexts or contexts.empty:
            raise InputError(f"There must be at least one context, with its id in the column {self._context_key!r}.")
        if seeds is not None and self._key not in seeds:
            raise InputError(f"seed_data needs the column {self._key!r}, which says whose sequence each row begins.")
        ids = contexts[self._context_key]
        own = np.where(ids.isin(() if seeds is None else seeds[self._key]), np.arange(len(ids)), -1)
        strata, examples = _strata(contexts.assign(**{self._context_key: own}))

        def draw_for(asked: np.ndarray) -> tuple[Entities, np.ndarray]:
            return self._candidates(contexts.take(examples[asked]), seeds, options), asked

        def finish(kept: Entities, entries: np.ndarray) -> pd.DataFrame:
            [owners] = kept.owners.values()
            rows = kept.unwrapped().assign(**{self._key: ids.array[entries[owners]]})
            return rows.sort_values(self._key, kind="stable", ignore_index=True)

        return stream.rows_for(strata, draw_for, finish)

    def _candidates(self, contexts: pd.DataFrame, seeds: pd.DataFrame | None, options: dict[str, Any]) -> Entities:
        """A sequence for each of these contexts, which may repeat. They are numbered from 0, and may have no rows."""
        numbers = np.arange(len(contexts))
        if seeds is not None:
            rows_of = seeds.groupby(self._key).indices
            parts = [rows_of.get(name, numbers[:0]) for name in contexts[self._context_key]]
            seeds = seeds.take(np.concatenate(parts)).assign(**{self._key: numbers.repeat(list(map(len, parts)))})
            seeds = seeds.reset_index(drop=True)
        numbered = contexts.assign(**{self._context_key: numbers}).reset_index(drop=True)
        self.model.sample(ctx_data=numbered, seed_data=seeds, **options)
        # Its reply has been through an unstable sort by id, which can shuffle a sequence. The files are in order.
        files = sorted(Path(self.model.workspace_path_, "SyntheticData").glob("*.parquet"))
        rows = pd.concat(map(pd.read_parquet, files), ignore_index=True)
        return read_sequences(rows, [self._key], numbers.tolist())


def _strata(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row, which equal rows share; and the position of a row with each code."""
    codes = table.groupby(list(table.columns), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    return codes, np.unique(codes, return_index=True)[1]
