"""Marks one large release and a pool of runs, and measures their distortion and what is found in the release."""

from dataclasses import replace

import pandas as pd

from ..tables.batch import Batch
from .deck import Deck, head
from .distortion import interactions, judge, made_independent
from .edits import ALL_EDITS, Editor
from .results import Distortion, PooledRuns, Release, Survival, Tally
from .trials import Tester

EXCERPT_ROWS, JITTERED_ROWS = 500, 10_000
EXCERPTS = 5  # of each kind


def measure_release(deck: Deck, count: int, test: Tester) -> tuple[Distortion, Release]:
    """A release that a sampler would refuse is measured all the same."""
    deal = deck.mark(head(deck.drawn, deck.candidates_for(count)))
    candidates, marked = deal.candidates.unwrap(), deal.marked.unwrap()
    editor = Editor(candidates, marked.columns[-1], deck.random)

    def some(table: pd.DataFrame, rows: int) -> pd.DataFrame:
        return table.sample(min(rows, len(table)), random_state=deck.random)

    def edited(table: pd.DataFrame, name: str) -> pd.DataFrame:
        return ALL_EDITS[name][1](table, editor)

    def part(description: str, tables: list[pd.DataFrame]) -> Survival:
        rows = len(tables[0]) if tables else 0
        return Survival(description.format(rows=rows), Tally.of(rows, map(test, tables)) if tables else None, None)

    filtered, distinct = edited(marked, "filter"), edited(marked, "drop_duplicates")
    has_numbers = not edited(marked, "jitter").equals(marked)
    jittered = [edited(some(marked, JITTERED_ROWS), "jitter") for _ in range(EXCERPTS)] if has_numbers else []
    parts = {
        "whole": part("The whole release", [marked]),
        "excerpt": part("{rows:,} unedited rows", [some(marked, EXCERPT_ROWS) for _ in range(EXCERPTS)]),
        "filter": part("{rows:,} filtered rows", [some(filtered, EXCERPT_ROWS) for _ in range(EXCERPTS)]),
        "jitter": part(f"{min(JITTERED_ROWS, len(marked)):,} rows with noise added", jittered),
        "drop_duplicates": part("The release without repeated rows", [distinct] if len(distinct) < len(marked) else []),
    }
    independent = deck.mark(Batch(made_independent(candidates, deck.random)), is_checked=False)
    rejected = interactions(independent.marked.unwrap(), deck.random)
    release = Release(len(marked), deal.refusal is not None, deal.strength, parts, len(rejected), sum(rejected))
    return judge(candidates, deal.kept, deck.config.method, deck.random), release


def with_pooled_runs(of_release: Distortion, deck: Deck) -> Distortion:
    """The verdict on the release and a pool of runs together. Both are held to the same limit."""
    pool = deck.pool_of_runs()
    of_pool = judge(pool.candidates.unwrap(), pool.kept, deck.config.method, deck.random)
    pooled = PooledRuns(pool.runs, len(pool.kept), of_pool.passed, of_pool.errors, of_pool.limits)
    return replace(of_release, passed=of_release.passed and pooled.passed, pooled=pooled)
