"""The names of recipients, as a user gives them and as they are hashed."""

import os
from collections.abc import Iterable

from ..errors import InputError
from ..files import read_names
from ..format.signs import recipient_name

Recipients = Iterable[str | int] | os.PathLike[str]
Names = dict[str, str | int]  # This maps each name as it is hashed to the name as it was given.


def hashed_names(recipients: Recipients) -> Names:
    if isinstance(recipients, os.PathLike):
        recipients = read_names(recipients)
    if isinstance(recipients, str | bytes) or not isinstance(recipients, Iterable):
        raise InputError("recipients must be a list of names, or the pathlib.Path of a file with one a line.")
    if not (names := {recipient_name(name): name for name in recipients}):
        raise InputError("The list of recipients is empty.")
    return names


def require_recipients(recipients: Recipients | None, record: object) -> None:
    """Tracing needs names from somewhere."""
    if recipients is None and record is None:
        raise InputError("Give recipients, as a list of names, or a record that names them.")
