"""`rintaw detect` and `rintaw trace`, which test a suspect table."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from . import entities, options
from .parser import Commands, add_command

FOUND, NOT_FOUND = 0, 1


def add_commands(commands: Commands) -> None:
    statuses = "exits with 0 if found, 1 if not, 2 on an error"
    detect = add_command(commands, "detect", _detect, f"test a table for the mark; {statuses}")
    options.add_report(detect)
    trace = add_command(commands, "trace", _trace, f"name a table's recipients; {statuses}")

    for parser in (detect, trace):
        parser.add_argument("table", metavar="FILE", help=options.TABLE_HELP)
        options.add_key(parser)
        parser.add_argument(
            "--recipients", type=Path, required=parser is trace, metavar="FILE", help="who got copies, one name a line"
        )
        parser.add_argument("--reference", metavar="FILE", help="unmarked rows of the same model, or its training data")
        parser.add_argument("--entity", action="append", metavar="COLUMN", help=entities.ENTITY_HELP)
        options.add_verdict(parser)
        options.add_method(parser)


def _detect(args: Namespace) -> int:
    key = options.read_key(args)
    keywords = options.keywords(args, "recipients", "reference", "entity", "alpha")
    if args.report:
        from ..audit import report_detection

        result = report_detection(args.table, key, args.report, **keywords)
    else:
        from ..detection.detect import detect

        result = detect(args.table, key, **keywords)
    print(json.dumps(asdict(result)) if args.json else result)
    return FOUND if result.detected else NOT_FOUND


def _trace(args: Namespace) -> int:
    key = options.read_key(args)
    from ..detection.detect import detect

    result = detect(args.table, key, **options.keywords(args, "recipients", "reference", "entity", "alpha"))
    matches = result.recipients
    if args.json:
        print(json.dumps([asdict(match) for match in matches]))
    else:
        print("\n".join(f"{m.recipient}: p = {m.p_value:.2g}, z = {m.z:.1f}" for m in matches) or "Nobody matches.")
    print(result, file=sys.stderr if args.json else sys.stdout)
    return FOUND if matches else NOT_FOUND
