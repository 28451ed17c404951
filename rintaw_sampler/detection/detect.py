"""`detect` and `trace`: read a table, and judge it under a key."""

from ..errors import refusing_key_text
from ..files.sources import PathLike
from ..key import Key
from ..methods.method import Method
from ..support.arguments import ColumnNames
from ..support.devices import Device
from .detector import DEFAULT_ALPHA, Detector
from .recipients import Recipients, require_recipients
from .record_detector import RecordDetector
from .result import Detection, Match
from .several import judge_source


@refusing_key_text
def detect(
    table: object,
    key: Key,
    *,
    record: PathLike | None = None,
    recipients: Recipients | None = None,
    reference: object = None,
    entity: ColumnNames = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
) -> Detection:
    """Tests a table for the key's mark. The p-value holds for any table that was made without the key.

    Args:
        table: anything that a sampler returns, or the path of a file. A dict of tables, a folder of different
            tables or a database gets one verdict, with each table's part in `tables`.
        record: the folder that was given as `record=` at release. With it, rows and columns are matched to the
            release's, so that heavy edits are undone, and its recipients need not be listed.
        recipients: the names that copies were marked for, or the `Path` of a file with one a line. With them, the
            whole of a copy's mark counts, and the result says whose it is.
        reference: unmarked rows from the same generator, or its training data. They help with filtered and tiny
            tables, and let renamed columns be matched. For a set of tables, a set with the same names.
        entity: the column that names each row's sequence. With it, consecutive rows are also read together.
        alpha: the chance of a false accusation that is accepted.
        method: the method that marked the table. By default both `Layered` and `Paper()` are looked for.
    """
    detector = Detector.of(key, recipients=recipients, alpha=alpha, method=method)
    detector = detector if record is None else RecordDetector.around(detector, record)
    return judge_source(detector, table, reference=reference, entity=entity, device=device)


@refusing_key_text
def trace(
    table: object,
    key: Key,
    recipients: Recipients,
    *,
    record: PathLike | None = None,
    reference: object = None,
    entity: ColumnNames = None,
    alpha: float = DEFAULT_ALPHA,
    method: Method | None = None,
    device: Device = None,
) -> list[Match]:
    """The recipients whose marks a table carries, best first: `detect(..., recipients=recipients).recipients`.

    The chance of naming anyone whose rows are not in the table is at most `alpha`.
    """
    names = require_recipients(recipients)
    return detect(
        table,
        key,
        record=record,
        recipients=names,
        reference=reference,
        entity=entity,
        alpha=alpha,
        method=method,
        device=device,
    ).recipients
