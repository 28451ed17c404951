import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import GeneratorError, InputError, TooLittleVariety, WatermarkedSampler, detect
from rintaw_sampler.adapters.sdv import adapter, columns, files
from rintaw_sampler.sampling.loading import load_model

from .synthesizers import GENERATED, MODELLED, NUMBER, fit, fit_people, frame, fresh, is_sdv2, people, training

pytestmark = pytest.mark.sdv

KEYS = list(GENERATED)


@pytest.mark.parametrize("kind", ["GaussianCopula", "CTGAN", "TVAE", "CopulaGAN"])
def test_each_synthesizer_gives_marked_rows_with_the_keys_of_a_plain_sample(key, kind):
    plain, sampler = fresh(kind), WatermarkedSampler(fresh(kind), key)
    for n in (1000, 7, 300):
        expected, reply = frame(plain.sample(n)), sampler.sample(num_rows=n)
        rows = frame(reply)
        assert rows.dtypes.equals(expected.dtypes)
        pd.testing.assert_frame_equal(rows[KEYS], expected[KEYS])
        assert n < 1000 or detect(reply, key).detected
    assert sampler.detect(reply).detected


@pytest.mark.parametrize("name", ["sample", "sample_from_conditions", "sample_remaining_columns"])
def test_signatures_are_the_models_own(key, name):
    model = fresh()
    method = getattr(WatermarkedSampler(model, key), name)
    assert inspect.signature(method) == inspect.signature(getattr(model, name))
    assert inspect.unwrap(method) is method


def test_arguments_are_read_in_this_versions_order(key):
    sampler = WatermarkedSampler(fresh(), key)
    right, wrong = (("people", 10), (10,)) if is_sdv2() else ((10,), (10, None, None, "people"))
    assert len(frame(sampler.sample(5, *right))) == 5
    with pytest.raises((TypeError, ValueError)):
        sampler.sample(5, *wrong)
    assert frame(sampler.sample(0)).empty
    with pytest.raises(InputError):
        sampler.sample(-1)


def test_a_subclass_may_hand_its_arguments_on(key):
    class Logged(type(fresh())):
        def sample(self, *args, **options):
            return super().sample(*args, **options)

    model = fresh()
    model.__class__ = Logged
    assert len(frame(WatermarkedSampler(model, key).sample(num_rows=5))) == 5


def test_sdv_is_asked_for_exactly_twice_the_rows(key, monkeypatch):
    model, asked = fresh(), []
    sample = model._sample
    monkeypatch.setattr(model, "_sample", lambda n: asked.append(n) or sample(n))
    WatermarkedSampler(model, key, batch_size=900).sample(1200)
    assert asked == [800, 800, 800]


def test_a_pattern_can_be_used_up_to_its_last_key(key):
    data = people().assign(id=[f"K{row:03}" for row in range(400)])
    model = fit(data, MODELLED | GENERATED | {"id": {"sdtype": "id", "regex_format": r"K\d{3}"}}, primary_key="id")
    rows = pd.concat(WatermarkedSampler(model, key, batch_size=400).iter_batches(1000))
    assert sorted(rows["id"]) == [f"K{row:03}" for row in range(1000)]


PERSONAL = {name: {"sdtype": name} for name in ("ssn", "phone_number", "city", "state_abbr", "postcode")}


@pytest.mark.parametrize("generated", [GENERATED, PERSONAL], ids=["keys", "personal"])
@pytest.mark.parametrize(
    "others", [["age", "income"], ["income", "plan"], ["age", "hours", "plan"], ["age", "plan", "region"]], ids="+".join
)
def test_the_key_alone_finds_few_columns_among_generated_ones(key, generated, others):
    data = people().assign(**dict.fromkeys(PERSONAL, "text"))[[*generated, *others]]
    keys = {"primary_key": "id", "alternate_keys": ["account"]} if "id" in generated else {}
    model = fit(data, MODELLED | generated, **keys)
    rows = frame(WatermarkedSampler(model, key).sample(1000))
    regenerated = rows.assign(**frame(model.sample(1000))[list(generated)])
    tables = {"present": rows, "dropped": rows[others], "regenerated": regenerated}
    assert [name for name, table in tables.items() if not detect(table, key).detected] == []


