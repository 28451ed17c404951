"""`rintaw audit`."""

import json
from argparse import Namespace
from dataclasses import asdict

from . import entities, options
from .parser import Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "audit", _audit, "measure what the mark costs and survives on your model")
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    options.add_key(parser)
    parser.add_argument("--rows", type=int, metavar="N", help="how many marked rows to measure on")
    parser.add_argument("--release", type=int, metavar="N", help="how many rows you plan to release")
    options.add_marking(parser)
    options.add_report(parser)
    options.add_verdict(parser)
    entities.add_options(parser, has_model=True)
    options.add_method(parser)


def _audit(args: Namespace) -> int:
    key = options.read_key(args)
    from ..audit import audit
    from ..sampling.loading import load_model

    keywords = options.keywords(args, "rows", "release", "recipient", "ignore", "seed", "alpha", "report")
    result = audit(load_model(args.model, device=args.device), key, **keywords, **entities.keywords(args))
    print(json.dumps(asdict(result)) if args.json else result)
    return 0
