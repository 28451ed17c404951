"""Times each interface at several sizes on narrow, wide and text-heavy tables, then ten million rows in a file."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from rintaw_sampler import Key, WatermarkedSampler, detect, select, trace
from rintaw_sampler.audit import audit

from .common import best_time, show

RANDOM = np.random.default_rng(0)
WORDS = np.array([f"word{i}" for i in range(5000)], dtype=object)
NAMES = [f"customer {i}" for i in range(1000)]
JOBS = ["sample", "select", "detect", "trace"]


def numbers(n: int, columns: int) -> pd.DataFrame:
    values = RANDOM.standard_normal((n, columns)) + RANDOM.standard_normal((n, 1))
    return pd.DataFrame((100 * values).round(1)).add_prefix("x")


def narrow(n: int) -> pd.DataFrame:
    return numbers(n, 3).assign(label=RANDOM.choice(WORDS[:5], n))


def wide(n: int) -> pd.DataFrame:
    return numbers(n, 100)


def text(n: int) -> pd.DataFrame:
    phrases = {
        f"note {i}": RANDOM.choice(WORDS + " and some more text about ", n) + RANDOM.choice(WORDS, n) for i in "abc"
    }
    return numbers(n, 2).assign(**phrases, **{f"label {i}": RANDOM.choice(WORDS[:200], n) for i in "abc"})


def mixed(n: int) -> pd.DataFrame:
    """Adult's shape: six numbers and nine labels."""
    return numbers(n, 6).assign(**{f"label {i}": RANDOM.choice(WORDS[: 2 + 2 * i], n) for i in range(9)})


def command(line: str, folder: Path) -> tuple[float, float]:
    """The seconds and peak gigabytes of one `rintaw` command."""
    start = time.perf_counter()
    environment = os.environ | {"RINTAW_KEY": str(folder / "key"), "PYTHONPATH": str(Path(__file__).parents[1])}
    # VmHWM, unlike getrusage, leaves out the memory that the child inherits from this process.
    measured = "import sys; from rintaw_sampler.cli.main import main; s = main(); "
    measured += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(s)"
    done = subprocess.run(
        [sys.executable, "-c", measured, *line.split()], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) * 1024 / 1e9


def timings(shape: str, rows: int, folder: Path) -> list[object]:
    model, key = globals()[shape], Key.load(folder / "key")
    candidates = model(2 * rows)
    marked = select(candidates, key)
    jobs = [
        lambda: model(rows),
        lambda: WatermarkedSampler(model, key).sample(rows),
        lambda: select(candidates, key),
        lambda: detect(marked, key),
        lambda: trace(marked, key, NAMES),
    ]
    candidates.to_parquet(folder / "in.parquet")
    lines = [
        f"sample benchmarks.interfaces:{shape} --rows {rows} --output out.parquet --overwrite",
        "select in.parquet --output out.parquet --overwrite",
        "detect out.parquet",
        "trace out.parquet --recipients names.txt",
    ]
    python = [f"{best_time(job, 3 if rows <= 1000 else 1):.3f}" for job in jobs]
    return [shape, f"{rows:,}", *python, *(f"{command(line, folder)[0]:.1f}" for line in lines)]


def audits(folder: Path) -> Iterator[list[object]]:
    for model in (narrow, wide, text):
        seconds = best_time(lambda model=model: audit(model, Key.load(folder / "key")), 1)
        yield [
            model.__name__,
            seconds,
            command(f"audit benchmarks.interfaces:{model.__name__} --report a.html", folder)[0],
        ]


def scale(folder: Path) -> Iterator[list[object]]:
    for name, rows in (("out.parquet", 10**6), ("out.parquet", 10**7), ("out.csv", 10**7)):
        made = command(f"sample benchmarks.interfaces:mixed --rows {rows} --output {name} --overwrite", folder)
        yield [name, f"{rows:,}", *made, *command(f"detect {name}", folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 1000, 1_000_000])
    parser.add_argument("--parts", nargs="+", default=["calls", "audit", "scale"], choices=["calls", "audit", "scale"])
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Fewer than")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Key.generate().save(folder / "key")
        (folder / "names.txt").write_text("\n".join(NAMES))
        if "calls" in args.parts:
            header = ["table", "marked rows", "model alone", *JOBS, *(f"`rintaw {job}`" for job in JOBS)]
            show(header, (timings(shape, rows, folder) for shape in ("narrow", "wide", "text") for rows in args.rows))
        if "audit" in args.parts:
            show(["table", "audit", "`rintaw audit`"], audits(folder))
        if "scale" in args.parts:
            show(["file", "rows", "sample, seconds", "sample, GB", "detect, seconds", "detect, GB"], scale(folder))


if __name__ == "__main__":
    main()
