"""Arguments with n entries in a call for n rows, such as labels or seed rows.

The length may be chance, as that of a vector of means is. So the model is called with the caller's own arguments, as
often as it takes, which is right either way. Candidates that were made for equal entries form a stratum.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..adapter import Adapter
from ..errors import GeneratorError, InputError
from ..tables.batch import Batch
from ..tables.containers import as_frame, numbered, take
from .candidates import Reader
from .sequence_guard import MIN_TELLING, SequenceGuard

_SEED_NAMES = ("seed", "random_seed", "random_state")
_WATCHED_COLUMNS = 8  # of the arguments; they are looked for in a reply, to see whether it was reordered

Arguments = dict[Hashable, Any]  # by position or name


class PerRow:
    """The arguments of a call for n rows, some of which have n entries."""

    def __init__(
        self, adapter: Adapter, n: int, arguments: Arguments, reader: Reader, guard: SequenceGuard | None
    ) -> None:
        self._adapter, self._arguments, self._reader, self._guard = adapter, arguments, reader, guard
        entries = _with_entries(arguments, n)
        self._names = ", ".join(dict.fromkeys(_described(path[0]) for path in entries))
        frames = [_as_columns(path[-1], value) for path, value in entries.items()]
        self.strata: np.ndarray
        self._paths, self._values = list(entries), pd.concat(frames, axis=1)
        try:
            columns = [self._values.iloc[:, place] for place in range(self._values.shape[1])]
            self.strata = self._values.groupby(columns, dropna=False, observed=True, sort=False).ngroup().to_numpy()
        except TypeError, ValueError:  # entries that cannot be compared
            self.strata = np.arange(n)
        self._examples = np.unique(self.strata, return_index=True)[1]  # a row of each stratum
        self._calls = 0
        self._asks_by_entry = False

    @staticmethod
    def found_in(arguments: Arguments, n: int) -> bool:
        return n > 0 and bool(_with_entries(arguments, n))

    def draw(self, wanted: np.ndarray) -> tuple[Batch, np.ndarray]:
        """Candidates, among them some for these strata, and the stratum of each."""
        if not self._asks_by_entry:
            reply = self._call(len(self.strata), self._arguments)
            if (strata := self._strata_of(reply)) is not None:
                return reply, strata
            self._asks_by_entry = True
        strata, counts = np.unique(wanted, return_counts=True)
        replies = [self._for_one_stratum(*pair) for pair in zip(strata, counts.tolist(), strict=True)]
        candidates = Batch.concat([reply for reply in replies if len(reply)] or replies[:1])
        return candidates, np.repeat(strata, list(map(len, replies)))

    def _call(self, count: int, arguments: Arguments) -> Batch:
        args = [value for name, value in arguments.items() if isinstance(name, int)]
        options = {name: value for name, value in arguments.items() if isinstance(name, str)}
        for name in _SEED_NAMES:  # With the caller's seed, every call would give the rows of the first.
            if self._calls and isinstance(options.get(name), int | np.integer):
                entropy = [abs(int(options[name])), self._calls]
                options[name] = int(np.random.default_rng(entropy).integers(2**31))
        reply = self._reader.read(self._adapter.draw(count, *args, **options), count)
        self._calls += 1
        return reply if self._guard is None else self._guard.passed(reply, count)

    def _for_one_stratum(self, stratum: int, count: int) -> Batch:
        arguments, positions = dict(self._arguments), np.full(count, self._examples[stratum])
        for *outer, name in self._paths:
            holder = arguments
            if outer:
                holder = arguments[outer[0]] = dict(arguments[outer[0]])
            holder[name] = _entries_at(holder[name], positions)
        return self._call(count, arguments).copy()

    def _strata_of(self, reply: Batch) -> np.ndarray | None:
        """The stratum of each entity of a reply to the caller's own arguments.

        None if the reply shows that the entries are one for each row, but not for certain which row has which.
        """
        if not len(reply):
            return self.strata[:0]
        table = as_frame(reply.first_rows()[0])
        table = table.assign(_labels=reply.content[1]) if isinstance(reply.content, tuple) else table
        watched = [column for _, column in self._values.iloc[:, :_WATCHED_COLUMNS].items()]
        if not isinstance(table.index, pd.RangeIndex) and table.index.dtype.kind in "iu":
            self._reader.keeps_index |= any(c.dtype.kind in "iu" and table.index.isin(c).all() for c in watched)
        if len(self._examples) == 1:
            return np.zeros(len(reply), np.int64)
        is_rearranged = any(_is_rearranged(column, table) for column in watched)
        if len(table) == len(reply) == len(self.strata) and not is_rearranged:
            return self.strata
        if is_rearranged and len(table) == len(reply) and (strata := self._strata_by_value(table)) is not None:
            return strata
        if is_rearranged and reply.entities is None:
            return None
        raise GeneratorError(
            f"The model's reply cannot be matched to the {len(self.strata):,} entries of {self._names}. If they are one"
            " for each row, have the model return them in a column of the same name. If they are not, bind the"
            " argument first, as in WatermarkedSampler(lambda n: ..., key)."
        )

    def _strata_by_value(self, table: pd.DataFrame) -> np.ndarray | None:
        """The stratum of each row, if the table has all the entries' columns under their own names."""
        names = list(self._values.columns)
        if not (self._values.columns.is_unique and all(isinstance(name, str) and name in table for name in names)):
            return None
        try:
            known = pd.MultiIndex.from_frame(self._values.iloc[self._examples].astype(object))
            strata: np.ndarray = known.get_indexer(pd.MultiIndex.from_frame(table[names].astype(object)))
        except TypeError:
            return None
        return strata if (strata >= 0).all() else None


