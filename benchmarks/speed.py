"""The speed of `select` and `detect` against the plain loop, and on a GPU against the CPU."""

import multiprocessing
import warnings
from functools import partial
from threading import Barrier

import numpy as np
import pandas as pd
import torch

from rintaw_sampler import Key, Paper, WatermarkedSampler, detect, select

from .common import best_time, fresh_key, parser, show
from .plain_loop import plain_loop

CANDIDATES, GPU_CANDIDATES, GPU_COLUMNS = 300_000, 10_000_000, 15
WIDE_CANDIDATES, SINGLE_CALLS, BUSY_PROCESSES = 200_000, 1000, 3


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


def on_wide_table(random: np.random.Generator) -> None:
    key, table = fresh_key(random), pd.DataFrame(random.normal(size=(WIDE_CANDIDATES, 100)))
    plain = best_time(partial(plain_loop, table, random.bytes(32), random))
    seconds = best_time(partial(select, table, key, device="cpu"))
    header = [f"{len(table):,} candidates of 100 floats", "seconds", "× the plain loop's speed"]
    show(header, [["the plain loop", plain, 1.0], ["`select`", seconds, plain / seconds]])
    small = {"marked": select(table.head(2000), key), "unmarked": table.head(1000)}
    times = {name: best_time(partial(detect, rows, key, device="cpu"), 9) for name, rows in small.items()}
    show(["`detect`, 1,000 rows of 100 floats", "ms"], ([n, round(1000 * t)] for n, t in times.items()))


def single_rows(tables: dict[str, pd.DataFrame], random: np.random.Generator) -> None:
    """The model hands out rows that are ready, so all the time is the sampler's."""
    lines = []
    for name, table in tables.items():
        pairs = iter([table.iloc[start : start + 2].copy() for start in range(0, 2 * SINGLE_CALLS, 2)])
        sampler = WatermarkedSampler(lambda _, pairs=pairs: next(pairs), fresh_key(random), device="cpu")
        with warnings.catch_warnings(action="ignore"):
            times = 1000 * np.array([best_time(partial(sampler.sample, 1), 1) for _ in range(SINGLE_CALLS)])
        lines.append([name, float(np.median(times)), times[1:].mean()])
    show(["`sample(1)`", "median ms", "mean ms"], lines)


def _detections(table: pd.DataFrame, threads: int | None, start: Barrier) -> float:
    if threads:
        torch.set_num_threads(threads)
    job = partial(detect, table, Key(bytes(32)), device="cpu")
    job()
    start.wait()
    return best_time(lambda: [job() for _ in range(20)], 1) / 20


def on_busy_machine(table: pd.DataFrame) -> None:
    context, times = multiprocessing.get_context("spawn"), []
    with context.Manager() as manager:
        for threads in (None, 1):
            with context.Pool(BUSY_PROCESSES) as pool:
                jobs = [(table, threads, manager.Barrier(BUSY_PROCESSES))] * BUSY_PROCESSES
                times.append(1000 * float(np.mean(pool.starmap(_detections, jobs, chunksize=1))))
    header = [f"`detect`, 1,000 rows, {BUSY_PROCESSES} processes", "default threads, ms", "one thread, ms", "ratio"]
    show(header, [["unmarked", *times, times[0] / times[1]]])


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
        table = pd.read_parquet(args.data / "real" / f"{name}.parquet")
        on_cpu(of_the_same_shape(table, CANDIDATES, random), random)
    on_wide_table(random)
    single_rows({name: table, "4 floats": pd.DataFrame(random.normal(size=(2 * SINGLE_CALLS, 4)))}, random)
    on_busy_machine(table.head(1000))
    if torch.cuda.is_available():
        on_gpu(random)


if __name__ == "__main__":
    main()
