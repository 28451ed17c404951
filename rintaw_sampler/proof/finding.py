"""The file `finding.json`: what a bundle claims.

It holds no free text, since nobody could check that. Each field is compared with a repeated test in `claims.py`.
"""

import json
import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from ..detection.result import Detection
from ..errors import InputError
from ..record.storage import require_format

FORMAT = 2

_VERSION = re.compile(r"[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?")
_NOTHING = type(None)


@dataclass(frozen=True)
class NamedRecipient:
    recipient: str
    p_value: float
    z: float

    def __post_init__(self) -> None:
        _require_types(self, recipient=str)
        _require_evidence(self.p_value, self.z)


@dataclass(frozen=True)
class Result:
    """A `Detection` as a finding holds it. Its fields stay as they are when those of `Detection` change."""

    detected: bool
    verdict: str
    p_value: float
    z: float
    rows: int
    columns: int
    alpha: float
    key_fingerprint: str
    method: str | None
    version: int | None
    recipients: list[NamedRecipient]
    tables: dict[str, Result]
    matched_columns: dict[str, str]
    matched_rows: int
    searched_rows: int | None  # Format 1 does not say.
    skipped: list[str]
    # These count only the rows that the bundle holds. Rows that went to no named recipient are under "".
    identical_rows: dict[str, int] = field(default_factory=dict)
    withheld_rows: int | None = None
    compared_columns: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        _require_types(self, detected=bool, rows=int, columns=int, alpha=float, key_fingerprint=str, matched_rows=int)
        _require_types(self, method=(str, _NOTHING), version=(int, _NOTHING), searched_rows=(int, _NOTHING))
        _require_types(self, skipped=list, matched_columns=dict)
        _require_types(self, identical_rows=dict, withheld_rows=(int, _NOTHING), compared_columns=list)
        _require_evidence(self.p_value, self.z)
        if not all(type(count) is int for count in self.identical_rows.values()):
            raise TypeError
        texts = [*self.skipped, *self.matched_columns.values(), *self.compared_columns]
        if self.verdict not in ("found", "not found", "too few rows") or not all(type(text) is str for text in texts):
            raise TypeError

    @classmethod
    def of(cls, detection: Detection) -> Result:
        return cls(
            detected=detection.detected,
            verdict=detection.verdict,
            p_value=float(detection.p_value),
            z=float(detection.z),
            rows=int(detection.rows),
            columns=int(detection.columns),
            alpha=float(detection.alpha),
            key_fingerprint=detection.key_fingerprint,
            method=detection.method,
            version=detection.version,
            recipients=[NamedRecipient(str(m.recipient), float(m.p_value), float(m.z)) for m in detection.recipients],
            tables={name: cls.of(table) for name, table in detection.tables.items()},
            matched_columns={str(column): recorded for column, recorded in detection.matched_columns.items()},
            matched_rows=int(detection.matched_rows or 0),
            searched_rows=None if detection.searched_rows is None else int(detection.searched_rows),
            skipped=list(detection.skipped),
            identical_rows={
                "" if name is None else str(name): count for name, count in detection.identical_rows.items()
            },
            withheld_rows=detection.withheld_rows,
            compared_columns=list(map(str, detection.compared_columns)),
        )

    @classmethod
    def read(cls, stored: dict[str, Any], format: int) -> Result:
        if format == 1:
            unchecked = ("advice", "marked_share", "marked_share_interval")
            stored = {name: value for name, value in stored.items() if name not in unchecked}
            stored |= {"matched_rows": stored["matched_rows"] or 0, "searched_rows": None, "skipped": []}
        recipients = [NamedRecipient(**match) for match in stored["recipients"]]
        tables = {name: cls.read(table, format) for name, table in stored["tables"].items()}
        stored = dict(stored, recipients=recipients, tables=tables)
        return cls(**stored)


@dataclass(frozen=True)
class Question:
    """What a model was asked."""

    target: str | None  # the column that it predicted, or None if it scored whole rows
    table: str  # the table's name in a release of several, and otherwise ""

    def __post_init__(self) -> None:
        _require_types(self, target=(str, _NOTHING), table=str)


@dataclass(frozen=True)
class Finding:
    """All that the file holds."""

    format: int
    software: str  # the release that wrote it
    commitment: str
    table: str  # the name of a file or folder in suspect/
    table_sha256: str
    result: Result
    uncommitted_rows: int = 0  # released rows that the owner's record held beyond the commitment
    releases: int = 1  # how many the owner's record held, of which this is one
    columns: dict[str, str] = field(default_factory=dict)  # that the owner paired by hand
    model: Question | None = None  # If the suspect is a model, `table` is the folder of its queries and answers.

    def __post_init__(self) -> None:
        _require_types(self, commitment=str, table=str, table_sha256=str, uncommitted_rows=int, releases=int)
        if not _VERSION.fullmatch(self.software) or self.releases < 1:
            raise ValueError
        if not all(type(name) is str for name in self.columns.values()):
            raise TypeError

    @classmethod
    def read(cls, content: bytes) -> Finding:
        """Raises InputError for anything but a finding, with no field more or less."""
        try:
            stored = json.loads(content, object_pairs_hook=_without_repeats)
            require_format(stored["format"], FORMAT)
            if "model" in stored:
                stored["model"] = Question(**stored["model"])
            return cls(**stored | {"result": Result.read(stored["result"], stored["format"])})
        except InputError:
            raise
        except ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError:
            raise EditedFinding("it is damaged, or has been edited") from None

    def content(self) -> bytes:
        stored = asdict(self)
        for result in (stored["result"], *stored["result"]["tables"].values()):
            if result["withheld_rows"] is None:
                del result["identical_rows"], result["withheld_rows"], result["compared_columns"]
        if self.model is None:
            del stored["model"]
        if not self.columns:
            del stored["columns"]
        if self.releases == 1:
            del stored["releases"]
        return json.dumps(stored, indent=1).encode()


class EditedFinding(InputError):
    """A file that no release wrote as a finding."""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a name that is given twice, as a reader would see one value and a program the other."""
    if len(stored := dict(pairs)) < len(pairs):
        raise ValueError
    return stored


def _require_types(holder: object, **types: type | tuple[type, ...]) -> None:
    for name, expected in types.items():
        if not isinstance(getattr(holder, name), expected):
            raise TypeError(name)


def _require_evidence(p_value: float, z: float) -> None:
    if not (0 < p_value <= 1 and math.isfinite(z)):
        raise ValueError
