"""Detection after each edit, from 1,000 rows. Real rows stand in for a perfect generator."""

import numpy as np
import pandas as pd

from rintaw_sampler import Layered, detect, select
from rintaw_sampler.audit.edits import EDITS, Editor

from .common import SIX, Deck, fresh_key, fresh_seed, parser, real_tables, show, target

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
    referred = [f"{edit}, reference" for edit in ("filter", "renamed")]
    arguments.add_argument("--edits", nargs="+", default=[*EDITS, *referred])
    args = arguments.parse_args()
    random = np.random.default_rng(args.seed)
    results = {n: survival(n, t, args.trials, Layered(), random, args.edits) for n, t in real_tables(args).items()}
    found, lenient, z = (
        pd.DataFrame({n: r[what] for n, r in results.items()}) for what in ("found", "found at 1%", "z")
    )
    if len(results) <= len(SIX):
        lines = [[e, *(f"{lenient.at[e, n]:.2f} ({z.at[e, n]:.1f})" for n in results)] for e in args.edits]
        if set(RIVAL_EDITS) <= set(args.edits):
            lines.append(["mean z on TAB-DRW's edits", *(f"{mean:.1f}" for mean in z.loc[list(RIVAL_EDITS)].mean())])
        show(["edit: share found at alpha 0.01 (mean z)", *results], lines)

    def misses(edit: str) -> str:
        return ", ".join(f"{name} {share:.2f}" for name, share in found.loc[edit].items() if share < 1)

    lines = [[e, found.loc[e].mean(), f"{z.loc[e].mean():.1f}", misses(e)] for e in args.edits]
    show(["edit", "found at the default alpha", "mean z", "tables with misses, and the share found"], lines)


if __name__ == "__main__":
    main()
