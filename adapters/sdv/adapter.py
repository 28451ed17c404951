"""SDV's sampling methods, answered with marked rows."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from rintaw_sampler.adapter import (
    GLOBAL_STATE,
    Adapter,
    GeneratorError,
    InputError,
    Stream,
    comes_from,
    swapped,
    whole_number,
)

from . import columns, files, shards
from .conditions import Conditions, condition_frames
from .fast import accelerated

# The attributes that lead from a synthesizer to each object that is patched during a draw.
PARTS = (
    *("_model", "univariates", "_data_processor", "_hyper_transformer", "_gaussian_normalizer_hyper_transformer"),
    *("field_transformers", "_transformers_sequence", "_univariate"),
)


class SDVAdapter(Adapter):
    """Draws candidates without keys and personal data, and has SDV generate those for the kept rows alone."""

    forwarded: ClassVar[tuple[str, ...]] = (
        *("fit", "fit_processed_data", "preprocess", "validate", "metadata", "locales"),
        *("enforce_min_max_values", "enforce_rounding", "add_constraints", "get_constraints", "validate_constraints"),
        *("auto_assign_transformers", "get_transformers", "update_transformers", "get_info", "get_metadata"),
        *("get_parameters", "get_learned_distributions", "get_loss_values", "get_loss_values_plot"),
    )
    sampling_methods: ClassVar[tuple[str, ...]] = ("sample", "sample_from_conditions", "sample_remaining_columns")
    parts: ClassVar[tuple[str, ...]] = PARTS

    _eager: tuple[set[Hashable], ...] = ()  # conditioned columns under which generated ones could not be put off
    _table_name: str | None = None  # the key of SDV 2's dict
    _next_row: int | None = None  # in a shard

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "sdv.single_table") and not comes_from(model, "sdv.sequential")

    @classmethod
    def load(cls, path: Path, device: str | None) -> object | None:
        return files.load_synthesizer(path, device)

    def draw(self, n: int, /, *args: Any, **options: Any) -> pd.DataFrame:
        return self._candidates(lambda: self.model.sample(n, *args, **options))

    def added_columns(self) -> Sequence[Hashable]:
        return columns.generated(self.model)

    def finish(self, rows: pd.DataFrame) -> pd.DataFrame:
        return columns.with_own_names(self.model, self._add_generated(rows))

    @contextmanager
    def seeded(self) -> Iterator[None]:
        with self.on_copy(*self.parts), unseeded(self.model):
            yield

    def start_at(self, first_row: int | None) -> None:
        self.model.reset_sampling()
        self._next_row = first_row
        if first_row is not None:
            shards.reseed_generators(self.model, first_row)

    def sample(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        options = self._bind("sample", args, options)
        n = whole_number(options.pop("num_rows"), "num_rows")
        destination = files.pop_destination(self.model, options)
        if n == 0:
            return self.model.sample(0, **options)
        with files.written_to(destination) as write:
            return self._reply(write(stream.rows(n, **options)))

    def sample_from_conditions(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        options = self._bind("sample_from_conditions", args, options)
        frames = condition_frames(options.pop("conditions"))
        if not frames:
            return self.model.sample_from_conditions([])
        with files.written_to(files.pop_destination(self.model, options)) as write:
            return self._reply(write(self._complete(stream, frames, options).reset_index(drop=True)))

    def sample_remaining_columns(self, stream: Stream, /, *args: Any, **options: Any) -> Any:
        options = self._bind("sample_remaining_columns", args, options)
        known = options.pop("known_columns")
        if not isinstance(known, pd.DataFrame) or known.empty:
            raise InputError("known_columns must be a DataFrame with at least one row and one column.")
        with files.written_to(files.pop_destination(self.model, options)) as write:
            rows = self._complete(stream, [known], options)
            rows.index = known.index[rows.index].set_names([None] * known.index.nlevels)
            return self._reply(write(rows.sort_index(kind="stable")))

    def _complete(self, stream: Stream, frames: list[pd.DataFrame], options: dict[str, Any]) -> pd.DataFrame:
        """Marked rows that hold the known values, each labelled by its position among all the frames' rows."""

        def draw(known: pd.DataFrame) -> pd.DataFrame:
            return self._candidates(lambda: self.model.sample_remaining_columns(known, **options), list(known))

        conditions = Conditions(frames, draw, self._add_generated)
        return stream.rows_for(conditions.strata, conditions.draw_for, conditions.finish)

    def _candidates(self, sample: Callable[[], Any], given: Sequence[Hashable] = ()) -> pd.DataFrame:
        with GLOBAL_STATE, self.on_copy(*self.parts), accelerated(self.model) if self.fast else nullcontext():
            if set(given) not in self._eager and columns.can_defer(self.model):
                try:
                    with columns.deferred(self.model, given):
                        return self._unwrap(sample())
                except KeyError, AttributeError:
                    pass  # a constraint reads a generated column; any other fault comes up again below
            if self._next_row is not None and columns.generated(self.model):
                raise GeneratorError("This model's keys cannot be generated apart from its rows, so it has no shards.")
            rows = self._unwrap(sample())
            if set(given) not in self._eager:
                self._eager += (set(given),)
            return rows.rename(columns=str)

    def _add_generated(self, rows: pd.DataFrame) -> pd.DataFrame:
        with GLOBAL_STATE, self.on_copy(*self.parts):
            rows = columns.add_generated(self.model, rows)
        if self._next_row is not None:
            shards.number_keys(self.model, rows, self._next_row)
            self._next_row += len(rows)
        return rows

    def _unwrap(self, reply: Any) -> pd.DataFrame:
        if isinstance(reply, dict):
            [(self._table_name, reply)] = reply.items()
        return reply

    def _reply(self, rows: pd.DataFrame) -> Any:
        return rows if self._table_name is None else {self._table_name: rows}

    def _bind(self, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments by name, less defaults. Their order differs between versions of SDV."""
        methods = (vars(base)[name] for base in type(self.model).__mro__ if name in vars(base))
        # A subclass that only hands on *args is read by the signature that it hands them to.
        signature = next(each for each in map(inspect.signature, methods) if not _is_open(each))
        given = list(signature.bind(self.model, *args, **options).arguments.items())[1:]
        return {name: value for name, value in given if value is not signature.parameters[name].default}


@contextmanager
def unseeded(synthesizer: Any) -> Iterator[None]:
    """Inside, a single-table synthesizer draws from the global random generators."""
    with ExitStack() as stack:
        try:
            inner = synthesizer._model
            stack.enter_context(swapped(synthesizer, _random_state_set=True))
            if hasattr(inner, "random_state"):
                stack.enter_context(swapped(inner, random_state=None))
            for part in (inner, *columns.modelling_transformers(synthesizer)):
                if hasattr(part, "random_states"):
                    stack.enter_context(swapped(part, random_states=None))
        except AttributeError as error:
            raise GeneratorError("This version of SDV cannot be seeded or sharded. Leave out seed=.") from error
        yield


def _is_open(signature: inspect.Signature) -> bool:
    return any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in signature.parameters.values())
