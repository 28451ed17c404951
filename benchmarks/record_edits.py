"""How often 1,000 leaked rows are found and traced with the record, after each edit.

With --mixed the leak mixes the rows of three of four recipients, and is traced if just those three are named.
"""

import numpy as np
import pandas as pd

from rintaw_sampler import detect
from rintaw_sampler.detection.detector import Detector

from .common import parser, real_tables, show
from .record_trials import LEAKED, MIXED_ROWS, RECIPIENT, TRIALS, mixed_release, release

HARD = ["columns", "columns refilled", "cells refilled", "alter", "noise", "jitter", "quantise"]
COMBINED = ["filter + jitter + columns", "mix + alter + cells", "pipeline"]
EASY = ["rows", "columns added", "cells", "round", "standardise", "resample", "filter", "mix", "renamed", "one-hot"]


def main() -> None:
    arguments = parser(__doc__, trials=1)
    arguments.add_argument("--release", type=int, default=1000, help="its rows")
    arguments.add_argument("--edits", nargs="+", default=[*HARD, *EASY, *COMBINED])
    arguments.add_argument("--excerpts", type=int, default=10, help="of 60 unedited rows, from each release")
    arguments.add_argument("--mixed", action="store_true", help="mix the rows of several recipients")
    arguments.add_argument("--key-alone", action="store_true", help="also give z without the record")
    args = arguments.parse_args()
    make = mixed_release if args.mixed else release
    leakers = [name for name, rows in MIXED_ROWS.items() if rows] if args.mixed else [RECIPIENT]
    edits = args.edits if args.mixed else args.edits + ["60 rows"] * args.excerpts
    random, outcomes = np.random.default_rng(args.seed), []
    for name, table in real_tables(args, "all").items():
        for _ in range(args.trials * (table.shape[1] >= 5)):
            with make(name, table, args.release, args.data, random) as made:
                detector = Detector.of(made.key, record=made.record)  # as `detect`, but read once
                for edit in edits:
                    suspect = TRIALS[edit](made.marked.sample(LEAKED, random_state=random), made.editor)
                    result = detector.detect(suspect)
                    alone = detect(suspect, made.key, recipients=leakers).z if args.key_alone else np.nan
                    named = {match.recipient for match in result.recipients}
                    right, wrong = len(named & {*leakers}), len(named - {*leakers})
                    outcomes.append((name, edit, result.detected, named == {*leakers}, right, wrong, result.z, alone))
                    print(*outcomes[-1], sep="\t", flush=True)
    columns = ["table", "edit", "found", "traced", "right", "wrong", "z", "alone"]
    summarise(pd.DataFrame(outcomes, columns=columns), len(leakers), args.key_alone)


def summarise(outcomes: pd.DataFrame, leakers: int, key_alone: bool) -> None:
    means = {"z": "mean z", "alone": "key alone"} if key_alone else {"z": "mean z"}

    def row(edit: str, some: pd.DataFrame) -> list[object]:
        short = dict.fromkeys(f"{t.table}{' (found)' * t.found}" for t in some.itertuples() if not t.traced)
        counts = [len(some), some.found.sum(), some.traced.sum()]
        return [edit, *counts, *(f"{some[column].mean():.1f}" for column in means), ", ".join(short)]

    header = ["edit", "trials", "found", "traced", *means.values(), "tables not traced"]
    show(header, (row(edit, some) for edit, some in outcomes.groupby("edit", sort=False)))
    edited = outcomes[~outcomes.edit.isin(["pipeline", "60 rows"])]
    print(f"\nBut for the pipeline and the excerpts: {edited.traced.sum()} of {len(edited)} traced,", end=" ")
    print(", ".join(f"{name} {edited[column].mean():.1f}" for column, name in means.items()) + ".")
    print(f"In all, {outcomes.right.sum()} of {leakers * len(outcomes)} leakers were named,", end=" ")
    print(f"and {outcomes.wrong.sum()} others.")


if __name__ == "__main__":
    main()
