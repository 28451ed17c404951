"""The options of marking, checked once for the sampler, `select`, cluster jobs and audits."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch

from ..files.sources import PathLike
from ..format.signs import recipient_name
from ..key import Key, require_key
from ..methods.known import DEFAULT_METHOD
from ..methods.method import Method, require_method
from ..record.folder import Record, record_path
from ..record.releases import release_name
from ..support.arguments import ColumnNames, column_list, whole_number
from ..support.devices import Device, resolve
from ..tables.entities import Relationships, Schema


@dataclass(frozen=True)
class MarkConfig:
    """The keywords of `WatermarkedSampler`, which describes them. They hold nothing secret.

    Attributes:
        schema: what `entity=` and `relationships=` say, or None if they declare no entities.
        rows_stand_alone: True for `entity=False`.
    """

    method: Method = DEFAULT_METHOD
    device: torch.device | None = None
    batch_size: int | None = None
    ignore: tuple[Hashable, ...] = ()
    stratify: tuple[Hashable, ...] = ()
    schema: Schema | None = None
    rows_stand_alone: bool = False
    recipient: str | None = None
    release: str | None = None
    record: str | None = None
    seed: int | None = None
    progress: bool | None = None

    @classmethod
    def of(
        cls,
        *,
        method: Method | None = None,
        device: Device = None,
        batch_size: int | None = None,
        ignore: ColumnNames = (),
        stratify: ColumnNames = (),
        entity: ColumnNames = None,
        relationships: Relationships = None,
        recipient: str | int | None = None,
        release: str | None = None,
        record: PathLike | None = None,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> MarkConfig:
        """Checks the keywords as a user gives them, and raises an InputError that names a bad one."""
        return cls(
            method=DEFAULT_METHOD if method is None else require_method(method),
            device=None if device is None else resolve(device),
            batch_size=None if batch_size is None else whole_number(batch_size, "batch_size", least=1),
            ignore=column_list(ignore),
            stratify=column_list(stratify),
            schema=Schema.of(entity, relationships),
            rows_stand_alone=entity is False,
            recipient=None if recipient is None else recipient_name(recipient),
            release=None if release is None else release_name(release),
            record=None if record is None else str(record_path(record)),
            seed=None if seed is None else whole_number(seed, "seed"),
            progress=progress,
        )

    def marking_key(self, key: Key) -> Key:
        """The key that marks the rows, given the owner's."""
        return require_key(key) if self.release is None else require_key(key).derive(self.release)

    def begin_record(self, key: Key) -> None:
        """Makes the record, and that of the release within it, unless they are there or none is to be kept."""
        if self.record is None:
            return
        record = Record.begin(self.record, require_key(key).fingerprint)
        if self.release is not None:
            record.begin_release(self.release, self.marking_key(key).fingerprint)

    def open_record(self, key: Key) -> Record | None:
        """The record that rows go to, which must have been begun under this key of the owner's."""
        if self.record is None:
            return None
        record = Record(self.record).of_key(key.fingerprint)
        if self.release is not None:
            record = record.of_release(self.release).of_key(self.marking_key(key).fingerprint)
        return record

    def keywords(self) -> dict[str, Any]:
        """The keywords that give this configuration again. All but the method are plain values."""
        keywords = vars(self) | {"device": self.device and str(self.device)}
        del keywords["schema"], keywords["rows_stand_alone"]
        if self.schema is not None:
            return keywords | self.schema.as_plain_values()
        return keywords | {"entity": False if self.rows_stand_alone else None}
