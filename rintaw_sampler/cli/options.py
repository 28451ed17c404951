"""Options that several commands share: how each is declared, and how it is read."""

import os
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from ..errors import KEY_TEXT, InputError
from ..key import Key
from .parser import Parser

if TYPE_CHECKING:
    from ..methods.method import Method

KEY_VARIABLE = "RINTAW_KEY"
MODEL_HELP = (
    "an SDV file, a ctgan file, a TabSyn folder or export, or module:object. "
    "SDV and ctgan files are pickles that can run code: load only those that you trust"
)
TABLE_HELP = "a table's file (CSV, Excel, Parquet, JSON, ...), a folder, or a database's URL; - is standard input"


def add_key(parser: Parser) -> None:
    parser.add_argument("--key", help=f"a key file; by default ${KEY_VARIABLE}, which holds a key file's path or text")


def add_marking(parser: Parser) -> None:
    """The options of a command that marks rows."""
    parser.add_argument("--recipient", metavar="NAME", help="who gets this copy, for `rintaw trace`")
    parser.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="leave out; repeatable")
    parser.add_argument("--seed", type=int, help="a random seed, which makes the output repeatable")


def add_verdict(parser: Parser) -> None:
    """The options of a command that gives a verdict."""
    parser.add_argument("--alpha", type=float, default=1e-4, help="the chance of a false accusation (default 1e-4)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_record(parser: Parser, *, required: bool = False) -> None:
    parser.add_argument("--record", required=required, metavar="FOLDER", help="the record that was kept at release")


def add_releases(parser: Parser) -> None:
    summary = "search this release; repeatable; by default all of the record's"
    parser.add_argument("--release", action="append", metavar="NAME", help=summary)


def add_column_pairs(parser: Parser) -> None:
    summary = "the table's column THEIRS is the record's OURS, in the same order or reversed; repeatable"
    parser.add_argument("--match-column", action="append", default=[], metavar="THEIRS=OURS", help=summary)


def column_pairs(args: Namespace) -> dict[str, str] | None:
    pairs: dict[str, str] = {}
    for text in args.match_column:
        theirs, _, ours = text.rpartition("=")
        if not (theirs and ours) or theirs in pairs:
            raise InputError(f"--match-column takes THEIRS=OURS, once for each of the table's columns, not {text!r}.")
        pairs[theirs] = ours
    return pairs or None


def add_report(parser: Parser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="also write a report as one page")


def add_method(parser: Parser) -> None:
    parser.add_argument("--device", help="cpu or cuda; by default a GPU if there is one")
    group = parser.add_argument_group("method")
    group.add_argument("--method", choices=["layered", "paper"], help="by default layered; detection tries both")
    group.add_argument("--candidates", type=float, help="layered: rows drawn for each row kept (default 2)")
    group.add_argument("--robustness", type=float, help="layered: the strength of the rank layer (default 1)")
    group.add_argument(
        "--distortion",
        type=float,
        help="layered: the most that the mark may multiply a statistic's error by (default 1.1); inf for no limit",
    )
    columns = group.add_mutually_exclusive_group()
    columns.add_argument("--columns", type=int, metavar="N", help="paper: how many cells seed each row (default 3)")
    columns.add_argument(
        "--fixed-column", action="append", metavar="COLUMN", help="paper: a column that seeds every row; repeatable"
    )
    group.add_argument("--masking", type=float, help="paper: the chance to skip a repeated pair (default inferred)")


def read_key(args: Namespace) -> Key:
    if args.key is not None:
        if KEY_TEXT.search(args.key):
            raise InputError(f"--key takes a file, since others can see arguments. Put the text in ${KEY_VARIABLE}.")
        return _key_file(args.key, args)
    if not (value := os.environ.get(KEY_VARIABLE)):
        raise InputError(f"No key: give --key FILE or set ${KEY_VARIABLE}. `rintaw keygen FILE` makes one.")
    return Key.parse(value) if KEY_TEXT.search(value) else _key_file(value, args)


def check_output(args: Namespace) -> None:
    if os.path.lexists(args.output) and not args.overwrite:
        raise InputError(f"{args.output} already exists. Choose another name, or add --overwrite.")


def keywords(args: Namespace, *names: str) -> dict[str, Any]:
    """Keywords for a call of the library: the method, the device, and each named option that has a value."""
    return {"method": _method(args)} | _with_values(args, "device", *names)


def _with_values(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _key_file(path: str, args: Namespace) -> Key:
    """The key in a file, which a slip of the hand must not overwrite or print as a table."""
    key = Key.load(path)
    for role in ("output", "report", "table", "answers", "reference", "recipients"):
        other = getattr(args, role, None)
        if other and os.path.exists(other) and os.path.samefile(path, other):
            raise InputError(f"The key file was also given as the {role}.")
    return key


def _method(args: Namespace) -> Method | None:
    from ..methods.layered import Layered
    from ..methods.paper import Paper

    layered = _with_values(args, "candidates", "robustness", "distortion")
    paper = _with_values(args, "columns", "masking") | ({"columns": args.fixed_column} if args.fixed_column else {})
    if (layered or args.method == "layered") and (paper or args.method == "paper"):
        raise InputError(
            "--candidates, --robustness and --distortion go with --method layered; "
            "--columns, --fixed-column and --masking with paper."
        )
    if paper or args.method == "paper":
        return Paper(**paper)
    return Layered(**layered) if layered or args.method else None
