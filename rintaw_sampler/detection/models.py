"""`detect_model`: the record's test, with weights from a model's answers in the place of a table's rows."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ..errors import InputError, refusing_key_text
from ..files.sources import PathLike
from ..format.values import cell_text
from ..key import Key
from ..matching.candidates import Candidates
from ..methods.budget import split_evenly
from ..methods.evidence import Reading
from ..querying.answers import Answers, ask, is_answers, listed_answers, read_answers
from ..querying.queries import DEFAULT_QUERIES, Queries
from ..querying.weights import leanings, weights_on
from ..record.released import kept_flags
from ..support.arguments import column_list
from ..support.torch_settings import own_settings
from .conclusion import conclude
from .config import DEFAULT_ALPHA, DetectConfig
from .recipients import Recipients, hashed_names
from .recorded import weighted_readings
from .releases import ReleaseNames
from .result import Detection
from .verdict import combined, judged, needed_z

NOT_INNOCENCE = (
    "This does not show that the model was not trained on the release. A model with little memory, such as a small"
    " linear one, stays below that, and so can one that was mostly trained on other rows or whose answers are blurred."
)
TOO_FEW_QUERIES = (
    "Even a model that remembered every row could be missed. Ask more queries, or name the releases or recipients to"
    " spend them on. If all the candidates were asked about, the release has too few distinct rows."
)
_LEADS = {
    "found": "The model learnt from marked rows",
    "not found": "No trace of marked rows was found in the model",
    "too few rows": "Too few queries to tell",
}


@dataclass(frozen=True)
class ModelDetection(Detection):
    """The result of `detect_model`. It is a `Detection` whose `rows` and `columns` are those of the queries.

    Attributes:
        target: the column that the model was asked to predict, or None if it scored whole rows.
        detectable_auc: if the verdict is "not found", the least memory that would have been found. It is the chance
            that the model favours a released row over a withheld one, so 0.5 is no memory at all.
    """

    target: str | None = None
    detectable_auc: float | None = None

    def __str__(self) -> str:
        text = f"{_LEADS[self.verdict]}: p = {self.p_value:.2g}, z = {self.z:.1f}."
        text += f" It was asked about {self.rows:,} rows of {self.columns:,} columns."
        if self.releases:
            text += f" It draws on release{'s' * (len(self.releases) > 1)} {', '.join(map(repr, self.releases))}."
        if self.recipients:
            text += f" It carries the mark of {', '.join(repr(match.recipient) for match in self.recipients)}."
        return f"{text} {self.advice}" if self.advice else text


@refusing_key_text
def detect_model(
    model: object,
    key: Key,
    record: PathLike,
    *,
    target: Hashable = None,
    queries: int | None = None,
    table: str | None = None,
    release: ReleaseNames = None,
    recipients: Recipients | None = None,
    alpha: float = DEFAULT_ALPHA,
) -> ModelDetection:
    """Tests whether a model was trained on a recorded release. The p-value holds for any model made without the key.

    Args:
        model: a fitted scikit-learn estimator or pipeline, an XGBoost, LightGBM or CatBoost model, or a function of a
            DataFrame. It gets candidates without the target, and gives a number, a label or probabilities for each.
            Or its answers to `model_queries`, as a DataFrame or a file, with the column `rintaw_query`.
        key: the key of the record.
        record: the folder that was given as `record=` at release.
        target: the column that the model predicts. Without it, the model gets whole rows, and gives a loss or a
            log-likelihood for each.
        queries: the most rows that the model is asked about. The default is 100,000.
        table: in a release of related tables, the one that the model was trained on, unless the target tells.
        release: the releases to test. By default they are all of the record's.
        recipients: the only recipients to spend the queries on. By default they are all of the record's.
        alpha: the chance of a false accusation that is accepted.

    Returns:
        A `Detection`, with the recipients whose rows the model learnt from. If nothing is found, its `advice` says
        how much memory would have been.

    Raises:
        InputError: if the model raises an error or gives unusable answers, or the record lacks the target.

    Examples:
        >>> import tempfile
        >>> from sklearn.ensemble import RandomForestRegressor
        >>> from rintaw_sampler import Key, detect_model, select
        >>> from rintaw_sampler.demo import customers
        >>> key, record = Key.generate(), tempfile.mkdtemp()
        >>> rows = select(customers(4_000), key, recipient="Acme", record=record)
        >>> forest = RandomForestRegressor(20).fit(rows[["age", "income", "balance"]], rows["credit_score"])
        >>> detect_model(forest, key, record, target="credit_score").recipients[0].recipient
        'Acme'
    """
    test, answers = ModelTest.put_to(
        model, DetectConfig.of(key, record=record, release=release, alpha=alpha), target, queries, table, recipients
    )
    return test.verdict(answers)


@refusing_key_text
def model_queries(
    key: Key,
    record: PathLike,
    *,
    target: Hashable = None,
    queries: int | None = None,
    table: str | None = None,
    release: ReleaseNames = None,
    recipients: Recipients | None = None,
) -> pd.DataFrame:
    """The rows to send to a model behind a service. Neither they nor their order shows which were released.

    Args:
        key: the key of the record. It only opens the releases, and has no part in the choice of rows.
        record: the folder that was given as `record=` at release.
        target: as for `detect_model`.
        queries: as for `detect_model`.
        table: as for `detect_model`.
        release: as for `detect_model`.
        recipients: as for `detect_model`.

    Returns:
        The rows without the target, after the column `rintaw_query`, which names each. Put the answers beside that
        column, and give them to `detect_model` with the same arguments.

    Raises:
        InputError: if the record lacks the target, the table, a release or a recipient.

    Examples:
        >>> import tempfile
        >>> from rintaw_sampler import Key, model_queries, select
        >>> from rintaw_sampler.demo import customers
        >>> key, record = Key.generate(), tempfile.mkdtemp()
        >>> rows = select(customers(4_000), key, record=record)
        >>> model_queries(key, record, target="left", queries=500).shape
        (500, 10)
    """
    config = DetectConfig.of(key, record=record, release=release)
    candidates = ModelTest.of(config, target, queries, table, recipients).queries
    return candidates.listed(candidates.chosen)


@dataclass(frozen=True, eq=False)
class ModelTest:
    """The queries of some releases, which can be put to any number of models."""

    config: DetectConfig
    releases: list[DetectConfig]  # those that have candidates among the queries, each with its share of alpha
    queries: Queries

    @classmethod
    def of(
        cls,
        config: DetectConfig,
        target: Hashable,
        budget: int | None = None,
        table: str | None = None,
        recipients: Recipients | None = None,
    ) -> ModelTest:
        """The arguments are those of `detect_model`."""
        releases = config.each_release
        if any(each.record is None for each in releases):
            raise InputError("A model can be tested only with the record of the release.")
        if target is not None and column_list(target) != (target,):
            raise InputError("target must be the name of one column.")
        if recipients is not None:
            names = hashed_names(recipients)
            if unknown := names.keys() - {name for each in releases for name in each.all_names}:
                raise InputError(f"The record has no recipient {names[min(unknown)]!r}.")
            releases = [replace(each, parts=[p for p in each.parts if p.facts.recipient in names]) for each in releases]
        families = [family for each in releases for family in each.families]
        queries = Queries(families, target, table, DEFAULT_QUERIES if budget is None else budget)
        return cls(config, [each for each in releases if {*each.families} & {*queries.families}], queries)

    @classmethod
    def put_to(
        cls,
        model: object,
        config: DetectConfig,
        target: Hashable,
        budget: int | None,
        table: str | None,
        recipients: Recipients | None,
    ) -> tuple[ModelTest, Answers]:
        """The test, and the answers of a model or those that a table lists."""
        if not is_answers(model):
            test = cls.of(config, target, budget, table, recipients)
            return test, ask(model, test.queries)
        listed = read_answers(model)
        test = cls.of(config, target, len(listed) if budget is None else budget, table, recipients)
        return test, listed_answers(listed, test.queries)

    def verdict(self, answers: Answers) -> ModelDetection:
        result = self.search(answers)
        return result if result.detected else self._with_reach(result, self.queries.hashes[answers.positions])

    def search(self, answers: Answers) -> ModelDetection:
        """The test of each release on these answers, as one result."""
        hashes, directions = self.queries.hashes[answers.positions], leanings(self.queries, answers)
        results = [self._of_release(each, answers, hashes, directions) for each in self.releases]
        result = combined(results, self.config.key.fingerprint)
        assert isinstance(result, ModelDetection)
        return result

    def _of_release(
        self, release: DetectConfig, answers: Answers, hashes: np.ndarray, directions: list[np.ndarray]
    ) -> ModelDetection:
        families = self._families(release)
        share = split_evenly(self.config.share, len(self.releases) * len(families) * len(directions))
        readings = [
            reading
            for family in families
            for leaning in directions
            for reading in _readings(family, hashes, leaning, release.key, share)
        ]
        finding = conclude(readings, release.key, list(release.all_names), release.alpha)
        return ModelDetection(
            rows=len(hashes),
            columns=answers.columns,
            alpha=float(release.alpha),
            marked_share=None,
            marked_share_interval=None,
            key_fingerprint=release.key.fingerprint,
            advice=None,
            target=None if self.queries.target is None else cell_text(self.queries.target_name),
            **judged(release, finding),
        )

    def _with_reach(self, result: ModelDetection, hashes: np.ndarray) -> ModelDetection:
        """Adds what could have been seen. This reads which candidates were kept, and has no part in the p-value.

        The test is repeated on the weights of a perfect memory of one copy, that with the most queries. A model's z is
        about that z times the correlation of its own weights with those.
        """
        copies = (
            (release, family, *_kept_shares(family, recipient, hashes))
            for release in self.releases
            for family in self._families(release)
            for recipient in dict.fromkeys(part.facts.recipient for part in family.parts)
        )
        release, family, its_hashes, kept = max(copies, key=lambda copy: len(copy[-1]))
        readings = list(_readings(family, its_hashes, kept, release.key, 1.0))
        attainable_z = conclude(readings, release.key, list(release.all_names), release.alpha).best.z
        if attainable_z <= needed_z(result.alpha):
            return replace(result, verdict="too few rows", advice=TOO_FEW_QUERIES)
        correlation = needed_z(result.alpha) / attainable_z
        effect_size = correlation / math.sqrt((1 - correlation**2) * kept.var())
        auc = float(ndtr(effect_size / math.sqrt(2)))
        advice = (
            f"The test would have found a model that favours a released row over a withheld one {math.ceil(100 * auc)}"
            f" times in 100, where chance gives 50. {NOT_INNOCENCE}"
        )
        return replace(result, verdict="not found", advice=advice, detectable_auc=auc)

    def _families(self, release: DetectConfig) -> list[Candidates]:
        return [family for family in release.families if family in self.queries.families]


def _readings(family: Candidates, hashes: np.ndarray, leaning: np.ndarray, key: Key, share: float) -> Iterator[Reading]:
    if (weights := weights_on(family, hashes, leaning)) is not None:
        with own_settings(len(hashes) * len(family.facts.labels)):
            readings = list(weighted_readings(family, weights, key, share))
        yield from readings


def _kept_shares(family: Candidates, recipient: str | None, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the hashes that were drawn for a recipient, and the share of each one's draws that were kept."""
    draws = [
        pd.Series(kept_flags(part), family.distinct.hashes[family.distinct.rows[start : start + part.rows]])
        for parts, start in zip(family.parts_of.values(), family.starts, strict=False)
        for part in parts
        if part.facts.recipient == recipient
    ]
    shares = pd.concat(draws).loc[lambda kept: kept.index.isin(hashes)].groupby(level=0).mean()
    return shares.index.to_numpy(), shares.to_numpy()
