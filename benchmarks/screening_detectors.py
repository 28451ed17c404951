"""The three row-by-row detectors of Kindji et al., "Cross-table Synthetic Tabular Data Detection" (section 3).

Each takes a list of tables and the positions of training and test rows, counted through all of the tables in turn,
and gives the test rows' logits. Encoders see one table at a time, and never a label.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, QuantileTransformer
from torch import Tensor, nn

from rintaw_sampler.screening.grid import Floats, Ints


class Size(NamedTuple):
    width: int
    layers: int
    batch: int
    steps: int


# Sized for one CPU core. Text has some twenty times as many tokens as a table, and so gets the smaller model.
TEXT = Size(width=32, layers=1, batch=32, steps=3000)
TABLE = Size(width=48, layers=3, batch=64, steps=3000)
# The characters on either side from which a character's position embedding is computed.
REACH = 4
# Batches that are drawn together and sorted by length, so that little of each is padding.
SORTED_BATCHES = 50

PADDING = 0
NUMBER = 1
TOKENS = 257


def linearise(tables: Sequence[pd.DataFrame], seed: int = 0) -> NDArray[np.object_]:
    """Every row as its `column:value` pairs, in an order of its own."""
    random, texts = np.random.default_rng(seed), []
    for table in tables:
        pairs = np.array([f"{name}:" + column.astype(str).fillna("nan") for name, column in table.items()], object)
        texts += [",".join(row) for row in random.permuted(pairs.T, axis=1)]
    return np.array(texts, object)


def trigram_regression(tables: Sequence[pd.DataFrame], labels: NDArray[np.bool_], train: Ints, test: Ints) -> Floats:
    texts = linearise(tables)
    trigrams = CountVectorizer(analyzer="char", ngram_range=(3, 3), lowercase=False)
    model = make_pipeline(trigrams, LogisticRegression(C=0.03, solver="liblinear", tol=1e-2))
    return np.asarray(model.fit(texts[train], labels[train]).decision_function(texts[test]))


def text_transformer(
    tables: Sequence[pd.DataFrame], labels: NDArray[np.bool_], train: Ints, test: Ints, effort: float = 1.0
) -> Floats:
    texts = np.array([text.encode() for text in linearise(tables)])
    tokens = torch.from_numpy(texts.view(np.uint8).reshape(len(texts), -1))
    return _fit_and_score(TEXT, tokens, None, labels, train, test, effort)


def table_transformer(
    tables: Sequence[pd.DataFrame], labels: NDArray[np.bool_], train: Ints, test: Ints, effort: float = 1.0
) -> Floats:
    width = max(table.shape[1] for table in tables)
    encoded = np.concatenate([_encode(table, width) for table in tables], axis=1)
    tokens, numbers = torch.from_numpy(encoded).float()
    return _fit_and_score(TABLE, tokens.long(), numbers, labels, train, test, effort)


def _encode(table: pd.DataFrame, width: int) -> Floats:
    """[2, rows, width]: a token for each cell, which is NUMBER or a category's ordinal, and each number's quantile."""
    tokens, numbers = encoded = np.zeros((2, len(table), width))
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "iuf":
            quantiles = QuantileTransformer(n_quantiles=min(1000, len(table)), output_distribution="normal")
            scores = quantiles.set_params(subsample=len(table)).fit_transform(column.to_numpy(float)[:, None])[:, 0]
            tokens[:, position], numbers[:, position] = np.where(np.isnan(scores), TOKENS - 1, NUMBER), scores
        else:
            ordinals = OrdinalEncoder().fit_transform(column.astype(str).fillna("nan").to_frame())[:, 0]
            tokens[:, position] = np.minimum(NUMBER + 1 + ordinals, TOKENS - 1)
    return np.nan_to_num(encoded)


class Block(nn.Module):
    """An encoder layer that can leave out the outputs that nothing reads, which torch's own cannot."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), nn.MultiheadAttention(width, 4, batch_first=True)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, hidden: Tensor, padding: Tensor, outputs: int | None) -> Tensor:
        keys = self.norm(hidden)
        hidden = hidden[:, :outputs] + self.attention(keys[:, :outputs], keys, keys, padding, need_weights=False)[0]
        return hidden + self.feed(hidden)


class Transformer(nn.Module):
    """Shared embeddings of tokens and of numbers, an encoder, and a head on the CLS position."""

    def __init__(self, size: Size, length: int) -> None:
        super().__init__()
        width = size.width
        self.token, self.cls = nn.Embedding(TOKENS, width), nn.Parameter(torch.randn(1, 1, width))
        self.number = nn.Sequential(nn.Linear(1, width), nn.ReLU(), nn.Linear(width, width))
        self.position = nn.Parameter(torch.randn(length, width))
        self.nearby = nn.Sequential(
            nn.Conv1d(width, 2 * width, 2 * REACH + 1, padding=REACH), nn.ReLU(), nn.Conv1d(2 * width, width, 1)
        )
        self.blocks = nn.ModuleList(Block(width) for _ in range(size.layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, tokens: Tensor, numbers: Tensor | None) -> Tensor:
        """numbers is None for text, whose columns are shuffled, so that only a character's neighbours place it."""
        hidden = self.token(tokens)
        if numbers is None:
            hidden = hidden * (tokens != PADDING)[..., None]
            hidden = hidden + 3 * self.nearby(hidden.mT).mT
        else:
            hidden = torch.where((tokens == NUMBER)[..., None], self.number(numbers[..., None]), hidden)
            hidden = hidden + self.position[: tokens.shape[1]]
        hidden = torch.cat([self.cls.expand(len(hidden), -1, -1), hidden], 1)
        padding = nn.functional.pad(tokens == PADDING, (1, 0))
        for block in self.blocks:
            hidden = block(hidden, padding, 1 if block is self.blocks[-1] else None)
        return self.head(hidden[:, 0])[:, 0]


def _fit_and_score(
    size: Size,
    tokens: Tensor,
    numbers: Tensor | None,
    labels: NDArray[np.bool_],
    train: Ints,
    test: Ints,
    effort: float,
) -> Floats:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Transformer(size, tokens.shape[1]).to(device)
    lengths, random = (tokens != PADDING).sum(1).numpy(), np.random.default_rng(0)

    def logits(rows: Ints) -> Tensor:
        cut = torch.from_numpy(rows), slice(lengths[rows].max())
        return model(tokens[cut].to(device).long(), None if numbers is None else numbers[cut].to(device))

    rounds = math.ceil(effort * size.steps / SORTED_BATCHES)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=rounds * SORTED_BATCHES, pct_start=0.1)
    for drawn in random.choice(train, (rounds, SORTED_BATCHES * size.batch)):
        # Lengths are blurred, or a batch would hold one table, and often one side of it.
        order = np.argsort(lengths[drawn] * random.uniform(0.8, 1.25, len(drawn)))
        for rows in random.permutation(drawn[order].reshape(SORTED_BATCHES, -1)):
            optimiser.zero_grad()
            targets = torch.tensor(labels[rows], device=device).float()
            nn.functional.binary_cross_entropy_with_logits(logits(rows), targets).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        return (
            torch.cat([logits(rows) for rows in np.array_split(test, math.ceil(len(test) / size.batch))])
            .cpu()
            .double()
            .numpy()
        )
