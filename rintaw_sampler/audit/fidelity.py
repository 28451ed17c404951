"""Whether a classifier can tell marked rows from plain rows of the same generator."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..format.values import distinct_values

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
