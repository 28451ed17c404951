"""The four evaluation protocols of Kindji et al., "Cross-table Synthetic Tabular Data Detection" (section 4)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rintaw_sampler.errors import InputError
from rintaw_sampler.screening.corpus import REAL
from rintaw_sampler.screening.grid import Ints

PROTOCOLS = ("no shift", "cross-generator", "cross-table", "full shift")


def splits(
    protocol: str, tables: NDArray[np.str_], origins: NDArray[np.str_], folds: int = 3, seed: int = 0
) -> Iterator[tuple[Ints, Ints]]:
    """(training rows, test rows) for each fold, given every row's table and origin.

    Each side holds as many real as synthetic rows of each table, so that recognising a table earns nothing.
    Under full shift, a row is dropped if its table is on one side and its generator on the other.
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}.")
    random = np.random.default_rng(seed)
    is_real = origins == REAL
    by_table = by_origin = random.permutation(len(tables)) % folds
    if protocol in ("cross-table", "full shift"):
        by_table = by_origin = _deal(tables, folds, "tables")
    if protocol in ("cross-generator", "full shift"):
        by_origin = by_origin.copy()
        by_origin[~is_real] = _deal(origins[~is_real], folds, "generators")
    if protocol == "cross-generator":
        by_table = by_origin
    for fold in range(folds):
        train, test = (by_table != fold) & (by_origin != fold), (by_table == fold) & (by_origin == fold)
        yield _balance(train, tables, is_real, random), _balance(test, tables, is_real, random)


def _deal(groups: NDArray[np.str_], folds: int, noun: str) -> Ints:
    """Deals whole groups to folds, largest first."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < folds:
        raise InputError(f"{folds} folds need at least as many {noun}, and there are {len(sizes)}.")
    return np.asarray(np.argsort(np.argsort(-sizes, kind="stable"))[codes] % folds)


def _balance(
    chosen: NDArray[np.bool_], tables: NDArray[np.str_], is_real: NDArray[np.bool_], random: np.random.Generator
) -> Ints:
    kept = []
    for table in pd.unique(tables):
        kinds = [np.flatnonzero(chosen & (tables == table) & kind) for kind in (is_real, ~is_real)]
        kept += [random.permutation(rows)[: min(map(len, kinds))] for rows in kinds]
    return np.concatenate(kept)
