"""Plain copies, unscored columns, columns paired by hand, and `locate` on large tables. Times are CPU time."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from rintaw_sampler import Key, detect, locate, released_rows, select
from rintaw_sampler.audit.edits import editable
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.detector import Detector
from rintaw_sampler.detection.identical import identical_rows
from rintaw_sampler.matching import rows as matching_rows
from rintaw_sampler.support.devices import CPU
from rintaw_sampler.tables.samples import SamplesBuilder

from .common import fresh_key, fresh_seed, parser, real_tables, show_check
from .record_trials import LEAKED, RECIPIENT, release
from .smooth import generator

KEY = Key(bytes(range(32)))
Rows = Iterator[list[object]]
TRANSFORMS: list[Callable[[pd.Series], pd.Series]] = [
    lambda column: 365 - column,
    lambda column: (column.rank(method="first") - 1) * 10 // len(column),  # ntile(10)
    lambda column: np.log1p(column - column.min()),
    lambda column: column.rank(ascending=False, pct=True),
    lambda column: -np.sqrt(column - column.min()),
]


def features(rows: pd.DataFrame, sources: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """A table of monotone transforms under new names, and its pairs."""
    pairs = {f"feature {letter}": name for letter, name in zip("abcde", sources, strict=True)}
    made = {new: change(rows[old].astype(float)) for (new, old), change in zip(pairs.items(), TRANSFORMS, strict=True)}
    return pd.DataFrame(made), pairs


def paired(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["table", "z without `columns=`", "z with it", "traced"]
    for name, table in real_tables(args, "all").items():
        numbers = editable(table.head(5000)).select_dtypes("number")
        if len(varied := numbers.columns[numbers.nunique() > 10]) < len(TRANSFORMS):
            continue
        with release(name, table, args.release, args.data, random) as made:
            sources = random.choice(varied, len(TRANSFORMS), replace=False).tolist()
            suspect, pairs = features(made.marked.sample(LEAKED, random_state=random), sources)
            plain, told = (detect(suspect, made.key, record=made.record, columns=each) for each in (None, pairs))
            yield [name, plain.z, told.z, [match.recipient for match in told.recipients] == [RECIPIENT]]


def labels(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["table", "numbered alphabetically", "and renamed", "numbered by first appearance", "and renamed"]
    for name, table in real_tables(args).items():
        with release(name, table.select_dtypes(exclude="number"), LEAKED, args.data, random) as made:
            scores = []
            for in_order in (True, False):
                numbered = made.marked.astype(str).apply(
                    lambda column, sort=in_order: pd.factorize(column, sort=sort)[0]
                )
                for suspect in (numbered, numbered.set_axis(range(numbered.shape[1]), axis=1)):
                    scores.append(detect(suspect, made.key, record=made.record).z)
            yield [name, *scores]


def join(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """On a record of named releases of Adult, made with KEY."""
    yield ["table", "`identical_rows`", "pandas", "`withheld_rows`", "seconds"]
    detector = Detector.of(KEY, record=args.record)
    months = [each.release for each in detector.each_release]
    given = released_rows(args.record, release=random.choice(months))
    given = given.loc[random.choice(given.index)]
    five = ["age", "fnlwgt", "education", "occupation", "hours-per-week"]
    tables = {
        "10 rows": given.sample(10, random_state=random),
        "top 150 rows, five columns": given.nlargest(150, "fnlwgt")[five],
        "2,000 fresh rows": editable(generator("adult", args.data)(2000, random)),
    }
    holders: dict[str, list[pd.DataFrame]] = {name: [] for name in tables}
    for month in months:
        released = released_rows(args.record, release=month).reset_index()
        for name, table in tables.items():
            near = released[released["fnlwgt"].isin(table["fnlwgt"])]
            holders[name].append(near[[*table.columns, "recipient"]])
    for name, table in tables.items():
        table = table.reset_index(drop=True)
        sole = pd.concat(holders[name]).drop_duplicates().drop_duplicates(list(table.columns), keep=False)
        start = time.process_time()
        counts = identical_rows(detector, SamplesBuilder(CPU, (), ()).read(table).samples(), {})
        seconds = time.process_time() - start
        expected = table.merge(sole)["recipient"].value_counts().to_dict()
        yield [name, counts["identical_rows"], expected, counts["withheld_rows"], seconds]


def false_positives(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """Each trial marks new candidates under a new key. The suspect is made of the candidates, without that key."""
    yield ["suspect", "keys", "found at 0.2", "at 0.05", "at 0.01"]
    p_values: dict[str, list[float]] = {}
    for _ in range(args.trials):
        key, candidates = fresh_key(random), customers(600, fresh_seed(random))
        candidates["email"] = [f"user{number}x@example.com" for number in random.integers(10**9, size=len(candidates))]
        richest = candidates.nlargest(200, "income")
        suspects = {
            "addresses alone": (richest[["email"]], None),
            "features, with `columns=`": features(richest, ["age", "income", "balance", "credit_score", "commute_km"]),
        }
        with tempfile.TemporaryDirectory() as record:
            select(candidates, key, recipient=RECIPIENT, record=record, seed=fresh_seed(random))
            for name, (suspect, pairs) in suspects.items():
                p_values.setdefault(name, []).append(detect(suspect, key, record=record, columns=pairs).p_value)
    for name, its in p_values.items():
        yield [name, len(its), *(sum(p <= alpha for p in its) for alpha in (0.2, 0.05, 0.01))]


def _noisy(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    numbers = rows.select_dtypes("number")
    return rows.assign(**(numbers + random.normal(size=numbers.shape) * numbers.std().to_numpy() / 20))


def growth(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["rows", "seconds", "share named"]
    for count in (20_000, 200_000):
        with tempfile.TemporaryDirectory() as record:
            rows = _noisy(select(customers(2 * count, 0), KEY, record=record, seed=0), random)
            start = time.process_time()
            named = locate(rows, KEY, record)["ours"].mean()
            yield [count, time.process_time() - start, named]


def tree(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """Half of 16,384 noisy rows are from a release of 100,000. No tree can find more than all of the matches."""
    yield ["table", "search", "ours named", "foreign named", "seconds"]
    half, usual = 8192, matching_rows.MIN_TREE_RECALL
    for name, table in real_tables(args).items():
        with release(name, table, 100_000, args.data, random) as made:
            foreign = editable(generator(name, args.data)(half, random))
            rows = _noisy(pd.concat([made.marked[:half], foreign], ignore_index=True), random)
            for search, recall in {"as it is": usual, "without a tree": 2.0}.items():
                matching_rows.MIN_TREE_RECALL, start = recall, time.process_time()
                ours = locate(rows, made.key, made.record)["ours"]
                yield [name, search, ours[:half].sum(), ours[half:].sum(), time.process_time() - start]


def main() -> None:
    checks = {each.__name__.replace("_", "-"): each for each in (paired, labels, join, false_positives, growth, tree)}
    arguments = parser(__doc__, trials=100)
    arguments.add_argument("check", choices=checks)
    arguments.add_argument("--release", type=int, default=LEAKED, help="its rows, for `paired`")
    arguments.add_argument("--record", type=Path, help="for `join`")
    show_check(checks, arguments.parse_args())


if __name__ == "__main__":
    main()
