"""Sources that hold several tables: databases, dumps, workbooks and folders."""

import datetime as dt
import json
import os
import socket
import sqlite3
import subprocess
import traceback
from contextlib import closing

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sql

from benchmarks.files import marked_rows
from benchmarks.files_leaks import awkward_table
from rintaw_sampler import detect, scan
from rintaw_sampler.audit import report_detection
from rintaw_sampler.cli.main import main
from rintaw_sampler.errors import InputError
from rintaw_sampler.files import TableSource, read_table, tables_in
from rintaw_sampler.tables.sets import suspect_tables

from .cells import content

PEOPLE = pd.DataFrame({"id": [1, 2, 3], "name": ["O'Hara", "two\nlines; --", None]})
ORDERS = pd.DataFrame({"id": [1, 2, 3], "price": [-1.5, 2e-7, 3], "item": ['a"b', "c\\d", "(e),"]})
TABLES = {"people": PEOPLE, 'the "orders"': ORDERS}


def contents(source):
    return {table.table: content(read_table(table)) for table in tables_in(source)}


def expected(tables):
    return {name: content(table) for name, table in tables.items()}


@pytest.fixture
def sqlite_file(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a b#.db")) as database:
        for name, table in TABLES.items():
            table.to_sql(name, database, index=False)
        database.execute(
            "create view endless as with recursive r(n) as (select 1 union all select n from r) select * from r"
        )
    return path


def test_sqlite_by_path_and_by_url_and_as_a_dump(sqlite_file, tmp_path):
    before = sqlite_file.read_bytes()
    with closing(sqlite3.connect(sqlite_file)) as database:
        (tmp_path / "dump").write_text("\n".join(database.iterdump()))
    for source in sqlite_file, f"sqlite:///{sqlite_file}", tmp_path / "dump":
        assert contents(source) == expected(TABLES)
        with pytest.raises(InputError, match="2 different tables"):
            read_table(source)
    assert sqlite_file.read_bytes() == before


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        tables_in(f"sqlite:///{tmp_path}/absent.db")
    assert not list(tmp_path.iterdir())


def test_duckdb_tables_in_every_schema_and_no_view(tmp_path):
    (tmp_path / "other.csv").write_text("a\n1\n")
    with duckdb.connect(tmp_path / "a", config={"autoinstall_known_extensions": False}) as database:
        database.register("a", PEOPLE), database.register("b", ORDERS)
        database.execute("create table people as from a; create schema shop; create table shop.orders as from b")
        database.execute(f"create view outside as from '{tmp_path}/other.csv'")
    assert contents(tmp_path / "a") == expected({"people": PEOPLE, "shop.orders": ORDERS})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-- schema\nCREATE TABLE a (x int);\n", "no rows"),
        ("INSERT INTO a (x) VALUES (1), (2", "middle of a statement"),
        ("INSERT INTO a (x) VALUES ('1), (2);", "never closes"),
        ("INSERT INTO a (x) VALUES (1, 2);", "do not match"),
    ],
)
def test_a_dump_that_cannot_be_read_is_named(text, cause, tmp_path):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match=f"SQL dump.*{cause}"):
        read_table(tmp_path / "a")


def test_sql_servers_script(tmp_path):
    insert = "INSERT [dbo].[t] ([a b], [c]) VALUES (N'x''y', CAST(1.50 AS Decimal(9, 2)))\n"
    (tmp_path / "a").write_text(f"USE [shop]\nGO\n{insert}{insert}GO\n", "utf-16")
    assert contents(tmp_path / "a") == {"t": {"ab": ["xy", "xy"], "c": [1.5, 1.5]}}


def test_mysqldump_s_binary_cells_leave_its_text_as_it_is(tmp_path):
    blob = bytes(range(256))
    escaped = blob.replace(b"\\", rb"\\").replace(b"'", rb"\'").replace(b"\0", rb"\0").replace(b"\x1a", rb"\Z")
    dump = b"-- MySQL dump 10.13\n/*!50503 SET NAMES utf8mb4 */;\nINSERT INTO `t` (`city`, `token`, `is_new`) VALUES "
    dump += b"('Z\xc3\xbcrich',_binary '%s',_binary '\1'),('a;(',NULL,_binary '\\0'),('b',NULL,0x01);\n" % escaped
    (tmp_path / "a").write_bytes(dump)
    cells = read_table(tmp_path / "a").to_dict("list")
    assert cells == {"city": ["Zürich", "a;(", "b"], "token": [blob, None, None], "is_new": ["1", "0", "1"]}


