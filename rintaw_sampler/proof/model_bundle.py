"""A bundle about a model. Its `suspect/` holds the queries and the answers."""

import tempfile
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..detection.config import DEFAULT_ALPHA, DetectConfig
from ..detection.models import ModelDetection, ModelTest
from ..detection.result import Detection
from ..errors import InputError, refusing_key_text
from ..files import read_table, write_batches
from ..files.sources import PathLike
from ..format.values import cell_text
from ..key import Key
from ..methods.budget import split_evenly
from ..querying.answers import Answers
from ..querying.queries import QUERY_ID
from .bundle import NO_BUNDLE, RECORD, SUSPECT, drafting, publish, write_record
from .case import Choices
from .excerpt import Excerpt
from .finding import Question

MODEL = "model"
QUERIES = "queries.parquet"
ANSWERS = "answers.parquet"

NOBODY_NAMED = "No bundle was written, since no recipient was named. Name one to write a bundle even so."
ASK_AGAIN = (
    "A bundle needs an answer to every query that its own rows give. Write the queries again for this"
    " release and recipient alone, while the record is as it was committed to, and have all of them answered."
)
OTHER_QUERIES = (
    "The queries are not those that the record gives, so they may have been picked with the key. Another version of"
    " rintaw-sampler or scikit-learn than the owner's can also cause this."
)


class OtherQueries(InputError):
    """Queries that are not those that the record gives."""


@refusing_key_text
def write_model_bundle(
    model: object,
    key: Key,
    record: PathLike,
    bundle: PathLike,
    *,
    target: Hashable = None,
    queries: int | None = None,
    table: str | None = None,
    release: str | None = None,
    recipient: str | int | None = None,
    commitment: str | None = None,
    alpha: float = DEFAULT_ALPHA,
) -> ModelDetection:
    """As `detect_model`, and writes a new private folder with the queries, the answers and all that `verify` needs.

    The bundle's queries come from its own rows, which are those of one release and of the recipients that are named.
    So a model is asked once to find those, unless you give them, and once for the bundle.

    Args:
        model: as for `detect_model`. A table of answers must cover the queries of the bundle's own rows.
        key: as for `write_bundle`.
        record: as for `write_bundle`.
        bundle: the folder to create. It is not created if no release or no recipient is found or named.
        target: as for `detect_model`.
        queries: as for `detect_model`.
        table: as for `detect_model`.
        release: as for `write_bundle`.
        recipient: as for `write_bundle`.
        commitment: as for `write_bundle`.
        alpha: the chance of a false accusation that is accepted.

    Returns:
        The result of the bundle's test. It is corrected for the choice of release, recipients, target and `queries`.

    Raises:
        InputError: as `detect_model` and `write_bundle` do, or if a table of answers lacks some that the bundle needs.

    Examples:
        >>> write_model_bundle(forest, key, "deliveries.record", "for-auditor", target="left")  # doctest: +SKIP
    """
    choices = Choices(key, record, release, recipient, commitment, None)
    searches: list[ModelDetection] = []

    def search(config: DetectConfig) -> Detection:
        test, answers = ModelTest.put_to(model, config, target, queries, table, None)
        searches.append(test.verdict(answers))
        return searches[-1]

    with drafting(bundle) as draft:
        case = choices.case_for(search, alpha)
        if isinstance(case, Detection):
            return _with_notes(searches[-1], [NO_BUNDLE])
        write_record(case, draft, bundle)
        config = DetectConfig.of(case.key, record=draft / RECORD, alpha=alpha)
        if searches and not config.parts:
            return _with_notes(searches[-1], [NOBODY_NAMED])

        test, answers = ModelTest.put_to(model, config, target, queries, table, None)
        suspect = draft / SUSPECT / MODEL
        _save(test, answers, suspect)
        question = Question(None if target is None else cell_text(test.queries.target_name), test.queries.table)
        try:
            result = repeat(question, suspect, case.excerpt, config, case.releases)
        except OtherQueries:
            raise InputError(ASK_AGAIN) from None
        publish(case, draft, bundle, suspect, result, model=question)
    return _with_notes(result, case.notes)


def repeat(question: Question, suspect: Path, excerpt: Excerpt, config: DetectConfig, releases: int) -> ModelDetection:
    """A bundle's test. It raises OtherQueries unless its queries are exactly those that its record gives.

    An owner who could leave out or alter some queries could make any model seem to remember. What the owner can choose
    is paid for in alpha: the release, the recipients, the table, the target, and the number of queries.
    """
    targets = sum(1 + len(family.pools[0].names) for family in config.families)
    choices = releases * targets * sum(map(len, config.families))
    priced = replace(config, share=split_evenly(excerpt.share, choices))
    test, answers = ModelTest.put_to(suspect / ANSWERS, priced, question.target, None, question.table, None)
    with tempfile.TemporaryDirectory() as scratch:
        write_batches(expected := Path(scratch, QUERIES), [test.queries.listed(test.queries.chosen)])
        # Even a label's case could change a model's answer, so the cells are compared as they are spelled.
        ours, theirs = (read_table(path, exact=True).map(cell_text) for path in (expected, suspect / QUERIES))
    if not (ours.equals(theirs) and np.array_equal(answers.positions, test.queries.chosen)):
        raise OtherQueries(OTHER_QUERIES)
    return test.verdict(answers)


def _save(test: ModelTest, answers: Answers, folder: Path) -> None:
    folder.mkdir()
    table = answers.table.set_axis(["answer"], axis=1) if answers.table.shape[1] == 1 else answers.table.copy()
    table.insert(0, QUERY_ID, test.queries.ids(answers.positions))
    write_batches(folder / ANSWERS, [table])
    write_batches(folder / QUERIES, [test.queries.listed(answers.positions)])


def _with_notes(result: ModelDetection, notes: list[str]) -> ModelDetection:
    return replace(result, advice=" ".join(filter(None, [*notes, result.advice])) or None)
