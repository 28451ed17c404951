"""Measures the mark on a user's own model."""

import math
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit
from tqdm import tqdm

from ..detection.detect import detect
from ..detection.detector import DEFAULT_ALPHA, Detector
from ..detection.result import Detection
from ..key import Key
from ..methods.method import Method
from ..screening import screen
from ..support.arguments import whole_number
from ..support.devices import Device
from .edits import EDITS, Editor, describe
from .fidelity import TEST_SHARE, classifier_auc, error_ratios, spread
from .pages import report_file
from .pool import FEWEST_ROWS, Pool
from .results import RELIABLE, Audit, Estimate, Fidelity, Screened, Survival, Tally

TABLE_ROWS = 1000  # of each table that is edited
SIZES = (25, 35, 50, 70, 100, 150, 200, 300, 500, 700)  # of smaller tables; larger ones double
# Tables of each kind. A wide model gets fewer, so that they have about TRIAL_COLUMNS columns in all.
MOST_TRIALS, FEWEST_TRIALS, TRIAL_COLUMNS = 20, 5, 600
# An edit's trials end early if the first few all miss, or all have p-values this far below alpha, ...
CLEAR = 1e-8
UNEVEN = ("columns", "columns refilled")  # ... unless its harm depends on which columns it happens to hit
SPLITS = 8  # deals behind each comparison with plain rows; fewer would widen their intervals
FIDELITY_COLUMNS = 256  # fidelity is measured on this many, evenly spread over a wider table
UPPER = 0.995  # the upper end of a 99% interval

Test = Callable[..., Detection]
Deal = tuple[pd.DataFrame, pd.DataFrame]


def audit(
    model: object,
    key: Key,
    *,
    rows: int = 5000,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
    ignore: Iterable[Hashable] | Hashable = (),
    seed: int | None = None,
    report: str | os.PathLike[str] | None = None,
) -> Audit:
    """Measures what the mark costs on a model's rows, how many rows it needs, and which edits it survives.

    Args:
        rows: how many marked rows to measure fidelity on. The model is asked once for `candidates` + 2 times as many.
        alpha: the threshold of every test.
        report: the path of an HTML page to write.

    The other arguments are those of `WatermarkedSampler`.
    """
    Detector(key, alpha=alpha, method=method)  # checks them
    rows = whole_number(rows, "rows", least=FEWEST_ROWS)
    random = np.random.default_rng(None if seed is None else whole_number(seed, "seed"))
    test = partial(detect, key=key, alpha=alpha, method=method, device=device)

    with nullcontext() if report is None else report_file(report) as write:
        pool = Pool(model, key, rows, random, method=method, device=device, ignore=ignore)
        trials = min(MOST_TRIALS, max(FEWEST_TRIALS, TRIAL_COLUMNS // pool.table.shape[1]))
        size = min(TABLE_ROWS, pool.rows)
        deals = [pool.deal(size) for _ in range(trials)]
        fidelity, (marked, plain) = _fidelity(pool)
        sizes = tuple(_sizes(pool, deals, test))
        edits = tqdm(EDITS, "Auditing", unit=" edits", leave=False, disable=None)  # None: only in a terminal
        result = Audit(
            model=pool.name,
            method=repr(pool.method),
            key_fingerprint=key.fingerprint,
            alpha=float(alpha),
            rows=pool.rows,
            rows_drawn=len(pool.table),
            columns=tuple(pool.table.columns),
            columns_left_out=pool.left_out,
            trials=trials,
            refusals=pool.refusals,
            fidelity=fidelity,
            rows_needed=sizes[-1].rows if sizes[-1].reliable else None,
            sizes=sizes,
            survival={name: _survival(name, pool, deals, test) for name in edits},
            unmarked=Tally.of(size, (test(rest.head(size)) for _, rest in deals[:SPLITS])),
            screening=_screened(deals[:SPLITS]),
        )
        if write:
            from . import plots

            write(
                "audit.html",
                audit=result,
                sizes_plot=plots.by_size(sizes),
                edits_plot=plots.by_edit(result.survival.values()),
                column_plots=plots.columns(marked, plain),
            )
    return result


def _fidelity(pool: Pool) -> tuple[Fidelity, Deal]:
    """Fidelity, and the marked and plain rows of the last deal."""
    shown = spread(pool.table.shape[1], FIDELITY_COLUMNS)
    ratios = []
    for _ in range(SPLITS):
        marked, rest = (table.iloc[:, shown] for table in pool.deal(pool.rows))
        plain, held_out = rest.iloc[: len(marked)], rest.iloc[len(marked) :]
        ratios.append(error_ratios(marked, plain, held_out))
    # A ratio and its inverse are equally likely if the mark costs nothing, so the mean is taken of logarithms.
    marginal, pair = (_mean(logs, math.exp) for logs in np.log(np.clip(ratios, 1e-3, None)).T)
    auc = classifier_auc(marked, plain, int(pool.random.integers(2**31)))
    margin = float(ndtri(UPPER)) / math.sqrt(6 * TEST_SHARE * len(marked))  # the Mann-Whitney error of chance
    classifier = Estimate(auc, max(0.0, auc - margin), min(1.0, auc + margin))
    return Fidelity(marginal, pair if len(shown) > 1 else None, classifier), (marked, plain)


def _mean(values: np.ndarray, scale: Callable[[float], float] = float) -> Estimate:
    margin = stdtrit(len(values) - 1, UPPER) * values.std(ddof=1) / math.sqrt(len(values))
    return Estimate(*(scale(values.mean() + side * margin) for side in (0, -1, 1)))


def _sizes(pool: Pool, deals: Sequence[Deal], test: Test) -> Iterator[Tally]:
    """Tests of ever larger tables, up to the first size at which the mark is reliably found."""
    dealt = len(deals[0][0])
    larger = [dealt << doublings for doublings in range((pool.rows // dealt).bit_length())]
    for size in sorted({*(size for size in SIZES if size < dealt), *larger, pool.rows}):
        results: list[Detection] = []
        for marked, _ in deals:
            results.append(test(marked.head(size) if size <= dealt else pool.deal(size)[0]))
            if (len(deals) - sum(not result for result in results)) / len(deals) < RELIABLE:
                break
        yield (tally := Tally.of(size, results))
        if tally.reliable:
            return


def _survival(name: str, pool: Pool, deals: Sequence[Deal], test: Test) -> Survival:
    description = describe(name, pool.table.shape[1])

    def edited(marked: pd.DataFrame, rest: pd.DataFrame) -> pd.DataFrame:
        return EDITS[name][1](marked, Editor(rest, marked.columns[-1], pool.random))

    def tally(with_reference: bool) -> Tally:
        results: list[Detection] = []
        for marked, rest in deals:
            results.append(test(edited(marked, rest), reference=rest if with_reference else None))
            clear = not any(results) or all(result.p_value <= CLEAR * result.alpha for result in results)
            if clear and len(results) == FEWEST_TRIALS and name not in UNEVEN:
                break
        return Tally.of(len(marked), results)

    if name != "none" and all(edited(marked, rest).equals(marked) for marked, rest in deals):
        return Survival(description, None, None)
    key_only = tally(False)
    return Survival(description, key_only, None if key_only.reliable else tally(True))


def _screened(deals: Sequence[Deal]) -> Screened | None:
    tables = [(marked, rest.head(len(marked))) for marked, rest in deals]
    chances = np.array([[screen(table).probability for table in pair] for pair in tables], float)
    if np.isnan(chances).any():
        return None
    marked, plain = chances.T
    return Screened(float(marked.mean()), float(plain.mean()), _mean(marked - plain))
