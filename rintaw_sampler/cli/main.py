"""Runs one command, and turns its warnings and errors into single lines and an exit status."""

import signal
import sys
import warnings
from collections.abc import Sequence

from ..errors import RintawError, hide_keys
from . import audit, demo, detection, keygen, marking, models, record, screening
from .parser import Parser

FAMILIES = (demo, keygen, marking, detection, record, models, audit, screening)  # in the order of `rintaw --help`
FAILED, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and gives its exit status."""
    # Ends through the same clean-up as Ctrl-C, so that no partial file is left.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args = build_parser().parse_args(arguments)
        with warnings.catch_warnings(record=True) as caught:
            status = int(args.run(args))
        for message in dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning):
            _complain(f"warning: {message}")
        return status
    except KeyboardInterrupt:
        _complain("interrupted")
        return INTERRUPTED
    except Exception as error:  # a traceback would exit with 1, which means "not marked"
        _complain(str(error) if isinstance(error, RintawError) else f"{type(error).__name__}: {error}")
        return FAILED
    finally:
        signal.signal(signal.SIGTERM, previous)


def build_parser() -> Parser:
    parser = Parser(prog="rintaw", description="Watermark synthetic tables, and detect the mark with the key alone.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for family in FAMILIES:
        family.add_commands(commands)
    return parser


def _complain(text: str) -> None:
    print("rintaw:", hide_keys(" ".join(text.split())), file=sys.stderr)
