import copy
import warnings
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import GeneratorError, WatermarkedSampler, detect
from rintaw_sampler.cli.main import main
from tests.adapters.synthesizers import CATEGORY, NUMBER, is_sdv2
from tests.entities.shops import assert_keys_hold, shop, visits

pytestmark = [pytest.mark.sdv, pytest.mark.filterwarnings("ignore")]

LINKS = [("customers", "id", "orders", "customer_id"), ("products", "sku", "orders", "sku")]
FIELDS = ("parent_table_name", "parent_primary_key", "child_table_name", "child_foreign_key")
ID = {"sdtype": "id"}


@cache
def fitted_hma(links=2):
    from sdv.cag import Inequality
    from sdv.metadata import Metadata
    from sdv.multi_table import HMASynthesizer

    data = shop(12, np.random.default_rng(1))
    data["customers"]["email"] = [f"user{row}@example.com" for row in range(12)]
    data["orders"] = data["orders"].drop(columns="day").assign(sku=lambda t: t.sku % 6, paid=lambda t: t.amount + t.sku)
    data["orders"]["customer_id"] = data["orders"]["customer_id"].astype(float).mask(data["orders"].index < 3)
    data["products"] = data["products"].head(6)
    tables = {
        "customers": ("id", {"id": ID, "region": CATEGORY, "email": {"sdtype": "email"}}),
        "orders": ("order_id", {"order_id": ID | {"regex_format": r"O\d{4}"}, "customer_id": ID, "sku": ID}),
        "products": ("sku", {"sku": ID}),
    }
    if links == 1:
        del tables["products"], tables["orders"][1]["sku"]
    metadata = {
        "tables": {
            name: {"primary_key": key, "columns": {column: kinds.get(column, NUMBER) for column in data[name]}}
            for name, (key, kinds) in tables.items()
        },
        "relationships": [dict(zip(FIELDS, link, strict=True)) for link in LINKS[:links]],
    }
    model = HMASynthesizer(Metadata.load_from_dict(metadata), verbose=False)
    for name in tables:
        model.set_table_parameters(name, {"default_distribution": "norm"})
    if links == 1:  # SDV itself cannot sample a child that has both a constraint and two parents
        model.add_constraints([Inequality("amount", "paid", table_name="orders")])
    model.training = {name: data[name] for name in tables}
    model.fit(model.training)
    return model


def by_scale(model, scale):
    return model.sample_scale(scale) if is_sdv2() else model.sample(scale)


def test_hma_gives_the_keys_sizes_and_types_of_a_plain_call(key):
    plain, sampler = copy.deepcopy(fitted_hma(1)), WatermarkedSampler(copy.deepcopy(fitted_hma(1)), key)
    for _ in range(2):
        expected, tables = by_scale(plain, 1.5), by_scale(sampler, 1.5)
        assert list(tables) == list(expected)
        assert all(tables[name].dtypes.equals(expected[name].dtypes) for name in expected)
        assert tables["customers"][["id", "email"]].equals(expected["customers"][["id", "email"]])
        assert sorted(tables["orders"]["order_id"]) == sorted(expected["orders"]["order_id"])
        assert (tables["orders"]["amount"] <= tables["orders"]["paid"]).all()
        assert tables["orders"]["customer_id"].isna().any()
        assert_keys_hold(tables, LINKS[:1])
    assert type(sampler._stream.adapter.model) is type(plain)


def test_hma_with_two_parents_is_repeatable_and_writes_only_kept_rows(key, tmp_path):
    first, second = (WatermarkedSampler(copy.deepcopy(fitted_hma()), key, seed=3) for _ in range(2))
    tables = first.sample(12, "customers", output_folder_path=str(tmp_path / "out")) if is_sdv2() else first.sample()
    second.save(tmp_path / "sampler.pkl")
    again = by_scale(WatermarkedSampler.load(tmp_path / "sampler.pkl", key), 1)
    assert all(tables[name].equals(again[name]) for name in tables)
    assert [len(tables[name]) for name in ("customers", "products")] == [12, 6]
    assert_keys_hold(tables, LINKS)
    fitted_hma().get_metadata().validate_data(tables)
    if is_sdv2():
        assert len(pd.read_csv(tmp_path / "out" / "orders.csv")) == len(tables["orders"])
    with pytest.raises(GeneratorError, match="share their keys"):
        first.start_shard(0)


