"""The mark survives the forms in which leaked tables turn up, and a likely misreading is named."""

import datetime as dt

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from benchmarks.files import marked_rows
from benchmarks.files_leaks import CONTAINERS, DATES, TEXT, awkward_table
from rintaw_sampler import detect, select
from rintaw_sampler.detection.dates import meanings
from rintaw_sampler.detection.variants import variants
from rintaw_sampler.files import read_table, sources
from rintaw_sampler.format.keyed import keyed
from rintaw_sampler.tables.sample import read_sample

from .cells import canonical, content

CASES = {**TEXT, **CONTAINERS, **DATES}
JAN_31 = 1_706_659_200


@pytest.fixture(scope="module")
def marked(key):
    rows = marked_rows(awkward_table(2000), key)
    return rows, detect(rows, key).z


@pytest.mark.parametrize("case", CASES)
def test_the_evidence_is_kept(case, marked, key, tmp_path):
    rows, z = marked
    found = detect(CASES[case](rows, tmp_path), key)
    assert found.rows == len(rows)
    assert found.z >= 0.98 * z or (case == "a zone added, then UTC" and found.detected)


@pytest.mark.parametrize("case", [name for name in CASES if any(w in name for w in ("R's", "text", "Spark", "SQL"))])
def test_other_programs_text_gives_the_cells(case, tmp_path):
    rows = awkward_table(300).drop(columns="took")
    assert content(read_table(CASES[case](rows, tmp_path))) == content(rows)


