"""The time for marked rows, divided by the time for as many of the model's own plain rows."""

import argparse
import dataclasses
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import silu

from rintaw_sampler import Key, WatermarkedSampler
from rintaw_sampler.adapters.tabsyn import Multistep, Original, TabSyn
from rintaw_sampler.adapters.tabsyn.checkpoint import Checkpoint
from rintaw_sampler.adapters.tabsyn.folder import locate, read_folder
from rintaw_sampler.adapters.tabsyn.networks import DENOISER_PREFIX, embed_levels, linear
from rintaw_sampler.sampling.registry import adapter_for
from rintaw_sampler.sampling.supply import CALL_ROWS

from .common import CACHE, best_time, show

MODELS = ("GaussianCopulaSynthesizer", "CTGANSynthesizer", "CopulaGANSynthesizer", "TVAESynthesizer", "CTGAN", "TVAE")
TRAINING_ROWS = 5_000
EPOCHS = 10  # Sampling time depends on the network's shape, not on how well it was trained.
SMALL_ROWS = 1_000
TABSYN_WIDTH = 1024  # What TabSyn trains by default.
TABSYN_ROWS = {"cpu": 4_000, "cuda": 40_000}  # A quarter as many at the full width.


def fit(name: str, table: pd.DataFrame) -> Any:
    import ctgan
    import sdv.single_table
    from sdv.metadata import Metadata

    if hasattr(ctgan, name):
        model = getattr(ctgan, name)(epochs=EPOCHS)
        model.fit(table, list(table.select_dtypes(exclude="number")))
        return model
    options = {} if name == "GaussianCopulaSynthesizer" else {"epochs": EPOCHS}
    metadata = Metadata.detect_from_dataframes({"table": table}, infer_keys=None)
    model = getattr(sdv.single_table, name)(metadata, **options)
    model.fit(table if version("sdv").startswith("1.") else {"table": table})
    return model


def fitted(name: str, data: Path) -> Any:
    path = CACHE / f"{name}-sdv{version('sdv')}-ctgan{version('ctgan')}.pkl"
    if not path.exists():
        table = pd.read_parquet(data / "real/adult.parquet").sample(TRAINING_ROWS, random_state=0, ignore_index=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(fit(name, table)))
    return pickle.loads(path.read_bytes())


def clock(device: str) -> Callable[[], float]:
    """CPU time where the CPU does all the work, so that other programs matter less. With a GPU, the wall clock."""
    return time.process_time if device == "cpu" else time.perf_counter


def time_model(model: Any, key: Key, device: str, rows: int, repeats: int) -> list[object]:
    network = getattr(model, "_model", model)
    if hasattr(network, "set_device"):
        network.set_device(torch.device(device))

    def marked() -> None:
        WatermarkedSampler(model, key, device=device).sample(rows)

    def candidates() -> None:
        adapter, calls = adapter_for(model), -(-2 * rows // CALL_ROWS)
        for _ in range(calls):
            adapter.draw(2 * rows // calls)

    # Taking turns, the three meet the same load on the machine.
    jobs = partial(model.sample, rows), marked, candidates
    plain, ours, drawing = np.min([[best_time(job, 1, clock(device)) for job in jobs] for _ in range(repeats)], axis=0)
    return [f"{rows:,}", round(1000 * plain), round(1000 * ours), ours / plain, drawing / plain]


def original_rows(model: TabSyn, checkpoint: Checkpoint, rows: int) -> pd.DataFrame:
    """The original's work: all rows in one batch, and 99 passes through every layer as it is stored."""
    weights = {name.removeprefix(DENOISER_PREFIX): each.to(model.device) for name, each in checkpoint.denoiser.items()}

    def network(x: torch.Tensor, sigma: float) -> torch.Tensor:
        x = linear(weights, "proj", x) + embed_levels(weights, torch.tensor([sigma], device=model.device))
        for layer in ("mlp.0", "mlp.2", "mlp.4"):
            x = silu(linear(weights, layer, x))
        return linear(weights, "mlp.6", x)

    noise = torch.randn(Original.draws, rows, checkpoint.latent_mean.numel(), device=model.device)
    return model.decode(Original().solve(network, noise))


def at_full_width(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with an untrained denoiser of TabSyn's usual size, which takes as long as a trained one."""
    h, d = TABSYN_WIDTH, checkpoint.latent_mean.numel()
    sizes = {"proj": (d, h), "mlp.0": (h, 2 * h), "mlp.2": (2 * h, 2 * h), "mlp.4": (2 * h, h), "mlp.6": (h, d)}
    weights = {}
    for name, size in (sizes | {"time_embed.0": (h, h), "time_embed.2": (h, h)}).items():
        weights |= torch.nn.Linear(*size).state_dict(prefix=f"{DENOISER_PREFIX}{name}.")
    return dataclasses.replace(checkpoint, denoiser=weights)


def time_tabsyn(args: argparse.Namespace, key: Key) -> Iterator[list[object]]:
    root, names = locate(args.checkpoints)
    kind = torch.device(args.device).type
    jobs = [(name, read_folder(root, name, verify=True), TABSYN_ROWS[kind]) for name in names]
    jobs.append((f"{names[-1]}, untrained", at_full_width(jobs[-1][1]), TABSYN_ROWS[kind] // 4))
    settings = {"default": torch.float32}
    if kind == "cuda":
        settings["float16"] = torch.float16
    for name, checkpoint, rows in jobs:
        models = {label: TabSyn(checkpoint, args.device, Multistep(), each) for label, each in settings.items()}
        plain = best_time(partial(original_rows, models["default"], checkpoint, rows), 2, clock(args.device))
        for label, model in models.items():
            ours = best_time(
                partial(WatermarkedSampler(model, key, device=args.device).sample, rows), 2, clock(args.device)
            )
            width = len(checkpoint.denoiser[f"{DENOISER_PREFIX}proj.bias"])
            yield [name, width, f"{rows:,}", label, plain, ours, ours / plain]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds real/adult.parquet")
    parser.add_argument("--checkpoints", type=Path, help="a TabSyn folder; by default DATA/../checkpoints/tabsyn")
    parser.add_argument("--models", nargs="+", choices=[*MODELS, "TabSyn"], default=[*MODELS, "TabSyn"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    args.checkpoints = args.checkpoints or args.data / "../checkpoints/tabsyn"
    if "TabSyn" in args.models and not locate(args.checkpoints)[1]:
        parser.error(f"{args.checkpoints} holds no TabSyn checkpoint; give --checkpoints, or --models without TabSyn")
    warnings.simplefilter("ignore")
    key = Key.generate()
    print(f"Device {args.device}, {torch.get_num_threads()} threads, SDV {version('sdv')}, ctgan {version('ctgan')}.")
    if names := [name for name in args.models if name in MODELS]:
        header = ["model of Adult", "rows", "plain, ms", "marked, ms", "marked ÷ plain", "drawing alone ÷ plain"]
        models = ((name, fitted(name, args.data)) for name in names)
        sizes = (args.rows, 2), (SMALL_ROWS, 5)
        show(header, ([name, *time_model(model, key, args.device, *size)] for name, model in models for size in sizes))
    if "TabSyn" in args.models:
        header = ["TabSyn", "width", "rows", "settings", "plain in 99 passes, s", "marked, s", "marked ÷ plain"]
        show(header, time_tabsyn(args, key))


if __name__ == "__main__":
    main()
