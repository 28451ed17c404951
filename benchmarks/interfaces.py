"""The CPU time of each interface on narrow, wide and text-heavy tables, and the memory that a long file takes."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rintaw_sampler import Key, WatermarkedSampler, detect, select, trace
from rintaw_sampler.audit import audit

from .common import cpu_times, show
from .speed_tables import RANDOM, WORDS, amounts, text

NAMES = [f"customer {i}" for i in range(1000)]
JOBS = ["sample", "select", "detect", "trace"]


def narrow(n: int) -> pd.DataFrame:
    return amounts(n, 3).assign(label=RANDOM.choice(WORDS[:5], n))


def wide(n: int) -> pd.DataFrame:
    return amounts(n, 100)


MODELS = {"narrow": narrow, "wide": wide, "text": text}


def command(line: str, folder: Path) -> tuple[float, float]:
    """The CPU seconds and peak gigabytes of one `rintaw` command."""
    start = _children_seconds()
    environment = os.environ | {"RINTAW_KEY": str(folder / "key"), "PYTHONPATH": str(Path(__file__).parents[1])}
    # VmHWM, unlike getrusage, leaves out the memory that the child inherits from this process.
    measured = "import sys; from rintaw_sampler.cli.main import main; s = main(); "
    measured += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(s)"
    done = subprocess.run(
        [sys.executable, "-c", measured, *line.split()], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return _children_seconds() - start, int(done.stdout.split()[-1]) * 1024 / 1e9


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def timings(shape: str, rows: int, names: list[str], folder: Path) -> list[object]:
    model, key = MODELS[shape], Key.load(folder / "key")
    candidates = model(2 * rows)
    candidates.to_parquet(folder / "in.parquet")
    if {"detect", "trace"} & set(names):
        marked = select(candidates, key)
        marked.to_parquet(folder / "marked.parquet")
    jobs = {
        "sample": lambda: WatermarkedSampler(model, key).sample(rows),
        "select": lambda: select(candidates, key),
        "detect": lambda: detect(marked, key),
        "trace": lambda: trace(marked, key, NAMES),
    }
    lines = {
        "sample": f"sample benchmarks.interfaces:{shape} --rows {rows} --output out.parquet --overwrite",
        "select": "select in.parquet --output out.parquet --overwrite",
        "detect": "detect marked.parquet",
        "trace": "trace marked.parquet --recipients names.txt",
    }
    python = [f"{seconds:.3f}" for seconds in cpu_times([jobs[name] for name in names], 3 if rows <= 1000 else 1)]
    return [shape, f"{rows:,}", *python, *(f"{command(lines[name], folder)[0]:.1f}" for name in names)]


def audits(folder: Path) -> Iterator[list[object]]:
    for model in (narrow, wide, text):
        [seconds] = cpu_times([lambda model=model: audit(model, Key.load(folder / "key"))], 1)
        yield [
            model.__name__,
            seconds,
            command(f"audit benchmarks.interfaces:{model.__name__} --report a.html", folder)[0],
        ]


def scale(sizes: list[int], folder: Path) -> Iterator[list[object]]:
    for rows in sizes:
        made = command(f"sample benchmarks.speed_tables:mixed --rows {rows} --output out.parquet --overwrite", folder)
        yield [f"{rows:,}", *made, *command("detect out.parquet", folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 1000, 1_000_000])
    parser.add_argument("--parts", nargs="+", default=["calls", "audit", "scale"], choices=["calls", "audit", "scale"])
    parser.add_argument("--tables", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--jobs", nargs="+", default=JOBS, choices=JOBS)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Fewer than")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Key.generate().save(folder / "key")
        (folder / "names.txt").write_text("\n".join(NAMES))
        if "calls" in args.parts:
            header = ["table", "marked rows", *args.jobs, *(f"`rintaw {job}`" for job in args.jobs)]
            show(header, (timings(shape, rows, args.jobs, folder) for shape in args.tables for rows in args.rows))
        if "audit" in args.parts:
            show(["table", "audit", "`rintaw audit`"], audits(folder))
        if "scale" in args.parts:
            show(["rows", "sample, seconds", "sample, GB", "detect, seconds", "detect, GB"], scale(args.rows, folder))


if __name__ == "__main__":
    main()
