"""What the mark costs in fidelity, and whether every table carries it. Real rows stand in for a perfect generator."""

import numpy as np
import pandas as pd

from rintaw_sampler import Layered, TooLittleVariety, detect, select
from rintaw_sampler.audit.fidelity import classifier_auc, error_ratios

from .common import fresh_key, fresh_seed, parser, real_tables, show

MOST_ROWS = 12_000
DETECTED_FROM = 3000


def measure(table: pd.DataFrame, trials: int, method: Layered, random: np.random.Generator) -> list[object]:
    """Half of the table is the candidates, a quarter the plain rows and a quarter held out."""
    rows = min(len(table) // 4, MOST_ROWS)
    results = []
    for _ in range(trials):
        key, deck = fresh_key(random), table.sample(frac=1, random_state=random)
        try:
            marked, small = (
                select(deck.iloc[: 2 * n], key, method=method, seed=fresh_seed(random)) for n in (rows, DETECTED_FROM)
            )
        except TooLittleVariety:
            continue
        plain, held_out = deck.iloc[2 * rows : 3 * rows], deck.iloc[3 * rows : 4 * rows]
        found = detect(small, key)
        auc = classifier_auc(marked, plain, fresh_seed(random))
        results.append([*error_ratios(marked, plain, held_out), auc, found.z, found.detected])
    if not results:
        return [f"{rows:,}", *["refused"] * 5]
    marginal, pair, auc, z, detected = np.array(results).T
    return [
        f"{rows:,}",
        marginal.mean(),
        pair.mean(),
        f"{auc.mean():.3f}",
        f"{z.min():.1f}",
        f"{detected.sum():.0f}/{len(results)}"
        + (f", {trials - len(results)} refused" if len(results) < trials else ""),
    ]


def main() -> None:
    arguments = parser(__doc__, trials=10)
    arguments.add_argument("--robustness", type=float, default=1.0)
    args = arguments.parse_args()
    random, method = np.random.default_rng(args.seed), Layered(robustness=args.robustness)
    show(
        ["table", "marked rows", "marginal error ÷ plain", "pair error ÷ plain", "trees' AUC", "least z", "found"],
        ([name, *measure(table, args.trials, method, random)] for name, table in real_tables(args, "all").items()),
    )


if __name__ == "__main__":
    main()
