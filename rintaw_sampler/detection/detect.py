"""`detect` and `trace`: read a table, and judge it under a key."""

from typing import Any

from ..errors import refusing_key_text
from ..files.sources import PathLike
from ..key import Key
from ..methods.method import Method
from ..support.arguments import ColumnNames
from ..support.devices import Device
from .column_pairs import ColumnPairs
from .config import DEFAULT_ALPHA
from .detector import Detector
from .recipients import Recipients, require_recipients
from .releases import ReleaseNames
from .result import Detection, Match


@refusing_key_text
def detect(
    table: object,
    key: Key,
    *,
    record: PathLike | None = None,
    release: ReleaseNames = None,
    recipients: Recipients | None = None,
    reference: object = None,
    entity: ColumnNames = None,
    columns: ColumnPairs = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
) -> Detection:
    """Tests a table for the key's mark. The p-value holds for any table that was made without the key.

    Args:
        table: anything that a sampler returns, or the path of a file. A dict of tables, a folder of different
            tables or a database gets one verdict, with each table's part in `tables`.
        key: the key that the table may have been marked with.
        record: the folder that was given as `record=` at release. With it, rows and columns are matched to the
            release's, so that heavy edits are undone, and neither its recipients nor its `entity` need be given.
            Every release in it is searched, and the p-value is corrected for their number.
        release: the name of a release, or several, to search those alone. Without a record, a release is found only
            if it is named here.
        recipients: the names that copies were marked for, or the `Path` of a file with one a line. With them, the
            whole of a copy's mark counts, and the result says whose it is.
        reference: unmarked rows from the same generator, or its training data. They help with filtered and tiny
            tables, and let renamed columns be matched. For a set of tables, a set with the same names.
        entity: the column that names each row's sequence. With it, consecutive rows are also read together.
        columns: with a record, which of the table's columns is which of the release's, as in
            `{"days_booked": "availability"}`. Such a column may have had any transform that keeps or reverses the order
            of its values. Settle the pairs from what the columns mean: only a bundle's p-value allows for trying many.
        alpha: the chance of a false accusation that is accepted.
        method: the method that marked the table. By default both `Layered` and `Paper()` are looked for.
        device: where the work is done. By default it is a tensor's own, or else a GPU if there is one.
    """
    detector = Detector.of(
        key,
        record=record,
        release=release,
        recipients=recipients,
        reference=reference,
        entity=entity,
        columns=columns,
        alpha=alpha,
        method=method,
        device=device,
    )
    return detector.detect(table)


@refusing_key_text
def trace(table: object, key: Key, recipients: Recipients | None = None, **options: Any) -> list[Match]:
    """The recipients whose marks a table carries, best first: `detect(..., recipients=recipients).recipients`.

    The chance of naming anyone whose rows are not in the table is at most `alpha`.

    Args:
        table: as for `detect`.
        key: the key that the table may have been marked with.
        recipients: the names that copies were marked for. With `record=` they may be left out.
        **options: any other keywords of `detect`.
    """
    require_recipients(recipients, options.get("record"))
    return detect(table, key, recipients=recipients, **options).recipients
