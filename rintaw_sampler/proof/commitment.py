"""What an owner lodges on the day of release: one hash that binds the key and every byte of the record.

Whoever has a key could make up a record to fit an innocent table, so a finding convinces others only against this.
"""

import re
import warnings

from ..detection.foreign_parts import require_own_parts
from ..detection.releases import releases_of
from ..errors import InputError, refusing_key_text
from ..files.sources import PathLike
from ..key import Key, require_key
from ..record.folder import MANIFEST, Record
from ..record.statements import Listing, Statement, latest_statement, read_statements
from ..record.storage import sha256

_HASH = re.compile(r"(?:sha-?256:? ?)?([0-9a-f]{64})")


@refusing_key_text
def commit(key: Key, record: PathLike, *, release: str | None = None, renew: bool = False) -> str:
    """The commitment to a key and its record as it now stands: a SHA-256 in hex, which gives away neither.

    Lodge it with someone who will vouch for the date. Rows that are recorded later need a new one.

    Args:
        key: the key that was given at release.
        record: the folder that was passed as `record=`. The statement behind the commitment is kept in it.
        release: the name of the release to commit to. Each has a commitment of its own.
        renew: replace a commitment in the first format, though no row has been added since. A bundle under such a
            commitment must hold every recipient's rows.

    Returns:
        The commitment. It is the same each time, until rows are added.

    Raises:
        InputError: if the record is empty, damaged, or another key's, or if `release` is needed or unknown.

    Examples:
        >>> commit(key, "deliveries.record", release="2027-03")  # doctest: +SKIP
    """
    own, *others = releases_of(require_key(key), record, None if release is None else [release])
    key, opened = own.key, own.record
    assert opened is not None
    if others and not opened.parts:
        raise InputError(f"Name the release to commit to, such as {others[-1].name!r}, with release= or --release.")
    if others:
        warnings.warn("This covers only the rows that have no release. Commit to each release by name.", stacklevel=3)
    if not opened.parts:
        raise InputError(f"{opened.path} holds no rows yet. Commit to it after the release has been drawn.")
    require_own_parts(opened, key)
    latest = latest_statement(opened.path)
    if latest is not None and latest.files.keys() == set(opened.files) and not renew:
        return latest.commitment
    listings = [
        Listing.of(recipient, {name: sha256(opened.path / name) for name in names})
        for recipient, names in opened.files_by_recipient.items()
    ]
    statement = Statement.of(key_digest(key), sha256(opened.path / MANIFEST), listings)
    statement.save(opened.path)
    return statement.commitment


def committed(record: Record, commitment: str | None = None) -> Statement | None:
    """The statement behind one of a record's commitments: by default the one that covers most, if there is any."""
    if commitment is None:
        return latest_statement(record.path)
    for statement in read_statements(record.path):
        if statement.commitment == parsed(commitment):
            return statement
    raise InputError(f"{record.path} has no commitment {parsed(commitment)}.")


def parsed(commitment: str) -> str:
    """A commitment as someone may have copied it."""
    if not isinstance(commitment, str) or not (match := _HASH.fullmatch("".join(commitment.lower().split()))):
        raise InputError("A commitment is the 64 hexadecimal digits that `rintaw commit` printed.")
    return match[1]


def key_digest(key: Key) -> str:
    """What a statement holds of the key. It binds the key and says nothing about it."""
    return key.subkey("commitment").hex()
