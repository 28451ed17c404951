"""What an owner lodges on the day of release: one hash that binds the key and every byte of the record.

Whoever has a key could make up a record to fit an innocent table, so a finding convinces others only against this.
"""

import re

from ..detection.foreign_parts import require_own_parts
from ..errors import InputError, refusing_key_text
from ..files.sources import PathLike
from ..key import Key, require_key
from ..record.folder import Record
from ..record.statements import Statement, read_statements
from ..record.storage import sha256

_HASH = re.compile(r"(?:sha-?256:? ?)?([0-9a-f]{64})")


@refusing_key_text
def commit(key: Key, record: PathLike) -> str:
    """The commitment to a key and its record as it now stands: a SHA-256 in hex, which gives away neither.

    Lodge it with someone who will vouch for the date. Rows that are recorded later need a new one.

    Args:
        key: the release's key.
        record: the folder that was passed as `record=`. The statement behind the commitment is kept in it.

    Raises:
        InputError: if the record is empty, damaged, or another key's.
    """
    opened = Record(record).of_key(require_key(key).fingerprint)
    if not opened.parts:
        raise InputError(f"{opened.path} holds no rows yet. Commit to it after the release has been drawn.")
    require_own_parts(opened, key)
    statement = Statement.of(key_digest(key), {name: sha256(opened.path / name) for name in opened.files})
    statement.save(opened.path)
    return statement.commitment


def committed(record: Record, commitment: str | None = None) -> Statement | None:
    """The statement behind one of a record's commitments: by default the one that covers most, if there is any."""
    statements = read_statements(record.path)
    if commitment is None:
        return max(statements, key=lambda statement: len(statement.text), default=None)
    for statement in statements:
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
