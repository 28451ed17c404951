"""`rintaw demo`: a real SDV model on a made-up table, marked, edited and detected."""

import warnings

import numpy as np
import pandas as pd

from .audit.edits import EDITS, Editor
from .audit.fidelity import classifier_auc, error_ratios
from .containers import as_frame
from .detection import detect
from .errors import RintawError
from .key import Key
from .sampling.sampler import WatermarkedSampler

ROWS = 5000


def customers(rows: int, seed: int | None = 0) -> pd.DataFrame:
    """A made-up table of bank customers. With no seed, each call gives new ones."""
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, rows)
    income = np.exp(random.normal(10.2 + age / 120, 0.45))
    score = random.normal(560 + 1.5 * age + income / 1500, 55)
    return pd.DataFrame(
        {
            "age": age,
            "income": income.round(),
            "balance": (income * random.gamma(1.5, 0.15, rows)).round(2),
            "credit_score": score.round().astype(int),
            "months_with_us": random.integers(1, 6 * (age - 16)),
            "products": 1 + random.poisson(1.1, rows),
            "region": random.choice(["north", "east", "south", "west", "islands"], rows, p=[0.3, 0.25, 0.2, 0.2, 0.05]),
            "plan": np.where(income > random.normal(50_000, 15_000, rows), "premium", "basic"),
            "commute_km": random.gamma(2, 7, rows).round(1),
            "left": random.random(rows) < 1 / (1 + np.exp((score - 580) / 60)),
        }
    )


def run() -> None:
    """Fits, samples, edits and detects, and prints each verdict."""
    try:
        import sdv
        from sdv.metadata import Metadata
        from sdv.single_table import GaussianCopulaSynthesizer
    except ImportError:
        raise RintawError("The demo needs SDV. Install rintaw-sampler with its `sdv` extra.") from None

    real = customers(3000)
    print(f"Fitting SDV's GaussianCopula on {len(real):,} made-up customers ...", flush=True)
    with warnings.catch_warnings(action="ignore"):
        model = GaussianCopulaSynthesizer(Metadata.detect_from_dataframes({"customers": real}))
        model.fit(real if sdv.__version__.startswith("1.") else {"customers": real})
    key = Key.generate()
    plain, held_out = (as_frame(model.sample(ROWS)) for _ in range(2))
    marked = as_frame(WatermarkedSampler(model, key).sample(ROWS))

    def show(label: str, table: pd.DataFrame, key: Key) -> None:
        result = detect(table, key)
        print(f"  {label:<48} {result.verdict:<10} z = {result.z:5.1f}   p = {result.p_value:.1g}", flush=True)

    print("\nTables that this key did not mark")
    show("The real table", real, key)
    show("model.sample(n)", plain, key)
    show("Marked rows, tested with another key", marked, Key.generate())
    print(f"\nWatermarkedSampler(model, key).sample({ROWS}), detected with the key alone")
    editor = Editor(plain, "left", np.random.default_rng(0))
    for description, edit in EDITS.values():
        show(description, edit(marked, editor), key)

    marginal, pair = error_ratios(marked, plain, held_out)
    print("\nFidelity of marked rows, against plain rows of the same model")
    print(f"  {'Error in single columns, marked / plain':<48} {marginal:.2f}   (about 1 if the mark costs nothing)")
    print(f"  {'Error in pairs of columns, marked / plain':<48} {pair:.2f}")
    print(
        f"  {'AUC of boosted trees that tell the two apart':<48} {classifier_auc(marked, plain):.2f}   (0.5 is a guess)"
    )
