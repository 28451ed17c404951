"""Trains a screener on some of a corpus's sources, and calibrates it on the others."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..errors import InputError
from .corpus import REAL, contents, load, source
from .examples import Example, Mixture, examples
from .grid import MIN_ROWS, Floats, to_grid
from .model import Screener
from .networks import ORIGINS
from .scoring import score_blocks

ROW_STEPS = 3000
TABLE_STEPS = 2000
TABLE_BATCH = 48
# The share of a block's columns that a training step shows, and the penalty on the first layer's weights.
# Both keep a table network from knowing the corpus's tables by heart.
KEPT_COLUMNS = 0.5
SPARSITY = 1e-4
MIN_SOURCES = 5
# The share of tables kept for calibration. More give a steadier threshold, and leave fewer to learn from.
HELD_OUT = 0.3


def train(corpus: Path, effort: float = 1.0) -> Screener:
    """Trains on a corpus, on a GPU if there is one. effort multiplies the number of steps."""
    tables = contents(corpus)
    imitated = {source(name) for name, origins in tables.items() if REAL in origins and len(origins) > 1}
    if len(imitated) < MIN_SOURCES:
        raise InputError(
            f"Training needs {MIN_SOURCES} real tables of separate sources with a synthetic version, "
            f"and {corpus} has {len(imitated)}."
        )
    held_out = hold_out(tables)
    drawn = [e for name in tables if name not in held_out for e in examples(corpus, name, tables[name])]
    screener = fit(drawn, effort)
    drawn = [e for name in held_out for e in examples(corpus, name, tables[name], mixtures=False)]
    calibrate(screener, [example for example in drawn if isinstance(example, Example)])
    scores = [_real_score(screener, corpus, name) for name in held_out if REAL in tables[name]]
    screener.real_scores = torch.tensor(sorted(scores))
    return screener


def hold_out(tables: dict[str, list[str]]) -> list[str]:
    """The tables for calibration: whole sources, chosen by their names' hashes among those of each kind."""
    origins: dict[str, set[bool]] = {}
    for name in tables:
        origins.setdefault(source(name), set()).update(origin == REAL for origin in tables[name])
    sizes, chosen = Counter(map(source, tables)), set()
    for kind in ({True, False}, {True}, {False}):  # imitated, real only, and made up
        alike = sorted((name for name in sizes if origins[name] == kind), key=lambda name: zlib.crc32(name.encode()))
        room = max(HELD_OUT * sum(sizes[name] for name in alike), min((sizes[name] for name in alike), default=0))
        # Large sources come last, so that no few of them decide what a real table looks like.
        for name in sorted(alike, key=lambda name: sizes[name] > room / 6):
            if sizes[name] <= room:
                chosen.add(name)
                room -= sizes[name]
    return [name for name in tables if source(name) in chosen]


def fit(drawn: Sequence[Example | Mixture], effort: float = 1.0) -> Screener:
    """Trains the networks. With no mixtures, the row network stays untrained."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        screener = Screener().to("cuda" if torch.cuda.is_available() else "cpu")
        _fit_tables(screener, [e for e in drawn if isinstance(e, Example)], math.ceil(effort * TABLE_STEPS))
        if mixtures := [e for e in drawn if isinstance(e, Mixture)]:
            _fit_rows(screener, mixtures, math.ceil(effort * ROW_STEPS))
    return screener.cpu().eval()


@torch.no_grad()
def calibrate(screener: Screener, held_out: Sequence[Example]) -> None:
    """Turns the networks' logits into log odds, by a line that is fitted on sources that they never saw."""
    logits = [[screener.log_odds(screener.standardise(example.summary[None])).item()] for example in held_out]
    labels = [example.origin != REAL for example in held_out]
    line = LogisticRegression(class_weight="balanced").fit(logits, labels)
    # Networks that learned nothing may get a falling line, which would turn their scores upside down.
    screener.calibration = torch.tensor([max(line.coef_.item(), 1e-3), line.intercept_.item()])


@torch.no_grad()
def _real_score(screener: Screener, corpus: Path, name: str) -> float:
    """The higher log odds of a real table and of a short excerpt, so that the p-value holds for both sizes."""
    real = load(corpus, name, REAL)
    grids = to_grid(real), to_grid(real.head(MIN_ROWS))
    summaries = (score_blocks(screener, grid, grid.identities())[1] for grid in grids if len(grid.names) > 1)
    return max(screener.log_odds(standardised).mean().item() for standardised in summaries)


def _fit_rows(screener: Screener, mixtures: Sequence[Mixture], steps: int) -> None:
    random, weights = np.random.default_rng(0), _weights(mixtures)

    def loss() -> Tensor:
        mixture = mixtures[random.choice(len(mixtures), p=weights)]
        logits = screener.rows(mixture.cells.to(screener.centre))
        labels = torch.from_numpy(mixture.labels).to(logits)
        # The share of synthetic rows is given away, so that the network spends nothing on guessing it.
        return binary_cross_entropy_with_logits(logits + labels.mean().logit(1e-3), labels)

    _descend(screener.rows, loss, steps, rate=5e-3, decay=0.02)


def _fit_tables(screener: Screener, pure: Sequence[Example], steps: int) -> None:
    device, random, weights = screener.centre.device, np.random.default_rng(0), _weights(pure)
    summaries = [example.summary.to(device) for example in pure]
    screener.centre, screener.scale = torch.cat(summaries).mean(0), torch.cat(summaries).std(0) + 0.02
    inputs = screener.standardise(nn.utils.rnn.pad_sequence(summaries, batch_first=True))
    present = (torch.arange(inputs.shape[1]) < torch.tensor([[len(summary)] for summary in summaries])).to(device)
    generators = sorted({example.origin for example in pure} - {REAL})
    codes = {REAL: 0} | {generator: 1 + at % (ORIGINS - 1) for at, generator in enumerate(generators)}
    targets = torch.tensor([codes[example.origin] for example in pure], device=device)
    for network in screener.tables:

        def loss(network: nn.Module = network) -> Tensor:
            batch = torch.from_numpy(random.choice(len(pure), TABLE_BATCH, p=weights))
            kept = torch.rand(present[batch].shape, device=device) < KEPT_COLUMNS
            kept[:, :2] = True
            kept &= present[batch]
            of_blocks, of_columns = network(inputs[batch], kept)
            errors = cross_entropy(of_blocks, targets[batch])
            errors += cross_entropy(of_columns, targets[batch].repeat_interleave(kept.sum(1)))
            return errors + SPARSITY * next(network.parameters()).abs().sum()

        _descend(network, loss, steps, rate=6e-3, decay=0.3)


def _weights(drawn: Sequence[Example | Mixture]) -> Floats:
    """Chances that make real and synthetic blocks equally likely, and give rare generators more than their share."""
    origins, codes, counts = np.unique([example.origin for example in drawn], return_inverse=True, return_counts=True)
    shares = np.sqrt(counts)
    shares[origins == REAL] = shares[origins != REAL].sum()
    return np.asarray((shares / shares.sum() / counts)[codes])


def _descend(network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, decay: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, cycle_momentum=False)
    for _ in range(steps):
        optimiser.zero_grad()
        torch.autograd.backward(loss())
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    network.eval()