def test_a_table_of_generated_columns_alone_is_refused(key):
    with pytest.raises(TooLittleVariety):
        WatermarkedSampler(fit(people()[["id", "email"]], GENERATED, primary_key="id"), key).sample(10)


def test_a_generated_column_may_be_ignored(key):
    rows = frame(WatermarkedSampler(fresh(), key, ignore=["email", "hours"]).sample(1000))
    assert detect(rows.drop(columns=["email", "hours"]), key).detected


def test_integer_column_names_are_kept(key):
    data = people()[["id", "age", "income", "low"]].set_axis(range(4), axis=1)
    model = fit(data, {0: GENERATED["id"], 1: NUMBER, 2: NUMBER, 3: NUMBER}, primary_key="0")
    rows = frame(WatermarkedSampler(copy.deepcopy(model), key).sample(1000))
    assert rows[0].equals(frame(model.sample(1000))[0])
    assert list(rows.columns) == [0, 1, 2, 3]
    assert detect(rows, key).detected


def test_constraints_hold(key):
    from sdv.cag import FixedCombinations, Inequality

    model = fit_people(constraints=[Inequality("low", "high"), FixedCombinations(["plan", "region"])])
    rows = frame(WatermarkedSampler(copy.deepcopy(model), key).sample(1000))
    expected = frame(model.sample(1000))
    model.validate_constraints(rows)
    assert rows.dtypes.equals(expected.dtypes)
    assert rows[KEYS].equals(expected[KEYS])
    assert detect(rows, key).detected


def rejecting(rule):
    from sdv import cag

    class Rule(getattr(cag, "SingleTableProgrammableConstraint", cag.ProgrammableConstraint)):
        fitted = False

        def transform(self, data):
            return data

        def get_updated_metadata(self, metadata):
            return metadata

        def reverse_transform(self, data):
            self.fitted = True
            return data

        def is_valid(self, data):
            table = data["people"] if isinstance(data, dict) else data
            valid = rule(table) | (not self.fitted)
            return {"people": valid} if isinstance(data, dict) else valid

    return fit_people(constraints=[Rule()])


def test_short_replies_from_a_rejecting_constraint_are_topped_up(key):
    sampler = WatermarkedSampler(rejecting(lambda rows: rows["age"] > 50), key)
    rows = frame(sampler.sample(1000, max_tries_per_batch=2))
    assert rows["age"].min() > 50
    assert sorted(rows["id"]) == [f"ID_{row:04}" for row in range(1000)]
    assert detect(rows, key).detected


def test_a_constraint_that_reads_a_key_still_holds(key):
    sampler = WatermarkedSampler(rejecting(lambda rows: rows["account"] % 2 == rows["age"] % 2), key)
    rows = frame(sampler.sample(1000))
    assert (rows["account"] % 2 == rows["age"] % 2).all()
    assert rows["id"].nunique() == 1000
    assert detect(rows.drop(columns=KEYS), key).detected


def test_without_sdvs_private_attributes_rows_are_still_right(key, monkeypatch):
    model = fresh()
    del model._original_columns
    assert not columns.can_defer(model)
    sampler = WatermarkedSampler(model, key)
    rows = frame(sampler.sample(1000))
    assert list(rows.columns) == list(people().columns)
    assert rows["id"].nunique() == 1000
    assert detect(rows.drop(columns=KEYS), key).detected
    sampler.start_shard(1000)
    with pytest.raises(GeneratorError, match="no shards"):
        sampler.sample(1000)


