"""Builds the screening corpus's training part, and trains the shipped model on it.

python -m benchmarks.screening_corpus --data FOLDER --output rintaw_sampler/screening/model.npz
"""

import argparse
import pickle
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from rintaw_sampler.screening import corpus
from rintaw_sampler.screening.examples import Example, Mixture
from rintaw_sampler.screening.features import VERSION
from rintaw_sampler.screening.generators import generate
from rintaw_sampler.screening.training import draw, fit

from . import screening_generators
from .screening_made_up import made_up
from .screening_tables import FRESH, PAPER, TESTED, TRAINED, published

ROWS = 1000
# The paper's detectors learn each table's rows, and so need more of them.
PAPER_ROWS = 10_000
MADE_UP = "script"
# Each generator imitates one in so many tables.
TESTED_ONE_IN = {"trees": 1, "mixture": 3, "blend": 3, "flow": 3, "language": 5, "copula": 4, "forest": 5, "tvae": 10}
TESTED_ONE_IN |= {"ctgan": 30}
# Many tables and many quick generators teach more than long fits do.
TRAINED_ONE_IN = {"trees": 1, "reordered": 2, "mixture": 3, "blend": 2, "flow": 5, "language": 3, "copula": 7}
TRAINED_ONE_IN |= {"forest": 8, "tvae": 7, "ctgan": 75, "matching": 4, "ranks": 4, "noise": 4, "network": 4}
TRAINED_ONE_IN |= {"clusters": 4}
STEPS = {"tvae": 800, "ctgan": 300}


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, required=True, help="a folder with real/ and synthetic/ Parquet files")
    options.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rintaw-sampler" / "screening")
    return options


def build_training(data: Path, cache: Path) -> Path:
    return _build(data, cache / "training", TRAINED, TRAINED_ONE_IN, range(100))


def build_tested(data: Path, cache: Path) -> Path:
    return _build(data, cache / "tested", [*TESTED, *FRESH], TESTED_ONE_IN, range(100, 120), ROWS)


def training_examples(data: Path, cache: Path) -> list[Example | Mixture]:
    """Draws the examples, and leaves those of whole tables in the cache."""
    drawn = draw(build_training(data, cache))
    _examples_file(cache).write_bytes(pickle.dumps([example for example in drawn if isinstance(example, Example)]))
    return drawn


def table_examples(data: Path, cache: Path) -> list[Example]:
    if not _examples_file(cache).exists():
        training_examples(data, cache)
    return pickle.loads(_examples_file(cache).read_bytes())


def _examples_file(cache: Path) -> Path:
    return cache / f"examples of version {VERSION}.pickle"


def _build(
    data: Path, folder: Path, names: list[str], shares: dict[str, int], made_up_seeds: range, rows: int | None = None
) -> Path:
    """Imitations have so many rows, or by default twice as many as their real table, up to the corpus's limit."""
    for position, name in enumerate(tqdm(names, desc=folder.name)):
        if not corpus.is_usable(table := published(data, name)):
            continue
        real = corpus.add_real(folder, name, table)
        for offset, (generator, one_in) in enumerate(shares.items()):
            is_papers = name in PAPER and generator in ("copula", "tvae", "ctgan")
            if is_papers or (position + offset) % one_in == 0:
                length = PAPER_ROWS if is_papers else rows or min(2 * len(real), corpus.SYNTHETIC_ROWS)
                corpus.add_generated(folder, name, generator, partial(_imitate, name, real, generator, length))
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
    options.add_argument("--output", type=Path, required=True, help="where to write the trained model")
    args = options.parse_args()
    fit(training_examples(args.data, args.cache)).save(args.output)


if __name__ == "__main__":
    main()
