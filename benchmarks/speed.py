"""The speed of `select` and `detect` against the plain loop, and on a GPU against the CPU."""

from functools import partial

import numpy as np
import pandas as pd
import torch

from rintaw_sampler import Paper, detect, select

from .common import best_time, fresh_key, parser, show
from .plain_loop import plain_loop

CANDIDATES, GPU_CANDIDATES, GPU_COLUMNS = 300_000, 10_000_000, 15


def of_the_same_shape(table: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Resampled rows, made distinct by noise in the most varied number, since repeats would save work."""
    drawn = table.sample(rows, replace=True, random_state=random, ignore_index=True)
    name = table.select_dtypes("number").nunique().idxmax()
    drawn[name] += (random.normal(size=rows) * table[name].std() / 10).astype(table[name].dtype)
    return drawn


def on_cpu(table: pd.DataFrame, random: np.random.Generator) -> None:
    key = fresh_key(random)
    marked = select(table, key, device="cpu")
    jobs = {
        "the plain loop": partial(plain_loop, table, random.bytes(32), random),
        "`select`": partial(select, table, key, device="cpu"),
        "`select`, `Paper`": partial(select, table, key, method=Paper(), device="cpu"),
        "`detect`, the candidates": partial(detect, table, key, device="cpu"),
        "`detect`, the marked half": partial(detect, marked, key, device="cpu"),
    }
    times = {name: best_time(job, 5) for name, job in jobs.items()}
    lines = [[name, time, times["the plain loop"] / time] for name, time in times.items()]
    show([f"{len(table):,} candidates", "seconds", "× the plain loop's speed"], lines)
    small = {"marked": marked.head(1000), "unmarked": table.head(1000)}
    times = {name: best_time(partial(detect, rows, key, device="cpu"), 9) for name, rows in small.items()}
    show(["`detect`, 1,000 rows", "ms"], ([name, round(1000 * time)] for name, time in times.items()))


def on_gpu(random: np.random.Generator) -> None:
    key, rows = fresh_key(random), torch.from_numpy(random.standard_normal((GPU_CANDIDATES, GPU_COLUMNS), np.float32))
    there = rows.cuda()
    cpu, gpu = best_time(lambda: select(rows, key), 1), best_time(lambda: select(there, key)[-1].cpu())
    line = [torch.cuda.get_device_name(), cpu, gpu, cpu / gpu, GPU_CANDIDATES / gpu / 1e6]
    show(["GPU", "CPU seconds", "GPU seconds", "× the CPU's speed", "million candidates a second"], [line])


def main() -> None:
    args = parser(__doc__).parse_args()
    random = np.random.default_rng(args.seed)
    for name in args.tables or ["adult"]:
        on_cpu(of_the_same_shape(pd.read_parquet(args.data / "real" / f"{name}.parquet"), CANDIDATES, random), random)
    if torch.cuda.is_available():
        on_gpu(random)


if __name__ == "__main__":
    main()
