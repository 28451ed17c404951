"""Many runs under one key, pooled as a customer would pool them.

Parts: `pools` gives error ÷ plain and whether excerpts are found; `record` traces whole pools after each edit;
`interactions` tests for regression interactions that are not there; `single` makes a thousand calls of `sample(1)`;
`refusals` calls generators that resample real rows again and again.
"""

import argparse
import pickle
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import combinations, cycle

import cloudpickle
import numpy as np
import pandas as pd

from rintaw_sampler import Key, TooLittleVariety, WatermarkedSampler, detect, select
from rintaw_sampler.audit.edits import EDITS, Editor, editable
from rintaw_sampler.audit.error_ratio import GROUP_MEANS, LABELS, WAYS, against_truth, ratios
from rintaw_sampler.detection.detector import Detector

from .common import fresh_key, fresh_seed, parser, real_tables, show_check
from .smooth import Generator, bootstrap, generator

RECIPIENT = "acme"
MAKERS = ("new sampler", "loaded sampler", "select")
FAMILIES = (*WAYS, GROUP_MEANS, LABELS)
EXCERPT_ROWS = 1000
MAX_TRUE_ROWS = 2_000_000
RECORD_EDITS = ("rows", "columns", "cells", "alter", "jitter", "round", "standardise", "filter", "mix")

Rows = Iterator[list[object]]


def pooled_runs(
    draw: Generator, key: Key, runs: int, rows: int, maker: str, random: np.random.Generator, **options: object
) -> tuple[pd.DataFrame | None, int]:
    """The rows of so many runs, each made afresh, and how many runs were refused."""
    saved = cloudpickle.dumps(WatermarkedSampler(lambda n, source: draw(n, source), key, progress=False, **options))
    made = []
    for _ in range(runs):
        try:
            if maker == "select":
                made.append(select(draw(2 * rows, random), key, seed=fresh_seed(random), **options))
            elif maker == "loaded sampler":
                made.append(pickle.loads(saved).set_key(key).sample(rows, random))
            else:
                made.append(WatermarkedSampler(lambda n: draw(n, random), key, progress=False, **options).sample(rows))
        except TooLittleVariety:
            continue
    return pd.concat(made, ignore_index=True) if made else None, runs - len(made)


def _settings() -> Iterator[tuple[str, str | None]]:
    """Each way to make a run, with and without a recipient, in turn."""
    return zip(cycle(MAKERS), cycle([None, RECIPIENT]))


