"""The mark survives the ways in which tables are retyped and saved."""

import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.files import AS_SAVED, ROUND_TRIPS, SPREADSHEET, marked_rows
from rintaw_sampler import detect, select
from rintaw_sampler.cli.main import main
from rintaw_sampler.files import read_table, write_batches

from .cells import content


@pytest.fixture(scope="module")
def candidates():
    random, n = np.random.default_rng(0), 2000
    return pd.DataFrame(
        {
            "net_amount": (3000 * random.normal(size=n)).round(4),
            "visits": random.integers(0, 50_000, n),
            "children": np.where(random.random(n) < 0.2, np.nan, random.integers(0, 6, n)),
            "member": random.random(n) < 0.5,
            "joined": pd.to_datetime(random.integers(10_000, 20_000, n), unit="D"),
            "last_seen": pd.to_datetime(random.integers(1.6e9, 1.7e9, n), unit="s"),
            "zip": [f"{code:05}" for code in random.integers(0, 3000, n)],
            "region": random.choice(["NA", "None", "nan", "Zürich", "Acme, Inc.", 'the "West"', "two\nlines"], n),
        }
    )


@pytest.fixture(scope="module")
def marked(candidates, key):
    rows = marked_rows(candidates, key)
    z = detect(rows, key).z
    assert z > 8
    return rows, z


@pytest.mark.parametrize("case", ROUND_TRIPS)
def test_round_trips(case, marked, key, tmp_path):
    rows, z = marked
    assert detect(ROUND_TRIPS[case](rows, tmp_path), key).z == pytest.approx(z, rel=0.02)


@pytest.mark.parametrize("case", [*AS_SAVED, *(pytest.param(case, marks=pytest.mark.slow) for case in SPREADSHEET)])
def test_files_as_people_save_them(case, marked, key, tmp_path):
    if case in SPREADSHEET and not shutil.which("soffice"):
        pytest.skip("needs LibreOffice")
    rows, z = marked
    found = detect({**AS_SAVED, **SPREADSHEET}[case](rows, tmp_path), key)
    assert (found.rows, found.columns) == rows.shape
    assert found.z == pytest.approx(z, rel=0.1)


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "jsonl", "json"])
@pytest.mark.parametrize("case", ["semicolons, decimal commas", "thousands commas", "Excel", "JSON Lines"])
def test_rows_selected_from_a_file_are_detected_from_the_output(case, suffix, candidates, key, tmp_path):
    kept = select(AS_SAVED[case](candidates, tmp_path), key, seed=0)
    output = tmp_path / f"kept.{suffix}"
    assert write_batches(output, [kept]) == 1000
    assert content(read_table(output)) == content(candidates.loc[kept.index])
    assert detect(output, key)


@pytest.mark.parametrize(
    "spell",
    [
        lambda days: days.dt.strftime("%d/%m/%Y"),
        lambda days: days.dt.strftime("%m/%d/%Y"),
        lambda days: (days - pd.Timestamp("1899-12-30")).dt.days,
    ],
    ids=["day first", "month first", "serial numbers"],
)
def test_dates_in_doubt_are_found_whether_the_generator_or_the_file_spelled_them(spell, key, tmp_path):
    random = np.random.default_rng(0)
    month, day = random.integers(1, 13, (2, 2000))
    days = pd.to_datetime({"year": random.integers(2000, 2020, 2000), "month": month, "day": day})
    for dates in days, spell(days):
        rows = marked_rows(pd.DataFrame({"date": dates, "level": random.normal(size=2000)}), key)
        rows.assign(date=spell(rows["date"]) if dates is days else rows["date"]).to_csv(tmp_path / "a.csv")
        assert detect(rows, key)
        assert detect(tmp_path / "a.csv", key).z == pytest.approx(detect(rows, key).z, rel=0.02)


def test_the_select_command_writes_lines_as_they_were_given(candidates, key, tmp_path):
    given = candidates.assign(price=(candidates["visits"] / 10).map("{:.2f}".format)).replace("two\nlines", "N/A")
    given.to_csv(tmp_path / "in.csv", index=False)
    key.save(tmp_path / "key")
    assert main(["select", f"{tmp_path}/in.csv", "--key", f"{tmp_path}/key", "--output", f"{tmp_path}/out.csv"]) == 0
    written = (tmp_path / "out.csv").read_bytes().splitlines()
    assert len(written) == 1001
    assert set(written) < set((tmp_path / "in.csv").read_bytes().splitlines())
    assert main(["detect", f"{tmp_path}/out.csv", "--key", f"{tmp_path}/key"]) == 0
