"""The record against retrained generators, innocent tables and an attacker, and how well `locate` names rows."""

import argparse
import math
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch
from sklearn.neighbors import NearestNeighbors

from rintaw_sampler import TooLittleVariety, WatermarkedSampler, detect, locate, select
from rintaw_sampler.audit.edits import editable, numeric_columns
from rintaw_sampler.detection.conclusion import conclude
from rintaw_sampler.detection.recorded import record_readings
from rintaw_sampler.matching.alignment import aligned
from rintaw_sampler.matching.candidates import families
from rintaw_sampler.record.folder import Record
from rintaw_sampler.screening.generators import generate
from rintaw_sampler.tables.sample import read_sample

from .common import fresh_key, fresh_seed, parser, real_tables, show_check
from .record_trials import FOREIGN, LEAKED, OURS, RECIPIENT, TRIALS, release
from .screening_generators import forest, trees
from .smooth import generator, survey

TRAINING_ROWS, NETWORK_STEPS, NEIGHBOURS = 5000, 300, 5
ATTACKED_ROWS, TESTED_ROWS, WAVES, STRUCTURE_Z = 1_000_000, 10_000, 6, 4.0
Rows = Iterator[list[object]]


def smote(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Numbers lie between a row's and a neighbour's. Labels are the commonest among its neighbours, as in SMOTE-NC."""
    numbers = numeric_columns(table)
    scaled = ((table[numbers] - table[numbers].mean()) / table[numbers].std()).fillna(0)
    points = np.hstack([scaled, *(pd.get_dummies(table[name]) / 2 for name in table.columns.difference(numbers))])
    near = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute").fit(points).kneighbors()[1]
    first = random.integers(len(table), size=len(table))
    second, step = near[first, random.integers(NEIGHBOURS, size=len(table))], random.random(len(table))
    made = {}
    for name, column in table.items():
        values, codes = column.to_numpy(), pd.factorize(column)[0][near[first]]
        votes = (codes[:, :, None] == codes[:, None]).sum(2).argmax(1)
        between = name in numbers
        made[name] = values[first] + step * (values[second] - values[first]) if between else values[near[first, votes]]
    return pd.DataFrame(made)


def _with_sdv(name: str) -> Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]:
    return lambda table, _: generate(name, table, len(table), NETWORK_STEPS)


RETRAINED = {
    "smote": smote,
    "trees": lambda table, random: trees(table, len(table), random),
    "arfpy": lambda table, random: forest(table, len(table), random, quick=False),
} | {name: _with_sdv(name) for name in ("tvae", "ctgan", "copula")}


def retrained(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["generator", "trials", "found", "traced", "mean z", "key alone", "with rows named", "tables not traced"]
    for kind in args.generators:
        results = []
        for name, table in _wide_tables(args, args.trials or 1):
            if kind == "smote" and not numeric_columns(table):
                continue
            with release(name, table, TRAINING_ROWS, args.data, random) as made:
                rows = RETRAINED[kind](made.marked.reset_index(drop=True), random)
                result = detect(rows, made.key, record=made.record)
                alone = detect(rows, made.key, recipients=[RECIPIENT])
                results.append((name, result.detected, bool(result.recipients), result.z, alone.z, result.matched_rows))
                print(kind, *results[-1], sep="\t", file=sys.stderr)
        names, found, traced, z, z_alone, matched = map(np.array, zip(*results, strict=True))
        means, short = (f"{each.mean():.1f}" for each in (z, z_alone)), ", ".join(dict.fromkeys(names[~traced]))
        yield [kind, len(names), found.sum(), traced.sum(), *means, (matched > 0).sum(), short]


def located(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """Real tables repeat a few rows. A copy of a candidate is not foreign, so it is left out."""
    yield ["table", "foreign rows", "ours named", "foreign named", "all jittered: ours named", "foreign named"]
    totals = []
    for name, table in _wide_tables(args, args.trials or 1):
        with release(name, table, LEAKED, args.data, random) as made:
            others = pd.concat([made.candidates, made.editor.unmarked], ignore_index=True)
            foreign = others[~others.duplicated()].loc[len(made.candidates) :].head(FOREIGN)
            jittered = TRIALS["jitter"](pd.concat([made.marked.head(OURS), foreign], ignore_index=True), made.editor)
            tables = pd.concat([jittered[:OURS], foreign], ignore_index=True), jittered
            named = (locate(rows, made.key, made.record)["ours"] for rows in tables)
            totals.append([int(some.sum()) for ours in named for some in (ours[:OURS], ours[OURS:])])
            yield [name, f"{len(foreign):,}", *totals[-1]]
    yield [f"all: {OURS * len(totals):,} of ours", "", *(f"{total:,}" for total in np.sum(totals, 0))]


def _wide_tables(args: argparse.Namespace, times: int) -> list[tuple[str, pd.DataFrame]]:
    return [(name, table) for name, table in real_tables(args, "all").items() if table.shape[1] >= 5] * times


def false_positives(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """What the test reads of a record is the same under any key, so one matching serves many keys."""
    yield ["suspect", "keys", "found at 0.1", "at 0.01", "at 0.0001", "named at 0.1", "at 0.01", "at 0.0001"]
    p_values = defaultdict(list)
    tables = real_tables(args)
    for (name, table), other in zip(tables.items(), np.roll(list(tables), 1), strict=True):
        candidates = editable(generator(name, args.data)(2 * LEAKED, random))
        with release(name, table, LEAKED, args.data, random, candidates) as made:
            filtered = TRIALS["filter"](candidates, made.editor)
            suspects = {
                "the real table, which the generator was fitted to": table.sample(LEAKED, random_state=random),
                "candidates, filtered and jittered": TRIALS["jitter"](filtered, made.editor),
                "another key's release of the same candidates": select(
                    candidates, fresh_key(random), recipient=RECIPIENT, seed=fresh_seed(random)
                ),
                "another real table": tables[other].sample(LEAKED, random_state=random),
                "SMOTE on half of the candidates": smote(candidates.head(LEAKED), random),
            }
            for kind, rows in suspects.items():
                alignments = aligned(read_sample(rows).cells, families(Record(made.record).parts))
                for _ in range(args.trials or 100):
                    key = fresh_key(random)
                    found = [conclude(each, key, [], 0.1) for _, each in record_readings(alignments, key, 1.0)]
                    named = [outcome.p_value for each in found for outcome in each.named.values()]
                    p_values[kind].append((min((each.p_value for each in found), default=1.0), min(named, default=1.0)))
    for kind, pairs in p_values.items():
        yield [kind, len(pairs), *(int((p <= alpha).sum()) for p in np.transpose(pairs) for alpha in (0.1, 0.01, 1e-4))]


def _products(table: pd.DataFrame, ordered: np.ndarray) -> Iterator[Iterator[tuple[torch.Tensor, torch.Tensor]]]:
    """For some rows at a time and each middle column: its waves times those before it, and the waves after it."""
    for start in range(0, len(table), 4096):
        values = table[start : start + 4096].to_numpy().T
        ranks = (
            torch.tensor(np.array([np.searchsorted(*pair) for pair in zip(ordered, values, strict=True)]))
            / ordered.shape[1]
        )
        waves = (ranks[:, None] * torch.arange(1, WAVES + 1)[:, None] * math.pi).cos() * math.sqrt(2)
        yield (
            ((waves[:b].flatten(0, 1)[:, None] * waves[b]).flatten(0, 1), waves[b + 1 :].flatten(0, 1))
            for b in range(1, len(waves) - 1)
        )


def attacked(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """The attacker estimates the shift of every feature of the numeric columns, and selects half of some rows by it."""
    yield ["table", "the attacker has", "rows tested", "key alone", "with the record", "rows named"]
    for name, table in real_tables(args).items():
        with release(name, table, ATTACKED_ROWS, args.data, random) as made:
            numbers, draw = numeric_columns(made.marked), generator(name, args.data)
            ordered = np.sort(made.marked[numbers][:100_000].to_numpy().T)

            def means(rows: pd.DataFrame) -> list[torch.Tensor]:
                parts = ([pairs @ rest.T for pairs, rest in part] for part in _products(rows[numbers], ordered))  # noqa: B023
                return [sum(each) / len(rows) for each in zip(*parts, strict=True)]

            def half(rows: pd.DataFrame, shifts: list[torch.Tensor], sign: int) -> pd.DataFrame:
                parts = _products(rows[numbers], ordered)  # noqa: B023
                scores = [
                    sum((s @ rest * pairs).sum(0) for s, (pairs, rest) in zip(shifts, p, strict=True)) for p in parts
                ]
                return rows.iloc[torch.cat(scores).mul(sign).topk(len(rows) // 2).indices.numpy()]

            own, plain = means(made.marked), means(editable(draw(ATTACKED_ROWS, random)))
            estimates = {
                # A large mean is the data's own structure, which this attacker cannot tell from the mark.
                "the release": [each * (each.abs() < STRUCTURE_Z / math.sqrt(ATTACKED_ROWS)) for each in own],
                "as many plain rows too": [a - b for a, b in zip(own, plain, strict=True)],
            }
            leaked, other = made.marked[: 2 * TESTED_ROWS], editable(draw(2 * TESTED_ROWS, random))
            trials = [("nothing", "marked, jittered", TRIALS["jitter"](leaked[:TESTED_ROWS], made.editor))]
            for knows, shifts in estimates.items():
                scrubbed = half(leaked, shifts, -1)
                trials += [(knows, "marked, least shifted half", scrubbed)]
                trials += [(knows, "the same, jittered", TRIALS["jitter"](scrubbed, made.editor))]
                trials += [(knows, "plain, most shifted half", half(other, shifts, 1))]
            for knows, kind, rows in trials:
                results = detect(rows, made.key, recipients=[RECIPIENT]), detect(rows, made.key, record=made.record)
                verdicts = [
                    f"{r.z:.1f}, {'traced' if r.recipients else r.verdict}"
                    + ", but no released row" * r.lacks_released_rows
                    for r in results
                ]
                yield [name, knows, kind, *verdicts, results[1].matched_rows]


def little_variety(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield [
        "questions",
        "correlation",
        "calls",
        "rows each",
        "z of the whole",
        "of the last call",
        "of 80% of the whole",
    ]
    for questions, correlation, (calls, rows) in product((4, 3), (0.0, 0.5), ((1, 1000), (1, 100_000), (12, 1000))):
        with tempfile.TemporaryDirectory() as record:
            key, model = fresh_key(random), partial(survey, random=random, questions=questions, correlation=correlation)
            sampler, given = WatermarkedSampler(model, key, record=record), []
            try:
                while len(given) < calls:
                    given.append(sampler.sample(rows))
            except TooLittleVariety:
                yield [questions, correlation, calls, rows, f"refused at call {len(given) + 1}", "", ""]
                continue
            whole = pd.concat(given)
            results = (
                detect(t, key, record=record) for t in (whole, given[-1], whole.sample(frac=0.8, random_state=random))
            )
            yield [questions, correlation, calls, rows, *(f"{r.z:.1f}{'' if r else ', not found'}" for r in results)]


CHECKS = {
    "variety": little_variety,
    "retrained": retrained,
    "locate": located,
    "false-positives": false_positives,
    "attack": attacked,
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, help="for each table: releases, or keys for false positives")
    arguments.add_argument("check", choices=CHECKS)
    arguments.add_argument("--generators", nargs="+", choices=RETRAINED, default=list(RETRAINED))
    args = arguments.parse_args()
    warnings.simplefilter("ignore")
    show_check(CHECKS, args)


if __name__ == "__main__":
    main()
