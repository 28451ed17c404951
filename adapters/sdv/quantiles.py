"""The values of a fitted marginal distribution at normal scores, from a checked table where that is quicker."""

import hashlib
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from ..stock import is_stock, is_unchanged

# A table stands for these functions' results, and is kept for as long as the parameters that they read are the same.
QUANTILE_CODE = {
    "copulas.univariate:BetaUnivariate.percent_point": "8b439891f669",
    "copulas.univariate:GammaUnivariate.percent_point": "8b439891f669",
    "copulas.univariate:StudentTUnivariate.percent_point": "8b439891f669",
    "copulas.univariate:TruncatedGaussian.percent_point": "8b439891f669",
    "copulas.univariate:GaussianKDE.percent_point": "2a688d4898c3",
    "copulas.univariate:GaussianKDE.cumulative_distribution": "88edf2e040a1",
}
# The marginals whose quantiles are found by iteration. The others have a closed form that is as quick as a table.
SLOW_MARGINALS = ("BetaUnivariate", "GammaUnivariate", "GaussianKDE", "StudentTUnivariate", "TruncatedGaussian")
REACH = 4.0  # The table spans normal scores within ±REACH; the one draw in 16,000 beyond it is computed exactly.
CELLS = 1024  # More cells take longer to fill, and leave fewer draws to be computed exactly.
MIN_TABLE_ROWS = CELLS  # Filling and checking a table costs as much as 2 * CELLS exact quantiles, once.
KEPT_TABLES = 1024  # 33 kB each
# A cell is used if its error is no more than that of moving the normal score by SCORE_TOLERANCE...
SCORE_TOLERANCE = 1e-6
# ... or, where the distribution is piled up on one value, than this share of the distance between its 1% tails.
VALUE_TOLERANCE = 1e-12
TAIL_SCORE = 2.33

Quantiles = Callable[[np.ndarray], np.ndarray]

_tables: dict[bytes, np.ndarray] = {}  # by a hash of the marginal's parameters, the oldest first


def values_at(marginal: Any, scores: np.ndarray) -> np.ndarray:
    """`marginal.percent_point(ndtr(scores))`. The result does not depend on which tables have been kept."""
    if len(scores) < MIN_TABLE_ROWS or not (
        is_stock(marginal, "copulas", *SLOW_MARGINALS) and is_unchanged(QUANTILE_CODE)
    ):
        return np.asarray(marginal.percent_point(ndtr(scores)))
    kernels = [getattr(getattr(marginal, "_model", None), part, None) for part in ("covariance", "weights")]
    parameters = hashlib.sha256(pickle.dumps((type(marginal), marginal._params, kernels))).digest()
    if parameters not in _tables:
        if len(_tables) == KEPT_TABLES:
            del _tables[next(iter(_tables))]
        _tables[parameters] = table_of(marginal.percent_point)
    return interpolated(_tables[parameters], marginal.percent_point, scores)


def interpolated(table: np.ndarray, exact: Quantiles, scores: np.ndarray) -> np.ndarray:
    """`exact(ndtr(scores))` by cubic interpolation, wherever the table was checked to be as good."""
    position = (scores + REACH) * (CELLS / (2 * REACH)) + 1
    position = np.fmin(np.fmax(position, 0), CELLS + 1)  # Cells 0 and CELLS + 1 take the tails, and NaN.
    cell = position.astype(np.intp)
    position -= cell
    highest, *others = table
    result: np.ndarray = highest.take(cell)
    for coefficient in others:
        result *= position
        result += coefficient.take(cell)
    unknown = np.isnan(result)
    if unknown.any():
        result[unknown] = exact(ndtr(scores[unknown]))
    return result


def table_of(exact: Quantiles) -> np.ndarray:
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
