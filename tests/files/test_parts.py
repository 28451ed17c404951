"""One bad part never hides the rest, and whatever is not read is named."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

from rintaw_sampler.errors import InputError
from rintaw_sampler.files import file_digest, read_table, source_files, tables_in
from rintaw_sampler.files.databases import GENERATED, VIEW
from rintaw_sampler.tables import sample as sampling
from rintaw_sampler.tables.entities.entities import ONLY_TABLE
from rintaw_sampler.tables.sample import read_sample
from rintaw_sampler.tables.sets import scanned_tables, suspect_tables

from .cells import content

ROWS = pd.DataFrame({"age": np.arange(60) * 7 % 61, "amount": np.arange(60) * 1.25, "region": ["north", "east"] * 30})
CSV = ROWS.to_csv(index=False)


def hashes(cells):
    return cells.row_hashes.tolist()


def folder_of(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def snapshot(folder):
    """A writer in this process shares its index of the log (-shm) with the reader, so only that name counts."""
    return {file.name: file.name.endswith("-shm") or file.read_bytes() for file in folder.iterdir()}


def test_a_scan_lists_every_file_and_tells_unreadable_from_no_table(tmp_path):
    tables = dict.fromkeys(["own.csv", "_export.csv", "_old/a.csv", ".trash/b", "a.csv.bak", "c.data"], CSV)
    broken = {"cut.parquet": ROWS.to_parquet()[:-9], "_old/cut.parquet.bak": b"PAR1\x15", "rows.avro": b"Obj\x01"}
    harmless = {
        "_SUCCESS": b"",
        ".own.csv.crc": b"crc\0\0\0\2\0\xfe\x81\x8d",
        "._own.csv": b"\0\5\x16\7\x81\x8d",
        "~$book.xlsx": b"\3ann",
        "README.md": "# Exports\n\nAsk Ann.\n",
        "job.toml": 'a = "x, y"\nb = [1, 2, 3]\n[c]\nd = 1\ne = 2\n',
        "logo.png": b"\x89PNG\r\n\x1a\n\0\0\0\x81\x8d",
    }
    folder_of(tmp_path, tables | broken | harmless)
    (tmp_path / "gone.csv").symlink_to(tmp_path / "nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.csv")

    def whole(names):
        return {str(tmp_path / name) for name in names}

    found = scanned_tables(tmp_path)
    assert set(found.tables) == whole(tables)
    assert found.unreadable == whole(broken)
    assert set(found.skipped) == whole([*broken, *harmless, "gone.csv", "loop", "pipe.csv"])
    assert [set(group.tables) for group in found.together.values()] == [whole(tables)]


def test_a_scan_of_nothing_is_incomplete(tmp_path):
    for path in tmp_path, tmp_path / "absent.csv":
        assert scanned_tables(path).unreadable == {str(path)}


def test_a_folder_names_what_is_not_among_its_tables(tmp_path):
    others = {"_export.csv": CSV, "_old/a.csv": CSV, "notes.txt": "By Ann, on Monday.", "ice/data/a.csv": CSV}
    others["ice/metadata/v1.metadata.json"] = "{}"
    found = suspect_tables(folder_of(tmp_path, {"rows.csv": CSV, **others}))
    assert read_sample(found.tables[ONLY_TABLE]).rows == len(ROWS)
    assert set(found.skipped) == {*others, "ice"}
    assert found.unreadable == {"ice"}
    with pytest.raises(InputError, match="Iceberg"):
        read_table(tmp_path)


def test_a_part_that_breaks_late_is_noted_or_else_raised(tmp_path):
    late_break = pd.concat([ROWS] * 3).to_csv(index=False) + '1,2,"never closed\n'
    folder_of(tmp_path, {"part-0.csv": late_break, "part-1.csv": CSV})
    skipped = {}
    assert hashes(read_sample(tmp_path, skipped=skipped).cells) == hashes(read_sample(ROWS).cells)
    assert list(skipped) == ["part-0.csv"]
    with pytest.raises(InputError, match="never closes"):
        read_sample(tmp_path)
    (tmp_path / "part-1.csv").unlink()
    with pytest.raises(InputError, match="never closes"):
        read_sample(tmp_path, skipped={})


def test_a_workbook_names_its_notes_and_its_bad_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        ROWS.to_excel(book, sheet_name="rows", index=False)
        pd.concat([ROWS, ROWS], axis=1).to_excel(book, sheet_name="twice", index=False)
        pd.DataFrame({"note": ["By Ann"]}).to_excel(book, sheet_name="about", index=False)
    found = suspect_tables(path)
    assert content(read_table(found.tables[ONLY_TABLE])) == content(ROWS)
    assert (set(found.skipped), found.unreadable) == ({"twice", "about"}, {"twice"})
    with pytest.raises(InputError, match="duplicate column"):
        read_table(path)


def test_notes_do_not_stand_in_for_a_sheet_that_cannot_be_read(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"line": CSV.splitlines()}).to_excel(book, sheet_name="pasted", index=False, header=False)
        pd.DataFrame({"note": ["By Ann"]}).to_excel(book, sheet_name="about", index=False)
    assert suspect_tables(path).unreadable == {"pasted"}
    with pytest.raises(InputError, match="single cell"):
        read_table(path)


def test_a_dump_that_is_cut_off_keeps_the_tables_before_the_cut(tmp_path):
    (path := tmp_path / "a.sql").write_text("INSERT INTO a (x) VALUES (1), (2);\nINSERT INTO b (y) VALUES ('cu")
    found = suspect_tables(path)
    assert content(read_table(found.tables[ONLY_TABLE])) == {"x": [1, 2]}
    assert found.unreadable == {"the end of the dump"}


def test_sqlite_runs_no_view_and_no_generated_column(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as database:
        database.executescript(
            """create table t (a, kept as (a || '!') stored);
            insert into t values ('x'), (cast(x'ff' as text));
            alter table t add fails as (json(a));
            create view v as select 1 as rowid, 'word' as b;
            create virtual table words using fts5(b, content=v);
            pragma writable_schema = on;
            insert into sqlite_master values ('table', 'e', 'e', 0, 'CREATE VIRTUAL TABLE e USING absent(x)');"""
        )
    found = suspect_tables(path)
    assert found.skipped == {"t.fails": GENERATED, "v": VIEW}
    assert read_table(found.tables["t"]).to_dict("list") == {"a": ["x", "\ufffd"], "kept": ["x!", "\ufffd!"]}
    for name, cause in ("e", "no such module"), ("words", "auth|prohibited"):
        with pytest.raises(InputError, match=cause):
            read_table(found.tables[name])


def test_duckdb_runs_no_generated_column(tmp_path):
    with duckdb.connect(path := tmp_path / "a.duckdb") as database:
        database.execute("""create table "t.'1" (a text, b int default 2, fails as (a::int), "c d" int)""")
        database.execute("""insert into "t.'1" values ('1', 2, 3); create view v as select 1""")
    found = suspect_tables(path)
    assert found.skipped == {"t.'1.fails": GENERATED, "v": VIEW}
    assert read_table(path).to_dict("list") == {"a": ["1"], "b": [2], "c d": [3]}


def live_sqlite(path):
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("pragma journal_mode = wal; create table t (a); insert into t values (1)")
    database.executescript("pragma wal_checkpoint(truncate); insert into t values (2)")
    return database


def live_duckdb(path):
    database = duckdb.connect(path)
    database.execute("create table t (a int); insert into t values (1); checkpoint; insert into t values (2)")
    return database


@pytest.mark.parametrize(("start", "log"), [(live_sqlite, "app.db-wal"), (live_duckdb, "app.db.wal")])
def test_a_write_ahead_log_is_read_and_hashed_and_nothing_is_left_beside_it(start, log, tmp_path):
    def rows_in(folder):
        before = snapshot(folder)
        rows = read_table(folder / "app.db")["a"].tolist()
        assert snapshot(folder) == before
        return rows

    (live := tmp_path / "live").mkdir()
    (copy := tmp_path / "copy").mkdir()
    with closing(start(live / "app.db")):
        assert rows_in(live) == [1, 2]
        assert list(source_files(live / "app.db")) == list(source_files(live)) == ["app.db", log]
        assert log not in suspect_tables(live).skipped
        (tmp_path / "link").symlink_to(live / "app.db")
        assert file_digest(tmp_path / "link") == (digest := file_digest(live / "app.db"))
        for name, file in source_files(live).items():
            shutil.copyfile(file, copy / name)
    assert rows_in(live) == rows_in(copy) == [1, 2]
    assert file_digest(copy / "app.db") == digest

    (copy / log).write_bytes(b"")
    assert rows_in(copy) == [1]
    assert file_digest(copy / "app.db") == hashlib.sha256((copy / "app.db").read_bytes()).hexdigest() != digest


def test_a_folder_depends_on_its_tables_and_its_delta_log(tmp_path):
    log = f"lake/_delta_log/{0:020}.json"
    actions = [{"metaData": {"schemaString": "{}"}}, {"add": {"path": "live.parquet"}}]
    files = {log: "\n".join(map(json.dumps, actions)), "lake/live.parquet": ROWS.to_parquet(), "other.csv": "x,y\n1,2"}
    folder_of(tmp_path, {**files, "lake/removed.parquet": ROWS.to_parquet(), ".env": "A=1", "owner.key": "secret"})
    assert source_files(tmp_path) == {name: tmp_path / name for name in files}
    lines = [f"{hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()}  {name}\n" for name in files]
    assert file_digest(tmp_path) == hashlib.sha256("".join(lines).encode()).hexdigest()
    assert set(suspect_tables(tmp_path).skipped) == {"lake/removed.parquet", ".env", "owner.key"}


def test_tables_with_the_same_columns_are_also_one_table(tmp_path):
    parts = {"a": ROWS[:20], "b": ROWS[20:].iloc[:, ::-1].rename(columns=str.upper), "c": ROWS[["age"]]}
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        for name, rows in parts.items():
            rows.to_sql(name, database, index=False)
        (tmp_path / "a.sql").write_text("\n".join(database.iterdump()))
    for source in parts, tmp_path / "a.db", tmp_path / "a.sql":
        found = suspect_tables(source)
        [together] = found.together.values()
        assert (list(found.tables), list(together.tables)) == (["a", "b", "c"], ["a", "b"])
        assert hashes(read_sample(together).cells) == hashes(read_sample(ROWS).cells)
    assert len(tables_in(tmp_path / "a.db")) == 3


@pytest.mark.parametrize("spelled", [json.dumps, dict])
def test_a_column_of_json_objects_is_also_read_as_columns(spelled, monkeypatch):
    monkeypatch.setattr(sampling, "PART_CELLS", 50)
    records, expected = ROWS.to_dict("records"), read_sample(ROWS).cells
    whole = read_sample(pd.DataFrame({"id": range(60), "data": [spelled(row) for row in records]}))
    assert hashes(whole.others["the JSON fields of data"]) == hashes(expected)
    assert whole.others["the JSON fields of data"].row_numbers.equal(expected.row_numbers)
    nested = read_sample(pd.DataFrame({"event": [spelled({"op": "c", "after": row}) for row in records]}))
    assert hashes(nested.others["the JSON fields of event.after"]) == hashes(expected)
    split = ROWS[["age"]].assign(rest=[spelled(row) for row in ROWS.drop(columns="age").to_dict("records")])
    assert hashes(read_sample(split).others["JSON fields as columns"]) == hashes(expected)
    assert not read_sample(split, without=["rest"]).others
