"""Models of each library, and each way to answer, are traced to the recipient who trained them."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, StandardScaler

from rintaw_sampler import detect_model, select
from rintaw_sampler.demo import customers

from .conftest import NUMBERS, forest, named


def as_categories(rows, target):
    features = rows.drop(columns=target)
    return features.astype(dict.fromkeys({"region", "plan"} - {target}, "category"))


def coded(column):
    return LabelEncoder().fit_transform(column)


def cat(name, rows, target):
    catboost = pytest.importorskip("catboost")
    model = getattr(catboost, name)(
        iterations=60, learning_rate=0.5, verbose=0, allow_writing_files=False, thread_count=1
    )
    return model.fit(rows.drop(columns=target), rows[target], cat_features=list({"region", "plan"} - {target}))


def numbers_forest(rows, target):
    return RandomForestClassifier(20, random_state=0).fit(rows[NUMBERS], rows[target])


def answering(change):
    """A function that changes what a forest gives."""

    def train(rows, target):
        model = numbers_forest(rows, target)
        return lambda asked: change(model, asked[NUMBERS])

    return train


LIGHT = {"verbose": -1, "n_jobs": 1}
MODELS = {
    "a pipeline": ("left", forest),
    "a pipeline, many classes": ("region", forest),
    "a pipeline, numbers": ("balance", lambda r, t: forest(r, t, RandomForestRegressor(10, random_state=0))),
    "a regressor on classes": ("products", lambda r, t: forest(r, t, RandomForestRegressor(10, random_state=0))),
    "a classifier on numbers": ("age", forest),
    "some columns, in another order": (
        "left",
        lambda r, t: HistGradientBoostingClassifier(random_state=0).fit(r[NUMBERS[::-1]], r[t]),
    ),
    "XGBoost": (
        "region",
        lambda r, t: xgboost.XGBClassifier(enable_categorical=True).fit(as_categories(r, t), coded(r[t])),
    ),
    "XGBoost, numbers": ("products", lambda r, t: xgboost.XGBRegressor().fit(r[NUMBERS], r[t])),
    "XGBoost's Booster": (
        "left",
        lambda r, t: xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(r[NUMBERS], r[t]), 100),
    ),
    "LightGBM": ("left", lambda r, t: lightgbm.LGBMClassifier(**LIGHT).fit(as_categories(r, t), r[t])),
    "LightGBM's Booster": (
        "balance",
        lambda r, t: lightgbm.train(LIGHT, lightgbm.Dataset(as_categories(r, t), r[t])),
    ),
    "CatBoost": ("region", lambda r, t: cat("CatBoostClassifier", r, t)),
    "CatBoost, numbers": ("commute_km", lambda r, t: cat("CatBoostRegressor", r, t)),
    "labels in a list": ("region", answering(lambda model, rows: model.predict(rows).tolist())),
    "coded labels": ("region", answering(lambda model, rows: model.predict_proba(rows).argmax(1))),
    "one probability": ("left", answering(lambda model, rows: model.predict_proba(rows)[:, 1])),
    "the other class's probability": ("left", answering(lambda model, rows: model.predict_proba(rows)[:, 0])),
    "logits in a tensor": ("region", answering(lambda m, rows: torch.tensor(m.predict_proba(rows) + 0.01).log())),
    "named columns, sorted rows": (
        "region",
        answering(lambda m, rows: pd.DataFrame(m.predict_proba(rows), columns=m.classes_).iloc[::-1, ::-1]),
    ),
    "other units": (
        "commute_km",
        lambda r, t: RandomForestRegressor(10, random_state=0).fit(r[NUMBERS[:-1]], r[t] * 1000 + 5),
    ),
    "a density": (None, lambda r, _: make_pipeline(StandardScaler(), KernelDensity(bandwidth=0.3)).fit(r[NUMBERS])),
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_model_is_traced(case, kind):
    target, train = MODELS[kind]
    result = detect_model(train(case.rows, target), case.key, case.record, target=target)
    assert named(result) == ["Initech"], result
    assert (result.rows, result.target, result.advice) == (4000, target, None)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_score_of_whole_rows_may_be_a_loss_or_a_likelihood(case, sign):
    density = MODELS["a density"][1](case.rows, None)
    result = detect_model(lambda rows: sign * density.score_samples(rows[NUMBERS]), case.key, case.record)
    assert named(result) == ["Initech"]
    assert result.columns == 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [RandomForestRegressor(10), xgboost.XGBRegressor(), lightgbm.LGBMRegressor(**LIGHT)])
def test_a_model_of_an_array_gets_the_columns_in_their_order(key, tmp_path, model):
    rows = select(customers(2000)[NUMBERS].to_numpy(float), key, record=tmp_path, seed=0)
    model.set_params(random_state=0).fit(rows[:, :-1], rows[:, -1])
    assert detect_model(model, key, tmp_path, target=5).z > 8


def test_xgboost_is_asked_about_labels_that_it_never_saw(case):
    rows = case.rows[case.rows["region"] != "islands"]
    model = xgboost.XGBClassifier(enable_categorical=True).fit(as_categories(rows, "left"), rows["left"])
    assert named(detect_model(model, case.key, case.record, target="left")) == ["Initech"]


def test_lightgbm_respells_names(key, tmp_path):
    rows = select(customers(2000)[NUMBERS].rename(columns={"age": "age in years"}), key, record=tmp_path, seed=0)
    model = lightgbm.LGBMRegressor(**LIGHT).fit(rows.drop(columns="commute_km"), rows["commute_km"])
    assert detect_model(model, key, tmp_path, target="Commute km")


def test_a_release_from_a_file_is_shown_as_pandas_reads_it(key, tmp_path):
    customers(2000).to_csv(tmp_path / "drawn.csv", index=False, float_format="%.2f")
    kept = select(tmp_path / "drawn.csv", key, record=tmp_path / "record", seed=0)
    rows = pd.read_csv(tmp_path / "drawn.csv").loc[kept.index]
    model = xgboost.XGBRegressor(enable_categorical=True).fit(as_categories(rows, "commute_km"), rows["commute_km"])
    assert detect_model(model, key, tmp_path / "record", target="commute_km")


def test_gaps_dates_lists_and_rare_labels_are_no_obstacle(key, tmp_path):
    random, drawn = np.random.default_rng(0), customers(2000)
    drawn["shop"] = pd.Series(random.zipf(1.5, 2000)).map("shop {}".format).mask(random.random(2000) < 0.1)
    drawn["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(drawn["months_with_us"], "D")
    drawn["tags"], drawn["empty"] = [["a"] * count for count in drawn["products"]], np.nan
    rows = select(drawn, key, record=tmp_path, seed=0).dropna(subset="shop")
    result = detect_model(numbers_forest(rows, "shop"), key, tmp_path, target="shop")
    assert result
    assert result.rows == drawn["shop"].count()
