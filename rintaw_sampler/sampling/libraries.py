"""Adapters for the distributions of scikit-learn, SciPy and torch, whose calls differ from `sample(n)`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from ..adapter import Adapter, InputError, Stream, comes_from, swapped
from .randomness import lineage


class MixtureAdapter(Adapter):
    """GaussianMixture and BayesianGaussianMixture. `sample` returns (X, labels)."""

    forwarded = (
        *("fit", "get_params", "predict", "predict_proba", "score", "score_samples", "aic", "bic"),
        *("weights_", "means_", "covariances_", "n_components"),
    )
    sampling_methods = ("sample",)
    _generator: np.random.RandomState | None = None
    _lineage: tuple[int, ...] = ()

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "sklearn.mixture")

    def draw(self, n: int, /, *args: Any, **options: Any) -> Any:
        if not isinstance(self.model.random_state, int | np.integer):
            return self.model.sample(n, *args, **options)
        # With an integer seed the model would start every batch from the same state.
        if self._generator is None or self._lineage != lineage():
            self._lineage, seed = lineage(), int(self.model.random_state)
            self._generator = np.random.RandomState([seed, *self._lineage] if self._lineage else seed)
        with self.on_copy(), swapped(self.model, random_state=self._generator):
            return self.model.sample(n, *args, **options)

    @contextmanager
    def seeded(self) -> Iterator[None]:
        with self.on_copy(), swapped(self.model, random_state=None):
            yield

    def start_at(self, first_row: int | None) -> None:
        self._generator = None


class KernelDensityAdapter(Adapter):
    """KernelDensity."""

    forwarded = ("fit", "get_params", "score", "score_samples", "bandwidth_")
    sampling_methods = ("sample",)

    @classmethod
    def accepts(cls, model: object) -> bool:
        return comes_from(model, "sklearn.neighbors") and hasattr(model, "sample")

    def sample(self, stream: Stream, /, n_samples: int = 1, random_state: Any = None) -> Any:
        with _with_seed(stream, random_state) as seeded:
            return seeded.rows(n_samples)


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

    @contextmanager
    def seeded(self) -> Iterator[None]:
        # A frozen distribution keeps its random state in the one that it was made from.
        unseeded = {"random_state": None} if hasattr(self.model, "random_state") else {}
        with self.on_copy("dist", "_dist"), swapped(self.model, **unseeded):
            yield

    def sample(self, stream: Stream, /, size: Any = None, random_state: Any = None) -> Any:
        with _with_seed(stream, random_state) as seeded:
            return _shaped(seeded, size)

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

    def sample(self, stream: Stream, /, sample_shape: Any = ()) -> Any:
        return _shaped(stream, sample_shape)


BUILT_IN = (MixtureAdapter, KernelDensityAdapter, SciPyAdapter, TorchAdapter)


def _shaped(stream: Stream, shape: Any) -> Any:
    """Rows for a count or a shape. With no shape, one row without its row axis."""
    axes = () if shape is None else tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    return stream.rows(*axes) if axes else stream.rows(1)[0]


def _with_seed(stream: Stream, random_state: Any) -> AbstractContextManager[Stream]:
    """The stream for a call's own `random_state`, which, passed on, would repeat every batch."""
    if random_state is None:
        return nullcontext(stream)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return stream.with_seed(int.from_bytes(random_state.bytes(16)))
    if isinstance(random_state, int | np.integer):
        return stream.with_seed(int(random_state))
    raise InputError(f"random_state must be an integer or a NumPy generator, not {type(random_state).__name__}.")