def test_a_failure_leaves_the_model_as_it_was(key, monkeypatch):
    model = fresh()
    with monkeypatch.context() as broken:
        broken.setattr(type(model), "_sample", lambda *args: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            WatermarkedSampler(model, key, seed=0).sample(10)
    assert frame(model.sample(10)).equals(frame(fresh().sample(10)))


def output(folder):
    return {"output_folder_path": folder} if is_sdv2() else {"output_file_path": folder / "people.csv"}


def test_the_output_file_gets_the_kept_rows_and_is_never_overwritten(key, tmp_path):
    sampler = WatermarkedSampler(fresh(), key)
    rows = frame(sampler.sample(1000, batch_size=700, **output(tmp_path)))
    with pytest.raises(AssertionError, match="already exists"):
        sampler.sample(5, **output(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["people.csv"]
    assert (tmp_path / "people.csv").read_text() == rows.to_csv(index=False)
    assert detect(tmp_path / "people.csv", key).detected


def test_batches_refuse_an_output_path(key, tmp_path):
    with pytest.raises(InputError, match="unmarked"):
        next(WatermarkedSampler(fresh(), key).iter_batches(10, **output(tmp_path)))


@pytest.mark.parametrize("on_model", [False, True])
def test_reset_sampling_rewinds_rows_and_keys(key, on_model):
    model = fresh()
    sampler = WatermarkedSampler(model, key)
    first = frame(sampler.sample(20))
    assert frame(sampler.sample(20)).merge(first, on=["income", "low"]).empty
    (model if on_model else sampler).reset_sampling()
    assert frame(sampler.sample(20)).equals(first)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("on_model", [False, True])
def test_refitting_leaves_nothing_stale(key, on_model):
    model = fresh()
    sampler = WatermarkedSampler(model, key)
    sampler.sample(5)
    (model if on_model else sampler).fit(training(people().assign(plan="new")))
    assert set(frame(sampler.sample(50))["plan"]) == {"new"}


@pytest.mark.filterwarnings("ignore")
def test_a_model_can_be_wrapped_before_it_is_fitted(key):
    model = fresh()
    sampler = WatermarkedSampler(type(model)(model.get_metadata(), default_distribution="norm"), key, ignore="id")
    with pytest.raises(Exception, match="not been fitted"):
        sampler.sample(5)
    sampler.fit(training(people()))
    assert sampler.get_info()["is_fit"]
    assert detect(sampler.sample(1000), key).detected


@pytest.mark.parametrize("kind", ["GaussianCopula", "CTGAN"])
def test_a_seed_decides_the_rows_and_leaves_the_models_own_alone(key, kind):
    model = fresh(kind)
    first, again, other = (frame(WatermarkedSampler(model, key, seed=seed).sample(200)) for seed in (1, 1, 2))
    assert first[list(MODELLED)].equals(again[list(MODELLED)])
    assert (first["low"] == other["low"]).mean() < 0.2
    assert frame(model.sample(50))[list(MODELLED)].equals(frame(fresh(kind).sample(50))[list(MODELLED)])


def test_a_saved_sampler_carries_on_with_new_keys(key, tmp_path):
    from sdv.utils import load_synthesizer

    sampler = WatermarkedSampler(fresh(), key)
    before = frame(sampler.sample(10))
    sampler.save(tmp_path / "sampler.pkl")
    for twin in (
        WatermarkedSampler.load(tmp_path / "sampler.pkl", key),
        load_synthesizer(tmp_path / "sampler.pkl").set_key(key),
        pickle.loads(pickle.dumps(sampler.set_key(key))).set_key(key),
    ):
        rows = frame(twin.sample(500))
        assert pd.concat([before, rows])["id"].is_unique
        assert detect(rows, key).detected
    assert key._secret not in pickle.dumps(sampler.sample_from_conditions)


def test_shards_share_no_row_or_key_and_can_be_made_again(key):
    def shard(sampler, first_row):
        sampler.start_shard(first_row)
        return pd.concat(sampler.iter_batches(600))

    workers = [WatermarkedSampler(fresh(), key, seed=0, batch_size=400) for _ in range(2)]
    first, second = shard(workers[0], 0), shard(workers[1], 600)
    rows = pd.concat([first, second])
    assert sorted(rows["id"]) == [f"ID_{row:04}" for row in range(1200)]
    assert rows["account"].is_unique
    assert not rows.duplicated(list(MODELLED)).any()
    assert first["email"].dropna().isin(second["email"]).mean() < 0.1
    assert rows.dtypes.equals(frame(fresh().sample(99)).dtypes)
    assert shard(workers[0], 600).equals(second)
    assert detect(rows, key).detected
    with pytest.raises(GeneratorError, match="room for 10,000 keys"):
        shard(workers[0], 9500)


@pytest.mark.parametrize(
    ("described", "pattern"),
    [
        ({"sdtype": "id", "regex_format": r"^(x[A-C]){2}-[0-9a-f]{2,12}\d$"}, None),
        ({"sdtype": "id"}, r"sdv-id-\w+-\d+"),
        ({"sdtype": "email"}, r"\S+-\d+@\S+"),
    ],
)
def test_shards_far_into_a_job_have_their_own_keys(key, described, pattern):
    model = fit(people()[["id", "income", "low"]], MODELLED | {"id": described}, primary_key="id")
    sampler, keys = WatermarkedSampler(model, key), []
    for first_row in (10**10, 10**10 + 50):
        sampler.start_shard(first_row)
        keys += frame(sampler.sample(50))["id"].tolist()
    assert len(set(keys)) == 100
    assert pd.Series(keys).str.fullmatch(pattern or described["regex_format"]).all()


def test_the_fast_route_can_be_turned_off(key, monkeypatch):
    entered, accelerated = [], adapter.accelerated
    monkeypatch.setattr(adapter, "accelerated", lambda model: entered.append(1) or accelerated(model))
    rows = frame(WatermarkedSampler(fresh("CTGAN"), key, fast=False).sample(1000))
    assert entered == []
    assert np.isin(rows["income"], frame(fresh("CTGAN").sample(2000))["income"]).all()
    WatermarkedSampler(fresh("CTGAN"), key).sample(1)
    assert entered == [1]


def test_a_file_loads_or_names_what_is_wrong(key, tmp_path, monkeypatch):
    path = tmp_path / "model.pkl"
    fresh("TVAE").save(path)
    assert frame(load_model(str(path), device="cpu").sample(5)).equals(frame(fresh("TVAE").sample(5)))
    other = b"sdv.metadata.single_table" if is_sdv2() else b"sdv.metadata._single_table"
    for content, cause in [
        (path.read_bytes()[:5000], "Cannot load"),
        (b"\x80\x02c" + other + b"\nSingleTableMetadata\n.", "another major version"),
        (pickle.dumps(WatermarkedSampler(fresh(), key)), "not an SDV synthesizer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            load_model(str(path))
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"rintaw-sampler\[sdv\]"):
        load_model(str(path))


def test_jobs_with_other_seeds_have_other_personal_data(key):
    samplers = [WatermarkedSampler(fresh(), key, seed=seed) for seed in (1, 2)]
    for sampler in samplers:
        sampler.start_shard(0)
    one, other = (frame(sampler.sample(100))["email"] for sampler in samplers)
    assert (one == other).mean() < 0.1


def test_a_seed_gives_the_same_rows_whether_or_not_the_model_was_sampled(key):
    unused, used = fresh(), fresh()
    used.sample(3)
    one, other = (frame(WatermarkedSampler(model, key, seed=1).sample(50))[list(MODELLED)] for model in (unused, used))
    assert one.equals(other)


@pytest.mark.parametrize("kind", ["GaussianCopula", "CopulaGAN"])
@pytest.mark.parametrize("seed", [None, 1])
def test_another_thread_would_never_find_the_model_patched(key, monkeypatch, kind, seed):
    model, unchanged = fresh(kind), []
    model.sample(1)
    processor = model._data_processor
    parts = [model, model._model, processor, processor._hyper_transformer, *model.get_transformers().values()]
    parts += getattr(model._model, "univariates", [])

    def attributes():
        return [{name: id(value) for name, value in vars(part).items()} for part in parts if part is not None]

    def spy(self, *args, **options):
        unchanged.append(attributes() == before)
        return reverse(self, *args, **options)

    before, reverse = attributes(), type(processor).reverse_transform
    monkeypatch.setattr(type(processor), "reverse_transform", spy)
    WatermarkedSampler(model, key, seed=seed).sample(5)
    assert unchanged[0]
    assert len(unchanged) == 2


def test_the_sampler_leaves_generated_columns_out_of_a_file_too(key, tmp_path):
    sampler = WatermarkedSampler(fresh(), key)
    (rows := frame(sampler.sample(300))).to_parquet(tmp_path / "rows.parquet")
    found = sampler.detect(tmp_path / "rows.parquet")
    assert found.z == sampler.detect(rows).z
    assert sampler.detect(rows[list(MODELLED)]).z == found.z
