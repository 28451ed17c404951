"""Faster draws from a fitted CTGAN or TVAE, with the model's own distribution.

ctgan builds a one-hot matrix of every row and then reads it back through pandas. Here a column is drawn directly as an
index, and the condition vector is a look-up instead of a matrix product. docs/fast-draws.md says what is verified.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rintaw_sampler.adapter import GeneratorError

from ..layers import dense, inference
from ..stock import is_stock, is_unchanged, overridden

# The code that this module replaces.
_TABLE_CODE = {
    "ctgan.data_transformer:DataTransformer.inverse_transform": "98d424d2be62",
    "ctgan.data_transformer:DataTransformer._inverse_transform_continuous": "63943974d21f",
    "ctgan.data_transformer:DataTransformer._inverse_transform_discrete": "939171d9f70b",
    "rdt.transformers:ClusterBasedNormalizer.reverse_transform": "bb592b349f12",
    "rdt.transformers:OneHotEncoder.reverse_transform": "bb592b349f12",
    "rdt.transformers:OneHotEncoder._reverse_transform": "3479bf434221",
    "rdt.transformers.utils:try_convert_to_dtype": "0bd89561fd16",
}
CTGAN_CODE = _TABLE_CODE | {
    "ctgan:CTGAN.sample": "734c611d142e",
    "ctgan:CTGAN._apply_activate": "33a33fc69b3a",
    "ctgan:CTGAN._gumbel_softmax": "1fb732c14760",
    "ctgan.synthesizers.ctgan:Generator.forward": "9389b35dd844",
    "ctgan.synthesizers.ctgan:Residual.forward": "0638ae587943",
    "ctgan.data_sampler:DataSampler.sample_original_condvec": "21fe4d342f98",
    "ctgan.data_sampler:DataSampler.generate_cond_from_condition_column_info": "52d3e066afb5",
}
TVAE_CODE = _TABLE_CODE | {
    "ctgan:TVAE.sample": "2b1807f41b80",
    "ctgan.synthesizers.tvae:Decoder.forward": "ed9e2de0fe0c",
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


def _fast_sample(model: Any) -> Callable[..., Any] | None:
    if (
        is_stock(model, "ctgan", "CTGAN")
        and is_unchanged(CTGAN_CODE)
        and is_stock(model._data_sampler, "ctgan", "DataSampler")
        and _is_stock_transformer(model._transformer)
        and _is_stock_network(model._generator, GENERATOR_LAYERS)
        and all(layer.training for layer in model._generator.modules())
    ):
        return _sample_ctgan
    if (
        is_stock(model, "ctgan", "TVAE")
        and is_unchanged(TVAE_CODE)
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


@inference()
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


@inference()
def _sample_tvae(model: Any, samples: int) -> Any:
    if not _is_count(samples):
        return type(model).sample(model, samples)

    *hidden, last = (layer for layer in model.decoder.seq if isinstance(layer, nn.Linear))

    def network(rows: int, source: torch.Generator | None) -> Tensor:
        state = last.weight.new_empty(rows, model.embedding_dim).normal_(generator=source)
        for layer in hidden:
            state = dense(state, layer.weight, layer.bias, "relu")
        return dense(last.weight, state, None).add_(last.bias[:, None])

    values, choices = _draw(model.transformer, network, _largest_index, samples, 1, model._device)
    spread = model.decoder.sigma.detach().cpu().numpy()[_value_outputs(model.transformer)]
    return _table(model.transformer, values + spread[:, None] * np.random.standard_normal(values.shape), choices)


def _is_count(rows: object) -> bool:
    """Anything else is left to ctgan, for its own empty table or error."""
    return isinstance(rows, int | np.integer) and bool(rows > 0)


def _generator(model: Any, condition: int | None) -> Network:
    """CTGAN's generator, on any number of whole batches. Each batch is normalised by its own statistics."""
    *blocks, last = model._generator.seq
    sampler, batch = model._data_sampler, model._batch_size
    conditions = sampler.dim_cond_vec()
    frequencies = sampler._discrete_column_category_prob[sampler._discrete_column_category_prob != 0]

    def prepared(layer: nn.Linear) -> Callable[[Tensor, Tensor], Tensor]:
        """The layer as a function of its other inputs and of each row's condition, which selects its own bias."""
        weight = layer.weight[:, : layer.in_features - conditions].contiguous()
        biases = (layer.weight[:, -conditions:].T + layer.bias).contiguous() if conditions else layer.bias[None]
        return lambda state, chosen: dense(state, weight, None).add_(biases.index_select(0, chosen))

    layers, last_layer = [prepared(block.fc) for block in blocks], prepared(last)

    def network(rows: int, source: torch.Generator | None) -> Tensor:
        if conditions and condition is None:
            drawn = np.random.choice(len(frequencies), rows, p=frequencies / frequencies.sum())
        else:
            drawn = np.full(rows, condition or 0)
        chosen = torch.from_numpy(drawn).to(last.weight.device)
        state = last.weight.new_empty(rows, model._embedding_dim).normal_(generator=source)
        for block, layer in zip(blocks, layers, strict=True):
            state = torch.cat([_normalised(layer(state, chosen), block.bn, batch).relu_(), state], 1)
        return last_layer(state, chosen).T.contiguous()

    return network


