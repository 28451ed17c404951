"""The forms in which leaked tables turn up, for `benchmarks.files`. Each saves rows, and gives a path."""

import csv
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat

DAY = pd.Timedelta(days=1)


def each(kinds, change):
    """Changes the columns whose NumPy kind is one of these."""
    return lambda rows, _=None: pd.DataFrame({n: change(c) if c.dtype.kind in kinds else c for n, c in rows.items()})


def saved(name, save):
    def case(rows, folder):
        save(rows, folder / name)
        return folder / name

    return case


def as_csv(name="rows.csv", change=lambda rows: rows, **options):
    return saved(name, lambda rows, path: change(rows).to_csv(path, **{"index": False, **options}))


def as_text(spell, delimiter, missing, header=True, row_names=False):
    """A program's text format, in which `spell` writes any text."""

    def save(rows, path):
        lines = [list(map(spell, rows))] if header else []
        for number, row in enumerate(rows.astype(object).to_numpy(), 1):
            cells = [missing if pd.isna(c) else str(c) if isinstance(c, int | float) else spell(str(c)) for c in row]
            lines.append([f'"{number}"'] * row_names + cells)
        path.write_text("".join(delimiter.join(line) + "\n" for line in lines), "utf-8")

    return saved("rows.txt", save)


def escaping(escapes, around=""):
    return lambda text: around + text.translate(str.maketrans(escapes)) + around


def misread(code_page):
    def save(rows, path):
        data = rows.to_csv(index=False).encode("utf-8-sig")
        path.write_text("".join(bytes([byte]).decode(code_page, "ignore") or chr(byte) for byte in data), "utf-8")

    return saved("rows.csv", save)


def in_parts(change_last, name="part-{:05}"):
    def save(rows, path):
        path.mkdir(exist_ok=True)
        for i, part in enumerate([rows[:300], rows[300:600], change_last(rows[600:])]):
            part.to_csv(path / name.format(i), index=False)
        (path / "manifest.json").write_text('{"entries": [{"url": "a", "rows": 1}]}')

    return saved(f"parts {name[-3:]}", save)


def to_sqlite(rows, path):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        each("m", lambda column: column.dt.total_seconds())(rows).to_sql("rows", database, index=False)


def to_sqlite_dump(rows, path):
    to_sqlite(rows, file := path.with_suffix(".db"))
    with closing(sqlite3.connect(file)) as database:
        path.write_text("\n".join(database.iterdump()), "utf-8")


def to_mysql_dump(rows, path):
    spell = escaping({"\\": r"\\", "'": r"\'", '"': r"\"", "\n": r"\n"}, "'")
    values = (("NULL" if pd.isna(c) else spell(str(c)) for c in row) for row in rows.astype(object).to_numpy())
    columns = "".join(f"  `{name}` decimal(9,2) DEFAULT NULL,\n" for name in rows)
    path.write_text(
        f"-- MySQL dump 10.13\n/*!40101 SET NAMES utf8 */;\nCREATE TABLE `rows` (\n{columns}  KEY `a` (`b`)\n);\n"
        f"INSERT INTO `rows` VALUES ({'),('.join(map(','.join, values))});\n",
        "utf-8",
    )


def to_duckdb(rows, path):
    path.unlink(missing_ok=True)
    with duckdb.connect(path, config={"autoinstall_known_extensions": False}) as database:
        database.register("given", pa.Table.from_pandas(rows, preserve_index=False))
        database.execute("create table rows as from given")


def to_int96(rows, path):
    table = pa.Table.from_pandas(rows, preserve_index=False)
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)


def for_statistics(rows):
    """These programs have no durations, and no missing text."""
    rows = each("m", lambda column: column.dt.total_seconds())(rows)
    return each("b", lambda column: column.astype(int))(each("O", lambda column: column.fillna("").astype(str))(rows))


def counted(start, unit):
    def count(column):
        numbers = (column.dt.as_unit("s") - pd.Timestamp(start).as_unit("s")).dt.total_seconds() / unit
        return numbers.astype("Int64") if (numbers.dropna() % 1 == 0).all() else numbers

    return as_csv(change=each("M", count))


def sas_counts(column):
    since = column - pd.Timestamp("1960-01-01")
    return since.dt.days if (column == column.dt.normalize()).all() else since.dt.total_seconds()


def spelled(pattern, case=str):
    return as_csv(change=each("M", lambda column: column.dt.strftime(pattern).map(case, na_action="ignore")))


def zoned(column):
    return column.dt.tz_localize("Etc/GMT-2")


