"""Builds the screening corpus, and with --output trains the shipped model on its training part.

python -m benchmarks.screening_corpus --data FOLDER --output rintaw_sampler/screening/model.npz
"""

import argparse
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from rintaw_sampler.screening import corpus
from rintaw_sampler.screening.generators import generate
from rintaw_sampler.screening.training import train

from . import screening_generators
from .screening_made_up import made_up
from .screening_tables import PAPER, TESTED, TRAINED, published

ROWS = 1000
# The paper's detectors learn each table's rows, and so need more of them.
PAPER_ROWS = 10_000
MADE_UP = "script"
# Each generator imitates one in so many tables. Many tables teach more than long fits do.
ONE_IN = {"trees": 1, "mixture": 3, "blend": 3, "flow": 3, "language": 5, "copula": 4, "forest": 5, "tvae": 10}
ONE_IN |= {"ctgan": 30}
STEPS = {"tvae": 800, "ctgan": 300}


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, required=True, help="a folder with real/ and synthetic/ Parquet files")
    options.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rintaw-sampler" / "screening")
    return options


def build_training(data: Path, cache: Path) -> Path:
    return _build(data, cache / "training", TRAINED, range(100))


def build_tested(data: Path, cache: Path) -> Path:
    return _build(data, cache / "tested", TESTED, range(100, 120))


def _build(data: Path, folder: Path, names: list[str], made_up_seeds: range) -> Path:
    for position, name in enumerate(tqdm(names, desc=folder.name)):
        if not corpus.is_usable(table := published(data, name)):
            continue
        real = corpus.add_real(folder, name, table)
        for offset, (generator, one_in) in enumerate(ONE_IN.items()):
            is_papers = name in PAPER and generator in ("copula", "tvae", "ctgan")
            if is_papers or (position + offset) % one_in == 0:
                make = partial(_imitate, name, real, generator, PAPER_ROWS if is_papers else ROWS)
                corpus.add_generated(folder, name, generator, make)
        for file in sorted((data / "synthetic").glob(f"{name}.*.parquet")):
            corpus.add_ready_made(folder, file)
    for seed in made_up_seeds:
        corpus.add_generated(folder, f"made_up_{seed}", MADE_UP, partial(made_up, seed))
    return folder


def _imitate(name: str, real: pd.DataFrame, generator: str, rows: int) -> pd.DataFrame:
    if not hasattr(screening_generators, generator):
        return generate(generator, real, rows, STEPS.get(generator, 1))
    with warnings.catch_warnings(action="ignore"):
        return getattr(screening_generators, generator)(real, rows, np.random.default_rng(zlib.crc32(name.encode())))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--output", type=Path, help="where to write the trained model")
    args = options.parse_args()
    training = build_training(args.data, args.cache)
    if args.output:
        train(training).save(args.output)
    else:
        build_tested(args.data, args.cache)


if __name__ == "__main__":
    main()
