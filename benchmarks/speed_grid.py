"""The speed of `select` over a grid of sizes and kinds of table: against the plain loop, and as a command."""

import argparse
import contextlib
import io
import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from rintaw_sampler import Key, select
from rintaw_sampler.cli.main import main as rintaw

from .common import cpu_times, show
from .plain_loop import plain_loop
from .speed_tables import floats, mixed, text

KINDS = {"floats": floats, "mixed": mixed, "text": text}
REPEATED_CELLS = 1_000_000  # A table with no more cells is timed three times, and a larger one once.


def command(folder: Path) -> None:
    """`rintaw select` from Parquet to Parquet. It runs in this process, so its imports are not counted."""
    files = [folder / "in.parquet", "--key", folder / "key", "--output", folder / "out.parquet"]
    with contextlib.redirect_stdout(io.StringIO()):
        if rintaw(["select", *map(str, files), "--overwrite", "--device", "cpu"]):
            raise SystemExit("rintaw select failed.")


def time_cell(kind: str, rows: int, columns: int, folder: Path) -> list[object]:
    table, random = KINDS[kind](rows, columns), np.random.default_rng(0)
    table.to_parquet(folder / "in.parquet")
    jobs = [
        partial(plain_loop, table, random.bytes(32), random),
        partial(select, table, Key.load(folder / "key"), device="cpu"),
        partial(command, folder),
    ]
    loop, python, shell = cpu_times(jobs, 3 if table.size <= REPEATED_CELLS else 1)
    return [kind, f"{rows:,}", columns, round(1000 * loop), round(1000 * python), loop / python, shell / python]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 20_000, 60_000, 200_000, 2_000_000])
    parser.add_argument("--columns", type=int, nargs="+", default=[5, 15, 30, 100, 300])
    parser.add_argument("--max-cells", type=float, default=1e7, help="larger tables are left out")
    args = parser.parse_args()
    grid = itertools.product(args.kinds, args.rows, args.columns)
    cells = [(kind, rows, columns) for kind, rows, columns in grid if rows * columns <= args.max_cells]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Key.generate().save(folder / "key")
        time_cell("mixed", 2000, 5, folder)  # This pays for the imports.
        header = ["table", "candidates", "columns", "plain loop, ms", "`select`, ms"]
        header += ["× the loop's speed", "`rintaw select` ÷ `select`"]
        show(header, (time_cell(*cell, folder) for cell in cells))


if __name__ == "__main__":
    main()
