"""`deliveries`: who was given what, and when."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..errors import refusing_key_text
from ..files.sources import PathLike
from .folder import Record
from .released import kept_flags
from .statements import latest_statement

COLUMNS = {"release": object, "recipient": object, "rows": int, "date": "datetime64[s, UTC]", "committed": bool}


class Handover(NamedTuple):
    """Rows of one part that went out at one time."""

    recipient: str | None
    rows: int
    date: str
    file: str  # the file that shows it, by its path within the record


def handovers(record: Record) -> Iterator[Handover]:
    """All that a record shows to have gone out, less the releases that are filed within it."""

    def within(path: Path) -> str:
        return path.relative_to(record.path).as_posix()

    for part in record.parts:
        if part.is_format_1:
            yield Handover(part.facts.recipient, int(kept_flags(part).sum()), part.date, within(part.path))
    recipients = {part.path.name: part.facts.recipient for part in record.parts}
    for delivery in record.deliveries:
        for entry in delivery.entries:
            yield Handover(recipients[entry.part], entry.rows, delivery.date, within(delivery.note))


@refusing_key_text
def deliveries(record: PathLike) -> pd.DataFrame:
    """Lists what a record shows to have been handed out. It needs no key.

    Args:
        record: the folder that was passed as `record=`.

    Returns:
        A row for each `release` and `recipient`, in the order of their names. Either is None where none was given.
        `rows` counts the rows of all tables, and `date` is when the last of them went out, in UTC. `committed` says
        whether the release's latest commitment covers them all, and `commitment` is that hash, or else None.

    Raises:
        InputError: if the folder is no record, or is damaged.

    Examples:
        >>> deliveries("deliveries.record").query("not committed")  # doctest: +SKIP
    """
    root, rows = Record(record), []
    for release in (root, *root.releases):
        statement = latest_statement(release.path)
        by_recipient: dict[str | None, list[Handover]] = {}
        for each in handovers(release):
            by_recipient.setdefault(each.recipient, []).append(each)
        for name, its in sorted(by_recipient.items(), key=lambda pair: pair[0] or ""):
            is_committed = statement is not None and all(each.file in statement.files for each in its)
            commitment = statement.commitment if statement and is_committed else None
            count, date = sum(each.rows for each in its), max(pd.Timestamp(each.date) for each in its)
            rows.append([release.release, name, count, date, is_committed, commitment])
    return pd.DataFrame(rows, columns=[*COLUMNS, "commitment"], dtype=object).astype(COLUMNS)
