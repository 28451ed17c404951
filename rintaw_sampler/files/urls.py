"""Database URLs, which may hold a password."""

import os
import re
from urllib.parse import unquote

from ..errors import KEY_TEXT, hide_keys

_ORACLE_LOGIN = re.compile(r"^(\w+/)[^/]+(?=@)")  # user/password@host


def is_url(source: str) -> bool:
    return re.match(r"[A-Za-z][\w+]+://", source) is not None


def database_file(source: str) -> str:
    """The path in a SQLite or DuckDB URL, and anything else as it is. SQLAlchemy would create a missing file."""
    match = re.match(r"(?:sqlite|duckdb)(?:\+\w+)?:///([^?]+)", source)
    return unquote(match[1]) if match else source


def shown(source: str) -> str:
    """A path, URL or connection string, without any password, or the query in which one may stand."""
    if is_url(source):
        return hide_keys(source).split("?")[0]
    if os.path.lexists(source) and not KEY_TEXT.search(source):  # Files such as has_password=1/a.csv keep their names.
        return source
    return _ORACLE_LOGIN.sub(r"\1***", hide_keys(source))
