"""The options for sequences and related tables, and the folder that a set of tables is written to."""

import json
import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from .parser import Parser

ENTITY_HELP = "the column that names each row's sequence"


def add_options(parser: Parser, *, has_model: bool) -> None:
    group = parser.add_argument_group("entities")
    either = group.add_mutually_exclusive_group()
    either.add_argument("--entity", action="append", metavar="COLUMN", help=f"{ENTITY_HELP}; or the root table")
    if has_model:
        either.add_argument(
            "--no-entity", dest="entity", action="store_false", default=None, help="entity=False: each row stands alone"
        )
    group.add_argument("--relationships", metavar="FILE.json", help="SDV's metadata, or a list of foreign keys")


def keywords(args: Namespace) -> dict[str, Any]:
    if args.relationships is None:
        return {"entity": args.entity, "relationships": None}
    try:
        return {"entity": args.entity, "relationships": json.loads(Path(args.relationships).read_bytes())}
    except OSError as error:
        raise InputError(f"Cannot read {args.relationships}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{args.relationships} is not JSON. Save SDV's metadata with save_to_json.") from None


def write_tables(folder: str, suffix: str, make: Callable[[], Mapping[Any, Any]]) -> int:
    """Writes a file for each table, once all of them could be made and written. Returns the number of rows."""
    from ..files import write_batches
    from ..files.sources import naming
    from ..tables.containers import as_frame

    target = Path(folder)
    if target.is_file() or (target.suffix and not target.is_dir()):
        raise InputError(f"Related tables need a folder as --output, and {folder} names a file.")
    with naming(folder, "write"):
        draft = Path(tempfile.mkdtemp(prefix=".rintaw-", dir=target if target.is_dir() else target.absolute().parent))
    try:
        tables = make()
        if unfit := [name for name in map(str, tables) if Path(name).name != name or name.startswith(".")]:
            raise InputError(f"The table name {unfit[0]!r} cannot be that of a file. Rename the table.")
        rows = sum(write_batches(draft / f"{name}.{suffix}", [as_frame(table)]) for name, table in tables.items())
        with naming(folder, "write"):
            target.mkdir(exist_ok=True)
            for name in os.listdir(draft):
                (draft / name).replace(target / name)
        return rows
    finally:
        shutil.rmtree(draft)
