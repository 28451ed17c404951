"""How much of z is left after marked rows are retyped, or saved as people save them; and how fast files are handled."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from rintaw_sampler import Key, detect, select
from rintaw_sampler.files import read_batches, write_batches
from rintaw_sampler.format.values import distinct_values

from .common import best_time, fresh_key, parser, real_tables, show
from .files_leaks import CONTAINERS, DATES, TEXT, as_csv, awkward_table, each, saved

# Each case gives a table or a path to detect, from marked rows and a folder to write in.
Case = Callable[[pd.DataFrame, Path], object]


def titled(rows: pd.DataFrame, path: Path) -> None:
    gap = "," * (rows.shape[1] - 1) + "\n"
    halves = rows[:10].to_csv(index=False), rows[10:].to_csv(index=False, header=False)
    path.write_text(f"Quarterly extract\nExported,2024-03-01\n\n{halves[0]}{gap}\n{halves[1]}{gap}", "utf-8")


def shouted(rows: pd.DataFrame) -> pd.DataFrame:
    loud = each("O", lambda column: column.map(lambda cell: f" {cell.upper()} " if isinstance(cell, str) else cell))
    return loud(rows).rename(columns=lambda name: f"{name.upper().replace('_', ' ')} ")


def partitioned(rows: pd.DataFrame, path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    by = min(rows, key=lambda name: rows[name].nunique())
    rows.to_parquet(path, partition_cols=[by], index=False)


def through_libreoffice(suffix: str) -> Case:
    """Opens a CSV file, recognising dates and booleans, and saves it as a workbook; for CSV, saves that as shown."""

    def case(rows: pd.DataFrame, folder: Path) -> Path:
        def convert(path: Path, to: str, *options: str) -> Path:
            profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
            command = ["soffice", profile, "--headless", *options, "--convert-to", to, "--outdir", folder / "out", path]
            subprocess.run(command, check=True, capture_output=True)
            return folder / "out" / f"{path.stem}.{to.split(':')[0]}"

        book = convert(
            as_csv()(rows, folder), suffix.replace("csv", "xlsx"), "--infilter=CSV:44,34,76,1,,1033,false,true"
        )
        return convert(book, "csv:Text - txt - csv (StarCalc):59,34,76") if suffix == "csv" else book

    return case


# z is to stay within 2% in these, and within 10% in the others.
ROUND_TRIPS: dict[str, Case] = {
    "CSV": as_csv(),
    "CSV, read by pandas": lambda rows, folder: pd.read_csv(as_csv()(rows, folder)),
    "Parquet": saved("rows.parquet", lambda rows, path: rows.to_parquet(path)),
    "shuffled rows and columns": lambda rows, _: rows.sample(frac=1, random_state=0).iloc[:, ::-1],
    "float32": each("f", lambda column: column.astype("float32")),
    "float32, as CSV": as_csv(change=each("f", lambda column: column.astype("float32"))),
    "nullable": lambda rows, _: rows.convert_dtypes(),
    "Arrow-backed": lambda rows, _: rows.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda rows, _: rows.astype("category"),
    "all text": lambda rows, _: rows.astype(str),
}
AS_SAVED: dict[str, Case] = {
    "TSV, gzip": as_csv("rows.tsv.gz", sep="\t"),
    "semicolons, decimal commas": as_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"),
    "BOM, Windows line ends": as_csv(encoding="utf-8-sig", lineterminator="\r\n"),
    "UTF-16": as_csv("rows.txt", sep="\t", encoding="utf-16"),
    "title, empty rows": saved("rows.csv", titled),
    "saved index": as_csv(index=True),
    "day-first dates, yes/no, NULL": as_csv(
        change=each("b", lambda column: column.map({True: "Yes", False: "No"})),
        date_format="%d/%m/%Y %I:%M:%S %p",
        na_rep="NULL",
    ),
    "thousands commas": as_csv(change=each("if", lambda column: column.map("{:,}".format))),
    "other case and spacing": as_csv(change=shouted),
    "Excel": saved("rows.xlsx", lambda rows, path: rows.to_excel(path, startrow=2)),
    "JSON, pandas' defaults": saved("rows.json", lambda rows, path: rows.to_json(path)),
    "JSON Lines": saved(
        "rows.jsonl", lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso")
    ),
    "partitioned Parquet": saved("parts", partitioned),
}
SPREADSHEET: dict[str, Case] = {
    f"LibreOffice, {suffix}": through_libreoffice(suffix) for suffix in ("xlsx", "ods", "csv")
}


def marked_rows(table: pd.DataFrame, key: Key, rows: int = 1000) -> pd.DataFrame:
    return select(table.sample(min(len(table), 2 * rows), random_state=0), key, seed=0).reset_index(drop=True)


def survival(tables: dict[str, pd.DataFrame], key: Key, folder: Path) -> Iterator[tuple]:
    marked = {name: marked_rows(table, key) for name, table in tables.items()}
    clean = {name: detect(rows, key).z for name, rows in marked.items()}
    for label, case in {**ROUND_TRIPS, **AS_SAVED, **(SPREADSHEET if shutil.which("soffice") else {})}.items():
        change = {
            name: detect(case(rows, folder), key).z / clean[name] - 1
            for name, rows in marked.items()
            if case is not AS_SAVED["partitioned Parquet"] or rows.nunique().min() < 100
        }
        worst = max(change, key=lambda name: abs(change[name]))
        target = "2%" if label in ROUND_TRIPS else "10%"
        yield label, len(change), f"{change[worst]:+.2%}", worst if abs(change[worst]) > 5e-5 else "", target


def leaks(key: Key, folder: Path) -> Iterator[tuple]:
    """The forms that leaks take. Each way to store dates is also tried beside just one other column."""
    table = awkward_table(2000)
    narrow = [table[[name, "amount"]] for name in ("visit", "seen", "took")]
    for cases, tables in ({**TEXT, **CONTAINERS}, [table]), (DATES, [table, *narrow]):
        marked = [(rows := marked_rows(each, key), detect(rows, key).z) for each in tables]
        for label, case in cases.items():
            yield label, len(tables), min(detect(case(rows, folder), key).z / z for rows, z in marked)


def speed(table: pd.DataFrame, rows: int, folder: Path) -> Iterator[tuple]:
    """Each format against pandas' own reader and writer. Reading ends with canonical values on both sides."""
    table = table.sample(rows, replace=True, random_state=0).reset_index(drop=True)
    plain = {
        "csv": (lambda path: table.to_csv(path, index=False), pd.read_csv),
        "parquet": (table.to_parquet, pd.read_parquet),
        "jsonl": (
            lambda path: table.to_json(path, orient="records", lines=True),
            lambda path: pd.read_json(path, lines=True),
        ),
    }

    def values(batches: object) -> None:
        for batch in batches:
            for _, column in batch.items():
                distinct_values(column)

    def timed(path: Path, write: Callable, read: Callable) -> list:
        jobs = (
            lambda: write(path),
            lambda: write_batches(path, [table]),
            lambda: values([read(path)]),
            lambda: values(read_batches(path)),
        )
        their_write, our_write, their_read, our_read = map(best_time, jobs)
        return [1e3 * our_read, our_read / their_read, 1e3 * our_write, our_write / their_write]

    for suffix, (write, read) in plain.items():
        yield suffix, f"{rows:,}", *timed(folder / f"speed.{suffix}", write, read)


def main() -> None:
    args = parser(__doc__).parse_args()
    tables = real_tables(args, default="all")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        key = fresh_key(np.random.default_rng(args.seed))
        show(["1,000 marked rows", "tables", "largest change in z", "in", "allowed"], survival(tables, key, folder))
        show(["1,000 marked rows", "tables", "least z ÷ z in memory"], leaks(key, folder))
        first = next(iter(tables))
        header = [first, "rows", "read, ms", "÷ pandas", "write, ms", "÷ pandas"]
        show(header, (row for rows in (1000, 300_000) for row in speed(tables[first], rows, folder)))


if __name__ == "__main__":
    main()
