"""SDV's way back from a model's numbers to a table, with the same cells and without most of its copies.

Plain columns, which are text labels, and numbers that are never missing, are done here in NumPy. SDV does the rest.
"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from rintaw_sampler.adapter import swapped

from ..stock import is_stock
from .quantiles import values_at

# The code that this module replaces.
TRANSFORMER_CODE = {
    "rdt:HyperTransformer._reverse_transform": "0e2fd63e1cff",
    "rdt:HyperTransformer._validate_fitted": "bc1f53bf3221",
    "rdt.transformers:FloatFormatter.reverse_transform": "bb592b349f12",
    "rdt.transformers:FloatFormatter._reverse_transform": "ffd73a8a261d",
    "rdt.transformers:GaussianNormalizer.reverse_transform": "bb592b349f12",
    "rdt.transformers:GaussianNormalizer._reverse_transform": "8166065e6ece",
    "rdt.transformers:UniformEncoder.reverse_transform": "bb592b349f12",
    "rdt.transformers:UniformEncoder._reverse_transform": "f148ab9e1a89",
    "rdt.transformers.null:NullTransformer.reverse_transform": "8aa1561c3344",
    "rdt.transformers.utils:try_convert_to_dtype": "0bd89561fd16",
}
FORMATTING_CODE = {
    "sdv.data_processing.data_processor:DataProcessor.reverse_transform": "f6f28f5cd6ae ac1593bafc54",
    "sdv.data_processing.numerical_formatter:NumericalFormatter.format_data": "9a47f5e401b7 21e8848ad5d7",
}
EXACT_INTEGERS = 2**53  # pandas and NumPy clip larger ones differently.


def reverse_table(
    processor: Any, data: pd.DataFrame, reset_keys: bool = False, conditions: dict[Any, Any] | None = None
) -> pd.DataFrame:
    """Stands in for `DataProcessor.reverse_transform`, which is still given every column that is not plain."""
    pipeline, plain = processor._hyper_transformer, {}
    reads_across = processor.grouped_columns_to_transformers or getattr(processor, "_constraints_to_reverse", None)
    if processor.fitted and not data.empty and not reads_across:
        uses = Counter(name for each in pipeline._transformers_sequence for name in each.output_columns or ())
        for name in set(data.columns).intersection(processor.metadata.columns, pipeline._output_columns):
            transformer = pipeline.field_transformers.get(name)
            if uses[name] == (transformer is not None) and name not in (*processor._keys, *(conditions or ())):
                values = _plain_values(transformer, data[name])
                if values is not None and (values := _formatted(processor, name, values)) is not None:
                    plain[name] = values
    # SDV would generate anew any column that has a transformer and is absent.
    with swapped(pipeline, field_transformers=pipeline.field_transformers | dict.fromkeys(plain)):
        rest = type(processor).reverse_transform(processor, data.drop(columns=list(plain)), reset_keys, conditions)
    columns = dict(rest.items()) | plain
    return pd.DataFrame({name: columns[name] for name in processor.metadata.columns if name in columns}, data.index)


def reverse_by_column(pipeline: Any, data: pd.DataFrame, prevent_subset: bool) -> pd.DataFrame:
    """Shows each transformer its own columns alone. Each copies what it is shown, which is quadratic in the width."""
    given, known = set(data.columns), set(pipeline._output_columns)
    if not given <= known or (prevent_subset and given != known):
        return type(pipeline)._reverse_transform(pipeline, data, prevent_subset)
    columns = dict(data.items())
    for transformer in reversed(pipeline._transformers_sequence):
        names = transformer.output_columns
        if names and all(name in columns for name in names):
            own = {name: columns.pop(name) for name in names}
            if (values := _plain_values(transformer, own[names[0]])) is not None:
                columns[names[0]] = pd.Series(values, data.index, values.dtype)
            else:
                columns.update(transformer.reverse_transform(pd.DataFrame(own, copy=False)).items())
    ordered = {name: columns[name] for name in pipeline._input_columns if name in columns}
    return pd.DataFrame(ordered, index=data.index)


def _plain_values(transformer: Any, column: pd.Series) -> np.ndarray | None:
    """What a transformer, if there is one, makes of its column. None if the column is not plain."""
    if not isinstance(column.dtype, np.dtype):
        return None
    values: np.ndarray = column.to_numpy()
    if transformer is None:
        return values
    if not transformer.columns == transformer.output_columns == [column.name] or not _is_finite_float(values):
        return None
    if is_stock(transformer, "rdt", "UniformEncoder"):
        return _labels(transformer, values)
    if not is_stock(transformer, "rdt", "FloatFormatter", "GaussianNormalizer") or transformer.null_transformer.nulls:
        return None
    if is_stock(transformer, "rdt", "GaussianNormalizer"):
        values = values_at(transformer._univariate, values)
    return _numbers(transformer, values, transformer.learn_rounding_scheme) if _is_finite_float(values) else None


def _labels(encoder: Any, positions: np.ndarray) -> np.ndarray | None:
    """The label whose part of [0, 1] holds each position."""
    labels = _text(np.fromiter(encoder.intervals, object))
    ends = np.array([end for _, end in encoder.intervals.values()])
    if encoder.dtype != object or labels is None:
        return None
    if ends[-1] < min(positions.max(), 1) or (np.diff(ends, prepend=0) <= 0).any():
        return None
    return np.asarray(labels.take(ends[:-1].searchsorted(positions.clip(0, 1))))


def _numbers(formatter: Any, values: np.ndarray, rounds: bool) -> np.ndarray | None:
    """Clipped, rounded and cast, as rdt's FloatFormatter and SDV's NumericalFormatter both do it."""
    dtype = formatter._dtype
    if not isinstance(dtype, np.dtype) or not (dtype.kind in "iu" or dtype == np.float64):
        return None
    if formatter.enforce_min_max_values:
        low, high = formatter._min_value, formatter._max_value
        if not -EXACT_INTEGERS < low <= high < EXACT_INTEGERS:
            return None
        values = values.clip(low, high)
    elif not getattr(formatter, "computer_representation", "Float").startswith("Float"):
        return None
    if rounds and formatter._rounding_digits is not None:
        values = values.round(formatter._rounding_digits)
    elif dtype.kind in "iu":
        values = values.round()
    return values.astype(dtype) if dtype.kind == "f" or _fit_in(values, dtype) else None


def _formatted(processor: Any, name: str, values: np.ndarray) -> np.ndarray | None:
    """A column in its last form. None if it needs a cast, or anything else that is left to SDV."""
    dtype, formatter = processor._dtypes[name], processor.formatters.get(name)
    if values.dtype != dtype:
        return None
    if values.dtype == object:
        return _text(values) if formatter is None else None
    if not (values.dtype.kind in "iub" or _is_finite_float(values)):
        return None
    if formatter is None:
        return values
    if is_stock(formatter, "sdv", "NumericalFormatter") and formatter._dtype == dtype:
        return _numbers(formatter, values, formatter.enforce_rounding)
    return None


def _text(objects: np.ndarray) -> np.ndarray | None:
    """The objects with NaN for each missing one, if the others are all text."""
    if infer_dtype(objects, skipna=False) == "string":
        return objects
    return np.where(pd.isna(objects), np.nan, objects) if infer_dtype(objects) == "string" else None


def _is_finite_float(values: np.ndarray) -> bool:
    return bool(values.dtype == np.float64 and len(values) and np.isfinite(values).all())


def _fit_in(values: np.ndarray, dtype: np.dtype[Any]) -> bool:
    return bool(np.iinfo(dtype).min <= values.min() and values.max() < np.iinfo(dtype).max)
