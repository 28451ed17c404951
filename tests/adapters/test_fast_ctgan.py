import copy
import itertools
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from rintaw_sampler.adapters.ctgan import fast
from rintaw_sampler.adapters.ctgan.fast import accelerated
from rintaw_sampler.errors import GeneratorError

from .torch_settings import TORCH_SETTINGS

pytestmark = [pytest.mark.sdv, pytest.mark.filterwarnings("ignore")]
BOTH = pytest.mark.parametrize("kind", ["CTGAN", "TVAE"])
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
ALPHA = 1e-3


def training(n=200):
    source = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "pay": np.where(source.random(n) < 0.5, 10, 50) + source.normal(size=n),
            "plan": source.choice(["free", "team", "firm"], n, p=[0.7, 0.2, 0.1]),
            "age": source.integers(18, 90, n),
            "floor": source.choice([1, 2, 10, 11], n),
        }
    )


def fit(kind, data, discrete, **options):
    import ctgan

    model = getattr(ctgan, kind)(epochs=1, batch_size=20, enable_gpu=False, **options)
    model.set_random_state(0)
    model.fit(data, discrete)
    return model


@cache
def _fitted(kind):
    """One epoch leaves the columns independent and the conditions idle. Larger weights make both matter."""
    model = fit(kind, training(), ["plan", "floor"])
    with torch.no_grad():
        if kind == "CTGAN":
            model._generator.seq[0].fc.weight[:, -7:] *= 20
            model._generator.seq[-1].weight[:, -7:] *= 30
            model._generator.seq[-1].weight.mul_(3)
        else:
            model.decoder.seq[-1].weight.mul_(8)
            model.decoder.sigma.copy_(torch.linspace(0.05, 0.6, len(model.decoder.sigma)))
    return model


def fresh(kind):
    return copy.deepcopy(_fitted(kind))


def fast_sample(model, *args, **options):
    with accelerated(model):
        assert "sample" in vars(model)
        return model.sample(*args, **options)


def p_value(one, other):
    """Bonferroni's bound over each column's distribution and each pair's, with numbers cut at their quintiles."""
    both = pd.concat([one, other], ignore_index=True)
    side = np.arange(len(both)) < len(one)
    tests, codes = [], []
    for _, column in both.items():
        if column.nunique() > 12:
            ranks = column.rank().fillna(0)
            tests.append(stats.ks_2samp(ranks[side], ranks[~side], method="asymp").pvalue)
            column = ranks * 5 // (len(ranks) + 1)
        codes.append(pd.factorize(column, use_na_sentinel=False)[0])
    for first, second in itertools.combinations_with_replacement(codes, 2):
        counts = stats.contingency.crosstab(first * 100 + second, side).count
        tests.append(stats.chi2_contingency(counts[counts.sum(1) >= 10]).pvalue)
    return min(tests) * len(tests)


@BOTH
@DEVICES
def test_rows_follow_the_native_distribution(kind, device):
    model = fresh(kind)
    model.set_device(device)
    assert p_value(model.sample(15_000), fast_sample(model, 15_000)) > ALPHA


def test_the_comparison_notices_another_batch_norm_mode():
    model = fresh("CTGAN")
    model._generator.eval()
    assert p_value(model.sample(15_000), fast_sample(fresh("CTGAN"), 15_000)) < 1e-6


@pytest.mark.parametrize(("column", "value"), [("plan", "firm"), ("floor", 10)])
def test_conditions_act_as_they_do_natively(column, value):
    model = fresh("CTGAN")
    rows = fast_sample(model, n=5000, condition_column=column, condition_value=value)
    assert p_value(model.sample(5000, column, value), rows) > ALPHA
    assert p_value(model.sample(5000), rows) < 1e-6


@pytest.mark.parametrize("rows", [60, 200])  # many rows take another kernel
@pytest.mark.parametrize("widths", [(), (8,), (8, 24, 16)])
@pytest.mark.parametrize("discrete", [[], ["floor"]])
def test_logits_equal_the_native_generators_batch_by_batch(widths, discrete, rows):
    model = fit("CTGAN", training()[["pay", "floor"]], discrete, generator_dim=widths, embedding_dim=5)
    np.random.seed(0)
    conditions = model._data_sampler.sample_original_condvec(rows)
    inputs = torch.randn(rows, 5, generator=torch.Generator().manual_seed(0))
    if discrete:
        inputs = torch.cat([inputs, torch.from_numpy(conditions)], 1)
    np.random.seed(0)
    with torch.no_grad():
        ours = fast._generator(model, None)(rows, torch.Generator().manual_seed(0))
        torch.testing.assert_close(ours.T, torch.cat([model._generator(batch) for batch in inputs.split(20)]))


def test_saturated_tvae_outputs_tie_as_they_do_natively():
    model = fresh("TVAE")
    with torch.no_grad():
        model.decoder.seq[-1].weight[-4:] = 0
        model.decoder.seq[-1].bias[-4:] = torch.tensor([0.0, 20.0, 30.0, 0.0])
    assert set(fast_sample(model, 50)["floor"]) == set(model.sample(50)["floor"]) == {training()["floor"].unique()[1]}


def odd_types():
    table = training(120)
    odd = {
        "small": table["pay"].astype("float32"),
        7: table["age"].astype("int16"),
        "flag": table["age"] > 40,
        "gaps": table["plan"].where(table["age"] > 40, None),
        "level": table["floor"].where(table["age"] < 70),
        "text": table["plan"].astype("string"),
        "nullable": table["floor"].astype("Int64").where(table["age"] < 70),
        "day": pd.to_datetime(table["floor"], unit="D"),
        "constant": "x",
    }
    return pd.DataFrame(odd).rename(columns=str), list(map(str, odd))[2:]


