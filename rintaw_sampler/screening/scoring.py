"""Screens a table: deals its rows into blocks, scores each block, and says why."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..files import read_table
from ..tables.containers import as_table
from .features import BLOCK_ROWS, FAMILIES, FEATURES, describe
from .grid import MIN_COLUMNS, MIN_ROWS, Grid, Ints, to_grid
from .model import SHIPPED, Screener
from .networks import STATISTICS, summarise
from .result import Screening, Verdict

# A few rows repeated many times say no more than a few rows.
MIN_DISTINCT = 50
REASONS = 3
# A family of features is given as a reason if it moves the log odds by this much.
NOTABLE = 0.2
PATH_STEPS = 16
# Describing a block holds the interpreter's lock about half of the time, so more threads gain nothing.
THREADS = 2


@torch.inference_mode(False)  # The reasons need gradients, whatever mode the caller is in.
@torch.enable_grad()
def score(table: object, model: str | os.PathLike[str] | Screener | None) -> Screening:
    screener = model if isinstance(model, Screener) else Screener.load(SHIPPED if model is None else model)
    grid = to_grid(_as_frame(table))
    hashes = pd.util.hash_pandas_object(pd.DataFrame(grid.values.T), index=False) if grid.names else np.zeros(grid.rows)
    _, identities, copies = np.unique(hashes, return_inverse=True, return_counts=True)
    if lack := _lack(grid, len(copies)):
        return Screening(None, "cannot tell", np.full(grid.rows, np.nan), (lack,), grid.rows, len(grid.names))

    @torch.no_grad()
    def score_block(rows: Ints) -> tuple[Tensor, Tensor]:
        cells = describe(grid.take(rows))
        return screener.rows(cells), summarise(cells)

    blocks = _deal(identities)
    with ThreadPoolExecutor(min(THREADS, torch.get_num_threads())) as pool:
        logits, summaries = zip(*pool.map(score_block, blocks), strict=True)
    # Equal rows share their mean score, which leaves nothing that depends on the order of rows.
    scored = identities[blocks.ravel()]
    row_scores = np.bincount(scored, torch.cat(logits).double().sigmoid().numpy()) / np.bincount(scored)
    standardised = screener.standardise(torch.stack(summaries))
    probability = screener.log_odds(standardised).detach().double().mean().sigmoid().item()
    verdict: Verdict = "likely real" if probability < 0.5 else "unclear"
    if probability >= screener.threshold:
        verdict = "likely synthetic"
    reasons = _reasons(screener, standardised.mean(0), grid.names, towards=1 if probability >= 0.5 else -1)
    return Screening(probability, verdict, row_scores[identities], reasons, grid.rows, len(grid.names))


def _as_frame(table: object) -> pd.DataFrame:
    rows = read_table(table) if isinstance(table, str | os.PathLike) else as_table(table)
    return pd.DataFrame(rows.cpu().double().numpy()) if isinstance(rows, Tensor) else rows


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


def _deal(identities: Ints) -> Ints:
    """[blocks, rows]: the rows, in a shuffle that their contents decide. The first block tops up the last."""
    order = np.random.default_rng(0).permutation(np.argsort(identities))
    return np.resize(order, (-(-len(order) // BLOCK_ROWS), min(len(order), BLOCK_ROWS)))


def _reasons(screener: Screener, summary: Tensor, names: tuple[str, ...], towards: int) -> tuple[str, ...]:
    """Shares out the log odds among families and columns by integrated gradients, from the corpus's average column."""
    path = (torch.linspace(0, 1, PATH_STEPS)[:, None, None] * summary).requires_grad_()
    slopes = torch.autograd.grad(screener.log_odds(path).sum(), path)[0].mean(0)
    shares = towards * (slopes * summary).reshape(len(names), STATISTICS, -1).sum(1)
    by_family = {
        words: shares[:, [FEATURES.index(name) for name in family]].sum(1) for words, family in FAMILIES.items()
    }
    ranked = sorted(by_family.items(), key=lambda item: -item[1].sum().item())[:REASONS]
    kind = "generated" if towards > 0 else "real"
    return tuple(
        f"{words} is typical of {kind} tables, most of all in {names[int(share.argmax())]!r}."
        for words, share in ranked
        if share.sum() > NOTABLE
    ) or ("No single sign stands out.",)
