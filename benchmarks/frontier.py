"""What robustness costs: how well trees tell 100,000 marked TVAE rows from plain ones, against what survives."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from rintaw_sampler import Layered, select
from rintaw_sampler.audit.fidelity import as_numbers, classifier_auc, error_ratios

from .common import Deck, fresh_key, fresh_seed, parser, real_tables, show, target, tvae_rows
from .robustness import survival

ROWS = 100_000
HARD_EDITS = ["noise", "jitter"]
COLUMNS = ["trees' AUC", "marginal ÷ plain", "pair ÷ plain", "downstream, marked", "downstream, plain", *HARD_EDITS]


def downstream(train: pd.DataFrame, real: pd.DataFrame, label: str) -> float:
    """The AUC on real rows of trees trained on synthetic ones."""
    x, x_real = as_numbers(train.drop(columns=label), real.drop(columns=label))
    positive = real[label].mode()[0]
    trees = HistGradientBoostingClassifier(random_state=0).fit(x, train[label] == positive)
    return float(roc_auc_score(real[label] == positive, trees.predict_proba(x_real)[:, 1]))


def point(name: str, table: pd.DataFrame, method: Layered, trials: int, random: np.random.Generator) -> list[float]:
    rows, results = tvae_rows(name, table), []
    for _ in range(trials):
        deck = Deck(rows, random)
        marked = select(deck.sample(2 * ROWS), fresh_key(random), method=method, seed=fresh_seed(random))
        plain = deck.sample(ROWS)
        scores = [downstream(train, table, target(name, table)) for train in (marked, plain)]
        results.append([classifier_auc(marked, plain), *error_ratios(marked, plain, deck.sample(ROWS)), *scores])
    return [*np.mean(results, 0), *survival(name, table, 3 * trials, method, random, HARD_EDITS).z]


def plot(points: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, line in points.groupby(level=0):
        z = line[HARD_EDITS].min(axis=1)
        axes.plot(line["trees' AUC"], z, marker="o", label=name)
        for (_, robustness), x, y in zip(line.index, line["trees' AUC"], z, strict=True):
            weight = "bold" if robustness == 1 else "normal"
            axes.annotate(f"{robustness:g}", (x, y), xytext=(6, -10), textcoords="offset points", weight=weight)
    axes.axvline(0.55, color="grey", linestyle=":")
    axes.set_xlabel("AUC of boosted trees, 100,000 marked against 100,000 plain TVAE rows")
    axes.set_ylabel("z of 1,000 rows after noise or jitter, the worse")
    axes.set_title("Each point is a value of robustness; 1 is the default")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments = parser(__doc__, trials=3)
    arguments.add_argument("--robustness", type=float, nargs="+", default=[0, 0.5, 1, 1.25])
    arguments.add_argument("--plot", type=Path)
    arguments.set_defaults(tables=["adult", "magic"])
    args = arguments.parse_args()
    random = np.random.default_rng(args.seed)
    points = {
        (name, robustness): point(name, table, Layered(robustness=robustness), args.trials, random)
        for name, table in real_tables(args).items()
        for robustness in args.robustness
    }
    show(["table", "robustness", *COLUMNS], ([*label, *(f"{x:.3f}" for x in row)] for label, row in points.items()))
    if args.plot:
        plot(pd.DataFrame(list(points.values()), pd.MultiIndex.from_tuples(points), COLUMNS), args.plot)


if __name__ == "__main__":
    main()
