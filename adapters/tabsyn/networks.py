"""TabSyn's denoiser and decoder, as functions of their stored weights."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from ..layers import dense

DATA_SIGMA = 0.5  # The spread that the denoiser assumes of its latents.
LATENT_SCALE = 2  # The denoiser works on centred latents divided by this.
FREQUENCY_BASE = 10_000
DENOISER_PREFIX = "denoise_fn_D.denoise_fn_F."

Weights = Mapping[str, Tensor]


def linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def count_parts(weights: Weights, prefix: str) -> int:
    """How many numbered parts (prefix.0, prefix.1, ...) the weights hold."""
    return len({name.removeprefix(prefix).split(".")[0] for name in weights if name.startswith(prefix)})


def embed_levels(weights: Weights, sigmas: Tensor) -> Tensor:
    """[levels] -> [levels, H]: what the denoiser is told of each noise level."""
    half = len(weights["proj.weight"]) // 2
    frequencies = FREQUENCY_BASE ** (-torch.arange(half, dtype=sigmas.dtype, device=sigmas.device) / half)
    phases = sigmas.log()[:, None] / 4 * frequencies
    waves = torch.cat([phases.sin(), phases.cos()], 1)
    return linear(weights, "time_embed.2", functional.silu(linear(weights, "time_embed.0", waves)))


class Denoiser:
    """The network F at a fixed list of noise levels.

    No activation separates its first two layers, so they are multiplied out, which saves a quarter of each pass.
    """

    def __init__(self, stored: Weights, sigmas: list[float], device: torch.device, precision: torch.dtype) -> None:
        weights = {name.removeprefix(DENOISER_PREFIX): tensor for name, tensor in stored.items()}
        levels = embed_levels(weights, torch.tensor(sigmas, dtype=torch.float32, device="cpu")) + weights["proj.bias"]
        self._entry = (weights["mlp.0.weight"] @ weights["proj.weight"]).to(device, precision)
        self._biases = dict(zip(sigmas, linear(weights, "mlp.0", levels).to(device, precision), strict=True))
        self._layers = [
            (weights[f"mlp.{i}.weight"].to(device, precision), weights[f"mlp.{i}.bias"].to(device, precision))
            for i in (2, 4, 6)
        ]
        self.hidden_width, self.latent_width = self._entry.shape

    def __call__(self, scaled: Tensor, sigma: float) -> Tensor:
        """[rows, D] -> [rows, D], for latents already divided by their spread at this level."""
        *inner, last = self._layers
        hidden = scaled.to(self._entry.dtype)
        for weight, bias in ((self._entry, self._biases[sigma]), *inner):
            hidden = dense(hidden, weight, bias, "swish")
        return dense(hidden, *last).float()


def decode(weights: Weights, tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
    """[rows, T, d] -> the numerical columns' normal scores [rows, P], and each categorical column's logits."""

    def normalised(name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    for index in range(count_parts(weights, "VAE_Decoder.layers.")):
        layer = f"VAE_Decoder.layers.{index}"
        seen = normalised(f"{layer}.norm0", tokens) if index else tokens
        query, key, value = (linear(weights, f"{layer}.attention.W_{part}", seen)[:, None] for part in "qkv")
        tokens = tokens + functional.scaled_dot_product_attention(query, key, value)[:, 0]
        widened = linear(weights, f"{layer}.linear0", normalised(f"{layer}.norm1", tokens))
        tokens = tokens + linear(weights, f"{layer}.linear1", widened.relu_())
    readers = weights["Detokenizer.weight"]
    heads = range(count_parts(weights, "Detokenizer.cat_recons."))
    logits = [linear(weights, f"Detokenizer.cat_recons.{j}", tokens[:, len(readers) + j]) for j in heads]
    return (tokens[:, : len(readers)] * readers).sum(-1), logits
