"""Table 4 of Kindji et al., with the two shifts that the paper left unmeasured.

python -m benchmarks.screening_paper --data FOLDER [--as-generated]
"""

from functools import partial

import numpy as np
import pandas as pd

from rintaw_sampler.screening.corpus import REAL

from . import screening_detectors
from .screening import PUBLISHED, auc, pairs, show
from .screening_corpus import build_reported, parser
from .screening_protocols import splits
from .screening_tables import PAPER

# Rows of each generator for each table, and rows scored in each fold.
ROWS = 600
TESTED = 4000
# Generators, protocol, and the paper's AUC and accuracy for each detector.
SETUPS = [
    (["tvae"], "no shift", ["0.71 / 0.65", "0.76 / 0.68", "0.91 / 0.82"]),
    (PUBLISHED, "no shift", ["0.67 / 0.62", "0.78 / 0.72", "0.77 / 0.69"]),
    (PUBLISHED, "cross-generator", ["–"] * 3),
    (PUBLISHED, "cross-table", ["0.58 / 0.55", "0.56 / 0.52", "0.51 / 0.50"]),
    (PUBLISHED, "full shift", ["–"] * 3),
]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--as-generated", action="store_true", help="do not level the formatting")
    options.add_argument(
        "--steps", type=int, default=screening_detectors.STEPS, help="the transformers' training steps"
    )
    options.add_argument("--protocol", help="run only this one")
    args = options.parse_args()
    sources: dict[str, dict[str, pd.DataFrame]] = {}
    for name, generator, real, synthetic in pairs(build_reported(args.data, args.cache), not args.as_generated):
        if name in PAPER and generator in PUBLISHED:
            sources.setdefault(name, {REAL: real[: len(PUBLISHED) * ROWS]})[generator] = synthetic[:ROWS]
    detectors = {
        "trigram regression": screening_detectors.trigram_regression,
        "text transformer": partial(screening_detectors.text_transformer, steps=args.steps),
        "table transformer": partial(screening_detectors.table_transformer, steps=args.steps),
    }
    lines = []
    for generators, protocol, published in SETUPS:
        if args.protocol not in (None, protocol):
            continue
        kept = [{o: rows for o, rows in parts.items() if o in (REAL, *generators)} for parts in sources.values()]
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
    show(["setup", "detector", "AUC / accuracy", "AUC over folds", "the paper"], lines)


if __name__ == "__main__":
    main()