@BOTH
@pytest.mark.parametrize(
    ("data", "discrete"),
    [
        odd_types(),
        (training()[["pay", "floor"]].to_numpy(), [1]),
        (training()[["pay", "plan"]].to_numpy(), [1]),
        (training()[["pay"]], []),
        (training()[["plan", "floor"]], ["plan", "floor"]),
    ],
    ids=["odd types", "array", "mixed array", "numbers", "categories"],
)
def test_container_types_and_labels_are_native(kind, data, discrete):
    model = fit(kind, data, discrete)
    if kind == "TVAE":  # so that every label turns up
        torch.nn.init.zeros_(model.decoder.seq[-1].bias)
        torch.nn.init.normal_(model.decoder.seq[-1].weight, generator=torch.Generator().manual_seed(0))
        model.decoder.seq[-1].weight.data.sub_(model.decoder.seq[-1].weight.data.mean(1, keepdim=True)).mul_(0.1)
    native, ours = model.sample(2001), fast_sample(model, 2001)
    assert type(ours) is type(native)
    assert getattr(ours, "dtype", None) == getattr(native, "dtype", None)
    native, ours = pd.DataFrame(native), pd.DataFrame(ours)
    pd.testing.assert_series_equal(ours.dtypes, native.dtypes)
    pd.testing.assert_index_equal(ours.index, native.index)
    for column in discrete:
        common = native[column].map(repr).value_counts().loc[lambda counts: counts > 15].index
        assert set(common) <= set(ours[column].map(repr))
    assert p_value(native, ours) > ALPHA


@BOTH
@DEVICES
def test_the_models_random_state_decides_the_rows_and_advances(kind, device):
    model, twin = fresh(kind), fresh(kind)
    model.set_device(device)
    twin.set_device(device)
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, second = fast_sample(model, 30), fast_sample(model, 30)
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_array_equal(np.random.get_state()[1], numpy_state)
    assert not first.equals(second)
    pd.testing.assert_frame_equal(fast_sample(twin, 30), first)
    model.set_random_state(None)
    assert not fast_sample(model, 30).equals(fast_sample(model, 30))


@BOTH
@DEVICES
@pytest.mark.parametrize("setting", TORCH_SETTINGS)
def test_the_users_torch_settings_change_no_row(kind, device, setting):
    model, twin = fresh(kind), fresh(kind)
    model.set_device(device)
    twin.set_device(device)
    with TORCH_SETTINGS[setting](device):
        rows = fast_sample(model, 200)
    pd.testing.assert_frame_equal(rows, fast_sample(twin, 200), check_exact=True)


@BOTH
def test_the_model_is_as_it_was_even_after_an_error(kind):
    model = fresh(kind)
    network = model._generator if kind == "CTGAN" else model.decoder
    attributes, weights = set(vars(model)), copy.deepcopy(network.state_dict())
    assert [len(fast_sample(model, n)) for n in (1, np.int64(21))] == [1, 21]
    with pytest.raises(ValueError, match="concatenate"), accelerated(model), accelerated(model):
        model.sample(-1)
    assert set(vars(model)) == attributes
    torch.testing.assert_close(network.state_dict(), weights, atol=0, rtol=0)
    assert len(pickle.loads(pickle.dumps(model)).sample(3)) == 3
    assert fast_sample(model, 0).shape == (0, 4)


@BOTH
def test_a_refit_is_picked_up(kind):
    model = fresh(kind)
    fast_sample(model, 5)
    model.fit(training()[["plan"]].replace({"free": "gratis"}), ["plan"])
    rows = fast_sample(model, 200)
    assert list(rows) == ["plan"]
    assert "gratis" in set(rows["plan"])


def least_likely(encoder, data):
    return pd.Series(encoder.dummies).take(data.to_numpy().argmin(1)).reset_index(drop=True)


def as_subclass(model, _):
    model.__class__ = type(type(model).__name__, (type(model),), {"__module__": __name__})


@pytest.mark.parametrize(
    "alter",
    [
        as_subclass,
        lambda model, patch: patch.setattr("ctgan.CTGAN._apply_activate", lambda self, data: data.tanh()),
        lambda model, patch: patch.setattr("rdt.transformers.OneHotEncoder._reverse_transform", least_likely),
        lambda model, patch: model._generator.eval(),
        lambda model, patch: model._generator.seq.append(torch.nn.ReLU()),
        lambda model, patch: model._generator.seq[0].register_forward_hook(lambda _, __, output: output * 2),
        lambda model, patch: patch.setattr(model, "_apply_activate", torch.tanh),
    ],
    ids=["subclass", "ctgan changed", "rdt changed", "eval mode", "extra layer", "hook", "replaced method"],
)
def test_an_unverified_model_samples_natively(alter, monkeypatch):
    model, twin = fresh("CTGAN"), fresh("CTGAN")
    alter(model, monkeypatch)
    alter(twin, monkeypatch)
    with accelerated(model):
        pd.testing.assert_frame_equal(model.sample(30), twin.sample(30), check_exact=True)


def test_unfitted_models_and_other_objects_are_left_alone():
    import ctgan

    for model in (ctgan.CTGAN(), ctgan.TVAE(), None, len):
        with accelerated(model):
            assert "sample" not in getattr(model, "__dict__", {})


def test_a_diverged_network_is_reported():
    model = fresh("TVAE")
    model.decoder.seq[0].bias.data[0] = torch.nan
    with pytest.raises(GeneratorError, match="not finite"):
        fast_sample(model, 5)


def test_importing_needs_neither_sdv_nor_ctgan():
    code = "import sys, rintaw_sampler.adapters.sdv.fast; print({'sdv', 'ctgan', 'rdt', 'copulas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
