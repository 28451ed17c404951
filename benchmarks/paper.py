"""The RINTAW paper's Tables 2 and 3 and Figure 3, with the published figures in brackets."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score

from rintaw_sampler import Paper
from rintaw_sampler.audit.edits import EDITS, Editor

from .common import CACHE, SIX, Deck, fresh_key, show
from .paper_data import Task, download, load
from .paper_quality import downstream_score, sdmetrics_scores
from .paper_schemes import ALPHA, SEED_COLUMNS, Reading, Rintaw, distributions, paper_z, row_seeds, schemes

PUBLISHED = pd.read_csv(Path(__file__).with_name("paper_published.csv"), comment="#", index_col=[0, 1], dtype=str)
ROWS = 1000
SIZES = {"z 500": 500, "z 1000": ROWS}
ATTACKS = ("shuffle", "rows", "columns", "cells", "alter", "noise")
NULL_KEYS = 10  # tried on each unmarked table, where that is cheap
ABLATIONS = {"columns": (1, 2, 3, 5, 7, 9), "masking": (0.0, 0.25, 0.5, 0.75, 1.0)}
PARTS = ("quality", "detection", "figure")


def beside(ours: str, table: str, method: str, measure: str) -> str:
    theirs = PUBLISHED[measure].get((table, method))
    if pd.isna(theirs):
        return ours
    digits = len(ours.rpartition(".")[2])
    return f"{ours} ({'/'.join(f'{float(part):.{digits}f}' for part in theirs.split('/'))})"


def quality(task: Task, args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[str]]:
    """Each repeat gives all methods the same candidates."""
    rows, real = min(args.rows, len(task.generated) // 2), downstream_score(task, task.train)
    scores = defaultdict(list)
    for _ in range(args.repeats):
        candidates, key = Deck(task.generated, random).sample(2 * rows), fresh_key(random)
        for name, scheme in schemes(task).items():
            marked = scheme.mark(candidates, key, random)
            scores[name].append([*sdmetrics_scores(task, marked), abs(downstream_score(task, marked) - real)])
    for name, repeats in scores.items():
        means = zip(np.mean(repeats, 0), ("marginals", "pairs", "c2st", "gap"), strict=True)
        yield [task.name, name, *(beside(f"{mean:.3f}", task.name, name, measure) for mean, measure in means)]


@dataclass
class Cell:
    """One method's readings of marked and unmarked tables after one edit."""

    marked: list[Reading] = field(default_factory=list)
    unmarked: list[Reading] = field(default_factory=list)


def scores(readings: Sequence[Reading]) -> np.ndarray:
    return np.concatenate([reading.z for reading in readings])


def found(readings: Sequence[Reading]) -> str:
    return "" if readings[0].valid is None else f"{np.mean([r.valid.detected for r in readings]):.2f}"


def roc(marked: np.ndarray, unmarked: np.ndarray) -> tuple[float, float]:
    """AUC, and the share of marked tables above the score that at most 1% of unmarked ones exceed."""
    auc = roc_auc_score(np.arange(len(marked) + len(unmarked)) < len(marked), np.concatenate([marked, unmarked]))
    return auc, float(np.mean(marked > np.sort(unmarked)[-1 - int(ALPHA * len(unmarked))]))


