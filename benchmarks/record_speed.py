"""What a record costs: to keep, to search, and in a scan. Times are CPU time."""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rintaw_sampler import Key, WatermarkedSampler, detect, scan, select
from rintaw_sampler.record.folder import Record

from .common import SIX, fresh_key, parser, real_tables, show_check
from .record_trials import LEAKED, TRIALS, release
from .smooth import generator

KEPT_ROWS, KEYS, LOOPED_FILES = 50_000, 12, 6
POOL_ROWS = 1 << 17
Rows = Iterator[list[object]]


def cpu_time(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def keeping(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["table", "`select`, with ÷ without", "sampler, with ÷ without", "bytes for each row released"]
    for name in real_tables(args):
        draw, key = generator(name, args.data), fresh_key(random)
        with tempfile.TemporaryDirectory() as folder:
            yield [
                name,
                *_ratios(draw, key, folder, random),
                sum(p.path.stat().st_size for p in Record(folder).parts) // (6 * KEPT_ROWS),
            ]


def _ratios(draw: Callable, key: Key, folder: str, random: np.random.Generator) -> Iterator[float]:
    candidates = draw(2 * KEPT_ROWS, random)
    for job in (
        lambda record: select(candidates, key, record=record),
        lambda record: WatermarkedSampler(lambda n: draw(n, random), key, record=record).sample(KEPT_ROWS),
    ):
        times = [[cpu_time(lambda r=record, job=job: job(r)) for record in (folder, None)] for _ in range(3)]
        yield float(np.divide(*np.min(times, 0)))


def _search(suspect: object, key: Key, record: Path) -> list[object]:
    start = time.process_time()
    result = detect(suspect, key, record=record)
    peak = int(next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line).split()[1])
    return [time.process_time() - start, peak / 1e6, result.z]


def searching(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """One release of 100,000 rows is marked. The record is then filled up with pools of plain candidates."""
    yield ["table", "candidates", "1,000 rows", "seconds", "peak GB", "z"]
    for name, table in real_tables(args).items():
        with release(name, table, 100_000, args.data, random) as made:
            record, held, draw = Record(made.record), len(made.candidates), generator(name, args.data)
            facts = record.parts[0].facts
            for size in args.candidates:
                while held < size:
                    digest, rows = random.bytes(16).hex(), draw(min(POOL_ROWS, size - held), random)
                    record.add(rows, np.arange(len(rows) // 2), replace(facts, pool=digest))
                    held += len(rows)
                suspect = TRIALS["jitter"](made.marked.sample(LEAKED, random_state=random), made.editor)
                with multiprocessing.get_context("spawn").Pool(1) as process:  # for a peak that is its own
                    yield [name, f"{held:,}", "jittered", *process.apply(_search, (suspect, made.key, made.record))]


def scanning(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """The loop is timed on one file of each table, under every key."""
    yield ["keys", "loop, seconds", "`scan`", "ratio", "marked files that the loop finds", "`scan`", "others accused"]
    tables, edits = list(real_tables(args).values()), ["none", "jitter", "columns", "mix", "alter", "cells refilled"]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        files, releases = [Path(folder, f"{number:03}.csv") for number in range(args.files)], []
        for number, file in enumerate(files):
            table = tables[number % len(tables)]
            if number < KEYS:
                releases.append(made := stack.enter_context(release(SIX[number % 6], table, LEAKED, args.data, random)))
                TRIALS[edits[(number + number // 6) % 6]](made.marked, made.editor).to_csv(file, index=False)
            else:
                table.sample(LEAKED, random_state=random).to_csv(file, index=False)
        keys = [made.key for made in releases]
        for kind in args.keys:
            records = [made.record if kind == "recorded" else None for made in releases]
            tests = [partial(detect, key=key, record=record) for key, record in zip(keys, records, strict=True)]
            found = sum(
                bool(test(file, alpha=1e-4 / args.files / KEYS)) for test, file in zip(tests, files, strict=False)
            )
            loop = sum(cpu_time(partial(test, file)) for file in files[-LOOPED_FILES:] for test in tests)
            loop, start = loop * args.files / LOOPED_FILES, time.process_time()
            findings = scan(folder, keys, records=filter(None, records)).query("verdict == 'found'")
            seconds, right = time.process_time() - start, findings.table.isin(map(str, files[:KEYS]))
            yield [kind, loop, seconds, loop / seconds, found, int(right.sum()), int((~right).sum())]


CHECKS = {"keep": keeping, "search": searching, "scan": scanning}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("check", choices=CHECKS)
    arguments.add_argument("--candidates", type=int, nargs="+", default=[2_000_000, 20_000_000])
    arguments.add_argument("--keys", nargs="+", choices=["plain", "recorded"], default=["plain", "recorded"])
    arguments.add_argument("--files", type=int, default=200)
    args = arguments.parse_args()
    show_check(CHECKS, args)


if __name__ == "__main__":
    main()
