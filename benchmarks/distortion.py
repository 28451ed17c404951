"""What the limit on distortion holds, and what it leaves of the mark.

Parts: `families` is error ÷ plain; `interaction` tests for one that is not there; `excerpts` looks for the mark in
parts of a large release; `printing` is the share of z that is left after numbers are printed.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import chi2, chi2_contingency

from rintaw_sampler import Key, Layered, TooLittleVariety, WatermarkedSampler, detect, select
from rintaw_sampler.audit.edits import EDITS, PRINTING, Editor
from rintaw_sampler.audit.error_ratio import FAMILIES, against_truth, ratios

from .common import SIX, fresh_key, fresh_seed, parser, show
from .smooth import MADE_UP, Generator, generator, independent

MODES = ("plain", "one-call", "100-calls", "batches", "select")
GENERATORS = (*SIX, "diamonds", *MADE_UP, "bootstrap-adult", "bootstrap-insurance")
FEWEST_TRUE_ROWS, MOST_TRUE_ROWS = 20_000, 2_000_000  # between these, the truth has four times the rows of a release
SMALL_EXCERPT, JITTERED_EXCERPT = 500, 10_000
LEVEL = 0.05
REFUSED = "refused"

Lines = Iterator[list[object]]


def release(draw: Generator, rows: int, mode: str, key: Key, method: Layered, seed: int) -> pd.DataFrame | None:
    """So many rows, made in one of MODES; None if they are refused."""
    model = partial(draw, random=np.random.default_rng(seed))
    if mode == "plain":
        return model(rows)
    try:
        if mode == "select":
            return select(model(round(method.candidates * rows)), key, method=method, seed=seed)
        batch_size, calls = 1000 if mode == "batches" else None, 100 if mode == "100-calls" else 1
        sampler = WatermarkedSampler(
            lambda n: model(n), key, method=method, seed=seed, batch_size=batch_size, progress=False
        )
        return pd.concat([sampler.sample(rows // calls) for _ in range(calls)], ignore_index=True)
    except TooLittleVariety:
        return None


class Study:
    """The parts of the benchmark. Each gives a header, and then its lines."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.random = args, np.random.default_rng(args.seed)
        self.method = Layered(distortion=args.distortion)

    def families(self) -> Lines:
        """Pooled over keys, with a fresh truth for each. The raw worst triple has its noise left in."""
        yield ["generator", "N", "mode", *FAMILIES, "worst triple, raw", REFUSED]
        for name, draw in self._generators():
            for rows in self.args.rows or [1000, 10_000, 100_000]:
                measured = {mode: [] for mode in self.args.modes or MODES}
                keys = self.args.keys or int(np.clip(200_000 // rows, 2, 20))
                for _ in range(keys):
                    made = {mode: self._release(draw, rows, mode)[1] for mode in measured}
                    if made := {mode: table for mode, table in made.items() if table is not None}:
                        truth = draw(int(np.clip(4 * rows, FEWEST_TRUE_ROWS, MOST_TRUE_ROWS)), self.random)
                        for mode, squares in zip(made, against_truth(list(made.values()), truth), strict=True):
                            measured[mode].append(squares)
                for mode, releases in measured.items():
                    found = ratios(releases)
                    raw = [squares.triples.max() for squares in releases if len(squares.triples)]
                    cells = [found.get(family, "" if releases else REFUSED) for family in FAMILIES]
                    worst = max(0.0, np.mean(raw)) ** 0.5 if raw else ""
                    yield [name, f"{rows:,}", mode, *cells, worst, f"{keys - len(releases)}/{keys}"]

    def interaction(self) -> Lines:
        """The share of keys under which a test at 5% rejects, on six independent columns."""
        yield ["N", "mode", "flag against the 16 label pairs", "three-way interaction", "least p", REFUSED]
        for rows in self.args.rows or [1000, 50_000]:
            for mode in self.args.modes or ["plain", "one-call"]:
                p_values, refused = self._over_keys(independent, rows, mode, 100, lambda _, t: interaction_tests(t))
                cells = [*(p_values < LEVEL).mean(0), f"{p_values.min():.1g}"] if len(p_values) else [REFUSED] * 3
                yield [f"{rows:,}", mode, *cells, refused]

    def excerpts(self) -> Lines:
        """With the key alone, at the default alpha. Each release gives `--trials` excerpts of each kind."""
        small = f"z of {SMALL_EXCERPT} rows: mean (least)"
        yield ["generator", "N", "mode", small, "filtered", f"{JITTERED_EXCERPT:,} jittered: found (z)", REFUSED]
        for name, draw, rows, mode in self._cases(100_000):
            results, refused = self._over_keys(draw, rows, mode, 3, self._excerpts)
            cells = [REFUSED] * 3
            if len(results):
                *small_z, z, found = results.reshape(-1, 4).T
                cells = [*(f"{x.mean():.1f} ({x.min():.1f})" for x in small_z), f"{found.mean():.0%} ({z.mean():.1f})"]
            yield [name, f"{rows:,}", mode, *cells, refused]

    def printing(self) -> Lines:
        """The mean z, and the share of it that is left after each way to print numbers."""
        yield ["generator", "N", "mode", "z", *PRINTING, REFUSED]

        def scores(key: Key, table: pd.DataFrame) -> list[float]:
            return [detect(self._edited(table, edit), key).z for edit in ("none", *PRINTING)]

        for name, draw, rows, mode in self._cases(1000):
            z, refused = self._over_keys(draw, rows, mode, 3, scores)
            cells = [z[:, 0].mean(), *z[:, 1:].sum(0) / z[:, 0].sum()] if len(z) else [REFUSED] * (1 + len(PRINTING))
            yield [name, f"{rows:,}", mode, *cells, refused]

    def _excerpts(self, key: Key, table: pd.DataFrame) -> list[list[float]]:
        def some(rows: pd.DataFrame, count: int) -> pd.DataFrame:
            return rows.sample(min(count, len(rows)), random_state=self.random)

        filtered, results = self._edited(table, "filter"), []
        for _ in range(self.args.trials):
            jittered = detect(self._edited(some(table, JITTERED_EXCERPT), "jitter"), key)
            small = [detect(some(rows, SMALL_EXCERPT), key).z for rows in (table, filtered)]
            results.append([*small, jittered.z, jittered.detected])
        return results

    def _edited(self, table: pd.DataFrame, edit: str) -> pd.DataFrame:
        return EDITS[edit][1](table, Editor(table.head(0), table.columns[-1], self.random))

    def _generators(self) -> Iterator[tuple[str, Generator]]:
        every = sorted(path.stem for path in (self.args.data / "real").glob("*.parquet"))
        sets = {"six": SIX, "all": every, "others": [name for name in every if name not in SIX], "made-up": MADE_UP}
        for word in self.args.tables or GENERATORS:
            for name in sets.get(word, [word]):
                yield name, generator(name, self.args.data)

    def _cases(self, usual_rows: int) -> Iterator[tuple[str, Generator, int, str]]:
        for name, draw in self._generators():
            for rows in self.args.rows or [usual_rows]:
                for mode in self.args.modes or ["one-call"]:
                    yield name, draw, rows, mode

    def _release(self, draw: Generator, rows: int, mode: str) -> tuple[Key, pd.DataFrame | None]:
        key = fresh_key(self.random)
        return key, release(draw, rows, mode, key, self.method, fresh_seed(self.random))

    def _over_keys(
        self, draw: Generator, rows: int, mode: str, usual_keys: int, measure: Callable[[Key, pd.DataFrame], object]
    ) -> tuple[np.ndarray, str]:
        """The measure of a release under each key, and how many were refused."""
        keys = self.args.keys or usual_keys
        releases = (self._release(draw, rows, mode) for _ in range(keys))
        results = [measure(key, table) for key, table in releases if table is not None]
        return np.array(results, float), f"{keys - len(results)}/{keys}"


def interaction_tests(table: pd.DataFrame) -> tuple[float, float]:
    """The p-values of the flag against the pairs of labels, and of what no two of the three columns explain."""
    counts = pd.crosstab(table["flag"], [table["region"], table["plan"]]).to_numpy().reshape(2, 4, 4)
    fitted = np.ones(counts.shape)
    for axis in [0, 1, 2] * 20:  # iterative proportional fitting of the three two-way tables
        fitted *= counts.sum(axis, keepdims=True) / fitted.sum(axis, keepdims=True)
    three_way = chi2.sf(((counts - fitted) ** 2 / fitted).sum(), np.prod(np.array(counts.shape) - 1))
    return chi2_contingency(counts.reshape(2, -1)).pvalue, three_way


def main() -> None:
    parts = ("families", "interaction", "excerpts", "printing")
    arguments = parser(__doc__, trials=4)
    arguments.epilog = f"--tables also takes bootstrap-NAME, 'made-up', or any of: {', '.join(MADE_UP)}."
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--rows", type=int, nargs="+", help="the sizes of release, N")
    arguments.add_argument("--modes", nargs="+", choices=MODES, help="'batches' is batch_size=1000")
    arguments.add_argument("--keys", type=int, help="how many releases are behind each line")
    arguments.add_argument("--distortion", type=float, default=Layered().distortion, help="the limit, or inf")
    args = arguments.parse_args()
    warnings.filterwarnings("ignore", "Fewer than")
    for part in args.parts:
        lines = getattr(Study(args), part)()
        show(next(lines), lines)


if __name__ == "__main__":
    main()
