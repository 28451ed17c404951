import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from benchmarks.entity_data import RELATIONSHIPS, coarse_sequences, deal, load
from rintaw_sampler import (
    GeneratorError,
    InputError,
    Key,
    Paper,
    TooLittleVariety,
    WatermarkedSampler,
    detect,
    locate,
    select,
    trace,
)
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.joint import joint_tests
from rintaw_sampler.methods import evidence
from rintaw_sampler.tables.containers import as_frame
from tests.entities.shops import LINKS, assert_keys_hold, generator, shop, visits

pytestmark = pytest.mark.filterwarnings("ignore:Fewer than")


@cache
def marked_shop(key):
    candidates = shop(1200, np.random.default_rng(0))
    return candidates, select(candidates, key, relationships=LINKS, seed=0)


def test_entities_are_kept_whole_and_look_up_tables_entirely(key):
    candidates, marked = marked_shop(key)
    assert_keys_hold(marked)
    assert len(marked["customers"]) == 600
    assert all(marked[name].equals(candidates[name].loc[marked[name].index]) for name in candidates)
    assert all(marked[name].equals(candidates[name]) for name in ("regions", "products"))
    for parent, primary_key, child, foreign_key in (LINKS[1], LINKS[3]):
        assert (
            candidates[child][candidates[child][foreign_key].isin(marked[parent][primary_key])]
            .index.isin(marked[child].index)
            .all()
        )
    assert len(marked["orders"]) == pytest.approx(len(candidates["orders"]) / 2, rel=0.02)
    assert marked["orders"]["customer_id"].isna().mean() == pytest.approx(0.05, abs=0.015)


def test_a_set_gets_one_verdict_with_each_table_s_part(key):
    candidates, marked = marked_shop(key)
    result = detect(marked | {"empty": marked["orders"].head(0)}, key)
    assert list(result.tables) == list(marked)
    assert result.z > max(part.z for part in result.tables.values()) > 7
    assert [name for name, part in result.tables.items() if part][:2] == ["customers", "orders"]
    assert "'orders': found" in str(result)
    assert not detect(shop(600, np.random.default_rng(1)), key)
    with pytest.raises(InputError, match="holds one column"):
        detect({"a": [1, 2], "b": marked["orders"]}, key)
    with pytest.raises(InputError, match="empty"):
        detect({name: table.head(0) for name, table in candidates.items()}, key)


def test_one_table_and_a_join_are_found_with_other_ids(key):
    marked = marked_shop(key)[1]
    orders = marked["orders"].dropna()
    joined = orders.merge(marked["customers"], left_on="customer_id", right_on="id").drop(columns="id")
    renamed = orders.rename(columns={"customer_id": "buyer"}).assign(buyer=lambda t: pd.factorize(t["buyer"])[0])
    assert all(detect(table, key) for table in (renamed, joined, joined.drop(columns="customer_id")))


def test_a_marked_table_is_found_in_a_database_and_a_folder_of_unrelated_ones(key, tmp_path):
    tables = {f"other{i}": customers(60).add_suffix(str(i)) for i in range(6)} | {
        "orders": marked_shop(key)[1]["orders"]
    }
    (tmp_path / "folder").mkdir()
    with closing(sqlite3.connect(tmp_path / "all.sqlite")) as database:
        for name, table in tables.items():
            table.to_sql(name, database, index=False)
            table.to_csv(tmp_path / "folder" / f"{name}.csv", index=False)
    for source in ("all.sqlite", "folder"):
        result = detect(tmp_path / source, key)
        assert result
        assert [name for name, part in result.tables.items() if part] == ["orders"]


def test_tables_that_share_signs_are_not_counted_as_independent():

    source, scores = torch.Generator().manual_seed(0), []
    for _ in range(300):
        sums = torch.randn(4096, generator=source, dtype=torch.float64)
        tests = [evidence.Test(1.0, evidence.Evidence(sums, sums.square()))]
        copies = [[evidence.Reading("layered", 2, tests, share=1.0)]] * 4
        scores.append(list(joint_tests(copies, 1.0))[2].tests[0].evidence.z())
    assert np.std(scores) == pytest.approx(1, abs=0.15)  # as independent tables, they would give 2


