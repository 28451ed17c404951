"""The drop-in replacement for a tabular generator."""

import copy
import inspect
import os
import pickle
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import torch

from ..errors import InputError, RintawError
from ..key import Key
from ..support.arguments import whole_number
from .adapter import adapter_for
from .settings import Settings
from .stream import Stream

if TYPE_CHECKING:
    from ..detection.result import Detection
    from ..methods.layered import Layered
    from ..methods.paper import Paper


class WatermarkedSampler:
    """Stands in for a generator, and returns only rows that carry the key's mark. It never edits a row.

    Args:
        model: an SDV, ctgan or TabSyn model, a distribution, any object with `sample(n)`, a function of n,
            or an `Adapter`.
        key: the secret that detection will need.
        method: `Layered()` unless given.
        device: where rows are scored. The model stays where it is.
        batch_size: the most rows to ask of the model in one call. It also bounds memory.
        ignore: columns to leave out of the score, because they will be dropped or replaced.
        recipient: a name that `trace` can later find in the rows.
        seed: makes the output repeatable, the model's draws included.
        progress: whether to show a bar. By default, a long job in a terminal or notebook has one.
        fast: False draws candidates by the model's own code alone.
    """

    def __init__(
        self,
        model: object,
        key: Key,
        *,
        method: "Layered | Paper | None" = None,
        device: str | torch.device | None = None,
        batch_size: int | None = None,
        ignore: Iterable[Hashable] | Hashable = (),
        recipient: str | None = None,
        seed: int | None = None,
        progress: bool | None = None,
        fast: bool = True,
    ) -> None:
        if isinstance(model, Key):
            raise InputError("The model comes first, as in WatermarkedSampler(model, key).")
        if isinstance(ignore, str) or not isinstance(ignore, Iterable):
            ignore = () if ignore is None else (ignore,)
        settings = Settings(
            method=method,
            device=device,
            batch_size=None if batch_size is None else whole_number(batch_size, "batch_size", least=1),
            ignore=tuple(ignore),
            recipient=recipient,
            seed=None if seed is None else whole_number(seed, "seed"),
            progress=progress,
        )
        adapter = copy.copy(adapter_for(model))
        adapter.fast = fast
        self.__setstate__({"stream": Stream(adapter, settings, key)})

    def sample(self, *args: Any, **options: Any) -> Any:
        """Marked rows, for the arguments and in the container of the model's own `sample`."""
        return self._stream.adapter.sample(self._stream, *args, **options)

    def iter_batches(self, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """n marked rows as a series of tables, each drawn only when it is asked for.

        Further arguments go to the model. A table is never wrapped in SDV 2's dict.
        """
        return self._stream.batches(whole_number(n, "The number of rows"), *args, **options)

    def detect(self, table: Any, *, alpha: float = 1e-4) -> "Detection":
        """Look for the mark with the ranks that this sampler has seen, which needs fewer rows than the key alone."""
        with self._stream.lock:
            given = table if isinstance(table, str | os.PathLike) else self._stream.scored(table)
            return self._stream.marker.detect(given, alpha=alpha)

    def reset_sampling(self) -> None:
        """Drop the rows in reserve and the ranks seen, and rewind `seed`, and the model if it can be rewound."""
        self._stream.rewind()

    def start_shard(self, first_row: int) -> None:
        """Become the part of a larger job that begins at this row, with other rows and keys than any other part.

        With `seed=`, a shard's rows depend only on the seed, `first_row` and the calls made after this one.
        """
        self._stream.rewind(whole_number(first_row, "first_row"))

    def set_key(self, key: Key) -> "WatermarkedSampler":
        """Mark with this key from now on, and return the sampler. An unpickled sampler needs this first."""
        with self._stream.lock:
            self._stream.set_key(key)
        return self

    def save(self, filepath: str | os.PathLike[str], *, include_key: bool = False) -> None:
        """Pickle the model, the settings and the seed's position to a file that only its owner can read."""
        path = Path(filepath)
        try:
            with self._stream.lock, tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, "sampler")
                draft.touch(0o600)
                with draft.open("wb") as file:
                    cloudpickle.dump(self, file)
                    pickle.dump(self._stream.marker.key if include_key else None, file)
                draft.replace(path)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"The model cannot be saved: {error}.") from error

    @classmethod
    def load(cls, filepath: str | os.PathLike[str], key: Key | None = None) -> "WatermarkedSampler":
        """A sampler that was saved or pickled. Like any pickle, the file can run code: load only your own."""
        try:
            with open(filepath, "rb") as file:
                sampler = pickle.load(file)
                if key is None and file.peek(1):
                    key = pickle.load(file)
        except RintawError:
            raise
        except Exception as error:
            raise InputError(f"Cannot load a sampler from {filepath}: {error}") from error
        if not isinstance(sampler, cls):
            raise InputError(f"{filepath} holds a {type(sampler).__name__}, not a sampler. Load it, then wrap it.")
        if key is None:
            raise InputError(f"{filepath} was saved without its key. Use WatermarkedSampler.load(path, key).")
        return sampler.set_key(key)

    def __copy__(self) -> "WatermarkedSampler":
        return self._around(self._stream.twin(copy.copy(self._stream.adapter)))

    def __deepcopy__(self, memo: dict[int, Any]) -> "WatermarkedSampler":
        return self._around(self._stream.twin(copy.deepcopy(self._stream.adapter, memo)))

    def __getstate__(self) -> dict[str, Stream]:
        return {"stream": self._stream}

    def __setstate__(self, state: dict[str, Stream]) -> None:
        self._stream = stream = state["stream"]
        for name in stream.adapter.sampling_methods:
            method = partial(getattr(stream.adapter, name), stream)
            if own := getattr(stream.adapter.model, name, None):
                # Not functools.wraps, whose __wrapped__ would be a way to unmarked rows.
                with suppress(ValueError):
                    vars(method).update(__name__=name, __doc__=own.__doc__, __signature__=inspect.signature(own))
            vars(self)[name] = method

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        adapter = self._stream.adapter
        if name not in adapter.forwarded:
            raise AttributeError(f"The sampler has no {name!r}. It passes on only what cannot give unmarked rows.")
        value = getattr(adapter.model, name)
        return partial(self._forward, name) if inspect.isroutine(value) else value

    def __dir__(self) -> list[str]:
        adapter = self._stream.adapter
        return [*super().__dir__(), *(name for name in adapter.forwarded if name in dir(adapter.model))]

    def __repr__(self) -> str:
        return f"WatermarkedSampler({type(self._stream.adapter.model).__name__})"

    def _around(self, stream: Stream) -> "WatermarkedSampler":
        sampler = object.__new__(type(self))
        sampler.__setstate__({"stream": stream})
        return sampler

    def _forward(self, name: str, /, *args: Any, **options: Any) -> Any:
        stream = self._stream
        method: Callable[..., Any] = getattr(stream.adapter.model, name)
        with stream.lock:
            if name.startswith("fit"):
                stream.set_key(stream.marker.key)  # before, so that a fit that fails leaves nothing stale either
            result = method(*args, **options)
        return self if result is stream.adapter.model else result
