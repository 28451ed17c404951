"""What an ideal matcher could do: one that is told the law of the edit, and reads exact values."""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from rintaw_sampler import detect, locate
from rintaw_sampler.audit.edits import editable, numeric_columns
from rintaw_sampler.detection.conclusion import conclude
from rintaw_sampler.detection.recorded import record_readings
from rintaw_sampler.matching.alignment import Alignment
from rintaw_sampler.matching.candidates import families
from rintaw_sampler.matching.weights import Weights, weightings
from rintaw_sampler.record.folder import Record
from rintaw_sampler.support.devices import CPU
from rintaw_sampler.tables.cells import read_cells

from .common import parser, real_tables, show_check
from .record_trials import FOREIGN, LEAKED, OURS, TRIALS, Release, release
from .smooth import generator

DENSITY_ROWS, CONTENDERS = 1_000_000, 1500  # fresh rows that give the foreign density, at the rows that fit best
FLOORS = range(-12, 3)  # for the log density where no fresh row lies near. The oracle takes the best.
REACH = 5.0  # standard deviations, past which noise is taken never to go
Rows = Iterator[list[object]]


def sources(
    suspect: pd.DataFrame, rows: pd.DataFrame, noise: dict[str, float | None]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each suspect row, those rows that could have given it, and the log likelihood of each.

    `noise` has the standard deviation of what was added to each number, or None for a change of up to a tenth.
    """
    columns = {}
    for name in sorted(suspect, key=noise.__contains__):
        both = pd.concat([suspect[name], rows[name]])
        values = (both if name in noise else pd.Series(pd.factorize(both)[0]).mask(both.isna().to_numpy())).to_numpy()
        columns[name] = np.split(values.astype(np.float32), [len(suspect)])
    for row in range(len(suspect)):
        places, logs = np.arange(len(rows)), np.zeros(len(rows), np.float32)
        for name, (own, theirs) in columns.items():
            if np.isnan(own[row]):
                continue
            values, size = theirs[places], noise.get(name, 0.0)
            gaps = abs(own[row] - values)
            possible = np.flatnonzero(gaps <= (0.1001 * abs(values) if size is None else REACH * size))
            places, logs = places[possible], logs[possible]
            if size != 0:
                logs -= np.log(abs(values[possible]) + 1e-9) if size is None else (gaps[possible] / size) ** 2 / 2
        yield places, logs


@dataclass(frozen=True, eq=False)
class Told(Alignment):
    """An alignment whose matches are given."""

    totals: np.ndarray | None = None

    @property
    def weightings(self) -> list[Weights]:
        return list(weightings(self.candidates, self.totals))


def _ideal_z(made: Release, leaked: pd.DataFrame, suspect: pd.DataFrame, edit: str) -> float:
    numbers, [candidates] = numeric_columns(leaked), families(Record(made.record).parts)
    if "alter" in edit:  # Of a mixture, the oracle is told which rows are ours, too.
        suspect, noise = suspect[: LEAKED // 2] if "mix" in edit else suspect, dict.fromkeys(numbers)
    elif edit == "noise":
        noise = dict.fromkeys(numbers, 1.0)
    else:
        noise = dict(0.1 * (leaked if edit == "jitter" else TRIALS["filter"](leaked, made.editor))[numbers].std())
    cells, totals = read_cells(made.candidates, CPU), np.zeros(len(made.candidates))
    for places, logs in sources(suspect, made.candidates, noise):
        totals[places] += softmax(logs) if len(places) else 0
    told = Told(cells, candidates, totals=np.bincount(Alignment(cells, candidates).exact, totals))
    return max(conclude(readings, made.key, [], 1e-4).best.z for _, readings in record_readings([told], made.key, 1.0))


def edits(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    yield ["table", *(f"{edit}: z, oracle" for edit in args.edits)]
    for name, table in real_tables(args).items():
        with release(name, table, args.release, args.data, random) as made:
            z = np.zeros((len(args.edits), 2))
            for _ in range(args.trials):
                leaked = made.marked.sample(LEAKED, random_state=random)
                for sums, edit in zip(z, args.edits, strict=True):
                    suspect = TRIALS[edit](leaked, made.editor)
                    sums += detect(suspect, made.key, record=made.record).z, _ideal_z(made, leaked, suspect, edit)
            yield [name, *(f"{own:.1f}, {ideal:.1f}" for own, ideal in z / args.trials)]


def _named(is_ours: np.ndarray) -> int:
    """The most of ours in any first few rows of which at most 1% are foreign."""
    return int(is_ours.cumsum()[(~is_ours).cumsum() <= 0.01 * np.arange(1, len(is_ours) + 1)].max(initial=0))


def located(args: argparse.Namespace, random: np.random.Generator) -> Rows:
    """On a smooth generator's rows, whose density can be known. The oracle picks its cut knowing the truth."""
    yield ["table", "`locate` names", "the oracle names"]
    for name, table in real_tables(args).items():
        fresh = editable(generator(name, args.data)(2 * LEAKED + FOREIGN + DENSITY_ROWS, random))
        candidates, foreign, fresh = fresh[: 2 * LEAKED], fresh[-FOREIGN:], fresh[2 * LEAKED : -FOREIGN]
        with release(name, table, LEAKED, args.data, random, candidates) as made:
            rows = pd.concat([made.marked.head(OURS), foreign], ignore_index=True)
            suspect, noise = TRIALS["jitter"](rows, made.editor), dict(0.1 * rows[numeric_columns(rows)].std())
            fits = np.array([logsumexp(np.append(logs, -1e3)) for _, logs in sources(suspect, made.marked, noise)])
            best = np.argsort(-fits)[:CONTENDERS]
            best = best[fits[best] > -1e3]
            densities = [logsumexp(np.append(logs, -1e3)) for _, logs in sources(suspect.iloc[best], fresh, noise)]
            ideal = max(_named(best[np.argsort(np.logaddexp(densities, low) - fits[best])] < OURS) for low in FLOORS)
            yield [name, int(locate(suspect, made.key, made.record)["ours"][:OURS].sum()), ideal]


CHECKS = {"edits": edits, "locate": located}


def main() -> None:
    arguments = parser(__doc__, trials=3)
    arguments.add_argument("check", choices=CHECKS)
    arguments.add_argument("--release", type=int, default=100_000, help="its rows")
    known = ["filter + jitter + columns", "mix + alter + cells", "alter", "jitter", "noise"]
    arguments.add_argument("--edits", nargs="+", choices=known, default=known[:2])
    args = arguments.parse_args()
    warnings.simplefilter("ignore")
    show_check(CHECKS, args)


if __name__ == "__main__":
    main()
