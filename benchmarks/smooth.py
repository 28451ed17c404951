"""Cheap generators that can give any number of rows. Each is a function of n and a NumPy random generator."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from rintaw_sampler.audit.edits import numeric_columns

from .common import CACHE

Generator = Callable[[int, np.random.Generator], pd.DataFrame]

COMPONENTS, FITTED_ROWS = 10, 10_000
MOST_DECIMALS = 8
POSTCODES = 2000
ANSWERS = np.array([0.1, 0.2, 0.35, 0.25, 0.1])  # the share of each of a question's five answers


class Mixture:
    """A Gaussian mixture on a table's normal scores, mapped back to each column's own labels, spread and precision.

    The fit is cached under `name`.
    """

    def __init__(self, name: str, table: pd.DataFrame) -> None:
        self.ordered = {name: column.sort_values(ignore_index=True) for name, column in table.items()}
        self.decimals = {name: _decimals(table[name].dropna()) for name in numeric_columns(table)}
        path = CACHE / f"{name}.mixture.{COMPONENTS}.npz"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.savez(path, **_fit(table))
        with np.load(path) as fit:
            self.weights, self.means, self.factors = fit["weights"], fit["means"], fit["factors"]

    def __call__(self, n: int, random: np.random.Generator) -> pd.DataFrame:
        components = random.choice(len(self.weights), n, p=self.weights)
        scores = random.standard_normal((n, len(self.ordered)))
        for component, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            members = components == component
            scores[members] = scores[members] @ factor.T + mean
        return pd.DataFrame({name: self._cells(name, ndtr(x)) for name, x in zip(self.ordered, scores.T, strict=True)})

    def _cells(self, name: str, quantiles: np.ndarray) -> pd.Series:
        ordered = self.ordered[name]
        places = quantiles * (len(ordered) - 1)
        if name not in self.decimals:
            return ordered.take(places.round().astype(int)).reset_index(drop=True)
        numbers, below = ordered.to_numpy(float), np.minimum(places.astype(int), len(ordered) - 2)
        between = numbers[below] + (places - below) * (numbers[below + 1] - numbers[below])
        return pd.Series(between.round(self.decimals[name])).astype(ordered.dtype)


def _decimals(column: pd.Series) -> int:
    return next((d for d in range(MOST_DECIMALS) if (column.round(d) == column).mean() > 0.99), MOST_DECIMALS)


def _fit(table: pd.DataFrame) -> dict[str, np.ndarray]:
    from sklearn.mixture import GaussianMixture

    random, ranks = np.random.default_rng(0), np.empty(table.shape)
    for place, (_, column) in enumerate(table.items()):
        order = random.permutation(len(table))  # breaks ties
        ranks[column.iloc[order].set_axis(order).sort_values(kind="stable").index, place] = np.arange(len(table))
    scores = ndtri((random.permutation(ranks)[:FITTED_ROWS] + 0.5) / len(table))
    fit = GaussianMixture(COMPONENTS, reg_covar=1e-3, tol=0.01, random_state=0).fit(scores)
    return {"weights": fit.weights_, "means": fit.means_, "factors": np.linalg.cholesky(fit.covariances_)}


def bootstrap(table: pd.DataFrame, n: int, random: np.random.Generator) -> pd.DataFrame:
    return table.take(random.integers(len(table), size=n)).reset_index(drop=True)


def survey(n: int, random: np.random.Generator, questions: int = 4, correlation: float = 0.0) -> pd.DataFrame:
    """Answers from 1 to 5, which are cut from normal attitudes with this correlation."""
    shared, own = random.normal(size=(n, 1)), random.normal(size=(n, questions))
    attitudes = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
    answers = 1 + np.searchsorted(ndtri(ANSWERS.cumsum()[:-1]), attitudes)
    return pd.DataFrame(answers, columns=[f"q{i + 1}" for i in range(questions)])


def postcodes(n: int, random: np.random.Generator, skew: float = 0.0) -> pd.DataFrame:
    """A postcode and two coarse labels. The k-th commonest postcode has a share in proportion to k ** -skew."""
    shares = np.arange(1.0, POSTCODES + 1) ** -skew
    return pd.DataFrame(
        {
            "postcode": _labels([f"P{code:04}" for code in range(POSTCODES)], n, random, shares / shares.sum()),
            "sex": _labels(["female", "male"], n, random),
            "age": _labels(["young", "middle", "old"], n, random),
        }
    )


def independent(n: int, random: np.random.Generator) -> pd.DataFrame:
    """Six independent columns: a flag, two four-level labels and three numbers."""
    return pd.DataFrame(
        {
            "flag": random.random(n) < 0.5,
            "region": _labels(["north", "east", "south", "west"], n, random),
            "plan": _labels(["free", "basic", "plus", "premium"], n, random),
            "age": random.integers(18, 80, n),
            "income": random.lognormal(10, 0.5, n).round(),
            "score": random.normal(size=n).round(3),
        }
    )


def two_floats(n: int, random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(n, 2)), columns=["x", "y"])


def _labels(labels: list[str], n: int, random: np.random.Generator, shares: np.ndarray | None = None) -> pd.Series:
    return pd.Series(labels).take(random.choice(len(labels), n, p=shares)).reset_index(drop=True)


MADE_UP: dict[str, Generator] = {
    "survey": survey,
    "survey-correlated": partial(survey, correlation=0.5),
    "survey-8": partial(survey, questions=8, correlation=0.5),
    "postcodes": postcodes,
    "postcodes-zipf": partial(postcodes, skew=1.0),
    "independent": independent,
    "two-floats": two_floats,
}


def generator(name: str, data: Path) -> Generator:
    """One of MADE_UP; or, for the table in data/real/NAME.parquet, its mixture as NAME or `bootstrap-NAME`."""
    if name in MADE_UP:
        return MADE_UP[name]
    table = pd.read_parquet(data / "real" / f"{name.removeprefix('bootstrap-')}.parquet")
    return partial(bootstrap, table) if name.startswith("bootstrap-") else Mixture(name, table)