def test_a_workbook_and_a_folder_of_different_tables(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        PEOPLE.to_excel(book, sheet_name="people", index=False), ORDERS.to_excel(book, sheet_name="orders", index=False)
    (tmp_path / "export/orders").mkdir(parents=True)
    PEOPLE.to_csv(tmp_path / "export/people.csv", index=False)
    for i in range(3):
        ORDERS[i : i + 1].to_parquet(tmp_path / f"export/orders/00000{i}_0")
    (tmp_path / "export/notes.txt").write_text("Exported on Monday, by Ann.")
    (tmp_path / "export/job.json").write_text('{"rows": 3, "by": "Ann"}')
    for source in "book.xlsx", "export":
        assert contents(tmp_path / source) == expected({"people": PEOPLE, "orders": ORDERS})


def test_parts_that_differ_in_their_columns_or_lack_the_header(tmp_path):
    rows = pd.concat([ORDERS] * 9, ignore_index=True)
    rows[:9].to_csv(tmp_path / "part-0", index=False)
    rows[9:18].to_csv(tmp_path / "part-1", index=False, header=False)
    rows[18:].drop(columns="item").assign(new=1).to_csv(tmp_path / "part-2", index=False)
    whole = rows.assign(item=rows["item"][:18], new=[None] * 18 + [1] * 9)
    assert content(read_table(tmp_path)) == content(whole)


def test_a_damaged_part_is_not_passed_over(tmp_path):
    ORDERS.to_parquet(tmp_path / "part-0")
    (tmp_path / "part-1").write_bytes(ORDERS.to_parquet()[:-9])
    with pytest.raises(InputError, match=r"part-1.*Parquet magic"):
        read_table(tmp_path)


def test_a_delta_log_is_followed_from_its_checkpoint(tmp_path):
    def commit(version, *actions):
        (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))

    (log := tmp_path / "_delta_log").mkdir()
    for i, name in enumerate(["removed", "kept one", "added"]):
        ORDERS[i : i + 1].to_parquet(tmp_path / f"{name}.parquet")
    added = [{"add": {"path": path}} for path in ("removed.parquet", "kept%20one.parquet")]
    pd.DataFrame([{"metaData": {"schemaString": "{}"}}, *added]).to_parquet(log / f"{10:020}.checkpoint.parquet")
    commit(11, {"remove": {"path": "removed.parquet"}}, {"add": {"path": "added.parquet"}})
    assert sorted(read_table(tmp_path)["id"]) == [2, 3]
    for action in {"path": "added.parquet", "deletionVector": {"cardinality": 1}}, {"path": "../outside.parquet"}:
        commit(12, {"add": action})
        with pytest.raises(InputError, match="Delta log has"):
            read_table(tmp_path)
    (log / f"{11:020}.json").unlink()
    with pytest.raises(InputError, match="Delta log is damaged or incomplete"):
        read_table(tmp_path)


def test_iceberg_is_refused_by_name(tmp_path):
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/v1.metadata.json").write_text("{}")
    with pytest.raises(InputError, match="Iceberg"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@127.0.0.1:{port}/shop",
        "postgresql://ann:a@hunter2@127.0.0.1:{port}/shop",
        "postgresql://ann@127.0.0.1:{port}/shop?password=hunter2",
        "postgresql://ann:hunter2",
        "postgresql+pg8000://ann:hunter2@127.0.0.1:{port}/shop",
        "nosuchkind://ann:hunter2@127.0.0.1:{port}/shop",
        "postgresql:/ann:hunter2@127.0.0.1:{port}/shop",
        "postgresql://ann lee:hunter2@127.0.0.1:{port}/shop",
        "postgresql://ann lee:hunter2",
        # These are no URLs, so they are taken for paths.
        "host=127.0.0.1 user=ann password=hunter2",
        "host=127.0.0.1 password = 'my hunter2' user=ann",
        "Driver={{SQL Server}};Server=127.0.0.1;UID=ann;PWD={{a;b hunter2}};",
        'Server=127.0.0.1; User Id=ann; Password="a;hunter2"',
        "jdbc:sqlserver://127.0.0.1;user=ann;password=my hunter2",
        "jdbc:postgresql://127.0.0.1/shop?user=ann&password=hunter2",
        "jdbc:mysql://ann:hunter2@127.0.0.1/shop",
        "jdbc:oracle:thin:ann/hunter2@//127.0.0.1:1521/shop",
        "ann/hunter2@127.0.0.1:1521/shop",
        "ann:hunter2@tcp(127.0.0.1)/shop",
        "DRIVER%3Dx%3BPWD%3Dhunter2",
        '{{"user": "ann", "password": "hunter2"}}',
    ],
)
def test_a_password_is_never_shown(url, key, tmp_path, capsys):
    key.save(tmp_path / "key")
    with socket.socket() as own:  # It does not listen, so it refuses at once.
        own.bind(("127.0.0.1", 0))
        url = url.format(port=own.getsockname()[1])
        with pytest.raises(InputError) as caught:
            detect(url, key)
        assert main(["detect", url, "--key", str(tmp_path / "key")]) == 2
    source = TableSource(url, "people")
    shown = [*traceback.format_exception(caught.value), *capsys.readouterr(), source.name, repr(source), str(source)]
    assert "hunter2" not in "".join([*shown, scan(url, key).to_csv()])


