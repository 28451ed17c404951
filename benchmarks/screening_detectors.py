"""The three row-by-row detectors of Kindji et al., "Cross-table Synthetic Tabular Data Detection" (section 3).

Each takes a list of tables and the positions of training and test rows, counted through all of the tables in turn,
and gives the test rows' logits. Encoders see one table at a time, and never a label.
"""

from collections.abc import Sequence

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

# Sized for a CPU: attention takes time with the square of the length. Shuffling makes the cut a random set of columns.
CHARACTERS = 96
WIDTH = 32
LAYERS = 2
BATCH = 64
STEPS = 400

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
    tables: Sequence[pd.DataFrame], labels: NDArray[np.bool_], train: Ints, test: Ints, steps: int = STEPS
) -> Floats:
    texts = np.array([text.encode() for text in linearise(tables)], f"S{CHARACTERS}")
    tokens = torch.from_numpy(texts.view(np.uint8).reshape(len(texts), CHARACTERS).astype(np.int64))
    return _fit_and_score(tokens, torch.zeros(tokens.shape), labels, train, test, steps)


def table_transformer(
    tables: Sequence[pd.DataFrame], labels: NDArray[np.bool_], train: Ints, test: Ints, steps: int = STEPS
) -> Floats:
    width = max(table.shape[1] for table in tables)
    encoded = np.concatenate([_encode(table, width) for table in tables], axis=1)
    tokens, numbers = torch.from_numpy(encoded).float()
    return _fit_and_score(tokens.long(), numbers, labels, train, test, steps)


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


class Transformer(nn.Module):
    """Shared embeddings of tokens and of numbers, an encoder, and a head on the CLS position."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.token = nn.Embedding(TOKENS, WIDTH)
        self.number = nn.Sequential(nn.Linear(1, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.position = nn.Parameter(0.5 * torch.randn(1 + length, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, dropout=0, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, LAYERS, nn.LayerNorm(WIDTH), enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, tokens: Tensor, numbers: Tensor) -> Tensor:
        embedded = self.token(tokens)
        embedded[tokens == NUMBER] = self.number(numbers[tokens == NUMBER][:, None])
        embedded = nn.functional.pad(embedded, (0, 0, 1, 0)) + self.position  # The first position's vector is CLS.
        hidden = self.encoder(embedded, src_key_padding_mask=nn.functional.pad(tokens == PADDING, (1, 0)))
        logits: Tensor = self.head(hidden[:, 0])[:, 0]
        return logits


def _fit_and_score(
    tokens: Tensor, numbers: Tensor, labels: NDArray[np.bool_], train: Ints, test: Ints, steps: int
) -> Floats:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Transformer(tokens.shape[1]).to(device)
    tokens, numbers, targets = tokens.to(device), numbers.to(device), torch.tensor(labels).float().to(device)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for batch in torch.from_numpy(np.random.default_rng(0).choice(train, (steps, BATCH))).to(device):
        optimiser.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(model(tokens[batch], numbers[batch]), targets[batch])
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        batches = torch.split(torch.from_numpy(test).to(device), 4 * BATCH)
        return np.asarray(torch.cat([model(tokens[batch], numbers[batch]) for batch in batches]).cpu(), float)
