"""Compares a table with real rows of the same kind.

The rows of both are described together, without regard to which side each came from. If both sides are random draws
from one population, every division of the rows into sides is then as likely as the true one. So shuffling the sides
gives exact p-values, whatever the features are and however the model was trained.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier

from ..errors import InputError
from ..format.values import normal_name
from .features import FAMILIES, FEATURES, deal, describe
from .grid import Floats, Grid, Ints, to_grid
from .model import Screener
from .result import REFERENCE_ALPHA, Screening, Verdict, cannot_tell
from .scoring import REASONS, map_blocks
from .twins import twin_statistic

Flags = NDArray[np.bool_]
Matrix = NDArray[np.float32]  # [rows, features]

MIN_SIDE = 50
MAX_COMPARED_COLUMNS = 200
# Rows of each side that are tested. Time grows with this, and so does the power to find a small share.
TESTED_ROWS = 3000
SHUFFLES = 4999
# The shares of the allowed false alarms that go to the tests of all rows, and to each half's boosted trees.
# They add up to 0.7, so that a run of real tables seldom passes the stated level by chance.
JOINT_WEIGHT, HALF_WEIGHT = 0.5, 0.1
# Features that are kept for each column. The others are only averaged over a row's cells.
BY_COLUMN = (
    *("outer", "round", "fraction", "excess", "edge_pile", "lift_most", "rule_broken", "pair_least"),
    *("residual", "formula_error", "local_error"),
)
# A column's commonest values are each counted on both sides.
COMMON_VALUES = 8
WORDS = {name: words for words, names in FAMILIES.items() for name in names}


@dataclass(frozen=True)
class Features:
    values: Matrix
    about: list[tuple[str | None, str]]  # each feature's column, if it has one, and the words for it


def compare(table: pd.DataFrame, reference: pd.DataFrame, screener: Screener) -> Screening:
    if min(len(table), len(reference)) < MIN_SIDE:
        return cannot_tell(f"The table and the reference each need {MIN_SIDE} rows.", len(table), 0)
    both, unmatched = _stack(table, reference)
    grid = to_grid(both, MAX_COMPARED_COLUMNS)
    if len(grid.names) < 2:
        lack = "The two share too few columns: a comparison needs 2 of numbers, dates or categories that vary."
        return cannot_tell(lack, len(table), len(grid.names))
    identities, is_suspect = grid.identities(), np.arange(grid.rows) < len(table)
    # Equal rows are described once, so that a reference which overlaps the table does not stand out by its twins.
    distinct = grid.take(np.unique(identities, return_index=True)[1])
    features = _describe(distinct, screener)
    # Not the stream of `deal`, or the tested rows would be those of its first blocks.
    random = np.random.default_rng(1)
    tested = np.concatenate(
        [random.permutation(np.sort(identities[s]))[:TESTED_ROWS] for s in (is_suspect, ~is_suspect)]
    )
    sides = np.arange(len(tested)) < min(len(table), TESTED_ROWS)

    halves = random.permutation(len(tested)) % 2
    by_half = _cross_fit(features.values, tested, halves, sides)
    scores = by_half[halves, tested]
    divisions = _divisions(sides, random)
    shifts = divisions @ _ranks(features.values[tested])
    largest, strength = np.abs(shifts).max(1), np.abs(shifts[0])
    by_twins = _p_values(twin_statistic(distinct.narrowed(), tested, divisions))
    # The first feature, which adds up weak signs from many columns, gets a test of its own.
    p_value = min(1.0, _joint_p_value([_p_values(shifts[:, 0]), _p_values(largest), by_twins]) / JOINT_WEIGHT)
    for half in (halves == 0, halves == 1):
        by_trees = _p_values(_divisions(sides[half], random) @ _ranks(scores[half]))
        p_value = min(p_value, float(by_trees[0]) / HALF_WEIGHT)

    share = _share(scores[sides], scores[~sides])
    differs = p_value <= REFERENCE_ALPHA
    by_feature = _reaching(largest, strength)  # Each feature's p-value, allowing for all of the others.
    telling = [features.about[at] for at in np.argsort(-strength) if differs and by_feature[at] <= REFERENCE_ALPHA]
    if by_twins[0] <= REFERENCE_ALPHA:
        telling.append((None, "How often rows copy each other's values"))
    columns = tuple(dict.fromkeys(column for column, _ in telling if column is not None))
    reasons = _reasons(telling, share) if differs else ["This clears no table: a close imitation may pass."]
    if unmatched:
        reasons.append(f"Only one of the two has {', '.join(map(repr, unmatched))}, so that was not compared.")
    verdict: Verdict = "differs from the reference" if differs else "no sign found"
    # A tested row keeps the score that it got unseen, and equal rows share their mean.
    times, total = (np.bincount(tested, weights, len(features.values)) for weights in (None, scores))
    row_scores = np.where(times > 0, total / times.clip(1), by_half.mean(0))[identities[is_suspect]]
    return Screening(None, verdict, row_scores, tuple(reasons), len(table), len(grid.names), p_value, share, columns)


def _stack(table: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table's rows and then the reference's, in the columns that both have; and the other columns' names."""
    ours, theirs = _by_name(table, "table"), _by_name(reference, "reference")
    if not ours.keys() & theirs.keys():
        raise InputError("The table and the reference have no column name in common. Give them the same names.")
    columns = {}
    for name in (name for name in ours if name in theirs):
        pair = [ours[name], theirs[name]]
        # As objects where the types differ, so that each cell is read as its own table would have it read.
        alike = pair if pair[0].dtype == pair[1].dtype else [column.astype(object) for column in pair]
        columns[ours[name].name] = pd.concat(alike, ignore_index=True)
    unmatched = [str(column.name) for name, column in (ours | theirs).items() if (name in ours) != (name in theirs)]
    return pd.DataFrame(columns), unmatched


