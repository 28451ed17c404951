"""The generators that fill a corpus: three from SDV, and two quick ones that keep each column's distribution."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import QuantileTransformer

from ..errors import GeneratorError
from ..tables.containers import as_table

# A numeric column with this few values is modelled as a category.
MAX_CODES = 10
# Rows that SDV is fitted on. Its column transforms take time in proportion.
SDV_ROWS = 3000
BATCH = 250
COMPONENTS = 20
NEIGHBOURS = 5
# Noise on a blend of two rows, in standard deviations. With none, many blends are copies.
BLUR = 0.08


def generate(name: str, real: pd.DataFrame, rows: int, steps: int) -> pd.DataFrame:
    """Fits a generator to a table whose rows are in random order, and samples it. steps sizes TVAE and CTGAN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Short fits do not converge, and say so for every column.
        if name in ("mixture", "blend"):
            return _in_normal_scores(name, real, rows)
        return _with_sdv(name, real.head(SDV_ROWS), rows, steps)


def is_categorical(column: pd.Series) -> bool:
    return bool(column.nunique() <= MAX_CODES or column.dtype.kind not in "iufM")


def _sdtype(column: pd.Series) -> str:
    return "categorical" if is_categorical(column) else "datetime" if column.dtype.kind == "M" else "numerical"


def _with_sdv(name: str, real: pd.DataFrame, rows: int, steps: int) -> pd.DataFrame:
    try:
        import sdv
        from sdv import single_table
        from sdv.metadata import Metadata
    except ImportError:
        raise GeneratorError(f"The {name} generator needs SDV: pip install 'rintaw-sampler[sdv]'.") from None
    import torch

    columns = {column: {"sdtype": _sdtype(real[column])} for column in real}
    metadata = Metadata.load_from_dict({"tables": {"table": {"columns": columns}}})
    schedule = {"batch_size": BATCH, "epochs": math.ceil(steps / max(1, len(real) // BATCH))}
    if name == "copula":
        model = single_table.GaussianCopulaSynthesizer(metadata)
    elif name == "tvae":
        model = single_table.TVAESynthesizer(metadata, **schedule)
    else:
        narrow = {"embedding_dim": 64, "generator_dim": (128, 128), "discriminator_dim": (128, 128)}
        model = single_table.CTGANSynthesizer(metadata, generator_lr=4e-4, discriminator_lr=4e-4, **narrow, **schedule)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model.fit(real if sdv.__version__.startswith("1.") else {"table": real})
    return as_table(model.sample(rows))


def _in_normal_scores(name: str, real: pd.DataFrame, rows: int) -> pd.DataFrame:
    points, decode = normal_scores(real)
    if name == "blend":
        return decode(_blend(points, rows))
    model = GaussianMixture(COMPONENTS, reg_covar=2e-3, max_iter=12, random_state=0)
    return decode(np.random.default_rng(0).permutation(model.fit(points[:SDV_ROWS]).sample(rows)[0]))


def normal_scores(real: pd.DataFrame) -> tuple[NDArray[np.float64], Callable[[NDArray[np.float64]], pd.DataFrame]]:
    """Quantile-transformed numbers and one-hot categories, as TabDDPM and TabSyn use them, and the way back."""
    parts, decoders = zip(*(_encode(real[column]) for column in real), strict=True)

    def decode(points: NDArray[np.float64]) -> pd.DataFrame:
        drawn = np.split(points, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
        return pd.DataFrame({name: back(part) for name, back, part in zip(real, decoders, drawn, strict=True)})

    return np.hstack(parts), decode


def _blend(points: NDArray[np.float64], rows: int) -> NDArray[np.float64]:
    """SMOTE with noise: each coordinate lies between a row and one of its neighbours."""
    random = np.random.default_rng(0)
    first = points[np.resize(random.permutation(len(points)), rows)]
    near = NearestNeighbors(n_neighbors=NEIGHBOURS + 1, algorithm="brute").fit(points).kneighbors(first)[1]
    second = points[near[np.arange(rows), random.integers(1, NEIGHBOURS + 1, rows)]]
    blends: NDArray[np.float64] = first + random.random((rows, 1)) * (second - first)
    return blends + random.normal(0, BLUR, blends.shape)


def _encode(column: pd.Series) -> tuple[NDArray[np.float64], Any]:
    """The column as a matrix, and the function that turns such a matrix back into a column."""
    if is_categorical(column):
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        return np.eye(len(levels))[codes], lambda part: levels[part.argmax(1)]
    is_date, missing = column.dtype.kind == "M", column.isna().to_numpy()
    numbers = ((column - column.min()).dt.total_seconds() if is_date else column).astype(float)
    quantiles = QuantileTransformer(n_quantiles=min(1000, len(column)), output_distribution="normal", random_state=0)
    scores = np.nan_to_num(quantiles.fit_transform(numbers.to_numpy()[:, None]))

    def decode(part: NDArray[np.float64]) -> Any:
        values = np.where(part[:, 1] > 0.5, np.nan, quantiles.inverse_transform(part[:, :1])[:, 0])
        return column.min() + pd.to_timedelta(values, unit="s") if is_date else values

    return np.column_stack([scores, missing]), decode
