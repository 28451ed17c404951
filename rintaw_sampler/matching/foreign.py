"""How likely a row is to be foreign: of the same kind of data, but none of the candidates.

Links score a match against a row of independent cells. Real columns depend on each other, so real rows crowd together,
and a foreign row too has close candidates. A mixture model of the suspect's own rows says how crowded each place is.
"""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from .bins import Bins
from .links import MIN_LOG_PROBABILITY

# The density models this many numeric columns, and as many categorical. In a wider table no foreign row comes close.
MAX_MODELLED_COLUMNS = 32
# More components follow the data more closely, and take longer. With one, `record_checks locate` names half the rows.
MAX_COMPONENTS = 64
# Each component needs this many rows for each column. With fewer the density overfits, and all rows look foreign.
ROWS_PER_COMPONENT_AND_COLUMN = 12
# The mixture is fitted by this many steps of EM, after which it improves only slowly.
EM_STEPS = 20
# Each component's prior is this many rows of independent cells, which keeps its covariance invertible.
PRIOR_ROWS = 1.0


class Density:
    """A mixture. Each component is normal in the numbers' normal scores, and has its own shares of the labels."""

    def __init__(self, columns: Mapping[int, Bins], values: np.ndarray) -> None:
        """Fits it to some of the columns, by place, of these rows: [columns, rows]."""
        self._columns = columns
        labels = [i for i, bins in columns.items() if bins.is_categorical]
        numbers = [i for i, bins in columns.items() if not (bins.is_categorical or bins.is_text)]
        self._labels = {i: np.eye(len(columns[i]) + 1, dtype=np.float32) for i in labels[:MAX_MODELLED_COLUMNS]}
        self._numbers = {i: _normal_scores(columns[i]) for i in numbers[:MAX_MODELLED_COLUMNS]}
        terms, width = self._terms(values), len(self._numbers)
        rows_per_component = ROWS_PER_COMPONENT_AND_COLUMN * min(len(columns), MAX_MODELLED_COLUMNS)
        count = int(np.clip(len(terms) // rows_per_component, 1, MAX_COMPONENTS))

        # The first rows are a fair sample, and each begins a component.
        points = terms[:, width * width + 1 :]
        logs = torch.cdist(points, points[:count]).square_().mul_(-0.5)
        shares = (terms[:, width * width + 1 + width :].sum(0) + 0.5) / (len(terms) + 1)
        for _ in range(EM_STEPS):
            responsibilities = (logs - logs.amax(1, keepdim=True)).clamp_(min=MIN_LOG_PROBABILITY).softmax(1)
            self._coefficients = _m_step(responsibilities.T @ terms, width, shares)
            logs = terms @ self._coefficients.T

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The log of how much likelier each row is than if its cells were independent: [rows]."""
        return (self._terms(values) @ self._coefficients.T).logsumexp(1).numpy()

    def _terms(self, values: np.ndarray) -> Tensor:
        """What a component's log density is linear in: 1, products of scores, scores, and flags for the labels."""
        codes = {i: bins.codes(values[i]) for i, bins in self._columns.items()}
        moments = np.array([table[:, codes[i]] for i, table in self._numbers.items()], np.float32)
        means, variances = torch.from_numpy(moments.reshape(-1, 2, values.shape[1])).permute(1, 2, 0).contiguous()
        products = means[:, :, None] * means[:, None]
        products.diagonal(dim1=1, dim2=2).add_(variances)
        flags = [torch.from_numpy(table[codes[i]]) for i, table in self._labels.items()]
        return torch.cat([means.new_ones((len(means), 1)), products.flatten(1), means, *flags], 1)


def _m_step(sums: Tensor, width: int, shares: Tensor) -> Tensor:
    """From each component's sums of the terms, their coefficients in its log density over that of independent cells."""
    sizes, products, firsts, flags = torch.split(sums.double(), [1, width * width, width, len(shares)], 1)
    identity, total = torch.eye(width, dtype=sizes.dtype, device=sizes.device), sizes + PRIOR_ROWS
    means = firsts / total
    second_moments = (products.view(len(sums), width, width) + PRIOR_ROWS * identity) / total[:, None]
    covariances = second_moments - means[:, :, None] * means[:, None]
    precisions = torch.linalg.inv(covariances)
    linear = (precisions @ means[:, :, None])[:, :, 0]
    constant = (sizes[:, 0] / sizes.sum()).log() - ((linear * means).sum(1) + covariances.logdet()) / 2
    of_flags = ((flags / shares + PRIOR_ROWS) / total).log()
    return torch.cat([constant[:, None], (identity - precisions).flatten(1) / 2, linear, of_flags], 1).float()


def _normal_scores(bins: Bins) -> np.ndarray:
    """The mean and variance of a standard normal within each bin's quantiles, then for missing cells: [2, codes]."""
    eps = np.finfo(float).eps
    edges = ndtri(np.append(0, bins.shares.cumsum()).clip(eps, 1 - eps))
    heights = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    means = -np.diff(heights) / bins.shares
    variances = (1 - np.diff(edges * heights) / bins.shares - means**2).clip(min=0)
    return np.stack([np.append(means, 0), np.append(variances, 1)])
