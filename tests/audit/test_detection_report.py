import gzip
import hashlib
import io
import os
import sys
import threading

import numpy as np
import pytest

from rintaw_sampler import InputError, detect, select
from rintaw_sampler.audit import detection_report, report_detection
from rintaw_sampler.audit.pages import one_in
from rintaw_sampler.cli.main import main

from .helpers import HOSTILE, Page, goods


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(detection_report, "DECOYS", 3)


@pytest.fixture(scope="module")
def plain():
    return goods(1200, np.random.default_rng(0)).rename(columns={"colour": HOSTILE, "age": "age\u202e"})


@pytest.fixture(scope="module")
def content(plain, key):
    return select(plain, key, seed=0).to_csv(index=False).encode()


@pytest.fixture
def leak(content, tmp_path):
    (tmp_path / "leak.csv").write_bytes(content)
    return tmp_path / "leak.csv"


def standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


def test_the_page_says_what_was_tested_and_keeps_text_as_text(leak, content, key, tmp_path):
    path = leak.rename("it's &lt; $b$.csv")
    result = report_detection(path, key, "report.html")
    assert result == detect(path, key)
    page = Page(tmp_path / "report.html")
    page.assert_inert(key)
    facts = ("was found", "600 rows and 5 columns", hashlib.sha256(content).hexdigest(), "mark for 0 of 3")
    for words in (*facts, path.name, HOSTILE, "age\\u202e", f"{result.p_value:.3g}", "1 in 10,000"):
        assert words in page.text
    assert len(page.pictures) == 2


@pytest.mark.parametrize(("rows", "words"), [(1200, "was not found. The table has enough"), (5, "too few distinct")])
def test_an_unmarked_table_in_memory_is_not_accused(plain, leak, content, key, tmp_path, rows, words):
    assert not report_detection(plain.head(rows), key, "report.html", reference=leak, alpha=1e-3)
    text = Page(tmp_path / "report.html").text
    assert "watermark was found" not in text
    for expected in (words, "no hash", hashlib.sha256(content).hexdigest(), "1 in 1,000 times"):
        assert expected in text


def test_the_page_names_the_recipient_the_method_and_the_version(plain, key, tmp_path):
    copy = select(plain, key, recipient=HOSTILE, seed=0)
    result = report_detection(copy, key, "report.html", recipients=iter(["acme", HOSTILE]))
    assert [match.recipient for match in result.recipients] == [HOSTILE]
    page = Page(tmp_path / "report.html")
    page.assert_inert(key)
    assert f"mark of this recipient: {HOSTILE}" in page.text
    assert "The Layered method, format version 3." in page.text
    assert "acme" not in page.text
    report_detection(copy, key, "report.html", recipients=["acme"])
    assert "None of the recipients" in Page(tmp_path / "report.html").text


def test_standard_input_is_hashed_as_it_arrived(content, key, tmp_path, monkeypatch):
    standard_input(monkeypatch, packed := gzip.compress(content))
    key.save("my.key")
    assert main(["detect", "-", "--key", "my.key", "--report", "report.html"]) == 0
    assert f"standard inputSHA-256 {hashlib.sha256(packed).hexdigest()}" in Page(tmp_path / "report.html").text


def test_an_error_names_standard_input_and_leaves_nothing(key, tmp_path, monkeypatch):
    standard_input(monkeypatch, b"")
    with pytest.raises(InputError, match="Cannot read standard input: it is empty"):
        report_detection("-", key, "report.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once(content, key, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert report_detection(pipe, key, "report.html").rows == 600


def test_a_folder_may_hold_its_own_report(leak, key, tmp_path):
    assert report_detection(tmp_path, key, "report.html")
    assert "This is a folder" in Page(tmp_path / "report.html").text


def test_a_file_that_changes_gets_no_report(leak, key, monkeypatch):
    def meddling(table, *args, **options):
        leak.write_bytes(leak.read_bytes() + b"1,2,3,4,red\n")
        return detect(table, *args, **options)

    monkeypatch.setattr(detection_report, "detect", meddling)
    with pytest.raises(InputError, match="changed while it was tested"):
        report_detection(leak, key, "report.html")


@pytest.mark.parametrize("name", ["leak.csv", "link.html", "key.html", "folder.html", "none/report.html", "-"])
def test_nothing_but_a_report_is_overwritten_and_the_table_is_not_read_first(leak, key, tmp_path, name):
    key.save("key.html")
    os.symlink(leak, "link.html")
    os.mkdir("folder.html")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    with pytest.raises(InputError, match="Cannot write"):
        report_detection("missing.csv", key, name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_an_earlier_report_is_replaced_only_by_a_whole_one(leak, plain, key, tmp_path):
    report_detection(leak, key, path := tmp_path / "report.html")
    with pytest.raises(InputError, match="missing"):
        report_detection("missing.csv", key, path)
    assert "was found" in Page(path).text
    report_detection(plain, key, path, alpha=1e-40)
    assert "watermark was found" not in Page(path).text


def test_a_chance_in_words_is_never_smaller_than_the_chance():
    assert [one_in(p) for p in (1e-4, 0.05, 0.3, 3e-7, 1e-200)] == [
        *("1 in 10,000", "5 in 100", "30 in 100", "1 in 3,300,000", "1 in a trillion")
    ]
    for chance in 10 ** np.random.default_rng(0).uniform(-11.9, 0, 500):
        some, of = (int(part.replace(",", "")) for part in one_in(chance).split(" in "))
        assert chance * (1 - 1e-4) <= some / of < 2 * chance
