"""Detection after each edit, from 1,000 rows. Real rows stand in for a perfect generator."""

import numpy as np
import pandas as pd

from rintaw_sampler import Layered, detect, select
from rintaw_sampler.audit.edits import EDITS, Editor

from .common import Deck, fresh_key, fresh_seed, parser, real_tables, show, target

ROWS = 1000
RIVAL_EDITS = ("none", "cells refilled", "alter", "jitter", "filter")  # those that TAB-DRW was measured on


def survival(
    name: str, table: pd.DataFrame, trials: int, method: Layered, random: np.random.Generator, edits: list[str]
) -> pd.DataFrame:
    """The share of trials found, and the mean z, for each edit. Names that end in "reference" give one."""
    results = []
    for _ in range(trials):
        key, deck = fresh_key(random), Deck(table, random)
        marked = select(deck.sample(min(2 * ROWS, len(table) // 2)), key, method=method, seed=fresh_seed(random))
        editor, reference = Editor(deck.sample(len(marked)), target(name, table), random), deck.sample(5000)
        for label in edits:
            edit = label.removesuffix(", reference")
            if edit == "renamed":
                rows = EDITS["shuffle"][1](marked, editor).set_axis([f"v{i}" for i in range(marked.shape[1])], axis=1)
            else:
                rows = marked.to_numpy() if edit == "no header" else EDITS[edit][1](marked, editor)
            result = detect(rows, key, reference=None if edit == label else reference)
            results.append((label, result.detected, result.p_value <= 0.01, result.z))
    return pd.DataFrame(results, columns=["edit", "found", "found at 1%", "z"]).groupby("edit", sort=False).mean()


def main() -> None:
    arguments = parser(__doc__, trials=100)
    referred = [f"{edit}, reference" for edit in ("filter", "columns refilled", "renamed", "no header")]
    arguments.add_argument("--edits", nargs="+", default=[*EDITS, *referred])
    args = arguments.parse_args()
    random = np.random.default_rng(args.seed)
    results = {n: survival(n, t, args.trials, Layered(), random, args.edits) for n, t in real_tables(args).items()}
    lines = [[e, *(f"{r.found[e]:.2f} ({r.z[e]:.1f})" for r in results.values())] for e in args.edits]
    if set(RIVAL_EDITS) <= set(args.edits):
        lines.append(["mean z on TAB-DRW's edits", *(f"{r.z[list(RIVAL_EDITS)].mean():.1f}" for r in results.values())])
    show(["edit: share found (mean z)", *results], lines)


if __name__ == "__main__":
    main()
