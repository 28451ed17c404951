"""How often 1,000 leaked rows are found and traced with the record, after each edit."""

import numpy as np
import pandas as pd

from rintaw_sampler import detect
from rintaw_sampler.detection.detector import Detector

from .common import parser, real_tables, show
from .record_trials import LEAKED, RECIPIENT, TRIALS, release

HARD = ["columns", "columns refilled", "cells refilled", "alter", "noise", "jitter", "quantise"]
COMBINED = ["filter + jitter + columns", "mix + alter + cells", "pipeline"]
EASY = ["rows", "columns added", "cells", "round", "standardise", "resample", "filter", "mix", "renamed", "one-hot"]


def main() -> None:
    arguments = parser(__doc__, trials=1)
    arguments.add_argument("--release", type=int, default=1000, help="its rows")
    arguments.add_argument("--edits", nargs="+", default=[*HARD, *EASY, *COMBINED])
    arguments.add_argument("--excerpts", type=int, default=10, help="of 60 unedited rows, from each release")
    args = arguments.parse_args()
    random, outcomes = np.random.default_rng(args.seed), []
    for name, table in real_tables(args, "all").items():
        for _ in range(args.trials * (table.shape[1] >= 5)):
            with release(name, table, args.release, args.data, random) as made:
                detector = Detector.of(made.key, record=made.record)  # as `detect`, but read once
                for edit in args.edits + ["60 rows"] * args.excerpts:
                    suspect = TRIALS[edit](made.marked.sample(LEAKED, random_state=random), made.editor)
                    result = detector.detect(suspect)
                    alone = detect(suspect, made.key, recipients=[RECIPIENT])
                    traced = [match.recipient for match in result.recipients] == [RECIPIENT]
                    outcomes.append((name, edit, result.detected, traced, result.z, alone.z))
                    print(*outcomes[-1], sep="\t", flush=True)
    summarise(pd.DataFrame(outcomes, columns=["table", "edit", "found", "traced", "z", "alone"]))


def summarise(outcomes: pd.DataFrame) -> None:
    def row(edit: str, some: pd.DataFrame) -> list[object]:
        short = dict.fromkeys(f"{t.table}{' (found)' * t.found}" for t in some.itertuples() if not t.traced)
        counts = [len(some), some.found.sum(), some.traced.sum()]
        return [edit, *counts, f"{some.z.mean():.1f}", f"{some.alone.mean():.1f}", ", ".join(short)]

    header = ["edit", "trials", "found", "traced", "mean z", "key alone", "tables not traced"]
    show(header, (row(edit, some) for edit, some in outcomes.groupby("edit", sort=False)))
    edited = outcomes[~outcomes.edit.isin(["pipeline", "60 rows"])]
    print(f"\nBut for the last two: {edited.traced.sum()} of {len(edited)} traced,", end=" ")
    print(f"and mean z {edited.z.mean():.1f} against {edited.alone.mean():.1f}.")


if __name__ == "__main__":
    main()
