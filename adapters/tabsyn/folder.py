"""Reading a checkpoint from the folders that TabSyn's training writes, and checking that its files belong together."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rintaw_sampler.adapter import InputError

from ..layers import inference
from .checkpoint import Checkpoint, check_decoder, check_denoiser
from .networks import LATENT_SCALE, Denoiser, Weights, decode
from .reading import Unusable, blaming, read_array, read_tensors
from .solvers import denoise

PROBE_ROWS = 512  # Training rows that are run through the networks, to see whether these were trained on them.
PROBE_SIGMA = 0.2  # Low enough that a denoiser of other latents does harm.
# Agreement of decoded and training rows: about 0 for files that do not belong together, and over 0.9 after training.
MIN_AGREEMENT = 0.5
# A denoiser's error as a share of the error with no network: clearly trained on these latents, and clearly not.
HELPFUL, HARMFUL = 0.9, 1.1


def locate(path: Path) -> tuple[Path, list[str]]:
    """The project root and the data sets that a path stands for: the root itself, or one data set's folder in it."""
    if (path / "tabsyn/ckpt").is_dir():
        return path, sorted(entry.name for entry in (path / "tabsyn/ckpt").iterdir() if (entry / "model.pt").exists())
    path = Path(os.path.abspath(path))
    for inner in ("tabsyn/ckpt", "tabsyn/vae/ckpt", "data"):
        if path.is_dir() and path.parent.match(inner):
            root = path.parents[inner.count("/") + 1]
            if (root / "tabsyn").is_dir():
                return root, [path.name]
    return path, []


