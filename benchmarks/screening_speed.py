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
            first = table.columns[table.nunique().argmax()]
            table[first] = table[first].sample(frac=1, random_state=0).to_numpy()  # Equal rows would save work.
            for reference in (None, real.tail(1000)):
                (wall, cpu), (_, baseline) = timed(partial(screen, table, reference=reference)), timed(table.to_csv)
                size = f"{rows:,} × {table.shape[1]}"
                lines.append(
                    [
                        name,
                        size,
                        "no" if reference is None else "yes",
                        f"{wall:.2f}",
                        f"{cpu:.2f}",
                        f"{cpu / baseline:.1f}",
                    ]
                )
    show(["table", "size", "reference", "seconds", "CPU seconds", "ratio to `to_csv`"], lines)


if __name__ == "__main__":
    main()
