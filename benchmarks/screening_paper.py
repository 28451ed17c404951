"""Table 4 of Kindji et al., with the two shifts that the paper left unmeasured.

python -m benchmarks.screening_paper --data FOLDER
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

from rintaw_sampler.screening.corpus import REAL, contents

from . import screening_detectors
from .screening import auc, levelled, show
from .screening_corpus import PAPER_ROWS, build_tested, parser
from .screening_protocols import splits
from .screening_tables import PAPER

PUBLISHED = ["copula", "tvae", "ctgan", "tabsyn", "tabddpm"]
# Rows that are scored in each fold, and that the regression is fitted on.
TESTED = 4000
REGRESSED = 12_000
# The nine folds under shift get this share of the rows and of the training steps.
SHIFT_EFFORT = 0.05
# Generators, protocol, and the paper's AUC and accuracy for each detector.
SETUPS = [
    (["tvae"], "no shift", ["0.71 / 0.65", "0.76 / 0.68", "0.91 / 0.82"]),
    (PUBLISHED, "no shift", ["0.67 / 0.62", "0.78 / 0.72", "0.77 / 0.69"]),
    (PUBLISHED, "cross-generator", ["–"] * 3),
    (PUBLISHED, "cross-table", ["0.58 / 0.55", "0.56 / 0.52", "0.51 / 0.50"]),
    (PUBLISHED, "full shift", ["–"] * 3),
]


def regression(tables: list[pd.DataFrame], labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    fewer = np.random.default_rng(0).permutation(train)[:REGRESSED]
    return screening_detectors.trigram_regression(tables, labels, fewer, test)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--effort", type=float, default=1.0, help="multiplies the transformers' training steps")
    options.add_argument("--protocol", help="run only this one")
    options.add_argument("--generators", nargs="+", default=PUBLISHED, help="run only the setups within these")
    args = options.parse_args()
    corpus = build_tested(args.data, args.cache)
    found = contents(corpus)
    sources = {name: levelled(corpus, name, [o for o in found[name] if o in args.generators]) for name in PAPER}
    lines = []
    for generators, protocol, published in SETUPS:
        if args.protocol not in (None, protocol) or not set(generators) <= set(args.generators):
            continue
        effort = 1 if protocol == "no shift" else SHIFT_EFFORT
        detectors = {
            "trigram regression": regression,
            "text transformer": partial(screening_detectors.text_transformer, effort=effort * args.effort),
            "table transformer": partial(screening_detectors.table_transformer, effort=effort * args.effort),
        }
        rows = round(effort * PAPER_ROWS)
        kept = [
            {REAL: parts[REAL][: rows * len(generators)]} | {g: parts[g][:rows] for g in generators if g in parts}
            for parts in sources.values()
        ]
        tables = [pd.concat(parts) for parts in kept]
        names = np.repeat(list(sources), [len(table) for table in tables])
        origins = np.concatenate([table.index.get_level_values(0) for table in tables]).astype(str)
        labels = origins != REAL
        folds = list(splits(protocol, names, origins))[: 1 if protocol == "no shift" else None]
        for (title, detector), theirs in zip(detectors.items(), published, strict=True):
            results = []
            for train, test in folds:
                test = np.random.default_rng(0).permutation(test)[:TESTED]
                logits, truth = detector(tables, labels, train, test), labels[test]
                results.append((auc(logits[~truth], logits[truth]), np.mean((logits > 0) == truth)))
            areas, accuracies = np.transpose(results)
            spread = f"{areas.min():.2f}–{areas.max():.2f}" if len(folds) > 1 else "one fold"
            setup = f"{'TVAE' if len(generators) == 1 else 'all'}, {protocol}"
            lines.append([setup, title, f"{areas.mean():.2f} / {accuracies.mean():.2f}", spread, theirs])
            print(*lines[-1], file=sys.stderr)
    show(["setup", "detector", "AUC / accuracy", "AUC over folds", "the paper"], lines)


if __name__ == "__main__":
    main()
