"""A sampler's state, and the calls that turn it into marked rows. From one call to the next it keeps no rows."""

import re
import secrets
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..adapter import Adapter, DrawFor
from ..errors import InputError, TooLittleVariety
from ..key import Key, require_key
from ..marking.call import Call
from ..marking.loop import Request, Winners, marked_batches
from ..marking.marker import Marker
from ..marking.pools import SMALLEST_POOL_LIMIT
from ..marking.run import Job
from ..support.arguments import whole_number
from ..tables.batch import Batch
from ..tables.containers import numbered
from ..tables.entities.ids import UsedIds
from .candidates import Reader, config_for, in_one_stratum, under_seed
from .changes import Changes
from .in_place import Tournaments
from .jobs import named_job
from .pending import Pending
from .per_row import PerRow
from .randomness import PrivateRandom, lineage
from .replies import Replies
from .saving import State, pack, unpack
from .sequence_guard import SequenceGuard
from .supply import Buffer, Draw, Supply

_FIRST_CALL_ROWS = 32_768  # asked for before the table's width, and so the memory per row, is known
# A model that has passed the check can still miss it by bad luck. The call is then drawn anew, up to so many times.
MAX_ATTEMPTS = 50
_WRITES_ROWS = re.compile(r"save|out(put)?_?(file|path|dir|folder)")


