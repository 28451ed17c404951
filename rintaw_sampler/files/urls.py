"""Database URLs, which may hold a password."""

import re
from urllib.parse import unquote

from ..errors import hide_keys


def is_url(source: str) -> bool:
    return re.match(r"[A-Za-z][\w+]+://", source) is not None


def database_file(source: str) -> str:
    """The path in a SQLite or DuckDB URL, and anything else as it is. SQLAlchemy would create a missing file."""
    match = re.match(r"(?:sqlite|duckdb)(?:\+\w+)?:///([^?]+)", source)
    return unquote(match[1]) if match else source


def shown(source: str) -> str:
    """A path or URL, without any password, or the query in which one may stand."""
    return hide_keys(source).split("?")[0] if is_url(source) else hide_keys(source)
