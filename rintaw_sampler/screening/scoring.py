"""Screens a table: deals its rows into blocks, scores each block, and says why."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from torch import Tensor

from .features import FAMILIES, FEATURES, deal, describe
from .grid import MIN_COLUMNS, MIN_ROWS, Floats, Grid, Ints, to_grid
from .model import Screener
from .networks import STATISTICS, summarise
from .result import ALPHA, Screening, Verdict, cannot_tell

# A few rows repeated many times say no more than a few rows.
MIN_DISTINCT = 50
REASONS = 3
# A family of features is given as a reason if it moves the log odds by this much.
NOTABLE = 0.2
PATH_STEPS = 16
# Describing a block holds the interpreter's lock about half of the time, so more threads gain nothing.
THREADS = 2

Result = TypeVar("Result")

_NO_SIGN = "This clears no table: good generators leave no sign. Real rows of the same kind, as a reference, find more."


@torch.inference_mode(False)  # The reasons need gradients, whatever mode the caller is in.
@torch.enable_grad()
def score(table: pd.DataFrame, screener: Screener) -> Screening:
    grid = to_grid(table)
    identities = grid.identities()
    if lack := _lack(grid, len(np.unique(identities))):
        return cannot_tell(lack, grid.rows, len(grid.names))
    row_scores, standardised = score_blocks(screener, grid, identities)
    log_odds = screener.log_odds(standardised).detach().mean().item()
    p_value = screener.p_value(log_odds)
    verdict: Verdict = "no sign found" if log_odds <= 0 else "likely synthetic" if p_value <= ALPHA else "unclear"
    reasons = _reasons(screener, standardised.mean(0), grid.names) if log_odds > 0 else (_NO_SIGN,)
    return Screening(float(expit(log_odds)), verdict, row_scores, reasons, grid.rows, len(grid.names), p_value)


def score_blocks(screener: Screener, grid: Grid, identities: Ints) -> tuple[Floats, Tensor]:
    """Each row's score, and each block's standardised summary."""

    @torch.no_grad()
    def score_block(rows: Ints) -> tuple[Tensor, Tensor]:
        cells = describe(grid.take(rows))
        return screener.rows(cells), summarise(cells)

    blocks = deal(identities)
    logits, summaries = zip(*map_blocks(score_block, blocks), strict=True)
    # Equal rows share their mean score, which leaves nothing that depends on the order of rows.
    scored = identities[blocks.ravel()]
    row_scores = np.bincount(scored, torch.cat(logits).double().sigmoid().numpy()) / np.bincount(scored)
    return row_scores[identities], screener.standardise(torch.stack(summaries))


def map_blocks(function: Callable[[Ints], Result], blocks: Ints) -> list[Result]:
    with ThreadPoolExecutor(min(THREADS, torch.get_num_threads())) as pool:
        return list(pool.map(function, blocks))


def _lack(grid: Grid, distinct_rows: int) -> str | None:
    if grid.rows < MIN_ROWS:
        return f"The table is too small: screening needs {MIN_ROWS} rows."
    if len(grid.names) < MIN_COLUMNS:
        return (
            f"The table is too narrow: screening needs {MIN_COLUMNS} columns of numbers, dates or categories, "
            "not counting constants, free text and text identifiers."
        )
    if distinct_rows < MIN_DISTINCT:
        return f"The table is too small: it has {distinct_rows} different rows, and screening needs {MIN_DISTINCT}."
    return None


def _reasons(screener: Screener, summary: Tensor, names: tuple[str, ...]) -> tuple[str, ...]:
    """Shares out the log odds among families and columns by integrated gradients, from the corpus's average column."""
    path = (torch.linspace(0, 1, PATH_STEPS)[:, None, None] * summary).requires_grad_()
    slopes = torch.autograd.grad(screener.log_odds(path).sum(), path)[0].mean(0)
    shares = (slopes * summary).reshape(len(names), STATISTICS, -1).sum(1)
    by_family = {
        words: shares[:, [FEATURES.index(name) for name in family]].sum(1) for words, family in FAMILIES.items()
    }
    ranked = sorted(by_family.items(), key=lambda item: -item[1].sum().item())[:REASONS]
    return tuple(
        f"{words} is typical of generated tables, most of all in {names[int(share.argmax())]!r}."
        for words, share in ranked
        if share.sum() > NOTABLE
    ) or ("No single sign stands out.",)