class Stream:
    """Marked rows from one adapter. The only holder of the key, which it leaves behind when pickled."""

    def __init__(self, state: State, key: Key | None) -> None:
        self.adapter, self.config = state.adapter, state.config
        self._first_row, self._job, self._random = state.first_row, state.job, state.random
        self._is_shard = state.first_row > 0 or state.job is not None
        self._lineage, self._lock = lineage(), threading.RLock()
        self._marker: Marker | None = None
        self._replies = Replies(self.config.ignore)
        self._failed: Pending | None = None  # the last call, if it failed
        if key is not None:
            self.set_key(key)

    def rows(self, n: int, /, *args: Any, **options: Any) -> Any:
        """n marked, finished rows. The other arguments go to the adapter's `draw`."""
        n = whole_number(n, "The number of rows")

        def attempt() -> Any:
            pending = self._plain_call(n, args, options, in_order=False)
            if n == 0:
                return self._finished(pending, self._no_rows(pending.supply), UsedIds())
            with self._kept_for_retry(pending):
                self._mark_all(pending)
                rows = self._finished(pending, pending.gathered()[0], UsedIds())
                self._deliver(pending, rows, last=True)
                return rows

        with self.turn():
            return self._until_found(attempt)

    def rows_for(self, strata: np.ndarray, draw: DrawFor, finish: Callable[[Any, np.ndarray], Any]) -> Any:
        """A marked row for each entry of `strata`, as `rintaw_sampler.adapter.Stream` describes."""

        def draw_batch(reader: Reader, wanted: np.ndarray) -> tuple[Batch, np.ndarray]:
            candidates, met = draw(wanted)
            return reader.read(candidates) if len(met) else Batch([]), met

        def attempt() -> Any:
            self._begin_call(may_replay=True)
            reader = Reader(self.adapter, self.marker.config.schema)
            pending = self._pending(len(strata), strata, partial(draw_batch, reader), reader, top_up=False)
            self._mark_all(pending)
            if not pending.marked:
                return finish(None, np.arange(0))
            batch, entries = pending.gathered()
            rows = finish(batch.content, entries)
            self._deliver(pending, rows, last=True)
            return rows

        with self.turn():
            return self._until_found(attempt)

    def batches(self, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        """The rows of `rows(n)` as a series of tables, each drawn when it is asked for."""
        if n == 0:
            return

        def attempt() -> tuple[Any, Generator[Any]]:
            batches = self._batches(n, args, options)
            return next(batches), batches

        with self.turn():  # Until its first batch has gone out, a call can still be drawn anew.
            first, rest = self._until_found(attempt)
        with closing(rest):
            yield first
            del first  # Only one batch is held at a time.
            yield from rest

    def _batches(self, n: int, args: tuple[Any, ...], options: dict[str, Any]) -> Generator[Any]:
        with self.turn():
            pending = self._plain_call(n, args, options, in_order=True)
        began, used, done, pools = lineage(), UsedIds(), 0, None
        with pending.showing_progress(self.config.progress):
            while done < n:
                if began != lineage():
                    raise InputError("These batches were begun before a fork. Call iter_batches in each worker.")
                with self.turn(), self._kept_for_retry(pending, handed_out=done):
                    if self._changes.since_last_draw(self.adapter.model).refitted:
                        self.marker.forget_model()
                    pools = pools or self._pools(pending)
                    if not pending.marked:
                        pending.add(next(pools))
                    batch, entries = pending.gathered()
                    size, rest = min(self.config.batch_size or n, len(batch)), []
                    if size < len(batch):
                        rest = [(batch.take(np.arange(size, len(batch))), entries[size:])]
                        batch = batch.take(np.arange(size))
                    rows = self._finished(pending, batch, used, done)
                    self._deliver(pending, rows, last=done + size == n)
                    pending.marked = rest
                done += size
                yield rows

    def during(self, sample: Callable[[Tournaments], Any]) -> Any:
        """Runs a model's own sampling, inside which its adapter has the entities chosen."""

        def attempt() -> Any:
            self._begin_call(may_replay=True)
            return self._draw(sample, Tournaments(self.marker))

        with self.turn():
            return self._until_found(attempt)

    @contextmanager
    def with_seed(self, seed: int) -> Iterator[Stream]:
        """A stream for one call that brings its own random seed. The call is a run of its own."""
        seed = whole_number(seed, "The seed")
        with self.turn():
            state = State(self.adapter, replace(self.config, seed=seed), PrivateRandom.from_seed(seed))
            yield Stream(state, self.marker.owner_key)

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
        """Start afresh with this key, from wherever the model and the seed now stand."""
        # A fixed default leaves the output as repeatable as the model is. The mark's secrecy lies in the key alone.
        seeds = np.random.SeedSequence([self.config.seed or 0, self._first_row]).generate_state(2).tolist()
        # This comes before anything changes, since a record that has gone or is another key's is refused.
        marker = Marker(require_key(key), replace(config_for(self.adapter, self.config), seed=seeds[0]), self._job)
        if self._marker is not None and self._marker.owner_key != key:
            self._replies = Replies(self.config.ignore)
        self._replies.begin_call(may_replay=True)
        self._marker, self._shuffle = marker, np.random.default_rng(seeds[1])
        is_guarded = type(self.adapter) is Adapter and self.config.schema is None and not self.config.rows_stand_alone
        self._guard = SequenceGuard((*self.config.ignore, *self.config.stratify)) if is_guarded else None
        self._changes, self._failed = Changes(self.adapter.model), None

    def rewind(self, first_row: int | None = None, job: range | None = None) -> None:
        """Go back to the start of the seed, or of the shard that begins at `first_row`."""
        with self.turn():
            marker, seed = self.marker, self.config.seed
            if seed is None and first_row is not None:
                seed = secrets.randbits(128)
            self._first_row, self._job = first_row or 0, self._named(job)
            self._is_shard = first_row is not None
            self._random = None if seed is None else PrivateRandom.from_seed(seed, self._first_row)
            with nullcontext() if seed is None else PrivateRandom.from_seed(seed, self._first_row).installed():
                self.adapter.start_at(first_row)
            # A model that cannot be rewound goes on to new rows, so a replay is still its own fault.
            if seed is not None or self._has_counters:
                self._replies = Replies(self.config.ignore)
            self.set_key(marker.owner_key)

    @property
    def _has_counters(self) -> bool:
        """Whether the adapter has a position of its own to rewind, such as the number of its next key."""
        return type(self.adapter).start_at is not Adapter.start_at

    def _named(self, job: range | None) -> Job | None:
        """Without a seed, shards have nothing in common by which to tell their job from another. Each is then a run."""
        if job is None or self.config.seed is None:
            return None
        return named_job(self.adapter, self.config, self.config.seed, job)

    def twin(self, adapter: Adapter) -> Stream:
        """A copy with the same key and seed position."""
        return Stream(replace(self._state(), adapter=adapter), None if self._marker is None else self._marker.owner_key)

    def __getstate__(self) -> dict[str, Any]:
        return pack(self._state())

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Stream.__init__(self, unpack(saved), None)

    def _state(self) -> State:
        with self.turn():
            random = self._random and PrivateRandom(self._random.states)
            return State(self.adapter, self.config, random, self._first_row, self._job)

    def _begin_call(self, *, may_replay: bool) -> Pending | None:
        """Allows for what was done to the model since the last call. Returns that call, if it failed."""
        key, failed = self.marker.owner_key, self._failed
        change = self._changes.since_last_draw(self.adapter.model)
        if change.refitted or change.flagged:
            self.set_key(key)
        self._replies.begin_call(may_replay=may_replay or change.any)
        self._failed = None
        return None if change.refitted else failed

    def _plain_call(self, n: int, args: tuple[Any, ...], options: dict[str, Any], *, in_order: bool) -> Pending:
        """Begins a call whose candidates come from the adapter's `draw`, with what a failure of the same call left."""
        for option, value in options.items():
            if _WRITES_ROWS.match(option) and value:
                raise InputError(f"With {option}= the model would write unmarked rows. Save the returned rows instead.")
        failed = self._begin_call(may_replay=bool(args or options))  # an argument may be a random seed
        reader = Reader(self.adapter, self.marker.config.schema)

        def reply(count: int) -> Batch:
            return reader.read(self.adapter.draw(count, *args, **options), count)

        def draw(strata: np.ndarray) -> tuple[Batch, np.ndarray]:
            batch = reply(len(strata))
            return in_one_stratum(batch if self._guard is None else self._guard.passed(batch, len(strata), reply))

        arguments: dict[Any, Any] = dict(enumerate(args)) | options
        if PerRow.found_in(arguments, n):
            per_row = PerRow(self.adapter, n, arguments, reader, self._guard)
            pending = self._pending(n, per_row.strata, per_row.draw, reader)
            pending.arguments = args, sorted(options.items()), n, in_order
        else:
            pending = self._pending(n, None, draw, reader)
            pending.arguments = args, sorted(options.items())
        if failed is not None:
            pending.resume(failed)
        return pending

    def _pending(
        self, n: int, strata: np.ndarray | None, draw: Draw, reader: Reader, *, top_up: bool = True
    ) -> Pending:
        request = Request(n, self.config.method.candidates, strata)
        buffer = Buffer(request.strata_count, self._shuffle)
        supply = Supply(partial(self._draw, draw), buffer, self._replies, self.config.batch_size, top_up=top_up)
        return Pending(request, supply, reader)

    def _draw(self, draw: Callable[[Any], Any], argument: Any) -> Any:
        try:
            with self._changes.drawing(self.adapter.model), under_seed(self.adapter, self._random):
                return draw(argument)
        finally:
            self._replies.end_draws()

    def _no_rows(self, supply: Supply) -> Batch:
        """A table with the model's columns and no rows. A model that has none such is asked for one row."""
        with suppress(Exception):
            return supply.draw(np.arange(0))[0].take(np.arange(0))
        supply.fill(np.array([1]))
        return supply.buffer.remove(np.array([0]))[0]

    def _mark_all(self, pending: Pending) -> None:
        pending.request.shuffle(self._shuffle)
        with pending.showing_progress(self.config.progress):
            for winners in self._pools(pending):
                pending.add(winners)

    def _pools(self, pending: Pending) -> Iterator[Winners]:
        """Starts the draw loop. The model's first reply shows how wide its table is, and whether it was reseeded."""
        request, supply, marker = pending.request, pending.supply, self.marker
        if len(request.waiting):
            supply.fill(request.next_pool(min(_FIRST_CALL_ROWS, supply.call_rows)).quota)
        if self._replies.repeats:
            # Rows that come again are marked as they were then, and must not pass for a lack of variety.
            marker.reset()
        failed, pending.call = pending.call, Call(marker, request.count)
        if failed is not None and failed.recording is not None and pending.call.recording is not None:
            pending.call.recording.resume(failed.recording)
        limit = marker.pool_rows(self._replies.columns or 1)
        limit = min(limit, max(self.config.batch_size or limit, SMALLEST_POOL_LIMIT))
        return marked_batches(supply, request, pending.call, limit)

    def _finished(self, pending: Pending, batch: Batch, used: UsedIds, done: int = 0) -> Any:
        """Winners in the form that the caller gets. They follow `done` others, which have used some ids."""
        rows = batch.apart_from(used).unwrap()
        if not pending.reader.keeps_index:
            numbered(rows, done if batch.entities is None else 0)
        return self.adapter.finish(rows)

    def _deliver(self, pending: Pending, rows: Any, *, last: bool) -> None:
        """Has finished rows checked and recorded."""
        assert pending.call is not None
        pending.call.deliver(pending.reader.read(rows), last=last)

    def _until_found(self, attempt: Callable[[], Any]) -> Any:
        """The result of a whole call. A model that has passed the check at this size is not refused for bad luck."""
        for _ in range(MAX_ATTEMPTS - 1):
            try:
                return attempt()
            except TooLittleVariety:
                # The refused rows have used up keys, so a shard that drew them again would run into the next one's.
                if not self.marker.was_unlucky or (self._is_shard and self._has_counters):
                    raise
        return attempt()

    @contextmanager
    def _kept_for_retry(self, pending: Pending, handed_out: int = 0) -> Iterator[None]:
        """If the block fails, keeps what the call has drawn for the next one, and says so in the error."""
        try:
            yield
        except TooLittleVariety:
            raise
        except BaseException as error:
            if handed_out:  # the next call numbers its entries afresh
                pending.marked = []
            self._failed = pending
            if (ready := pending.set_aside()) and not isinstance(error, InputError):
                error.add_note(f"The rows drawn so far are kept for a retry of this call. They cover {ready:,} rows.")
            raise
