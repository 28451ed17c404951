"""The `rintaw` command. Each command imports what it needs when it runs, so that help is instant."""

import argparse
import json
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import InputError, RintawError
from ..key import Key
from ..screening.command import add_commands as add_screening_commands

if TYPE_CHECKING:
    from ..methods.method import Method

FOUND, NOT_FOUND, FAILED, INTERRUPTED = 0, 1, 2, 130
KEY_VARIABLE = "RINTAW_KEY"
MODEL_HELP = (
    "an SDV file, a ctgan file, a TabSyn folder or export, or module:object. "
    "SDV and ctgan files are pickles that can run code: load only those that you trust"
)
TABLE_HELP = "CSV, TSV, Excel, Parquet, JSON or JSON Lines, compressed or not; - is standard input"
_SECRET = re.compile(r"(?i)(rintaw-key-v\d+:)[0-9a-f:]+")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and gives its exit status."""
    # Ends through the same clean-up as Ctrl-C, so that no partial file is left.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args = _parser().parse_args(arguments)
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


def _complain(text: str) -> None:
    print("rintaw:", _SECRET.sub(r"\1...", " ".join(text.split())), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rintaw", description="Watermark synthetic tables, and detect the mark with the key alone.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        return sub

    command("demo", _demo, "fit a small model, then mark, edit and detect its rows")
    command("keygen", _keygen, "write a new key file").add_argument("key", metavar="KEY", help="the file to create")
    sample = command("sample", _sample, "draw marked rows from a model")
    select = command("select", _select, "keep the marked half of rows that were already generated")
    detect = command("detect", _detect, "test a table for the mark; exits with 0 if found, 1 if not, 2 on an error")
    trace = command("trace", _trace, "name a table's recipients; exits with 0 if any match, 1 if none, 2 on an error")
    audit = command("audit", _audit, "measure what the mark costs and survives on your model")

    for sub in (sample, audit):
        sub.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    select.add_argument("table", metavar="CANDIDATES", help=TABLE_HELP)
    for sub in (detect, trace):
        sub.add_argument("table", metavar="FILE", help=TABLE_HELP)
    for sub in (sample, select, detect, trace, audit):
        sub.add_argument("--key", help=f"a key file; by default ${KEY_VARIABLE}, which holds a key file's path or text")
    sample.add_argument("--rows", type=int, required=True, metavar="N", help="how many marked rows to write")
    sample.add_argument("--batch-size", type=int, metavar="N", help="the most rows to ask of the model at once")
    sample.add_argument("--no-fast", dest="fast", action="store_false", help="draw by the model's own sampler alone")
    audit.add_argument("--rows", type=int, metavar="N", help="how many marked rows to measure on")
    trace.add_argument("--recipients", type=Path, required=True, metavar="FILE", help="one name a line")
    for sub in (sample, select):
        sub.add_argument("--output", required=True, metavar="FILE", help="its ending gives the format")
        sub.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
        sub.add_argument("--recipient", metavar="NAME", help="who gets this copy, for `rintaw trace`")
    for sub in (sample, select, audit):
        sub.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="leave out of the mark")
        sub.add_argument("--seed", type=int, help="makes the output repeatable")
    for sub in (detect, trace):
        sub.add_argument("--reference", metavar="FILE", help="unmarked rows of the same model, or its training data")
    for sub in (detect, audit):
        sub.add_argument("--report", metavar="FILE.html", help="also write a report as one page")
    for sub in (detect, trace, audit):
        sub.add_argument("--alpha", type=float, default=1e-4, help="the chance of a false accusation (default 1e-4)")
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
    for sub in (sample, select, detect, trace, audit):
        sub.add_argument("--device", help="cpu or cuda; by default a GPU if there is one")
        group = sub.add_argument_group("method")
        group.add_argument("--method", choices=["layered", "paper"], help="by default layered; detection tries both")
        group.add_argument("--candidates", type=float, help="layered: rows drawn for each row kept (default 2)")
        group.add_argument("--robustness", type=float, help="layered: the strength of the rank layer (default 1)")
        group.add_argument("--columns", type=int, help="paper: how many cells seed each row (default 3)")
        group.add_argument("--masking", type=float, help="paper: the chance to skip a repeated pair (default inferred)")
    add_screening_commands(commands)
    return parser


def _key(args: argparse.Namespace) -> Key:
    if args.key is not None:
        if _SECRET.search(args.key):
            raise InputError(f"--key takes a file, since others can see arguments. Put the text in ${KEY_VARIABLE}.")
        return _key_file(args.key, args)
    if not (value := os.environ.get(KEY_VARIABLE)):
        raise InputError(f"No key: give --key FILE or set ${KEY_VARIABLE}. `rintaw keygen FILE` makes one.")
    return Key.parse(value) if _SECRET.search(value) else _key_file(value, args)


def _key_file(path: str, args: argparse.Namespace) -> Key:
    """The key in a file, which a slip of the hand must not overwrite or print as a table."""
    key = Key.load(path)
    for role in ("output", "report", "table", "reference", "recipients"):
        other = getattr(args, role, None)
        if other and os.path.exists(other) and os.path.samefile(path, other):
            raise InputError(f"The key file was also given as the {role}.")
    return key


def _method(args: argparse.Namespace) -> "Method | None":
    from ..methods.layered import Layered
    from ..methods.paper import Paper

    layered, paper = (
        {name: getattr(args, name) for name in names if getattr(args, name) is not None}
        for names in (("candidates", "robustness"), ("columns", "masking"))
    )
    if (layered or args.method == "layered") and (paper or args.method == "paper"):
        raise InputError("--candidates and --robustness go with --method layered; --columns and --masking with paper.")
    if paper or args.method == "paper":
        return Paper(**paper)
    return Layered(**layered) if layered or args.method else None


def _options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {"method": _method(args), "device": args.device} | {name: getattr(args, name) for name in names}


def _check_output(args: argparse.Namespace) -> None:
    if os.path.lexists(args.output) and not args.overwrite:
        raise InputError(f"{args.output} already exists. Choose another name, or add --overwrite.")


def _demo(args: argparse.Namespace) -> int:
    from ..demo.walkthrough import run

    run()
    return 0


def _keygen(args: argparse.Namespace) -> int:
    key = Key.generate()
    key.save(args.key)
    print(f"Wrote the key {key.fingerprint} to {args.key}. Back it up, and keep it secret.")
    return 0


def _sample(args: argparse.Namespace) -> int:
    key = _key(args)
    _check_output(args)
    from ..files import write_batches
    from ..marking.marker import warn_if_few
    from ..sampling.loading import load_model
    from ..sampling.sampler import WatermarkedSampler
    from ..tables.containers import as_frame

    if args.rows < 1:
        raise InputError("--rows must be 1 or more.")
    warn_if_few(args.rows)
    options = _options(args, "batch_size", "fast", "ignore", "recipient", "seed")
    sampler = WatermarkedSampler(load_model(args.model, device=args.device), key, **options)
    return _wrote(write_batches(args.output, map(as_frame, sampler.iter_batches(args.rows))), args.output)


def _select(args: argparse.Namespace) -> int:
    key = _key(args)
    _check_output(args)
    from ..files import write_batches
    from ..marking.select import select

    options = _options(args, "ignore", "recipient", "seed")
    return _wrote(write_batches(args.output, (select(path, key, **options) for path in [args.table])), args.output)


def _wrote(rows: int, path: str) -> int:
    print(f"Wrote {rows:,} marked rows to {path}.")
    return 0


def _detect(args: argparse.Namespace) -> int:
    key = _key(args)
    options = _options(args, "reference", "alpha")
    if args.report:
        from ..audit import report_detection

        result = report_detection(args.table, key, args.report, **options)
    else:
        from ..detection.detect import detect

        result = detect(args.table, key, **options)
    print(json.dumps(asdict(result)) if args.json else result)
    return FOUND if result.detected else NOT_FOUND


def _trace(args: argparse.Namespace) -> int:
    key = _key(args)
    from ..detection.trace import trace_table

    matches, read = trace_table(args.table, key, args.recipients, **_options(args, "reference", "alpha"))
    if args.json:
        print(json.dumps([asdict(match) for match in matches]))
    else:
        print("\n".join(f"{m.recipient}: p = {m.p_value:.2g}, z = {m.z:.1f}" for m in matches) or "Nobody matches.")
    print(f"Read {read.rows:,} rows and {read.columns:,} columns.", file=sys.stderr if args.json else sys.stdout)
    return FOUND if matches else NOT_FOUND


def _audit(args: argparse.Namespace) -> int:
    key = _key(args)
    from ..audit import audit
    from ..sampling.loading import load_model

    options = _options(args, "ignore", "seed", "alpha", "report") | ({} if args.rows is None else {"rows": args.rows})
    result = audit(load_model(args.model, device=args.device), key, **options)
    print(json.dumps(asdict(result)) if args.json else result)
    return 0
