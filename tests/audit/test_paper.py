import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from benchmarks import baselines, paper, paper_data
from benchmarks.paper_schemes import schemes
from rintaw_sampler import Key

from .helpers import goods

NUMERIC = ["size", "price", "age"]
OTHER_KEYS = [Key(bytes([i]) * 32) for i in range(100)]


def archive(name, content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as files:
        files.writestr("about.names", "Not the table.")
        files.writestr(paper_data.ARCHIVES[name][1], content)
    return packed.getvalue()


def workbook():
    rows = [[None, "X1", "Y"], ["ID", "LIMIT_BAL", "default payment next month"], [1, 500, 0]]
    pd.DataFrame(rows).to_excel(book := io.BytesIO(), header=False, index=False, sheet_name="Data")
    return book.getvalue()


def test_archives_are_parsed_into_the_papers_columns():
    def first_row(name, content):
        [row] = paper_data.parse(name, archive(name, content)).to_dict("records")
        return row

    adult = first_row("adult", "30, ?, 1000, Masters, 14, Single, Sales, Wife, Other, Female, 0, 0, 40, Peru, >50K\n\n")
    assert (adult["workclass"], adult["hours-per-week"], adult["income"]) == ("?", 40, ">50K")
    assert first_row("magic", "1,2,3,4,5,6,7,8,9,10.5,g\n")["fDist"] == 10.5
    assert first_row("default", workbook()) == {"LIMIT_BAL": 500, "default payment next month": 0}
    assert first_row("shoppers", "Month,Revenue\r\nFeb,TRUE\r\n") == {"Month": "Feb", "Revenue": True}
    assert first_row("beijing", "No,year,pm2.5\r\n1,2010,NA\r\n") == {
        "year": 2010,
        "pm2.5": pytest.approx(np.nan, nan_ok=True),
    }
    news = "url, data_channel_is_a, data_channel_is_b, weekday_is_a, weekday_is_b, is_weekend, shares\n"
    news += "x, 0.0, 1.0, 1.0, 0.0, 0.0, 7"
    assert first_row("news", news) == {"shares": 7, "data_channel": 1, "weekday": 0}


def test_a_download_is_kept_and_a_bad_one_is_not(tmp_path, monkeypatch):
    replies = [archive("magic", "1,2,3,4,5,6,7,8,9,10,g\n"), b"<html>Busy</html>"]
    monkeypatch.setattr(paper_data, "urlopen", lambda address, timeout: io.BytesIO(replies.pop()))
    with pytest.raises(SystemExit, match=r"Cannot get magic .* --data"):
        paper_data.download("magic", tmp_path)
    for _ in range(2):
        paper_data.download("magic", tmp_path)
    assert pd.read_parquet(tmp_path / "real" / "magic.parquet").shape == (1, 11)


def test_wgtd_makes_every_fraction_green_and_keeps_whole_parts(key):
    random = np.random.default_rng(0)
    table = goods(1000, random).assign(age=lambda t: t["age"] - 450)
    marked = baselines.wgtd_mark(table, NUMERIC, key, random)
    assert baselines.wgtd_z(marked, NUMERIC, key) == pytest.approx(3000**0.5)
    assert np.floor(marked[NUMERIC]).equals(np.floor(table[NUMERIC]))
    assert 0.45 < (marked["age"] == table["age"]).mean() < 0.55
    assert (marked["age"] - table["age"]).abs().max() < 0.2
    assert np.std([baselines.wgtd_z(table, ["age"], other) for other in OTHER_KEYS]) < 2


@pytest.mark.parametrize(("rows", "z"), [(500, 7.071), (1000, 10)])
def test_tabularmark_scores_as_in_the_paper_and_only_with_its_key(key, rows, z):
    random = np.random.default_rng(0)
    table = goods(1000, random)
    marked = baselines.tabularmark_mark(table, "age", key, random)
    assert baselines.tabularmark_z(marked.head(rows), table, "age", key) == pytest.approx(z, abs=1e-3)
    assert (marked != table).sum().sum() == 100
    assert (marked["age"] - table["age"]).abs().max() <= 25
    assert abs(np.mean([baselines.tabularmark_z(marked, table, "age", other) for other in OTHER_KEYS])) < 0.4
    assert abs(baselines.tabularmark_z(goods(1000, random), table, "age", key)) < 3


def test_the_rate_at_one_percent_lets_one_unmarked_table_in_a_hundred_pass():
    unmarked = np.arange(100.0)
    assert paper.roc(np.array([98.0, 98.5]), unmarked) == (pytest.approx(0.9875), 0.5)
    assert paper.roc(np.full(5, 99.0), unmarked[50:])[1] == 0


@pytest.fixture
def data(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(50, 10, (6000, 10)), columns=paper_data.HEADERS["magic"].split()[:10])
    (tmp_path / "real").mkdir()
    table.assign(**{"class": np.where(table["fSize"] > 50, "g", "h")}).to_parquet(tmp_path / "real" / "magic.parquet")
    return tmp_path


def test_the_papers_statistic_is_half_the_root_of_the_rows(data, key):
    random = np.random.default_rng(0)
    task = paper_data.load("magic", data, random)
    assert task.generated.merge(pd.concat([task.train, task.test])).empty
    scheme, candidates = schemes(task)["Paper"], task.generated.head(3200)
    ours, *others = scheme.reader(candidates, [key, *OTHER_KEYS])(scheme.mark(candidates, key, random)).z
    assert ours == pytest.approx(20, abs=3)
    assert np.std(others) == pytest.approx(1, abs=0.25)


@pytest.mark.sdv
def test_one_command_prints_the_tables_and_draws_the_figure(data, capsys):
    sizes = ["--trials", "1", "--repeats", "1", "--keys", "1", "--rows", "1000"]
    paper.main(["--data", str(data), "--tables", "magic", *sizes, "--figure", str(data / "figure.png")])
    output = capsys.readouterr().out
    assert "| magic | TabularMark | 7.1 (7.1) | 1.00/1.00 | 10.0 (10.0) | 1.00/1.00 |" in output
    assert output.count("| magic | Layered |") == 4
    assert (data / "figure.png").read_bytes().startswith(b"\x89PNG")