def _normalised(hidden: Tensor, norm: nn.BatchNorm1d, batch: int) -> Tensor:
    """BatchNorm in training mode, in place, on each batch of [rows, features] by itself."""
    batches = hidden.view(-1, batch, hidden.shape[1])
    batches -= batches.mean(1, keepdim=True)
    scale = norm.weight * (batches.square().mean(1, keepdim=True) + norm.eps).rsqrt()
    torch.addcmul(norm.bias, batches, scale, out=batches)
    return hidden


def _draw_index(logits: Tensor, source: torch.Generator | None) -> Tensor:
    """One category a row from [categories, rows]. The winner of a Gumbel softmax follows softmax(logits)."""
    totals = (logits - logits.amax(0)).exp_().cumsum_(0)
    cut = torch.empty_like(totals[-1]).uniform_(generator=source).mul_(totals[-1])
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
    source = None if on_cpu else torch.Generator(device).manual_seed(int(torch.randint(2**62, (), device="cpu")))
    cells = CPU_CHUNK_CELLS if on_cpu else GPU_CHUNK_CELLS
    chunk = max(cells // (transformer.output_dimensions + HIDDEN_CELLS), MIN_CHUNK_ROWS)
    chunk = -(-chunk // batch) * batch
    spans = [span for column in transformer.output_info_list for span in column]
    value_outputs = torch.tensor(_value_outputs(transformer), dtype=torch.int64, device=device)
    values = torch.empty(len(value_outputs), rows, dtype=torch.float64, device="cpu")
    choices = torch.empty(len(transformer.output_info_list), rows, dtype=torch.int32, device="cpu")
    for start in range(0, rows, chunk):
        wanted = min(chunk, rows - start)
        outputs = network(-(-wanted // batch) * batch, source)[:, :wanted]
        if not outputs.sum().isfinite():
            raise GeneratorError("The model's network gives values that are not finite; fit it again.")
        parts = zip(spans, torch.split(outputs, [span.dim for span in spans]), strict=True)
        picked = [choose(logits, source) for span, logits in parts if span.activation_fn == "softmax"]
        choices[:, start : start + wanted] = torch.stack(picked)
        values[:, start : start + wanted] = outputs.index_select(0, value_outputs).tanh_()
    return values.numpy(), choices.numpy()


def _table(transformer: Any, values: np.ndarray, choices: np.ndarray) -> Any:
    positions = iter(values)
    columns = {}
    for column, choice in zip(transformer._column_transform_info_list, choices, strict=True):
        name, encoder = column.column_name, column.transform
        dtype = transformer._column_raw_dtypes[name]
        if column.column_type == "continuous":
            pairs = np.column_stack([next(positions), choice])
            columns[name] = encoder._reverse_transform(pairs).astype(dtype)
        else:
            columns[name] = pd.Series(encoder.dummies).astype(dtype).take(choice)
            columns[name].index = pd.RangeIndex(len(choice))
    table = pd.DataFrame(columns)
    return table if transformer.dataframe else table.to_numpy()
