"""Whatever is unique, or refers to a row, in a model's output is so in a release; and only ids are ever new."""

import json
from collections import defaultdict

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rintaw_sampler import InputError, WatermarkedSampler, select
from rintaw_sampler.cli.main import main
from rintaw_sampler.tables.containers import as_frame
from rintaw_sampler.tables.entities import Schema, joined, read_entities
from rintaw_sampler.tables.entities.ids import UsedIds
from tests.entities.random_schemas import RelatedModel, SequenceModel

pytestmark = pytest.mark.filterwarnings("ignore:Fewer than", "ignore:The generator repeats")

LOOK_UPS = ("regions", "products")
ORDERS = [("customers", "id", "orders", "customer")]


def parent_traces(tables, link):
    """The trace of each child row's parent, by the child's own trace. It is missing where there is no parent."""
    parent, primary_key, child, foreign_key = link
    parents = dict(zip(map(tuple, tables[parent][primary_key].to_numpy(object)), tables[parent]["trace"], strict=True))
    rows = tables[child].dropna(subset=foreign_key)
    return pd.Series([parents.get(tuple(key)) for key in rows[foreign_key].to_numpy(object)], rows["trace"], float)


def assert_true_to(model, release):
    for table, columns in model.unique:
        assert not release[table].duplicated(columns).any(), (table, columns)

    for link in model.links:
        found = parent_traces(release, link)
        assert found.notna().all(), link
        given = pd.concat(parent_traces(reply, link) for reply in model.replies)
        assert found.index.equals(release[link[2]]["trace"].pipe(pd.Index).intersection(given.index, sort=False)), link
        if link not in model.crossing:
            assert found.equals(given[found.index]), link
        if link not in model.crossing and link[0] not in LOOK_UPS:
            children = given.isin(release[link[0]]["trace"]).sum()
            may_lose_rows = any(link[2] == child for _, _, child, _ in model.crossing)
            assert (0.9 if may_lose_rows else 1) * children <= len(found) <= children, link

    for name, table in release.items():
        given = pd.concat(reply[name] for reply in model.replies).drop_duplicates("trace").set_index("trace")
        fixed = [column for column in given if column not in model.may_change[name]]
        pd.testing.assert_frame_equal(table.set_index("trace")[fixed], given.loc[table["trace"], fixed])
        assert table.drop(columns="trace").dtypes.equals(given.dtypes), name

    if "follows" in release:
        one, other = (parent_traces(release, link) for link in model.links if link[2] == "follows")
        assert (one != other).all()


def released(model, key, way, **options):
    if way == "select":
        return select(model(240), key, seed=0, **options)
    sampler = WatermarkedSampler(model, key, batch_size=60, seed=0, **options)
    if way == "sample":
        return sampler.sample(120)
    batches = defaultdict(list)
    for batch in sampler.iter_batches(120):
        for name, table in batch.items():
            batches[name].append(table)
    tables = {name: pd.concat(parts, ignore_index=True) for name, parts in batches.items()}
    return {name: table.drop_duplicates() if name in LOOK_UPS else table for name, table in tables.items()}


