"""The CPU time of `select` and `detect` against the plain loop on a real table, and that of small calls."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

from rintaw_sampler import Paper, WatermarkedSampler, detect, select

from .common import cpu_times, fresh_key, parser, show
from .plain_loop import plain_loop

CANDIDATES = 300_000
SINGLE_CALLS = 300


def of_the_same_shape(table: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Resampled rows, made distinct by noise in the most varied number, since repeats would save work."""
    drawn = table.sample(rows, replace=True, random_state=random, ignore_index=True)
    name = table.select_dtypes("number").nunique().idxmax()
    drawn[name] += (random.normal(size=rows) * table[name].std() / 10).astype(table[name].dtype)
    return drawn


def against_the_loop(table: pd.DataFrame, random: np.random.Generator) -> None:
    key = fresh_key(random)
    marked = select(table, key, device="cpu")
    jobs = {
        "the plain loop": partial(plain_loop, table, random.bytes(32), random),
        "`select`": partial(select, table, key, device="cpu"),
        "`select`, `Paper`": partial(select, table, key, method=Paper(), device="cpu"),
        "`detect`, the candidates": partial(detect, table, key, device="cpu"),
        "`detect`, the marked half": partial(detect, marked, key, device="cpu"),
    }
    times = dict(zip(jobs, cpu_times(list(jobs.values()), 2), strict=True))
    lines = [[name, time, times["the plain loop"] / time] for name, time in times.items()]
    show([f"{len(table):,} candidates", "seconds", "× the plain loop's speed"], lines)
    small = {"marked": marked.head(1000), "unmarked": table.head(1000)}
    seconds = cpu_times([partial(detect, rows, key, device="cpu") for rows in small.values()], 5)
    show(
        ["`detect`, 1,000 rows", "ms"], ([name, round(1000 * each)] for name, each in zip(small, seconds, strict=True))
    )


def single_rows(tables: dict[str, pd.DataFrame], random: np.random.Generator) -> None:
    """The model hands out rows that are ready, so all the time is the sampler's."""
    lines = []
    for name, table in tables.items():
        pairs = iter([table.iloc[start : start + 2].copy() for start in range(0, 2 * SINGLE_CALLS, 2)])
        sampler = WatermarkedSampler(lambda _, pairs=pairs: next(pairs), fresh_key(random), device="cpu")
        with warnings.catch_warnings(action="ignore"):
            times = 1000 * np.array(cpu_times([partial(sampler.sample, 1)] * SINGLE_CALLS, 1))
        lines.append([name, float(np.median(times)), times[1:].mean()])
    show(["`sample(1)`", "median ms", "mean ms"], lines)


def main() -> None:
    args = parser(__doc__).parse_args()
    random = np.random.default_rng(args.seed)
    for name in args.tables or ["adult"]:
        table = pd.read_parquet(args.data / "real" / f"{name}.parquet")
        against_the_loop(of_the_same_shape(table, CANDIDATES, random), random)
    single_rows({name: table, "4 floats": pd.DataFrame(random.normal(size=(2 * SINGLE_CALLS, 4)))}, random)


if __name__ == "__main__":
    main()
