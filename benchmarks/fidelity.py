"""What the mark costs in fidelity, and whether every table carries it. Real rows stand in for a perfect generator."""

from itertools import combinations

import numpy as np
import pandas as pd

from rintaw_sampler import Layered, TooLittleVariety, detect, select
from rintaw_sampler.audit.fidelity import as_numbers, classifier_auc, spread

from .common import fresh_key, fresh_seed, parser, real_tables, show

MOST_ROWS = 12_000
DETECTED_FROM = 3000
BINS = 10
PAIR_COLUMNS = 64  # Pairs are formed among this many columns, evenly spread over a wider table.


def error_ratios(marked: pd.DataFrame, plain: pd.DataFrame, held_out: pd.DataFrame) -> tuple[float, float]:
    """The marked rows' distance to held-out rows ÷ that of as many plain rows, over columns and over pairs.

    Distance is total variation on ten rank bins, with one more for missing cells. 1 means that the mark costs nothing.
    """
    bins = [
        np.nan_to_num(np.minimum(x * BINS, BINS - 1), nan=BINS).astype(int).T
        for x in as_numbers(marked, plain, held_out)
    ]
    columns = len(bins[0])

    def ratio(pairs: list[tuple[int, int]]) -> float:
        distances = np.zeros(2)
        for a, b in pairs:
            shares = [np.bincount(x[a] * (BINS + 1) + x[b], minlength=(BINS + 1) ** 2) / x.shape[1] for x in bins]
            distances += np.abs(np.stack(shares[:2]) - shares[2]).sum(1)
        return float(distances[0] / distances[1]) if distances[1] else 1.0

    return ratio([(c, c) for c in range(columns)]), ratio(list(combinations(spread(columns, PAIR_COLUMNS), 2)))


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
