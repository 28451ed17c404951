"""The errors that the library raises on purpose."""

import os
import re
from collections.abc import Callable
from functools import wraps

KEY_TEXT = re.compile(r"(?i)(rintaw-key-v\d+:)[0-9a-f:]+")
# Each pattern's group is what comes before a password, and the rest of the match is hidden.
_PASSWORDS = [
    # scheme://user:password@host. One slash is enough, since that is what pathlib leaves of two.
    re.compile(r"(\w\w:/+[^:/\n]*:)(?:.*(?=@)|(?!\d+\b|[\\/])[^\s/']+)"),
    # user:password@host with no scheme, and jdbc:oracle:thin:user/password@host.
    re.compile(r"((?:^|['\"\s])\w[\w.-]+:)(?![\s\\/])(?!\S*:/).*(?=@)"),
    # password=..., as libpq, ODBC, JDBC, JSON and queries have it. Each has its own quoting, so all that follows is
    # hidden, up to the end of the line or of a quoted path.
    re.compile(r"(?im)((?:password|passwd|pwd|secret|token|accountkey)(?:\s*=|%3d|['\"]\s*:\s*['\"])).*?(?=['\"]: |$)"),
]


def hide_keys(text: str) -> str:
    """The text, without the secret of any key that was pasted into it, or the password in any connection string."""
    text = KEY_TEXT.sub(r"\1...", text)
    for pattern in _PASSWORDS:
        text = pattern.sub(r"\1***", text)
    return text


class RintawError(Exception):
    """The base of every error that the library raises on purpose."""

    def __init__(self, *args: object) -> None:
        # Messages repeat paths and names, and a key's text may have been passed as one.
        super().__init__(*(hide_keys(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(RintawError, ValueError):
    """An argument, table or file that cannot be used."""


class GeneratorError(RintawError):
    """A model that cannot be wrapped, or that misbehaved while it was sampled."""


class TooLittleVariety(GeneratorError):
    """Rows that are too alike to carry a mark."""


def refusing_key_text[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Stops a key's text at the door, since debuggers and error trackers print the variables of every frame."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if any(isinstance(a, str | os.PathLike) and KEY_TEXT.search(str(a)) for a in (*args, *kwargs.values())):
            del args, kwargs
            raise InputError("Expected a Key or a path, not a key's text (rintaw-key-v1:...). Use Key.parse(text).")
        return function(*args, **kwargs)

    return call
