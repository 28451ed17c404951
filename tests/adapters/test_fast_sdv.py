import copy
import pickle
import warnings
from functools import cache
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from rintaw_sampler.adapters.sdv import quantiles, reverse
from rintaw_sampler.adapters.sdv.fast import accelerated
from rintaw_sampler.adapters.sdv.quantiles import MIN_TABLE_ROWS, interpolated, table_of

from .test_fast_ctgan import ALPHA, p_value

pytestmark = pytest.mark.filterwarnings("ignore")
NEURAL = ["CTGAN", "TVAE", "CopulaGAN"]
ROWS = 4 * MIN_TABLE_ROWS
MARGINALS = {"pay": "gamma", "hours": "truncnorm", "low": "gaussian_kde", "high": "norm"}


def training(n=300):
    source = np.random.default_rng(0)
    low = source.normal(np.where(source.random(n) < 0.5, 0, 40))
    return pd.DataFrame(
        {
            "id": [f"ID_{row:06}" for row in range(n)],
            "pay": source.lognormal(3, 0.5, n),
            "hours": np.where(source.random(n) < 0.2, np.nan, source.uniform(0, 60, n).round(1)),
            "gain": np.where(source.random(n) < 0.9, 0, source.integers(1, 9999, n)),
            "low": low,
            "high": low + source.uniform(1, 5, n),
            "plan": source.choice(np.array(["free", "team", None]), n),
            "member": source.random(n) < 0.3,
            "joined": pd.to_datetime(source.integers(0, 9000, n), unit="D"),
            "rooms": pd.array(source.choice([1, 2, 3, None], n), dtype="Int64"),
            "constant": 1.5,
        }
    )


def fit(model, data):
    import sdv

    torch.manual_seed(0)
    np.random.seed(0)
    model.fit(data if sdv.__version__.startswith("1.") else {"table": data})
    return model


def unfitted(kind, data, labels=(), **options):
    from sdv import single_table
    from sdv.metadata import Metadata

    special = {"id": {"sdtype": "id", "regex_format": r"ID_\d{6}"}, "plan": {"sdtype": "categorical"}}
    special |= {"member": {"sdtype": "boolean"}, "joined": {"sdtype": "datetime"}}
    special |= {name: {"sdtype": "categorical"} for name in labels}
    table = {"columns": {name: special.get(name, {"sdtype": "numerical"}) for name in data}}
    metadata = Metadata.load_from_dict({"tables": {"table": table | ({"primary_key": "id"} if "id" in data else {})}})
    return getattr(single_table, f"{kind}Synthesizer")(metadata, **options)


@cache
def _fitted(kind, constrained=False):
    from sdv.cag import Inequality

    options = {"epochs": 2, "batch_size": 100} if kind in NEURAL else {}
    if "Copula" in kind and not constrained:
        options["numerical_distributions"] = MARGINALS
    model = unfitted(kind, training(), **options)
    if constrained:
        model.add_constraints([Inequality("low", "high")])
    return fit(model, training())


def fresh(kind, constrained=False):
    return copy.deepcopy(_fitted(kind, constrained))


def frame(reply):
    return reply["table"] if isinstance(reply, dict) else reply


def both(kind, draw, constrained=False):
    """The same call on two copies of a model: natively, and accelerated."""
    model = fresh(kind, constrained)
    with accelerated(model):
        ours = draw(model)
    native = draw(fresh(kind, constrained))
    assert type(ours) is type(native)
    return frame(native), frame(ours)


def assert_nearly_equal(native, ours):
    pd.testing.assert_frame_equal(ours.iloc[:0], native.iloc[:0])
    pd.testing.assert_index_equal(ours.index, native.index)
    for name, column in native.items():
        if name in ("pay", "low", "high"):  # unrounded
            np.testing.assert_allclose(ours[name], column, rtol=0, atol=1e-5 * column.std())
        elif name == "joined":
            assert (ours[name] - column).abs().max() < 1e-5 * column.std()
        else:
            assert (ours[name].astype(str) != column.astype(str)).mean() < 1e-3, name


