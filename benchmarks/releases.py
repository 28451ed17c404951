"""Years of deliveries under one key and in one folder: what is found, what it costs, and how often it errs.

`build` writes the record that `edits` and `cost` read. Times are CPU time.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from rintaw_sampler import Key, detect, released_rows, select
from rintaw_sampler.audit.edits import Editor, editable
from rintaw_sampler.detection import search, shortlist
from rintaw_sampler.detection.detector import Detector

from .common import fresh_key, fresh_seed, parser, real_tables, show_check, target
from .record_edits import COMBINED, EASY, HARD
from .record_speed import cpu_time
from .record_trials import FOREIGN, LEAKED, TRIALS
from .smooth import generator

KEY = Key(bytes(range(32)))
RECIPIENTS = ["Acme", "Birch", "Cedar", "Dover", "Elm", "Fir", "Grove", "Hazel"]
Rows = Iterator[list[object]]


def month(number: int) -> str:
    return f"{2024 + number // 12}-{number % 12 + 1:02}"


def _deliver(key: Key, record: Path, names: list[str], args: argparse.Namespace, random: np.random.Generator) -> None:
    draw = generator(args.table, args.data)
    for release in map(month, range(args.releases)):
        for name in names:
            candidates = editable(draw(2 * args.rows, random))
            select(candidates, key, recipient=name, release=release, record=record, seed=fresh_seed(random))


def build(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["CPU seconds", "MB"]
    seconds = cpu_time(lambda: _deliver(KEY, args.record, RECIPIENTS, args, random))
    yield [seconds, sum(path.stat().st_size for path in args.record.rglob("*")) // 10**6]


class Leaks:
    """Edited excerpts of the deliveries in the record, each of a random release and recipient."""

    def __init__(self, args: argparse.Namespace, random: np.random.Generator) -> None:
        self._args, self._random = args, np.random.default_rng(random.spawn(1)[0])  # not the draws of `build` again
        self.foreign = editable(generator(args.table, args.data)(FOREIGN, self._random))
        self._editor = Editor(self.foreign, target(args.table, self.foreign), self._random)

    def draw(self, edit: str, rows: int) -> tuple[pd.DataFrame, tuple[str, str]]:
        release, name = month(self._random.integers(self._args.releases)), str(self._random.choice(RECIPIENTS))
        given = released_rows(self._args.record, release=release).loc[name].reset_index(drop=True)
        return TRIALS[edit](given.sample(rows, random_state=self._random), self._editor), (release, name)


def edits(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["edit", "trials", "release and recipient named", "others named", "least z", "seconds each"]
    detector, leaks = Detector.of(KEY, record=args.record), Leaks(args, random)  # This is `detect`, but read once.
    for edit in args.edits:
        right, wrong, least_z, start = 0, 0, np.inf, time.process_time()
        for _ in range(args.trials):
            table, source = leaks.draw(edit, LEAKED)
            result = detector.detect(table)
            named = {(match.release, match.recipient) for match in result.recipients}
            right += source in named and result.release == source[0]
            wrong += len(named - {source}) + len({*result.releases} - {source[0]})
            least_z = min(least_z, result.z)
        yield [edit, args.trials, right, wrong, least_z, (time.process_time() - start) / args.trials]


def _detect_alone(table: pd.DataFrame, record: Path) -> list[object]:
    result = detect(table, KEY, record=record)
    peak = int(next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line).split()[1])
    return [result.verdict, time.process_time(), peak / 1e6]


def cost(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """Each call has a new process, whose start and imports are counted."""
    yield ["2,000 rows", "verdict", "seconds", "peak GB"]
    leaks = Leaks(args, random)
    tables = {edit: leaks.draw(edit, 2 * LEAKED)[0] for edit in args.edits}
    for name, table in (tables | {"an innocent table": leaks.foreign[: 2 * LEAKED]}).items():
        with multiprocessing.get_context("spawn").Pool(1) as process:
            yield [name, *process.apply(_detect_alone, (table, args.record))]


def innocent(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """One record is tested under fresh keys, half of them on each table. Matching sees no key, so it is done once."""
    yield ["table", "keys", "p ≤ 0.5", "p ≤ 0.05", "p ≤ 0.01", "least p"]
    training = pd.read_parquet(args.data / "real" / f"{args.table}.parquet")
    tables = {
        "training data": training.sample(args.rows, random_state=random),
        "plain rows of the generator": generator(args.table, args.data)(args.rows, random),
    }
    with tempfile.TemporaryDirectory() as folder:
        _deliver(KEY, Path(folder), RECIPIENTS[:2], args, random)
        detector = Detector.of(KEY, record=folder)
        for name, table in tables.items():
            once = _once_for_each_record(search.aligned)
            with patch.object(search, "aligned", once), patch.object(shortlist, "aligned", once):
                keys = (fresh_key(random) for _ in range(args.trials // len(tables)))
                p_values = [_under(key, detector).detect(table).p_value for key in keys]
            counts = [sum(p <= alpha for p in p_values) for alpha in (0.5, 0.05, 0.01)]
            yield [name, len(p_values), *counts, f"{min(p_values):.2g}"]


def _under(key: Key, detector: Detector) -> Detector:
    """The detector of an owner who has this key, and drew the same candidates."""
    releases = [replace(each, key=key.derive(each.name) if each.name else key) for each in detector.releases]
    return replace(detector, key=key, releases=releases)


def _once_for_each_record(align: Callable) -> Callable:
    known: dict[tuple[Path, ...], object] = {}

    def aligned(cells: object, families: list, stated: object) -> object:
        parts = tuple(part.path for family in families for part in family.parts)
        if parts not in known:
            known[parts] = align(cells, families, stated)
        return known[parts]

    return aligned


def unrelated(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """One release of 400,000 rows. The join reads its released rows, and merges a leak of 2,000 with them."""
    yield ["2,000 rows of", "seconds", "÷ the join"]
    draw = generator(args.table, args.data)
    with tempfile.TemporaryDirectory() as folder:
        leak = select(draw(800_000, random), KEY, record=folder).sample(2 * LEAKED, random_state=random)
        join = min(cpu_time(lambda: leak.merge(released_rows(folder))) for _ in range(3))
        yield ["the join", join, 1.0]
        others = {
            name: table.head(2 * LEAKED) for name, table in real_tables(args, "all").items() if name != args.table
        }
        for name, table in ({"the release": leak, "the generator": draw(2 * LEAKED, random)} | others).items():
            seconds = cpu_time(lambda table=table: detect(table, KEY, record=folder))
            yield [name, seconds, seconds / join]


CHECKS = {"build": build, "edits": edits, "cost": cost, "innocent": innocent, "unrelated": unrelated}


def main() -> None:
    arguments = parser(__doc__, trials=2)
    arguments.add_argument("check", choices=CHECKS)
    arguments.add_argument("--record", type=Path, default=Path("releases.record"))
    arguments.add_argument("--table", default="adult", help="whose smooth generator makes the releases")
    arguments.add_argument("--releases", type=int, default=36)
    arguments.add_argument("--rows", type=int, default=20_000, help="of each delivery")
    arguments.add_argument("--edits", nargs="+", default=[*EASY, *HARD, *COMBINED])
    show_check(CHECKS, arguments.parse_args())


if __name__ == "__main__":
    main()
