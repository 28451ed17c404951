"""Measures the mark on a user's own model."""

import math
import os
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from ..adapter import Adapter
from ..detection.config import DEFAULT_ALPHA
from ..detection.detector import Detector
from ..errors import InputError, refusing_key_text
from ..key import Key
from ..marking.config import MarkConfig
from ..marking.run import MIN_DETECTABLE
from ..methods.method import Method
from ..sampling.candidates import config_for, draw_batch
from ..sampling.randomness import PrivateRandom
from ..sampling.registry import adapter_for
from ..sampling.sampler import WatermarkedSampler
from ..support.arguments import ColumnNames, whole_number
from ..support.devices import Device
from ..tables.batch import Batch
from ..tables.columns import column_names, matching
from ..tables.entities import Relationships, Schema
from ..tables.entities.ids import UsedIds
from .deck import Deck, head
from .edits import editable
from .entities import EntityAudit, audit_entities
from .pages import report_file
from .results import Audit
from .rows import PLAIN_PER_ROW, audit_rows
from .trials import Tester

MIN_ROWS = 500  # With fewer, the tests of fidelity see too little.
RELEASE_PER_ROW = 10  # The release is this many times `rows`, unless it is given.
MAX_DEFAULT_ENTITIES = 1000
SPARE_ENTITIES = 1.5  # Each trial picks its candidates from this many times as many entities.
SEQUENCE_COLUMN = "sequence"


@refusing_key_text
def audit(
    model: object,
    key: Key,
    *,
    rows: int = 5000,
    release: int | None = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
    ignore: ColumnNames = (),
    entity: ColumnNames = None,
    relationships: Relationships = None,
    recipient: str | int | None = None,
    seed: int | None = None,
    report: str | os.PathLike[str] | None = None,
) -> Audit | EntityAudit:
    """Measures what the mark costs on a model's rows, how many rows it needs, and which edits it survives.

    The model draws once, under a private seed. Tables that a sampler would refuse are measured all the same.

    Args:
        model: anything that `WatermarkedSampler` takes.
        key: the key to mark with.
        rows: how many marked rows to measure fidelity on.
        release: how many rows you mean to release, since distortion and the mark's strength depend on it. It is ten
            times `rows` unless given. The model is asked for its candidates, or `candidates` + 2 times `rows`. For
            sequences and related tables it counts entities, and unless it is given it is `rows`, up to 1,000.
        alpha: the threshold of every test.
        method: as for `WatermarkedSampler`.
        device: as for `WatermarkedSampler`.
        ignore: as for `WatermarkedSampler`.
        entity: as for `WatermarkedSampler`.
        relationships: as for `WatermarkedSampler`.
        recipient: a name to mark for. The mark then counts as found only where it names them.
        seed: makes the audit repeatable.
        report: the path of an HTML page to write.

    Returns:
        An `Audit`, or an `EntityAudit` for a model of sequences or related tables.

    Raises:
        TooLittleVariety: if a sampler would refuse the release of single rows, and every table of the edits' size.
    """
    names = None if recipient is None else [recipient]
    detector = Detector.of(key, recipients=names, alpha=alpha, method=method, device=device)
    rows = whole_number(rows, "rows", least=MIN_ROWS)
    random = np.random.default_rng(None if seed is None else whole_number(seed, "seed"))
    if isinstance(getattr(model, "__self__", model), WatermarkedSampler):
        raise InputError("An audit needs unmarked rows. Give it the model itself, as in audit(model, key).")
    adapter = adapter_for(model)
    config = MarkConfig.of(
        method=method, device=device, ignore=ignore, entity=entity, relationships=relationships, recipient=recipient
    )
    config = config_for(adapter, config)
    if release is not None:
        release = whole_number(release, "release", least=MIN_ROWS if config.schema is None else MIN_DETECTABLE)
    release_rows = release or RELEASE_PER_ROW * rows
    release_entities = release or min(rows, MAX_DEFAULT_ENTITIES)
    name = str(getattr(adapter.model, "__name__", type(adapter.model).__name__))

    ratio = config.method.candidates
    entities = math.ceil(SPARE_ENTITIES * math.ceil(release_entities * ratio))
    if config.schema is None:
        wanted = math.ceil(max(rows * (ratio + PLAIN_PER_ROW), release_rows * ratio))
        least = math.ceil(MIN_ROWS * (ratio + PLAIN_PER_ROW))
    else:
        wanted = least = entities

    with nullcontext() if report is None else report_file(report) as write:
        seeded = PrivateRandom.from_seed(int(random.integers(2**63)))
        drawn = draw_batch(adapter, wanted, seeded, config, at_least=least)
        if config.schema is None and drawn.is_flat:
            table, left_out = _scored_table(drawn, adapter, config)
            deck = Deck(table, key, replace(config, ignore=()), random)
            return audit_rows(deck, Tester(detector), name, rows, release_rows, recipient, left_out, write)

        if config.schema is None:
            config = replace(config, schema=Schema((SEQUENCE_COLUMN,)))
            drawn = _as_named_sequences(head(drawn, entities), config)
        deck = Deck(drawn.apart_from(UsedIds()), key, config, random)
        test = Tester(replace(detector, entity=drawn.sequences))
        result = audit_entities(deck, test, name, min(release_entities, int(len(drawn) / ratio / SPARE_ENTITIES)))
        if write:
            write("entities.html", audit=result)
        return result


def _scored_table(drawn: Batch, adapter: Adapter, config: MarkConfig) -> tuple[Batch, tuple[str, ...]]:
    """The columns that carry the mark, in types that every edit takes, and the names of the others."""
    table = drawn.frames[drawn.root]
    added = tuple(map(str, adapter.added_columns()))
    names = [name for name in column_names(table) if str(name) not in added]
    ignored = matching(names, [name for name in config.ignore if str(name) not in added])
    if len(ignored) == len(names):
        raise InputError("Every column is ignored, so nothing is left to carry the mark.")
    is_scored = [name in names and name not in ignored for name in table.columns]
    return Batch(editable(table.loc[:, is_scored])), (*added, *(str(name) for name in names if name in ignored))


def _as_named_sequences(drawn: Batch, config: MarkConfig) -> Batch:
    """An array of sequences × steps × columns as a table with a column of ids, which the edits need."""
    table = drawn.frames[drawn.root].assign(**{SEQUENCE_COLUMN: drawn.owners[drawn.root]})
    return Batch.read(table, config.schema)
