"""Trains a screener, and calibrates it on each source with the network that never saw that source."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..errors import InputError
from .corpus import REAL, contents, source
from .examples import FORMS, Example, Mixture, examples
from .grid import MIN_DISTINCT, Floats, Ints
from .model import FOLDS, Screener
from .networks import ORIGINS, against_real

ROW_STEPS = 30_000
TABLE_STEPS = 12_000
TABLE_BATCH = 48
# The share of a table's columns that a training step shows, and the penalty on the first layer's weights.
# Both keep a table network from knowing the corpus's tables by heart.
KEPT_COLUMNS = 0.6
SPARSITY = 5e-5
# The weight of "real or not" in the loss, beside naming the generator. It helps to find generators never seen.
VERDICT_WEIGHT = 2
# Real tables of measurements alone look most like imitations, so training shows them so many times as often.
MEASUREMENTS = 3
# A form of real table bounds the p-value if this many tables have it, or all do. Fewer would forbid small p-values.
FORM_TABLES = 100


def train(corpus: Path, effort: float = 1.0) -> Screener:
    """Trains on a corpus, on a GPU if there is one. effort multiplies the number of steps."""
    return fit(draw(corpus), effort)


def draw(corpus: Path) -> list[Example | Mixture]:
    tables = contents(corpus)
    drawn = [example for name, origins in tables.items() for example in examples(corpus, name, origins)]
    usable = {(example.table, example.origin == REAL) for example in drawn if isinstance(example, Example)}
    imitated = {source(name) for name in tables if {(name, True), (name, False)} <= usable}
    if len(imitated) < FOLDS:
        raise InputError(
            f"Training needs {FOLDS} real tables of separate sources with a synthetic version, "
            f"each with {MIN_DISTINCT} different rows, and {corpus} has {len(imitated)}."
        )
    return drawn


def to_folds(tables: Iterable[tuple[str, str]]) -> dict[str, int]:
    """Each source's fold, from the tables' names and origins.

    The sources with most tables, real or synthetic, go first, each to the fold that has the fewest so far.
    """
    sizes, filled, folds = Counter(source(name) for name, _ in set(tables)), [0] * FOLDS, {}
    for name in sorted(sizes, key=lambda name: (-sizes[name], zlib.crc32(name.encode()))):
        folds[name] = filled.index(min(filled))
        filled[folds[name]] += sizes[name]
    return folds


def fit(drawn: Sequence[Example | Mixture], effort: float = 1.0) -> Screener:
    """Trains the networks and calibrates them. With no mixtures, the row network stays untrained."""
    pure = [example for example in drawn if isinstance(example, Example)]
    by_source = to_folds((example.table, example.origin) for example in pure)
    folds = np.array([by_source[source(example.table)] for example in pure])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        screener = Screener().to("cuda" if torch.cuda.is_available() else "cpu")
        logits = _fit_tables(screener, pure, folds, math.ceil(effort * TABLE_STEPS))
        if mixtures := [example for example in drawn if isinstance(example, Mixture)]:
            _fit_rows(screener, mixtures, math.ceil(effort * ROW_STEPS))
    _calibrate(screener.cpu(), pure, folds, logits)
    return screener.eval()


def _calibrate(screener: Screener, pure: Sequence[Example], folds: Ints, logits: Floats) -> None:
    """Takes each example's logit from the network of its own fold."""
    labels = [example.origin != REAL for example in pure]
    line = LogisticRegression().fit(logits[:, None], labels, _weights(pure) * len(pure))
    # Networks that learned nothing may get a falling line, which would turn their scores upside down.
    screener.calibration = torch.tensor([max(line.coef_.item(), 1e-3), line.intercept_.item()])
    real = pd.DataFrame(
        [
            (e.table, fold, e.form, logit)
            for e, fold, logit in zip(pure, folds, logits, strict=True)
            if e.origin == REAL
        ],
        columns=["table", "fold", "form", "logit"],
    )
    by_form = real[real.form.isin(FORMS)].pivot(index=["fold", "table"], columns="form", values="logit")
    by_form = by_form.dropna(axis=1, thresh=min(FORM_TABLES, by_form.count().max()))
    screener.real_logits = torch.tensor(by_form.to_numpy(np.float32).T.copy())
    screener.real_folds = torch.tensor(by_form.index.get_level_values("fold").to_numpy(np.float32))


def _fit_rows(screener: Screener, mixtures: Sequence[Mixture], steps: int) -> None:
    random, weights = np.random.default_rng(0), _weights(mixtures)

    def loss() -> Tensor:
        mixture = mixtures[random.choice(len(mixtures), p=weights)]
        logits = screener.rows(mixture.cells.to(screener.centre))
        labels = torch.from_numpy(mixture.labels).to(logits)
        # The share of synthetic rows is given away, so that the network spends nothing on guessing it.
        return binary_cross_entropy_with_logits(logits + labels.mean().logit(1e-3), labels)

    _descend(screener.rows, loss, steps, rate=5e-3, decay=0.02)


def _fit_tables(screener: Screener, pure: Sequence[Example], folds: Ints, steps: int) -> Floats:
    """Gives each example's logit from the network of its own fold, which learns from the other folds."""
    device, random = screener.centre.device, np.random.default_rng(0)
    summaries = [example.summary.to(device) for example in pure]
    screener.centre, screener.scale = torch.cat(summaries).mean(0), torch.cat(summaries).std(0) + 0.02
    inputs = screener.standardise(nn.utils.rnn.pad_sequence(summaries, batch_first=True))
    present = (torch.arange(inputs.shape[1]) < torch.tensor([[len(summary)] for summary in summaries])).to(device)
    generators = sorted({example.origin for example in pure} - {REAL})
    codes = {REAL: 0} | {generator: 1 + at % (ORIGINS - 1) for at, generator in enumerate(generators)}
    targets = torch.tensor([codes[example.origin] for example in pure], device=device)

    def loss(network: nn.Module, batches: Iterator[Tensor]) -> Tensor:
        batch = next(batches)
        kept = torch.rand(present[batch].shape, device=device) < KEPT_COLUMNS
        kept[:, :2] = True
        kept &= present[batch]
        of_tables, of_columns = network(inputs[batch], kept)
        errors = cross_entropy(of_tables, targets[batch])
        errors += cross_entropy(of_columns, targets[batch].repeat_interleave(kept.sum(1)))
        is_synthetic = (targets[batch] > 0).float()
        errors += VERDICT_WEIGHT * binary_cross_entropy_with_logits(against_real(of_tables), is_synthetic)
        return errors + SPARSITY * next(network.parameters()).abs().sum()

    logits = np.zeros(len(pure))
    emphasis = np.array([MEASUREMENTS if (e.origin, e.form) == (REAL, "measurements") else 1 for e in pure])
    for fold, network in enumerate(screener.tables):
        seen, unseen = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        weights = (_weights(pure) * emphasis)[seen]
        batches = random.choice(seen, (steps, TABLE_BATCH), p=weights / weights.sum())
        _descend(network, partial(loss, network, iter(torch.from_numpy(batches))), steps, rate=6e-3, decay=0.15)
        with torch.no_grad():
            rows = torch.from_numpy(unseen)
            logits[unseen] = against_real(network(inputs[rows], present[rows])[0]).cpu().numpy()
    return logits


def _weights(drawn: Sequence[Example | Mixture]) -> Floats:
    """Chances that make real and synthetic tables equally likely, and give rare generators more than their share."""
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
