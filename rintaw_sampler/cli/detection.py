"""`rintaw detect` and `rintaw trace`, which test a suspect table."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..key import Key
from . import entities, options
from .parser import Commands, add_command

if TYPE_CHECKING:
    from ..detection.result import Detection

FOUND, NOT_FOUND = 0, 1
DETECT_OPTIONS = ("record", "release", "recipients", "reference", "entity", "alpha")


def add_commands(commands: Commands) -> None:
    statuses = "exits with 0 if found, 1 if not, 2 on an error"
    detect = add_command(commands, "detect", _detect, f"test a table for the mark; {statuses}")
    options.add_report(detect)
    detect.add_argument("--bundle", metavar="FOLDER", help="also write all that `rintaw verify` needs; takes --record")
    detect.add_argument("--commitment", metavar="HASH", help="the one to bundle; by default the record's latest")
    detect.add_argument("--recipient", metavar="NAME", help="whose rows to bundle; by default those who are named")
    trace = add_command(commands, "trace", _trace, f"name a table's recipients; {statuses}")

    for parser in (detect, trace):
        parser.add_argument("table", metavar="FILE", help=options.TABLE_HELP)
        options.add_key(parser)
        options.add_record(parser)
        options.add_releases(parser)
        options.add_column_pairs(parser)
        parser.add_argument("--recipients", type=Path, metavar="FILE", help="who got copies, one name a line")
        parser.add_argument("--reference", metavar="FILE", help="unmarked rows of the same model, or its training data")
        parser.add_argument("--entity", action="append", metavar="COLUMN", help=entities.ENTITY_HELP)
        options.add_verdict(parser)
        options.add_method(parser)


def _detect(args: Namespace) -> int:
    key = options.read_key(args)
    keywords = _keywords(args)
    if any(each is not None for each in (args.bundle, args.commitment, args.recipient)):
        result = _bundle(args, key, keywords)
    elif args.report:
        from ..audit import report_detection

        result = report_detection(args.table, key, args.report, **keywords)
    else:
        from ..detection.detect import detect

        result = detect(args.table, key, **keywords)
    print(json.dumps(asdict(result)) if args.json else result)
    return FOUND if result.detected else NOT_FOUND


def _keywords(args: Namespace) -> dict[str, Any]:
    return options.keywords(args, *DETECT_OPTIONS) | {"columns": options.column_pairs(args)}


def _bundle(args: Namespace, key: Key, keywords: dict[str, Any]) -> Detection:
    if args.bundle is None or args.record is None:
        raise InputError("--commitment and --recipient go with --bundle, and --bundle needs --record.")
    if args.report:
        raise InputError("A bundle holds its own report, so leave out --report.")
    if chosen := [name for name in ("recipients", "reference", "entity", "method") if keywords.get(name) is not None]:
        raise InputError(f"A bundle's test rests only on what was committed to, so leave out --{chosen[0]}.")
    release, *others = args.release or [None]
    if others:
        raise InputError("A bundle is of one release, so give --release at most once.")
    from ..proof.bundle import write_bundle

    choices = {"release": release, "recipient": args.recipient, "commitment": args.commitment}
    choices["columns"] = keywords["columns"]
    result = write_bundle(args.table, key, args.record, args.bundle, alpha=args.alpha, **choices)
    announce_bundle(args.bundle)
    return result


def announce_bundle(bundle: str) -> None:
    from ..proof.bundle import KEY

    if (folder := Path(bundle).expanduser()).exists():
        about_key = "this release's key" if (folder / KEY).exists() else "no key, since yours may serve other releases"
        print(f"Wrote {bundle}. It holds {about_key}. Show it only to the auditor.", file=sys.stderr)


def _trace(args: Namespace) -> int:
    if args.recipients is None and args.record is None:
        raise InputError("Give --recipients, or a --record that names them. See `rintaw trace --help`.")
    key = options.read_key(args)
    from ..detection.detect import detect

    result = detect(args.table, key, **_keywords(args))
    matches = result.recipients
    if args.json:
        print(json.dumps([asdict(match) for match in matches]))
    else:
        print("\n".join(f"{m.recipient}: p = {m.p_value:.2g}, z = {m.z:.1f}" for m in matches) or "Nobody matches.")
    print(result, file=sys.stderr if args.json else sys.stdout)
    return FOUND if matches else NOT_FOUND
