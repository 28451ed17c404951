"""The audit of a model of single rows: its edits and statistics, and what is made of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ..detection.result import Detection
from ..screening import screen
from .deck import Deal, Deck
from .edits import ALL_EDITS, PRINTING, Editor, describe
from .error_ratio import against_candidates
from .fidelity import TEST_SHARE, classifier_auc, spread
from .release import measure_release, with_pooled_runs
from .results import Audit, Estimate, Fidelity, Screened, Survival, Tally
from .trials import MIN_TRIALS, Edit, Tester, is_lost, run_trials

PLAIN_PER_ROW = 2  # A deal has this many plain rows for each marked one.
TABLE_ROWS = 1000  # The tables that are edited have this many rows.
SIZES = (25, 35, 50, 70, 100, 150, 200, 300, 500, 700)  # These are the smaller tables tried. Larger ones double.
MAX_TRIALS = 20
TRIAL_COLUMNS = 600  # A wide model gets fewer trials, so that they have about this many columns in all.
UNEVEN_EDITS = ("columns", "columns refilled", "filter + jitter + columns")
SPLITS = 8  # Each comparison with plain rows rests on this many deals. Fewer would widen its interval.
CLASSIFIER_COLUMNS = 256  # The classifier sees this many, evenly spread over a wider table.
UPPER = 0.995  # This is the upper end of a 99% interval.


def audit_rows(
    deck: Deck,
    test: Tester,
    model: str,
    rows: int,
    release: int,
    recipient: str | int | None,
    left_out: tuple[str, ...],
    write: Callable[..., None] | None,
) -> Audit:
    """`rows` and `release` are cut down to what the deck allows. `write` writes the report, if there is to be one."""
    table, ratio = deck.drawn.unwrap(), deck.config.method.candidates
    rows = min(rows, int(len(table) / (ratio + PLAIN_PER_ROW)))
    trials = min(MAX_TRIALS, max(MIN_TRIALS, TRIAL_COLUMNS // table.shape[1]))
    deals = [deck.deal(min(TABLE_ROWS, rows)) for _ in range(trials)]
    distortion, large = measure_release(deck, min(release, int(len(table) / ratio)), test)
    if large.refused and len(deck.refusals) == trials:
        raise deck.refusals[0]

    full_deals = [deck.deal(rows) for _ in range(SPLITS)]
    errors = run_trials(full_deals, {}, [_squared_error_ratios], test).figures
    sizes = tuple(_sizes(deck, deals, rows, test))
    survival = run_trials(deals, _edits(table.shape[1], deck.random), [], test).survival
    screened = run_trials(deals[:SPLITS], {}, [_screening], test).figures
    marked, plain = full_deals[-1].marked.unwrap(), full_deals[-1].unmarked.unwrap()
    result = Audit(
        model=model,
        method=repr(deck.config.method),
        key_fingerprint=deck.key.fingerprint,
        alpha=float(test.detector.alpha),
        recipient=recipient,
        rows=rows,
        rows_drawn=len(table),
        columns=tuple(table.columns),
        columns_left_out=left_out,
        trials=trials,
        refusals=len(deck.refusals),
        distortion=with_pooled_runs(distortion, deck),
        release=large,
        fidelity=Fidelity(
            marginal_error=_error_ratio(errors, "1-way tables"),
            pair_error=_error_ratio(errors, "2-way tables") if table.shape[1] > 1 else None,
            classifier_auc=_classifier(marked, plain, deck.random),
        ),
        rows_needed=sizes[-1].rows if sizes[-1].reliable else None,
        sizes=sizes,
        survival=survival,
        printing=_printing(survival),
        unmarked=test.false_alarms(deals[:SPLITS]),
        screening=_screened(screened),
    )
    if write:
        from . import plots

        write(
            "audit.html",
            audit=result,
            sizes_plot=plots.by_size(sizes),
            edits_plot=plots.by_edit(survival.values()),
            column_plots=plots.columns(marked, plain),
        )
    return result


def _edits(columns: int, random: np.random.Generator) -> dict[str, Edit]:
    def apply(name: str, deal: Deal) -> pd.DataFrame | None:
        marked = deal.marked.unwrap()
        edited = ALL_EDITS[name][1](marked, Editor(deal.plain.unwrap(), marked.columns[-1], random))
        return None if name != "none" and edited.equals(marked) else edited

    return {name: Edit(describe(name, columns), partial(apply, name), name in UNEVEN_EDITS) for name in ALL_EDITS}


def _squared_error_ratios(deal: Deal) -> dict[str, float]:
    return against_candidates(deal.candidates.unwrap(), [deal.kept])[0].families


def _screening(deal: Deal) -> dict[str, float]:
    tables = {"marked": deal.marked, "plain": deal.unmarked}
    chances = {name: screen(table.unwrap()).probability for name, table in tables.items()}
    return {name: math.nan if chance is None else chance for name, chance in chances.items()}


def _error_ratio(squares: pd.DataFrame, family: str) -> Estimate:
    """A family in which nothing varies has no error, with the mark or without."""
    if family not in squares or squares[family].count() < 2:
        return Estimate(1.0, 1.0, 1.0)
    return _mean(squares[family].dropna().to_numpy(), lambda square: math.sqrt(max(0.0, square)))


def _classifier(marked: pd.DataFrame, plain: pd.DataFrame, random: np.random.Generator) -> Estimate:
    shown = spread(marked.shape[1], CLASSIFIER_COLUMNS)
    auc = classifier_auc(marked.iloc[:, shown], plain.iloc[:, shown], int(random.integers(2**31)))
    margin = float(ndtri(UPPER)) / math.sqrt(6 * TEST_SHARE * len(marked))  # the Mann-Whitney error of chance
    return Estimate(auc, max(0.0, auc - margin), min(1.0, auc + margin))


def _screened(chances: pd.DataFrame) -> Screened | None:
    if chances.isna().any(axis=None):
        return None
    marked, plain = chances["marked"].to_numpy(), chances["plain"].to_numpy()
    return Screened(float(marked.mean()), float(plain.mean()), _mean(marked - plain))


def _mean(values: np.ndarray, scale: Callable[[float], float] = float) -> Estimate:
    margin = stdtrit(len(values) - 1, UPPER) * values.std(ddof=1) / math.sqrt(len(values))
    return Estimate(*(scale(values.mean() + side * margin) for side in (0, -1, 1)))


def _sizes(deck: Deck, deals: Sequence[Deal], rows: int, test: Tester) -> Iterator[Tally]:
    """Tests of ever larger tables, up to the first size at which the mark is reliably found."""
    dealt = len(deals[0].kept)
    larger = [dealt << doublings for doublings in range((rows // dealt).bit_length())]
    for size in sorted({*(size for size in SIZES if size < dealt), *larger, rows}):
        results: list[Detection] = []
        for deal in deals:
            results.append(test((deal if size <= dealt else deck.deal(size)).marked.unwrap().head(size)))
            if is_lost(results, len(deals)):
                break
        yield (tally := Tally.of(size, results))
        if tally.reliable:
            return


def _printing(survival: dict[str, Survival]) -> dict[str, float]:
    """The share of z that each way of printing leaves. It is empty if there is no mark to lose."""
    unedited = survival["none"].key_only
    if not (unedited and unedited.rate and fmean(unedited.z) > 0):
        return {}
    printed = {name: survival[name].key_only or unedited for name in PRINTING}
    return {name: max(0.0, fmean(tally.z) / fmean(unedited.z)) for name, tally in printed.items()}
