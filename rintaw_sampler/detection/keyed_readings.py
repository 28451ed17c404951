"""The tests that need only the key: each method's, on each variant of a table."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ..format.cells import Cells
from ..format.identifiers import summaries
from ..format.keyed import KeyedCells, keyed
from ..methods.budget import split
from ..methods.evidence import Reading
from ..methods.frequencies import repeats_rows
from ..methods.glance import glance
from ..methods.known import SOUGHT
from ..methods.method import Method
from ..support.torch_settings import own_settings
from ..tables.sample import Sample
from .conclusion import Finding, conclude, mark_outcomes
from .config import DetectConfig
from .variants import Variant, variants

# At this p-value, the variants that are long shots are not worth their time.
CONCLUSIVE = 1e-15
# If a glance gives a p-value above this, a quick search goes no further. `benchmarks.record_speed scan` set it.
PROMISING = 0.1


def key_readings(
    config: DetectConfig, sample: Sample, reference: Cells | None, share: float, stop_below: float
) -> list[Reading]:
    """Every likely variant is read, since one may show the mark better than another. The rest may not be needed.

    A caller who only asks whether the p-value reaches `stop_below` gets no more readings than that takes.
    """
    made: list[Reading] = []
    is_settled = False
    names = list(config.all_names) if stop_below else []
    with own_settings(sample.cells.codes.numel()):
        rows = keyed(sample.cells, config.key)
        others = [keyed(cells, config.key) for cells in sample.others.values()]
        guide = None if reference is None else keyed(reference.to(rows.device), config.key)
        for variant in islice(variants(rows, guide, others, share), config.max_variants):
            for readings in variant_readings(variant, config.method):
                made += readings
                p_value = min(outcome.p_value for outcome, _ in mark_outcomes(readings, config.key, names))
                if p_value < (stop_below or min(CONCLUSIVE, config.alpha)):
                    is_settled = True
                    break
            if is_settled and (variant.may_stop or stop_below):
                break
    return made


def variant_readings(variant: Variant, method: Method | None) -> Iterator[list[Reading]]:
    """With no method, all the usual ones are looked for."""
    methods = SOUGHT if method is None else {method: 1.0}
    for each, share in zip(methods, split(variant.share, methods.values()), strict=True):
        for readings in each.read(variant.rows, variant.reference, share):
            # The estimate of the marked share takes each row to have been chosen on its own.
            yield [replace(reading, marked_share=None) for reading in readings] if variant.of_entities else readings


def unpromising_glance(config: DetectConfig, sample: Sample) -> Finding | None:
    """A finding of nothing, unless the table is worth the whole search. Looking less can never accuse more."""
    if repeats_rows(sample.cells):  # The mark may then lie in how often rows occur, which a glance does not see.
        return None
    for cells in (sample.cells, *sample.others.values()):
        with own_settings(cells.codes.numel()):
            reading = glance(without_identifiers(keyed(cells, config.key)))
        if conclude([reading], config.key, list(config.all_names), 0.0).p_value <= max(PROMISING, config.alpha):
            return None
    return conclude([replace(reading, tests=[])], config.key, [], config.alpha)


def without_identifiers(cells: KeyedCells) -> KeyedCells:
    return cells.only({each.column.label for each in summaries(cells) if not each.is_identifier} or cells.labels)
