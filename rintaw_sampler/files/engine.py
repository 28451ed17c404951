"""DuckDB, which tells dialects apart, writes text formats and opens its own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import InputError


@contextmanager
def duck(file: str | None = None) -> Iterator[Any]:
    """A connection that never fetches an extension. With a file, it only reads, and can open no other."""
    import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    config["enable_external_access"] = file is None
    try:
        with duckdb.connect(file or ":memory:", read_only=file is not None, config=config) as connection:
            yield connection
    except duckdb.Error as error:
        raise InputError(str(error).split("\n")[0]) from None
