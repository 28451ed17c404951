"""Keys, regex ids and personal data: the columns that SDV generates apart from the model.

Drawn with every candidate they would have gaps and run out early, so they are put off until the rows are chosen.
That takes SDV's private attributes. Without them the columns come with the candidates, and are still not scored.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from rintaw_sampler.adapter import swapped


def generators(model: Any) -> dict[Any, Any]:
    """The transformers that generate values, by column or tuple of columns. None before the model is fitted."""
    try:
        transformers = model.get_transformers()
    except ValueError:
        return {}
    return {field: maker for field, maker in transformers.items() if maker is not None and maker.is_generator()}


def generated(model: Any) -> list[str]:
    """The names of the generated columns."""
    return [name for field in generators(model) for name in (field if isinstance(field, tuple) else [field])]


def modelling_transformers(model: Any) -> list[Any]:
    """The transformers between the data and the model, some of which place missing values at random."""
    sequence = model._data_processor._hyper_transformer._transformers_sequence
    return [transformer for transformer in sequence if not transformer.is_generator()]


def can_defer(model: Any) -> bool:
    """Whether this version of SDV has the attributes that `deferred` and `add_generated` use."""
    processor = getattr(model, "_data_processor", None)
    return (
        hasattr(model, "_original_columns")
        and hasattr(processor, "_keys")
        and hasattr(processor, "reverse_transform")
        and hasattr(getattr(processor, "_hyper_transformer", None), "field_transformers")
        and not any(isinstance(field, tuple) for field in generators(model))
    )


@contextmanager
def deferred(model: Any, given: Sequence[Hashable]) -> Iterator[None]:
    """Inside, the model's rows lack the generated columns, except those whose values a condition gives."""
    hidden = set(generators(model)) - set(given)
    fields = model._data_processor._hyper_transformer.field_transformers
    with _only(model, set(fields) - hidden), swapped(model, _original_columns=pd.Index([])):
        yield


def add_generated(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with the generated columns that they lack, made by one call, as in a plain `sample`."""
    lacking = set(generators(model)) - set(rows.columns)
    if not lacking or rows.empty or not can_defer(model):
        return rows
    rows = pd.concat([rows, make_generated(model, lacking, len(rows)).set_axis(rows.index)], axis=1)
    return rows[[name for name in table_columns(model) if name in rows]]


def make_generated(model: Any, names: set[Any], rows: int) -> pd.DataFrame:
    """So many rows of those of these columns that the model generates."""
    if not (rows and (wanted := names & set(generators(model)))):
        return pd.DataFrame(index=range(rows))
    with _only(model, wanted):
        return model._data_processor.reverse_transform(pd.DataFrame(index=range(rows)))


def table_columns(model: Any) -> list[str]:
    """The table's columns, in the order that SDV returns them."""
    [table] = model.get_metadata().tables.values()
    return list(table.columns)


def with_own_names(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows under the training table's names, which SDV keeps as text if some are integers."""
    names = {str(name): name for name in getattr(model, "_original_columns", ())}
    return rows.rename(columns=names) if names else rows


@contextmanager
def _only(model: Any, wanted: set[Any]) -> Iterator[None]:
    processor = model._data_processor
    fields = processor._hyper_transformer.field_transformers
    with (
        swapped(processor, _keys=[key for key in processor._keys if key in wanted]),
        swapped(
            processor._hyper_transformer,
            field_transformers={field: fields[field] if field in wanted else None for field in fields},
        ),
    ):
        yield
