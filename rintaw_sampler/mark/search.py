"""Looks for the mark in each plausible view of a table, and counts every look against the p-value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..key import Key
from .cells import Cells, joined
from .damage import without_identifiers
from .evidence import Outcome, Reading, Test
from .layered import Layered
from .method import Method
from .paper import Paper

# A table past these is tested on a fair sample of its distinct rows, which bounds memory.
MOST_ROWS, MOST_CELLS, LEAST_ROWS = 1 << 20, 1 << 24, 1 << 11
# Relative shares of the error, for the first view of a table and for each other one.
FIRST_VIEW, OTHER_VIEW = 4.0, 1.0
PAPER_SHARE = 0.05  # for a mark by Paper(), when the method is not given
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
    most = 0
    for part in parts:
        most = max(LEAST_ROWS, min(MOST_ROWS, MOST_CELLS // len(part.columns)))
        if held and len(held[0]) == most and part.words.numel():
            part = part.take((part.words <= held[0].words.max()).nonzero()[:, 0])
        held.append(part)
        if len(held) > 1 and sum(map(len, held)) > 1.25 * most:
            held = [joined(held).distinct(most)[0]]
    return (joined(held) if len(held) > 1 else held[0]).distinct(most)[0]


def search(rows: Cells, key: Key, method: Method | None, reference: Cells | None = None) -> Finding:
    """Tests a table's distinct rows. With no method, both Layered() and Paper() are looked for."""
    tests: list[Test] = []
    outcomes: list[tuple[Outcome, Reading]] = []
    for share, reading in _readings(rows, key, method, reference):
        scaled = [replace(test, share=test.share * share) for test in reading.tests]
        tests += scaled
        outcomes += [(outcome, reading) for test in scaled for outcome in test.outcomes()]
        p_value = min(outcome.p_value for outcome, _ in outcomes)
        if p_value < CONCLUSIVE and reference is None:
            break
    best, reading = max(outcomes, key=lambda pair: pair[0].merit)
    return Finding(p_value, best.z, tests, reading.marked_share, max(r.attainable_z for _, r in outcomes))


def _readings(
    rows: Cells, key: Key, method: Method | None, reference: Cells | None
) -> Iterator[tuple[float, Reading]]:
    """Each view's reading, with a share of the error that does not depend on any coin."""
    plain = _distinct(without_identifiers(rows), rows)
    views: list[tuple[Cells, Cells | None]] = [(plain, None)]
    if reference is not None:
        from .matching import renamed  # SciPy's optimiser is slow to import

        matched = _distinct(renamed(plain, reference), plain)
        views += [(matched, None)] if matched is not plain else []
        views.append((matched, reference))
    if plain is not rows:
        views.append((rows, None))

    main = method or Layered()
    first = main.read(plain, key, None)
    related = [column for column in plain.columns if column.tag not in first.unrelated]
    subsets = [related] if 0 < len(related) < len(plain.columns) else []
    unit = (1 if method else 1 - PAPER_SHARE) / (FIRST_VIEW + OTHER_VIEW * (len(views) - 1 + len(subsets)))
    yield FIRST_VIEW * unit, first
    for view, ranks in views[1:]:
        yield OTHER_VIEW * unit, main.read(view, key, ranks)
    for columns in subsets:
        yield OTHER_VIEW * unit, main.read(_distinct(plain.with_columns(columns), plain), key, None)
    for view, ranks in [] if method else views:
        yield PAPER_SHARE / len(views), Paper().read(view, key, ranks)


def _distinct(view: Cells, source: Cells) -> Cells:
    """With other columns, other rows are alike."""
    return source if view is source else view.distinct()[0]
