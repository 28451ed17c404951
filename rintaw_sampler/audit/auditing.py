"""Measures the mark on a user's own model."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit
from tqdm import tqdm

from ..detection.detect import detect
from ..detection.detector import DEFAULT_ALPHA, Detector
from ..detection.result import Detection
from ..errors import InputError, refusing_key_text
from ..key import Key
from ..marking.config import MarkConfig
from ..marking.run import MIN_DETECTABLE as FEWEST_ENTITIES
from ..methods.method import Method
from ..sampling.candidates import config_for
from ..sampling.registry import adapter_for
from ..sampling.sampler import WatermarkedSampler
from ..screening import screen
from ..support.arguments import ColumnNames, whole_number
from ..support.devices import Device
from ..tables.entities import Relationships
from .deck import FEWEST_ROWS, Deck
from .edits import ALL_EDITS, PRINTING, Editor, describe
from .entities import MOST_ENTITIES, EntityAudit, audit_entities
from .fidelity import TEST_SHARE, classifier_auc, error_ratios, spread
from .pages import report_file
from .release import measure_release
from .results import RELIABLE, Audit, Estimate, Fidelity, Screened, Survival, Tally

RELEASE_PER_ROW = 10  # the release is so many times `rows`, unless it is given
TABLE_ROWS = 1000  # of each table that is edited
SIZES = (25, 35, 50, 70, 100, 150, 200, 300, 500, 700)  # of smaller tables; larger ones double
# Tables of each kind. A wide model gets fewer, so that they have about TRIAL_COLUMNS columns in all.
MOST_TRIALS, FEWEST_TRIALS, TRIAL_COLUMNS = 20, 5, 600
# An edit's trials end early if too many miss, or if the first few all have p-values this far below alpha, ...
CLEAR = 1e-8
UNEVEN = ("columns", "columns refilled", "filter + jitter + columns")  # ... unless it hits columns by chance
SPLITS = 8  # deals behind each comparison with plain rows; fewer would widen their intervals
FIDELITY_COLUMNS = 256  # fidelity is measured on this many, evenly spread over a wider table
UPPER = 0.995  # the upper end of a 99% interval

Test = Callable[..., Detection]
Deal = tuple[pd.DataFrame, pd.DataFrame]


@refusing_key_text
def audit(
    model: object,
    key: Key,
    *,
    rows: int = 5000,
    release: int | None = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
    ignore: ColumnNames = (),
    entity: ColumnNames = None,
    relationships: Relationships = None,
    recipient: str | int | None = None,
    seed: int | None = None,
    report: str | os.PathLike[str] | None = None,
) -> Audit | EntityAudit:
    """Measures what the mark costs on a model's rows, how many rows it needs, and which edits it survives.

    Args:
        rows: how many marked rows to measure fidelity on.
        release: how many rows you mean to release, since distortion and the mark's strength depend on it. It is ten
            times `rows` unless given. The model is asked once for its candidates, or `candidates` + 2 times `rows`.
        alpha: the threshold of every test.
        report: the path of an HTML page to write.

    The other arguments are those of `WatermarkedSampler`. Tables that a sampler would refuse are counted and measured
    all the same. TooLittleVariety is raised only if the release and every table of the edits' size are refused.

    A model of sequences or related tables gets an `EntityAudit`. There `release` counts entities, and unless it is
    given it is `rows`, up to 1,000.
    """
    Detector(key, alpha=alpha, method=method)  # checks them
    rows = whole_number(rows, "rows", least=FEWEST_ROWS)
    random = np.random.default_rng(None if seed is None else whole_number(seed, "seed"))
    if isinstance(getattr(model, "__self__", model), WatermarkedSampler):
        raise InputError("An audit needs unmarked rows. Give it the model itself, as in audit(model, key).")
    adapter = adapter_for(model)
    if (schema := config_for(adapter, MarkConfig.of(entity=entity, relationships=relationships)).schema) is not None:
        count = min(rows, MOST_ENTITIES) if release is None else whole_number(release, "release", least=FEWEST_ENTITIES)
        options: dict[str, Any] = {"method": method, "device": device, "ignore": ignore, "recipient": recipient}
        with nullcontext() if report is None else report_file(report) as write:
            of_entities = audit_entities(adapter, schema, key, count, alpha, random, **options)
            if write:
                write("entities.html", audit=of_entities)
        return of_entities
    release = RELEASE_PER_ROW * rows if release is None else whole_number(release, "release", least=FEWEST_ROWS)
    recipients = None if recipient is None else [recipient]
    look = partial(detect, key=key, recipients=recipients, alpha=alpha, method=method, device=device)

    def test(table: pd.DataFrame, reference: pd.DataFrame | None = None) -> Detection:
        result = look(table, reference=reference)
        return result if recipients is None else replace(result, detected=bool(result.recipients))

    with nullcontext() if report is None else report_file(report) as write:
        deck = Deck(model, key, rows, release, random, method=method, device=device, ignore=ignore, recipient=recipient)
        trials = min(MOST_TRIALS, max(FEWEST_TRIALS, TRIAL_COLUMNS // deck.table.shape[1]))
        size = min(TABLE_ROWS, deck.rows)
        deals = [deck.deal(size) for _ in range(trials)]
        distortion, large = measure_release(deck, test)
        if large.refused and len(deck.refusals) == trials:
            raise deck.refusals[0]
        fidelity, (marked, plain) = _fidelity(deck)
        sizes = tuple(_sizes(deck, deals, test))
        edits = tqdm(ALL_EDITS, "Auditing", unit=" edits", leave=False, disable=None)  # None: only in a terminal
        survival = {name: _survival(name, deck, deals, test) for name in edits}
        result = Audit(
            model=deck.name,
            method=repr(deck.method),
            key_fingerprint=key.fingerprint,
            alpha=float(alpha),
            recipient=recipient,
            rows=deck.rows,
            rows_drawn=len(deck.table),
            columns=tuple(deck.table.columns),
            columns_left_out=deck.left_out,
            trials=trials,
            refusals=len(deck.refusals),
            distortion=distortion,
            release=large,
            fidelity=fidelity,
            rows_needed=sizes[-1].rows if sizes[-1].reliable else None,
            sizes=sizes,
            survival=survival,
            printing=_printing(survival),
            unmarked=Tally.of(size, (look(rest.head(size)) for _, rest in deals[:SPLITS])),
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


def _fidelity(deck: Deck) -> tuple[Fidelity, Deal]:
    """Fidelity, and the marked and plain rows of the last deal."""
    shown = spread(deck.table.shape[1], FIDELITY_COLUMNS)
    ratios = []
    for _ in range(SPLITS):
        marked, rest = (table.iloc[:, shown] for table in deck.deal(deck.rows))
        plain, held_out = rest.iloc[: len(marked)], rest.iloc[len(marked) :]
        ratios.append(error_ratios(marked, plain, held_out))
    # A ratio and its inverse are equally likely if the mark costs nothing, so the mean is taken of logarithms.
    marginal, pair = (_mean(logs, math.exp) for logs in np.log(np.clip(ratios, 1e-3, None)).T)
    auc = classifier_auc(marked, plain, int(deck.random.integers(2**31)))
    margin = float(ndtri(UPPER)) / math.sqrt(6 * TEST_SHARE * len(marked))  # the Mann-Whitney error of chance
    classifier = Estimate(auc, max(0.0, auc - margin), min(1.0, auc + margin))
    return Fidelity(marginal, pair if len(shown) > 1 else None, classifier), (marked, plain)


def _mean(values: np.ndarray, scale: Callable[[float], float] = float) -> Estimate:
    margin = stdtrit(len(values) - 1, UPPER) * values.std(ddof=1) / math.sqrt(len(values))
    return Estimate(*(scale(values.mean() + side * margin) for side in (0, -1, 1)))


def _sizes(deck: Deck, deals: Sequence[Deal], test: Test) -> Iterator[Tally]:
    """Tests of ever larger tables, up to the first size at which the mark is reliably found."""
    dealt = len(deals[0][0])
    larger = [dealt << doublings for doublings in range((deck.rows // dealt).bit_length())]
    for size in sorted({*(size for size in SIZES if size < dealt), *larger, deck.rows}):
        results: list[Detection] = []
        for marked, _ in deals:
            results.append(test(marked.head(size) if size <= dealt else deck.deal(size)[0]))
            if _is_lost(results, len(deals)):
                break
        yield (tally := Tally.of(size, results))
        if tally.reliable:
            return


def _is_lost(results: Sequence[Detection], trials: int) -> bool:
    """Whether so many have missed that the trials still to come cannot make the mark reliable."""
    return (trials - sum(not result for result in results)) / trials < RELIABLE


def _survival(name: str, deck: Deck, deals: Sequence[Deal], test: Test) -> Survival:
    description = describe(name, deck.table.shape[1])

    def edited(marked: pd.DataFrame, rest: pd.DataFrame) -> pd.DataFrame:
        return ALL_EDITS[name][1](marked, Editor(rest, marked.columns[-1], deck.random))

    def tally(with_reference: bool) -> Tally:
        results: list[Detection] = []
        for marked, rest in deals:
            results.append(test(edited(marked, rest), reference=rest if with_reference else None))
            is_clear = name not in UNEVEN and all(r and r.p_value <= CLEAR * r.alpha for r in results)
            if len(results) >= FEWEST_TRIALS and (is_clear or _is_lost(results, len(deals))):
                break
        return Tally.of(len(marked), results)

    if name != "none" and all(edited(marked, rest).equals(marked) for marked, rest in deals):
        return Survival(description, None, None)
    key_only = tally(False)
    return Survival(description, key_only, None if key_only.reliable else tally(True))


def _printing(survival: dict[str, Survival]) -> dict[str, float]:
    """The share of z that each way of printing leaves. It is empty if there is no mark to lose."""
    unedited = survival["none"].key_only
    if not (unedited and unedited.rate and fmean(unedited.z) > 0):
        return {}
    printed = {name: survival[name].key_only or unedited for name in PRINTING}
    return {name: max(0.0, fmean(tally.z) / fmean(unedited.z)) for name, tally in printed.items()}


def _screened(deals: Sequence[Deal]) -> Screened | None:
    tables = [(marked, rest.head(len(marked))) for marked, rest in deals]
    chances = np.array([[screen(table).probability for table in pair] for pair in tables], float)
    if np.isnan(chances).any():
        return None
    marked, plain = chances.T
    return Screened(float(marked.mean()), float(plain.mean()), _mean(marked - plain))
