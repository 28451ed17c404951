"""All that sampling needs from a TabSyn checkpoint, and the one-file export that holds it."""

import io
import os
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr
from torch import Tensor

from rintaw_sampler.adapter import InputError

from .networks import DENOISER_PREFIX, Weights, count_parts
from .reading import Unusable, blaming, read_tensors

# An export is this line, then a torch file. The line keeps it from ever being taken for a ctgan file and unpickled.
EXPORT_MAGIC = b"rintaw-tabsyn "
EXPORT_VERSION = 1
EDGE = 1e-7  # A probability this near to 0 or 1 gives the column's minimum or maximum.


@dataclass(frozen=True, repr=False, eq=False)
class Checkpoint:
    """Weights and inverse transforms, on the CPU. Tokens are the P numerical columns, then the categorical ones."""

    denoiser: Weights
    decoder: Weights
    latent_mean: Tensor  # [T, d]
    names: list[Any]  # in the table's order
    positions: list[int]  # each token's column
    quantiles: Tensor  # [P, m], at evenly spaced probabilities
    labels: list[list[Any]]  # each categorical token's values, ascending

    def table(self, scores: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
        """Rows from the numerical tokens' normal scores [P, rows] and the categorical ones' indices [C, rows]."""
        grid = np.linspace(0, 1, self.quantiles.shape[1])
        tokens = []
        for score, quantiles in zip(scores, self.quantiles.numpy(), strict=True):
            share = ndtr(score.astype(np.float64))
            share = np.where(np.minimum(share, 1 - share) < EDGE, share.round(), share)
            tokens.append(pd.Series(np.interp(share, grid, quantiles), dtype=np.float32))
        for code, labels in zip(codes, self.labels, strict=True):
            tokens.append(pd.Series(np.array(labels, dtype=object)[code], dtype=object))
        return pd.concat([tokens[token] for token in np.argsort(self.positions)], axis=1).set_axis(self.names, axis=1)

    def write(self, path: Path) -> None:
        """Writes the export whole or not at all."""
        payload = io.BytesIO()
        torch.save(vars(self), payload)
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, "export")
                draft.write_bytes(b"%s%d\n%s" % (EXPORT_MAGIC, EXPORT_VERSION, payload.getbuffer()))
                os.replace(draft, path)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def is_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with blaming(path), path.open("rb") as stream:
        return stream.read(len(EXPORT_MAGIC)) == EXPORT_MAGIC


def read_export(path: Path) -> Checkpoint:
    with blaming(path), path.open("rb") as stream:
        version = int(stream.readline(64).removeprefix(EXPORT_MAGIC))
        if version != EXPORT_VERSION:
            raise Unusable(f"has format {version}, and this release reads {EXPORT_VERSION}; upgrade rintaw-sampler")
        payload = io.BytesIO(stream.read())
        if zipfile.ZipFile(payload).testzip():  # torch does not check its own checksums
            raise Unusable("is damaged: its checksum is wrong")
        payload.seek(0)
        checkpoint = Checkpoint(**read_tensors(payload))
        tokens, width = checkpoint.latent_mean.shape
        numerical, sizes = len(checkpoint.quantiles), [len(labels) for labels in checkpoint.labels]
        if (
            check_denoiser(checkpoint.denoiser) != tokens * width
            or check_decoder(checkpoint.decoder) != (numerical, sizes, width)
            or sorted(checkpoint.positions) != list(range(tokens))
            or not tokens == numerical + len(sizes) == len(checkpoint.names)
        ):
            raise Unusable("holds parts that do not belong together; export it again")
        return checkpoint


def check_denoiser(weights: Weights) -> int:
    """The latent width D, if these are a denoiser's weights."""
    _refuse_whole_vae(weights)
    hidden, latent = weights[f"{DENOISER_PREFIX}proj.weight"].shape
    layers = {
        "proj": (hidden, latent),
        "mlp.0": (2 * hidden, hidden),
        "mlp.2": (2 * hidden, 2 * hidden),
        "mlp.4": (hidden, 2 * hidden),
        "mlp.6": (latent, hidden),
        "time_embed.0": (hidden, hidden),
        "time_embed.2": (hidden, hidden),
    }
    _check_layers(weights, {DENOISER_PREFIX + name: shape for name, shape in layers.items()}, ())
    return latent


def check_decoder(weights: Weights) -> tuple[int, list[int], int]:
    """The number of numerical columns, each categorical one's size, and the token width, if these are a decoder's."""
    _refuse_whole_vae(weights)
    if any(".W_out." in name for name in weights):
        raise Unusable("has several attention heads, whose number is not stored; only TabSyn's one head is supported")
    numerical, width = weights["Detokenizer.weight"].shape
    heads = [f"Detokenizer.cat_recons.{j}" for j in range(count_parts(weights, "Detokenizer.cat_recons."))]
    sizes = [len(weights[f"{head}.weight"]) for head in heads]
    layers: dict[str, tuple[int, ...]] = {head: (size, width) for head, size in zip(heads, sizes, strict=True)}
    for index in range(max(count_parts(weights, "VAE_Decoder.layers."), 1)):
        layer = f"VAE_Decoder.layers.{index}"
        wide = len(weights[f"{layer}.linear0.weight"])
        layers |= {f"{layer}.attention.W_{part}": (width, width) for part in "qkv"}
        layers |= {f"{layer}.linear0": (wide, width), f"{layer}.linear1": (width, wide)}
        layers |= {f"{layer}.{norm}": (width,) for norm in (("norm0", "norm1") if index else ("norm1",))}
    _check_layers(weights, layers, ("Detokenizer.weight", "VAE_Decoder.last_normalization.", "VAE_Decoder.head."))
    return numerical, sizes, width


def _refuse_whole_vae(weights: Weights) -> None:
    if any(name.startswith("VAE.") for name in weights):
        raise Unusable("is the whole VAE's model.pt, which can stand in for neither the denoiser nor decoder.pt")


def _check_layers(weights: Weights, layers: dict[str, tuple[int, ...]], others: tuple[str, ...]) -> None:
    shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    for name, shape in shapes.items():
        if weights[name].shape != shape:
            raise Unusable(f"has {name} of shape {list(weights[name].shape)}, where {list(shape)} belongs")
    for name, tensor in weights.items():
        if name not in shapes and not name.startswith(others):
            raise Unusable(f"has a tensor {name!r} that TabSyn's networks do not have")
        if not tensor.isfinite().all():
            raise Unusable(f"has values in {name} that are not finite; its training diverged")
