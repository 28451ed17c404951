"""`rintaw screen`, and the two commands that train a screener."""

import json
import math
import sys
from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..screening import GENERATORS, STEPS, screen
from ..screening.result import ALPHA
from .parser import Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "screen", _screen, "estimate, with no key, whether a table is synthetic")
    parser.add_argument("file", metavar="FILE", help="the table")
    parser.add_argument("--reference", metavar="FILE", help="real rows of the same kind, to compare the table with")
    parser.add_argument("--json", action="store_true", help="print the result as JSON, with a score for each row")
    parser.add_argument("--model", metavar="FILE", help="a model from screen-train, in place of the shipped one")

    parser = add_command(
        commands, "screen-corpus", _build_corpus, "imitate real tables with generators, to train a screener on"
    )
    parser.add_argument("tables", metavar="FOLDER", type=Path, help="a folder of real tables")
    parser.add_argument(
        "--output", metavar="CORPUS", type=Path, required=True, help="a folder; finished files are kept"
    )
    parser.add_argument("--synthetic", metavar="FOLDER", type=Path, help="ready-made tables, as TABLE.GENERATOR.csv")
    parser.add_argument("--generators", nargs="*", choices=GENERATORS, default=GENERATORS, help="default: all")
    parser.add_argument("--steps", type=int, default=STEPS, help="training steps of TVAE and CTGAN (%(default)s)")

    parser = add_command(commands, "screen-train", _train, "train a screener on a corpus")
    parser.add_argument("corpus", metavar="CORPUS", type=Path, help="a folder from screen-corpus")
    parser.add_argument("--output", metavar="FILE", type=Path, required=True, help="the model to write, as .npz")
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the training steps (%(default)s)")


def _screen(args: Namespace) -> int:
    result = screen(args.file, reference=args.reference, model=args.model)
    print(json.dumps(result.to_dict()) if args.json else result)
    return 0


def _build_corpus(args: Namespace) -> int:
    from ..screening import corpus

    if args.steps < 1:
        raise InputError("--steps must be at least 1.")
    files, ready_made = _files(args.tables), _files(args.synthetic) if args.synthetic else []
    if len({file.stem for file in files}) < len(files):
        raise InputError(f"Two files in {args.tables} differ only in their extension; remove or rename one.")
    for file in files:
        if corpus.is_usable(table := corpus.read(file)):
            print(f"{file.name}: adding", file=sys.stderr)
            corpus.add_table(args.output, file.stem, table, args.generators, args.steps)
        else:
            print(f"{file.name}: too small or too narrow, left out", file=sys.stderr)
    for file in ready_made:
        corpus.add_ready_made(args.output, file)
    origins = [origin for origins in corpus.contents(args.output).values() for origin in origins]
    real = origins.count(corpus.REAL)
    print(f"{args.output} holds {real} real and {len(origins) - real} synthetic tables.")
    return 0


def _files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.glob("[!.]*") if file.is_file())
    if not files:
        raise InputError(f"{folder} is not a folder with tables in it.")
    return files


def _train(args: Namespace) -> int:
    from ..screening.training import train

    if not 0 < args.effort < math.inf:
        raise InputError("--effort must be a number above 0.")
    if args.output.suffix != ".npz" or not args.output.parent.is_dir():
        raise InputError(f"--output must name an .npz file in a folder that exists, not {args.output}.")
    screener = train(args.corpus, args.effort)
    screener.save(args.output)
    if (real_tables := len(screener.real_folds)) + 1 < 1 / ALPHA:
        print(
            f"This model will call no table likely synthetic: that takes {math.ceil(1 / ALPHA) - 1} real tables, "
            f"and this corpus has {real_tables}.",
            file=sys.stderr,
        )
    print(f"Wrote {args.output}. Use it with `rintaw screen FILE --model {args.output}`.")
    return 0
