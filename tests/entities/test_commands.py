import json

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler.audit import audit
from rintaw_sampler.audit.entity_statistics import LAG_ONE, SIZES, squared_ratios
from rintaw_sampler.cli.main import main
from rintaw_sampler.tables.entities import read_sequences
from tests.entities.shops import LINKS, assert_keys_hold, generator, shop, visits

SHOP, VISITS = generator(shop), generator(visits)


@pytest.fixture
def rintaw(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    key.save("key")
    (tmp_path / "links.json").write_text(json.dumps(LINKS))
    return lambda line: main([*line.split(), "--key", "key"])


def test_a_folder_is_marked_and_reported_on(rintaw, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    for name, table in shop(600, np.random.default_rng(0)).items():
        table = table.astype({"customer_id": float}) if name == "orders" else table
        table.to_csv(f"in/{name}.csv", index=False)
    assert rintaw("select in --relationships links.json --output out.csv") == 2
    assert rintaw("select in --relationships links.json --output out --seed 0 --record record") == 0
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "out").iterdir()}
    assert_keys_hold(tables)
    assert len(tables["customers"]) == 300
    capsys.readouterr()
    assert rintaw("detect out --json --report report.html") == 0
    assert json.loads(capsys.readouterr().out)["tables"]["orders"]["rows"] == len(tables["orders"])
    assert "<bdi>parcels</bdi>" in (tmp_path / "report.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "in",
        "key",
        "links.json",
        "out",
        "record",
        "report.html",
    ]
    assert rintaw("locate out --record record --output located.csv") == 0
    assert pd.read_csv("located.csv").groupby("table")["ours"].mean()["customers"] > 0.95


def test_sample_writes_sequences_to_a_file_and_related_tables_to_a_folder(rintaw):
    assert rintaw(f"sample {__name__}:VISITS --rows 250 --output visits.csv") == 2
    assert rintaw(f"sample {__name__}:VISITS --rows 250 --entity patient_id --output visits.csv") == 0
    assert pd.read_csv("visits.csv")["patient_id"].nunique() == 250
    assert rintaw("detect visits.csv --entity patient_id") == 0
    line = (
        f"sample {__name__}:SHOP --rows 250 --batch-size 100 --relationships links.json --output out --format parquet"
    )
    assert rintaw(line) == 0
    tables = {name: pd.read_parquet(f"out/{name}.parquet") for name in SHOP(1)}
    assert_keys_hold(tables)
    assert (len(tables["customers"]), len(tables["products"])) == (250, 30)


@pytest.mark.slow
def test_an_audit_of_related_tables(key, tmp_path):
    result = audit(generator(shop), key, relationships=LINKS, release=600, seed=0, report=tmp_path / "audit.html")
    assert all(tally.reliable for tally in result.survival.values())
    assert len(result.survival) == 5
    assert result.unmarked.rate == 0
    assert max(result.distortion.values()) < 1.25
    assert (result.pooled_runs, result.pooled_entities) == (4, 900)
    assert result.pooled_distortion.keys() == result.distortion.keys()
    assert max(result.pooled_distortion.values()) < 1.25
    assert "parent to child" in str(result)
    assert "ids renumbered" in (tmp_path / "audit.html").read_text()


def test_the_statistics_see_a_biased_choice_and_give_1_for_a_fair_one():
    source = np.random.default_rng(0)
    entities = read_sequences(visits(600, source), ["patient_id"])
    fair = pd.DataFrame([squared_ratios(entities, source.permutation(600)[:300]) for _ in range(60)]).mean()
    assert fair.to_numpy() == pytest.approx(1, abs=0.2)
    assert squared_ratios(entities, np.argsort(entities.sizes[:, 0])[:300])[SIZES] > 20
    pulses = entities.frames[""].groupby("patient_id")["pulse"].mean()
    assert squared_ratios(entities, np.argsort(abs(pulses - 70).to_numpy())[:300])[LAG_ONE] > 10
