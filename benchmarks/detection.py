"""How strong the mark is in small, mixed and traced tables. Real rows stand in for a perfect generator."""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from rintaw_sampler import Paper, WatermarkedSampler, detect, select, trace

from .common import Deck, fresh_key, fresh_seed, parser, real_tables, show
from .smooth import generator

NAMES = [f"customer {i}" for i in range(100_000)]
PARTS = ("small", "paper", "mixture", "tracing")


def small(table: pd.DataFrame, trials: int, random: np.random.Generator) -> list[object]:
    results = []
    for _ in range(trials):
        key, deck = fresh_key(random), Deck(table, random)
        sampler = WatermarkedSampler(deck, key, seed=fresh_seed(random))
        rows = sampler.sample(500)
        tiny = [sampler.detect(rows[:100]).detected, detect(rows[:100], key).detected]
        results.append([detect(rows, key).z, *tiny])
    deck = Deck(table, random)
    WatermarkedSampler(deck, fresh_key(random)).sample(1000)
    return [*np.mean(results, 0), f"{deck.dealt:,}"]


def paper(table: pd.DataFrame, trials: int, random: np.random.Generator) -> list[object]:
    method, results = Paper(masking=0), []
    for _ in range(trials):
        key = fresh_key(random)
        rows = select(table, key, method=method, seed=fresh_seed(random)).sample(500, random_state=random)
        sampler = WatermarkedSampler(Deck(table, random), key, method=method, seed=fresh_seed(random))
        few = sampler.sample(500)
        found = [detect(t, key, reference=r, method=method) for t, r in ((rows, table), (rows, None), (few, table))]
        results.append([result.z for result in [*found, sampler.detect(few)]])
    return list(np.mean(results, 0))


def mixture(rows: pd.DataFrame, trials: int, random: np.random.Generator) -> Iterator[list[object]]:
    for share in (0.05, 0.3, 1.0):
        results, marked = [], int(100_000 * share)
        for _ in range(trials):
            key, deck = fresh_key(random), Deck(rows, random)
            parts = [select(deck.sample(2 * marked), key, seed=fresh_seed(random)), deck.sample(100_000 - marked)]
            result = detect(pd.concat(parts), key)
            low, high = result.marked_share_interval or (np.nan, np.nan)
            results.append(
                [
                    result.detected,
                    result.z,
                    result.marked_share or np.nan,
                    np.nan if np.isnan(low) else low <= share <= high,
                    low,
                    high,
                ]
            )
        found, z, estimate, covered, low, high = np.nanmean(results, 0)
        yield [f"{share:.0%}", found, z, f"{estimate:.1%} ({low:.1%} to {high:.1%})", covered]


def tracing(table: pd.DataFrame, trials: int, random: np.random.Generator) -> list[object]:
    results = []
    for _ in range(trials):
        key, deck = fresh_key(random), Deck(table, random)
        one, two = (NAMES[i] for i in random.choice(len(NAMES), 2, replace=False))
        a, b = (select(deck.sample(2000), key, recipient=name, seed=fresh_seed(random)) for name in (one, two))
        halves = pd.concat([part.sample(500, random_state=random) for part in (a, b)])
        cases = [(a, {one}), (pd.concat([a, b]), {one, two}), (halves, {one, two}), (deck.sample(1000), set())]
        start = time.perf_counter()
        right = [{match.recipient for match in trace(rows, key, NAMES)} == names for rows, names in cases]
        results.append([*right, (time.perf_counter() - start) / len(cases), detect(a, key).z])
    return list(np.mean(results, 0))


def run(part: str, args: argparse.Namespace) -> None:
    tables, random = real_tables(args), np.random.default_rng(args.seed)
    if part == "mixture":
        rows = {name: generator(name, args.data)(200_000, random) for name in tables}
        show(
            ["mixture of", "marked among 100,000", "found", "z", "estimated share", "interval holds it"],
            ([name, *line] for name in rows for line in mixture(rows[name], args.trials, random)),
        )
        return
    measure, header = {
        "small": (small, ["z, 500 rows", "100 rows, sampler.detect", "100 rows, key only", "drawn for 1,000"]),
        "paper": (paper, ["pool as reference", "key only", "sample(500), table as reference", "sampler.detect"]),
        "tracing": (tracing, ["one", "two, 1,000 each", "two, 500 each", "nobody", "seconds", "z of detect"]),
    }[part]
    show(["table", *header], ([name, *measure(table, args.trials, random)] for name, table in tables.items()))


def main() -> None:
    arguments = parser(__doc__, trials=20)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = arguments.parse_args()
    for part in args.parts:
        run(part, args)


if __name__ == "__main__":
    main()
