"""Faster draws from SDV's single-table synthesizers, with the model's own distribution.

SDV's own `sample` still runs, with its conditions, constraints and formatting. Only the steps under it that take the
time are replaced: the neural network's draw, the inverse of each marginal distribution function, and the loop over
the column transformers. docs/fast-draws.md says what is verified.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr, ndtri

from ..ctgan.fast import accelerated as accelerated_network
from ..ctgan.fast import is_stock, overridden

NEURAL = ("CTGANSynthesizer", "TVAESynthesizer", "CopulaGANSynthesizer")
# The marginals whose quantiles are found by iteration. The others have a closed form that is as quick as a table.
SLOW_MARGINALS = ("BetaUnivariate", "GammaUnivariate", "GaussianKDE", "StudentTUnivariate", "TruncatedGaussian")
REACH = 4.0  # The table spans normal scores within ±REACH; the one draw in 16,000 beyond it is computed exactly.
CELLS = 1024  # More cells take longer to fill, and leave fewer draws to be computed exactly.
MIN_TABLE_ROWS = 4 * CELLS  # Filling and checking a table costs as much as 2 * CELLS exact quantiles.
# A cell is used if its error is no more than that of moving the normal score by SCORE_TOLERANCE...
SCORE_TOLERANCE = 1e-6
# ... or, where the distribution is piled up on one value, than this share of the distance between its 1% tails.
VALUE_TOLERANCE = 1e-12
TAIL_SCORE = 2.33

Quantiles = Callable[[np.ndarray], np.ndarray]


@contextmanager
def accelerated(model: Any) -> Iterator[None]:
    """Speeds up a synthesizer's sampling for the length of the block. Whatever is not verified is left as it is.

    The model and its parts are patched, so give a copy that no other thread uses.
    """
    with ExitStack() as stack:
        if is_stock(model, "sdv", *NEURAL):
            stack.enter_context(accelerated_network(model._model))
        for marginal in _marginals(model):
            if is_stock(marginal, "copulas", *SLOW_MARGINALS):
                stack.enter_context(overridden(marginal, "percent_point", partial(tabulated, marginal.percent_point)))
        for pipeline in _pipelines(model):
            if is_stock(pipeline, "rdt", "HyperTransformer") and _keeps_to_its_columns(pipeline):
                stack.enter_context(overridden(pipeline, "_reverse_transform", partial(_reverse_by_column, pipeline)))
        yield


def _pipelines(model: Any) -> list[Any]:
    if not is_stock(model, "sdv", "GaussianCopulaSynthesizer", *NEURAL):
        return []
    return [model._data_processor._hyper_transformer, getattr(model, "_gaussian_normalizer_hyper_transformer", None)]


def _keeps_to_its_columns(pipeline: Any) -> bool:
    """Whether every transformer is rdt's own, and so reads and writes only the columns that it declares."""
    return all(is_stock(each, "rdt", type(each).__name__) for each in pipeline._transformers_sequence)


def _reverse_by_column(pipeline: Any, data: pd.DataFrame, prevent_subset: bool) -> pd.DataFrame:
    """Shows each transformer its own columns alone. Each copies what it is shown, which is quadratic in the width."""
    if not pipeline._fitted or pipeline._modified_config or set(data.columns) != set(pipeline._output_columns):
        return type(pipeline)._reverse_transform(pipeline, data, prevent_subset)
    columns = dict(data.items())
    for transformer in reversed(pipeline._transformers_sequence):
        names = transformer.output_columns
        if names and all(name in columns for name in names):
            own = pd.DataFrame({name: columns.pop(name) for name in names}, copy=False)
            columns.update(transformer.reverse_transform(own).items())
    ordered = {name: columns[name] for name in pipeline._input_columns if name in columns}
    return pd.DataFrame(ordered, index=data.index)


def _marginals(model: Any) -> list[Any]:
    if is_stock(model, "sdv", "GaussianCopulaSynthesizer") and is_stock(
        model._model, "copulas", "GaussianMultivariate"
    ):
        return list(model._model.univariates)
    if is_stock(model, "sdv", "CopulaGANSynthesizer") and model._model is not None:
        transformers = model._gaussian_normalizer_hyper_transformer.field_transformers.values()
        return [each._univariate for each in transformers if is_stock(each, "rdt", "GaussianNormalizer")]
    return []


def tabulated(exact: Quantiles, probabilities: np.ndarray) -> np.ndarray:
    """`exact(probabilities)` by cubic interpolation over normal scores, wherever that is checked to be as good."""
    if len(probabilities) < MIN_TABLE_ROWS:
        return exact(probabilities)
    probabilities = np.asarray(probabilities)
    position = (ndtri(probabilities) + REACH) * (CELLS / (2 * REACH)) + 1
    position = np.fmin(np.fmax(position, 0), CELLS + 1)  # Cells 0 and CELLS + 1 take the tails, and NaN.
    cell = position.astype(np.intp)
    position -= cell
    highest, *others = _cubics(exact)
    result: np.ndarray = highest.take(cell)
    for coefficient in others:
        result *= position
        result += coefficient.take(cell)
    unknown = np.isnan(result)
    if unknown.any():
        result[unknown] = exact(probabilities[unknown])
    return result


def _cubics(exact: Quantiles) -> np.ndarray:
    """[4, CELLS + 2]: each cell's cubic, highest power first, or NaN if it misses the quantile at the cell's middle."""
    step = 2 * REACH / CELLS
    scores = np.arange(-2, 2 * CELLS + 3) * (step / 2) - REACH
    quantiles = exact(ndtr(scores))
    with np.errstate(invalid="ignore", over="ignore"):
        nodes = sliding_window_view(quantiles[::2], 4).T  # The cell's two ends, and a neighbour on each side.
        cubics = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0])) @ (nodes - nodes[1])
        cubics[-1] = nodes[1]
        error = np.abs(np.polyval(cubics, 0.5) - quantiles[3:-3:2])
        low, high = np.interp([-TAIL_SCORE, TAIL_SCORE], scores, quantiles)
        allowed = np.maximum(SCORE_TOLERANCE * (nodes[2] - nodes[1]) / step, VALUE_TOLERANCE * (high - low))
    cubics[:, ~(np.isfinite(error) & (error <= allowed))] = np.nan
    return np.pad(cubics, ((0, 0), (1, 1)), constant_values=np.nan)
