"""The shipped screener on sources that played no part in choosing, training or calibrating it.

python -m benchmarks.screening --data FOLDER [--unseen-generators]
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from scipy.stats import binomtest, mannwhitneyu

from rintaw_sampler.screening import screen
from rintaw_sampler.screening.corpus import KEPT_ROWS, REAL, contents, load
from rintaw_sampler.screening.examples import Example, cut
from rintaw_sampler.screening.formatting import level
from rintaw_sampler.screening.grid import lack, to_grid
from rintaw_sampler.screening.model import Screener
from rintaw_sampler.screening.result import ALPHA
from rintaw_sampler.screening.summary import SAMPLE_ROWS, summarise
from rintaw_sampler.screening.training import fit

from .screening_corpus import MADE_UP, ROWS, build_tested, parser, table_examples
from .screening_generators import trees
from .screening_tables import FRESH, MADE_UP_BY_OTHERS, TESTED, published

RESAMPLES = 300
LIMITS = (0.01, ALPHA, 0.035, 0.05, 0.075)
# Generators that work alike are left out of training together.
FAMILIES = [["trees", "reordered"], ["forest"], ["copula"], ["tvae", "ctgan"], ["language"], [MADE_UP]]
FAMILIES += [["mixture", "blend", "flow", "tabsyn", "tabddpm"]]
# Every generator that draws its numbers from the real values: a harder test for sequential trees.
DONORS = ["trees", "reordered", "matching", "ranks"]
UNSEEN_EFFORT = 0.25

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
    found = [
        (*key, result.probability or 0.5, result.p_value or 1.0, result.verdict == "likely synthetic")
        for key, result in results.items()
    ]
    return pd.DataFrame(found, columns=["table", "origin", "probability", "p_value", "called"])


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


def report_thresholds(scores: pd.DataFrame, long: list[str]) -> None:
    """What other limits on the p-value would give."""
    is_real, lines = scores.origin == REAL, []
    for limit in LIMITS:
        called = (scores.p_value <= limit) & (scores.probability > 0.5)
        lines.append(
            [limit, *map(rate, (called[is_real], called[is_real & scores.table.isin(long)], called[~is_real]))]
        )
    show(["p-value at most", "real tables", f"those of {SAMPLE_ROWS:,} rows or more", "synthetic tables"], lines)


def report_as_published(data: Path, names: list[str], model: Screener) -> None:
    """How many of these tables, with every column, are called synthetic in each form that people hold them in."""
    found = []
    for name in names:
        table, random = published(data, name), np.random.default_rng(0)
        shuffled = table.sample(min(len(table), KEPT_ROWS), random_state=0)
        forms = {"200 at random": shuffled[:200], "up to 5,000 at random": shuffled[:5000]}
        forms |= {"the first 2,000": table[:2000]}
        forms |= {form: cut(shuffled, form, random) for form in ("sorted", "filtered", "measurements")}
        found += [(name, form, screen(rows, model=model).verdict) for form, rows in forms.items()]
    verdicts, lines = pd.DataFrame(found, columns=["table", "form", "verdict"]), []
    for form, part in verdicts[verdicts.verdict != "cannot tell"].groupby("form", sort=False):
        called = part.verdict == "likely synthetic"
        lines.append([form, rate(called), (part.verdict == "unclear").sum(), ", ".join(part.table[called])])
    show(["rows", "called synthetic", "unclear", "which"], lines)


def report_long(corpus: Path, model: Screener) -> None:
    """Sequential trees' imitations of long tables, at full length and cut to 1,000 rows."""
    called = []
    for name in long_tables(corpus):
        real = load(corpus, name, REAL)
        made = trees(real, min(len(real), SAMPLE_ROWS), np.random.default_rng(0))
        called.append([screen(rows, model=model).verdict == "likely synthetic" for rows in (made[:ROWS], made)])
    show(["1,000 rows", "up to 5,000"], [[rate(pd.Series(outcomes)) for outcomes in np.transpose(called)]])


def long_tables(corpus: Path, rows: int = 2 * ROWS) -> list[str]:
    found = contents(corpus)
    return [name for name in found if REAL in found[name] and len(load(corpus, name, REAL)) >= rows]


@torch.no_grad()
def unseen_scores(model: Screener, summaries: dict[tuple[str, str], torch.Tensor | None]) -> pd.DataFrame:
    """The probabilities that `score_tables` would give, from summaries that are computed once for all models."""
    log_odds = [
        0.0 if summary is None else model.log_odds(model.logits(model.standardise(summary)[None])).item()
        for summary in summaries.values()
    ]
    return pd.DataFrame(list(summaries), columns=["table", "origin"]).assign(probability=expit(log_odds))


def report_unseen_generators(drawn: list[Example], tables: Tables) -> None:
    """Trains the table networks again without each family of generators, and tests on that family alone."""
    grids = {key: to_grid(table) for key, table in tables.items()}
    summaries = {key: None if lack(grid) else summarise(grid) for key, grid in grids.items()}
    lines, areas, sizes = [], [], []
    for family in (*FAMILIES, DONORS):
        model = fit([example for example in drawn if example.origin not in family], UNSEEN_EFFORT)
        scores = unseen_scores(model, {key: summaries[key] for key in tables if key[1] in (REAL, *family)})
        lines.append([", ".join(family), with_interval(scores, pooled_auc)])
        if family in FAMILIES:
            areas.append(pooled_auc(scores))
            sizes.append((scores.origin != REAL).sum())
    means = {"mean over families": np.mean(areas), "mean over tables": np.average(areas, weights=sizes)}
    lines[-1:-1] = [[label, f"{mean:.3f}"] for label, mean in means.items()]
    show(["left out of training", "AUC per table"], lines)


def report_verdicts(scores: pd.DataFrame) -> None:
    is_fresh, lines = scores.table.isin(FRESH), []
    for label, part in {"all": scores, "tested before": scores[~is_fresh], "fresh": scores[is_fresh]}.items():
        real, made = part[part.origin == REAL], part[part.origin != REAL]
        lines.append([label, rate(real.called), rate(made.called), with_interval(part, pooled_auc)])
    show(["sources", "real tables called synthetic", "synthetic tables caught", "AUC per table"], lines)
    print("Accused:", *scores.table[scores.called & (scores.origin == REAL)], end="\n\n")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--unseen-generators", action="store_true", help="also train without each generator")
    args = options.parse_args()
    corpus, model = build_tested(args.data, args.cache), Screener.load()
    tables = excerpts(corpus, is_levelled=True)
    scores = score_tables(tables, model)
    report_verdicts(scores)
    as_generated = {key: table for key, table in excerpts(corpus, is_levelled=False).items() if key[1] != REAL}
    report_generators(tables, scores, score_tables(as_generated, model), model)
    report_calibration(scores)
    report_thresholds(scores, long_tables(corpus, SAMPLE_ROWS))
    print("## Sequential trees on long tables\n")
    report_long(corpus, model)
    for title, names in {"Real tables": [*TESTED, *FRESH], "Made up by others": MADE_UP_BY_OTHERS}.items():
        print(f"## {title}, as published\n")
        report_as_published(args.data, names, model)
    if args.unseen_generators:
        print("## Unseen sources and an unseen generator\n")
        report_unseen_generators(table_examples(args.data, args.cache), tables)


if __name__ == "__main__":
    main()
