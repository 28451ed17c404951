"""These run on the real package, which `make test-mostlyai` installs apart from the other tests' packages."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from rintaw_sampler import WatermarkedSampler, detect
from tests.entities.shops import shop, visits

pytestmark = [
    pytest.mark.skipif(find_spec("mostlyai") is None, reason="needs mostlyai-engine: make test-mostlyai"),
    pytest.mark.filterwarnings("ignore"),
]


def fitted(data, **options):
    from mostlyai.engine import TabularARGN

    return TabularARGN(model="MOSTLY_AI/Small", max_epochs=3, random_state=0, device="cpu", **options).fit(data)


def test_flat_rows_and_seed_rows(key):
    model = fitted(shop(600, np.random.default_rng(0))["customers"], tgt_primary_key="id")
    sampler = WatermarkedSampler(model, key, seed=0)
    rows = sampler.sample(n_samples=500)
    assert rows.dtypes.equals(model.sample(5).dtypes)
    assert (len(rows), len(sampler.sample())) == (500, 1)
    assert detect(rows, key)

    seeds = pd.DataFrame({"region": list("NSSE") * 150, "age": np.arange(600) % 40 + 20})
    rows = sampler.sample(seed_data=seeds)
    assert rows[["region", "age"]].to_numpy().tolist() == seeds.to_numpy().tolist()
    assert detect(rows, key)


def test_sequences_keep_their_length(key):
    model = fitted(visits(400, np.random.default_rng(0)), tgt_context_key="patient_id")
    sampler = WatermarkedSampler(model, key, seed=0)
    rows, plain = sampler.sample(400), model.sample(400)
    assert rows.dtypes.equals(plain.dtypes)
    assert sorted(rows["patient_id"].unique()) == sorted(plain["patient_id"].unique())
    assert set(sampler.sample(7)["patient_id"]) == set(model.sample(7)["patient_id"])
    assert len(rows) / 400 == pytest.approx(len(plain) / 400, rel=0.08)
    assert detect(rows, key)

    seeds = pd.DataFrame({"patient_id": range(60), "ward": list("ABC") * 20})
    rows = sampler.sample(seed_data=seeds)
    assert rows.groupby("patient_id")["ward"].first()[:60].tolist() == seeds["ward"].tolist()


def test_each_context_keeps_its_id(key):
    tables = shop(400, np.random.default_rng(0))
    orders = tables["orders"].dropna().drop(columns="order_id").astype({"customer_id": int})
    model = fitted(orders, tgt_context_key="customer_id", ctx_data=tables["customers"], ctx_primary_key="id")
    sampler, contexts = WatermarkedSampler(model, key, seed=0), tables["customers"].assign(id=lambda t: t.id + 5000)
    rows, plain = sampler.sample(ctx_data=contexts), model.sample(ctx_data=contexts)
    assert rows.dtypes.equals(plain.dtypes)
    assert rows["customer_id"].isin(contexts["id"]).all()
    assert len(rows) == pytest.approx(len(plain), rel=0.2)
    assert detect(rows, key)
    assert set(sampler.sample(20)["customer_id"]) <= set(tables["customers"]["id"].sample(20, random_state=0))
