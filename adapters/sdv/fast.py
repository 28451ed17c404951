"""Faster draws from SDV's single-table synthesizers, with the model's own distribution.

SDV's own `sample` still runs, with its conditions and constraints. Only the steps under it that take the time are
replaced: the model's draw, and the way back from its numbers to the table. docs/fast-draws.md says what is verified.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..ctgan.fast import accelerated as accelerated_network
from ..stock import is_stock, is_unchanged, overridden
from .quantiles import values_at
from .reverse import FORMATTING_CODE, TRANSFORMER_CODE, reverse_by_column, reverse_table

NEURAL = ("CTGANSynthesizer", "TVAESynthesizer", "CopulaGANSynthesizer")
COPULA_CODE = {"copulas.multivariate:GaussianMultivariate.sample": "a8c0fb4afb04"}


@contextmanager
def accelerated(model: Any) -> Iterator[None]:
    """Speeds up a synthesizer's sampling for the length of the block. Whatever is not verified is left as it is.

    The model and its parts are patched, so give a copy that no other thread uses.
    """
    with ExitStack() as stack:

        def replace(target: object, method: str, function: Any) -> None:
            stack.enter_context(overridden(target, method, partial(function, target)))

        if is_stock(model, "sdv", "GaussianCopulaSynthesizer", *NEURAL):
            inner, processor = getattr(model, "_model", None), getattr(model, "_data_processor", None)
            stack.enter_context(accelerated_network(inner))
            if is_stock(inner, "copulas", "GaussianMultivariate") and is_unchanged(COPULA_CODE):
                from copulas.utils import random_state

                replace(inner, "sample", random_state(_sample_copula))
            if _is_stock_pipeline(normalisers := getattr(model, "_gaussian_normalizer_hyper_transformer", None)):
                replace(normalisers, "_reverse_transform", reverse_by_column)
            if _is_stock_pipeline(pipeline := getattr(processor, "_hyper_transformer", None)):
                replace(pipeline, "_reverse_transform", reverse_by_column)
                if is_stock(processor, "sdv", "DataProcessor") and is_unchanged(FORMATTING_CODE):
                    replace(processor, "reverse_transform", reverse_table)
        yield


def _is_stock_pipeline(pipeline: Any) -> bool:
    """Whether it is fitted, and every transformer is rdt's own, which reads and writes only the columns it declares."""
    return (
        is_stock(pipeline, "rdt", "HyperTransformer")
        and is_unchanged(TRANSFORMER_CODE)
        and pipeline._fitted
        and not pipeline._modified_config
        and all(is_stock(each, "rdt", type(each).__name__) for each in pipeline._transformers_sequence)
    )


def _sample_copula(copula: Any, num_rows: int = 1, conditions: dict[Any, Any] | None = None) -> pd.DataFrame:
    copula.check_fit()
    scores, given = copula._get_normal_samples(num_rows, conditions), conditions or {}
    return pd.DataFrame(
        {
            name: np.full(num_rows, given[name]) if name in given else values_at(marginal, scores[name].to_numpy())
            for name, marginal in zip(copula.columns, copula.univariates, strict=True)
        }
    )