@pytest.mark.parametrize(
    "distribution",
    [
        stats.beta(0.02, 3, 5, 1000),
        stats.beta(0.3, 0.05),
        stats.beta(400, 1e6, -50, 1e7),
        stats.beta(2, 2, 1e18, 1e12),
        stats.gamma(0.05),
        stats.gamma(300, -40),
        stats.t(0.7),
        stats.truncnorm(3, 9),
        stats.rv_histogram(([5, 0, 1, 0, 3], [0, 1, 50, 51, 1e4, 1e4 + 1]), density=False),
        stats.poisson(3),
    ],
)
def test_tables_stay_within_their_tolerance(distribution):
    scores = np.random.default_rng(0).uniform(-4.5, 4.5, 20_000)
    ours = interpolated(table_of(distribution.ppf), distribution.ppf, scores)
    below, above = (distribution.ppf(stats.norm.cdf(scores + shift)) for shift in (-2e-6, 2e-6))
    slack = 2e-12 * np.ptp(distribution.ppf([0.01, 0.99])) + 2 * np.spacing(np.abs(above))
    assert ((below - slack <= ours) & (ours <= above + slack)).all()


def test_tables_spare_most_exact_quantiles_and_leave_the_ends_to_them():
    asked = []

    def exact(shares):
        asked.append(len(shares))
        return stats.gamma.ppf(shares, 2)

    scores = np.r_[-np.inf, np.inf, np.nan, -30, np.random.default_rng(0).normal(size=100_000)]
    ends = interpolated(table_of(exact), exact, scores)[:4]
    np.testing.assert_array_equal(ends, stats.gamma.ppf(stats.norm.cdf(scores[:4]), 2))
    assert sum(asked) < 2500


@pytest.mark.sdv
@pytest.mark.parametrize("constrained", [False, True])
def test_a_copula_gives_its_native_rows(constrained):
    native, ours = both("GaussianCopula", lambda model: model.sample(ROWS), constrained)
    assert not ours["pay"].equals(native["pay"])  # the tables were used
    assert_nearly_equal(native, ours)
    pd.testing.assert_frame_equal(*both("GaussianCopula", lambda m: m.sample(50), constrained), check_exact=True)


@pytest.mark.sdv
def test_a_copula_gives_its_native_rows_under_conditions():
    from sdv.sampling import Condition

    conditions = [Condition({"plan": "team", "member": True}, ROWS)]
    assert_nearly_equal(*both("GaussianCopula", lambda model: model.sample_from_conditions(conditions)))
    known = pd.DataFrame({"plan": ["team", "free", "team"]}, index=[7, 3, 5])
    pd.testing.assert_frame_equal(*both("GaussianCopula", lambda model: model.sample_remaining_columns(known)))


@pytest.mark.sdv
@pytest.mark.parametrize("kind", NEURAL)
def test_neural_rows_follow_the_native_distribution(kind):
    native, ours = both(kind, lambda model: model.sample(10_000))
    pd.testing.assert_frame_equal(ours.iloc[:0], native.iloc[:0])
    assert ours["id"].equals(native["id"])
    with accelerated(model := fresh(kind)):
        assert "sample" in vars(model._model)
    assert p_value(native.drop(columns="id"), ours.drop(columns="id")) > ALPHA


@pytest.mark.sdv
def test_neural_conditions_and_constraints_hold():
    from sdv.sampling import Condition

    native, ours = both("CTGAN", lambda model: model.sample_from_conditions([Condition({"plan": "team"}, 5000)]), True)
    assert ours["plan"].tolist() == ["team"] * 5000
    assert (ours["low"] <= ours["high"]).all()
    assert p_value(native.drop(columns="id"), ours.drop(columns="id")) > ALPHA


@pytest.mark.sdv
@pytest.mark.parametrize("kind", ["GaussianCopula", *NEURAL])
def test_reset_rewinds_and_a_pickle_holds_nothing_of_ours(kind):
    model = fresh(kind)
    with accelerated(model), accelerated(model):
        first, second = frame(model.sample(ROWS)), frame(model.sample(ROWS))
        model.reset_sampling()
        pd.testing.assert_frame_equal(frame(model.sample(ROWS)), first)
    assert not first["pay"].equals(second["pay"])
    assert b"rintaw" not in pickle.dumps(model)
    model.reset_sampling()
    pd.testing.assert_frame_equal(frame(model.sample(20)), frame(fresh(kind).sample(20)), check_exact=True)


@pytest.mark.sdv
def test_a_refit_is_picked_up():
    data = training()[["pay"]]
    model = unfitted("GaussianCopula", data)
    for shift in (0, 1000):
        with accelerated(model):  # unfitted, the first time
            pass
        with accelerated(fit(model, data + shift)):
            assert frame(model.sample(ROWS))["pay"].median() == pytest.approx(shift + 20, abs=3)


