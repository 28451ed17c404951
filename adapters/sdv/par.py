"""SDV's PARSynthesizer: whole sequences are kept or dropped."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd

from rintaw_sampler.adapter import (
    GLOBAL_STATE,
    Entities,
    GeneratorError,
    InputError,
    Stream,
    comes_from,
    read_sequences,
    swapped,
    whole_number,
)

from . import columns
from .adapter import PARTS, SDVAdapter, unseeded


class PARAdapter(SDVAdapter):
    """Candidates are numbered. SDV generates the sequence keys for the kept ones alone, as in a plain call."""

    forwarded = (*SDVAdapter.forwarded, "context_columns", "segment_size")
    sampling_methods = ("sample", "sample_sequences", "sample_sequential_columns")
    parts = (*PARTS, "_context_synthesizer")

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "sdv.sequential")

    def entities(self) -> dict[str, Any]:
        return {"entity": self._key, "relationships": None}

    def draw(self, n: int, /, *args: Any, **options: Any) -> pd.DataFrame:
        def sample() -> Any:
            with columns.deferred(self.model._context_synthesizer, ()), self._numbered():
                return getattr(self.model, self._by_count)(n, *args, **options)

        return self._candidates(sample)

    def finish(self, rows: pd.DataFrame) -> pd.DataFrame:
        sequences, numbers = pd.factorize(rows[self._key])
        with GLOBAL_STATE, self.on_copy(*self.parts):
            keys = columns.make_generated(self.model._context_synthesizer, {self._key}, len(numbers))
        keys = keys[self._key] if self._key in keys else pd.Series(range(len(numbers)))
        return self._with_keys(rows, keys.take(sequences))

    @contextmanager
    def seeded(self) -> Iterator[None]:
        with self.on_copy(*self.parts), ExitStack() as stack:
            stack.enter_context(unseeded(self.model._context_synthesizer))
            for transformer in columns.modelling_transformers(self.model):
                stack.enter_context(swapped(transformer, random_states=None))
            yield

    def start_at(self, first_row: int | None) -> None:
        if first_row is not None:
            raise GeneratorError("Shards of a PARSynthesizer would share their keys. Sample it in one process.")
        self.model._context_synthesizer.reset_sampling()
        self.model._data_processor.reset_sampling()

    def sample(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        if self._by_count != "sample":
            raise NotImplementedError("As in SDV 2, a sequential synthesizer has sample_sequences in place of sample.")
        return self.sample_sequences(stream, *args, **options)

    def sample_sequences(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        options = self._bind(self._by_count, args, options)
        return self._reply(stream.rows(whole_number(options.pop("num_sequences"), "num_sequences", 1), **options))

    def sample_sequential_columns(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        options = self._bind("sample_sequential_columns", args, options)
        if not isinstance(known := options["context_columns"], pd.DataFrame) or known.empty:
            raise InputError("context_columns must be a DataFrame with at least one row and one column.")
        contexts: list[pd.DataFrame] = []

        def draw_for(strata: np.ndarray) -> tuple[Entities, np.ndarray]:
            if not contexts:
                contexts.append(self._context_for(known))
            asked = contexts[0].take(strata).reset_index(drop=True).assign(**{self._key: range(len(strata))})

            def sample() -> Any:
                with self._numbered():
                    return self.model._sample(asked, options.get("sequence_length"))

            return read_sequences(self._candidates(sample), [self._key], range(len(strata))), strata

        def finish(kept: Entities, entries: np.ndarray) -> pd.DataFrame:
            [owners] = kept.owners.values()
            order = np.argsort(owners, kind="stable")
            rows = kept.unwrapped().take(order).reset_index(drop=True)
            return self._with_keys(rows, contexts[0][self._key].take(entries[owners[order]]))

        return self._reply(stream.rows_for(np.arange(len(known)), draw_for, finish))

    @property
    def _key(self) -> str:
        return str(self.model._sequence_key[0])

    @property
    def _by_count(self) -> str:
        return "sample_sequences" if hasattr(self.model, "sample_sequences") else "sample"

    def _context_for(self, known: pd.DataFrame) -> pd.DataFrame:
        """The whole contexts that a plain call would give sequences to, with their keys."""
        with GLOBAL_STATE, self.on_copy(*self.parts):
            vars(self.model)["_sample"] = lambda context, _: context
            try:
                return self._unwrap(self.model.sample_sequential_columns(known.reset_index(drop=True)))
            finally:
                del vars(self.model)["_sample"]

    @contextmanager
    def _numbered(self) -> Iterator[None]:
        """Inside, the key keeps the numbers that it is given, however narrow its own type."""
        processor = self.model._data_processor
        with swapped(processor, _dtypes={**processor._dtypes, self._key: np.dtype("int64")}):
            yield

    def _with_keys(self, rows: pd.DataFrame, keys: Sequence[Any]) -> pd.DataFrame:
        rows = rows.assign(**{self._key: pd.Series(keys).set_axis(rows.index)})
        return super().finish(rows)
