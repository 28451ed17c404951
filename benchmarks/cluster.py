"""Sampling and detection on a local Ray cluster, as ratios to one process on one core."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from rintaw_sampler import WatermarkedSampler, cluster, detect
from rintaw_sampler.files import write_batches

from .common import best_time, fresh_key, parser, real_tables, show


class Shuffled:
    """A model that costs next to nothing, so that the rest shows: each cell is drawn from its column."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def sample(self, n: int) -> pd.DataFrame:
        columns = self.table.items()
        return pd.DataFrame({name: cells.array.take(np.random.randint(len(cells), size=n)) for name, cells in columns})


def compare(model: Shuffled, rows: int, workers: int, random: np.random.Generator) -> list[list[object]]:
    key, found = fresh_key(random), []
    with tempfile.TemporaryDirectory() as scratch:
        file, folder = Path(scratch, "rows.parquet"), Path(scratch, "shards")
        jobs = {
            "sample": (
                lambda: write_batches(file, WatermarkedSampler(model, key, device="cpu").iter_batches(rows)),
                lambda: cluster.sample(model, key, rows, folder, shard_rows=-(-rows // (5 * workers)), progress=False),
            ),
            "detect": (
                lambda: found.append(detect(folder, key, device="cpu")),
                lambda: found.append(cluster.detect(folder, key)),
            ),
        }
        times = {name: [best_time(job, 1) for job in pair] for name, pair in jobs.items()}
    checks = {"sample": f"{found[1].rows:,} rows, {found[1].verdict}", "detect": f"equal: {found[0] == found[1]}"}
    return [[name, f"{rows:,}", one, many, one / many, checks[name]] for name, (one, many) in times.items()]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    options.add_argument("--workers", type=int, default=2)
    args = options.parse_args()
    torch.set_num_threads(1)
    random = np.random.default_rng(args.seed)
    with cluster.local(cpus=args.workers):
        show(
            ["table", "job", "rows", "one process, s", f"{args.workers} workers, s", "speed-up", "check"],
            (
                [name, *line]
                for name, table in real_tables(args, "adult").items()
                for rows in args.rows
                for line in compare(Shuffled(table), rows, args.workers, random)
            ),
        )


if __name__ == "__main__":
    main()