@pytest.mark.parametrize("seed", range(27))
def test_random_schemas_keep_their_keys(key, seed):
    way = ["sample", "iter_batches", "select"][seed // 3 % 3]
    if seed < 18:
        model = RelatedModel(seed)
        release = released(model, key, way, relationships=model.links, entity=model.root)
    else:
        model = SequenceModel(seed)
        release = released(model, key, way, entity=model.key)
    assert len(release[model.root]) == 120
    assert_true_to(model, release)


def sdv_metadata(model):
    fields = ("parent_table_name", "parent_primary_key", "child_table_name", "child_foreign_key")
    return {
        "tables": {table: {"primary_key": columns} for table, columns in model.unique},
        "relationships": [dict(zip(fields, link, strict=True)) for link in model.links],
    }


def test_a_saved_sampler_keeps_composite_keys(key):
    model = RelatedModel(1)
    sampler = WatermarkedSampler(model, key, relationships=sdv_metadata(model), entity="customers", batch_size=60)
    loaded, model = cloudpickle.loads(cloudpickle.dumps((sampler, model)))
    assert_true_to(model, loaded.set_key(key).sample(120))


def test_the_command_line_reads_composite_keys(key, tmp_path):
    model = RelatedModel(4)
    (tmp_path / "in").mkdir()
    for name, table in model(240).items():
        table.to_csv(tmp_path / "in" / f"{name}.csv", index=False)
    (tmp_path / "links.json").write_text(json.dumps(model.links))
    key.save(tmp_path / "owner.key")
    options = ["--key", tmp_path / "owner.key", "--relationships", tmp_path / "links.json", "--entity", "customers"]
    assert main(list(map(str, ["select", tmp_path / "in", *options, "--output", tmp_path / "out"]))) == 0
    release = {file.stem: pd.read_csv(file, float_precision="round_trip") for file in (tmp_path / "out").iterdir()}
    assert len(release["customers"]) == 120
    assert_true_to(model, release)


@pytest.mark.sdv
def test_sdv_s_metadata_gives_composite_and_alternate_keys():
    from sdv.metadata import Metadata

    described = sdv_metadata(RelatedModel(1))
    described["tables"]["customers"]["alternate_keys"] = ["email"]
    for table in described["tables"].values():
        table["columns"] = {name: {"sdtype": "id"} for name in table["primary_key"]}
    schema = Schema.of(None, Metadata.load_from_dict(described))
    assert ("customers", ("shop", "number")) in schema.primary_keys
    assert schema.alternate_keys == (("customers", "email"),)
    assert schema == Schema.of(None, described) == Schema.of(**schema.as_plain_values())


def test_single_column_keys_are_read_from_the_plain_values_of_older_samplers():
    schema = Schema.of((), {"tables": {"customers": {"primary_key": "id"}}, "relationships": ORDERS})
    assert schema.relationships == (("customers", ("id",), "orders", ("customer",)),)
    assert schema.primary_keys == (("customers", ("id",)),)


def twice(data, entity=None, relationships=None):
    """What is handed out when two batches are the same."""
    entities = read_entities(data, Schema.of(entity, relationships))
    return UsedIds().apart(joined([entities, entities])).unwrapped()


def shop(ids, **columns):
    return {"customers": pd.DataFrame({"id": ids}), "orders": pd.DataFrame({"customer": ids, **columns})}


def test_a_column_that_is_unique_by_chance_is_not_renumbered():
    values = np.random.default_rng(0).choice(10**6, 200, replace=False)
    days = pd.date_range("2024-01-01", periods=200).astype(str)
    orders = twice(shop(range(200), cents=values, product_id=values, order_id=values, day=days), relationships=ORDERS)[
        "orders"
    ]
    assert orders["order_id"].is_unique
    assert orders["cents"].tolist() == orders["product_id"].tolist() == [*values, *values]
    assert orders["day"].tolist() == [*days, *days]


def test_the_steps_of_a_lone_sequence_are_not_taken_for_ids():
    assert twice(pd.DataFrame({"unit": 0, "step": range(500)}), "unit")["step"].tolist() == [*range(500)] * 2


def test_an_id_that_one_batch_repeats_is_no_key():
    schema = Schema.of(None, ORDERS)
    parts = [read_entities(shop(range(3), id=ids), schema) for ids in ([0, 1, 2], [0, 0, 1])]
    assert joined(parts).frames["orders"]["id"].tolist() == [0, 1, 2, 0, 0, 1]


def test_ids_in_a_named_index_are_renumbered_with_their_columns():
    tables = shop(range(3), id=range(3))
    tables = {"customers": tables["customers"].set_index("id", drop=False), "orders": tables["orders"].set_index("id")}
    tables = twice(tables, relationships=ORDERS)
    assert tables["customers"].index.tolist() == tables["customers"]["id"].tolist() == [*range(6)]
    assert tables["orders"].index.tolist() == tables["orders"]["customer"].tolist() == [*range(6)]
    assert tables["orders"].columns.tolist() == ["customer"]


@pytest.mark.parametrize(
    ("ids", "dtype"),
    [
        (pd.array(range(100), "int8"), "int64"),
        (pd.array(range(100), "UInt16"), "UInt16"),
        (pd.array(range(100), "float64"), "float64"),
        (pd.array(range(2**60, 2**60 + 100), "Int64"), "Int64"),
        (pd.Series(range(100), dtype=object), "object"),
        (pd.Categorical(["a", "b"]), "category"),
        (pd.array(["a", "a-1", "a-2", "a-1-2"], "string"), "string"),
    ],
)
def test_new_ids_keep_the_column_s_type_if_it_can_hold_them(ids, dtype):
    tables = twice(shop(ids), relationships=ORDERS)
    assert tables["customers"]["id"].nunique() == 2 * len(ids)
    assert tables["orders"]["customer"].tolist() == tables["customers"]["id"].tolist()
    assert tables["orders"]["customer"].dtype == tables["customers"]["id"].dtype == dtype


def test_look_up_rows_that_come_again_keep_their_keys():
    schema = Schema.of("customers", [("regions", "code", "customers", "region")])
    parts = [
        {
            "regions": pd.DataFrame({"code": list(codes), "tax": taxes}),
            "customers": pd.DataFrame({"region": list(codes) * 5}),
        }
        for codes, taxes in [("NE", [1, 2]), ("ES", [2, 3]), ("NS", [9, 3])]
    ]
    tables = joined([read_entities(part, schema) for part in parts]).frames
    assert tables["regions"].to_numpy().tolist() == [["N", 1], ["E", 2], ["S", 3], ["N-1", 9]]
    assert tables["customers"]["region"].tolist()[-2:] == ["N-1", "S"]


def test_a_doubtful_id_column_is_named_and_an_unclear_one_refused():
    def households(count):
        return pd.DataFrame({"household": np.arange(count).repeat(2), "person": [1, 2] * count})

    with pytest.warns(UserWarning, match="'household', which has most distinct values"):
        rows = twice(households(30), ["household", "person"])
    assert rows.to_numpy().tolist() == households(60).to_numpy().tolist()
    with pytest.raises(InputError, match="too small to show which column is the id"):
        twice(households(3), ["household", "person"])
    entities = read_entities(households(3), Schema.of(["household", "person"]))
    assert len(UsedIds(is_released=False).apart(joined([entities, entities]))) == 12


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame({"day": pd.date_range("2024-01-01", periods=3)}), {"entity": "day"}, "no column of it is an id"),
        (np.arange(200, dtype=np.uint8)[:, None], {"entity": 0}, "an array of uint8 cannot hold"),
        (pd.DataFrame({"x": [1]}).rename_axis("unit"), {"entity": "unit"}, "'unit' is in the index"),
        (pd.DataFrame({"x": [1]}, index=[7000]), {"entity": "unit"}, "If the index holds it"),
        (shop([1]), {"relationships": [("customers", ["id"], "orders", ["customer", "x"])]}, "another number of col"),
        (
            {"a": pd.DataFrame({"x": [1, 2], "y": [1, 2]}), "b": pd.DataFrame({"x": [1], "y": [2]})},
            {"relationships": [("a", ("x", "y"), "b", ("x", "y"))]},
            r"has orphans: values such as \(1, 2\)",
        ),
    ],
)
def test_keys_that_cannot_be_kept_are_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        twice(data, **options)


@pytest.mark.parametrize("container", [pd.DataFrame, pa.Table.from_pandas])
@pytest.mark.parametrize("kept", [1, 4, 10])
def test_a_pair_with_no_place_left_is_deleted_with_its_children(container, kept):
    pairs = pd.DataFrame([(a, b) for a in range(12) for b in range(a)], columns=["a", "b"])
    tables = {"people": pd.DataFrame({"id": range(12)}), "friends": pairs, "chats": pairs}
    links = [
        ("people", "id", "friends", "a"),
        ("people", "id", "friends", "b"),
        ("friends", ["a", "b"], "chats", ["a", "b"]),
    ]
    entities = read_entities({name: container(table) for name, table in tables.items()}, Schema.of("people", links))
    taken = entities.take(np.arange(12 - kept, 12))
    expected = pairs[pairs["b"] >= 12 - kept].to_numpy().tolist()
    assert [as_frame(taken.tables[name]).to_numpy().tolist() for name in ("friends", "chats")] == [expected] * 2
    assert taken.sizes.sum(axis=0).tolist() == [kept, len(expected), len(expected)]