def test_files_that_are_named_like_passwords_keep_their_names(tmp_path):
    for name in "has_password=0", "has_password=1":
        (tmp_path / name).mkdir()
        ORDERS.to_csv(path := tmp_path / name / "a.csv", index=False)
        assert tables_in(path)[0].name == str(path)


@pytest.fixture
def postgres():
    """A new database on the server that `.ci/run` starts."""
    if not (server := os.environ.get("RINTAW_TEST_POSTGRES")):
        pytest.skip("needs PostgreSQL: set RINTAW_TEST_POSTGRES to the URL of a server for tests")
    name = f"rintaw_test_{os.getpid()}"
    with sql.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool).connect() as admin:
        admin.exec_driver_sql(f"create database {name}")
        yield sql.make_url(server).set(database=name).render_as_string(hide_password=False)
        admin.exec_driver_sql(f"drop database {name} with (force)")


def test_postgres_by_url_and_all_that_it_exports(postgres, key, tmp_path):
    rows = marked_rows(awkward_table(2000), key).sort_values(["seen", "amount"])
    with sql.create_engine(postgres, poolclass=sql.NullPool).begin() as database:
        database.exec_driver_sql("create schema shop; create table nothing (a int)")
        kinds = {"visit": sql.Date, "amount": sql.Numeric(9, 2)}
        rows.assign(took=rows["took"].astype(str)).to_sql("marked", database, schema="shop", index=False, dtype=kinds)
        database.exec_driver_sql("alter table shop.marked alter took type interval using took::interval")
        # A row goes wherever a page has room for it, unless the table is rewritten in order.
        database.exec_driver_sql("create index by_time on shop.marked (seen, amount)")
        database.exec_driver_sql("cluster shop.marked using by_time; drop index shop.by_time")
        PEOPLE.to_sql("people", database, index=False)

    def export(program, *arguments):
        subprocess.run(
            [program, "--dbname", postgres, *arguments], check=True, stdout=(path := tmp_path / "out").open("wb")
        )
        return path

    tables = expected({"people": PEOPLE, "shop.marked": rows})
    assert contents(postgres) == {**tables, "nothing": {"a": []}}
    found = report_detection(postgres, key, page := tmp_path / "report.html")
    assert [name for name, part in found.tables.items() if part] == ["shop.marked"]
    assert (
        f":{sql.make_url(postgres).password}@"
        not in f"{found!r} {page.read_text()} {[t.name for t in tables_in(postgres)]}"
    )
    for options in [], ["--inserts"], ["--column-inserts", "--rows-per-insert=50", "--clean"]:
        assert contents(export("pg_dump", *options)) == tables
    for style in "text", "csv":
        copied = export("psql", "-c", f"copy shop.marked to stdout (format {style}, header)")
        assert content(read_table(copied)) == content(rows)
    printed = export("psql", "-c", "select visit, seen, amount from shop.marked")
    assert content(read_table(printed)) == content(rows[["visit", "seen", "amount"]])
    with pytest.raises(InputError, match="pg_restore"):
        read_table(export("pg_dump", "--format=custom"))


def test_postgres_gives_what_is_stored_and_misses_what_python_cannot_hold(postgres):
    with sql.create_engine(postgres, poolclass=sql.NullPool).begin() as database:
        database.exec_driver_sql(
            """create table t (a int, b int generated always as (a + 1) stored, day date, days date[], clock time);
            insert into t (a, day, days, clock) values (1, 'infinity', '{20000-01-01}', '24:00');
            insert into t (a, day) values (2, '1970-01-02');
            create materialized view kept as select a from t; create view shown as select a from t"""
        )
    found = suspect_tables(postgres)
    assert list(found.skipped) == ["shown"]
    assert read_table(found.tables["kept"]).to_dict("list") == {"a": [1, 2]}
    cells = read_table(found.tables["t"]).to_numpy().tolist()
    assert cells == [[1, 2, None, [None], None], [2, 3, dt.date(1970, 1, 2), None, None]]


def test_tables_of_one_name_are_all_tested(sqlite_file, key, tmp_path):
    (tmp_path / "copy.db").write_bytes(sqlite_file.read_bytes())
    ORDERS.to_csv(tmp_path / "people.csv", index=False)
    PEOPLE.to_parquet(tmp_path / "people.parquet")
    assert len(detect(tmp_path, key).tables) == 6
