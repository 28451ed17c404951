"""Whether rows that the key alone would miss are found with their record."""

from collections.abc import Sequence

import numpy as np

from ..detection.conclusion import conclude
from ..detection.detector import DEFAULT_ALPHA
from ..detection.recorded import record_readings
from ..format.cells import Cells
from ..key import Key
from ..matching.alignment import Alignment
from ..matching.candidates import families
from ..record.folder import Part
from ..record.released import kept_flags

FRACTION = 0.25  # of alpha: what is left for this test beside the key's own, in a record of many calls


def p_with_record(cells: Cells | None, parts: Sequence[Part], key: Key) -> float:
    """About what `detect` would give for these rows, or for all that the parts show to have been kept."""
    alignments = []
    for candidates in families(parts):
        kept = np.flatnonzero(np.concatenate([kept_flags(pool) for pool in candidates.pools]))
        alignments.append(Alignment(cells or candidates.cells(kept).distinct(), candidates, unchanged=0.0))
    found = record_readings(alignments, key, FRACTION)
    return min((conclude(readings, key, [], DEFAULT_ALPHA).p_value for _, readings in found), default=1.0)