def trials(task: Task, count: int, random: np.random.Generator) -> dict[str, dict[str, Cell]]:
    """Each trial has a fresh key and fresh rows, which all methods share."""
    cells: dict[str, dict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
    for _ in range(count):
        deck, keys = Deck(task.generated, random), [fresh_key(random) for _ in range(NULL_KEYS)]
        candidates, plain = deck.sample(2 * ROWS), deck.sample(ROWS)
        editor = Editor(plain, task.target, random)

        def versions(table: pd.DataFrame, editor: Editor = editor) -> dict[str, pd.DataFrame]:
            heads = {name: table.head(size) for name, size in SIZES.items()}
            return heads | {name: EDITS[name][1](table, editor) for name in ATTACKS}

        unmarked, nulls = versions(plain), {}
        for name, scheme in list(schemes(task).items())[1:]:
            if type(scheme) not in nulls:  # masking does not change the detector
                nulls[type(scheme)] = list(map(scheme.reader(candidates, keys), unmarked.values()))
            read, marked = scheme.reader(candidates, keys[:1]), scheme.mark(candidates, keys[0], random)
            for (edit, table), null in zip(versions(marked).items(), nulls[type(scheme)], strict=True):
                cells[name][edit].marked.append(read(table))
                cells[name][edit].unmarked.append(null)
    return cells


def detection(tasks: Sequence[Task], count: int, random: np.random.Generator) -> None:
    plain, edited, valid = [], [], []
    for task in tasks:
        for name, cells in trials(task, count, random).items():
            label, rates = [task.name, name], {}
            nulls = [reading for cell in cells.values() for reading in cell.unmarked]
            for edit, cell in cells.items():
                # With one key a table, an edit has too few unmarked tables to place 1% by, so all edits pool theirs.
                unmarked = cell.unmarked if len(nulls[0].z) == NULL_KEYS else nulls
                rates[edit] = "{:.2f}/{:.2f}".format(*roc(scores(cell.marked), scores(unmarked)))
            z = {size: beside(f"{scores(cells[size].marked).mean():.1f}", *label, size) for size in SIZES}
            whole = cells["z 1000"]
            alarms = f"{np.mean(scores(whole.unmarked) > -ndtri(ALPHA)):.2f}" if name != "Layered" else ""
            plain.append([*label, *(figure for size in SIZES for figure in (z[size], rates[size])), alarms])
            edited.append([*label, *(beside(rates[edit], *label, edit) for edit in ATTACKS)])
            if found(nulls):
                mean = f"{np.mean([reading.valid.z for reading in whole.marked]):.1f}"
                valid.append([*label, mean, *(found(cell.marked) for cell in cells.values()), found(nulls)])
    print("\nTable 2, detectability")
    show(
        ["table", "method", "z, 500 rows", "AUC/TPR", "z, 1,000 rows", "AUC/TPR", "false alarms at a nominal 1%"], plain
    )
    print("\nTable 3: AUC/TPR at 1% FPR")
    show(["table", "method", *ATTACKS], edited)
    print(f"\nThe same tables under detect(table, key, alpha={ALPHA}): the share found")
    show(["table", "method", "z, 1,000 rows", "500 rows", "1,000 rows", *ATTACKS, "unmarked"], valid)


def ablation(task: Task, setting: str, args: argparse.Namespace, random: np.random.Generator) -> np.ndarray:
    """The mean z of 1,000 rows of a large marked table, counting all seeds and distinct ones: [2, values]."""
    usual, z = {"columns": SEED_COLUMNS.get(task.name, 3), "masking": 0.0}, []
    for _ in range(args.keys):
        candidates, key = Deck(task.generated, random).sample(2 * args.rows), fresh_key(random)
        ranks = distributions(candidates, key)
        for value in ABLATIONS[setting]:
            method = Paper(**usual | {setting: value})
            marked = Rintaw(task, method).mark(candidates, key, random)
            seeds = row_seeds(marked, key, method, ranks)
            parts = seeds[: len(seeds) // ROWS * ROWS].split(ROWS)
            z.append(np.mean([[paper_z(part, key), paper_z(part.unique(), key)] for part in parts], 0))
    return np.reshape(z, (args.keys, -1, 2)).mean(0).T


def figure(tasks: Sequence[Task], args: argparse.Namespace, random: np.random.Generator) -> None:
    picture = Figure((9, 5.6), layout="constrained")
    grid = picture.subplots(2, 2, sharex="col", sharey=True)
    for panels, (setting, values) in zip(grid.T, ABLATIONS.items(), strict=True):
        curves = {task.name: ablation(task, setting, args, random) for task in tasks}
        print(f"\nFigure 3, by {setting}: z at 1,000 rows / with each seed counted once")
        lines = ([name, *(f"{z:.1f} / {once:.1f}" for z, once in both.T)] for name, both in curves.items())
        show(["table", *map(str, values)], lines)
        for row, axes in enumerate(panels):
            for name, both in curves.items():
                axes.plot(values, both[row], "o-", label=name)
            axes.spines[["top", "right"]].set_visible(False)
        panels[1].set(xlabel=f"Paper({setting}=...)", xticks=values)
    grid[0, 0].set(ylabel="the paper's z, 1,000 rows", ylim=(0, None))
    grid[1, 0].set(ylabel="z with each seed counted once")
    grid[0, 1].legend(frameon=False, ncols=3, loc="lower center")
    args.figure.parent.mkdir(parents=True, exist_ok=True)
    picture.savefig(args.figure, dpi=110)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        help="holds real/NAME.parquet, and perhaps synthetic/NAME.tabsyn.parquet; by default the tables come from UCI",
    )
    parser.add_argument("--tables", nargs="+", choices=SIX, default=SIX)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--trials", type=int, default=20, help="marked tables behind each detection figure")
    parser.add_argument("--repeats", type=int, default=2, help="keys behind each figure of quality")
    parser.add_argument("--keys", type=int, default=6, help="keys behind each point of Figure 3")
    parser.add_argument("--rows", type=int, default=10_000, help="the most marked rows for quality and Figure 3")
    parser.add_argument("--figure", type=Path, default=Path("paper-figure-3.png"))
    parser.add_argument("--seed", type=int, default=2027)
    args = parser.parse_args(arguments)
    if min(args.trials, args.repeats, args.keys) < 1 or args.rows < ROWS:
        parser.error(f"--trials, --repeats and --keys must be 1 or more, and --rows {ROWS} or more")

    folder = args.data or CACHE / "uci"
    for name in args.tables:
        if args.data is None:
            download(name, folder)
        elif not (folder / "real" / f"{name}.parquet").exists():
            parser.error(f"{folder} has no real/{name}.parquet")
    random = {part: np.random.default_rng([args.seed, i]) for i, part in enumerate(("data", *PARTS))}
    tasks = [load(name, folder, random["data"]) for name in args.tables]
    sizes = ([t.name, t.source, *(f"{len(rows):,}" for rows in (t.generated, t.train, t.test))] for t in tasks)
    show(["table", "generator", "its rows", "real rows to compare with", "to test a model on"], sizes)
    if "quality" in args.parts:
        print("\nTable 2, quality")
        lines = (line for task in tasks for line in quality(task, args, random["quality"]))
        show(["table", "method", "marginals", "pairs", "C2ST", "MLE gap"], lines)
    if "detection" in args.parts:
        detection(tasks, args.trials, random["detection"])
    if "figure" in args.parts:
        figure(tasks, args, random["figure"])
    print(f"\n{time.process_time() / 60:.1f} core-minutes")


if __name__ == "__main__":
    main()