TEXT = {
    "Excel's plain CSV": as_csv(encoding="cp1252", lineterminator="\r\n"),
    "UTF-8 misread as Windows-1252": misread("cp1252"),
    "UTF-8 misread as Mac Roman": misread("mac-roman"),
    "R's write.table": as_text(escaping({'"': r"\""}, '"'), " ", "NA", row_names=True),
    "R's write.table, no row names": as_text(escaping({'"': r"\""}, '"'), " ", "NA"),
    "PostgreSQL's text": as_text(escaping({"\\": r"\\", "\n": r"\n", "\t": r"\t"}), "\t", r"\N"),
    "Spark's CSV": as_text(escaping({"\\": r"\\", '"': r"\""}, '"'), ",", ""),
    "MySQL's tabs": as_text(escaping({"\\": r"\\", "\n": "\\\n", "\t": "\\\t"}), "\t", r"\N"),
    "MySQL's commas": as_text(escaping({"\\": r"\\", "\n": "\\\n", ",": r"\,"}), ",", r"\N"),
    "MySQL's quotes": as_text(escaping({"\\": r"\\", "\n": "\\\n", '"': r"\""}, '"'), ",", r"\N"),
    "Hive's text": as_csv(sep="\x01", na_rep=r"\N"),
    "everything quoted": as_csv(quoting=csv.QUOTE_ALL),
    "parts with no suffix": in_parts(lambda rows: rows.iloc[:, ::-1].rename(columns=str.upper)),
    "a part with a new column": in_parts(lambda rows: rows.assign(added=np.arange(len(rows)) % 7), "{}.csv"),
}
CONTAINERS = {
    "SQLite": saved("rows.sqlite", to_sqlite),
    "SQLite's dump": saved("dump.sql", to_sqlite_dump),
    "MySQL's dump": saved("dump", to_mysql_dump),
    "DuckDB": saved("rows.duckdb", to_duckdb),
    "Feather": saved("rows.feather", lambda rows, path: rows.to_feather(path)),
    "ORC": saved("rows.orc", lambda rows, path: for_statistics(rows).to_orc(path)),
    "Spark's Parquet": saved("rows.parquet", to_int96),
    "Stata": saved("rows.dta", lambda rows, path: for_statistics(rows).to_stata(path, write_index=False, version=118)),
    "SPSS": saved("rows.sav", lambda rows, path: pyreadstat.write_sav(for_statistics(rows), path)),
    "SAS transport": saved("rows.xpt", lambda rows, path: pyreadstat.write_xport(for_statistics(rows), path)),
}
DATES = {
    "SAS's spelling": spelled("%d%b%Y:%H:%M:%S", str.upper),
    "Stata's spelling": spelled("%d%b%Y %H:%M:%S.000", str.lower),
    "Oracle's spelling": spelled("%d-%b-%y %I.%M.%S.%f %p"),
    "C's spelling": spelled("%a %b %d %H:%M:%S %Y"),
    "spreadsheet days": counted("1899-12-30", 86_400),
    "Julian days": as_csv(change=each("M", lambda column: pd.DatetimeIndex(column).to_julian_date().to_numpy())),
    "SAS's days and seconds": as_csv(change=each("M", sas_counts)),
    "Stata's milliseconds": counted("1960-01-01", 1e-3),
    "SPSS's seconds": counted("1582-10-14", 1),
    **{
        f"{unit} since 1970, durations too": as_csv(
            change=each("mM", lambda c, u=unit: c.dt.as_unit(u).astype("int64"))
        )
        for unit in ("s", "ms", "us", "ns")
    },
    "durations in days": as_csv(change=each("m", lambda column: column / DAY)),
    "a zone added, in CSV": as_csv(change=each("M", zoned)),
    "a zone added, in Parquet": saved("rows.parquet", lambda rows, path: each("M", zoned)(rows).to_parquet(path)),
    "a zone added, then UTC": as_csv(change=each("M", lambda column: zoned(column).dt.tz_convert("UTC"))),
}


def awkward_table(rows, seed=0):
    """Few columns, so that each one counts: two dates, a duration, and labels that text formats must escape."""
    random = np.random.default_rng(seed)
    labels = ["Zürich", "España", "£5 off", '"as is', 'the "West"', "a, b", "two\nlines", "C:\\new", "O'Hara", None]
    table = {
        "visit": pd.to_datetime(random.integers(18_000, 20_000, rows), unit="D"),
        "seen": pd.to_datetime(random.integers(1.6e9, 1.7e9, rows), unit="s"),
        "took": pd.to_timedelta(random.integers(0, 200_000, rows), unit="s"),
        "place": random.choice(np.array(labels, object), rows),
        "amount": random.lognormal(3, 1, rows).round(2),
    }
    return pd.DataFrame(table)
