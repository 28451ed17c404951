"""The shipped screener on sources that played no part in choosing, training or calibrating it.

python -m benchmarks.screening --data FOLDER [--unseen-generators]
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest, mannwhitneyu

from rintaw_sampler.screening import screen
from rintaw_sampler.screening.corpus import REAL, contents, load
from rintaw_sampler.screening.examples import examples
from rintaw_sampler.screening.formatting import level
from rintaw_sampler.screening.model import Screener
from rintaw_sampler.screening.training import fit, hold_out

from .screening_corpus import MADE_UP, ROWS, build_tested, build_training, parser
from .screening_tables import MADE_UP_BY_OTHERS, SIMULATED, TESTED, published

RESAMPLES = 300
# Generators that work alike are left out of training together.
FAMILIES = [["trees"], ["forest"], ["copula"], ["tvae", "ctgan"], ["language"], [MADE_UP]]
FAMILIES += [["mixture", "blend", "flow", "tabsyn", "tabddpm"]]

Tables = dict[tuple[str, str], pd.DataFrame]  # by name and origin


def levelled(corpus: Path, name: str, origins: list[str]) -> dict[str, pd.DataFrame]:
    """A real table and its imitations, with formatting that gives nothing away."""
    real = load(corpus, name, REAL)
    imitations = {origin: load(corpus, name, origin) for origin in origins if origin != REAL}
    return {REAL: level(real, real[:0])} | {
        origin: level(real, rows)[len(real) :] for origin, rows in imitations.items()
    }


def excerpts(corpus: Path, is_levelled: bool) -> Tables:
    """Up to 1,000 rows of every table, and of an imitation no more than its real table has."""
    tables = {}
    for name, origins in contents(corpus).items():
        if is_levelled and REAL in origins:
            versions = levelled(corpus, name, origins)
        else:
            versions = {origin: load(corpus, name, origin) for origin in origins}
        rows = min(ROWS, *map(len, versions.values()))
        tables |= {(name, origin): table[:rows] for origin, table in versions.items()}
    return tables


def auc(real: np.ndarray, synthetic: np.ndarray) -> float:
    return float(mannwhitneyu(synthetic, real, method="asymptotic").statistic / len(real) / len(synthetic))


def score_tables(tables: Tables, model: Screener) -> pd.DataFrame:
    """A table that screening cannot judge counts as not caught, with a probability of 1/2."""
    results = {key: screen(table, model=model) for key, table in tables.items()}
    found = [(*key, result.probability or 0.5, result.verdict == "likely synthetic") for key, result in results.items()]
    return pd.DataFrame(found, columns=["table", "origin", "probability", "called"])


def pooled_auc(scores: pd.DataFrame) -> float:
    """Each synthetic table against every real one, from any source, as a user's one threshold would have to serve."""
    is_real = scores.origin == REAL
    return auc(scores.probability[is_real], scores.probability[~is_real]) if (~is_real).any() else np.nan


def with_interval(scores: pd.DataFrame, statistic: Callable[[pd.DataFrame], float]) -> str:
    """The statistic, with a 95% bootstrap interval over tables."""
    random, groups = np.random.default_rng(0), list(scores.groupby("table").indices.values())
    picks = random.integers(len(groups), size=(RESAMPLES, len(groups)))
    low, high = np.nanquantile(
        [statistic(scores.iloc[np.concatenate([groups[g] for g in pick])]) for pick in picks], [0.025, 0.975]
    )
    return f"{statistic(scores):.3f} ({low:.2f}–{high:.2f})"


def rate(outcomes: pd.Series) -> str:
    low, high = binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci()
    return f"{outcomes.sum()} of {len(outcomes)}, {outcomes.mean():.1%} ({low:.0%}–{high:.0%})"


