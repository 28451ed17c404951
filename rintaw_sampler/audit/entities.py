"""The audit of a model of related tables or sequences: its edits and statistics, and its result."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import pandas as pd

from .deck import Deal, Deck
from .entity_edits import EDITS
from .entity_statistics import squared_ratios
from .results import Tally
from .trials import MIN_TRIALS, Edit, Tester, run_trials

UNEDITED = "unedited"


@dataclass(frozen=True)
class EntityAudit:
    """The result of `audit` for a model of related tables or sequences.

    Attributes:
        entities: how many each trial kept.
        refusals: the trials whose entities a sampler would have refused.
        distortion: error ÷ plain for each family of statistics, averaged over the trials.
        pooled_runs: how many separate runs under the one key were put together in each pool.
        pooled_entities: how many entities a pool had in all.
        pooled_distortion: error ÷ plain in such a pool, averaged over as many pools as there were trials.
        survival: the tests of all the tables together, unedited and after each edit.
        tables: the tests of each table alone, if there are several.
        unmarked: the tests of entities that took no part in the tournament.
    """

    model: str
    method: str
    key_fingerprint: str
    alpha: float
    entities: int
    refusals: int
    distortion: dict[str, float]
    pooled_runs: int
    pooled_entities: int
    pooled_distortion: dict[str, float]
    survival: dict[str, Tally]
    tables: dict[str, Tally]
    unmarked: Tally

    @property
    def tests(self) -> dict[str, Tally]:
        """Every test, by a description."""
        alone = {f"table {name!r} alone": tally for name, tally in self.tables.items()}
        return self.survival | alone | {"unmarked entities": self.unmarked}

    def __str__(self) -> str:
        lines = [f"Audit of {self.model}: releases of {self.entities:,} entities, marked by {self.method}."]
        lines += [f"A sampler would have refused {self.refusals} of them."] if self.refusals else []
        pool = f"{self.pooled_runs} runs pooled, of {self.pooled_entities:,} entities in all"
        for where, ratios in (("one release", self.distortion), (pool, self.pooled_distortion)):
            lines += [f"Error ÷ plain in {where}:", *(f"  {name}: {ratio:.2f}" for name, ratio in ratios.items())]
        lines += ["Found:"]
        return "\n".join([*lines, *(f"  {name}: {t}, z = {fmean(t.z):.1f}" for name, t in self.tests.items())])


def audit_entities(deck: Deck, test: Tester, model: str, count: int) -> EntityAudit:
    """The audit of releases of `count` entities."""

    def edited(name: str, deal: Deal) -> object:
        return EDITS[name](deal.marked.content, deck.random)

    edits = {UNEDITED: Edit(UNEDITED, lambda deal: deal.marked.frames)}
    edits |= {name: Edit(name, partial(edited, name)) for name in EDITS}
    members = deck.drawn.owners if len(deck.drawn.owners) > 1 else ()
    alone = {str(name): Edit(str(name), partial(_table_alone, name)) for name in members}

    deals = [deck.deal(count) for _ in range(MIN_TRIALS)]
    trials = run_trials(deals, edits, [_squared_error_ratios], test)
    of_tables = run_trials(deals, alone, [], test)
    pools = [deck.pool_of_runs() for _ in range(MIN_TRIALS)]
    of_pools = run_trials(pools, {}, [_squared_error_ratios], test)
    return EntityAudit(
        model=model,
        method=repr(deck.config.method),
        key_fingerprint=deck.key.fingerprint,
        alpha=float(test.detector.alpha),
        entities=count,
        refusals=len(deck.refusals),
        distortion=_error_ratios(trials.figures),
        pooled_runs=pools[0].runs,
        pooled_entities=len(pools[0].kept),
        pooled_distortion=_error_ratios(of_pools.figures),
        survival={name: edit.key_only for name, edit in trials.survival.items() if edit.key_only},
        tables={name: edit.key_only for name, edit in of_tables.survival.items() if edit.key_only},
        unmarked=test.false_alarms(deals),
    )


def _table_alone(name: Hashable, deal: Deal) -> pd.DataFrame | None:
    table = deal.marked.frames[name]
    return table if len(table) else None


def _squared_error_ratios(deal: Deal) -> dict[str, float]:
    return squared_ratios(deal.candidates.content, deal.kept)


def _error_ratios(squares: pd.DataFrame) -> dict[str, float]:
    return {str(family): math.sqrt(square) for family, square in squares.mean().items()}
