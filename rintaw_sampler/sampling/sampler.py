"""The drop-in replacement for a tabular generator."""

import copy
import inspect
import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle
import torch

from ..detection.config import DEFAULT_ALPHA
from ..detection.detector import Detector
from ..detection.recipients import Recipients
from ..detection.result import Detection
from ..errors import InputError, RintawError, refusing_key_text
from ..key import Key, require_key
from ..marking.config import MarkConfig
from ..methods.layered import Layered
from ..methods.paper import Paper
from ..support.arguments import ColumnNames, whole_number
from ..support.atomic import atomic_write
from ..support.signatures import signature
from ..tables.entities import Relationships
from .bytecode import CheckingUnpickler, note_python
from .randomness import PrivateRandom
from .registry import adapter_for
from .saving import State, unpack
from .stream import Stream


class WatermarkedSampler:
    """Stands in for a generator, and returns only rows that carry the key's mark. It never edits a row.

    Args:
        model: an SDV, ctgan or TabSyn model, a distribution, any object with `sample(n)`, a function of n,
            or an `Adapter`.
        key: the secret that detection will need.
        method: `Layered()` unless given.
        device: where rows are scored. The model stays where it is.
        batch_size: the most rows to ask of the model in one call, unless an argument has an entry for each row. It
            also bounds memory.
        ignore: columns to leave out of the score, because they will be dropped or replaced.
        stratify: columns whose values keep their counts: of 88 candidates with one value, exactly 44 are kept.
        entity: the column that names each row's sequence. Whole sequences are then kept or dropped, and n counts them.
            With `relationships`, it names the root table. False says that rows which look like sequences stand alone.
        relationships: the foreign keys of a model that returns a dict of tables: SDV's metadata, or a list of
            (parent table, primary key, child table, foreign key). n counts the rows of the root table.
        recipient: a name that `trace` can later find in the rows.
        release: the name of this release, such as "2027-03". The rows are marked with `key.derive(release)`, and
            filed under that name in the record.
        record: a private folder in which to keep the candidates. With it, `detect` finds heavily edited copies.
        seed: makes the output repeatable, the model's draws included.
        progress: whether to show a bar. By default, a long job in a terminal or notebook has one.
        fast: False draws candidates by the model's own code alone.
    """

    __module__ = "rintaw_sampler"  # the name under which a pickle finds the class

    @refusing_key_text
    def __init__(
        self,
        model: object,
        key: Key,
        *,
        method: Layered | Paper | None = None,
        device: str | torch.device | None = None,
        batch_size: int | None = None,
        ignore: ColumnNames = (),
        stratify: ColumnNames = (),
        entity: ColumnNames = None,
        relationships: Relationships = None,
        recipient: str | None = None,
        release: str | None = None,
        record: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        progress: bool | None = None,
        fast: bool = True,
    ) -> None:
        if isinstance(model, Key):
            raise InputError("The model comes first, as in WatermarkedSampler(model, key).")
        config = MarkConfig.of(
            method=method,
            device=device,
            batch_size=batch_size,
            ignore=ignore,
            stratify=stratify,
            entity=entity,
            relationships=relationships,
            recipient=recipient,
            release=release,
            record=record,
            seed=seed,
            progress=progress,
        )
        adapter = adapter_for(model, fast=fast)
        config.begin_record(key)
        random = None if config.seed is None else PrivateRandom.from_seed(config.seed)
        self._attach(Stream(State(adapter, config, random), require_key(key)))

    def sample(self, *args: Any, **options: Any) -> Any:
        """Marked rows, for the arguments and in the container of the model's own `sample`."""
        return self._stream.adapter.sample(self._stream, *args, **options)

    def iter_batches(self, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """n marked rows as a series of tables, each drawn only when it is asked for.

        Further arguments go to the model. A table is never wrapped in SDV 2's dict.
        """
        return self._stream.adapter.batches(self._stream, whole_number(n, "The number of rows"), *args, **options)

    def detect(self, table: Any, *, alpha: float = DEFAULT_ALPHA, recipients: Recipients | None = None) -> Detection:
        """As `detect`, with the statistics of this sampler's candidates, which needs fewer rows than the key alone.

        Args:
            table: a table, a dict of tables or a path. Ignored and generated columns are left out.
            alpha: the most chance of finding the mark in rows that were made without the key.
            recipients: the names to look for. By default, the sampler's own recipient.
        """
        with self._stream.turn():
            marker = self._stream.marker
            config = marker.config
            if recipients is None and config.recipient is not None:
                recipients = [config.recipient]
            detector = Detector.of(
                marker.owner_key,
                record=config.record,
                release=config.release,
                recipients=recipients,
                alpha=alpha,
                method=config.method,
                device=config.device,
            )
            sequences = config.schema.entity if config.schema and config.schema.relationships is None else ()
            detector = replace(detector, reference=marker.reference, entity=sequences, requires_entity=False)
            return detector.detect(table, without=(*config.ignore, *self._stream.adapter.added_columns()))

    def reset_sampling(self) -> None:
        """Drop the statistics of the rows seen, and rewind `seed`, and the model if it can be rewound."""
        self._stream.rewind()

    def start_shard(self, first_row: int, *, job: range | None = None) -> None:
        """Become the part of a larger job that begins at this row, with other rows and keys than any other part.

        With `seed=`, a shard's rows depend only on the seed, these arguments and the calls made after this one.

        Args:
            first_row: the number of the shard's first row.
            job: all of the job's rows, as in `range(1_000_000)`. Shards with the same `seed=` and job are one run: they
                share a polarity and are marked for that size. Without a seed, each call is a run of its own.
        """
        first_row = whole_number(first_row, "first_row")
        if job is not None and not (isinstance(job, range) and job.step == 1 and first_row in job):
            raise InputError("job must be the range of the whole job's rows, and hold first_row.")
        self._stream.rewind(first_row, job)

    def set_key(self, key: Key) -> WatermarkedSampler:
        """Mark with this key from now on, and return the sampler. An unpickled sampler needs this first."""
        with self._stream.turn():
            self._stream.set_key(key)
        return self

    def save(self, filepath: str | os.PathLike[str], *, include_key: bool = False) -> None:
        """Pickle the model, the settings and the seed's position to a private file."""
        try:
            with self._stream.turn(), atomic_write(filepath, private=True) as file:
                cloudpickle.dump(self, file)
                pickle.dump(self._stream.marker.owner_key if include_key else None, file)
                note_python(file)
        except OSError as error:
            raise InputError(f"Cannot write {filepath}: {error.strerror}.") from None
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"The model cannot be saved: {error}.") from error

    @classmethod
    def load(cls, filepath: str | os.PathLike[str], key: Key | None = None) -> WatermarkedSampler:
        """A sampler that was saved or pickled. Like any pickle, the file can run code: load only your own."""
        try:
            with open(filepath, "rb") as file:
                unpickler = CheckingUnpickler(file)
                sampler = unpickler.load()
                saved_key = pickle.load(file) if file.peek(1) else None
                unpickler.require_same_python(file.read())
        except RintawError:
            raise
        except Exception as error:
            raise InputError(f"Cannot load a sampler from {filepath}: {error}") from error
        if not isinstance(sampler, cls):
            raise InputError(f"{filepath} holds a {type(sampler).__name__}, not a sampler. Load it, then wrap it.")
        key = saved_key if key is None else key
        if key is None:
            raise InputError(f"{filepath} was saved without its key. Use WatermarkedSampler.load(path, key).")
        return sampler.set_key(key)

    def __copy__(self) -> WatermarkedSampler:
        with self._stream.turn():
            return self._around(self._stream.twin(copy.copy(self._stream.adapter)))

    def __deepcopy__(self, memo: dict[int, Any]) -> WatermarkedSampler:
        with self._stream.turn():
            return self._around(self._stream.twin(copy.deepcopy(self._stream.adapter, memo)))

    def __getstate__(self) -> dict[str, Any]:
        return self._stream.__getstate__()

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._attach(saved["stream"] if "stream" in saved else Stream(unpack(saved), None))  # version 1 held a Stream

    def _attach(self, stream: Stream) -> None:
        self._stream = stream
        for name in stream.adapter.sampling_methods:
            method = partial(getattr(stream.adapter, name), stream)
            if own := getattr(stream.adapter.model, name, None):
                # Not functools.wraps, whose __wrapped__ would be a way to unmarked rows.
                with suppress(ValueError):
                    vars(method).update(__name__=name, __doc__=own.__doc__, __signature__=signature(own))
            vars(self)[name] = method

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        adapter = self._stream.adapter
        if name not in adapter.forwarded:
            raise AttributeError(f"The sampler has no {name!r}. It passes on only what cannot give unmarked rows.")
        with self._stream.turn():  # during a draw, the adapter may hold a patched copy of the model
            value = getattr(adapter.model, name)
        return partial(self._forward, name) if inspect.isroutine(value) else value

    def __dir__(self) -> list[str]:
        adapter = self._stream.adapter
        return [*super().__dir__(), *(name for name in adapter.forwarded if name in dir(adapter.model))]

    def __repr__(self) -> str:
        return f"WatermarkedSampler({type(self._stream.adapter.model).__name__})"

    def _around(self, stream: Stream) -> WatermarkedSampler:
        sampler = object.__new__(type(self))
        sampler._attach(stream)
        return sampler

    def _forward(self, name: str, /, *args: Any, **options: Any) -> Any:
        stream = self._stream
        with stream.turn():
            if name.startswith(("fit", "set_random_state")):
                stream.set_key(stream.marker.owner_key)  # before, so that a failed fit leaves nothing stale either
            result = getattr(stream.adapter.model, name)(*args, **options)
            return self if result is stream.adapter.model else result
