"""Pairs a suspect table's columns with the record's: by name, then by distribution, and at last by matched rows."""

import numpy as np
import scipy  # which imports its slow optimiser only when that is used

from ..format.values import normal_name
from .bins import FEW_BINS, Bins, rank_gap, values_of
from .candidates import Candidates
from .links import Pairing
from .suspect import MOST_COLUMNS, Suspect

PROBES = (np.arange(200) + 0.5) / 200  # quantiles at which two columns are compared
SURE, UNLIKE = 0.12, 0.3  # costs up to which two columns are surely the same one, and past which they are not
ALIKE = 0.06  # the mean gap in rank up to which two columns have the same quantiles
OTHER_UNITS, OTHER_LABELS = 0.02, 0.12  # what it costs to suppose that a column was rescaled, or relabelled
RARE_FLAG = 0.04  # flags that are rarer all look alike, and are left for matched rows to pair
CORRELATION_COST, CORRELATION_ROWS = 1.5, 4096
TEMPERATURES, SCALINGS = np.geomspace(0.03, 0.002, 30), 30
FEWEST_MATCHES = 20.0  # from which matched rows can pair columns
EXPLAINED, BETTER = 0.4, 0.1  # the share of a column's variance that pairs it, and the gain that pairs it anew

Target = tuple[str, int | None]  # a recorded column, or one bin of it


def by_name(suspect: Suspect, candidates: Candidates) -> list[Pairing]:
    """Columns that have kept their names, and one-hot columns that are named as in `plan_basic`."""
    names: dict[str, Target] = {}
    for label, flagged in _flags(candidates):
        names[label + normal_name(label_text(candidates, label, flagged))] = label, flagged
    names |= {label: (label, None) for label in candidates.bins}
    found = [Pairing(place, *names[label]) for place, label in enumerate(suspect.cells.labels) if label in names]
    return [each for each in found if each.flagged is None or len(suspect.bins[each.place]) == 2]


def in_same_units(suspect: Suspect, candidates: Candidates, pairings: list[Pairing]) -> list[Pairing]:
    """Those of the pairings whose two columns have much the same quantiles."""
    return [
        each
        for each in pairings
        if each.flagged is not None or rank_gap(suspect.bins[each.place], candidates.bins[each.label]) < ALIKE
    ]


def label_text(candidates: Candidates, label: str, flagged: int) -> str:
    """The value that a bin holds, in its normal spelling."""
    level, texts = candidates.bins[label].low[flagged], candidates.survey.texts
    places = np.flatnonzero(np.asarray(texts["level"]) == level)
    return str(texts["text"][places[0]].as_py().decode(errors="replace")) if len(places) else f"{level:g}"


def by_distribution(suspect: Suspect, candidates: Candidates, known: list[Pairing]) -> list[list[Pairing]]:
    """The known pairings, and others between columns that have the same shape and go with the same columns.

    Gives all that are plausible, and then only the sure ones.
    """
    places, targets = {each.place for each in known}, {(each.label, each.flagged) for each in known}
    labels = {each.label for each in known}
    left = [i for i, bins in enumerate(suspect.bins) if i not in places and _is_telling(bins)][:MOST_COLUMNS]
    right: list[Target] = [(label, None) for label, bins in candidates.bins.items() if label not in labels]
    if any(len(suspect.bins[i]) == 2 for i in left):
        right += [flag for flag in _flags(candidates) if flag not in targets and (flag[0], None) not in targets]
    if not (left and right):
        return [known]

    # The known pairs come last on both sides, and only serve as anchors.
    all_left, all_right = left + [p.place for p in known], right + [(p.label, p.flagged) for p in known]
    theirs = [_bins_of(candidates, target) for target in all_right]
    shapes = _shape_costs([suspect.bins[i] for i in left], theirs[: len(right)])
    near = _correlations(np.stack([_ranks(suspect.bins[i], suspect.values[i, :CORRELATION_ROWS]) for i in all_left]))
    survey = dict(zip(candidates.survey.labels, values_of(candidates.survey)[:, :CORRELATION_ROWS], strict=True))
    values = [
        survey[t] if flagged is None else candidates.bins[t].codes(survey[t]) == flagged for t, flagged in all_right
    ]
    far = _correlations(np.stack([_ranks(bins, each) for bins, each in zip(theirs, values, strict=True)]))
    is_ordered = np.array([not bins.is_text for bins in theirs])

    # Graduated assignment (Gold and Rangarajan, 1996): columns that look alike share their partners at first, and
    # small differences decide between them only as the temperature falls.
    cost, trust = shapes, np.zeros((len(all_left), len(all_right)))
    trust[len(left) :, len(right) :] = np.eye(len(known)) * UNLIKE**2
    for temperature in TEMPERATURES:
        trust[: len(left), : len(right)] = _shared_out(cost, temperature) * (UNLIKE - shapes).clip(min=0) ** 2
        weights = trust * is_ordered / max((trust * is_ordered).sum(), 1e-300)
        a, b = near[: len(left)], far[: len(right)]
        gaps = (a**2 @ weights.sum(1))[:, None] + b**2 @ weights.sum(0) - 2 * a @ weights @ b.T
        cost = shapes + CORRELATION_COST * np.sqrt(gaps.clip(min=0)) * is_ordered[: len(right)]
        cost -= CORRELATION_COST / np.sqrt(suspect.values.shape[1])  # what chance alone would give
    i, j = scipy.optimize.linear_sum_assignment(cost.clip(max=UNLIKE))
    pairs = [(Pairing(left[i], *right[j]), cost[i, j]) for i, j in zip(i, j, strict=True)]
    return [known + [pairing for pairing, its in pairs if its < most] for most in (UNLIKE, SURE)]


