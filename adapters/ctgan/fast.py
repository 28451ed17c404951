"""Faster draws from a fitted CTGAN or TVAE, with the model's own distribution.

ctgan builds a one-hot matrix of every row and then reads it back through pandas. Here a column is drawn directly as an
index, and the condition vector is a look-up instead of a matrix product. docs/fast-draws.md says what is verified.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from rintaw_sampler.adapter import GeneratorError

# The releases whose sampling this module and the SDV one were compared with. Any other release samples natively.
VERIFIED = {
    "ctgan": {"0.12.1"},
    "rdt": {"1.22.0", "2.0.0"},
    "copulas": {"0.14.1"},
    "sdv": {"1.38.5", "2.0.0"},
}
GENERATOR_LAYERS = "Generator Sequential( Residual Linear BatchNorm1d ReLU)* Linear"
DECODER_LAYERS = "Decoder Sequential( Linear ReLU)* Linear"
# Activations computed at once: on a CPU few enough to stay in the cache, on a GPU enough to hide its launches.
CPU_CHUNK_CELLS = 2_000_000
GPU_CHUNK_CELLS = 32_000_000
HIDDEN_CELLS = 512  # A row's activations beside its outputs, in networks of the default size.
MIN_CHUNK_ROWS = 500  # Keeps the work per column above its fixed cost on very wide tables.

# (rows, source of noise) -> the network's outputs, [outputs, rows]
Network = Callable[[int, torch.Generator | None], Tensor]


@contextmanager
def accelerated(model: Any) -> Iterator[None]:
    """Speeds up `model.sample` for the length of the block, or does nothing if the model is not a verified one.

    Look `sample` up on the model inside the block. It is patched, so give a copy that no other thread uses.
    """
    draw = _fast_sample(model)
    if draw is None:
        yield
        return
    from ctgan.synthesizers.base import random_state

    with overridden(model, "sample", partial(random_state(draw), model)):
        yield


@contextmanager
def overridden(target: object, method: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Hides a method of one object, and of no other of its class."""
    vars(target)[method] = replacement
    try:
        yield
    finally:
        del vars(target)[method]


def is_stock(target: object, package: str, *classes: str) -> bool:
    """Whether an object is exactly one of these classes, from a verified release, with no method replaced."""
    kind = type(target)
    return (
        kind.__name__ in classes
        and kind.__module__.startswith(f"{package}.")
        and getattr(sys.modules.get(package), "__version__", None) in VERIFIED[package]
        and not any(callable(value) and callable(getattr(kind, name, None)) for name, value in vars(target).items())
    )


def _fast_sample(model: Any) -> Callable[..., Any] | None:
    if (
        is_stock(model, "ctgan", "CTGAN")
        and is_stock(model._data_sampler, "ctgan", "DataSampler")
        and _is_stock_transformer(model._transformer)
        and _is_stock_network(model._generator, GENERATOR_LAYERS)
        and all(layer.training for layer in model._generator.modules())
    ):
        return _sample_ctgan
    if (
        is_stock(model, "ctgan", "TVAE")
        and _is_stock_transformer(getattr(model, "transformer", None))
        and _is_stock_network(getattr(model, "decoder", None), DECODER_LAYERS)
    ):
        return _sample_tvae
    return None


def _is_stock_transformer(transformer: Any) -> bool:
    return is_stock(transformer, "ctgan", "DataTransformer") and all(
        is_stock(column.transform, "rdt", "OneHotEncoder")
        or (is_stock(column.transform, "rdt", "ClusterBasedNormalizer") and len(column.transform.output_columns) == 2)
        for column in transformer._column_transform_info_list
    )


def _is_stock_network(network: Any, pattern: str) -> bool:
    if not is_stock(network, "ctgan", "Generator", "Decoder"):
        return False
    layers = list(network.modules())
    return (
        re.fullmatch(pattern, " ".join(type(layer).__name__ for layer in layers)) is not None
        and not any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)
        and next(network.parameters()).device.type in ("cpu", "cuda")
    )


def _sample_ctgan(model: Any, n: int, condition_column: Any = None, condition_value: Any = None) -> Any:
    if not _is_count(n):
        return type(model).sample(model, n, condition_column, condition_value)
    condition = None
    if condition_column is not None and condition_value is not None:
        where = model._transformer.convert_column_name_value_to_id(condition_column, condition_value)
        condition = int(model._data_sampler.generate_cond_from_condition_column_info(where, 1).argmax())
    network = _generator(model, condition)
    values, choices = _draw(model._transformer, network, _draw_index, n, model._batch_size, model._device)
    return _table(model._transformer, values, choices)


def _sample_tvae(model: Any, samples: int) -> Any:
    if not _is_count(samples):
        return type(model).sample(model, samples)

    def network(rows: int, source: torch.Generator | None) -> Tensor:
        *hidden, last = model.decoder.seq
        state = torch.randn(rows, model.embedding_dim, generator=source, device=model._device)
        for layer in hidden:
            state = state.relu_() if isinstance(layer, nn.ReLU) else layer(state)
        return torch.addmm(last.bias[:, None], last.weight, state.T)

    values, choices = _draw(model.transformer, network, _largest_index, samples, 1, model._device)
    spread = model.decoder.sigma.detach().cpu().numpy()[_value_outputs(model.transformer)]
    return _table(model.transformer, values + spread[:, None] * np.random.standard_normal(values.shape), choices)


def _is_count(rows: object) -> bool:
    """Anything else is left to ctgan, for its own empty table or error."""
    return isinstance(rows, int | np.integer) and bool(rows > 0)


