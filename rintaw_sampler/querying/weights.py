"""From a model's answers to centred weights on the candidates, which are all that the test takes from them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from ..errors import InputError
from ..matching.candidates import Candidates
from ..matching.weights import MAX_TESTED, Weights
from .answers import Answers
from .queries import Queries
from .reference import cross_fitted, features_of
from .target import Target, finite_numbers

# This is added to both sides of the odds. With less, a few answers of 0 or 1 would outweigh all the others.
ODDS_SMOOTHING = 0.01
_TINY = 1e-300


def leanings(queries: Queries, answers: Answers) -> list[np.ndarray]:
    """How much better the model fits each queried candidate than a model that never saw it would.

    A score of whole rows may be a loss or a likelihood, and a model that does not name two classes may have them either
    way round. For those the opposite is listed too, and each gets its share of alpha.
    """
    if queries.target is None:
        leaning = _of_whole_rows(queries, answers)
        return [leaning, -leaning]
    target, reference = queries.target.take(answers.positions), queries.reference[answers.positions]
    scores = target.scores(answers.table)
    if target.classes is None:
        return [_of_numbers(target.values, scores, reference)]
    leaning = np.sqrt(1 - reference.clip(max=1)) * _residuals(_log_odds(scores), _log_odds(reference))
    return [leaning, -leaning] if target.may_be_swapped_in(answers.table) else [leaning]


def weights_on(candidates: Candidates, hashes: np.ndarray, leaning: np.ndarray) -> Weights | None:
    """The weights of those of the queried candidates that are in one family. None if none are."""
    distinct = candidates.distinct
    _, rows, asked = np.intersect1d(distinct.hashes, hashes, assume_unique=True, return_indices=True)
    if not len(rows):
        return None
    values = leaning[asked] - leaning[asked].mean()
    recipients = pd.factorize(pd.Series([pool.facts.recipient for pool in candidates.pools]), use_na_sentinel=False)[0]
    interest = _interest(candidates, rows, values, recipients)

    # The test reads only the weights that matter most, which saves most of its time.
    its_interest = interest[recipients[candidates.pool_of(distinct.first[rows])]]
    tested = np.argsort(-abs(values) * its_interest, kind="stable")[:MAX_TESTED]
    ones = np.ones(len(tested))
    return Weights(
        rows=rows[tested],
        values=values[tested] - values[tested].mean(),
        stands_for=ones,
        chances=ones,
        shares=(interest / interest.max())[recipients],
        matches=(interest / np.bincount(recipients))[recipients],
        matched=len(tested),
        whole=len(tested) == len(distinct.first),
    )


def _interest(candidates: Candidates, rows: np.ndarray, values: np.ndarray, recipients: np.ndarray) -> np.ndarray:
    """For each recipient, 1 plus the z by which their candidates' mean weight is above the others', if it is.

    A model fits half of its owner's candidates too well, so their mean stands out even without the key. That is no
    evidence, and only decides where the test looks most closely. `recipients` has the number of each pool's.
    """
    of_rows = np.full(len(candidates.distinct.first), np.nan)
    of_rows[rows] = _standardised(values)
    of_draws = pd.Series(of_rows[candidates.distinct.rows])
    by_recipient = of_draws.groupby(np.repeat(recipients, np.diff(candidates.starts)))
    z = by_recipient.sum() / np.sqrt(by_recipient.count().clip(lower=1))
    return np.asarray(1 + z.clip(lower=0))


def _of_numbers(true: np.ndarray, predicted: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """How far the model leans from the reference towards the true value, plus how much smaller its error is.

    The first alone says little of a model that is far better than the reference, since that leans so on every row.
    """
    towards_truth = _bounded(true - reference) * _bounded(_residuals(predicted, reference))
    excess_error = _residuals(rankdata(abs(true - predicted)), rankdata(abs(true - reference)))
    return np.asarray(_standardised(towards_truth) - _standardised(excess_error))


def _of_whole_rows(queries: Queries, answers: Answers) -> np.ndarray:
    """Most of a row's loss is due to how unusual the row is, which a reference that is fitted to the losses removes."""
    if answers.table.shape[1] > 1:
        raise InputError(f"With no target, the model must give one number for each row, not {answers.table.shape[1]}.")
    ranks = rankdata(finite_numbers(answers.table.iloc[:, 0]))
    normal_scores = ndtri(ranks / (len(ranks) + 1))
    features = features_of(queries.rows.take(answers.positions))
    expected = cross_fitted(features, Target(normal_scores, None), queries.folds[answers.positions])
    return _bounded(normal_scores - expected)


def _residuals(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """What a straight line in the reference leaves of the scores. So the model's own units do not matter."""
    scores, reference = (_in_units(each - each.mean()) for each in (scores, reference))
    return np.asarray(scores - reference * (scores @ reference) / (reference @ reference + _TINY))


def _bounded(values: np.ndarray) -> np.ndarray:
    """The values with their outliers tamed."""
    return np.asarray(np.tanh(_in_units(values)))


def _standardised(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean()) / (values.std() + _TINY))


def _in_units(values: np.ndarray) -> np.ndarray:
    return np.asarray(values / (abs(values).mean() + _TINY))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(np.log((probabilities + ODDS_SMOOTHING) / (1 - probabilities + ODDS_SMOOTHING)))
