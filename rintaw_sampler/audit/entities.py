"""Measures the mark on a user's own model of related tables or sequences."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from ..adapter import Adapter
from ..detection.detect import detect
from ..detection.result import Detection
from ..errors import TooLittleVariety
from ..key import Key
from ..marking.call import Call
from ..marking.config import MarkConfig
from ..marking.marker import Marker
from ..sampling.candidates import draw_batch
from ..sampling.randomness import PrivateRandom
from ..tables.batch import Batch
from ..tables.entities import Entities, Schema
from ..tables.entities.ids import UsedIds
from .entity_edits import EDITS
from .entity_statistics import squared_ratios
from .results import Tally

MOST_ENTITIES = 1000  # of a release whose size is not given
TRIALS, SPARE = 5, 1.5  # each trial deals its candidates from so many times as many entities
UNEDITED = "unedited"


@dataclass(frozen=True)
class EntityAudit:
    """The result of `audit` for a model of related tables or sequences.

    Attributes:
        entities: how many each trial kept.
        refusals: the trials whose entities a sampler would have refused.
        distortion: error ÷ plain for each family of statistics, pooled over the trials.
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
        lines += ["Error ÷ plain:", *(f"  {name}: {ratio:.2f}" for name, ratio in self.distortion.items()), "Found:"]
        return "\n".join([*lines, *(f"  {name}: {t}, z = {fmean(t.z):.1f}" for name, t in self.tests.items())])


def audit_entities(
    adapter: Adapter, schema: Schema, key: Key, count: int, alpha: float, random: np.random.Generator, **options: Any
) -> EntityAudit:
    """`options` are a marker's."""
    config = replace(MarkConfig.of(**options), schema=schema)
    method = config.method
    wanted = math.ceil(count * method.candidates)
    seeded = PrivateRandom.from_seed(int(random.integers(2**63)))
    drawn = draw_batch(adapter, math.ceil(SPARE * wanted), seeded, config).apart_from(UsedIds()).content

    names = None if options["recipient"] is None else [options["recipient"]]
    look = partial(detect, key=key, recipients=names, alpha=alpha, method=options["method"], device=options["device"])
    sequences, refusals, squares = drawn.layout.sequences, 0, []
    survival, tables = defaultdict[str, list[Detection]](list), defaultdict[str, list[Detection]](list)
    unmarked = []
    for _ in range(TRIALS):
        order = random.permutation(len(drawn))
        candidates, call = (
            drawn.take(order[:wanted]),
            Call(Marker(key, replace(config, seed=int(random.integers(2**63)))), count),
        )
        marked = candidates.take(kept := call.choose(Batch.read(candidates, added=adapter.added_columns()), count))
        try:
            call.deliver(Batch(marked), last=True)
        except TooLittleVariety:
            refusals += 1
        squares.append(squared_ratios(candidates, kept))
        for name, edited in {UNEDITED: marked.frames, **{n: edit(marked, random) for n, edit in EDITS.items()}}.items():
            survival[name] += [] if edited is None else [look(edited, entity=sequences)]
        for table in _with_rows(marked) if len(marked.owners) > 1 else ():
            tables[str(table)].append(look(marked.frames[table]))
        unmarked.append(look(drawn.take(order[wanted:][:count]).frames, entity=sequences))

    return EntityAudit(
        model=str(getattr(adapter.model, "__name__", type(adapter.model).__name__)),
        method=repr(method),
        key_fingerprint=key.fingerprint,
        alpha=float(alpha),
        entities=count,
        refusals=refusals,
        distortion={str(name): math.sqrt(square) for name, square in pd.DataFrame(squares).mean().items()},
        survival={name: _tally(results) for name, results in survival.items() if results},
        tables={name: _tally(results) for name, results in tables.items()},
        unmarked=_tally(unmarked),
    )


def _with_rows(entities: Entities) -> list[Any]:
    return [name for name, owners in entities.owners.items() if len(owners)]


def _tally(results: list[Detection]) -> Tally:
    return Tally.of(results[0].rows, results)