@pytest.mark.parametrize(
    ("code_page", "labels"),
    [
        ("cp1252", ["España", "£5", "Tromsø"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
        ("cp1251", ["Москва", "Казань", "Омск"]),
        ("cp932", ["東京", "大阪", "札幌"]),
        ("gbk", ["北京", "上海", "广州"]),
    ],
)
def test_code_pages_even_after_a_long_start_in_ascii(code_page, labels, tmp_path):
    rows = pd.DataFrame({"n": range(30_300), "city": ["plain"] * 30_000 + labels * 100})
    rows.to_csv(tmp_path / "a.csv", index=False, encoding=code_page)
    assert read_table(tmp_path / "a.csv")["city"].tolist() == rows["city"].tolist()


@pytest.mark.parametrize(
    ("spelling", "seconds"),
    [
        ("31JAN2024", JAN_31),
        ("31jan24", JAN_31),
        ("31JAN2024:01:00:00.5", JAN_31 + 3600.5),
        ("31DEC9999", 253_402_214_400),
        ("2024m1", JAN_31 - 30 * 86_400),
        ("2024-01-31-01.00.00.000000", JAN_31 + 3600),
        ("20240131T010000Z", JAN_31 + 3600),
        ("Jan 31 2024  1:00:00:000AM", JAN_31 + 3600),
        ("/Date(1706659200000)/", JAN_31),
        ("2024-01-31T01:00:00+01:00[Europe/Berlin]", JAN_31 + 3600),
        ("2024-01-31 01:00:00-05", JAN_31 + 3600),
        ("INTERVAL '1 02:00:00' DAY TO SECOND", 93_600),
        ("1h30m0s", 5400),
    ],
)
def test_a_spelling_is_another_way_to_read_a_table_and_keeps_its_canonical_value(spelling, seconds):
    sample = read_sample(pd.DataFrame({"a": [spelling]}))
    assert sample.others["mended"].levels[0] == seconds
    assert canonical([spelling]) != [seconds]


@pytest.mark.parametrize("labels", [["01JAN2024", "02FEB2024", "03MAR2024"], ["ZÃ¼rich", "KÃ¶ln", r"a\\b"]])
def test_rows_that_were_marked_in_a_doubtful_spelling_are_still_found(labels, key, tmp_path):
    random = np.random.default_rng(0)
    rows = marked_rows(pd.DataFrame({"label": random.choice(labels, 2000), "x": random.normal(size=2000)}), key)
    rows.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    assert detect(tmp_path / "a.tsv", key).z == detect(rows, key).z > 10


def test_the_fractions_of_alpha_add_up_to_at_most_one(marked, key, tmp_path):
    sample = read_sample(TEXT["Excel's plain CSV"](marked[0].assign(day=np.arange(1000) * 3 + 20_500), tmp_path))
    tried = list(variants(keyed(sample.cells, key), None, [keyed(cells, key) for cells in sample.others.values()], 1.0))
    assert sample.others
    assert len(tried) > 6
    assert sum(variant.share for variant in tried) <= 1 + 1e-9


def test_another_way_that_first_shows_late_covers_every_row(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 100)
    clean = pd.DataFrame({"n": range(300), "city": ["Bern"] * 250 + ["Zürich"] * 50})
    clean.replace("Zürich", "ZÃ¼rich").to_csv(tmp_path / "a.csv", index=False)
    assert read_sample(tmp_path / "a.csv").others["mended"].row_hashes.equal(read_sample(clean).cells.row_hashes)


def test_labels_periods_far_dates_and_long_durations_in_statistics_files(tmp_path):
    months = pd.to_datetime(["2020-04-01", None, "1950-01-01"])
    rows = pd.DataFrame({"m": months, "q": months, "label": pd.Categorical(["b", "a", "b"])})
    rows.to_stata(tmp_path / "a.dta", convert_dates={"m": "tm", "q": "tq"}, write_index=False)
    assert content(read_table(tmp_path / "a.dta")) == content(rows)
    rows = pd.DataFrame({"until": [dt.date(9999, 12, 31), dt.date(1600, 1, 1)], "took": [5.0, 100_000.0]})
    pyreadstat.write_sav(rows, tmp_path / "a.sav", variable_format={"took": "TIME8"})
    assert content(read_table(tmp_path / "a.sav")) == content(rows)


def test_numbers_that_may_be_dates():
    def read(name, *numbers):
        return {program: found.tolist() for program, found in meanings(name, np.array(numbers, float)).items()}

    assert read("sold", 45322.5) == {"spreadsheet": [JAN_31 + 43_200]}
    assert read("until", 45322, 2_958_465)["spreadsheet"] == [JAN_31, 253_402_214_400]
    assert read("born", 18264, 45322)["spreadsheet"] == canonical(["1950-01-01", "2024-01-31"])
    assert read("x", 19753)["Unix"] == read("x", 20240131)["Unix"] == read("x", 23406)["SAS, Stata"] == [JAN_31]
    assert read("x", *canonical(["01/02/2024"])) == {"day for month": canonical(["2024-02-01"])}
    for settled in [18264, 45322], [JAN_31], range(9), [np.inf], []:
        assert not read("salary", *settled)


@pytest.mark.parametrize("names", [np.arange(400, 440, 2), np.linspace(1100, 2500, 7).round(1), np.geomspace(9, 1, 12)])
@pytest.mark.parametrize("scale", [1, 3000])
def test_a_header_of_wavelengths(names, scale, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((200, len(names))) * scale, columns=names).round(3)
    for table in rows, rows.assign(sample="a"):
        table.to_csv(tmp_path / "a.csv", index=False)
        assert content(read_table(tmp_path / "a.csv")) == content(table)
        table.to_csv(tmp_path / "a.csv", index=False, header=False)
        assert len(read_table(tmp_path / "a.csv")) == len(table)


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("one column", lambda rows: rows.to_csv(sep="~", index=False)),
        ("letters were lost", lambda rows: rows.assign(city="Z?rich").to_csv(index=False)),
        ("####", lambda rows: rows.assign(total="########").to_csv(index=False)),
        ("lists or records", lambda rows: "".join(f'{{"row": {{"a": {a}}}}}\n' for a in rows["a"])),
    ],
)
def test_a_likely_misreading_is_named(cause, spoil, key, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=list("abc"))
    (tmp_path / "a").write_text(spoil(rows))
    assert cause in str(detect(tmp_path / "a", key))
    assert "misread" not in str(detect(rows.assign(city="Zürich"), key))


def test_a_few_accents_are_not_taken_for_another_alphabet(key, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"città": random.choice(["Forlì", "Cefalù", "Roma"], 1000), "n": random.random(1000).round(2)})
    rows = select(table.assign(m=random.integers(9, size=1000)), key, seed=0)
    rows.to_csv(tmp_path / "a.csv", index=False, encoding="cp1252")
    assert detect(tmp_path / "a.csv", key).z == pytest.approx(detect(rows, key).z)
