from types import SimpleNamespace

import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from rintaw_sampler import select
from rintaw_sampler.demo import customers

NAMES = ["Acme", "Initech"]
NUMBERS = ["age", "income", "balance", "credit_score", "months_with_us", "commute_km"]


def forest(rows, target="left", model=None):
    """A pipeline that takes all the other columns, text included."""
    features = rows.drop(columns=target)
    texts = [name for name in features if features[name].dtype.kind not in "biuf"]
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), texts), remainder="passthrough")
    model = RandomForestClassifier(20, random_state=0) if model is None else model
    return make_pipeline(encoder, model).fit(features, rows[target])


def named(result):
    return [match.recipient for match in result.recipients]


@pytest.fixture(scope="package")
def case(key, tmp_path_factory):
    """Two recipients' copies, and a forest that Initech trained on theirs."""
    record = tmp_path_factory.mktemp("models") / "record"
    drawn = {name: customers(2000, seed=seed) for seed, name in enumerate(NAMES)}
    copies = {name: select(drawn[name], key, recipient=name, record=record, seed=0) for name in NAMES}
    rows = copies["Initech"]
    return SimpleNamespace(key=key, record=record, drawn=drawn, copies=copies, rows=rows, model=forest(rows))