@pytest.mark.slow
def test_copies_of_an_unmarked_table_are_not_accused():
    table = visits(40, np.random.default_rng(0))[["day", "pulse", "weight"]]
    keys = [Key(bytes([number]) * 32) for number in range(12)]
    assert sum(bool(detect(dict.fromkeys("abcd", table), key, alpha=0.05)) for key in keys) <= 1


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("orders", lambda t: t.assign(customer_id=t["customer_id"] + 7), "'customer_id' of table 'orders' has orphans"),
        ("customers", lambda t: t.assign(id=t["id"] // 2), "'id' of table 'customers' is a primary key, but has dup"),
        ("customers", lambda t: t.assign(id=t["id"].mask(t["id"] == 3)), "'id' of table 'customers' .* is empty"),
        ("parcels", lambda t: t.drop(columns="order_id"), "'order_id' of table 'parcels' is a key, but is not there"),
    ],
)
def test_broken_keys_are_named(key, table, change, message):
    tables = shop(50, np.random.default_rng(0))
    with pytest.raises(InputError, match=message):
        select(tables | {table: change(tables[table])}, key, relationships=LINKS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relationships": [*LINKS, ("orders", "order_id", "customers", "age")]}, "cycle.*'age' of table 'customers'"),
        ({"relationships": [("customers", "id", "customers", "age")]}, "cycle"),
        ({"relationships": [("people", "id", "orders", "customer_id")]}, "a table 'people'"),
        ({"relationships": ["customers.id"]}, "parent table, primary key"),
        ({"relationships": LINKS, "entity": "shops"}, "names the root table"),
        ({"entity": "patient"}, "'patient' of table 'regions' is a key, but is not there"),
        ({}, "relationships="),
    ],
)
def test_broken_arguments_are_named(key, options, message):
    with pytest.raises(InputError, match=message):
        select(shop(50, np.random.default_rng(0)), key, **options)