def pools(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """Error ÷ plain is pooled over the keys. An excerpt is tested with the key and its recipient's name."""
    yield ["generator", *FAMILIES, "excerpts found", "mean z", "z of the whole pool", "runs refused"]
    settings = _settings()
    for name in args.tables:
        draw, squares, excerpts, wholes, refused = generator(name, args.data), [], [], [], 0
        for _ in range(args.keys):
            key, (maker, recipient) = fresh_key(random), next(settings)
            pool, its_refused = pooled_runs(draw, key, args.runs, args.rows, maker, random, recipient=recipient)
            refused += its_refused
            if pool is not None:
                squares += against_truth([pool], draw(min(4 * len(pool), MAX_TRUE_ROWS), random))
                test = partial(detect, key=key, recipients=recipient and [recipient])
                excerpts += [test(pool.sample(EXCERPT_ROWS, random_state=random)) for _ in range(args.trials)]
                wholes.append(test(pool).z)
        found = ratios(squares) if squares else {}
        seen = [f"{sum(map(bool, excerpts))}/{len(excerpts)}", f"{np.mean([each.z for each in excerpts]):.1f}"]
        errors = (found.get(family, "") for family in FAMILIES)
        yield [name, *errors, *seen, f"{np.mean(wholes):.1f}", f"{refused}/{args.keys * args.runs}"]


def recorded(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["generator", "edits traced", "mean z", "not traced"]
    for name, maker in zip(args.tables, cycle(MAKERS)):
        draw, key = generator(name, args.data), fresh_key(random)
        with tempfile.TemporaryDirectory() as record:
            pool, _ = pooled_runs(draw, key, args.runs, args.rows, maker, random, recipient=RECIPIENT, record=record)
            pool = editable(pool)
            editor = Editor(editable(draw(len(pool), random)), pool.columns[-1], random)
            detector = Detector.of(key, record=record)  # This is `detect`, with the record read once.
            results = {edit: detector.detect(EDITS[edit][1](pool, editor)) for edit in args.edits}
        missed = [edit for edit, result in results.items() if not result.recipients]
        mean_z = np.mean([result.z for result in results.values()])
        yield [name, f"{len(results) - len(missed)}/{len(results)}", f"{mean_z:.1f}", ", ".join(missed)]


def normals(n: int, random: np.random.Generator, columns: int, correlation: float) -> pd.DataFrame:
    """Equally correlated normal columns, in which no regression has an interaction."""
    mixing = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(columns))
    return pd.DataFrame((random.standard_normal((n, columns)) @ mixing.T).round(3)).add_prefix("x")


def interaction_t_values(table: pd.DataFrame) -> np.ndarray:
    """Regresses each column on the others and all their pairs. Gives the t of every pair's coefficient."""
    values, columns = table.to_numpy(), range(table.shape[1])
    terms = [*combinations(columns, 2), *combinations(columns, 1), ()]
    design = np.column_stack([values[:, term].prod(1) for term in terms])
    gram, found = design.T @ design, []
    for column in columns:
        response = terms.index((column,))
        used = [place for place, term in enumerate(terms) if column not in term]
        inverse = np.linalg.inv(gram[np.ix_(used, used)])
        coefficients = inverse @ gram[used, response]
        variance = (gram[response, response] - coefficients @ gram[used, response]) / len(values)
        t_values = coefficients / np.sqrt(np.diag(inverse) * variance)
        found.append(t_values[[len(terms[place]) == 2 for place in used]])
    return np.concatenate(found)


def interactions(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["columns", "correlation", "keys", "significant at 5%", "in as many plain rows"]
    settings = _settings()
    for columns, correlation in args.normals:
        draw, marked, plain = partial(normals, columns=int(columns), correlation=correlation), [], []
        for _ in range(args.keys):
            maker, recipient = next(settings)
            pool, _ = pooled_runs(draw, fresh_key(random), args.runs, args.rows, maker, random, recipient=recipient)
            marked.append(interaction_t_values(pool))
            plain.append(interaction_t_values(draw(len(pool), random)))
        yield [int(columns), correlation, args.keys, *(f"{np.mean(np.abs(t) > 1.96):.1%}" for t in (marked, plain))]


def single_rows(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["generator", "z, from one sampler"]
    for name in args.tables:
        draw, key = generator(name, args.data), fresh_key(random)
        supply = draw(2 * EXCERPT_ROWS, random)
        parts = (supply[start : start + 2] for start in range(0, len(supply), 2))
        sampler = WatermarkedSampler(lambda n, parts=parts: next(parts), key)
        yield [name, f"{detect(pd.concat([sampler.sample(1) for _ in range(EXCERPT_ROWS)]), key).z:.1f}"]


def refusals(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """Each generator resamples so many real rows. Twelve calls of 250 are made, and each is tested on its own."""
    yield ["rows resampled", "generators", "refused at the first call", "refused later", "calls returned", "found"]
    tables = real_tables(args, "all")
    for size in (400, 600, 1000, 3000):
        first, later, found = 0, 0, []
        for table in tables.values():
            source, key, calls = table.sample(min(size, len(table)), random_state=random), fresh_key(random), []
            sampler = WatermarkedSampler(lambda n, source=source: bootstrap(source, n, random), key)
            try:
                while len(calls) < 12:
                    calls.append(sampler.sample(250))
            except TooLittleVariety:
                first, later = first + (not calls), later + bool(calls)
            found += [detect(rows, key).detected for rows in calls]
        yield [size, len(tables), first, later, len(found), sum(found)]


PARTS = {"pools": pools, "record": recorded, "interactions": interactions, "single": single_rows, "refusals": refusals}


def main() -> None:
    arguments = parser(__doc__, trials=5)
    arguments.add_argument("check", choices=PARTS)
    arguments.add_argument("--runs", type=int, default=12)
    arguments.add_argument("--rows", type=int, default=10_000, help="in each run")
    arguments.add_argument("--keys", type=int, default=3, help="how many pools are behind each line")
    arguments.add_argument("--edits", nargs="+", default=RECORD_EDITS)
    arguments.add_argument(
        "--normals",
        nargs="+",
        type=lambda text: tuple(map(float, text.split(","))),
        default=[(7, 0.3), (5, 0.6), (12, 0.3), (7, 0.0)],
        help="each is COLUMNS,CORRELATION",
    )
    args = arguments.parse_args()
    warnings.simplefilter("ignore")
    show_check(PARTS, args)


if __name__ == "__main__":
    main()
