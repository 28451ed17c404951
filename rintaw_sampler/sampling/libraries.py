"""Adapters for the distributions of scikit-learn, SciPy and torch, whose calls differ from `sample(n)`."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..errors import InputError
from .adapter import Adapter, comes_from
from .randomness import swapped

if TYPE_CHECKING:
    from .stream import Stream


class MixtureAdapter(Adapter):
    """GaussianMixture and BayesianGaussianMixture. `sample` returns (X, labels)."""

    forwarded = (
        *("fit", "get_params", "predict", "predict_proba", "score", "score_samples", "aic", "bic"),
        *("weights_", "means_", "covariances_", "n_components"),
    )
    sampling_methods = ("sample",)
    _generator: np.random.RandomState | None = None

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "sklearn.mixture")

    def draw(self, n: int, /, *args: Any, **options: Any) -> Any:
        if not isinstance(self.model.random_state, int | np.integer):
            return self.model.sample(n, *args, **options)
        # With an integer seed the model would start every batch from the same state.
        self._generator = self._generator or np.random.RandomState(self.model.random_state)
        with swapped(self.model, random_state=self._generator):
            return self.model.sample(n, *args, **options)

    def seeded(self) -> AbstractContextManager[object]:
        return swapped(self.model, random_state=None)

    def start_at(self, first_row: int | None) -> None:
        self._generator = None


class KernelDensityAdapter(Adapter):
    """KernelDensity."""

    forwarded = ("fit", "get_params", "score", "score_samples", "bandwidth_")
    sampling_methods = ("sample",)

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "sklearn.neighbors") and hasattr(model, "sample")

    def sample(self, stream: "Stream", /, n_samples: int = 1, random_state: Any = None) -> Any:
        return _with_seed(stream, random_state).rows(n_samples)


class SciPyAdapter(Adapter):
    """Distributions with `rvs`. The first axis of `size` counts rows."""

    forwarded = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "mean", "cov", "var", "std", "entropy")
    sampling_methods = ("rvs",)

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "scipy.stats") and hasattr(model, "rvs")

    def draw(self, n: int, /, *shape: int) -> Any:
        n = max(n, 2)  # asked for one row, a multivariate distribution drops the row axis
        return self.model.rvs(size=(n, *shape) if shape else n)

    def seeded(self) -> AbstractContextManager[object]:
        return swapped(self.model, random_state=None) if hasattr(self.model, "random_state") else nullcontext()

    def sample(self, stream: "Stream", /, size: Any = None, random_state: Any = None) -> Any:
        return _shaped(_with_seed(stream, random_state), size)

    rvs = sample


class TorchAdapter(Adapter):
    """torch.distributions. The first axis of `sample_shape` counts rows."""

    forwarded = ("log_prob", "cdf", "entropy", "mean", "variance", "stddev", "batch_shape", "event_shape")
    sampling_methods = ("sample",)

    @classmethod
    def accepts(cls, model: object) -> bool:
        return isinstance(model, torch.distributions.Distribution)

    def draw(self, n: int, /, *shape: int) -> Any:
        return self.model.sample((n, *shape))

    def sample(self, stream: "Stream", /, sample_shape: Any = ()) -> Any:
        return _shaped(stream, sample_shape)


BUILT_IN = (MixtureAdapter, KernelDensityAdapter, SciPyAdapter, TorchAdapter)


def _shaped(stream: "Stream", shape: Any) -> Any:
    """Rows for a count or a shape. With no shape, one row without its row axis."""
    axes = () if shape is None else tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    return stream.rows(*axes) if axes else stream.rows(1)[0]


def _with_seed(stream: "Stream", random_state: Any) -> "Stream":
    """The stream for a call's own `random_state`, which, passed on, would repeat every batch."""
    if random_state is None:
        return stream
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return stream.fork(int.from_bytes(random_state.bytes(16)))
    if isinstance(random_state, int | np.integer):
        return stream.fork(int(random_state))
    raise InputError(f"random_state must be an integer or a NumPy generator, not {type(random_state).__name__}.")
