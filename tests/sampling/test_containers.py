import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

from rintaw_sampler import InputError, WatermarkedSampler, detect
from rintaw_sampler.tables.containers import as_table, concat, row_count, take, with_column

from .generators import Toy, table

NUMBERS = ["age", "income", "hours", "score"]
CONTAINERS = {
    "frame": lambda rows: rows,
    "series": lambda rows: rows["score"],
    "array": lambda rows: rows[NUMBERS].to_numpy(),
    "vector": lambda rows: rows["score"].to_numpy(),
    "object array": lambda rows: rows.to_numpy(),
    "structured array": lambda rows: rows.to_records(index=False),
    "tensor": lambda rows: torch.tensor(rows[NUMBERS].to_numpy(), dtype=torch.float32, requires_grad=True),
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "records": lambda rows: rows.to_dict("records"),
    "tuples": lambda rows: list(rows.itertuples(index=False, name=None)),
    "named table": lambda rows: {"people": rows},
    "dict of arrays": lambda rows: {name: column.to_numpy() for name, column in rows.items()},
    "dict of lists": lambda rows: rows.to_dict("list"),
    "dict of tensors": lambda rows: {name: torch.tensor(rows[name].to_numpy()) for name in NUMBERS},
    "labelled": lambda rows: (rows[NUMBERS].to_numpy(), rows["age"].to_numpy()),
}


def cells(rows):
    view = as_table(rows)
    return view.tolist() if isinstance(view, torch.Tensor) else view.to_numpy(object).tolist()


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_taking_and_joining_keep_the_container_and_the_cells(wrap):
    rows = wrap(Toy().sample(6))
    joined = concat([take(rows, np.array([4, 1])), take(rows, torch.tensor([5])), take(rows, np.arange(0))])
    assert isinstance(rows, type(joined))
    assert cells(joined) == [cells(rows)[position] for position in (4, 1, 5)]


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_the_sampler_returns_the_models_container(key, wrap):
    model = Toy(lambda n, source: wrap(table(n, source)))
    sampler = WatermarkedSampler(model, key, batch_size=800)
    rows = sampler.sample(1000)
    assert isinstance(model.given[0], type(rows))
    assert [row_count(rows), row_count(sampler.sample(1)), row_count(sampler.sample(0))] == [1000, 1, 0]
    assert detect(rows, key).detected


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table, pl.DataFrame])
def test_columns_of_different_types_are_joined_by_name(make):
    joined = as_table(concat([make({"a": [1], "b": [2]}), make({"b": ["x"], "a": [1.5]})]))
    assert joined["a"].tolist() == [1, 1.5]
    assert joined["b"].astype(str).tolist() == ["2", "x"]


def test_a_replaced_column_keeps_its_type_and_its_missing_values():
    values = pd.Series([7, None])
    assert with_column(pa.table({"a": pa.array([1, None], pa.int32())}), "a", values)["a"].type == pa.int32()
    assert with_column(pl.DataFrame({"a": [1, None]}), "a", values)["a"].dtype == pl.Int64
    assert with_column([{"a": 1}, {"a": None}], "a", values) == [{"a": 7}, {"a": None}]


def test_a_named_index_stays_with_its_rows(key):
    rows = WatermarkedSampler(Toy(lambda n, source: table(n, source).set_index("age", drop=False)), key).sample(9)
    assert rows.index.tolist() == rows["age"].tolist()


@pytest.mark.parametrize("rows", [None, "text", {}, {"a": [1], "b": [2, 3]}, np.zeros((2,) * 4), [{"a": 1}, 2], (1, 2)])
def test_what_is_no_table_is_refused(rows):
    with pytest.raises(InputError):
        as_table(rows)


@pytest.mark.cuda
def test_a_tensor_stays_on_its_gpu_and_a_seed_repeats_it(key):
    def sample():
        return WatermarkedSampler(lambda n: torch.randn(n, 6, device="cuda"), key, seed=0).sample(2000)

    torch.cuda.init()
    rows = sample()
    assert rows.is_cuda
    assert torch.equal(rows, sample())
    assert detect(rows.cpu(), key).detected


@pytest.fixture(scope="module")
def clusters():
    source = np.random.default_rng(0)
    return source.normal(size=(600, 5)) + 20 * (np.arange(600) % 3)[:, None]


@pytest.mark.parametrize("seed", [None, 1])
def test_gaussian_mixture_with_a_fixed_seed_keeps_its_labels_and_weights(key, clusters, seed):
    model = GaussianMixture(3, random_state=0).fit(clusters)
    sampler = WatermarkedSampler(model, key, batch_size=1000, seed=seed)
    rows, labels = sampler.sample(n_samples=3000)
    assert len(np.unique(rows, axis=0)) == 3000
    assert np.array_equal(labels, sampler.predict(rows))
    assert np.bincount(labels) / 3000 == pytest.approx(1 / 3, abs=0.04)
    assert detect(rows, key).detected
    assert sampler.sample()[0].shape == (1, 5)
    assert model.random_state == 0


def test_kernel_density_takes_a_seed_for_the_call(key, clusters):
    sampler = WatermarkedSampler(KernelDensity().fit(clusters), key, batch_size=600)
    rows = sampler.sample(1000, random_state=4)
    assert np.array_equal(rows, sampler.sample(1000, random_state=4))
    assert len(np.unique(rows, axis=0)) == 1000
    assert detect(rows, key).detected


@pytest.mark.parametrize(
    ("model", "shape"),
    [(stats.multivariate_normal(np.zeros(4)), 1000), (stats.gamma(2), 1000), (stats.norm([0, 5, 9], 2), (1000, 3))],
)
def test_scipy_distributions(key, model, shape):
    sampler = WatermarkedSampler(model, key, seed=0)
    rows = sampler.rvs(size=shape)
    assert rows.shape == model.rvs(size=shape).shape
    assert np.array_equal(rows, WatermarkedSampler(model, key, seed=0).sample(shape))
    assert detect(rows, key).detected


def test_scipy_asked_for_single_rows(key):
    assert WatermarkedSampler(stats.dirichlet([1, 2, 3]), key, batch_size=1, seed=0).rvs().shape == (3,)


def test_torch_distributions(key):
    model = torch.distributions.MultivariateNormal(torch.zeros(5), torch.eye(5))
    sampler = WatermarkedSampler(model, key, seed=0)
    rows = sampler.sample(torch.Size([1000]))
    assert [rows.shape, sampler.sample(7).shape, sampler.sample().shape] == [(1000, 5), (7, 5), (5,)]
    assert detect(rows, key).detected
    assert not hasattr(sampler, "rsample")


@pytest.mark.sdv
def test_copulas_with_conditions(key):
    from copulas.multivariate import GaussianMultivariate
    from copulas.univariate import GaussianUnivariate

    model = GaussianMultivariate(GaussianUnivariate, random_state=0)
    model.fit(Toy().sample(200)[NUMBERS].assign(extra=np.arange(200.0)))
    sampler = WatermarkedSampler(model, key)
    assert detect(sampler.sample(num_rows=1000), key).detected
    rows = sampler.sample(1000, conditions={"age": 30})
    assert set(rows["age"]) == {30}
    assert detect(rows, key).detected
