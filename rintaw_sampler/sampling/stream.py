"""From a model's candidates to marked rows: pools, the reserve, and what is kept through a failure."""

import copy
import math
import operator
import pickle
import secrets
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from ..containers import as_table, concat, numbered, row_count, take
from ..errors import InputError, TooLittleVariety
from ..key import Key, require_key
from ..marker import MIN_POOL, Marker
from .adapter import Adapter, refuse_output_options
from .randomness import PrivateRandom, attributes_of
from .replies import Replies
from .settings import Settings, whole_number
from .stock import Stock
from .supply import CALL_ROWS, RanDry, Supply, share

FORMAT = 1
"""The version of a saved sampler."""

EXACT_FROM = 1000  # a call for this many rows draws its own candidates and leaves the reserve alone
_SMALLEST_POOL_LIMIT = 4096  # however small batch_size is; smaller pools would weaken the mark
_FIRST_CALL_ROWS = 32_768  # asked for before the table's width, and so the memory per row, is known
_LANES = 64  # sets of options whose reserves are kept
_PROGRESS_DELAY = 2.0  # seconds


@dataclass
class _Lane:
    """The rows drawn under one set of options."""

    supply: Supply
    reserve: Stock  # marked
    interrupted: bool = False  # the reserve holds the rows of a call that failed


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
                for part in self._marked(lane, n):
                    parts.append(part)
                parts = [concat(parts)]
                return self.adapter.finish(numbered(parts[0]))
            except BaseException as error:
                self._keep_for_retry(lane, parts, error)
                raise

    def batches(self, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """The rows of `rows(n)` as a series of tables, each drawn when it is asked for."""
        done, most = 0, self.settings.batch_size or n
        with self.lock:
            parts = self._marked(self._lane(args, options), n)
        while done < n:
            with self.lock:
                part = next(parts)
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
        return self.marker.choose(table, keep, groups)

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
            self._model_state = self._look_at_model()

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
        self._lanes: dict[object, _Lane] = {}
        self._model_state = self._look_at_model()

    def rewind(self, first_row: int | None = None) -> None:
        """Go back to the start of the seed, or of the shard that begins at `first_row`."""
        with self.lock:
            key, seed = self.marker.key, self.settings.seed
            if seed is None and first_row is not None:
                seed = secrets.randbits(128)
            self.adapter.start_at(first_row)
            self._first_row = first_row or 0
            self._random = None if seed is None else PrivateRandom(seed, self._first_row)
            self.set_key(key)

    def refresh(self) -> None:
        """Forget every row and rank if the model has been refitted or reset since it was last drawn from."""
        key, state = self.marker.key, self._look_at_model()
        if len(state) != len(self._model_state) or not all(map(operator.is_, state, self._model_state)):
            self.set_key(key)

    def fork(self, seed: int) -> "Stream":
        """A separate stream over the same model, for a call that brings its own seed."""
        return Stream(self.adapter, replace(self.settings, seed=whole_number(seed, "The seed")), self.marker.key)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: vars(self)[name] for name in ("adapter", "settings", "_first_row", "_random")}
        return {"format": FORMAT, **kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("format", None) != FORMAT:
            raise InputError("This sampler was saved by another release of rintaw-sampler. Load it with that release.")
        vars(self).update(state, _marker=None, lock=threading.RLock())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stream":
        twin = Stream.__new__(Stream)
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        if self._marker is not None:
            twin.set_key(self._marker.key)
        return twin

    def _look_at_model(self) -> list[object]:
        return list(attributes_of(self.adapter.model).values())

    def _lane(self, args: tuple[Any, ...], options: dict[str, Any]) -> _Lane:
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
            lane = _Lane(supply, Stock(self.shuffle))
        self._lanes[name] = lane
        if len(self._lanes) > _LANES:
            del self._lanes[next(iter(self._lanes))]
        return lane

    def _marked(self, lane: _Lane, n: int) -> Iterator[Any]:
        """At least one table, and n marked rows in all."""
        if len(lane.reserve) and (n < EXACT_FROM or lane.interrupted):
            served = min(n, len(lane.reserve))
            lane.interrupted &= served < len(lane.reserve)
            yield lane.reserve.remove(served)
            if (n := n - served) == 0:
                return
        needed = math.ceil(self.ratio * n)
        candidates = max(needed, MIN_POOL)
        with self._progress(candidates) as advance:
            while candidates:
                try:
                    size = self._fill_pool(lane.supply, candidates, advance)
                except RanDry:
                    size = candidates = len(lane.supply.stock)
                    if size < max(math.ceil(self.ratio * n), self.ratio):
                        raise
                keep = max(n, candidates // self.ratio) * size // candidates
                kept = self._tournament(lane.supply.stock, size, keep)
                if keep > n:
                    lane.reserve.add(kept)
                    kept = lane.reserve.remove(n)
                candidates, n = candidates - size, n - keep
                yield kept

    def _fill_pool(self, supply: Supply, candidates: int, advance: Callable[[int], object]) -> int:
        """Stock the next of the even pools that make up `candidates`, and return its size."""
        if supply.replies.columns is None:
            first = min(_FIRST_CALL_ROWS, supply.call_rows)
            supply.fill(share(candidates, first), advance)
        size = share(candidates, self.pool_limit(supply.replies.columns or 1))
        supply.fill(size, advance)
        return size

    def _tournament(self, stock: Stock, size: int, keep: int) -> Any:
        pool = stock.remove(size)
        try:
            return take(pool, self.choose(pool, keep))
        except TooLittleVariety:
            raise
        except BaseException:
            stock.add(pool)
            raise

    def _keep_for_retry(self, lane: _Lane, parts: list[Any], error: BaseException) -> None:
        for part in parts:
            lane.reserve.add(part)
            lane.interrupted = True
        waiting = len(lane.supply.stock)
        ready = len(lane.reserve) + (waiting // self.ratio if waiting >= MIN_POOL else 0)
        if ready and not isinstance(error, InputError):
            error.add_note(f"The rows drawn so far are kept: the next call uses them, and they cover {ready:,} rows.")

    @contextmanager
    def _progress(self, candidates: int) -> Iterator[Callable[[int], object]]:
        wanted = self.settings.progress
        with tqdm(
            total=candidates,
            desc="Sampling",
            unit=" candidates",
            unit_scale=True,
            disable=None if wanted is None else not wanted,
            delay=0 if wanted else _PROGRESS_DELAY,
        ) as bar:
            yield bar.update


def _among(names: Any, wanted: Any) -> list[Hashable]:
    """Those of the names that are wanted. SDV turns integer names into text, so they are compared as text."""
    texts = set(map(str, wanted))
    return [name for name in names if str(name) in texts]
