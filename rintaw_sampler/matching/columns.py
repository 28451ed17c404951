"""Pairs a suspect table's columns with the record's: by name, then by distribution, and at last by matched rows."""

from dataclasses import replace

import numpy as np
import scipy  # which imports its slow submodules only when they are used

from ..format.values import normal_name
from .assignment import MAX_COST, distribution_costs, graduated_assignment
from .bins import Bins, values_of
from .candidates import Candidates
from .joins import named_pairs
from .links import Pairing
from .suspect import Suspect
from .units import initial_line, refitted_line, stated_line

# At most this many suspect columns are paired by distribution, which takes time in proportion to their square.
MAX_UNNAMED_COLUMNS = 1024
# Correlations are estimated from this many rows. More are slower, and their error is already far below MAX_COST.
CORRELATION_ROWS = 4096
# What a column explains counts only at this p-value. Few matched rows would otherwise pair columns by chance.
MAX_P_VALUE = 1e-3
# Matched rows pair two columns if one explains this share of the other's variance. Lower also pairs mere correlates.
MIN_EXPLAINED = 0.4
# A new partner must explain this much more than the present one, so that near copies of a column do not swap about.
MIN_EXPLAINED_GAIN = 0.1

Target = tuple[str, int | None]  # a recorded column, or one bin of it


def by_name(suspect: Suspect, candidates: Candidates) -> list[Pairing]:
    """Columns that the user has paired, that have kept their names, or that are one-hot and named as `plan_basic`."""
    names: dict[str, Target] = {}
    for label, flagged in _flags(candidates):
        names[label + normal_name(label_text(candidates, label, flagged))] = label, flagged
    pairs = named_pairs(suspect.cells, candidates, suspect.stated)
    names |= {own: (theirs, None) for own, theirs in pairs.items() if theirs in candidates.bins}
    named = [(place, names[label]) for place, label in enumerate(suspect.cells.labels) if label in names]
    pairings = [_pairing(suspect, candidates, place, target) for place, target in named]
    return [each for each in pairings if each.flagged is None or len(suspect.bins[each.place]) == 2]


def by_position(suspect: Suspect, candidates: Candidates) -> list[Pairing]:
    """Each column with the recorded one in its place, if the tables are equally wide."""
    scored = [label for label in candidates.names if label in candidates.facts.labels]
    columns = suspect.cells.columns
    labels = list(candidates.names) if len(columns) == len(candidates.names) else scored
    if len(columns) != len(labels):
        return []
    places = sorted(range(len(columns)), key=lambda i: columns[i].place)
    pairs = [(i, label) for i, label in zip(places, labels, strict=True) if label in candidates.bins]
    return [_pairing(suspect, candidates, i, (label, None)) for i, label in pairs]


def label_text(candidates: Candidates, label: str, flagged: int) -> str:
    """The value that a bin holds, in its normal spelling."""
    level, texts = candidates.bins[label].low[flagged], candidates.survey.texts
    places = np.flatnonzero(np.asarray(texts["level"]) == level)
    return str(texts["text"][places[0]].as_py().decode(errors="replace")) if len(places) else f"{level:g}"


def by_distribution(
    suspect: Suspect, candidates: Candidates, known: list[Pairing], max_cost: float = MAX_COST
) -> list[Pairing]:
    """The known pairings, and others between columns that have the same shape and go with the same columns."""
    known_places = [each.place for each in known]
    known_targets = [(each.label, each.flagged) for each in known]
    known_labels = {each.label for each in known}
    places = [i for i, bins in enumerate(suspect.bins) if i not in known_places and len(bins) > 1]
    places = places[:MAX_UNNAMED_COLUMNS]
    targets: list[Target] = [(label, None) for label in candidates.bins if label not in known_labels]
    if any(len(suspect.bins[i]) == 2 for i in places):
        # A column of two numbers is itself the flag for its higher one.
        binary = [label for label, bins in candidates.bins.items() if len(bins) == 2 and not bins.is_text]
        taken: set[Target] = {*known_targets, *((label, 1) for label in binary)}
        targets += [flag for flag in _flags(candidates) if flag not in taken and (flag[0], None) not in taken]
    if not (places and targets):
        return known

    survey = dict(zip(candidates.survey.labels, values_of(candidates.survey)[:, :CORRELATION_ROWS], strict=True))
    theirs = [_recorded(candidates.bins[label], survey[label], flagged) for label, flagged in targets + known_targets]
    pairs = graduated_assignment(
        distribution_costs([suspect.bins[i] for i in places], [bins for bins, _ in theirs[: len(targets)]]),
        np.stack([_ranks(suspect.bins[i], suspect.values[i, :CORRELATION_ROWS]) for i in places + known_places]),
        np.stack([_ranks(bins, values) for bins, values in theirs]),
        np.array([not bins.is_text for bins, _ in theirs]),
    )
    return known + [_pairing(suspect, candidates, places[i], targets[j]) for i, j, cost in pairs if cost < max_cost]