@pytest.mark.sdv
@pytest.mark.parametrize("kind", ["GaussianCopula", "CopulaGAN"])
def test_a_subclass_samples_natively(kind):
    model = fresh(kind)
    model.__class__ = type(type(model).__name__, (type(model),), {"__module__": __name__})
    with accelerated(model):
        pd.testing.assert_frame_equal(frame(model.sample(ROWS)), frame(fresh(kind).sample(ROWS)), check_exact=True)


@pytest.mark.sdv
@pytest.mark.parametrize(
    "method",
    [
        "sdv.data_processing.numerical_formatter:NumericalFormatter.format_data",
        "rdt.transformers:FloatFormatter._reverse_transform",
        "copulas.multivariate:GaussianMultivariate.sample",
    ],
)
def test_changed_code_is_run_and_not_replaced(method, monkeypatch):
    before, own = frame(fresh("GaussianCopula").sample(50)), resolve_name(method)
    monkeypatch.setattr(method.replace(":", "."), lambda *args, **options: own(*args, **options) * 0.5)
    native, ours = both("GaussianCopula", lambda model: model.sample(50))
    assert not native["pay"].equals(before["pay"])
    pd.testing.assert_frame_equal(ours, native, check_exact=True)


@pytest.mark.sdv
def test_tables_are_kept_between_draws_and_change_no_row(monkeypatch):
    built = []
    monkeypatch.setattr(quantiles, "_tables", {})
    monkeypatch.setattr(quantiles, "table_of", lambda exact: built.append(exact) or table_of(exact))

    def draw():
        built.clear()
        with accelerated(model := fresh("GaussianCopula")):
            return frame(model.sample(MIN_TABLE_ROWS))

    first = draw()
    assert built
    pd.testing.assert_frame_equal(draw(), first, check_exact=True)
    assert not built


def many_types(n=200):
    source = np.random.default_rng(1)
    whole, text = source.integers(0, 100, n), source.choice(["NaN", "", "é", "1"], n).astype(object)
    numbers = {
        kind: pd.Series(whole, dtype=kind) for kind in ("int8", "uint8", "uint64", "float32", "float64", "Int16")
    }
    numbers |= {"cents": source.normal(size=n).round(2), "free": source.normal(size=n), "huge": whole * 2**55 + 1}
    numbers |= {"top": (whole + 156).astype("uint8"), "one": 3}
    labels = {"text": text, "only": "x", "codes": whole % 3, "mixed": np.where(whole < 50, text, 7)}
    labels |= {"ordered": pd.Categorical(text, ordered=True), "string": pd.array(text, "string")}
    return pd.DataFrame(numbers | labels | {"gaps": np.where(whole < 80, text, None)}), [*labels, "gaps"]


@pytest.mark.sdv
@pytest.mark.parametrize(("clipped", "rounded"), [(True, True), (False, True), (True, False), (False, False)])
def test_every_type_of_column_comes_back_as_it_does_natively(clipped, rounded, monkeypatch):
    data, labels = many_types()
    if not clipped:  # SDV itself fails on a negative draw
        data = data.drop(columns=["uint8", "uint64", "top"])
    options = {"enforce_min_max_values": clipped, "enforce_rounding": rounded, "default_distribution": "norm"}
    model = fit(unfitted("GaussianCopula", data, labels, **options), data)
    native = frame(copy.deepcopy(model).sample(2000))
    done, own = {}, reverse._formatted
    monkeypatch.setattr(reverse, "_formatted", lambda *args: done.setdefault(args[1], own(*args)))
    with accelerated(model):
        ours = frame(model.sample(2000))
    pd.testing.assert_frame_equal(ours, native, check_exact=True)
    assert ours[labels].map(repr).equals(native[labels].map(repr))  # None is not NaN
    assert all(done[name] is not None for name in ("cents", "free", "one", "text", "gaps"))


@pytest.mark.sdv
def test_a_wide_table_gives_no_new_warning():
    data = pd.DataFrame(np.random.default_rng(0).random((30, 110))).add_prefix("x").assign(id=training(30)["id"])
    model = fit(unfitted("GaussianCopula", data, default_distribution="uniform"), data)
    seen = []
    for context in (accelerated(None), accelerated(model)):
        with warnings.catch_warnings(record=True) as caught, context:
            warnings.simplefilter("always")
            model.sample(5)
        seen.append({warning.category for warning in caught})
    assert seen[1] <= seen[0]