def by_matches(
    suspect: Suspect, candidates: Candidates, pairings: list[Pairing], matches: tuple[np.ndarray, ...]
) -> list[Pairing]:
    """The pairings, corrected and added to by matched rows: a suspect's row, a candidate, and the chance of a match."""
    rows, matched, chances = matches
    if chances.sum() < FEWEST_MATCHES:
        return pairings
    labels, codes = list(candidates.bins), candidates.distinct.codes[matched].T
    ranks = np.stack([_ranks(bins, values[rows]) for bins, values in zip(suspect.bins, suspect.values, strict=True)])
    ranks -= np.average(ranks, 1, chances)[:, None]
    explained = np.stack(
        [_explained(ranks, candidates.bins[t], c, chances) for t, c in zip(labels, codes, strict=True)], 1
    )

    present = {each.place: each for each in pairings}
    merit = np.where(explained > EXPLAINED, explained, 0)
    for each in pairings:
        merit[each.place, labels.index(each.label)] = max(0, explained[each.place, labels.index(each.label)]) + BETTER
    # A recorded column gives one suspect column, or any number of one-hot ones.
    is_flag = np.array([len(bins) == 2 for bins in suspect.bins])
    flags = (merit * [bins.is_few for bins in candidates.bins.values()])[is_flag]
    pairs = list(zip(*scipy.optimize.linear_sum_assignment(merit * ~is_flag[:, None], maximize=True), strict=True))
    pairs = [(i, j) for i, j in pairs if not is_flag[i]] + list(
        zip(np.flatnonzero(is_flag), flags.argmax(1), strict=True)
    )

    found = []
    for i, j in pairs:
        if not merit[i, j]:
            continue
        theirs, old = candidates.bins[labels[j]], present.get(i)
        pairing = old if old is not None and old.label == labels[j] else Pairing(int(i), labels[j])
        if explained[i, j] > EXPLAINED and is_flag[i] and (len(theirs) > 2 or theirs.is_text > suspect.bins[i].is_text):
            flagged = np.bincount(codes[j], chances * ranks[i], len(theirs))[: len(theirs)].argmax()
            pairing = Pairing(int(i), labels[j], int(flagged))
        elif explained[i, j] > EXPLAINED and not (theirs.is_text or suspect.bins[i].is_text):
            recorded = np.append(theirs.middle, np.nan)[codes[j]]
            pairing = Pairing(int(i), labels[j], None, _line(suspect.values[i, rows], recorded, chances, pairing.line))
        found.append(pairing)
    return found


def _is_telling(bins: Bins) -> bool:
    return len(bins) > 2 or (len(bins) == 2 and bins.shares.min() >= RARE_FLAG)


def _may_be_codes(bins: Bins) -> bool:
    """Whether a column holds labels, or numbers at even steps, which may stand for labels."""
    if bins.is_text or not bins.is_few or len(bins) < 3:
        return bins.is_text and bins.is_few
    steps = np.diff(bins.low) / np.diff(bins.low).min()
    return bool(steps.sum() < 2 * FEW_BINS and np.allclose(steps, steps.round(), atol=1e-3))


def _flags(candidates: Candidates) -> list[tuple[str, int]]:
    """The labels that a one-hot column could stand for."""
    few = {t: bins for t, bins in candidates.bins.items() if bins.is_few and (bins.is_text or len(bins) <= 12)}
    return [(label, flagged) for label, bins in few.items() for flagged in range(len(bins)) if len(bins) > 1]


def _bins_of(candidates: Candidates, target: Target) -> Bins:
    bins, flagged = candidates.bins[target[0]], target[1]
    if flagged is None:
        return bins
    return Bins(np.arange(2.0), np.arange(2.0), np.array([1 - bins.shares[flagged], bins.shares[flagged]]))


def _shared_out(cost: np.ndarray, temperature: float) -> np.ndarray:
    """A soft assignment, by Sinkhorn's scaling. Any column may stay unpaired, at the cost UNLIKE."""
    affinity, right = np.exp(((UNLIKE - cost) / temperature).clip(-200, 200)), np.ones(cost.shape[1])
    for _ in range(SCALINGS):
        left = 1 / (affinity @ right + 1)
        right = 1 / (left @ affinity + 1)
    shares: np.ndarray = left[:, None] * affinity * right
    return shares