def read_folder(root: Path, name: str, verify: bool) -> Checkpoint:
    data, vae = root / "data" / name, root / "tabsyn/vae/ckpt" / name
    info_path, denoiser_path = data / "info.json", root / "tabsyn/ckpt" / name / "model.pt"
    decoder_path, latents_path = vae / "decoder.pt", vae / "train_z.npy"
    with blaming(info_path):
        info = json.loads(info_path.read_bytes())
        numerical_files, categorical_files = _roles(info)
    with blaming(denoiser_path):
        denoiser = _read_weights(denoiser_path)
        latent_width = check_denoiser(denoiser)
    with blaming(decoder_path):
        decoder = _read_weights(decoder_path)
        numerical, sizes, width = check_decoder(decoder)
    with blaming(latents_path):
        latents = read_array(latents_path)[:, 1:, :]  # The first token stands for the whole row, and is not decoded.
        mean = torch.tensor(latents.mean(0, dtype=np.float64), dtype=torch.float32, device="cpu")
        if not mean.isfinite().all():
            raise Unusable("holds values that are not finite")
    _agree(
        "columns",
        {
            info_path: len(info["column_names"]),
            decoder_path: numerical + len(sizes),
            latents_path: len(mean),
            denoiser_path: latent_width / width,
        },
    )
    _agree("values a column", {decoder_path: width, latents_path: mean.shape[1]})
    _agree("numerical columns", {decoder_path: numerical, info_path: sum(map(len, numerical_files.values()))})

    arrays = {file: _read_columns(data / file, len(at)) for file, at in (numerical_files | categorical_files).items()}
    _agree("rows", {data / file: len(array) for file, array in arrays.items()} | {latents_path: len(latents)})
    numbers, codes = [], []
    labels: list[list[Any]] = []
    for file in numerical_files:
        with blaming(data / file):
            numbers += [_filled(column) for column in arrays[file].T]
    for file, positions in categorical_files.items():
        for column, position in zip(arrays[file].T, positions, strict=True):
            with blaming(data / file):
                code, values = _encoded(column)
            what = f"categories of {info['column_names'][position]!r}"
            _agree(what, {decoder_path: sizes[len(labels)], data / file: len(values)})
            codes.append(code)
            labels.append(values)

    if verify:
        rows = np.unique(np.linspace(0, len(latents) - 1, PROBE_ROWS).astype(int))
        probe = torch.tensor(latents[rows], dtype=torch.float32, device="cpu")
        decodes = _agreement(decoder, probe, [x[rows] for x in numbers], [x[rows] for x in codes]) >= MIN_AGREEMENT
        error = _denoising_error(denoiser, ((probe - mean) / LATENT_SCALE).flatten(1))
        advice = "Restore the files of one training run, or pass verify=False."
        if decodes and error > HARMFUL:
            raise InputError(f"{denoiser_path} was not trained on the latents in {latents_path}. {advice}")
        if not decodes and error < HELPFUL:
            raise InputError(f"{decoder_path} does not decode its latents to the training arrays in {data}. {advice}")
        if not decodes:
            warnings.warn(
                f"Neither network fits {latents_path}: they are untrained, or it is not theirs.", stacklevel=3
            )

    quantile_count = min(max(min(len(latents) // 30, 1000), 10), len(latents))  # TabSyn's own choice
    quantiles = np.stack([np.quantile(column, np.linspace(0, 1, quantile_count)) for column in numbers])
    positions = [at for files in (numerical_files, categorical_files) for group in files.values() for at in group]
    return Checkpoint(denoiser, decoder, mean, info["column_names"], positions, torch.from_numpy(quantiles), labels)


def _roles(info: dict[str, Any]) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """The files of the numerical tokens and of the categorical ones, in token order, with their columns' positions."""
    numerical, categorical = {"X_num_train.npy": info["num_col_idx"]}, {"X_cat_train.npy": info["cat_col_idx"]}
    target = {"y_train.npy": info["target_col_idx"]}
    if not isinstance(info["column_names"], list):
        raise Unusable("has no column names; use the one that TabSyn's preprocessing wrote, not the one in data/Info")
    listed = [position for positions in (numerical | categorical | target).values() for position in positions]
    if not all(isinstance(position, int) for position in listed):
        raise Unusable("must give the columns' positions as integers, such as 3")
    if sorted(listed) != list(range(len(info["column_names"]))):
        raise Unusable("must list each column exactly once in num_col_idx, cat_col_idx and target_col_idx")
    if info["task_type"] == "regression":
        numerical = target | numerical
    elif info["task_type"] in ("binclass", "multiclass"):
        categorical = target | categorical
    else:
        raise Unusable(f"has the task_type {info['task_type']!r}, not binclass, multiclass or regression")
    if not any(numerical.values()):
        raise Unusable("lists no numerical column, and TabSyn cannot model a table without one")
    return {k: v for k, v in numerical.items() if v}, {k: v for k, v in categorical.items() if v}


def _agree(what: str, counts: dict[Path, float]) -> None:
    """Raises unless all files give one count. The file that is outvoted is named first; a tie goes to the first."""
    values = list(counts.values())
    usual = max(values, key=values.count)
    for path, count in counts.items():
        if count != usual:
            other = list(counts)[values.index(usual)]
            raise InputError(f"{path} does not belong with {other}: it has {count:.10g} {what}, not {usual:.10g}.")


def _read_weights(path: Path) -> Weights:
    return {name: tensor.detach().float() for name, tensor in read_tensors(path).items()}


def _read_columns(path: Path, count: int) -> np.ndarray:
    with blaming(path):
        array = read_array(path)
        array = array[:, None] if array.ndim == 1 else array
        if array.shape[1:] != (count,):
            raise Unusable(f"has shape {list(array.shape)}, but info.json lists {count} columns for it")
        return array


def _filled(column: np.ndarray) -> np.ndarray:
    """A numerical column with its mean in place of missing values."""
    numbers = column.astype(np.float64)
    missing = np.isnan(numbers)
    if missing.all() or np.isinf(numbers).any():
        raise Unusable("has a column that is empty or holds an infinity")
    numbers[missing] = numbers[~missing].mean()
    return numbers


def _encoded(column: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Each cell's index among the column's ascending values, and those values."""
    codes, values = pd.factorize(np.asarray(column, dtype=object), sort=True)
    if (codes < 0).any():
        raise Unusable("has missing categories, which TabSyn cannot be trained on")
    return codes, values.tolist()


@inference()
def _agreement(decoder: Weights, latents: Tensor, numbers: list[np.ndarray], codes: list[np.ndarray]) -> float:
    """How well latents decode to their rows: the mean rank correlation or Cohen's kappa of the columns that vary."""
    scores, logits = decode(decoder, latents)
    agreements = []
    for score, column in zip(scores.T.numpy(), numbers, strict=True):
        if np.ptp(column):
            agreements.append(pd.Series(score).corr(pd.Series(column), method="spearman") if np.ptp(score) else 0.0)
    for logit, code in zip(logits, codes, strict=True):
        if np.ptp(code):
            decoded = logit.argmax(1).numpy()
            chance = (decoded[:, None] == code).mean()
            agreements.append(((decoded == code).mean() - chance) / (1 - chance))
    return float(np.mean(agreements)) if agreements else 1.0


@inference()
def _denoising_error(weights: Weights, clean: Tensor) -> float:
    """The squared error in recovering these latents from noisy ones, as a share of that with a silent network."""
    noisy = clean + PROBE_SIGMA * clean.new_empty(clean.shape).normal_(generator=torch.Generator().manual_seed(0))
    network = Denoiser(weights, [PROBE_SIGMA], torch.device("cpu"), torch.float32)
    error = denoise(network, noisy, PROBE_SIGMA) - clean
    baseline = denoise(lambda x, _: x * 0, noisy, PROBE_SIGMA) - clean
    return float(error.square().mean() / baseline.square().mean())
