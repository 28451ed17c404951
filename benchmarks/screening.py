"""The shipped screener on tables that played no part in choosing or training it.

python -m benchmarks.screening --data FOLDER [--unseen-generators]
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest, ks_2samp, mannwhitneyu

from rintaw_sampler.screening import screen
from rintaw_sampler.screening.corpus import REAL, contents, load
from rintaw_sampler.screening.examples import examples
from rintaw_sampler.screening.formatting import level
from rintaw_sampler.screening.model import Screener
from rintaw_sampler.screening.training import fit

from .screening_corpus import build_reported, build_training, packaged, parser
from .screening_tables import PACKAGED_REPORTED, REPORTED, SIMULATED

ROWS = 1000
DRAWS = 3
RESAMPLES = 300
PUBLISHED = ["copula", "tvae", "ctgan", "tabsyn", "tabddpm"]
LEFT_OUT_TOGETHER = [["copula"], ["tvae"], ["ctgan"], ["tabsyn", "tabddpm"], ["mixture", "blend"]]

Pair = tuple[str, str, pd.DataFrame, pd.DataFrame]  # table, generator, real rows, synthetic rows


def pairs(corpus: Path, levelled: bool) -> Iterator[Pair]:
    for name, generators in contents(corpus).items():
        real = load(corpus, name, REAL)
        for generator in generators:
            synthetic = load(corpus, name, generator)
            both = level(real, synthetic) if levelled else pd.concat([real, synthetic], ignore_index=True)
            yield name, generator, both[: len(real)], both[len(real) :]


def auc(real: np.ndarray, synthetic: np.ndarray) -> float:
    return float(mannwhitneyu(synthetic, real, method="asymptotic").statistic / len(real) / len(synthetic))


def score_rows(tables: list[Pair], model: Screener) -> pd.DataFrame:
    """The AUC within a table of 500 real and 500 synthetic rows."""
    found = []
    for name, generator, real, synthetic in tables:
        scores = screen(pd.concat([real[: ROWS // 2], synthetic[: ROWS // 2]]), model=model).row_scores
        found.append((name, generator, auc(*np.split(scores, 2))))
    return pd.DataFrame(found, columns=["table", "origin", "auc"])


def score_tables(tables: list[Pair], model: Screener) -> pd.DataFrame:
    """Screens separate tables of 1,000 rows from each source. "Cannot tell" counts as a probability of 1/2."""
    sources = {(name, REAL): real for name, _, real, _ in tables}
    sources |= {(name, generator): synthetic for name, generator, _, synthetic in tables}
    found = []
    for (name, origin), table in sources.items():
        draws = min(DRAWS, len(table) // ROWS)
        for draw in range(DRAWS):  # A short table's draws repeat, so that every table weighs the same.
            result = screen(table[draw % draws * ROWS :][:ROWS], model=model)
            probability = 0.5 if result.probability is None else result.probability
            found.append((name, origin, probability, result.verdict == "likely synthetic"))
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


def show(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def selections(tables: list[Pair]) -> dict[str, tuple[list[str], list[str]]]:
    generators = list(dict.fromkeys([*PUBLISHED, *(generator for _, generator, _, _ in tables)]))
    return {
        **{generator: ([generator], REPORTED) for generator in generators},
        "the five published": (PUBLISHED, REPORTED),
        "the five, without simulated tables": (PUBLISHED, [name for name in REPORTED if name not in SIMULATED]),
        "all seven": (generators, REPORTED),
    }


def select(scores: pd.DataFrame, generators: list[str], names: list[str]) -> pd.DataFrame:
    return scores[scores.origin.isin([REAL, *generators]) & scores.table.isin(names)]


def report_auc(tables: list[Pair], model: Screener) -> pd.DataFrame:
    by_row, by_table, lines = score_rows(tables, model), score_tables(tables, model), []
    distances = pd.DataFrame([(n, g, distance(r, s)) for n, g, r, s in tables], columns=["table", "origin", "ks"])
    for label, chosen in selections(tables).items():
        rows, whole = select(by_row, *chosen), select(by_table, *chosen)
        lines.append(
            [
                *(label, rows.table.nunique(), f"{select(distances, *chosen).ks.mean():.2f}"),
                *(with_interval(rows, lambda scores: scores.auc.mean()), with_interval(whole, pooled_auc)),
                f"{whole.called[whole.origin != REAL].mean():.0%}",
            ]
        )
    show(["generator", "tables", "KS", "AUC per row", "AUC per table", "called synthetic"], lines)
    return by_table


def distance(real: pd.DataFrame, synthetic: pd.DataFrame) -> float:
    numeric = [name for name in real.select_dtypes("number") if real[name].nunique() > 10]
    return float(np.mean([ks_2samp(real[c].dropna(), synthetic[c].dropna(), method="asymp")[0] for c in numeric]))


def report_calibration(scores: pd.DataFrame) -> None:
    is_synthetic = scores.origin != REAL
    weights = 1 / is_synthetic.map(is_synthetic.value_counts())
    lines = []
    for band, part in scores.groupby(pd.cut(scores.probability, [0, 0.25, 0.5, 0.75, 0.9, 1]), observed=True):
        means = (np.average(x, weights=weights[part.index]) for x in (part.probability, is_synthetic[part.index]))
        lines.append([band, len(part), *(f"{mean:.2f}" for mean in means)])
    show(["probability", "draws", "mean", "share synthetic, at even odds"], lines)


def report_false_alarms(data: Path, model: Screener) -> None:
    """On the tables as published, with every column."""
    tables = {name: pd.read_parquet(data / "real" / f"{name}.parquet") for name in REPORTED}
    tables |= {name: packaged(name) for name in PACKAGED_REPORTED}
    lines = []
    for label, cut in {
        "200 at random": lambda table: table.sample(200, random_state=0),
        "1,000 at random": lambda table: table.sample(ROWS, random_state=0),
        "the first 1,000": lambda table: table.head(ROWS),
        "up to 10,000 at random": lambda table: table.sample(min(len(table), 10_000), random_state=0),
    }.items():
        verdicts = pd.Series({name: screen(cut(table), model=model).verdict for name, table in tables.items()})
        called, judged = verdicts.index[verdicts == "likely synthetic"], int((verdicts != "cannot tell").sum())
        low, high = binomtest(len(called), judged).proportion_ci()
        rate = f"{len(called)} of {judged}, {len(called) / judged:.1%} ({low:.0%}–{high:.0%})"
        lines.append([label, rate, (verdicts == "unclear").sum(), ", ".join(called)])
    show(["rows", "real tables called synthetic", "unclear", "which"], lines)


def report_unseen_generators(training: Path, tables: list[Pair]) -> None:
    """Trains the table networks again without each generator, and tests on that generator alone."""
    drawn = [e for name, origins in contents(training).items() for e in examples(training, name, origins)]
    scores, lines = [], []
    for left_out in LEFT_OUT_TOGETHER:
        model = fit([example for example in drawn if example.origin not in left_out], rows=False)
        found = score_tables([pair for pair in tables if pair[1] in left_out or pair[1] == "copula"], model)
        scores += [select(found, [generator], REPORTED).assign(left_out=generator) for generator in left_out]

    def mean_auc(part: pd.DataFrame) -> float:
        groups = [group for _, group in part.groupby("left_out") if (group.origin != REAL).any()]
        sizes = [(group.origin != REAL).sum() for group in groups]
        return float(np.average([pooled_auc(group) for group in groups], weights=sizes)) if groups else np.nan

    together = pd.concat(scores, ignore_index=True)
    for label, (generators, names) in selections(tables).items():
        part = together[together.left_out.isin(generators) & together.table.isin(names)]
        lines.append([label, with_interval(part, mean_auc)])
    show(["generator, left out of training", "AUC per table"], lines)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--unseen-generators", action="store_true", help="also train without each generator")
    args = options.parse_args()
    corpus, model = build_reported(args.data, args.cache), Screener.load()
    levelled = list(pairs(corpus, levelled=True))
    print("## With formatting levelled\n")
    report_calibration(report_auc(levelled, model))
    print("## As generated\n")
    report_auc(list(pairs(corpus, levelled=False)), model)
    print(f"## False alarms, at a threshold of {model.threshold:.2f}\n")
    report_false_alarms(args.data, model)
    if args.unseen_generators:
        print("## Unseen tables and an unseen generator\n")
        report_unseen_generators(build_training(args.data, args.cache), levelled)


if __name__ == "__main__":
    main()