def _shape_costs(left: list[Bins], right: list[Bins]) -> np.ndarray:
    """How unlike two columns are, in the same units, in other units, or under other labels: [left, right]."""
    from scipy.spatial.distance import cdist

    def profiles(side: list[Bins]) -> tuple[np.ndarray, ...]:
        at = [bins.at(PROBES) for bins in side]
        values = np.stack([bins.middle[places] for bins, places in zip(side, at, strict=True)])
        inner = values.clip(values[:, 3:4], values[:, -4:-3])
        inner = np.where(np.ptp(inner, axis=1, keepdims=True) > 0, inner, values)
        standard = (inner - inner.mean(1, keepdims=True)) / inner.std(1, keepdims=True).clip(min=1e-300)
        ties = np.stack([bins.shares[places] for bins, places in zip(side, at, strict=True)])
        common = np.stack([np.sort(np.append(bins.shares, np.zeros(FEW_BINS)))[-FEW_BINS:] for bins in side])
        kinds = np.array([(bins.is_text, _may_be_codes(bins), len(bins) == 2) for bins in side])
        return values, standard, ties, common, *kinds.T

    values, standard, ties, common, is_text, is_coded, is_flag = profiles(left)
    _, their_standard, their_ties, their_common, their_text, their_coded, their_flag = profiles(right)
    rescaled = OTHER_UNITS + (
        cdist(standard, their_standard, "cityblock") + cdist(ties, their_ties, "cityblock")
    ) / len(PROBES)
    rescaled[is_text[:, None] | their_text] = np.inf
    relabelled = OTHER_LABELS + cdist(common, their_common, "cityblock")
    relabelled[~(is_coded[:, None] & their_coded & their_text)] = np.inf

    own_ranks = np.stack([bins.ranks[bins.at(PROBES)] for bins in left])
    same = np.stack([2 * abs(bins.ranks[bins.codes(values)] - own_ranks).mean(1) for bins in right], 1)
    for j, bins in enumerate(right):
        codes, slack = bins.codes(values), 0.0 if bins.is_text else bins.moments[1]
        lowest, highest = (bins.low[codes], bins.high[codes]) if bins.is_few else (bins.low[0], bins.high[-1])
        same[:, j] += (
            (values < lowest - slack * (not bins.is_few)) | (values > highest + slack * (not bins.is_few))
        ).mean(1)
    same[is_text[:, None] != their_text] = np.inf

    cost: np.ndarray = np.minimum(np.minimum(same, rescaled), relabelled)
    # Two flags differ only in their shares, which are compared on a scale on which chance has the same size for all.
    angles, their_angles = (
        np.arcsin(np.sqrt([bins.shares[-1] for bins in side]).clip(max=1)) for side in (left, right)
    )
    numeric_flags = (is_flag & ~is_text)[:, None] & (their_flag & ~their_text)
    return np.where(numeric_flags, OTHER_UNITS + 2 * abs(angles[:, None] - their_angles), cost)


def _ranks(bins: Bins, values: np.ndarray) -> np.ndarray:
    ranks: np.ndarray = np.append(bins.ranks, 0.5)[bins.codes(values.astype(float))]
    return ranks


def _correlations(ranks: np.ndarray) -> np.ndarray:
    centred = ranks - ranks.mean(1, keepdims=True)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-9)
    correlations: np.ndarray = unit @ unit.T - np.eye(len(unit))
    return correlations


def _explained(ranks: np.ndarray, bins: Bins, codes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The share of the variance of each suspect column that a recorded one explains, less what chance would."""
    coarse = bins.classes[codes]
    members = np.equal.outer(coarse, np.unique(coarse)) * chances[:, None]
    between = ((ranks @ members) ** 2 / members.sum(0)).sum(1) / (ranks**2 @ chances).clip(min=1e-9)
    by_chance = min(0.99, 1.5 * members.shape[1] * (chances @ chances) / chances.sum() ** 2)
    return (between - by_chance) / (1 - by_chance)  # type: ignore[no-any-return]


def _line(
    own: np.ndarray, theirs: np.ndarray, chances: np.ndarray, old: tuple[float, float] | None
) -> tuple[float, float] | None:
    """The change of units that fits matched values: none, unless a fitted one is clearly better."""
    usable = (abs(own) < 1e29) & (abs(theirs) < 1e29)
    own, theirs, weights = own[usable], theirs[usable], chances[usable]
    if len(own) < FEWEST_MATCHES or min(np.ptp(own), np.ptp(theirs)) < 1e-29:
        return old
    # The noise is in the suspect's values, so they are the ones to be predicted. Reweighting makes the fit robust.
    for _ in range(8):
        centre, middle = np.average(theirs, weights=weights), np.average(own, weights=weights)
        slope = weights @ ((theirs - centre) * (own - middle)) / (weights @ (theirs - centre) ** 2)
        misses = abs(own - middle - slope * (theirs - centre))
        weights = chances[usable] / (misses + 1e-3 * own.std())
    if not slope or np.quantile(abs(own - theirs), 0.6) <= 1.5 * np.quantile(misses, 0.6) + 1e-9 * own.std():
        return 1.0, 0.0
    return float(1 / slope), float(centre - middle / slope)
