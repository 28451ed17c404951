"""How long screening takes, beside the time that pandas takes to write the same table as CSV.

python -m benchmarks.screening_speed --data FOLDER
"""

import time
from collections.abc import Callable
from functools import partial

import pandas as pd

from rintaw_sampler.screening import screen

from .screening import show
from .screening_corpus import parser


def timed(job: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    data, lines = parser(__doc__).parse_args().data, []
    for name in ("adult", "higgs"):
        real = pd.read_parquet(data / "real" / f"{name}.parquet")
        screen(real.head(1000))  # The first call pays for imports.
        for rows in (1000, 100_000):
            table = real.sample(rows, replace=rows > len(real), random_state=0)
            (wall, cpu), (baseline, _) = timed(partial(screen, table)), timed(table.to_csv)
            lines.append([name, f"{rows:,} × {table.shape[1]}", f"{wall:.2f}", f"{cpu:.2f}", f"{wall / baseline:.1f}"])
    show(["table", "size", "seconds", "CPU seconds", "ratio to `to_csv`"], lines)


if __name__ == "__main__":
    main()
