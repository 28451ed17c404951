"""How far marked rows are from plain rows of the same generator."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..format.values import distinct_values

BINS = 10
PAIR_COLUMNS = 64  # pairs are formed among this many columns, evenly spread over a wider table
TEST_SHARE = 0.3  # of the rows, held out from the classifier


def spread(columns: int, most: int) -> NDArray[np.int_]:
    """The places of at most so many columns, evenly spread over a table."""
    return np.unique(np.linspace(0, columns - 1, min(columns, most)).astype(int))


def as_numbers(*tables: pd.DataFrame) -> list[NDArray[np.float64]]:
    """The tables as matrices on one scale: each cell's mid-rank among all, from 0 to 1, with text after numbers."""
    whole = pd.concat(tables, ignore_index=True)
    columns = []
    for _, column in whole.items():
        codes, numbers, is_text, texts = distinct_values(column)
        order = pd.Series(numbers).rank(method="dense").to_numpy(copy=True)
        order[is_text] = len(order) + pd.Series(texts.to_pylist(), dtype=object).rank(method="dense")
        columns.append(pd.Series(order[codes]).rank(pct=True).to_numpy())
    return np.split(np.stack(columns, 1), np.cumsum([len(table) for table in tables])[:-1])


def error_ratios(marked: pd.DataFrame, plain: pd.DataFrame, held_out: pd.DataFrame) -> tuple[float, float]:
    """The marked rows' distance to held-out rows ÷ that of as many plain rows, over columns and over pairs.

    Distance is total variation on ten rank bins, with one more for missing cells. 1 means that the mark costs nothing.
    """
    bins = [
        np.nan_to_num(np.minimum(x * BINS, BINS - 1), nan=BINS).astype(int).T
        for x in as_numbers(marked, plain, held_out)
    ]
    columns = len(bins[0])

    def ratio(pairs: list[tuple[int, int]]) -> float:
        distances = np.zeros(2)
        for a, b in pairs:
            shares = [np.bincount(x[a] * (BINS + 1) + x[b], minlength=(BINS + 1) ** 2) / x.shape[1] for x in bins]
            distances += np.abs(np.stack(shares[:2]) - shares[2]).sum(1)
        return float(distances[0] / distances[1]) if distances[1] else 1.0

    return ratio([(c, c) for c in range(columns)]), ratio(list(combinations(spread(columns, PAIR_COLUMNS), 2)))


def classifier_auc(marked: pd.DataFrame, plain: pd.DataFrame, seed: int = 0) -> float:
    """The held-out AUC of boosted trees that tell marked rows from plain ones. 0.5 means that they cannot."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import, and a detection report needs none
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split

    features = np.concatenate(as_numbers(marked, plain))
    labels = np.arange(len(features)) < len(marked)
    x, x_test, y, y_test = train_test_split(
        np.nan_to_num(features, nan=-1), labels, test_size=TEST_SHARE, stratify=labels, random_state=seed
    )
    trees = HistGradientBoostingClassifier(random_state=seed).fit(x, y)
    return float(roc_auc_score(y_test, trees.predict_proba(x_test)[:, 1]))
