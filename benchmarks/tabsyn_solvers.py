"""Whether TabSyn's rows from fewer network passes match the original sampler's, within its run-to-run noise."""

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sdmetrics.reports.single_table import QualityReport
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from rintaw_sampler.adapters.tabsyn import Multistep, Original, TabSyn
from rintaw_sampler.adapters.tabsyn.reading import read_array

from .common import show

METRICS = ("column shapes", "pair trends", "shapes against the original", "trees' AUC against the original")


def training_rows(folder: Path, like: pd.DataFrame) -> pd.DataFrame:
    info = json.loads((folder / "info.json").read_bytes())
    columns = {}
    for role, file in (("num", "X_num"), ("cat", "X_cat"), ("target", "y")):
        names = [info["column_names"][position] for position in info[f"{role}_col_idx"]]
        columns |= dict(zip(names, read_array(folder / f"{file}_train.npy").T, strict=True))
    return pd.DataFrame(columns)[like.columns].astype(like.dtypes)


def quality(real: pd.DataFrame, rows: pd.DataFrame) -> list[float]:
    """SDMetrics' column shapes, and its pair trends over all pairs."""
    kinds = {name: {"sdtype": "categorical" if rows[name].dtype == object else "numerical"} for name in rows}
    report = QualityReport()
    report.real_correlation_threshold = report.real_association_threshold = 0
    report.generate(real, rows, {"columns": kinds}, verbose=False)
    return list(report.get_properties()["Score"])


def trees_auc(one: pd.DataFrame, other: pd.DataFrame) -> float:
    both = pd.concat([one, other], ignore_index=True)
    both = both.apply(lambda column: pd.factorize(column, sort=True)[0] if column.dtype == object else column)
    train, test, known, truth = train_test_split(both, np.arange(len(both)) < len(one), test_size=0.5, random_state=0)
    trees = HistGradientBoostingClassifier(random_state=0, early_stopping=False).fit(train, known)
    return float(roc_auc_score(truth, trees.predict_proba(test)[:, 1]))


def compare(name: str, args: argparse.Namespace) -> Iterator[list[str]]:
    model = TabSyn.load(args.checkpoints, name, device=args.device)
    real = training_rows(args.checkpoints / "data" / name, model.sample(1))
    torch.manual_seed(args.seed)
    # Independent of the runs below, so that the original is scored as every other solver is.
    references = [model.sample(args.rows, solver=Original()) for _ in range(args.runs)]
    solvers = {"original, 99": Original()} | {f"multistep, {passes}": Multistep(passes) for passes in args.passes}
    original = None
    for label, solver in solvers.items():
        runs = [model.sample(args.rows, solver=solver) for _ in range(args.runs)]
        scores = pd.DataFrame(
            [*quality(real, rows), quality(reference, rows)[0], trees_auc(reference, rows)]
            for rows, reference in zip(runs, references, strict=True)
        )
        original = scores if original is None else original
        gap = ((scores.mean() - original.mean()).abs() / original.std()).max()
        cells = [f"{mean:.4f} ± {spread:.4f}" for mean, spread in zip(scores.mean(), scores.std(), strict=True)]
        yield [name, label, *cells, f"{gap:.1f}", f"{trees_auc(pd.concat(references), pd.concat(runs)):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=Path, required=True, help="a folder that holds tabsyn/ and data/")
    parser.add_argument("--names", nargs="+", default=["abalone", "shoppers"])
    parser.add_argument("--passes", nargs="+", type=int, default=[8, 12, 16, 24])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=2027)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{args.runs} runs of {args.rows:,} rows, mean ± standard deviation. The largest gap is between a solver's")
    print("mean and the original's, in standard deviations of the original's runs.")
    header = ["checkpoint", "solver, passes", *METRICS, "largest gap", "AUC, runs pooled"]
    show(header, (row for name in args.names for row in compare(name, args)))


if __name__ == "__main__":
    main()