@pytest.mark.parametrize("customers", [40, 90, 150])
def test_few_customers_are_still_the_root(key, customers):
    marked = select(shop(customers, np.random.default_rng(0)), key, relationships=LINKS)
    assert [len(marked[name]) for name in ("regions", "products", "customers")] == [4, 30, customers // 2]


def test_a_second_parent_of_one_entity_goes_with_it_and_a_key_between_entities_holds(key):
    source = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(200), "age": source.random(200)})
    homes = pd.DataFrame({"home": range(200), "rent": source.random(200)})
    calls = pd.DataFrame(
        {"a": np.arange(1000) // 5, "b": source.integers(200, size=1000), "home": np.arange(1000) // 5}
    )
    links = [("people", "id", "calls", "a"), ("people", "id", "calls", "b"), ("homes", "home", "calls", "home")]
    marked = select({"people": people, "homes": homes, "calls": calls}, key, relationships=links, entity="people")
    assert_keys_hold(marked, links)
    assert [len(table) for table in marked.values()] == [100, 100, 500]
    assert marked["calls"]["b"].dtype == calls["b"].dtype


@pytest.mark.parametrize("batch_size", [None, 150])
def test_a_sampler_of_related_tables_draws_twice_the_entities(key, batch_size):
    draw = generator(shop)
    sampler = WatermarkedSampler(draw, key, relationships=LINKS, batch_size=batch_size, recipient="acme")
    tables = cloudpickle.loads(cloudpickle.dumps(sampler)).set_key(key).sample(10)
    assert_keys_hold(tables)
    tables = sampler.sample(400)
    assert (draw.asked, len(tables["customers"]), len(tables["products"])) == (800, 400, 30)
    assert_keys_hold(tables)
    assert tables["orders"].dtypes.equals(draw(9)["orders"].dtypes)
    joined = tables["orders"].merge(tables["customers"], left_on="customer_id", right_on="id")
    assert joined["amount"].corr(joined["income"]) > 0.5
    assert [match.recipient for match in trace(tables, key, ["acme", "bolt", "core"])] == ["acme"]


@pytest.mark.parametrize(
    "container", [pd.DataFrame, pa.Table.from_pandas, pl.from_pandas, lambda table: table.to_dict("records")]
)
def test_sequences_stay_whole_and_apart_though_each_batch_numbers_them_afresh(key, container):
    draw = generator(lambda n, source: container(visits(n, source)))
    rows = WatermarkedSampler(draw, key, entity="patient_id", batch_size=50).sample(120)
    assert type(rows) is type(draw(1))
    days = as_frame(rows).groupby("patient_id")["day"]
    assert len(days) == 120
    assert days.is_monotonic_increasing.all()
    assert days.size().mean() == pytest.approx(6, abs=0.5)


def test_batches_of_sequences_share_no_id_and_are_found_after_edits(key):
    sampler = WatermarkedSampler(generator(visits), key, entity="patient_id", batch_size=250)
    rows = pd.concat(sampler.iter_batches(600))
    assert rows["patient_id"].nunique() == 600
    rows = rows[rows["patient_id"] % 2 == 0]
    rows = rows[rows.groupby("patient_id").cumcount() < 3].assign(patient_id=lambda t: t["patient_id"] + 10**6)
    assert detect(rows, key)
    assert sampler.detect(rows)
    assert len(sampler.sample(0)) == 0


def test_each_given_context_gets_one_sequence(key):
    source = np.random.default_rng(0)

    def model(n, context):
        rows = visits(n, source)
        return rows.assign(patient_id=context["patient_id"].to_numpy()[rows["patient_id"]])

    context = pd.DataFrame({"patient_id": [f"P{number}" for number in range(300)]})
    rows = WatermarkedSampler(model, key, entity="patient_id").sample(300, context=context)
    assert set(rows["patient_id"]) == set(context["patient_id"])
    assert rows.groupby("patient_id")["day"].is_monotonic_increasing.all()
    assert detect(rows, key)


def test_stratify_ignore_and_the_paper_s_method(key):
    rows = visits(800, np.random.default_rng(0)).assign(arm=lambda t: t["patient_id"] % 4)
    marked = select(rows, key, entity="patient_id", stratify="arm", ignore="ward", method=Paper(), seed=0)
    assert marked.groupby("arm")["patient_id"].nunique().tolist() == [100] * 4
    assert detect(marked.drop(columns="ward"), key, method=Paper())


def test_coarse_sequences_are_marked_across_rows(key):
    with pytest.warns(UserWarning, match="entity='patient_id'"):
        marked = select(coarse_sequences(700, np.random.default_rng(0), 30), key, entity="patient_id", seed=0)
    halves = marked[marked.groupby("patient_id").cumcount() < 15]
    assert detect(halves.sort_values("date", kind="stable"), key, entity="patient_id").z > 6
    with pytest.raises(InputError, match="no table has 'person'"):
        detect(marked, key, entity="person")


def test_short_coarse_sequences_are_marked_in_their_steps_too(key):
    with pytest.warns(UserWarning, match="entity='patient_id'"):
        marked = select(coarse_sequences(1000, np.random.default_rng(0), 4), key, entity="patient_id", seed=0)
    assert detect(marked, key, entity="patient_id").z > 7


def test_entities_that_are_too_alike_are_refused_in_one_call_or_many(key):
    def alike(n, source):
        return pd.DataFrame({"id": np.arange(n).repeat(2), "flag": source.integers(2, size=2 * n)})

    with pytest.raises(TooLittleVariety):
        WatermarkedSampler(generator(alike), key, entity="id").sample(300)
    sampler = WatermarkedSampler(generator(alike), key, entity="id")
    with pytest.raises(TooLittleVariety):
        [sampler.sample(180) for _ in range(6)]


def test_the_record_finds_noisy_entities(key, tmp_path):
    source = np.random.default_rng(0)
    marked = select(shop(600, source), key, relationships=LINKS, record=tmp_path / "record", seed=0)
    orders = marked["orders"].assign(amount=lambda t: t["amount"] * source.normal(1, 0.02, len(t)))
    edited = {"buys": orders.add_prefix("x_"), "parcels": marked["parcels"].add_prefix("x_")}
    assert not detect(edited, key)
    assert detect(edited, key, record=tmp_path / "record").tables["buys"]

    mixed = {name: pd.concat([marked[name], rows], ignore_index=True) for name, rows in shop(300, source).items()}
    ours = locate(mixed | {"empty": pd.DataFrame()}, key, tmp_path / "record")["ours"]
    for name in ("customers", "orders"):
        assert ours[name][: len(marked[name])].mean() > 0.95
        assert ours[name][len(marked[name]) :].mean() < 0.02


@pytest.mark.parametrize(
    "make",
    [
        visits,
        lambda n, source: visits(n, source).rename(columns={"patient_id": "patient"}),
        lambda n, source: visits(n, source).sort_values("day"),
        lambda n, source: visits(n, source).head(n),
    ],
)
def test_undeclared_sequences_are_refused(key, make):
    with pytest.raises(GeneratorError, match=r"entity='patient(_id)?' .* or entity=False"):
        WatermarkedSampler(generator(make), key).sample(100)
    assert len(WatermarkedSampler(generator(make), key, entity=False).sample(100)) == 100


@pytest.mark.parametrize(
    "make",
    [
        lambda table, n: table.sample(n, replace=True, random_state=n),
        lambda table, n: table.sample(n, replace=True, random_state=n).sort_values("patient_id"),
        lambda table, n: table.sample(n, random_state=n).sort_values(["ward", "day"]),
        lambda table, n: table.sample(n, random_state=n).sort_values(["day", "pulse"]),
        lambda table, n: table.sample(max(n, 500), random_state=n).sort_values("ward"),
        lambda table, n: table.sample(n, random_state=n).assign(store_id=np.arange(n) // 4),
    ],
)
@pytest.mark.parametrize("rows", [2, 150])
def test_flat_generators_are_not_taken_for_sequences(key, make, rows):
    table = visits(120, np.random.default_rng(0))
    assert len(WatermarkedSampler(lambda n: make(table, n), key).sample(rows)) == rows


def test_berka_s_accounts_take_their_clients_along_and_leave_the_districts(key, shared):
    candidates = deal(load(shared("data/relational"), "berka"), 400, np.random.default_rng(0)).frames
    marked = select(candidates, key, relationships=RELATIONSHIPS["berka"], seed=0)
    assert_keys_hold(marked, RELATIONSHIPS["berka"])
    assert [len(marked[name]) for name in ("account", "district", "client")] == [200, 77, len(marked["disp"])]
    assert detect(marked, key).z > 8


def test_stored_steps_are_still_found(key):
    stored = Path(__file__).with_name("steps-v2.parquet")
    assert detect(stored, key, entity="patient_id").z > 8
    assert not detect(stored, key)


@pytest.mark.cuda
def test_entities_are_scored_on_a_gpu(key):
    marked = select(visits(500, np.random.default_rng(0)), key, entity="patient_id", device="cuda", seed=0)
    assert detect(marked, key, entity="patient_id", device="cuda")
