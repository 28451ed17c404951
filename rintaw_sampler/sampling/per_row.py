"""Arguments with one entry for each row, such as labels or seed rows.

Rows with equal entries form a stratum. The entries are repeated for the candidates, and the model's reply is matched
back to them.
"""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import GeneratorError, InputError
from ..tables.containers import as_frame, concat, numbered, row_count, take
from .supply import read_reply
from .units import EntityUnits, Units, owned

# Up to this many rows, an argument may have that length by chance, as a vector of means or a list of weights has.
# The model is then called again and again with the caller's own arguments, which is right either way.
_COINCIDENCE_ROWS = 128
_SEED_NAME = re.compile("seed|random_state")  # with one of these, each of those calls would give the same rows
_WATCHED_COLUMNS = 8  # of the arguments; they are looked for in a reply, to see whether it was reordered

Arguments = dict[Hashable, Any]  # by position or name


class PerRow:
    """The arguments of a call for n rows, some of which have n entries."""

    def __init__(
        self, draw: Callable[..., Any], n: int, arguments: Arguments, batch_size: int | None, units: Units
    ) -> None:
        self._draw, self._arguments, self._units = draw, arguments, units
        entries = _with_entries(arguments, n)
        self.names = ", ".join(dict.fromkeys(_described(path[0]) for path in entries))
        frames = [_as_columns(path[-1], value) for path, value in entries.items()]
        self._paths, self._values = list(entries), pd.concat(frames, axis=1)
        try:
            columns = [self._values.iloc[:, place] for place in range(self._values.shape[1])]
            self.strata = self._values.groupby(columns, dropna=False, observed=True, sort=False).ngroup().to_numpy()
        except (TypeError, ValueError):  # entries that cannot be compared
            self.strata = np.arange(n)
        self._examples = np.unique(self.strata, return_index=True)[1]  # a row of each stratum
        seeded = any(_SEED_NAME.search(str(name)) and isinstance(value, int) for name, value in arguments.items())
        # An entry may hold an entity's id, and repeated in one call it would give one entity of twice the size.
        self._whole = isinstance(units, EntityUnits) or (n <= min(_COINCIDENCE_ROWS, batch_size or n) and not seeded)
        self._one_by_one = False

    @staticmethod
    def found_in(arguments: Arguments, n: int) -> bool:
        return n > 0 and bool(_with_entries(arguments, n))

    def draw_for(self, strata: np.ndarray) -> tuple[Any, np.ndarray]:
        """Candidates for these strata, and the stratum of each."""
        if not self._one_by_one:
            asked = self.strata if self._whole else strata
            reply = self._call(asked, self._arguments if self._whole else self._repeated(asked))
            if (found := self._strata_of(self._units.first_rows(reply), asked)) is not None:
                return reply, found
            if isinstance(self._units, EntityUnits):
                raise GeneratorError(f"The model's entities cannot be matched to the entries of {self.names}.")
            self._one_by_one = True
        # Nothing says which entry a row belongs to, so each call of the model is for one stratum.
        requests = [np.full(count, code) for code, count in zip(*np.unique(strata, return_counts=True), strict=True)]
        replies = [owned(self._call(asked, self._repeated(asked))) for asked in requests]
        sizes = list(map(row_count, replies))
        rows = concat([reply for reply, size in zip(replies, sizes, strict=True) if size] or replies[:1])
        return rows, np.repeat([asked[0] for asked in requests], sizes)

    def _call(self, asked: np.ndarray, arguments: Arguments) -> Any:
        args = [value for name, value in arguments.items() if isinstance(name, int)]
        options = {name: value for name, value in arguments.items() if isinstance(name, str)}
        try:
            reply = self._draw(len(asked), *args, **options)
        except Exception as error:
            if arguments is not self._arguments:
                error.add_note(
                    f"The entries of {self.names} were taken to be one for each row, and repeated for the candidates."
                    " If they are not, bind the argument first, as in WatermarkedSampler(lambda n: ..., key)."
                )
            raise
        return read_reply(reply, len(asked), self._units)

    def _repeated(self, strata: np.ndarray) -> Arguments:
        arguments = dict(self._arguments)
        for *outer, name in self._paths:
            holder = arguments
            if outer:
                holder = arguments[outer[0]] = dict(arguments[outer[0]])
            holder[name] = _entries_at(holder[name], self._examples[strata])
        return arguments

    def _strata_of(self, reply: Any, asked: np.ndarray) -> np.ndarray | None:
        """The stratum of each row of a reply: by its position, or else by the columns that show the entries."""
        if row_count(reply) == 0:
            return asked[:0]
        table = as_frame(reply).assign(_labels=reply[1]) if isinstance(reply, tuple) else as_frame(reply)
        sent = self._values.iloc[self._examples[asked]]
        watched = [column for _, column in sent.iloc[:, :_WATCHED_COLUMNS].items()]
        if len(table) == len(asked) and not any(_is_reordered(column, table) for column in watched):
            return asked
        names = list(sent.columns)
        if sent.columns.is_unique and all(isinstance(name, str) and name in table for name in names):
            try:
                known = pd.MultiIndex.from_frame(self._values.iloc[self._examples].astype(object))
                found: np.ndarray = known.get_indexer(pd.MultiIndex.from_frame(table[names].astype(object)))
            except TypeError:
                return None
            return found if (found >= 0).all() else None
        return None


def _is_reordered(sent: pd.Series, table: pd.DataFrame) -> bool:
    """Whether a column of the reply has the entries that were sent, and none has them in their order."""
    named = isinstance(sent.name, str) and sent.name in table
    reordered = False
    for _, column in (table[[sent.name]] if named else table).items():
        try:
            codes = pd.factorize(np.concatenate([sent.to_numpy(object), column.to_numpy(object)]))[0].reshape(2, -1)
        except TypeError:
            continue
        if np.array_equal(*codes):
            return False
        # A column of the same name may have entries filled in or rounded, so there one that has moved is enough.
        moved = named and np.isin(codes[1], codes[0])[(codes[0] != codes[1]) & (codes[0] >= 0)].any()
        reordered |= bool(moved) or np.array_equal(*np.sort(codes))
    return reordered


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
