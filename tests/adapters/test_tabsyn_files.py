import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from rintaw_sampler.adapters.tabsyn import TabSyn
from rintaw_sampler.adapters.tabsyn.reading import read_array
from rintaw_sampler.errors import InputError

from .tiny_tabsyn import write_checkpoint

DENOISER, DECODER = "tabsyn/ckpt/{}/model.pt", "tabsyn/vae/ckpt/{}/decoder.pt"
LATENTS, INFO = "tabsyn/vae/ckpt/{}/train_z.npy", "data/{}/info.json"
NUMBERS, LABELS, TARGET = (f"data/{{}}/{array}_train.npy" for array in ("X_num", "X_cat", "y"))
EVERY_FILE = pytest.mark.parametrize("file", [DENOISER, DECODER, LATENTS, INFO, NUMBERS, LABELS, TARGET])


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def root(tmp_path):
    write_checkpoint(tmp_path)
    return tmp_path


@pytest.fixture
def trained(shared, tmp_path):
    ignore = shutil.ignore_patterns("expected")
    copy = shutil.copytree(
        shared("checkpoints/tabsyn"), tmp_path / "copy", ignore=ignore, copy_function=shutil.copyfile
    )
    for folder in (copy, *copy.rglob("*/")):
        folder.chmod(0o700)
    return copy


def refused(root, file, message="", name="tiny"):
    """Loading fails in one line that starts with this file."""
    with pytest.raises(InputError, match=f"^{re.escape(str(root / file.format(name)))} .*{message}[^\n]*$"):
        TabSyn.load(root, name)


def edit(path, change):
    if path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    elif path.suffix == ".pt":
        torch.save(change(torch.load(path, map_location="cpu")), path)
    else:
        np.save(path, change(np.load(path, allow_pickle=True)))


@EVERY_FILE
def test_a_missing_file_is_named(root, file):
    (root / file.format("tiny")).unlink()
    refused(root, file, "is missing")


@EVERY_FILE
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_file_cut_short_is_named(root, file, share):
    path = root / file.format("tiny")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    refused(root, file)


@EVERY_FILE
def test_another_data_sets_file_is_named(trained, file):
    shutil.copyfile(trained / file.format("abalone"), trained / file.format("shoppers"))
    refused(trained, file, name="shoppers")


@pytest.mark.parametrize("name", ["abalone", "shoppers"])
def test_a_denoiser_left_over_from_an_earlier_vae_is_refused(trained, name):
    def mirrored(weights):
        entry, last = "denoise_fn_D.denoise_fn_F.proj.", "denoise_fn_D.denoise_fn_F.mlp.6."
        return weights | {part: -weights[part] for part in (f"{entry}weight", f"{last}weight", f"{last}bias")}

    edit(trained / DENOISER.format(name), mirrored)
    refused(trained, DENOISER, "not trained on", name)


@pytest.mark.parametrize("name", ["abalone", "shoppers"])
def test_arrays_from_another_split_are_refused_unless_told(trained, name):
    for file in (NUMBERS, LABELS, TARGET):
        edit(trained / file.format(name), lambda array: array[::-1])
    refused(trained, DECODER, "training arrays.*verify=False", name)
    assert len(TabSyn.load(trained, name, verify=False).sample(2)) == 2


