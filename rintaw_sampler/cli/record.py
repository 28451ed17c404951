"""`rintaw locate` and `scan`, which search; `deliveries`, `derive`, `commit` and `verify`, which serve a proof."""

import json
import os
import sys
from argparse import Namespace
from copy import copy
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from ..errors import InputError
from . import entities, options
from .detection import FOUND, NOT_FOUND
from .parser import Commands, add_command

INCOMPLETE = 2  # a scan that found nothing, but could not read everything


def add_commands(commands: Commands) -> None:
    locate = add_command(commands, "locate", _locate, "name a table's rows that come from a recorded release")
    locate.add_argument("table", metavar="FILE", help=options.TABLE_HELP)
    locate.add_argument("--fdr", type=float, default=0.01, help="the false discovery rate (default 0.01)")
    locate.add_argument("--alpha", type=float, help="the threshold at which the mark must be found (default 0.0001)")

    summary = "test many tables against many keys; exits with 0 if any is found, else 2 if any is unreadable, else 1"
    scan = add_command(commands, "scan", _scan, summary)
    scan.add_argument("paths", nargs="+", metavar="PATH", help="files, folders and database URLs")
    scan.add_argument("--key", action="append", metavar="FILE", help="a key file; repeatable")
    scan.add_argument("--record", action="append", default=[], metavar="FOLDER", help="a record of a key; repeatable")
    scan.add_argument("--recipients", type=Path, metavar="FILE", help="who got copies, one name a line")
    scan.add_argument("--thorough", action="store_true", help="skip the quick first look, and search every pair fully")
    options.add_verdict(scan)
    for parser in (locate, scan):
        options.add_releases(parser)
        options.add_column_pairs(parser)
        parser.add_argument("--entity", action="append", metavar="COLUMN", help=entities.ENTITY_HELP)
        parser.add_argument("--output", required=parser is locate, metavar="FILE", help="its ending gives the format")
        parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")

    deliveries = add_command(commands, "deliveries", _deliveries, "list each release and recipient in a record")
    deliveries.add_argument("--json", action="store_true", help="print the list as JSON")

    derive = add_command(commands, "derive", _derive, "write the key of one release")
    derive.add_argument("name", metavar="NAME", help="the release's name; the same name always gives the same key")
    derive.add_argument("--output", required=True, metavar="FILE", help="the key file to create")

    commit = add_command(commands, "commit", _commit, "print the hash to lodge on the day of release")
    commit.add_argument("--release", metavar="NAME", help="the release to commit to")
    commit.add_argument("--renew", action="store_true", help="replace a commitment in the first format")
    for parser in (locate, deliveries, commit):
        options.add_record(parser, required=True)

    verify = add_command(commands, "verify", _verify, "check a bundle; exits with 0 if its finding stands, 1 if not")
    verify.add_argument("bundle", metavar="BUNDLE", help="the folder that `rintaw detect --bundle` wrote")
    verify.add_argument("--commitment", required=True, metavar="HASH", help="what was lodged")
    verify.add_argument("--table", metavar="FILE", help="your own copy of the table in dispute")
    verify.add_argument("--key", metavar="FILE", help="the release's key, if the bundle holds none")
    options.add_verdict(verify)
    for parser in (locate, derive, commit):
        options.add_key(parser)


def _locate(args: Namespace) -> int:
    key = options.read_key(args)
    _check_output(args, [args.table])
    from ..detection.locating import locate
    from ..files import write_report_table

    threshold = {} if args.alpha is None else {"alpha": args.alpha}
    located = locate(
        args.table,
        key,
        args.record,
        release=args.release,
        fdr=args.fdr,
        entity=args.entity,
        columns=options.column_pairs(args),
        **threshold,
    )
    listed = located.reset_index("table") if "table" in located.index.names else located
    numbers = listed.groupby("table").cumcount() + 1 if "table" in listed else range(1, len(listed) + 1)
    write_report_table(args.output, listed.set_axis(numbers).rename_axis("row").reset_index())
    named = int(located["ours"].sum())
    print(
        f"{named:,} of {len(located):,} rows are ours, at a false discovery rate of {args.fdr:g}. Wrote {args.output}."
    )
    if note := located.attrs.get("note"):
        print(note)
    for name, reason in located.attrs.get("skipped", {}).items():
        print(f"{name!r} was not read: {reason}")
    return FOUND if named else NOT_FOUND


