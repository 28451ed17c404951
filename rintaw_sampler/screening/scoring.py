"""Screens a table: judges it as a whole, says why, and scores each row."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from torch import Tensor

from .features import deal, describe
from .grid import Floats, Grid, Ints, lack, to_grid
from .model import Screener
from .result import ALPHA, Screening, Verdict, cannot_tell
from .summary import FAMILIES, summarise

REASONS = 3
# A family of features is given as a reason if it moves the log odds by this much.
NOTABLE = 0.2
PATH_STEPS = 16
# Describing a block holds the interpreter's lock about half of the time, so more threads gain nothing.
THREADS = 2


_NO_SIGN = "This clears no table: good generators leave no sign. Real rows of the same kind, as a reference, find more."


@torch.inference_mode(False)  # The reasons need gradients, whatever mode the caller is in.
@torch.enable_grad()
def score(table: pd.DataFrame, screener: Screener) -> Screening:
    grid = to_grid(table)
    if reason := lack(grid):
        return cannot_tell(reason, grid.rows, len(grid.names))
    summary = screener.standardise(summarise(grid))
    logits = screener.logits(summary[None])[0].detach()
    log_odds, p_value = screener.log_odds(logits).item(), screener.p_value(logits)
    verdict: Verdict = "no sign found" if log_odds <= 0 else "likely synthetic" if p_value <= ALPHA else "unclear"
    reasons = _reasons(screener, summary, grid.names) if log_odds > 0 else (_NO_SIGN,)
    row_scores = _row_scores(screener, grid)
    return Screening(float(expit(log_odds)), verdict, row_scores, reasons, grid.rows, len(grid.names), p_value)


def _row_scores(screener: Screener, grid: Grid) -> Floats:
    @torch.no_grad()
    def score_block(rows: Ints) -> Tensor:
        logits: Tensor = screener.rows(describe(grid.take(rows)))
        return logits

    identities = grid.identities()
    blocks = deal(identities)
    scores = torch.cat(map_blocks(score_block, blocks)).double().sigmoid().numpy()
    # Equal rows share their mean score, which leaves nothing that depends on the order of rows.
    scored = identities[blocks.ravel()]
    return (np.bincount(scored, scores) / np.bincount(scored))[identities]


def map_blocks[Result](function: Callable[[Ints], Result], blocks: Ints) -> list[Result]:
    with ThreadPoolExecutor(min(THREADS, torch.get_num_threads())) as pool:
        return list(pool.map(function, blocks))


def _reasons(screener: Screener, summary: Tensor, names: tuple[str, ...]) -> tuple[str, ...]:
    """Shares out the log odds among families and columns by integrated gradients, from the corpus's average column."""
    path = (torch.linspace(0, 1, PATH_STEPS)[:, None, None] * summary).requires_grad_()
    slopes = torch.autograd.grad(screener.log_odds(screener.logits(path)).sum(), path)[0].mean(0)
    by_family = {words: (slopes * summary)[:, inputs].sum(1) for words, inputs in FAMILIES.items()}
    ranked = sorted(by_family.items(), key=lambda item: -item[1].sum().item())[:REASONS]
    return tuple(
        f"{words} is typical of generated tables, most of all in {names[int(share.argmax())]!r}."
        for words, share in ranked
        if share.sum() > NOTABLE
    ) or ("No single sign stands out.",)
