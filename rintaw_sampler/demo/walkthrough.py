"""`rintaw demo`: a real SDV model on a made-up table, marked, edited and detected."""

import tempfile
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from ..audit.edits import ALL_EDITS, EDITS, Editor
from ..audit.error_ratio import against_truth, ratios
from ..audit.fidelity import classifier_auc
from ..detection.detect import detect
from ..detection.models import detect_model
from ..detection.result import Detection
from ..errors import RintawError
from ..key import Key
from ..sampling.sampler import WatermarkedSampler
from ..tables.containers import as_frame
from .table import customers

ROWS = 5000
PIPELINE = ("filter", "jitter", "columns added", "one-hot", "standardise", "renamed")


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
    plain, truth = (as_frame(model.sample(rows)) for rows in (ROWS, 4 * ROWS))
    record = tempfile.TemporaryDirectory()  # a real one is kept for as long as the key
    marked = as_frame(WatermarkedSampler(model, key, record=record.name).sample(ROWS))

    def show(label: str, table: pd.DataFrame, key: Key, record: str | None = None) -> Detection:
        return _show(label, detect(table, key, record=record))

    print("\nTables that this key did not mark")
    show("The real table", real, key)
    show("model.sample(n)", plain, key)
    show("Marked rows, tested with another key", marked, Key.generate())
    print(f"\nWatermarkedSampler(model, key).sample({ROWS}), detected with the key alone")
    editor = Editor(plain, "left", np.random.default_rng(0))
    for description, edit in EDITS.values():
        show(description, edit(marked, editor), key)

    print("\n1,000 of them filtered, jittered, joined, one-hot encoded, standardised and renamed")
    features = marked.head(1000)
    for name in PIPELINE:
        features = ALL_EDITS[name][1](features, editor)
    with record:
        show("With the key alone", features, key)
        result = show("With the record of the release", features, key, record.name)
        columns, rows = len(result.matched_columns), result.matched_rows
        print(f"  The record matches {columns} columns, and {rows} of {result.rows} rows.")

        print("\nA customer's random forest, tested from its predictions alone")
        for label, training in (("Trained on plain rows", plain), ("Trained on the marked rows", marked)):
            forest = RandomForestRegressor(20).fit(training[["age", "income", "balance"]], training["credit_score"])
            _show(label, detect_model(forest, key, record.name, target="credit_score"))

    errors = ratios(against_truth([marked], truth))
    print("\nFidelity of marked rows, against plain rows of the same model")
    for family in ("2-way tables", "3-way tables", "group means"):
        print(f"  {f'Error in {family}, marked / plain':<48} {errors[family]:.2f}   (1 is no cost)")
    print(
        f"  {'AUC of boosted trees that tell the two apart':<48} {classifier_auc(marked, plain):.2f}   (0.5 is a guess)"
    )


def _show(label: str, result: Detection) -> Detection:
    print(f"  {label:<48} {result.verdict:<10} z = {result.z:5.1f}   p = {result.p_value:.1g}", flush=True)
    return result
