"""Puts marked rows to the detector before they are handed out, so that none is returned and then not found."""

import math
import sys
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

import pandas as pd
import torch
from torch import Tensor

from ..detection.detector import DEFAULT_ALPHA, Detector
from ..detection.keyed_readings import CONCLUSIVE
from ..detection.recipients import Names
from ..errors import InputError, TooLittleVariety
from ..format.cells import Cells
from ..format.keyed import KeyedCells
from ..key import Key
from ..methods.method import Method, Strength
from ..record.folder import Part
from ..support.devices import CPU
from ..tables.cells import joined
from ..tables.sample import Sample, SampleBuilder, read_sample
from .record_check import p_with_record

FEWEST_ROWS = 200  # fewer marked rows may not be found on their own
QUICK_ROWS = 1000  # if so many are found conclusively, the rest need not be read
SMALL_CALL_ROWS = 1000  # the rows of small calls are checked together, so many at a time
SAFE_P = DEFAULT_ALPHA / 10  # leaves a margin for saving the rows in a file
HOPELESS_Z = 4.0  # if the strength allows no more than this, a call is refused at its first part
HOPELESS_ROWS = 25  # likewise with a record, for so few distinct candidates: z cannot pass the root of their number


class Settings(Protocol):
    """What the check needs of a marker."""

    key: Key
    method: Method
    device: torch.device | None
    ignore: tuple[Hashable, ...]
    stratify: tuple[Hashable, ...]
    recipient: str | None
    given: int

    @property
    def strength(self) -> Strength | None: ...

    @property
    def reference(self) -> KeyedCells | None: ...


class Check:
    """Checks the rows of one call, with the ignored columns and without."""

    def __init__(self, marker: Settings, rows: int, recorded: Sequence[Part] = ()) -> None:
        """`recorded` holds the call's parts of the record, as they are written."""
        self._marker, self._rows, self._recorded = marker, rows, recorded
        self._doubted: dict[tuple[Hashable, ...], SampleBuilder] | None = None

    def add(self, table: pd.DataFrame | Tensor, *, last: bool) -> None:
        marker = self._marker
        if self._rows < FEWEST_ROWS or not len(table):
            if last and 0 < self._rows < FEWEST_ROWS:
                warn(f"Fewer than {FEWEST_ROWS} marked rows may be too few to detect on their own.")
            return
        if self._doubted is None:
            _refuse_if_hopeless(marker, self._rows, bool(self._recorded))
            some = (table if isinstance(table, Tensor) else table.iloc)[:: max(1, len(table) // QUICK_ROWS)]
            forms = [form for form in {marker.ignore, ()} if not is_found(some, marker, without=form, clearly=True)]
            self._doubted = {form: SampleBuilder(marker.device, form) for form in forms}
        for builder in self._doubted.values():
            builder.read(table)
            if last:
                _require_found(builder.sample().cells, builder.rows, marker, self._recorded)


class SmallCalls:
    """Checks that the rows of calls that are each too small to be found add up to a marked table."""

    def __init__(self) -> None:
        self._parts: list[KeyedCells] = []
        self._recorded: list[Part] = []
        self._rows = 0

    def add(self, kept: KeyedCells, marker: Settings, recorded: Sequence[Part]) -> None:
        if self._parts and self._parts[0].labels != kept.labels:
            self._parts, self._recorded, self._rows = [], [], 0
        self._recorded += recorded
        self._parts.append(kept)
        self._rows += len(kept)
        if self._rows >= SMALL_CALL_ROWS:
            rows, self._parts, self._rows = joined(self._parts), [], 0
            recorded, self._recorded = self._recorded, []
            _require_found(rows.distinct(), len(rows), marker, recorded)


def is_found(table: object, marker: Settings, *, without: Iterable[Hashable] = (), clearly: bool = False) -> bool:
    try:
        cells = read_sample(table, CPU, without).cells
    except InputError:  # an ignored column that no detector will read: it must be dropped anyway
        return True
    return _p_value(cells, marker, None) <= (CONCLUSIVE if clearly else SAFE_P)


def warn(message: str) -> None:
    """Warns at the line of the user's own code."""
    package, frame, level = __name__.split(".")[0], sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").split(".")[0] == package:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _p_value(cells: Cells, marker: Settings, reference: KeyedCells | None) -> float:
    """As `detect` would give with the recipient's name, and with no method unless it needs one; or CONCLUSIVE."""
    names: Names = {} if marker.recipient is None else {marker.recipient: marker.recipient}
    method = marker.method if marker.method.needs_reference else None
    detector = Detector(marker.key, names, reference, method=method)
    return detector.p_value(Sample(cells, len(cells), len(cells.columns)))


def _require_found(cells: Cells, rows: int, marker: Settings, recorded: Sequence[Part]) -> None:
    if _p_value(cells, marker, None) <= SAFE_P:
        return
    # A record is matched on cells that have no key, so keyed ones are read again from it.
    if recorded and p_with_record(None if isinstance(cells, KeyedCells) else cells, recorded, marker.key) <= SAFE_P:
        return
    if not marker.method.needs_reference or _p_value(cells.to(CPU), marker, marker.reference) > SAFE_P:
        raise _too_little_variety(marker, rows, bool(recorded))
    warn("These rows are found only with a reference. Keep some plain rows of the model, or use the default method.")


def _refuse_if_hopeless(marker: Settings, rows: int, has_record: bool) -> None:
    if has_record:
        may_be_few = marker.strength is None or marker.strength.variety < 2 * HOPELESS_ROWS
        if may_be_few and marker.reference is not None and len(marker.reference) < HOPELESS_ROWS:
            raise _too_little_variety(marker, rows, has_record)
    elif (strength := marker.strength) is not None:
        squared_weight = strength.seed_layer**2 + strength.rank_layer**2
        if math.sqrt(marker.method.candidates * rows * squared_weight) < HOPELESS_Z:
            raise _too_little_variety(marker, rows, has_record)


def _too_little_variety(marker: Settings, rows: int, has_record: bool) -> TooLittleVariety:
    variety = "" if marker.strength is None else f" It has about {marker.strength.variety:,.0f} distinct rows."
    one_call = " Or ask a new sampler for all the rows in one call." if marker.given > 2 * rows else ""
    one_call += " Or stratify by coarser columns." if marker.stratify else ""
    ways = (
        "Add columns or finer values, or ignore fewer columns: even the record is not enough."
        if has_record
        else "Add columns or finer values, ignore fewer columns, keep a record with record=, or accept more error in"
        " the data's statistics, as with Layered(distortion=2)."
    )
    return TooLittleVariety(
        f"The generator has too little variety: the mark on these {rows:,} rows would not be found.{variety} {ways}"
        f" Identifiers do not count.{one_call}"
    )
