"""A sampler's state: the key, the seed, and the rows in hand. Adapters get their marked rows from here."""

import copy
import pickle
import secrets
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..errors import InputError, TooLittleVariety
from ..key import Key, require_key
from ..marking.marker import Marker
from ..support.arguments import whole_number
from ..tables.containers import as_table, concat, numbered, row_count, take
from .adapter import Adapter, refuse_output_options
from .lane import Lane
from .randomness import PrivateRandom, attributes_of
from .replies import Replies
from .settings import Settings
from .stock import Stock
from .supply import CALL_ROWS, Supply

FORMAT = 1
"""The version of a saved sampler."""

_SMALLEST_POOL_LIMIT = 4096  # however small batch_size is; smaller pools would weaken the mark
_LANES = 64  # sets of options whose reserves are kept
_SETTINGS = (type(None), int, str, bytes)  # the types of flags, counters and credentials, as against fitted state


class Stream:
    """Marked rows from one adapter. The only holder of the key, which it leaves behind when pickled."""

    def __init__(self, adapter: Adapter, settings: Settings, key: Key) -> None:
        self.adapter = adapter
        self.settings = settings
        self._first_row = 0
        self._random = None if settings.seed is None else PrivateRandom(settings.seed, 0)
        self.lock = threading.RLock()
        self.set_key(key)

    def rows(self, n: int, /, *args: Any, **options: Any) -> Any:
        """n marked, finished rows. The other arguments go to the adapter's `draw`."""
        n = whole_number(n, "The number of rows")
        with self.lock:
            lane, parts = self._lane(args, options), []
            try:
                for part in lane.marked(n):
                    parts.append(part)
                parts = [concat(parts)]
                return self.adapter.finish(numbered(parts[0]))
            except BaseException as error:
                lane.keep_for_retry(parts, error)
                raise

    def batches(self, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """The rows of `rows(n)` as a series of tables, each drawn when it is asked for."""
        done, most = 0, self.settings.batch_size or n
        with self.lock:
            lane = self._lane(args, options)
        parts = lane.marked(n)
        while done < n:
            with self.lock:
                self.refresh()
                try:
                    part = next(parts)
                except BaseException as error:
                    lane.keep_for_retry([], error)
                    raise
            size = row_count(part)
            for start in range(0, size, most):
                batch = part if size <= most else take(part, np.arange(start, min(start + most, size)))
                with self.lock:
                    batch = self.adapter.finish(numbered(batch, done + start))
                yield batch
            done += size

    def choose(self, candidates: Any, keep: int | np.ndarray, groups: np.ndarray | None = None) -> torch.Tensor:
        """`Marker.choose` on the columns that the model made."""
        table = self.scored(candidates)
        if table.shape[1] == 0:
            raise TooLittleVariety("The model has no columns but keys and personal data, so nothing can carry a mark.")
        return self.marker.call(int(np.sum(keep))).choose(table, keep, groups)

    def scored(self, rows: Any) -> pd.DataFrame | torch.Tensor:
        """The rows as a table, less the adapter's added columns."""
        table = as_table(rows)
        if isinstance(table, pd.DataFrame) and (added := _among(table.columns, self.adapter.added_columns())):
            return table.drop(columns=added)
        return table

    def call(self, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """Run a function that draws from the model, under the sampler's seed if it has one."""
        try:
            if self._random is None:
                return function(*args, **options)
            with self._random.installed(), self.adapter.seeded():
                return function(*args, **options)
        finally:
            self._model_state = dict(attributes_of(self.adapter.model))

    @property
    def marker(self) -> Marker:
        if self._marker is None:
            raise InputError(
                "This sampler was saved without its key. Call set_key(key), or use WatermarkedSampler.load(path, key)."
            )
        return self._marker

    def pool_limit(self, columns: int) -> int:
        """The most candidates to hold at once."""
        limit = self.marker.pool_rows(columns)
        return min(limit, max(self.settings.batch_size or limit, _SMALLEST_POOL_LIMIT))

    def set_key(self, key: Key) -> None:
        """Start afresh with this key, from wherever the model and the seed now stand."""
        settings = self.settings
        # A fixed default leaves the output as repeatable as the model is. The mark's secrecy lies in the key alone.
        seeds = np.random.SeedSequence([settings.seed or 0, self._first_row]).generate_state(2).tolist()
        added = _among(settings.ignore, self.adapter.added_columns())
        self._marker: Marker | None = Marker(
            require_key(key),
            method=settings.method,
            device=settings.device,
            ignore=[name for name in settings.ignore if name not in added],
            recipient=settings.recipient,
            seed=seeds[0],
        )
        self.ratio = Fraction(self._marker.method.candidates).limit_denominator(10**6)
        self.shuffle = np.random.default_rng(seeds[1])
        self.memory: dict[str, Any] = {}  # for the adapter; never saved, and emptied with the reserve
        self._lanes: dict[object, Lane] = {}
        self._model_state = dict(attributes_of(self.adapter.model))

    def rewind(self, first_row: int | None = None) -> None:
        """Go back to the start of the seed, or of the shard that begins at `first_row`."""
        with self.lock:
            key, seed = self.marker.key, self.settings.seed
            if seed is None and first_row is not None:
                seed = secrets.randbits(128)
            self._first_row = first_row or 0
            self._random = None if seed is None else PrivateRandom(seed, self._first_row)
            with nullcontext() if seed is None else PrivateRandom(seed, self._first_row).installed():
                self.adapter.start_at(first_row)
            self.set_key(key)

    def refresh(self) -> None:
        """Forget every row and rank if the model has been refitted or reset since it was last drawn from."""
        key, before, now = self.marker.key, self._model_state, attributes_of(self.adapter.model)
        changed = [name for name in before.keys() | now.keys() if before.get(name) is not now.get(name)]
        if changed and any(lane.interrupted for lane in self._lanes.values()):
            # Mending what made a call fail, such as a token, must not cost the rows that were paid for.
            changed = [name for name in changed if not isinstance(now.get(name), _SETTINGS)]
        if changed:
            self.set_key(key)
        self._model_state = dict(now)

    def fork(self, seed: int) -> "Stream":
        """A separate stream over the same model, for a call that brings its own seed."""
        return Stream(self.adapter, replace(self.settings, seed=whole_number(seed, "The seed")), self.marker.key)

    def twin(self, adapter: Adapter) -> "Stream":
        """A copy with the same key and seed position, and none of the rows in hand."""
        twin = Stream.__new__(Stream)
        twin.__setstate__(self.__getstate__() | {"adapter": adapter, "_random": copy.copy(self._random)})
        if self._marker is not None:
            twin.set_key(self._marker.key)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: vars(self)[name] for name in ("adapter", "settings", "_first_row", "_random")}
        return {"format": FORMAT, **kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("format", None) != FORMAT:
            raise InputError("This sampler was saved by another release of rintaw-sampler. Load it with that release.")
        vars(self).update(state, _marker=None, lock=threading.RLock())

    def _lane(self, args: tuple[Any, ...], options: dict[str, Any]) -> Lane:
        self.refresh()
        refuse_output_options(options)
        name: object
        try:
            name = pickle.dumps((args, sorted(options.items())))
        except (pickle.PicklingError, TypeError, AttributeError):
            name = object()  # options that cannot be compared share no rows with another call
        lane = self._lanes.pop(name, None)
        if lane is None:
            supply = Supply(
                lambda count: self.call(self.adapter.draw, count, *args, **options),
                Replies(self.settings.ignore),
                Stock(self.shuffle),
                self.settings.batch_size or CALL_ROWS,
            )
            lane = Lane(self, supply)
        self._lanes[name] = lane
        if len(self._lanes) > _LANES:
            del self._lanes[next(iter(self._lanes))]
        return lane


def _among(names: Any, wanted: Any) -> list[Hashable]:
    """Those of the names that are wanted. SDV turns integer names into text, so they are compared as text."""
    texts = set(map(str, wanted))
    return [name for name in names if str(name) in texts]
