"""What the benchmarks share: tables, keys, fitted models, timing and output."""

import argparse
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rintaw_sampler import Key

SIX = ("adult", "default", "shoppers", "magic", "beijing", "news")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rintaw-sampler" / "benchmarks"
# The column that is predicted, where it is not the last.
TARGETS = {
    "beijing": "pm2.5",
    "news": "shares",
    "mushroom": "type",
    "netflix": "type",
    "king": "price",
    "diamonds": "price",
}


def parser(description: str | None, trials: int | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds real/NAME.parquet")
    parser.add_argument("--tables", nargs="+", help="names, or 'six', 'others' or 'all'")
    parser.add_argument("--seed", type=int, default=2027)
    if trials:
        parser.add_argument("--trials", type=int, default=trials)
    return parser


def real_tables(args: argparse.Namespace, default: str = "six") -> dict[str, pd.DataFrame]:
    found = sorted(path.stem for path in (args.data / "real").glob("*.parquet"))
    others = [name for name in found if name not in SIX]
    sets = {"six": SIX, "others": others, "all": [name for name in SIX if name in found] + others}
    names = [name for word in args.tables or [default] for name in sets.get(word, [word])]
    return {name: pd.read_parquet(args.data / "real" / f"{name}.parquet") for name in names}


def target(name: str, table: pd.DataFrame) -> str:
    return TARGETS.get(name, table.columns[-1])


def fresh_key(random: np.random.Generator) -> Key:
    return Key(random.bytes(32))


def fresh_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))


class Deck:
    """A perfect generator: real rows, dealt without replacement."""

    def __init__(self, table: pd.DataFrame, random: np.random.Generator) -> None:
        self.table, self.order, self.dealt = table, random.permutation(len(table)), 0

    def sample(self, n: int) -> pd.DataFrame:
        rows = self.order[self.dealt : self.dealt + n]
        self.dealt += len(rows)
        return self.table.iloc[rows].reset_index(drop=True)


def best_time(job: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter) -> float:
    """The shortest of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def cpu_times(jobs: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """The least CPU seconds of each job. They take turns, so that they meet the same load on the machine."""
    return np.min([[best_time(job, 1, time.process_time) for job in jobs] for _ in range(repeats)], axis=0).tolist()


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, each row as it arrives."""
    print("\n|", " | ".join(header), "|\n|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def show_check(checks: Mapping[str, Callable[..., Iterator[list[object]]]], args: argparse.Namespace) -> None:
    """Runs the check that the command line names. It yields its table's header, and then the rows."""
    rows = checks[args.check](args, np.random.default_rng(args.seed))
    show([str(name) for name in next(rows)], rows)
