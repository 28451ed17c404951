"""The watermarks of the paper's tables, each with the statistic that its authors use."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from rintaw_sampler import Detection, Key, Layered, Paper, detect, select
from rintaw_sampler.format.keyed import keyed
from rintaw_sampler.format.paper_seeds import seed_signs
from rintaw_sampler.format.ranks import Distributions, ranks_of
from rintaw_sampler.tables.cells import read_cells

from . import baselines
from .common import fresh_seed
from .paper_data import Task

ALPHA = 0.01
SEED_COLUMNS = {"default": 7}  # the paper's choice; 3 elsewhere
CPU = torch.device("cpu")


class Reading(NamedTuple):
    z: list[float]  # the authors' statistic, under each key that it was cheap to try
    valid: Detection | None = None  # `detect` with the first key alone, where it applies


Reader = Callable[[pd.DataFrame], Reading]


@dataclass(frozen=True, eq=False)
class Scheme:
    """No mark. `mark` makes a table half as long as its candidates."""

    task: Task

    def mark(self, candidates: pd.DataFrame, key: Key, random: np.random.Generator) -> pd.DataFrame:
        return candidates.head(len(candidates) // 2)

    def reader(self, candidates: pd.DataFrame, keys: Sequence[Key]) -> Reader:
        raise NotImplementedError("No mark, so nothing to read.")


class WGTD(Scheme):
    def mark(self, candidates, key, random):
        return baselines.wgtd_mark(super().mark(candidates, key, random), self.task.numeric, key, random)

    def reader(self, candidates, keys):
        return lambda table: Reading([baselines.wgtd_z(table, self.task.numeric, key) for key in keys])


class TabularMark(Scheme):
    def mark(self, candidates, key, random):
        return baselines.tabularmark_mark(super().mark(candidates, key, random), self.task.numeric[0], key, random)

    def reader(self, candidates, keys):
        column = self.task.numeric[0]
        return lambda table: Reading([baselines.tabularmark_z(table, candidates, column, key) for key in keys])


@dataclass(frozen=True, eq=False)
class Selected(Scheme):
    """A mark by selection, read by `detect`."""

    method: Layered | Paper

    def mark(self, candidates, key, random):
        return select(candidates, key, method=self.method, seed=fresh_seed(random))

    def reader(self, candidates, keys):
        def read(table: pd.DataFrame) -> Reading:
            result = detect(table, keys[0], method=self.method, alpha=ALPHA)
            return Reading([result.z], result)

        return read


class Rintaw(Selected):
    def reader(self, candidates, keys):
        valid, ranks = super().reader(candidates, keys), distributions(candidates, keys[0])

        def read(table: pd.DataFrame) -> Reading:
            # The first key makes the seeds. Further keys give them other signs.
            seeds = row_seeds(table, keys[0], self.method, ranks)
            return Reading([paper_z(seeds, key) for key in keys], valid(table).valid)

        return read


def distributions(table: pd.DataFrame, key: Key) -> Distributions:
    return Distributions(keyed(read_cells(table, CPU), key))


def row_seeds(table: pd.DataFrame, key: Key, method: Paper, reference: Distributions) -> torch.Tensor:
    cells = keyed(read_cells(table, CPU), key)
    return method.seeds(cells, ranks_of(cells, reference))


def paper_z(seeds: torch.Tensor, key: Key) -> float:
    """The z of the paper's section 2.3: every seed counts, even if it is a repeat."""
    return float(seed_signs(seeds, key)[0].sum()) / math.sqrt(len(seeds))


def schemes(task: Task) -> dict[str, Scheme]:
    columns = SEED_COLUMNS.get(task.name, 3)
    return {
        "no mark": Scheme(task),
        "TabularMark": TabularMark(task),
        "WGTD": WGTD(task),
        "Paper": Rintaw(task, Paper(columns, masking=0)),
        "Paper, masked": Rintaw(task, Paper(columns)),
        "Layered": Selected(task, Layered()),
    }
