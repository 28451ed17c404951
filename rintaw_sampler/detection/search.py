"""Looks for the mark in each plausible view of a table, and counts every look against the p-value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..format.cells import Cells, joined
from ..format.dates import other_reading
from ..format.identifiers import personal_data, without_identifiers
from ..format.values import normal_name
from ..key import Key
from ..methods.evidence import Outcome, Reading, Test
from ..methods.layered import Layered
from ..methods.method import Method
from ..methods.paper import Paper
from ..methods.rank_layer import RankLayer

# A table past these is tested on a fair sample of its distinct rows, which bounds memory.
MOST_ROWS, MOST_CELLS, LEAST_ROWS = 1 << 20, 1 << 24, 1 << 11
# Relative shares of the error, for a table as it is or with a reference's ranks, and for each other view.
MAIN_VIEW, OTHER_VIEW = 4.0, 1.0
PAPER_SHARE = 0.05  # for a mark by Paper(), when the method is not given
FEW_ROWS = 5000  # in fewer, labels of many values can pass for identifiers
NARROW = 12  # in a table with more columns, a few added ones do not hide the mark
CONCLUSIVE = 1e-15  # a p-value at which further views are not worth their time


@dataclass(frozen=True, eq=False)
class Finding:
    """The outcome of a search."""

    p_value: float
    z: float
    tests: list[Test]
    marked_share: tuple[float, float] | None
    attainable_z: float


def sample_of(parts: Iterable[Cells]) -> Cells:
    """The distinct rows of all parts, or those of least hash. Neither order nor partition affects which."""
    held: list[Cells] = []
    most, cut = 0, None
    for part in parts:
        most = max(LEAST_ROWS, min(MOST_ROWS, MOST_CELLS // len(part.columns)))
        held.append(part if cut is None else part.take((part.words <= cut).nonzero()[:, 0]))
        if len(held) > 1 and sum(map(len, held)) > 1.25 * most:
            held = [joined(held).distinct(most)[0]]
            cut = held[0].words[-1] if len(held[0]) == most else None
    return (joined(held) if len(held) > 1 else held[0]).distinct(most)[0]


def search(rows: Cells, key: Key, method: Method | None, reference: Cells | None = None) -> Finding:
    """Tests a table's distinct rows. With no method, both Layered() and Paper() are looked for."""
    tests: list[Test] = []
    outcomes: list[tuple[Outcome, Reading]] = []
    for share, reading, may_stop in _readings(rows, key, method, reference):
        scaled = [replace(test, share=test.share * share) for test in reading.tests]
        tests += scaled
        outcomes += [(outcome, reading) for test in scaled for outcome in test.outcomes()]
        p_value = min(outcome.p_value for outcome, _ in outcomes)
        if may_stop and p_value < CONCLUSIVE:
            break
    best, reading = max(outcomes, key=lambda pair: pair[0].merit)
    return Finding(p_value, best.z, tests, reading.marked_share, max(r.attainable_z for _, r in outcomes))


def _readings(
    rows: Cells, key: Key, method: Method | None, reference: Cells | None
) -> Iterator[tuple[float, Reading, bool]]:
    """Each view's share of the error, which depends on no coin; its reading; and whether the rest are long shots."""
    plain = _distinct(without_identifiers(rows), rows)
    views: list[tuple[Cells, Cells | None]] = [(plain, None)]
    if (redated := _redated(plain)) is not plain:
        views.append((_distinct(redated, plain), None))
    if reference is not None:
        from .renamed import renamed  # SciPy's optimiser is slow to import

        matched = _distinct(renamed(plain, reference), plain)
        views += [(matched, None)] if matched is not plain else []
        if shared := {column.tag for column in matched.columns} & {column.tag for column in reference.columns}:
            views.append((_only(matched, shared), _only(reference, shared)))
    likely = len(views)
    if plain is not rows:
        views.append((rows, None))
        likely += len(rows) < FEW_ROWS
    papers = [] if method else views.copy()

    main = method or Layered()
    first = main.read(plain, key, None)
    doubted = [first.unrelated]
    if len(plain.columns) <= NARROW:
        doubted.append(personal_data(plain, first.unrelated))
    if reference is not None and first.unrelated:  # those that the reference shows to have lost their dependence
        doubted.append(first.unrelated - RankLayer(reference, key, most_rows=len(plain)).unrelated())
    for tags in dict.fromkeys(doubted):
        if 0 < len(tags) < len(plain.columns):
            views.append((plain.with_columns(column for column in plain.columns if column.tag not in tags), None))
    shares = [MAIN_VIEW if count == 0 or ranks else OTHER_VIEW for count, (_, ranks) in enumerate(views)]
    unit = (1 - PAPER_SHARE if papers else 1) / sum(shares)
    yield shares[0] * unit, first, likely == 1
    for count, (view, ranks) in enumerate(views[1:], 2):
        yield shares[count - 1] * unit, main.read(view.distinct()[0], key, ranks), count >= likely
    for view, ranks in papers:
        yield PAPER_SHARE / len(papers), Paper().read(view, key, ranks), False


def _redated(rows: Cells) -> Cells:
    """The rows with the other reading of any dates that a file has left in doubt, or the rows themselves."""
    others = [other_reading(normal_name(column.name), column.levels.cpu().numpy()) for column in rows.columns]
    if all(other is None for other in others):
        return rows
    pairs = zip(rows.columns, others, strict=True)
    return rows.with_columns(c if other is None else c.with_levels(c.levels.new_tensor(other)) for c, other in pairs)


def _only(cells: Cells, tags: set[int]) -> Cells:
    return cells.with_columns(column for column in cells.columns if column.tag in tags).distinct()[0]


def _distinct(view: Cells, source: Cells) -> Cells:
    """With other columns, other rows are alike."""
    return source if view is source else view.distinct()[0]
