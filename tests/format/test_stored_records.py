"""Records, commitments, bundles and samplers that commit 8121465 wrote, from made-up data. Never rewrite them.

Each folder of records_v1/ has the commitment that was lodged, and a bundle, which holds the record, its statement and
an edited leak. A file `released*.csv` is what `released_rows` gave then. The key is derived with the folder's name.
"""

import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest

from rintaw_sampler import Key, Layered, WatermarkedSampler, commit, detect, locate, released_rows, verify
from rintaw_sampler.record.folder import Record

from .test_saved_samplers import model

FOLDER = Path(__file__).parent
RECORDS = FOLDER / "records_v1"
SAMPLERS = FOLDER / "samplers_v2"
KEY = Key.load(FOLDER / "v1/public-test.key")
RECIPIENTS = {"rows": "Zoë Ltd", "sequences": "Acme", "related": "Acme", "survey": "Acme"}


def record_of(name):
    return RECORDS / name / "bundle" / "record"


def leak_of(name):
    [leak] = (RECORDS / name / "bundle" / "suspect").iterdir()
    return leak


def lodged(name):
    return (RECORDS / name / "lodged.txt").read_text().strip()


def recipients(result):
    return [match.recipient for match in result.recipients]


@pytest.mark.parametrize("name", RECIPIENTS)
def test_the_edited_leak_is_found_and_traced(name):
    result = detect(leak_of(name), KEY.derive(name), record=record_of(name))
    assert result.p_value < 1e-15
    assert recipients(result) == [RECIPIENTS[name]]


@pytest.mark.parametrize("name", RECIPIENTS)
def test_the_bundle_verifies(name):
    result = verify(RECORDS / name / "bundle", lodged(name), table=leak_of(name))
    assert result, str(result)
    assert recipients(result.detection) == [RECIPIENTS[name]]


@pytest.mark.parametrize("name", RECIPIENTS)
def test_an_unchanged_record_gives_the_same_commitment(name, tmp_path):
    assert commit(KEY.derive(name), shutil.copytree(record_of(name), tmp_path / "record")) == lodged(name)


@pytest.mark.parametrize(("name", "table"), [("rows", ""), ("sequences", ""), ("related", "orders")])
def test_the_released_rows_keep_their_cells_and_their_order(name, table, tmp_path):
    released_rows(record_of(name), table).to_csv(tmp_path / "now.csv")
    stored = RECORDS / name / (f"released-{table}.csv" if table else "released.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv"), pd.read_csv(stored))


def test_the_surveys_record_opens_whole():
    assert sum(part.rows for part in Record(record_of("survey")).parts) == 8000
    assert len(released_rows(record_of("survey"))) == 4000


def test_locate_names_the_leaked_rows_and_not_the_foreign_ones():
    located = locate(leak_of("rows"), KEY.derive("rows"), RECORDS / "rows" / "record")
    named = located[located["ours"]]
    assert len(named) >= 290
    assert named.index.max() < 300  # The last hundred rows are foreign.
    assert set(named["recipient"]) == {"Zoë Ltd"}
    then = pd.read_csv(RECORDS / "rows" / "released.csv").iloc[named["released_row"]]
    assert then["credit_score"].tolist() == pd.read_csv(leak_of("rows"))["credit_score"][named.index].tolist()


@pytest.mark.parametrize("name", ["sequences", "related"])
def test_locate_names_the_rows_of_leaked_entities(name):
    located = locate(leak_of(name), KEY.derive(name), record_of(name))
    assert located["ours"].mean() > 0.9
    assert set(located.loc[located["ours"], "recipient"]) == {"Acme"}


def test_a_saved_sampler_goes_on_with_its_record(tmp_path):
    """It had given 200 rows. The file names its record by an absolute path, which is pointed at a copy here."""
    record = shutil.copytree(SAMPLERS / "march.record", tmp_path / "record")
    before = released_rows(record)
    sampler = pickle.loads((SAMPLERS / "with-record.pkl").read_bytes())
    state = sampler.__getstate__()
    assert Path(state["settings"]["record"]).name == "march.record"
    state["settings"]["record"] = str(record)
    sampler.__setstate__(state)

    rows = sampler.set_key(KEY).sample(300)
    after = released_rows(record)
    pd.testing.assert_frame_equal(after[:200], before)
    assert sorted(after["a"][200:]) == sorted(rows["a"])
    assert sorted((part.facts.version, part.facts.call_rows) for part in Record(record).parts) == [(2, 200), (3, 300)]
    for leak in (before.add_prefix("new "), rows * 1000):
        assert recipients(detect(leak, KEY, record=record)) == ["Acme"]


def test_a_saved_sampler_that_has_given_rows_keeps_its_settings_and_its_place_in_the_seed():
    sampler = WatermarkedSampler.load(SAMPLERS / "used.pkl", KEY)
    state = sampler.__getstate__()
    assert state["settings"]["ignore"] == ("f",)
    unused = WatermarkedSampler(model, KEY, seed=1, method=Layered(candidates=3), batch_size=500)
    first, second = unused.sample(1000), unused.sample(1000)
    rows = sampler.sample(1000)
    assert rows.merge(first).empty
    assert len(rows.merge(second)) > 200  # a third of the same candidates
    assert recipients(detect(rows.drop(columns="f"), KEY, recipients=["Acme", "Birch"])) == ["Acme"]


def test_a_bundle_in_format_2_verifies_with_its_report_made_again():
    """It is in records_v2/, and was written when format 2 began. Never rewrite it either."""
    folder = FOLDER / "records_v2" / "rows"
    result = verify(folder / "bundle", (folder / "lodged.txt").read_text())
    assert result, str(result)
    assert recipients(result.detection) == ["Zoë Ltd"]
    rows = released_rows(folder / "bundle" / "record")
    assert (len(rows), rows["age"].dtype.name, rows["plan"].dtype.name) == (300, "Int64", "category")
