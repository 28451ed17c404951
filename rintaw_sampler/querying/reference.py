"""The reference model, which says what a model that never saw a candidate would answer for it."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from .target import MAX_CLASSES, Target, numbers_of, sorted_codes

# Each fold is fitted to at most this many candidates. More take longer, and hardly sharpen the test.
MAX_TRAINING_ROWS = 25_000
# The trees are smaller than scikit-learn's by default, so that they fit the trend and little of the noise.
_TREES = {"max_leaf_nodes": 15, "l2_regularization": 10.0, "learning_rate": 0.15, "random_state": 0}
# There are at most so many trees for all classes together. More fit closer, and take longer to choose the queries.
MAX_TREES = 200
# scikit-learn holds out this share of the rows, and stops boosting when they no longer gain.
HELD_OUT_SHARE = 0.1
_FLOAT32_RANGE = np.finfo(np.float32).min, np.finfo(np.float32).max


def features_of(rows: pd.DataFrame) -> np.ndarray:
    """The rows as numbers that trees can split."""
    features = np.zeros((len(rows), max(1, rows.shape[1])), np.float32)
    for place, (_, column) in enumerate(rows.items()):
        numbers, is_text = numbers_of(column)
        features[:, place] = sorted_codes(column)[0] if is_text.any() else numbers.clip(*_FLOAT32_RANGE)
    return features


def cross_fitted(features: np.ndarray, target: Target, folds: np.ndarray) -> np.ndarray:
    """What a model of the other fold gives for each row, in the terms of `Target.scores`.

    Args:
        features: as `features_of` gives them, for rows in random order.
        target: the values to predict.
        folds: a flag for each row, which says which of two folds it is in.
    """
    scores = np.empty(len(features))
    # With one thread, sums are made in one order, so every machine chooses the same queries.
    with threadpool_limits(1):
        for fold in (folds, ~folds):
            training = np.flatnonzero(~fold)[:MAX_TRAINING_ROWS]
            if fold.any():
                predict = _numbers if target.classes is None else _true_class_probabilities
                scores[fold] = predict(features[training], target.values[training], features[fold], target.values[fold])
    return scores


def _numbers(known: np.ndarray, values: np.ndarray, features: np.ndarray, _: np.ndarray) -> np.ndarray:
    if len(values) * HELD_OUT_SHARE < 1:
        return np.zeros(len(features))
    model = HistGradientBoostingRegressor(max_iter=MAX_TREES, early_stopping=True, **_TREES)
    return np.asarray(model.fit(known, values).predict(features))


def _true_class_probabilities(
    known: np.ndarray, labels: np.ndarray, features: np.ndarray, true: np.ndarray
) -> np.ndarray:
    """The commonest classes are modelled. The others are one group, which they share in proportion to their counts."""
    labels, true = labels.astype(int), true.astype(int)
    counts = np.bincount(labels, minlength=true.max() + 1)
    ranks = np.argsort(-counts, kind="stable").argsort()
    is_modelled = (ranks < MAX_CLASSES) & (counts * HELD_OUT_SHARE >= 1)
    # The rest join the last of the modelled classes, so that every group has rows to hold out.
    groups = ranks.clip(max=max(0, int(is_modelled.sum()) - 1))
    shares = counts / np.bincount(groups, counts).clip(min=1)[groups]
    if not groups.any():
        return np.asarray(shares[true])
    rounds = MAX_TREES // (groups.max() + 1)
    model = HistGradientBoostingClassifier(max_iter=rounds, early_stopping=True, **_TREES).fit(known, groups[labels])
    return np.asarray(model.predict_proba(features)[np.arange(len(true)), groups[true]] * shares[true])