def _is_rearranged(sent: pd.Series, table: pd.DataFrame) -> bool:
    """Whether a column of the reply has the entries, reordered, thinned out or repeated, and none has them as sent.

    A column that was drawn from the entries at random does not count: it has more of some and fewer of others.
    """
    is_named = isinstance(sent.name, str) and sent.name in table
    if not is_named and len(table) == len(sent) <= MIN_TELLING:  # Any column may hold so few entries by chance.
        return False
    is_rearranged = False
    for _, column in (table[[sent.name]] if is_named else table).items():
        try:
            cells = np.concatenate([sent.to_numpy(object), column.to_numpy(object)])
            codes = pd.factorize(cells)[0] + 1  # A missing value has the code 0.
        except TypeError:
            continue
        ours, theirs = np.split(codes, [len(sent)])
        if np.array_equal(ours, theirs):
            return False
        wanted, got = (np.bincount(each, minlength=codes.max() + 1) for each in (ours, theirs))
        is_rearranged |= bool(wanted[theirs].all() and ((got <= wanted).all() or (got >= wanted).all()))
    return is_rearranged


def _with_entries(arguments: Arguments, n: int) -> dict[tuple[Hashable, ...], Any]:
    """The arguments, and the values of dict arguments, that have n entries, by the keys that lead to them."""
    values: dict[tuple[Hashable, ...], Any] = {}
    for name, value in arguments.items():
        inner = value.items() if isinstance(value, Mapping) else ()
        values |= {(name, key): member for key, member in inner} if inner else {(name,): value}
    return {path: value for path, value in values.items() if _length(value) == n}


def _length(value: Any) -> int | None:
    if isinstance(value, list | tuple | range):
        return len(value)
    shape = getattr(value, "shape", None) or ([len(value)] if hasattr(value, "to_pylist") else ())
    return shape[0] if isinstance(shape, tuple | list) and shape else None


def _entries_at(value: Any, positions: np.ndarray) -> Any:
    if isinstance(value, tuple | range):
        return tuple(value[position] for position in positions.tolist())
    return value.take(positions) if hasattr(value, "to_pylist") else numbered(take(value, positions))


def _as_columns(name: Hashable, value: Any) -> pd.DataFrame:
    """An argument's entries, one a row. A single column takes the argument's name if it has none of its own."""
    try:
        if isinstance(value, pd.DataFrame | pd.Series):
            labels_count = value.index.name is None and value.index.dtype.kind in "iu"
            frame = pd.DataFrame(value).reset_index(drop=labels_count, allow_duplicates=True)
        elif getattr(value, "ndim", 1) > 2:
            frame = as_frame(value.reshape(len(value), -1))
        else:
            frame = as_frame(value)
    except InputError:
        frame = pd.Series(value.to_pylist() if hasattr(value, "to_pylist") else list(value), dtype=object).to_frame()
    return frame.set_axis([name], axis=1) if list(frame.columns) == [0] else frame


def _described(name: Hashable) -> str:
    return f"argument {name + 2}" if isinstance(name, int) else f"{name}="