def test_networks_that_fit_nothing_give_a_warning(root):
    edit(root / LATENTS.format("tiny"), lambda latents: latents[::-1])
    with pytest.warns(UserWarning, match=r"train_z\.npy: they are untrained"):
        TabSyn.load(root)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (INFO, {"num_col_idx": [0, 0, 3, 5, 7]}, "exactly once"),
        (INFO, {"cat_col_idx": [1.0, 4.0]}, "integers"),
        (INFO, {"task_type": "ranking"}, "task_type"),
        (INFO, {"column_names": None}, "data/Info"),
        (DENOISER, lambda weights: {"VAE.Tokenizer.weight": torch.ones(1)}, "whole VAE"),
        (DENOISER, lambda weights: {name: tensor * torch.nan for name, tensor in weights.items()}, "not finite"),
        (DENOISER, lambda weights: weights | {"denoise_fn_D.denoise_fn_F.mlp.8.bias": torch.ones(1)}, "mlp.8"),
        (DECODER, lambda weights: weights | {"VAE_Decoder.layers.0.attention.W_out.bias": torch.ones(4)}, "heads"),
        (DECODER, lambda weights: weights | {"VAE_Decoder.layers.1.norm0.bias": torch.ones(5)}, "shape"),
        (LATENTS, lambda latents: latents[1:], "599 rows, not 600"),
        (NUMBERS, lambda numbers: numbers * np.nan, "empty"),
        (LABELS, lambda labels: np.where(labels == "nan", "retail", labels), "3 categories of 'sector', not 4"),
        (LABELS, lambda labels: np.where(labels == "nan", None, labels), "missing categories"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(root, file, change, message):
    edit(root / file.format("tiny"), change)
    refused(root, file, message)


def test_a_table_of_categories_alone_is_refused(root):
    """amazon-science/tabsyn#29."""
    edit(root / INFO.format("tiny"), {"num_col_idx": [], "cat_col_idx": [0, 1, 2, 3, 4, 5, 7]})
    refused(root, INFO, "no numerical column")


def test_missing_numbers_count_as_the_mean(root):
    edit(root / NUMBERS.format("tiny"), lambda numbers: np.where(np.arange(600)[:, None] % 3, numbers, np.nan))
    torch.manual_seed(0)
    age = TabSyn.load(root).sample(2000)["age"]
    assert age.notna().all()
    assert age.mode()[0] == pytest.approx(np.nanmean(np.load(root / NUMBERS.format("tiny"))[:, 0]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_info_saved_by_a_windows_editor(root, encoding):
    path = root / INFO.format("tiny")
    path.write_text(path.read_text().replace('"age"', '"âge"'), encoding=encoding)
    assert TabSyn.load(root).sample(1).columns[0] == "âge"


@pytest.mark.parametrize("order", ["C", "F"])
def test_object_arrays_read_as_numpy_reads_them(tmp_path, order):
    cells = [["é", 1, True], [np.str_("ab"), np.int64(-2), np.True_], [np.str_(""), 2**70, np.float32(0.5)]]
    np.save(tmp_path / "a.npy", np.array(cells, dtype=object, order=order))
    assert repr(read_array(tmp_path / "a.npy").tolist()) == repr([["é", 1, True], ["ab", -2, True], ["", 2**70, 0.5]])


@pytest.mark.parametrize("file", [DENOISER, DECODER, LATENTS, NUMBERS, LABELS, TARGET])
def test_nothing_in_a_checkpoint_is_run(root, file):
    payload = Payload(root / "ran")
    edit(root / file.format("tiny"), lambda old: {"weight": payload} if file.endswith(".pt") else np.array([payload]))
    refused(root, file, "run")
    assert not (root / "ran").exists()


def test_nothing_in_an_export_is_run(root):
    torch.save({"names": Payload(root / "ran")}, root / "payload")
    (root / "export").write_bytes(b"rintaw-tabsyn 1\n" + (root / "payload").read_bytes())
    with pytest.raises(InputError, match="nothing in it was run"):
        TabSyn.load(root / "export")
    assert not (root / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b"tabsyn 1\n", b"tabsyn 2\n"), "format 2.*upgrade"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data.replace(b"retail", b"detail"), "checksum"),
        (lambda data: data[3:], "neither a TabSyn folder nor an export"),
    ],
)
def test_a_damaged_or_newer_export_is_refused(root, damage, message):
    path = root / "export"
    TabSyn.load(root).export(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        TabSyn.load(path)


def test_an_export_to_a_missing_folder_says_so(root):
    with pytest.raises(InputError, match="Cannot write"):
        TabSyn.load(root).export(root / "absent/export")


def test_numerical_features_alone(tmp_path):
    """Such a table has an X_cat_train.npy of no columns, and only the target's head."""
    write_checkpoint(tmp_path)
    heads = ("Detokenizer.cat_recons.1", "Detokenizer.cat_recons.2")
    edit(tmp_path / DECODER.format("tiny"), lambda w: {k: v for k, v in w.items() if not k.startswith(heads)})
    cuts = {"proj.weight": np.s_[:, :24], "mlp.6.weight": np.s_[:24], "mlp.6.bias": np.s_[:24]}
    edit(tmp_path / DENOISER.format("tiny"), lambda w: {k: v[cuts.get(k.split("F.")[1], ...)] for k, v in w.items()})
    edit(tmp_path / LATENTS.format("tiny"), lambda latents: latents[:, :7])
    edit(tmp_path / LABELS.format("tiny"), lambda labels: np.empty((600, 0)))
    roles = {"num_col_idx": [0, 1, 2, 3, 4], "cat_col_idx": [], "target_col_idx": [5], "column_names": list(range(6))}
    edit(tmp_path / INFO.format("tiny"), roles)
    rows = TabSyn.load(tmp_path).sample(50)
    pd.testing.assert_series_equal(rows.dtypes, pd.Series([np.dtype("float32")] * 5 + [np.dtype(object)]))
