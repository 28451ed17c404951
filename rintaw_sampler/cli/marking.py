"""`rintaw sample` and `rintaw select`, which write marked rows."""

from argparse import Namespace
from functools import partial
from typing import Any

from ..errors import InputError
from . import entities, options
from .parser import Commands, add_command

MARK_OPTIONS = ("ignore", "stratify", "recipient", "release", "record", "seed")


def add_commands(commands: Commands) -> None:
    sample = add_command(commands, "sample", _sample, "draw marked rows from a model")
    sample.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    sample.add_argument("--rows", type=int, required=True, metavar="N", help="how many marked rows or entities")
    sample.add_argument("--batch-size", type=int, metavar="N", help="the most rows to ask of the model at once")
    sample.add_argument("--no-fast", dest="fast", action="store_false", help="draw by the model's own sampler alone")

    select = add_command(commands, "select", _select, "keep the marked half of rows that were already generated")
    select.add_argument("table", metavar="CANDIDATES", help=options.TABLE_HELP)

    for parser in (sample, select):
        options.add_key(parser)
        parser.add_argument(
            "--output", required=True, metavar="FILE", help="its ending gives the format; for related tables, a folder"
        )
        parser.add_argument("--format", choices=["csv", "parquet"], default="csv", help="of the files in that folder")
        parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
        options.add_marking(parser)
        parser.add_argument("--release", metavar="NAME", help="such as 2027-03; it gets a key and a record of its own")
        parser.add_argument(
            "--record", metavar="FOLDER", help="keep the candidates here, privately, for `rintaw detect`"
        )
        parser.add_argument(
            "--stratify", action="append", metavar="COLUMN", help="keep each value's share exactly; repeatable"
        )
        entities.add_options(parser, has_model=parser is sample)
        options.add_method(parser)


def _sample(args: Namespace) -> int:
    key = options.read_key(args)
    options.check_output(args)
    from ..files import write_batches
    from ..marking.config import MarkConfig
    from ..sampling.candidates import Reader, config_for
    from ..sampling.loading import load_model
    from ..sampling.registry import adapter_for
    from ..sampling.sampler import WatermarkedSampler
    from ..tables.batch import Batch
    from ..tables.containers import as_frame

    if args.rows < 1:
        raise InputError("--rows must be 1 or more.")
    keywords = options.keywords(args, "batch_size", "fast", *MARK_OPTIONS)
    model, declared = load_model(args.model, device=args.device), entities.keywords(args)
    sampler = WatermarkedSampler(model, key, **keywords, **declared)
    adapter = adapter_for(model)
    schema = config_for(adapter, MarkConfig.of(**declared)).schema
    if schema is not None and schema.relationships is not None:

        def tables() -> Any:
            reader = Reader(adapter, schema)
            return Batch.concat([reader.read(batch, args.rows) for batch in sampler.iter_batches(args.rows)]).unwrap()

        return _wrote(entities.write_tables(args.output, args.format, tables), args.output)
    return _wrote(write_batches(args.output, map(as_frame, sampler.iter_batches(args.rows))), args.output)


def _select(args: Namespace) -> int:
    key = options.read_key(args)
    options.check_output(args)
    from ..files import tables_in, write_batches
    from ..marking.select import select

    keywords = options.keywords(args, *MARK_OPTIONS) | entities.keywords(args)
    if args.relationships or (args.entity and len(tables_in(args.table)) > 1):
        marked = partial(select, args.table, key, **keywords)
        return _wrote(entities.write_tables(args.output, args.format, marked), args.output)
    batches = (select(path, key, **keywords) for path in [args.table])  # lazy, so that a bad output is refused first
    return _wrote(write_batches(args.output, batches), args.output)


def _wrote(rows: int, path: str) -> int:
    print(f"Wrote {rows:,} marked rows to {path}.")
    return 0
