"""Tells a part of another key's record from one's own in format 1, whose parts do not say where they belong.

A pool's digest depends on the key through its text. So it can be checked wherever the scored columns hold some.
"""

from collections import defaultdict

from ..errors import InputError
from ..format.keyed import keyed
from ..format.noise_signs import pool_digest
from ..key import Key
from ..record.folder import PARTS, Part, Record
from ..record.frames import has_plain_types
from ..record.statements import read_statements
from ..support.devices import CPU
from ..tables.cells import read_cells
from ..tables.columns import columns_of


def require_own_parts(record: Record, key: Key) -> None:
    """Refuses a record with a call whose digest is not this key's, beside a like call whose digest is.

    That other call shows that the digest can be computed again for such a table. What was committed to is left alone.
    """
    committed = {name for statement in read_statements(record.path) for name in statement.files}
    by_columns: dict[tuple[str, ...], dict[str, Part]] = defaultdict(dict)
    for part in record.parts:
        if part.is_format_1:
            by_columns[tuple(part.facts.labels)].setdefault(part.facts.call, part)
    for calls in by_columns.values():
        doubtful = [part for part in calls.values() if f"{PARTS}/{part.path.name}" not in committed]
        if len(calls) < 2:
            continue
        for part in doubtful:
            is_unexplained = has_plain_types(part.path) and not _has_own_digest(part, key)
            if is_unexplained and any(_has_own_digest(other, key) for other in calls.values()):
                raise InputError(f"{part.path} belongs to another key's record. Keep each in a folder of its own.")


def _has_own_digest(part: Part, key: Key) -> bool:
    frame = part.candidates()
    scored = [column for column in columns_of(frame) if column.label in part.facts.labels]
    cells = keyed(read_cells(frame, CPU, scored), key)
    return pool_digest(cells, first_row=part.facts.first_row) == part.facts.pool