def test_hma_s_fast_route_gives_the_same_tables(key):
    fast, slow = (
        by_scale(WatermarkedSampler(copy.deepcopy(fitted_hma()), key, fast=fast), 1) for fast in (True, False)
    )
    assert all(fast[name].equals(slow[name]) for name in slow)


@pytest.mark.slow
def test_hma_is_found(key):
    run_diagnostic = import_module("sdv.evaluation" if is_sdv2() else "sdv.evaluation.multi_table").run_diagnostic

    model = copy.deepcopy(fitted_hma(1))
    tables = by_scale(WatermarkedSampler(model, key), 20)
    assert len(tables["customers"]) == 240
    assert detect(tables, key).z > 7
    assert run_diagnostic(model.training, tables, model.get_metadata(), verbose=False).get_score() == 1


@cache
def fitted_par():
    import torch
    from sdv.metadata import Metadata
    from sdv.sequential import PARSynthesizer

    data = visits(20, np.random.default_rng(2))
    data = data.assign(sex=np.array(["f", "m"])[data["patient_id"] % 2], visit=[f"V{row:04}" for row in data.index])
    data["patient_id"] = data["patient_id"].map("P{:03}".format)
    kinds = {"patient_id": ID | {"regex_format": r"P\d{3}"}, "ward": CATEGORY, "sex": CATEGORY}
    kinds["visit"] = ID | {"regex_format": r"V\d{4}"}
    table = {"columns": {name: kinds.get(name, NUMBER) for name in data}, "sequence_key": "patient_id"}
    metadata = Metadata.load_from_dict({"tables": {"visits": table | {"sequence_index": "day"}}})
    model = PARSynthesizer(metadata, context_columns=["sex"], epochs=2, cuda=False)
    with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        model.fit({"visits": data} if is_sdv2() else data)
    return model


def sequences(model, *args, **options):
    return model.sample_sequences(*args, **options)["visits"] if is_sdv2() else model.sample(*args, **options)


def test_par_keeps_whole_sequences_under_the_keys_of_a_plain_call(key):
    plain, sampler = copy.deepcopy(fitted_par()), WatermarkedSampler(copy.deepcopy(fitted_par()), key, seed=1)
    expected, rows = sequences(plain, 30, sequence_length=2), sequences(sampler, 30, sequence_length=2)
    assert rows.dtypes.equals(expected.dtypes)
    assert rows[["patient_id", "visit"]].equals(expected[["patient_id", "visit"]])
    assert (rows.groupby("patient_id")["sex"].nunique() == 1).all()
    if is_sdv2():
        with pytest.raises(NotImplementedError):
            sampler.sample(5)


@pytest.mark.slow
def test_par_is_found(key):
    sampler = WatermarkedSampler(copy.deepcopy(fitted_par()), key, seed=1)
    rows = sequences(sampler, 210, sequence_length=2)
    assert detect(rows, key)
    assert sampler.detect(rows)


@pytest.mark.parametrize("ids", [{}, {"patient_id": ["Z", "A", "M", "B"]}])
def test_par_gives_each_context_its_own_sequence(key, ids):
    known = pd.DataFrame({"sex": ["m", "f", "f", "m"]} | ids)
    models = copy.deepcopy(fitted_par()), WatermarkedSampler(copy.deepcopy(fitted_par()), key)
    expected, rows = (model.sample_sequential_columns(known.copy(), 3) for model in models)
    assert type(rows) is type(expected)
    expected, rows = (reply["visits"] if is_sdv2() else reply for reply in (expected, rows))
    assert rows[["patient_id", "sex", "visit"]].equals(expected[["patient_id", "sex", "visit"]])
    assert rows.dtypes.equals(expected.dtypes)


def test_the_command_line_writes_hma_to_a_folder_and_par_to_a_file(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    key.save("key")
    for model, output in ((fitted_hma(), "tables"), (fitted_par(), "visits.csv")):
        model.save("model.pkl")
        assert main(["sample", "model.pkl", "--key", "key", "--rows", "6", "--output", output]) == 0
    assert len(pd.read_csv("tables/customers.csv")) == pd.read_csv("visits.csv")["patient_id"].nunique() == 6
