import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from rintaw_sampler import WatermarkedSampler, detect
from rintaw_sampler.adapters.tabsyn import Multistep, Original, TabSyn
from rintaw_sampler.errors import InputError
from rintaw_sampler.sampling.loading import load_model
from tests.pretend_cuda import pretend_mps

from .tiny_tabsyn import COLUMNS, LABELS, NUMBERS, write_checkpoint
from .torch_settings import TORCH_SETTINGS

TRAINED = pytest.mark.parametrize("name", ["abalone", "shoppers"])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabsyn")
    write_checkpoint(folder)
    return folder


def sampled(model, n=200, seed=1, **options):
    torch.manual_seed(seed)
    return model.sample(n, **options)


@TRAINED
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_reproduces_the_original_on_its_noise(shared, name, device):
    expected = shared(f"checkpoints/tabsyn/expected/{name}")
    model = TabSyn.load(shared("checkpoints/tabsyn"), name, solver=Original(), device=device)
    latents = model.latents(np.load(expected / "noise.npy"))
    np.testing.assert_allclose(latents.cpu(), np.load(expected / "latents.npy"), atol=1e-3, rtol=0)
    rows, theirs = model.decode(latents), pd.read_csv(expected / "rows.csv")
    assert list(rows) == list(theirs)
    for column in rows:
        if rows[column].dtype == object:
            assert list(map(repr, rows[column])) == list(map(repr, theirs[column].tolist()))
        else:
            np.testing.assert_allclose(rows[column], theirs[column], atol=1e-4 * np.ptp(theirs[column]), rtol=0)


@TRAINED
def test_default_solver_cannot_be_told_from_the_originals_rows(shared, name):
    theirs = pd.read_parquet(shared(f"checkpoints/tabsyn/expected/{name}/sample.parquet"))
    ours = TabSyn.load(shared("checkpoints/tabsyn"), name).sample(len(theirs))
    for column in ours:
        if ours[column].dtype == object:
            counts = pd.concat([rows[column].astype(str).value_counts() for rows in (ours, theirs)], axis=1).fillna(0)
            assert stats.chi2_contingency(counts[counts.sum(axis=1) >= 10]).pvalue > 1e-4, column
        else:
            assert stats.ks_2samp(ours[column], theirs[column], method="asymp").pvalue > 1e-4, column


@pytest.mark.parametrize("solver", [Multistep(), Original()])
def test_solvers_recover_a_known_distribution_at_any_scale(solver):
    """Two modes a coordinate, with the exact denoiser. Strongly related columns make latents as wide as the last."""
    centre, spread = torch.tensor([0.0, 0.3, 1.0, 0.0]), torch.tensor([0.05, 0.1, 0.2, 3.0])

    def network(scaled, sigma):
        norm = math.hypot(sigma, 0.5)
        x, variance = scaled * norm, spread**2 + sigma**2
        mode = centre * torch.tanh(centre * x / variance)
        return (mode + spread**2 / variance * (x - mode) - x / (2 * norm) ** 2) * norm / (sigma / 2)

    latents = solver.solve(network, torch.randn(solver.draws, 40_000, 4))
    for x, m, s in zip(latents.T.numpy(), centre.tolist(), spread.tolist(), strict=True):
        shares = (stats.norm.cdf(x, m, s) + stats.norm.cdf(x, -m, s)) / 2
        assert stats.kstest(shares, "uniform").statistic < 0.012


@pytest.mark.parametrize(("solver", "passes"), [(Original(), 99), (Multistep(), 16), (Multistep(24), 24)])
def test_number_of_network_passes(solver, passes):
    levels = []
    solver.solve(lambda x, sigma: levels.append(sigma) or x * 0, torch.randn(solver.draws, 2, 3))
    assert len(levels) == passes
    assert set(levels) <= set(solver.levels())


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("numerical", [None, list(NUMBERS)[::-1]], ids=["ascending", "descending"])
def test_columns_keep_their_names_values_and_types(tmp_path, regression, numerical):
    training = write_checkpoint(tmp_path, regression=regression, numerical=numerical)
    rows = TabSyn.load(tmp_path, "tiny").sample(3000)
    assert list(rows) == COLUMNS
    assert rows.index.equals(pd.RangeIndex(3000))
    for column in NUMBERS:
        assert rows[column].dtype == np.float32
        assert rows[column].between(training[column].min(), training[column].max()).all()
        assert stats.ks_2samp(rows[column], training[column]).statistic < 0.1
    for column, labels in LABELS.items():
        assert rows[column].dtype == object
        assert set(map(repr, rows[column])) == set(map(repr, labels))


def test_training_latents_decode_to_the_training_labels(tmp_path):
    training = write_checkpoint(tmp_path)
    latents = np.load(tmp_path / "tabsyn/vae/ckpt/tiny/train_z.npy")[:, 1:]
    rows = TabSyn.load(tmp_path).decode(((latents - latents.mean(0)) / 2).reshape(len(latents), -1))
    assert (rows[list(LABELS)] == training[list(LABELS)]).mean().min() > 0.9  # 1, 2, 10 sort as numbers


