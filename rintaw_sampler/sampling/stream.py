"""A sampler's state, and the calls that turn it into marked rows. From one call to the next it keeps no rows."""

import pickle
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..adapter import Adapter, DrawFor
from ..errors import InputError, TooLittleVariety
from ..key import Key, require_key
from ..marking.entity_marker import EntityMarker, marker_for
from ..marking.marker import Marker
from ..record.folder import Record
from ..support.arguments import whole_number
from .candidates import under_seed
from .changes import Changes
from .in_place import Tournaments
from .per_row import PerRow
from .randomness import PrivateRandom, lineage
from .replies import Replies
from .request import Request
from .rounds import Rounds
from .saving import State, pack, unpack
from .sequence_guard import guarded
from .supply import Buffer, Supply
from .units import Units, schema_for, units_for

_REMEMBERED_SEEDS = 4096
_WRITES_ROWS = re.compile(r"save|out(put)?_?(file|path|dir|folder)")


class Stream:
    """Marked rows from one adapter. The only holder of the key, which it leaves behind when pickled."""

    def __init__(self, state: State, key: Key | None) -> None:
        self.adapter, self.settings = state.adapter, state.settings
        self._first_row, self._job, self._random, self._given = state.first_row, state.job, state.random, state.given
        self._units, self._lineage, self._lock = Units(), lineage(), threading.RLock()
        self._marker: Marker | None = None
        self._replies = Replies(self.settings.ignore)
        self._failed: tuple[object, Request] | None = None  # the last call's name and request, if it failed
        if key is not None:
            self.set_key(key)

    def rows(self, n: int, /, *args: Any, **options: Any) -> Any:
        """n marked, finished rows. The other arguments go to the adapter's `draw`."""
        n = whole_number(n, "The number of rows")
        with self.turn():
            request, name = self._request(n, args, options, in_order=False)
            hand_out = self._units.handing_out()
            if n == 0:
                return self.adapter.finish(hand_out(self._no_rows(request), 0))
            return self._answer(request, name, lambda rows, _: self.adapter.finish(hand_out(rows, 0)))

    def rows_for(self, strata: np.ndarray, draw: DrawFor, finish: Callable[[Any, np.ndarray], Any]) -> Any:
        """A marked row for each entry of `strata`, as `rintaw_sampler.adapter.Stream` describes."""
        with self.turn():
            self._begin_call(may_replay=True)
            return self._answer(self._request_for(strata, draw, top_up=False), object, finish)

    def batches(self, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """The rows of `rows(n)` as a series of tables, each drawn when it is asked for."""
        if n == 0:
            return
        with self.turn():
            request, name = self._request(n, args, options, in_order=True)
            rounds, began, hand_out = self._rounds(request), lineage(), self._units.handing_out()
        done, most, pools = 0, self.settings.batch_size or n, rounds.play(None)
        while done < n:
            if began != lineage():
                raise InputError("These batches were begun before a fork. Call iter_batches in each worker.")
            with self.turn(), self._kept_for_retry(request, name, handed_out=done):
                if self._changes.since_last_draw(self.adapter.model).refitted:
                    self.marker.forget_model()
                if not request.marked:
                    next(pools)
                rows, entries = request.gathered()
                size = min(most, len(entries))
                batch = rows if size == len(entries) else self._units.take(rows, np.arange(size))
                batch = self.adapter.finish(hand_out(batch, done))
                rounds.deliver(batch, last=done + size == n)
                rest = np.arange(size, len(entries))
                request.marked = [(self._units.take(rows, rest), entries[rest])] if len(rest) else []
            done += size
            yield batch

    def during(self, sample: Callable[[Tournaments], Any]) -> Any:
        """Runs a model's own sampling, inside which its adapter has the entities chosen."""
        with self.turn():
            self._begin_call(may_replay=True)
            assert isinstance(self.marker, EntityMarker)
            return self._draw(sample, Tournaments(self.marker))

    @contextmanager
    def with_seed(self, seed: int) -> Iterator["Stream"]:
        """A stream for one call that brings its own random seed. Rows that a seed gives again are counted once."""
        with self.turn():
            if len(self._given_before) > _REMEMBERED_SEEDS:
                self._given_before.clear()
            given = self._given_before.setdefault(whole_number(seed, "The seed"), self.marker.given)
            state = State(self.adapter, replace(self.settings, seed=seed), PrivateRandom.from_seed(seed), given=given)
            yield (stream := Stream(state, self.marker.key))
            self.marker.given = max(self.marker.given, stream.marker.given)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Inside, no other thread uses the stream, and it holds nothing that would make forked processes alike."""
        if self._lineage != lineage():
            self._lineage, self._lock, self._failed = lineage(), threading.RLock(), None
            self._random = self._random and self._random.for_this_process()
        with self._lock:
            yield

    @property
    def marker(self) -> Marker:
        if self._marker is None:
            raise InputError(
                "This sampler was saved without its key. Call set_key(key), or use WatermarkedSampler.load(path, key)."
            )
        return self._marker

    def set_key(self, key: Key) -> None:
        """Start afresh with this key, from wherever the model and the seed now stand. Another key has a new count."""
        if self.settings.record is not None:  # before anything changes, since another key's record is refused
            Record.begin(self.settings.record, require_key(key).fingerprint)
        if self._marker is not None and self._marker.key == require_key(key):
            self._given = self._marker.given
        elif self._marker is not None:
            self._given, self._replies = self._first_row, Replies(self.settings.ignore)
        self._replies.begin_call(self._given, may_replay=True)
        settings = self.settings
        # A fixed default leaves the output as repeatable as the model is. The mark's secrecy lies in the key alone.
        seeds = np.random.SeedSequence([settings.seed or 0, self._first_row]).generate_state(2).tolist()
        options = {name: getattr(settings, name) for name in ("method", "device", "ignore", "stratify", "recipient")}
        self._units = units_for(schema := schema_for(self.adapter, settings.entity, settings.relationships))
        self._marker = marker_for(schema, require_key(key), seed=seeds[0], record=settings.record, **options)
        self._marker.given = self._given
        self._shuffle = np.random.default_rng(seeds[1])
        self._changes, self._failed = Changes(self.adapter.model), None
        self._given_before: dict[int, int] = {}  # the count of rows when a call first brought each seed

    def rewind(self, first_row: int | None = None, job: range | None = None) -> None:
        """Go back to the start of the seed, or of the shard that begins at `first_row`."""
        with self.turn():
            marker, seed = self.marker, self.settings.seed
            if seed is None and first_row is not None:
                seed = secrets.randbits(128)
            self._first_row, self._job = first_row or 0, job
            self._random = None if seed is None else PrivateRandom.from_seed(seed, self._first_row)
            with nullcontext() if seed is None else PrivateRandom.from_seed(seed, self._first_row).installed():
                self.adapter.start_at(first_row)
            # A model that cannot be rewound goes on to new rows, which add to the same release.
            if seed is not None or type(self.adapter).start_at is not Adapter.start_at:
                marker.given, self._replies = self._first_row, Replies(self.settings.ignore)
            self.set_key(marker.key)

    def twin(self, adapter: Adapter) -> "Stream":
        """A copy with the same key, count and seed position."""
        return Stream(replace(self._state(), adapter=adapter), None if self._marker is None else self._marker.key)

    def __getstate__(self) -> dict[str, Any]:
        return pack(self._state())

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Stream.__init__(self, unpack(saved), None)

    def _state(self) -> State:
        with self.turn():
            given = self._given if self._marker is None else self._marker.given
            random = self._random and PrivateRandom(self._random.states)
            return State(self.adapter, self.settings, random, self._first_row, self._job, given)

    def _begin_call(self, *, may_replay: bool) -> tuple[object, Request] | None:
        """Allow for what was done to the model since the last call. Returns that call, if it failed."""
        key, failed = self.marker.key, self._failed
        change = self._changes.since_last_draw(self.adapter.model)
        if change.refitted or change.flagged:
            self.set_key(key)
        self._replies.begin_call(self.marker.given, may_replay=may_replay or change.any)
        self._failed = None
        return None if change.refitted else failed

    def _request(
        self, n: int, args: tuple[Any, ...], options: dict[str, Any], *, in_order: bool
    ) -> tuple[Request, Callable[[], object]]:
        """The request of a plain call, with what a failure of the same call left, and a function that names it."""
        for option, value in options.items():
            if _WRITES_ROWS.match(option) and value:
                raise InputError(f"With {option}= the model would write unmarked rows. Save the returned rows instead.")
        failed = self._begin_call(may_replay=bool(args or options))  # an argument may be a random seed
        arguments: dict[Any, Any] = dict(enumerate(args)) | options
        if per_row := PerRow.found_in(arguments, n):
            entries = PerRow(self.adapter.draw, n, arguments, self.settings.batch_size, self._units)
            request = self._request_for(entries.strata, entries.draw_for)
        else:
            draw = guarded(
                lambda count: self.adapter.draw(count, *args, **options), self.adapter, self._units, self.settings
            )
            request = self._request_for(np.broadcast_to(0, n), draw, strata_count=1)

        def name() -> object:
            with suppress(pickle.PicklingError, TypeError, AttributeError):
                return pickle.dumps((args, sorted(options.items()), per_row and (n, in_order)))
            return object()  # arguments that cannot be compared share no rows with another call

        if failed is not None and failed[0] == name():
            request.resume(failed[1])
        return request, name

    def _request_for(self, strata: np.ndarray, draw: DrawFor, *, strata_count: int = 0, top_up: bool = True) -> Request:
        buffer = Buffer(strata_count or int(strata.max(initial=0)) + 1, self._units, self._shuffle)
        supply = Supply(partial(self._draw, draw), buffer, self._replies, self.settings.batch_size, top_up=top_up)
        return Request(strata, supply, Fraction(self.marker.method.candidates).limit_denominator(10**6))

    def _draw(self, draw: Callable[[Any], Any], argument: Any) -> Any:
        try:
            with self._changes.drawing(self.adapter.model):
                return under_seed(self.adapter, self._random, draw, argument)
        finally:
            self._replies.end_draws()

    def _no_rows(self, request: Request) -> Any:
        """A table with the model's columns and no rows. A model that has none such is asked for one row."""
        with suppress(Exception):
            return self._units.take(request.supply.draw(np.arange(0))[0], np.arange(0))
        request.supply.fill(np.array([1]))
        return request.supply.buffer.remove(np.array([0]))[0]

    def _answer(self, request: Request, name: Callable[[], object], finish: Callable[[Any, np.ndarray], Any]) -> Any:
        rounds = self._rounds(request)
        with self._kept_for_retry(request, name):
            for _ in rounds.play(self._shuffle):
                pass
            if not request.marked:
                return finish(None, np.arange(0))
            rows = finish(*request.gathered())
            rounds.deliver(rows, last=True)
            return rows

    def _rounds(self, request: Request) -> Rounds:
        return Rounds(request, self.marker, self.adapter, self.settings, self._job)

    @contextmanager
    def _kept_for_retry(self, request: Request, name: Callable[[], object], handed_out: int = 0) -> Iterator[None]:
        """If the block fails, keep the request's rows for the next call, and say so in the error."""
        try:
            yield
        except TooLittleVariety:
            raise
        except BaseException as error:
            if handed_out:  # the next call numbers its entries afresh
                request.marked = []
            self._failed = name(), request
            ready = sum(len(entries) for _, entries in request.marked)
            ready += int(request.covered(request.supply.buffer.counts).sum())
            if ready and name is not object and not isinstance(error, InputError):
                error.add_note(f"The rows drawn so far are kept for a retry of this call. They cover {ready:,} rows.")
            raise
