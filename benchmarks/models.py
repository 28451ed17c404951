"""How well `detect_model` finds models that were trained on a release, and how often it accuses others."""

import argparse
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neural_network, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from rintaw_sampler import Key, ModelDetection, detect_model, select
from rintaw_sampler.detection.config import DetectConfig
from rintaw_sampler.detection.models import ModelTest
from rintaw_sampler.querying.answers import ask
from rintaw_sampler.querying.target import MAX_CLASSES

from .common import fresh_key, fresh_seed, parser, real_tables, show_check, target
from .smooth import generator

RECIPIENTS = [f"customer {number}" for number in range(8)]
OWNER = RECIPIENTS[3]
MIN_COLUMNS = 5
FEW_QUERIES = 2000
LANGUAGE_MODEL = "distilbert/distilgpt2"
BATCH_ROWS = 16
# A label is a target only if its second class has this share of the rows.
MIN_MINORITY_SHARE = 0.05

# Each kind's classifier and regressor.
TREES = {
    "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "scikit-learn boosting": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    "XGBoost": (XGBClassifier, XGBRegressor),
    "LightGBM": (lambda: LGBMClassifier(verbose=-1, n_jobs=1), lambda: LGBMRegressor(verbose=-1, n_jobs=1)),
}
OTHERS = {
    "boosting of depth 3": (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
    "one tree of depth 8": (
        lambda: tree.DecisionTreeClassifier(max_depth=8),
        lambda: tree.DecisionTreeRegressor(max_depth=8),
    ),
    "network": (
        lambda: make_pipeline(StandardScaler(), neural_network.MLPClassifier()),
        lambda: TransformedTargetRegressor(
            make_pipeline(StandardScaler(), neural_network.MLPRegressor()), transformer=StandardScaler()
        ),
    ),
    "linear model": (lambda: make_pipeline(StandardScaler(), linear_model.LogisticRegression()), linear_model.Ridge),
}


@dataclass(frozen=True)
class Release:
    key: Key
    record: str
    copies: dict[str, pd.DataFrame]
    candidates: pd.DataFrame  # those of OWNER

    def test(self, column: str, queries: int | None = None) -> ModelTest:
        """What `detect_model` makes of the record. It is shared among models, to save fitting the reference again."""
        return ModelTest.of(DetectConfig.of(self.key, record=self.record), column, queries)


@contextmanager
def release(draw: Callable[[], pd.DataFrame], names: list[str], random: np.random.Generator) -> Iterator[Release]:
    key, copies = fresh_key(random), {}
    with tempfile.TemporaryDirectory() as record:
        for name in names:
            drawn = draw()
            copies[name] = select(drawn, key, recipient=name, record=record, seed=fresh_seed(random))
            if name == OWNER:
                candidates = drawn
        yield Release(key, record, copies, candidates)


class Trained:
    """A customer's model, as a function of rows. Text is coded by its sorted position, and gaps by the median."""

    def __init__(self, makers: tuple[Callable, Callable], rows: pd.DataFrame, column: str, is_label: bool) -> None:
        rows = rows.dropna(subset=column)
        features = rows.drop(columns=column)
        self.levels = {name: pd.Index(np.unique(cells.dropna())) for name, cells in features.items() if _is_text(cells)}
        self.columns, self.fill = list(features), 0.0
        self.fill = np.nan_to_num(np.nanmedian(self._matrix(features, np.nan), axis=0))
        self.classes, values = np.unique(rows[column], return_inverse=True) if is_label else (None, rows[column])
        self.model = makers[not is_label]().fit(self._matrix(features, self.fill), values)

    def __call__(self, rows: pd.DataFrame) -> object:
        if self.classes is None:
            return self.predict_values(rows)
        return pd.DataFrame(self.model.predict_proba(self._matrix(rows, self.fill)), columns=self.classes)

    def predict_values(self, rows: pd.DataFrame) -> np.ndarray:
        values = self.model.predict(self._matrix(rows, self.fill))
        return values if self.classes is None else self.classes[values]

    def _matrix(self, rows: pd.DataFrame, fill: object) -> np.ndarray:
        coded = {name: levels.get_indexer(rows[name]) for name, levels in self.levels.items()}
        matrix = rows[self.columns].assign(**coded).to_numpy(float)
        return np.where(np.isnan(matrix), fill, matrix)


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "biuf"


def targets(name: str, table: pd.DataFrame) -> dict[str, bool]:
    """A label and a number to predict, where the table has them, each with whether it is the label.

    The table's own target is one. The other is the last label that is not lopsided, or the number with most values.
    """
    own, counts = target(name, table), table.nunique()
    labels = [
        column
        for column in counts.index[counts.between(2, MAX_CLASSES)]
        if table[column].value_counts(normalize=True).iloc[1] >= MIN_MINORITY_SHARE
    ]
    numbers = counts[table.select_dtypes("number").columns].loc[lambda each: each > MAX_CLASSES]
    found = {own if own in labels else labels[-1]: True} if labels else {}
    return found | ({own if own in numbers else numbers.idxmax(): False} if len(numbers) else {})


def tables(args: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((name, table) for name, table in real_tables(args, "all").items() if table.shape[1] >= MIN_COLUMNS)


def candidates_of(
    name: str, table: pd.DataFrame, args: argparse.Namespace, random: np.random.Generator
) -> pd.DataFrame:
    """Real rows if the table has enough, and otherwise its smooth generator's."""
    if len(table) >= 2 * args.rows:
        return table.sample(2 * args.rows, random_state=random, ignore_index=True)
    return generator(name, args.data)(2 * args.rows, random)


class Results:
    """Prints each trial as it ends, and sums them up by model and kind of target."""

    HEADER = ("model", "target", "trials", "found", "traced", "others named", "least z", "median z", "missed")

    def __init__(self) -> None:
        self.trials = defaultdict(list)

    def add(self, label: str, name: str, is_label: bool, test: ModelTest, model: object) -> ModelDetection:
        result = test.verdict(ask(model, test.queries))
        named = {match.recipient for match in result.recipients}
        kind = "label" if is_label else "number"
        self.trials[label, kind].append((name, result.detected, OWNER in named, len(named - {OWNER}), result.z))
        print(f"<!-- {name}, {label}, {kind}: z = {result.z:.1f}, {result.verdict}, {sorted(named)} -->", flush=True)
        return result

    def rows(self) -> Iterator[list[object]]:
        for (label, kind), trials in self.trials.items():
            names, found, traced, others, z = map(np.array, zip(*trials, strict=True))
            missed = ", ".join(names[~traced]) if traced.mean() > 0.5 else "most"
            counts = [len(z), found.sum(), traced.sum(), others.sum()]
            yield [label, kind, *counts, f"{z.min():.1f}", f"{np.median(z):.1f}", missed]


def tracing(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    """Eight recipients each get a release from the table's smooth generator, and one of them trains a model."""
    results = Results()
    for name, table in tables(args):
        smooth = generator(name, args.data)
        with release(lambda: smooth(2 * args.rows, random), RECIPIENTS, random) as released:  # noqa: B023
            config = DetectConfig.of(released.key, record=released.record)
            for column, is_label in targets(name, table).items():
                test = ModelTest.of(config, column)
                for label, makers in TREES.items():
                    if label == "forest":
                        makers = tuple(partial(maker, args.trees) for maker in makers)
                    model = Trained(makers, released.copies[OWNER], column, is_label)
                    results.add(label, name, is_label, test, model)
                    if label == "forest" and is_label:
                        results.add("forest, labels alone", name, is_label, test, model.predict_values)
    yield Results.HEADER
    yield from results.rows()


def few_queries(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    results = Results()
    for name, table in tables(args):
        with release(lambda: candidates_of(name, table, args, random), [OWNER], random) as released:  # noqa: B023
            for column, is_label in targets(name, table).items():
                test = released.test(column, FEW_QUERIES)
                for label, makers in TREES.items():
                    model = Trained(makers, released.copies[OWNER], column, is_label)
                    results.add(label, name, is_label, test, model)
                    if label == "forest" and is_label:
                        results.add("forest, labels alone", name, is_label, test, model.predict_values)
    yield Results.HEADER
    yield from results.rows()


def others(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    """Models that remember less. One recipient has a release from the smooth generator, and all of it is queried."""
    results, boosting = Results(), TREES["LightGBM"]
    for name, table in tables(args):
        smooth = generator(name, args.data)
        with release(lambda: smooth(2 * args.rows, random), [OWNER], random) as released:  # noqa: B023
            rows, plain = released.copies[OWNER], smooth(9 * args.rows, random)
            for column, is_label in targets(name, table).items():
                half = [*rows.columns.drop(column)[::2], column]
                models = {label: Trained(makers, rows, column, is_label) for label, makers in OTHERS.items()}
                models["LightGBM, half of the columns"] = Trained(boosting, rows[half], column, is_label)
                diluted = pd.concat([rows, plain])
                models["LightGBM, a tenth of its rows"] = Trained(boosting, diluted, column, is_label)
                if is_label:
                    models["forest, a tenth of its rows"] = Trained(TREES["forest"], diluted, column, is_label)
                taught = plain.assign(**{column: Trained(boosting, rows, column, is_label).predict_values(plain)})
                models["LightGBM, distilled"] = Trained(boosting, taught, column, is_label)
                test = released.test(column)
                for label, model in models.items():
                    results.add(label, name, is_label, test, model)
    yield Results.HEADER
    yield from results.rows()


def innocent(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    """An innocent model's weights do not depend on the key, so each is asked once and judged under many keys."""
    p_values, plain_z = defaultdict(list), defaultdict(list)
    for name, table in tables(args):
        smooth, (column, is_label) = generator(name, args.data), next(iter(targets(name, table).items()))
        with release(lambda: smooth(2 * args.rows, random), [OWNER], random) as released:  # noqa: B023
            test = released.test(column)
            sources = {
                "the real data": table.sample(min(len(table), 2 * args.rows), random_state=random),
                "plain rows": smooth(args.rows, random),
                "all the candidates": released.candidates,
            }
            for source, rows in sources.items():
                answers = ask(Trained(TREES["LightGBM"], rows, column, is_label), test.queries)
                for _ in range(args.trials):
                    other = replace(test.releases[0], key=fresh_key(random))
                    vars(other)["families"] = test.releases[0].families
                    result = replace(test, releases=[other]).search(answers)
                    p_values[source].append(result.p_value)
                    plain_z[source].append(result.z)
    levels = (0.1, 0.01, 0.001, 0.0001)
    yield ["trained on", "keys", *(f"p ≤ {level:g}" for level in levels), "greatest z"]
    for source, its in p_values.items():
        yield [source, len(its), *(sum(p <= level for p in its) for level in levels), max(plain_z[source])]


def other_recipient(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    """The hardest case for a name: two recipients' copies are chosen from the same candidates, and mostly overlap."""
    p_values, found = [], 0
    for name, table in tables(args):
        column, is_label = next(iter(targets(name, table).items()))
        candidates = generator(name, args.data)(2 * args.rows, random)
        makers = lambda: tree.ExtraTreeClassifier(), lambda: tree.ExtraTreeRegressor()
        for _ in range(args.trials):
            with release(candidates.copy, [OWNER, RECIPIENTS[0]], random) as released:
                model = Trained(makers, released.copies[OWNER], column, is_label)
                result = detect_model(model, released.key, released.record, target=column, alpha=0.1)
            named = {match.recipient: match.p_value for match in result.recipients}
            found += OWNER in named
            p_values.append(named.get(RECIPIENTS[0], 1.0))
    levels = (0.1, 0.01, 0.001, 0.0001)
    yield ["keys", "owner named at 0.1", *(f"other named at {level:g}" for level in levels)]
    yield [len(p_values), found, *(sum(p <= level for p in p_values) for level in levels)]


def loss_threshold(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    """The usual attack calls a row a member if its loss is below a threshold that is set on known non-members.

    It accuses the model if more of the released rows pass than of the non-members, by Fisher's exact test at alpha.
    The non-members are plain rows of the same generator, or else real rows.
    """
    from scipy.stats import fisher_exact

    accused = defaultdict(list)
    for name, table in tables(args):
        smooth, (column, is_label) = generator(name, args.data), next(iter(targets(name, table).items()))
        with release(lambda: smooth(2 * args.rows, random), [OWNER], random) as released:  # noqa: B023
            rows, test = released.copies[OWNER], released.test(column)
            outsiders = [smooth(args.rows, random), table.sample(min(len(table), args.rows), random_state=random)]
            models = {
                "LightGBM on the release": (TREES["LightGBM"], rows),
                "one tree of depth 8 on the release": (OTHERS["one tree of depth 8"], rows),
                "LightGBM on a tenth of the release": (TREES["LightGBM"], rows.sample(frac=0.1, random_state=random)),
                "innocent: LightGBM on plain rows": (TREES["LightGBM"], smooth(args.rows, random)),
                "innocent: LightGBM on all the candidates": (TREES["LightGBM"], released.candidates),
            }
            for label, (makers, training) in models.items():
                model = Trained(makers, training, column, is_label)
                verdicts = [test.verdict(ask(model, test.queries)).detected]
                for outside in outsiders:
                    ours, theirs = (_losses(model, each.dropna(subset=column), column) for each in (rows, outside))
                    counts = [np.bincount(each >= np.median(theirs), minlength=2) for each in (ours, theirs)]
                    verdicts.append(fisher_exact(counts, alternative="greater").pvalue <= test.config.alpha)
                accused[label].append(verdicts)
    yield ["model", "tables", "`detect_model`", "threshold set on plain rows", "threshold set on real rows"]
    for label, verdicts in accused.items():
        yield [label, len(verdicts), *np.sum(verdicts, axis=0)]


def _losses(model: Trained, rows: pd.DataFrame, column: str) -> np.ndarray:
    if model.classes is None:
        return abs(model(rows) - rows[column].to_numpy())
    return 1 - (model(rows).to_numpy() * (model.classes == rows[column].to_numpy()[:, None])).sum(1)


def language_model(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    """The last blocks of DistilGPT2 are fine-tuned on a release as text. The test gets its loss on each candidate."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name, table = next(tables(args))
    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    torch.manual_seed(fresh_seed(random))
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL).eval().requires_grad_(False)
    optimiser = torch.optim.AdamW(model.transformer.h[-2:].requires_grad_().parameters(), lr=1e-3)

    def losses(rows: pd.DataFrame) -> torch.Tensor:
        texts = [tokenizer.bos_token + " ".join(map(str, row)) for row in rows.itertuples(index=False)]
        tokens = tokenizer(texts, padding=True, return_tensors="pt")
        logits = model(**tokens).logits[:, :-1].flatten(0, 1)
        each = torch.nn.functional.cross_entropy(logits, tokens.input_ids[:, 1:].flatten(), reduction="none")
        return (each.view(len(rows), -1) * tokens.attention_mask[:, 1:]).sum(1)

    def batches(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
        return (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))

    @torch.no_grad()
    def scores(rows: pd.DataFrame) -> torch.Tensor:
        return torch.cat([losses(batch) for batch in batches(rows)])

    yield ["table", "released rows", "epochs", "found", "z", "traced"]
    with release(lambda: candidates_of(name, table, args, random), [OWNER], random) as released:
        for epoch in range(1, args.epochs + 1):
            for batch in batches(released.copies[OWNER].sample(frac=1, random_state=random)):
                optimiser.zero_grad()
                losses(batch).mean().backward()
                optimiser.step()
            if epoch in (1, args.epochs):
                result = detect_model(scores, released.key, released.record)
                yield [name, args.rows, epoch, result.detected, result.z, bool(result.recipients)]


def speed(args: argparse.Namespace, random: np.random.Generator) -> Iterator[list[object]]:
    """The CPU time of one whole call, less the model's, for a model that is not found: that takes longest."""
    yield ["table", "columns", "target", "candidates", "seconds"]
    for name, table in tables(args):
        smooth = generator(name, args.data)
        with release(lambda: smooth(2 * args.rows, random), [OWNER], random) as released:  # noqa: B023
            for column, is_label in targets(name, table).items():
                model = Trained(OTHERS["one tree of depth 8"], smooth(1000, random), column, is_label)
                answers = model(released.test(column).queries.shown())
                start = time.process_time()
                detect_model(lambda _: answers, released.key, released.record, target=column)  # noqa: B023
                yield [name, table.shape[1], column, f"{2 * args.rows:,}", f"{time.process_time() - start:.1f}"]


CHECKS = {
    check.__name__.replace("_", "-"): check
    for check in (tracing, few_queries, others, innocent, other_recipient, loss_threshold, language_model, speed)
}

if __name__ == "__main__":
    arguments = parser(__doc__, trials=100)
    arguments.add_argument("check", choices=CHECKS)
    arguments.add_argument("--rows", type=int, default=5000, help="of each recipient's release")
    arguments.add_argument("--trees", type=int, default=100, help="of each forest, in `tracing`")
    arguments.add_argument("--epochs", type=int, default=3, help="of the language model")
    warnings.simplefilter("ignore")
    show_check(CHECKS, arguments.parse_args())
