import pandas as pd
import pytest

from rintaw_sampler import InputError, Layered, TooLittleVariety, WatermarkedSampler, detect

from .synthesizers import MODELLED, fit, frame, fresh, is_sdv2, people

pytestmark = pytest.mark.sdv


def condition(count, **values):
    from sdv.sampling import Condition

    return Condition(values, num_rows=count)


@pytest.mark.parametrize("kind", ["GaussianCopula", "CTGAN"])
def test_conditions_hold_and_come_in_sdvs_order(key, kind):
    conditions = [condition(400, plan="team"), condition(250, region="east"), condition(350, plan="free")]
    expected = frame(fresh(kind).sample_from_conditions(conditions))
    rows = frame(WatermarkedSampler(fresh(kind), key).sample_from_conditions(conditions))
    assert rows["plan"][:750].equals(expected["plan"][:750])
    assert rows["region"][750:].equals(expected["region"][750:])
    assert rows.dtypes.equals(expected.dtypes)
    assert sorted(rows["id"]) == [f"ID_{row:04}" for row in range(1000)]
    assert detect(rows, key).detected


def test_a_call_of_several_pools_fills_every_place(key):
    from sdv.sampling import DataFrameCondition

    known = pd.DataFrame({"plan": ["team", "free", "firm"] * 1200})
    sampler = WatermarkedSampler(fresh(), key, batch_size=3000, method=Layered(candidates=1.5))
    rows = frame(sampler.sample_from_conditions([DataFrameCondition(known), condition(1, region="west")]))
    assert rows["plan"][:-1].equals(known["plan"])
    assert rows["region"].iloc[-1] == "west"
    assert not rows.duplicated(list(MODELLED)).any()
    assert detect(rows, key).detected


def test_a_few_hundred_conditional_rows_are_detected_by_the_key(key):
    reply = WatermarkedSampler(fresh(), key).sample_from_conditions([condition(250, plan="firm", age=30)])
    assert frame(reply)[["plan", "age"]].drop_duplicates().to_numpy().tolist() == [["firm", 30]]
    assert detect(reply, key).detected


def test_many_small_conditional_calls_make_a_marked_table(key):
    sampler = WatermarkedSampler(fresh(), key)
    plans = ["free", "team", "firm"] * 10
    rows = pd.concat(frame(sampler.sample_from_conditions([condition(10, plan=plan)])) for plan in plans)
    assert rows["plan"][::10].tolist() == plans
    assert rows["id"].is_unique
    assert detect(rows, key).detected


@pytest.mark.parametrize("labels", [[30, 10, 20], ["c", "a", "b"], [5, 5, 1]])
def test_remaining_columns_keep_labels_in_sdvs_order(key, labels):
    known = pd.DataFrame({"plan": ["firm", "free", "team"], "income": [2e4, 2.5e4, 3e4]}, pd.Index(labels, name="row"))
    original = known.copy()
    rows = frame(WatermarkedSampler(fresh(), key).sample_remaining_columns(known))
    expected = frame(fresh().sample_remaining_columns(known))
    pd.testing.assert_frame_equal(rows[["plan", "income"]], expected[["plan", "income"]])
    assert rows.dtypes.equals(expected.dtypes)
    pd.testing.assert_frame_equal(known, original)


def test_remaining_columns_are_marked_when_each_condition_has_few_rows(key):
    names = ["income", "age", "low", "hours", "high"]
    sampler = WatermarkedSampler(fit(people()[names], MODELLED), key)
    known = people(250)[["age"]]
    rows = frame(sampler.sample_remaining_columns(known))
    assert rows["age"].equals(known["age"])
    assert detect(rows, key).detected


def test_missing_and_personal_values_can_be_conditions(key):
    sampler = WatermarkedSampler(fresh(), key)
    rows = frame(sampler.sample_from_conditions([condition(3, email="a@example.com"), condition(4, hours=None)]))
    assert (rows["email"] == "a@example.com").tolist() == [True] * 3 + [False] * 4
    assert rows["hours"][3:].isna().all()
    assert rows["id"].nunique() == 7


def test_known_columns_that_leave_no_choice_are_refused(key):
    data = people()[["income", "age", "plan"]].assign(plan="free")
    known = data[["income", "age"]][:200]
    with pytest.raises(TooLittleVariety):
        WatermarkedSampler(fit(data, MODELLED), key).sample_remaining_columns(known)


def test_impossible_rows_are_dropped_with_one_warning(key):
    known = pd.DataFrame({"age": [30, 500, 40]}, index=[7, 8, 9])
    with pytest.warns(UserWarning, match="Only able to sample") as caught:
        rows = frame(WatermarkedSampler(fresh(), key).sample_remaining_columns(known, max_tries_per_batch=2))
    assert rows["age"].to_dict() == {7: 30, 9: 40}
    assert [str(each.message)[:26] for each in caught if "Only" in str(each.message)] == ["Only able to sample 2 rows"]


def test_the_output_file_gets_the_kept_rows_or_is_not_left_behind(key, tmp_path):
    sampler = WatermarkedSampler(fresh(), key)
    output = {"output_folder_path": tmp_path} if is_sdv2() else {"output_file_path": tmp_path / "people.csv"}
    with pytest.raises(ValueError, match="Unable to sample any rows"):
        sampler.sample_from_conditions([condition(2, age=500)], max_tries_per_batch=2, **output)
    assert list(tmp_path.iterdir()) == []
    rows = frame(sampler.sample_remaining_columns(pd.DataFrame({"plan": ["free"] * 5}), **output))
    assert (tmp_path / "people.csv").read_text() == rows.to_csv(index=False)


def test_bad_conditions_are_named(key):
    sampler = WatermarkedSampler(fresh(), key)
    with pytest.raises(ValueError, match="Unexpected column name 'colour'"):
        sampler.sample_from_conditions([condition(2, colour="red")])
    with pytest.raises(ValueError, match="primary key"):
        sampler.sample_from_conditions([condition(2, id="ID_0001")])
    for conditions in ([{"plan": "free"}], condition(2, plan="free")):
        with pytest.raises(InputError, match="list of"):
            sampler.sample_from_conditions(conditions)
    with pytest.raises(InputError, match="known_columns"):
        sampler.sample_remaining_columns(pd.DataFrame({"plan": []}))