def show(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def report_generators(tables: Tables, scores: pd.DataFrame, as_generated: pd.DataFrame, model: Screener) -> None:
    by_row = {}
    for (name, origin), table in tables.items():
        if origin not in (REAL, MADE_UP):
            half = len(table) // 2
            mixed = screen(pd.concat([tables[name, REAL][:half], table[:half]]), model=model).row_scores
            by_row[name, origin] = auc(*np.split(mixed, 2))
    generators, lines = sorted(set(scores.origin) - {REAL}), []
    for label, chosen in ({generator: [generator] for generator in generators} | {"all": generators}).items():
        is_chosen = scores.origin.isin(chosen)
        rows = [area for (_, origin), area in by_row.items() if origin in chosen]
        lines.append(
            [
                *(label, is_chosen.sum(), with_interval(scores[is_chosen | (scores.origin == REAL)], pooled_auc)),
                *(f"{found.called[found.origin.isin(chosen)].mean():.0%}" for found in (scores, as_generated)),
                f"{np.nanmean(rows):.2f}" if rows else "–",
            ]
        )
    show(["generator", "tables", "AUC per table", "caught", "caught as generated", "AUC per row"], lines)


def report_calibration(scores: pd.DataFrame) -> None:
    is_synthetic = scores.origin != REAL
    weights = 1 / is_synthetic.map(is_synthetic.value_counts())
    lines = []
    for band, part in scores.groupby(pd.cut(scores.probability, [0, 0.25, 0.5, 0.75, 0.9, 1]), observed=True):
        means = (np.average(x, weights=weights[part.index]) for x in (part.probability, is_synthetic[part.index]))
        lines.append([band, len(part), *(f"{mean:.2f}" for mean in means)])
    show(["probability", "tables", "mean", "share synthetic, at even odds"], lines)


def report_as_published(data: Path, names: list[str], model: Screener) -> None:
    """How many of these tables, with every column, are called synthetic."""
    tables, lines = {name: published(data, name) for name in names}, []
    for label, cut in {
        "200 at random": lambda table: table.sample(200, random_state=0),
        "the first 1,000": lambda table: table.head(ROWS),
        "up to 5,000 at random": lambda table: table.sample(min(len(table), 5000), random_state=0),
    }.items():
        verdicts = pd.Series({name: screen(cut(table), model=model).verdict for name, table in tables.items()})
        called = verdicts[verdicts != "cannot tell"] == "likely synthetic"
        lines.append([label, rate(called), (verdicts == "unclear").sum(), ", ".join(called.index[called])])
    show(["rows", "called synthetic", "unclear", "which"], lines)


def report_unseen_generators(training: Path, tables: Tables) -> None:
    """Trains the table networks again without each family of generators, and tests on that family alone."""
    found = contents(training)
    names = sorted(found.keys() - hold_out(found))
    drawn = [example for name in names for example in examples(training, name, found[name], mixtures=False)]
    lines, areas, sizes = [], [], []
    for family in FAMILIES:
        model = fit([example for example in drawn if example.origin not in family], effort=0.25)
        scores = score_tables({key: table for key, table in tables.items() if key[1] in (REAL, *family)}, model)
        areas.append(pooled_auc(scores))
        sizes.append((scores.origin != REAL).sum())
        lines.append([", ".join(family), with_interval(scores, pooled_auc)])
    lines += [
        ["mean over families", f"{np.mean(areas):.3f}"],
        ["mean over tables", f"{np.average(areas, weights=sizes):.3f}"],
    ]
    show(["left out of training", "AUC per table"], lines)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--unseen-generators", action="store_true", help="also train without each generator")
    args = options.parse_args()
    corpus, model = build_tested(args.data, args.cache), Screener.load()
    tables = excerpts(corpus, is_levelled=True)
    scores = score_tables(tables, model)
    real = scores[scores.origin == REAL]
    print("Real tables called synthetic:", rate(real.called), *real.table[real.called])
    print("Without the simulations:", rate(real.called[~real.table.isin(SIMULATED)]), end="\n\n")
    as_generated = {key: table for key, table in excerpts(corpus, is_levelled=False).items() if key[1] != REAL}
    report_generators(tables, scores, score_tables(as_generated, model), model)
    report_calibration(scores)
    print("## Real tables as published\n")
    report_as_published(args.data, TESTED, model)
    print("## Tables that others made up\n")
    report_as_published(args.data, MADE_UP_BY_OTHERS, model)
    if args.unseen_generators:
        print("## Unseen sources and an unseen generator\n")
        report_unseen_generators(build_training(args.data, args.cache), tables)


if __name__ == "__main__":
    main()