def by_matches(
    suspect: Suspect, candidates: Candidates, pairings: list[Pairing], rows: np.ndarray, sources: np.ndarray
) -> list[Pairing]:
    """The pairings, corrected and added to by some suspect rows and the distinct candidates that they match."""
    labels, values, codes = list(candidates.bins), suspect.values[:, rows], candidates.distinct.codes[sources].T
    ranks = np.stack([_ranks(bins, its) for bins, its in zip(suspect.bins, values, strict=True)])
    ranks -= ranks.mean(1, keepdims=True)
    groups = [candidates.bins[label].coarsened(its) for label, its in zip(labels, codes, strict=True)]
    explained = np.stack([_explained_variance(ranks, its) for its in groups], 1)

    present = {(each.place, labels.index(each.label)): each for each in pairings}
    gains = np.where(explained > MIN_EXPLAINED, explained, 0)
    for pair in present:
        gains[pair] = explained[pair] + MIN_EXPLAINED_GAIN

    revised = []
    for i, j in _best_pairs(suspect, candidates, gains):
        own, theirs = suspect.bins[i], candidates.bins[labels[j]]
        pairing = present.get((i, j)) or _pairing(suspect, candidates, i, (labels[j], None))
        is_explained = explained[i, j] > MIN_EXPLAINED
        may_be_flag = len(own) == 2 and (theirs.is_text or not pairing.is_stated)  # It may also be a threshold.
        if is_explained and may_be_flag and (len(theirs) > 2 or (theirs.is_text and not own.is_text)):
            flagged = np.bincount(codes[j], ranks[i], len(theirs))[: len(theirs)].argmax()
            pairing = Pairing(i, labels[j], int(flagged))
        elif is_explained and pairing.flagged is None and not (theirs.is_text or own.is_text):
            recorded = np.append(theirs.middle, np.nan)[codes[j]]
            pairing = replace(pairing, line=refitted_line(pairing.line, values[i], recorded))
        revised.append(pairing)
    return revised


def _pairing(suspect: Suspect, candidates: Candidates, place: int, target: Target) -> Pairing:
    label, flagged = target
    if flagged is not None:
        return Pairing(place, label, flagged)
    own, theirs = suspect.bins[place], candidates.bins[label]
    is_stated = suspect.stated.get(suspect.cells.labels[place]) == label
    if own.is_discrete and theirs.is_discrete and theirs.is_text and not own.is_text:
        return Pairing(place, label, is_stated=is_stated, alphabetical=candidates.alphabetical(label))
    line = (stated_line if is_stated else initial_line)(own, theirs)
    return Pairing(place, label, line=line, is_stated=is_stated)


def _flags(candidates: Candidates) -> list[tuple[str, int]]:
    """The labels that a one-hot column could stand for."""
    categorical = {label: bins for label, bins in candidates.bins.items() if bins.is_categorical and len(bins) > 1}
    return [(label, flagged) for label, bins in categorical.items() for flagged in range(len(bins))]


def _recorded(bins: Bins, values: np.ndarray, flagged: int | None) -> tuple[Bins, np.ndarray]:
    """The bins and values of a recorded column, or of the one-hot column for one of its bins."""
    if flagged is None:
        return bins, values
    levels, share = np.arange(2.0), bins.shares[flagged]
    return Bins(levels, levels, np.array([1 - share, share])), (bins.codes(values) == flagged).astype(float)


def _ranks(bins: Bins, values: np.ndarray) -> np.ndarray:
    """Each value's midrank. A missing cell takes the median's."""
    ranks: np.ndarray = np.append(bins.ranks, 0.5)[bins.codes(values)]
    return ranks


def _explained_variance(centred: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each column's adjusted R² in an analysis of variance by these groups, or 0 if the F-test fails: [columns]."""
    members = np.equal.outer(groups, np.unique(groups)).astype(float)
    rows, count = members.shape
    if not 1 < count < rows:
        return np.zeros(len(centred))
    between = ((centred @ members) ** 2 / members.sum(0)).sum(1)
    total = (centred**2).sum(1).clip(min=np.finfo(np.float32).eps)
    unexplained = (1 - between / total).clip(0, 1)
    p_values = scipy.special.betainc((rows - count) / 2, (count - 1) / 2, unexplained)
    return np.asarray(np.where(p_values < MAX_P_VALUE, 1 - unexplained * (rows - 1) / (rows - count), 0))


def _best_pairs(suspect: Suspect, candidates: Candidates, gains: np.ndarray) -> list[tuple[int, int]]:
    """The pairs with the most gain. A recorded column gives one suspect column, or any number of one-hot ones."""
    is_flag = np.array([len(bins) == 2 for bins in suspect.bins])
    is_flag &= [label not in suspect.stated for label in suspect.cells.labels]
    is_discrete = np.array([bins.is_discrete for bins in candidates.bins.values()])
    assigned = scipy.optimize.linear_sum_assignment(gains * ~is_flag[:, None], maximize=True)
    pairs = [(i, j) for i, j in zip(*assigned, strict=True) if not is_flag[i]]
    pairs += [(i, (gains[i] * is_discrete).argmax()) for i in np.flatnonzero(is_flag)]
    return [(int(i), int(j)) for i, j in pairs if gains[i, j]]
