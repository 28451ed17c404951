"""Speed on a GPU, beside that of the same machine's CPU. It makes up its own tables. `make gpu` runs it."""

import argparse
import platform
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version

import pandas as pd
import torch

from rintaw_sampler import Key, detect, select

from .common import best_time, show
from .generators import TRAINING_ROWS, fit, time_model
from .speed_tables import floats, mixed

MODELS = ("CTGAN", "CTGANSynthesizer", "TVAE")
MAX_CPU_CELLS = 30_000_000  # A larger table would keep the CPU busy for too long.
REPEATS = 3


def tables(scale: float) -> Iterator[tuple[str, pd.DataFrame | torch.Tensor]]:
    for rows, columns in ((20_000, 15), (200_000, 15), (2_000_000, 15), (20_000_000, 15), (2_000_000, 100)):
        yield "tensor of floats", torch.randn(round(scale * rows), columns, device="cuda")
    for rows in (20_000, 200_000, 2_000_000):
        yield "DataFrame of floats", floats(round(scale * rows))
        yield "DataFrame, mixed", mixed(round(scale * rows))


def finished_select(table: pd.DataFrame | torch.Tensor, key: Key, device: str) -> pd.DataFrame | torch.Tensor:
    kept = select(table, key, device=device)
    torch.cuda.synchronize()
    return kept


def time_table(name: str, table: pd.DataFrame | torch.Tensor, key: Key) -> list[object]:
    """Also checks that rows marked on either device are found on the other."""
    rows, columns = table.shape
    on_host = table.cpu() if isinstance(table, torch.Tensor) else table
    kept = finished_select(table, key, "cuda")
    if not detect(kept[:100_000], key, device="cpu"):
        raise SystemExit(f"The {name} was marked on the GPU and is not found on the CPU.")
    selecting = best_time(partial(finished_select, table, key, "cuda"), REPEATS)
    detecting = best_time(partial(detect, table, key, device="cuda"), REPEATS)
    line = [name, f"{rows:,}", columns, rows / selecting / 1e6, round(1000 * selecting)]
    if rows * columns > MAX_CPU_CELLS:
        return [*line, "", round(1000 * detecting), ""]
    if not detect(finished_select(on_host, key, "cpu"), key, device="cuda"):
        raise SystemExit(f"The {name} was marked on the CPU and is not found on the GPU.")
    jobs = partial(select, on_host, key, device="cpu"), partial(detect, on_host, key, device="cpu")
    on_cpu = [round(1000 * best_time(job, 1)) for job in jobs]
    return [*line, on_cpu[0], round(1000 * detecting), on_cpu[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows of every table")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    warnings.simplefilter("ignore")
    key = Key.generate()
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "pandas", "sdv", "ctgan"))
    print(f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, {torch.get_num_threads()} CPU threads.")
    print(f"Python {platform.python_version()}, {packages}.")

    header = ["candidates", "rows", "columns", "`select`, million a second"]
    header += ["`select`, ms", "on the CPU", "`detect`, ms", "on the CPU"]
    show(header, (time_table(name, table, key) for name, table in tables(args.scale)))

    sizes = [round(args.scale * rows) for rows in (100_000, 1_000_000)]
    models = ((name, fit(name, mixed(TRAINING_ROWS))) for name in MODELS)
    lines = ([name, *time_model(model, key, "cuda", rows, 2)] for name, model in models for rows in sizes)
    show(["model", "rows", "plain, ms", "marked, ms", "marked ÷ plain", "drawing alone ÷ plain"], lines)


if __name__ == "__main__":
    main()
