"""`rintaw queries` and `rintaw detect-model`, which test a model behind someone else's service."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from ..detection.result import Detection
from ..errors import InputError
from ..key import Key
from . import options
from .detection import FOUND, NOT_FOUND, announce_bundle
from .parser import Commands, add_command


def add_commands(commands: Commands) -> None:
    queries = add_command(commands, "queries", _queries, "write the rows to ask a suspect model about")
    queries.add_argument("--queries", type=int, metavar="N", help="the most rows to ask about (default 100,000)")
    queries.add_argument("--output", required=True, metavar="FILE", help="its ending gives the format")
    queries.add_argument("--overwrite", action="store_true", help="replace the output if it exists")

    summary = "test a model's answers for a release; exits with 0 if it is found, 1 if not, 2 on an error"
    detect = add_command(commands, "detect-model", _detect_model, summary)
    detect.add_argument("answers", metavar="FILE", help="the queries' column rintaw_query, and the model's answers")
    options.add_verdict(detect)
    options.add_report(detect)
    detect.add_argument("--bundle", metavar="FOLDER", help="also write all that `rintaw verify` needs")
    detect.add_argument("--commitment", metavar="HASH", help="the one to bundle; by default the release's latest")

    for parser in (queries, detect):
        options.add_key(parser)
        options.add_record(parser, required=True)
        options.add_releases(parser)
        parser.add_argument("--target", metavar="COLUMN", help="what the model predicts; without it, it scores rows")
        # `args.table` is a file in every other command.
        parser.add_argument("--table", dest="table_name", metavar="NAME", help="one of a release's related tables")
        parser.add_argument("--recipient", action="append", metavar="NAME", help="ask only about theirs; repeatable")


def _queries(args: Namespace) -> int:
    key = options.read_key(args)
    options.check_output(args)
    from ..detection.models import model_queries
    from ..files import write_batches

    rows = write_batches(args.output, [model_queries(key, args.record, queries=args.queries, **_scope(args))])
    print(f"Wrote {rows:,} queries to {args.output}. Keep the column rintaw_query beside the model's answers.")
    return 0


def _detect_model(args: Namespace) -> int:
    key = options.read_key(args)
    if args.bundle is not None or args.commitment is not None:
        result = _bundle(args, key)
    elif args.report:
        from ..audit import report_model

        result = report_model(args.answers, key, args.record, args.report, alpha=args.alpha, **_scope(args))
    else:
        from ..detection.models import detect_model

        result = detect_model(args.answers, key, args.record, alpha=args.alpha, **_scope(args))
    print(json.dumps(asdict(result)) if args.json else result)
    return FOUND if result.detected else NOT_FOUND


def _bundle(args: Namespace, key: Key) -> Detection:
    if args.bundle is None or args.report:
        raise InputError("--commitment goes with --bundle, and a bundle holds its own report, so leave out --report.")
    (release, *other_releases), (recipient, *others) = args.release or [None], args.recipient or [None]
    if other_releases or others:
        raise InputError("With --bundle, give --release and --recipient at most once each.")
    from ..proof.model_bundle import write_model_bundle

    choices = {"release": release, "recipient": recipient, "commitment": args.commitment, "table": args.table_name}
    result = write_model_bundle(
        args.answers, key, args.record, args.bundle, target=args.target, alpha=args.alpha, **choices
    )
    announce_bundle(args.bundle)
    return result


def _scope(args: Namespace) -> dict[str, Any]:
    return {"target": args.target, "table": args.table_name, "release": args.release, "recipients": args.recipient}