def _by_name(table: pd.DataFrame, side: str) -> dict[str, pd.Series]:
    """Columns under names without case or punctuation, except where that would confuse two."""
    if table.columns.has_duplicates:
        raise InputError(f"The {side} has two columns named {table.columns[table.columns.duplicated()][0]!r}.")
    names = [normal_name(name) for name in table.columns]
    return {
        name if names.count(name) == 1 else str(label): table[label] for name, label in zip(names, table, strict=True)
    }


def _describe(grid: Grid, screener: Screener) -> Features:
    """For each row: the row network's logit, its cells' mean features, some of each cell's, and their repeats."""
    narrow, kept = grid.narrowed(), [FEATURES.index(name) for name in BY_COLUMN]

    @torch.no_grad()
    def describe_block(rows: Ints) -> torch.Tensor:
        cells = describe(narrow.take(rows))
        by_column = cells[:, :, kept].transpose(0, 1).flatten(1)
        return torch.cat([screener.rows(cells)[:, None], cells.mean(0)[:, : len(WORDS)], by_column], 1)

    about: list[tuple[str | None, str]] = [(None, "How closely rows resemble generated ones")]
    about += [(None, words) for words in WORDS.values()]
    about += [(column, WORDS[name]) for column in narrow.names for name in BY_COLUMN]
    described = np.zeros((grid.rows, len(about)), np.float32)
    if grid.rows >= MIN_SIDE:  # Fewer different rows have no neighbours to speak of.
        blocks = deal(np.arange(grid.rows))
        described[blocks.ravel()[: grid.rows]] = torch.cat(map_blocks(describe_block, blocks))[: grid.rows].numpy()
    parts = [described]
    for name, values in zip(grid.names, grid.values, strict=True):
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:COMMON_VALUES]
        is_common = codes[:, None] == common[counts[common] > 0.01 * grid.rows if grid.rows > 100 else slice(None)]
        parts.append(np.column_stack([codes, counts[codes], is_common]).astype(np.float32))
        about += [(name, "The distribution of values"), *[(name, WORDS["count"])] * (1 + is_common.shape[1])]
    return Features(np.column_stack(parts), about)


def _cross_fit(values: Matrix, tested: Ints, halves: Ints, sides: Flags) -> Floats:
    """[2, rows]: the chance that a row is the table's, by boosted trees that did not see that half of the sides."""
    scores = []
    for seen in (halves != 0, halves != 1):
        trees = HistGradientBoostingClassifier(max_iter=50, max_leaf_nodes=8, max_bins=63, l2_regularization=1)
        trees.set_params(random_state=0).fit(values[tested[seen]], sides[seen])
        scores.append(expit(trees.decision_function(values) - logit(sides[seen].mean())))  # As for sides of one size.
    return np.array(scores)


def _ranks(values: NDArray[np.floating]) -> Matrix:
    """Each feature's ranks, with mean 0 and length 1. A constant becomes 0."""
    centred = rankdata(values, axis=0) - (len(values) + 1) / 2
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9), np.float32)


def _divisions(sides: Flags, random: np.random.Generator) -> Matrix:
    """[1 + SHUFFLES, rows] of 1 on the table's side, first as it is and then shuffled."""
    divisions = np.tile(sides, (1 + SHUFFLES, 1))
    random.permuted(divisions[1:], axis=1, out=divisions[1:])
    return divisions.astype(np.float32)


def _reaching(statistics: NDArray[np.floating], levels: NDArray[np.floating]) -> Floats:
    """For each level, the share of the divisions' statistics that reach it. Rounding must not break a tie."""
    return np.asarray((len(statistics) - np.searchsorted(np.sort(statistics), levels - 1e-4)) / len(statistics))


def _p_values(statistics: NDArray[np.floating]) -> Floats:
    """The p-value that each division would have if it were the true one, as the first is."""
    return _reaching(statistics, statistics)


def _joint_p_value(tests: list[Floats]) -> float:
    """Joins tests on the same divisions. The smallest p-value counts most, and several small ones add up."""
    return float(_p_values((np.array(tests) ** -0.5).sum(0))[0])


def _share(suspect: Floats, reference: Floats) -> float:
    """The share of the table that cannot be the reference's population, judged below a cut-off in the scores.

    Real rows fall below a cut-off as often as the reference's do, and synthetic ones seldom. The cut-off is the one
    whose estimate is highest after a deduction for its noise.
    """
    cuts = np.quantile(reference, np.linspace(0.1, 1, 19))
    ours, theirs = (np.searchsorted(np.sort(scores), cuts, "right") / len(scores) for scores in (suspect, reference))
    noise = (len(suspect) ** -0.5 + len(reference) ** -0.5) / theirs
    return float(np.clip(1 - (ours / theirs)[np.argmin(ours / theirs + noise)], 0, 1))


def _reasons(telling: list[tuple[str | None, str]], share: float) -> list[str]:
    where: dict[str, str | None] = {}
    for column, words in telling:
        where[words] = where.get(words) or column
    signs = [f"{words} differs{f', most of all in {column!r}' if column else ''}." for words, column in where.items()]
    signs = signs[:REASONS] or ["The columns differ in combination, and no single one stands out."]
    return [f"About {share:.0%} of the rows are unlike the reference's. More may be synthetic, and pass.", *signs]