def test_row_counts(root):
    model = TabSyn.load(root)
    assert [len(model.sample(n)) for n in (1, np.int64(1025))] == [1, 1025]
    assert model.sample(0).dtypes.equals(model.sample(1).dtypes)
    for bad in (-1, 2.0, "3", None, True):
        with pytest.raises(InputError, match="number of rows"):
            model.sample(bad)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "original"}, "Multistep"),
        ({"precision": "half"}, "precision"),
        ({"device": "gpu"}, "not a device"),
    ],
)
def test_bad_options(root, options, message):
    with pytest.raises(InputError, match=message):
        TabSyn.load(root, **options)


def test_export_and_pickle_give_the_same_rows_without_the_folder(tmp_path):
    write_checkpoint(tmp_path / "project")
    model = TabSyn.load(tmp_path / "project", "tiny")
    model.export(tmp_path / "model.tabsyn")
    (tmp_path / "project").rename(tmp_path / "gone")
    for twin in (TabSyn.load(tmp_path / "model.tabsyn"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(sampled(twin), sampled(model), check_exact=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gone", "model.tabsyn"]


def test_marked_rows_are_detected_and_seeded(root, key):
    model = TabSyn.load(root)
    first, again, other = (WatermarkedSampler(model, key, seed=seed).sample(1500) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)
    assert first.dtypes.equals(model.sample(1).dtypes)
    assert detect(first, key).detected
    assert not detect(model.sample(1500), key).detected
    assert not hasattr(WatermarkedSampler(model, key), "decode")


def test_a_sampler_that_is_not_fast_uses_the_original_solver(root, key):
    slow = WatermarkedSampler(TabSyn.load(root), key, seed=1, fast=False).sample(100)
    original = WatermarkedSampler(TabSyn.load(root, solver=Original()), key, seed=1).sample(100)
    pd.testing.assert_frame_equal(slow, original)


def test_the_command_line_finds_folders_and_exports(tmp_path):
    write_checkpoint(tmp_path, "one")
    expected = sampled(load_model(str(tmp_path)))
    load_model(str(tmp_path)).export(tmp_path / "file")
    write_checkpoint(tmp_path, "two", seed=1)
    for path in ("file", "tabsyn/ckpt/one", "tabsyn/vae/ckpt/one", "data/one"):
        pd.testing.assert_frame_equal(sampled(load_model(str(tmp_path / path))), expected)
    with pytest.raises(InputError, match=r"several checkpoints \(one, two\)"):
        load_model(str(tmp_path))
    with pytest.raises(InputError, match=r"no checkpoint named 'three'\. It has one, two"):
        TabSyn.load(tmp_path, "three")


@TRAINED
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_lower_precision_stays_near_float32(shared, name, precision, device):
    noise = np.load(shared(f"checkpoints/tabsyn/expected/{name}/noise.npy"))[:1]
    full, low = (
        TabSyn.load(shared("checkpoints/tabsyn"), name, precision=each, device=device).latents(noise)
        for each in (torch.float32, precision)
    )
    assert 0 < (full - low).abs().median() < 0.005


@pytest.mark.parametrize("flag", [False, True])
def test_a_stored_pickle_s_fifth_argument_changes_no_latent(root, flag):
    model = TabSyn.load(root, device="cpu")
    rebuild, arguments = model.__reduce__()
    noise = torch.randn(model.solver.draws, 5, 4 * len(COLUMNS), generator=torch.Generator().manual_seed(0))
    assert rebuild(*arguments, flag).latents(noise).equal(model.latents(noise))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("setting", TORCH_SETTINGS)
def test_the_users_torch_settings_change_no_row(root, device, setting):
    with TORCH_SETTINGS[setting](device):
        rows = sampled(TabSyn.load(root, device=device))
    pd.testing.assert_frame_equal(rows, sampled(TabSyn.load(root, device=device)), check_exact=True)


@pytest.mark.parametrize("device", [None, "mps"])
def test_it_loads_and_is_marked_on_a_mac(root, key, device):
    with pretend_mps(), torch.device("mps"):
        model = TabSyn.load(root, device=device)
        assert model.device.type == (device or "cpu")
        rows = WatermarkedSampler(model, key, seed=0).sample(1000)
    assert detect(rows, key).detected


def test_weights_saved_on_a_gpu_sample_without_one(tmp_path, monkeypatch):
    """amazon-science/tabsyn#40."""
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        write_checkpoint(tmp_path)
    assert b"cuda:0" in (tmp_path / "tabsyn/ckpt/tiny/model.pt").read_bytes()
    assert len(TabSyn.load(tmp_path, "tiny", device="cpu").sample(5)) == 5


def test_none_of_the_originals_code_is_imported(tmp_path):
    """amazon-science/tabsyn#37: its code no longer runs on current torch. Here it raises, and is on the path."""
    write_checkpoint(tmp_path)
    for file in ("tabsyn/__init__.py", "tabsyn/model.py", "utils_train.py", "src.py"):
        (tmp_path / file).write_text("raise SystemExit('imported')")
    code = "from rintaw_sampler.adapters.tabsyn import TabSyn; print(len(TabSyn.load('.', 'tiny').sample(3)))"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.stdout, result.stderr) == ("3\n", "")