def _generator(model: Any, condition: int | None) -> Network:
    """CTGAN's generator, on any number of whole batches. Each batch is normalised by its own statistics."""
    *blocks, last = model._generator.seq
    noise_width, batch = model._embedding_dim, model._batch_size
    conditions = model._data_sampler.dim_cond_vec()
    width = last.in_features - conditions

    @torch.no_grad()
    def offsets(layer: nn.Linear) -> Tensor:
        """[conditions, outputs]: the bias, plus what each one-hot condition adds."""
        return (layer.weight[:, -conditions:].T + layer.bias).contiguous() if conditions else layer.bias[None]

    block_offsets, last_offsets = [offsets(block.fc) for block in blocks], offsets(last)

    def network(rows: int, source: torch.Generator | None) -> Tensor:
        if conditions and condition is None:
            chosen = torch.as_tensor(model._data_sampler.sample_original_condvec(rows).argmax(1), device=model._device)
        else:
            chosen = torch.full((rows,), condition or 0, device=model._device)
        # Each block puts its output to the left of its input, so one buffer is filled from the right.
        state = torch.empty(rows, width, device=model._device)
        known = noise_width
        state[:, -known:] = torch.randn(rows, known, generator=source, device=model._device)
        for block, offset in zip(blocks, block_offsets, strict=True):
            hidden = offset.index_select(0, chosen).addmm_(state[:, -known:], block.fc.weight[:, :known].T)
            output = state[:, -known - hidden.shape[1] : -known]
            for group, place in zip(torch.split(hidden, batch), torch.split(output, batch), strict=True):
                normal = batch_norm(group, None, None, block.bn.weight, block.bn.bias, training=True, eps=block.bn.eps)
                torch.clamp(normal, min=0, out=place)
            known += hidden.shape[1]
        return torch.mm(last.weight[:, :width], state.T).add_(last_offsets.index_select(0, chosen).T)

    return network


def _draw_index(logits: Tensor, source: torch.Generator | None) -> Tensor:
    """One category a row from [categories, rows]. The winner of a Gumbel softmax follows softmax(logits)."""
    totals = (logits - logits.amax(0)).exp_().cumsum_(0)
    cut = torch.rand(logits.shape[1], generator=source, device=logits.device) * totals[-1]
    return totals[:-1].le_(cut).sum(0)


def _largest_index(logits: Tensor, source: torch.Generator | None) -> Tensor:
    """TVAE takes the first maximum after tanh, which saturates, so ties are real. Several times faster than argmax."""
    scores = logits.tanh()
    countdown = torch.arange(len(logits), 0, -1, dtype=logits.dtype, device=logits.device)
    return len(logits) - scores.eq_(scores.amax(0)).mul_(countdown[:, None]).amax(0)


def _value_outputs(transformer: Any) -> list[int]:
    """The outputs that hold a continuous column's position within its mode."""
    spans = [span for column in transformer.output_info_list for span in column]
    ends = np.cumsum([span.dim for span in spans])
    return [int(end) - 1 for span, end in zip(spans, ends, strict=True) if span.activation_fn == "tanh"]


@torch.no_grad()
def _draw(
    transformer: Any,
    network: Network,
    choose: Callable[[Tensor, torch.Generator | None], Tensor],
    rows: int,
    batch: int,
    device: torch.device,
) -> tuple[np.ndarray, np.ndarray]:
    """Positions within a mode [continuous columns, rows], and each column's mode or category [columns, rows]."""
    on_cpu = torch.device(device).type == "cpu"
    # The model's random state is torch's CPU generator, so a GPU's generator is seeded from that.
    source = None if on_cpu else torch.Generator(device).manual_seed(int(torch.randint(2**62, ())))
    cells = CPU_CHUNK_CELLS if on_cpu else GPU_CHUNK_CELLS
    chunk = max(cells // (transformer.output_dimensions + HIDDEN_CELLS), MIN_CHUNK_ROWS)
    chunk = -(-chunk // batch) * batch
    spans = [span for column in transformer.output_info_list for span in column]
    value_outputs = _value_outputs(transformer)
    values = torch.empty(len(value_outputs), rows)
    choices = torch.empty(len(transformer.output_info_list), rows, dtype=torch.int32)
    for start in range(0, rows, chunk):
        wanted = min(chunk, rows - start)
        outputs = network(-(-wanted // batch) * batch, source)[:, :wanted]
        if not outputs.sum().isfinite():
            raise GeneratorError("The model's network gives values that are not finite; fit it again.")
        parts = zip(spans, torch.split(outputs, [span.dim for span in spans]), strict=True)
        picked = [choose(logits, source) for span, logits in parts if span.activation_fn == "softmax"]
        choices[:, start : start + wanted] = torch.stack(picked)
        values[:, start : start + wanted] = outputs[value_outputs].tanh_()
    return values.numpy(), choices.numpy()


def _table(transformer: Any, values: np.ndarray, choices: np.ndarray) -> Any:
    positions = iter(values)
    columns = {}
    for column, choice in zip(transformer._column_transform_info_list, choices, strict=True):
        name, encoder = column.column_name, column.transform
        dtype = transformer._column_raw_dtypes[name]
        if column.column_type == "continuous":
            pairs = np.column_stack([next(positions), choice]).astype(np.float64, copy=False)
            columns[name] = encoder._reverse_transform(pairs).astype(dtype)
        else:
            columns[name] = pd.Series(encoder.dummies).astype(dtype).take(choice)
            columns[name].index = pd.RangeIndex(len(choice))
    table = pd.DataFrame(columns)
    return table if transformer.dataframe else table.to_numpy()
