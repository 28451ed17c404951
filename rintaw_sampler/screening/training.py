"""Trains a screener. Its probabilities and threshold are set on tables that the networks were not trained on."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ..errors import InputError
from .corpus import REAL, contents
from .examples import Example, examples
from .grid import Floats
from .model import FOLDS, Screener
from .networks import summarise

ROW_STEPS = 5000
TABLE_STEPS = 800
TABLE_BATCH = 48
# The share of held-out real blocks that may score above the threshold. Lower finds fewer synthetic tables.
FALSE_ALARMS = 0.03
# However well the corpus separates, no table is called synthetic on a lower probability than this.
LOWEST_THRESHOLD = 0.9


def train(corpus: Path, effort: float = 1.0) -> Screener:
    """Trains on every table of a corpus. effort multiplies the number of steps."""
    tables = contents(corpus)
    if (imitated := sum(map(bool, tables.values()))) < FOLDS:
        raise InputError(f"Training needs {FOLDS} real tables with a synthetic version, and {corpus} has {imitated}.")
    return fit([example for name, origins in tables.items() for example in examples(corpus, name, origins)], effort)


def fit(drawn: Sequence[Example], effort: float = 1.0, *, rows: bool = True) -> Screener:
    """Trains on examples, on a GPU if there is one. rows=False leaves the row network untrained."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        screener = Screener().to("cuda" if torch.cuda.is_available() else "cpu")
        _fit_tables(screener, [example for example in drawn if not example.is_mixed], math.ceil(effort * TABLE_STEPS))
        if rows:
            _fit_rows(screener, [example for example in drawn if example.is_mixed], math.ceil(effort * ROW_STEPS))
    return screener.cpu().eval()


def _fit_rows(screener: Screener, mixed: Sequence[Example], steps: int) -> None:
    random, weights = np.random.default_rng(0), _weights(mixed)

    def loss() -> Tensor:
        example = mixed[random.choice(len(mixed), p=weights)]
        logits = screener.rows(example.cells.to(screener.centre))
        labels = torch.from_numpy(example.labels).to(logits)
        # The share of synthetic rows is given away, so that the network spends nothing on guessing it.
        return binary_cross_entropy_with_logits(logits + labels.mean().logit(), labels)

    _descend(screener.rows, loss, steps, rate=5e-3, decay=0.02)


def _fit_tables(screener: Screener, pure: Sequence[Example], steps: int) -> None:
    device, random, weights = screener.centre.device, np.random.default_rng(0), _weights(pure)
    summaries = [summarise(example.cells.to(screener.centre)) for example in pure]
    screener.centre, screener.scale = torch.cat(summaries).mean(0), torch.cat(summaries).std(0) + 0.02
    inputs = screener.standardise(nn.utils.rnn.pad_sequence(summaries, batch_first=True))
    present = (torch.arange(inputs.shape[1]) < torch.tensor([[len(summary)] for summary in summaries])).to(device)
    labels = np.array([example.origin != REAL for example in pure])
    targets = torch.tensor(labels, device=device).float()
    folds = np.unique([example.table for example in pure], return_inverse=True)[1] % FOLDS
    held_out = np.zeros(len(pure))
    for fold, network in enumerate(screener.tables):
        chances = weights * (folds != fold) / weights[folds != fold].sum()

        def loss(network: nn.Module = network, chances: Floats = chances) -> Tensor:
            batch = torch.from_numpy(random.choice(len(pure), TABLE_BATCH, p=chances))
            kept = torch.rand(present[batch].shape, device=device) > 0.15
            kept[:, :2] = True
            return binary_cross_entropy_with_logits(network(inputs[batch], present[batch] & kept), targets[batch])

        _descend(network, loss, steps, rate=6e-3, decay=0.3)
        tested = torch.from_numpy(folds == fold)
        held_out[folds == fold] = network(inputs[tested], present[tested]).detach().cpu().numpy()
    line = LogisticRegression().fit(held_out[:, None], labels, sample_weight=weights * len(pure))
    screener.calibration = torch.tensor([line.coef_.item(), line.intercept_.item()])
    of_real = line.predict_proba(held_out[~labels, None])[:, 1]
    screener.threshold = torch.tensor(max(LOWEST_THRESHOLD, float(np.quantile(of_real, 1 - FALSE_ALARMS))))


def _weights(drawn: Sequence[Example]) -> Floats:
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