def _scan(args: Namespace) -> int:
    keys = {}
    for path in args.key or [None]:
        (one := copy(args)).key = path
        keys[path or options.KEY_VARIABLE] = options.read_key(one)
    _check_output(args, args.paths)
    from ..detection.scanning import scan

    findings = scan(
        args.paths,
        keys,
        records=args.record,
        release=args.release,
        recipients=args.recipients,
        entity=args.entity,
        columns=options.column_pairs(args),
        alpha=args.alpha,
        thorough=args.thorough,
        output=args.output,
        on_finding=partial(_print_finding, sys.stderr if args.json else sys.stdout),
    )
    found, unreadable, skipped = (findings[findings["verdict"] == each] for each in ("found", "unreadable", "skipped"))
    if args.json:
        print(json.dumps(findings.astype(object).where(findings.notna(), None).to_dict("records")))
    else:
        for row in findings.drop(found.index).query("identical_rows > 0", engine="python").itertuples():
            print(f"{row.table!r} does not show the mark of {row.key}. {row.copying}")
        for row in unreadable.itertuples():
            print(f"{row.table!r} was not tested. {row.note}")
        for row in skipped.itertuples():
            print(f"{row.table!r} was skipped: {row.note}")
        marked, tables = found["table"].nunique(), findings["table"].drop(skipped.index).nunique()
        print(f"Found a mark in {marked:,} of {tables:,} tables. {len(unreadable):,} could not be read.")
    return FOUND if len(found) else INCOMPLETE if len(unreadable) else NOT_FOUND


def _print_finding(file: TextIO, row: dict[str, Any]) -> None:
    release = f", release {row['release']!r}" if row["release"] else ""
    names = f", for {row['recipients']!r}" if row["recipients"] else ""
    evidence = f"p = {row['p_value']:.2g}, z = {row['z']:.1f}"
    lines = [f"{row['table']!r} carries the mark of {row['key']}{release}{names}: {evidence}"]
    if row["matched_rows"]:
        searched = "its" if row["searched_rows"] == row["rows"] else "a sample of"
        lines.append(f"  {row['matched_rows']:,} of {searched} {row['searched_rows']:,} rows match released ones.")
    lines += [f"  {row[name]}" for name in ("copying", "note") if row[name]]
    print(*lines, sep="\n", file=file, flush=True)


def _deliveries(args: Namespace) -> int:
    from ..record.ledger import deliveries

    listed = deliveries(args.record)
    if args.json:
        print(listed.to_json(orient="records", date_format="iso", date_unit="s"))
    elif listed.empty:
        print("The record shows no rows to have been handed out.")
    else:
        names = {name: listed[name].map(_shown_name) for name in ("release", "recipient")}
        shown = listed.assign(**names, rows=listed["rows"].map("{:,}".format), date=listed["date"].dt.date)
        print(
            shown.drop(columns="commitment").replace({"committed": {True: "yes", False: "no"}}).to_string(index=False)
        )
    return 0


def _shown_name(name: str | None) -> str:
    """A name as a terminal can safely show it."""
    return "-" if name is None else name if name.isprintable() else repr(name)


def _derive(args: Namespace) -> int:
    key = options.read_key(args).derive(args.name)
    key.save(args.output)
    print(f"Wrote the key {key.fingerprint} to {args.output}. Keep it secret.")
    return 0


def _commit(args: Namespace) -> int:
    key = options.read_key(args)
    from ..proof.commitment import commit

    print(commit(key, args.record, release=args.release, renew=args.renew))
    return 0


def _verify(args: Namespace) -> int:
    key = None if args.key is None else options.read_key(args)
    from ..proof.verification import verify

    result = verify(args.bundle, args.commitment, key=key, table=args.table, alpha=args.alpha)
    print(json.dumps({"verified": bool(result)} | asdict(result)) if args.json else result)
    return FOUND if result else NOT_FOUND


def _check_output(args: Namespace, inputs: list[str]) -> None:
    if args.output:
        options.check_output(args)
        if any(os.path.realpath(path) == os.path.realpath(args.output) for path in inputs):
            raise InputError("The output would replace a table that is tested. Choose another name.")
