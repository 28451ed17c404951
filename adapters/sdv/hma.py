"""SDV's HMASynthesizer: root rows are kept or dropped with all that hangs from them.

HMA draws each child table under one parent, and assigns any other foreign keys afterwards. The tournament comes between
those steps, so the rest of the call is SDV's own, and so are its arguments, constraints and output files.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rintaw_sampler.adapter import (
    GLOBAL_STATE,
    Adapter,
    GeneratorError,
    Stream,
    Tournaments,
    comes_from,
    swapped,
)

from . import columns
from .adapter import PARTS, SDVAdapter, unseeded

Tables = dict[str, pd.DataFrame]
Link = tuple[str, str, str, str]  # parent, primary key, child, foreign key

_PARTS = (*PARTS, "_table_synthesizers", "_null_child_synthesizers")


class HMAAdapter(Adapter):
    """Runs the model's own sampling methods on a copy whose roots have more candidates than places."""

    forwarded = (*SDVAdapter.forwarded, "set_table_parameters", "get_table_parameters")
    sampling_methods = ("sample", "sample_scale")

    _defers_keys = True  # unless a constraint reads a generated column

    @classmethod
    def accepts(cls, model: object) -> bool:
        if comes_from(model, "sdv.multi_table") and not comes_from(model, "sdv.multi_table.hma"):
            raise GeneratorError(
                f"Of SDV's multi-table synthesizers, only HMASynthesizer has an adapter. For a {type(model).__name__},"
                " sample twice as much, and use select(tables, key, relationships=metadata)."
            )
        return comes_from(model, "sdv.multi_table.hma")

    def entities(self) -> dict[str, Any]:
        return {"entity": None, "relationships": self.model.get_metadata()}

    def draw(self, n: int, /, *args: Any, **options: Any) -> Any:
        with GLOBAL_STATE:
            return getattr(self.model, self._by_scale)(self._scale(n), *args, **options)

    @contextmanager
    def seeded(self) -> Iterator[None]:
        with self.on_copy(*_PARTS), ExitStack() as stack:
            stack.enter_context(swapped(self.model, _numpy_seed=int(np.random.randint(2**31))))
            for synthesizer in self.model._table_synthesizers.values():
                if synthesizer._fitted:
                    stack.enter_context(unseeded(synthesizer))
            yield

    def start_at(self, first_row: int | None) -> None:
        if first_row is not None:
            raise GeneratorError("Shards of an HMASynthesizer would share their keys. Sample it in one process.")
        self.model.reset_sampling()

    def sample(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        return stream.during(partial(self._run, "sample", args, options))

    def sample_scale(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        return stream.during(partial(self._run, self._by_scale, args, options))

    def batches(self, stream: Stream, n: int, /, *args: Any, **options: Any) -> Iterator[Any]:
        if n:
            yield self.sample_scale(stream, self._scale(n), *args, **options)

    @property
    def _by_scale(self) -> str:
        return "sample_scale" if hasattr(self.model, "sample_scale") else "sample"

    def _scale(self, n: int) -> float:
        """The scale at which the largest root table has n rows."""
        children = {link["child_table_name"] for link in self.model.metadata.relationships}
        return n / max((int(size) for name, size in self.model._table_sizes.items() if name not in children), default=1)

    def _run(self, name: str, args: tuple[Any, ...], options: dict[str, Any], tournaments: Tournaments) -> Any:
        with GLOBAL_STATE, self.on_copy(*_PARTS):
            kind, attributes = (
                type(self.model),
                {"tournaments": tournaments, "defers_keys": self._defers_keys, "fast": self.fast},
            )
            self.model.__class__ = type(kind.__name__, (_Thinning, kind), attributes)
            try:
                return getattr(self.model, name)(*args, **options)
            except _NeedsKeys:
                self._defers_keys = False
        return self._run(name, args, options, tournaments)


class _NeedsKeys(Exception):
    """A constraint reads a generated column, so those must come with the candidates."""


class _Thinning:
    """Overrides the steps of HMA's sampling in which candidates are drawn and chosen."""

    tournaments: Tournaments
    defers_keys: bool
    fast: bool
    metadata: Any
    _table_sizes: dict[str, int]
    _table_synthesizers: dict[str, Any]
    _links: list[Link] | None = None  # while a root's children are drawn: the foreign keys that they are drawn under

    @property
    def _plain(self) -> Any:
        return super()

    def _sample(self, *args: Any, **options: Any) -> Any:
        tables = self._plain._sample(*args, **options)
        self.tournaments.deliver(tables, self._plain.get_metadata())
        return tables

    def _sample_rows(self, synthesizer: Any, *args: Any, **options: Any) -> Any:
        """A root's rows are drawn in `_sample_children`, with the rest of their entities."""
        return pd.DataFrame() if self._links is None else self._plain._sample_rows(synthesizer, *args, **options)

    def _add_child_rows(self, child_name: str, parent_name: str, **options: Any) -> None:
        assert self._links is not None
        foreign_key = self.metadata._get_foreign_keys(parent_name, child_name)[0]
        link = parent_name, self.metadata.tables[parent_name].primary_key, child_name, foreign_key
        self._links += [] if link in self._links else [link]
        with _undecoded(self._table_synthesizers[child_name]) if self._decodes_late(child_name) else nullcontext():
            self._plain._add_child_rows(child_name=child_name, parent_name=parent_name, **options)

    def _decodes_late(self, child: str) -> bool:
        """Most of HMA's time goes to decoding each parent's few children. It can wait, unless rows may be rejected."""
        synthesizer = self._table_synthesizers[child]
        constraints = (
            getattr(synthesizer, name, True) for name in ("_chained_constraints", "_reject_sampling_constraints")
        )
        return self.fast and columns.can_defer(synthesizer) and not any(constraints)

    def _sample_children(self, table_name: str, sampled_data: Tables, scale: float = 1.0, **options: Any) -> None:
        if self._links is None:
            self._sample_family(table_name, sampled_data, scale, options)
            return
        for _, _, child, foreign_key in self._links:
            if child == table_name and self._decodes_late(child):
                sampled_data[child] = _decoded(self._table_synthesizers[child], sampled_data[child], foreign_key)
        rows, key = sampled_data[table_name], self.metadata.tables[table_name].primary_key
        if key is not None and key not in rows:
            rows[key] = np.arange(len(rows))
            self._numbered.add(table_name)
        self._plain._sample_children(table_name=table_name, sampled_data=sampled_data, scale=scale, **options)

    def _sample_family(self, root: str, tables: Tables, scale: float, options: dict[str, Any]) -> None:
        """Draws candidates for a root and the tables that no earlier root has drawn, and keeps the marked ones."""
        totals = {name: max(1, round(size * scale)) for name, size in self._table_sizes.items()}
        earlier, links, ratio = set(tables) - {root}, list[Link](), self.tournaments.ratio
        self._links, self._numbered = links, set[str]()
        try:
            with ExitStack() as stack:
                for name, synthesizer in self._table_synthesizers.items():
                    if self.defers_keys and name not in earlier and columns.can_defer(synthesizer):
                        stack.enter_context(columns.deferred(synthesizer, ()))
                candidates = math.ceil(totals[root] * ratio)
                tables[root] = self._sample_rows(self._table_synthesizers[root], candidates, **options)
                self._sample_children(root, tables, scale * ratio, **options)
        except (KeyError, AttributeError) as error:
            raise _NeedsKeys() if self.defers_keys else error from None
        finally:
            numbered = self._numbered
            del self._links, self._numbered

        family = {name: self._modelled(name, rows, links) for name, rows in tables.items() if name not in earlier}
        for name, kept in self.tournaments.keep(family, links, root, totals).items():
            tables[name] = tables[name].take(kept.index).reset_index(drop=True)
        for name in (root, *(child for _, _, child, _ in links)):
            self._add_generated(name, tables, links, name in numbered)
            for child in self.metadata._get_child_map()[name]:  # the room that each row has for later foreign keys
                self._plain._enforce_table_size(child, name, len(tables[child]) / self._table_sizes[child], tables)

    def _modelled(self, name: str, rows: pd.DataFrame, links: list[Link]) -> pd.DataFrame:
        """The columns that come out as they are now, and the keys that hold the family together."""
        links_all = self.metadata.relationships
        later = {link["child_foreign_key"] for link in links_all if link["child_table_name"] == name}
        later |= {self.metadata.tables[name].primary_key, *columns.generated(self._table_synthesizers[name])}
        later -= {key for link in links for table, key in (link[:2], link[2:]) if table == name}
        shown = [column for column in self._plain.get_metadata().get_column_names(name) if column in rows]
        return rows[[column for column in shown if column not in later]].reset_index(drop=True)

    def _add_generated(self, name: str, tables: Tables, links: list[Link], is_numbered: bool) -> None:
        """Gives a table's kept rows their keys and personal data, and hands the new keys down."""
        rows, key, synthesizer = tables[name], self.metadata.tables[name].primary_key, self._table_synthesizers[name]
        lacking = set(columns.generated(synthesizer)) - set(rows.columns) | ({key} if is_numbered else set())
        made = columns.make_generated(synthesizer, lacking, len(rows))
        if is_numbered and key in made:
            _hand_down(name, key, made[key].set_axis(rows[key]), tables, links)
        tables[name] = rows.assign(**{column: made[column] for column in made if column in lacking})


@contextmanager
def _undecoded(synthesizer: Any) -> Iterator[None]:
    """Inside, the table's rows come as its model gives them."""
    attributes = vars(synthesizer._data_processor)
    attributes["reverse_transform"] = lambda rows, **_: rows
    try:
        yield
    finally:
        del attributes["reverse_transform"]


def _decoded(synthesizer: Any, raw: pd.DataFrame, foreign_key: str) -> pd.DataFrame:
    """The rows as SDV would have given them, with the parameters of their own children."""
    processor = synthesizer._data_processor
    rows = processor.reverse_transform(raw.drop(columns=foreign_key))
    known = {*processor._hyper_transformer._input_columns, *rows.columns}
    return rows.assign(**{name: raw[name] for name in raw if name not in known or name == foreign_key})


def _hand_down(table: str, key: str, new_keys: pd.Series, tables: Tables, links: list[Link]) -> None:
    for parent, primary_key, child, foreign_key in links:
        if (parent, primary_key) == (table, key):
            tables[child][foreign_key] = tables[child][foreign_key].map(new_keys.astype(object))
            _hand_down(child, foreign_key, new_keys, tables, links)
