"""The releases that a search covers, each with its own key and record."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import InputError
from ..files.sources import PathLike
from ..key import Key
from ..record.folder import Record
from ..record.releases import release_name

ReleaseNames = str | Iterable[str] | None


@dataclass(frozen=True, eq=False)
class Release:
    """What was marked with one key. Its name is None for rows that were marked without `release=`."""

    name: str | None
    key: Key
    record: Record | None


def releases_of(key: Key, record: PathLike | None, release: ReleaseNames = None) -> list[Release]:
    """The named releases, or else all that the key opens in the record. There is always at least one.

    The owner's key opens every release, and a release's own key opens that one.
    """
    names = None if release is None else release_names(release)
    if record is None:
        return [Release(None, key, None)] if names is None else [Release(n, key.derive(n), None) for n in names]
    root = Record(record)
    if names is not None:
        return [_opened(root.of_release(name), key) for name in names]
    if key.fingerprint == root.fingerprint:
        return [_opened(each, key) for each in (root, *root.releases)]
    own = (each for each in root.releases if each.fingerprint == key.fingerprint)
    return [_opened(next(own, root), key)]


def can_open(key: Key, record: Record) -> bool:
    """Whether `releases_of` finds anything for this key in the record."""
    own = key if record.release is None else key.derive(record.release)
    return own.fingerprint == record.fingerprint or any(
        each.fingerprint == key.fingerprint for each in (record, *record.releases)
    )


def _opened(record: Record, key: Key) -> Release:
    if record.release is not None and (derived := key.derive(record.release)).fingerprint == record.fingerprint:
        key = derived
    return Release(record.release, key, record.of_key(key.fingerprint))


def release_names(release: object) -> list[str]:
    """One name or several, as a list without repeats."""
    given = release if isinstance(release, Iterable) and not isinstance(release, str | bytes) else [release]
    if not (names := list(dict.fromkeys(map(release_name, given)))):
        raise InputError("The list of releases is empty.")
    return names
