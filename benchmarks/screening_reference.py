"""`screen(table, reference=)` on 1,000 rows a side, for the tested tables that have 2,000 real rows.

python -m benchmarks.screening_reference --data FOLDER [--short DIVISIONS]
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from rintaw_sampler.screening import screen
from rintaw_sampler.screening.corpus import REAL, contents, load

from .screening import auc, levelled, long_tables, rate, show
from .screening_corpus import ROWS, build_tested, parser

# Random divisions of each real table's rows into two sides.
DIVISIONS = 10
MIXED = 300
SHORT_SIDE = 100


def trials(corpus: Path, names: list[str]) -> Iterator[tuple[str, str, pd.DataFrame, pd.DataFrame]]:
    """The table's name, the kind of trial, the suspect table and the reference."""
    found = contents(corpus)
    for name in names:
        versions = levelled(corpus, name, found[name])
        real = versions.pop(REAL)
        for seed in range(DIVISIONS):
            rows = real.sample(2 * ROWS, random_state=seed)
            yield name, REAL, rows[:ROWS], rows[ROWS:]
        for origin, table in versions.items():
            yield name, origin, table[:ROWS], real[-ROWS:]
        if "tvae" in versions:
            yield name, "30% tvae", pd.concat([versions["tvae"][:MIXED], real[: ROWS - MIXED]]), real[-ROWS:]


def report(corpus: Path, names: list[str]) -> None:
    found = []
    for name, kind, table, reference in trials(corpus, names):
        result = screen(table, reference=reference)
        by_row = auc(result.row_scores[MIXED:], result.row_scores[:MIXED]) if "%" in kind else np.nan
        found.append((name, kind, result.verdict == "differs from the reference", result.synthetic_share, by_row))
    results, lines = pd.DataFrame(found, columns=["table", "kind", "differs", "share", "auc"]), []
    for kind, part in results.groupby("kind"):
        shares = "{:.0%} ({:.0%}–{:.0%})".format(*part.share.quantile([0.5, 0.1, 0.9]))
        wrong = ", ".join(part.table[part.differs == (kind == REAL)])
        lines.append([kind, rate(part.differs), shares, f"{part.auc.mean():.2f}".replace("nan", "–"), wrong])
    show(["suspect table", "differs", "synthetic share: median (10%–90%)", "AUC per row", "wrong on"], lines)


def report_short(corpus: Path, names: list[str], divisions: int) -> None:
    """Real rows against real rows, on sides so short that many divisions can be tried."""
    p_values = []
    for name in names:
        real = load(corpus, name, REAL)
        for seed in range(divisions):
            rows = real.sample(2 * SHORT_SIDE, random_state=seed)
            p_values.append(screen(rows[:SHORT_SIDE], reference=rows[SHORT_SIDE:]).p_value)
    show(["p-value at most", "divisions"], [[limit, rate(pd.Series(p_values) <= limit)] for limit in (0.01, 0.05)])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--short", type=int, metavar="DIVISIONS", help="only real rows, 100 a side, so many times")
    args = options.parse_args()
    corpus = build_tested(args.data, args.cache)
    if args.short:
        report_short(corpus, long_tables(corpus), args.short)
    else:
        report(corpus, long_tables(corpus))


if __name__ == "__main__":
    main()
